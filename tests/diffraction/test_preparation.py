import numpy as np
import pytest
from helpers import AXIS, add_poisson_noise, make_peaks

import aml
from aml.diffraction.preparation import Preparation, linearize_patterns, rebin


def test_encoding_is_invariant_to_scale_background_and_small_shifts():
    encode = Preparation(AXIS).encode
    clean = encode(make_peaks(30, 41, 52))
    np.testing.assert_allclose(encode(1e4 * make_peaks(30, 41, 52)), clean, atol=1e-9)
    assert clean @ encode(make_peaks(30, 41, 52) + 900 * np.exp(-(AXIS - 20) / 25)) > 0.98
    assert clean @ encode(make_peaks(30.06, 41.08, 52.1)) > 0.95  # a strain of 0.2%
    assert clean @ encode(make_peaks(30.15, 41.2, 52.25)) > 0.8
    assert clean @ encode(make_peaks(25, 36, 47)) < 0.05


def test_patterns_without_peaks_have_similar_encodings():
    first, second = (Preparation(AXIS).encode(add_poisson_noise(100 + 0 * AXIS, n)) for n in (0, 1))
    assert first @ second > 0.97


def test_excluded_range_does_not_affect_encoding():
    encode = Preparation(AXIS, ((44.0, 46.5),)).encode
    np.testing.assert_allclose(
        encode(make_peaks(30) + make_peaks(45.2, height=1e5)), encode(make_peaks(30)), atol=1e-6
    )


@pytest.mark.parametrize("point_count", [7, 10, 89, 50_000])
def test_any_pattern_length_is_encoded(point_count):
    encoded = Preparation(np.linspace(30, 50, point_count)).encode(np.bartlett(point_count) ** 8)
    assert encoded.shape == (150,)
    assert abs(encoded.argmax() - 74.5) < 15


def test_gaps_and_spikes_do_not_affect_encoding():
    clean = add_poisson_noise(1000 + make_peaks(30, 41, 52))
    corrupted = clean.copy()
    corrupted[600:630], corrupted[1000:1030], corrupted[150] = np.nan, 0, 1e5
    encode = Preparation(AXIS).encode
    assert encode(clean) @ encode(corrupted) > 0.99


def test_linearized_mixture_is_sum_of_components():
    preparation = Preparation(AXIS)
    first, second, mixture = linearize_patterns(
        np.array(
            [
                *map(
                    preparation.encode,
                    (make_peaks(30), make_peaks(31.5), make_peaks(30, 31.5, height=[3, 1])),
                )
            ]
        )
    )
    assert (mixture @ second) / (mixture @ first) == pytest.approx(1 / 3, abs=0.04)


def test_rebin_averages_step_function():
    actual = rebin(np.array([1.0, 3, 8]), np.array([0.0, 1, 2, 4]), np.array([0.0, 1.5, 4]))
    np.testing.assert_allclose(actual, [2.5 / 1.5, 17.5 / 2.5])


def test_excluding_whole_axis_is_rejected():
    with pytest.raises(aml.AmlError, match="leave nothing"):
        Preparation(AXIS, ((10.0, 70.0),))
