import numpy as np
import pytest
from helpers import AXIS, add_poisson_noise, make_peaks

import aml
from aml.diffraction.masks import mask_gaps_and_spikes, mask_invalid_points

SCAN = add_poisson_noise(200 + make_peaks(30, 41, 52, height=[5000, 1500, 400]))


def find_masked_indices(scan):
    return np.flatnonzero(np.isnan(mask_invalid_points(scan))).tolist()


@pytest.mark.parametrize("background", [0.5, 3, 200, 1e5])
def test_clean_scan_has_no_masked_points(background):
    for seed in range(10):
        assert (
            find_masked_indices(
                add_poisson_noise(background + make_peaks(30, 41, height=30 * background), seed)
            )
            == []
        )


@pytest.mark.parametrize("value", [np.nan, np.inf, 0, -1, -1000])
def test_gap_is_masked_for_any_fill_value(value):
    scan = SCAN.copy()
    scan[600:630] = value
    assert find_masked_indices(scan) == [*range(600, 630)]


@pytest.mark.parametrize("floor", [0, -np.inf])
def test_zeros_from_background_subtraction_are_not_masked(floor):
    assert find_masked_indices((SCAN - 200).clip(floor)) == []


@pytest.mark.parametrize("points", [[700], [700, 701], [100, 900, 1300], [0], [1499]], ids=str)
def test_only_spikes_are_masked(points):
    scan = SCAN.copy()
    scan[points] += 3000 + 100 * np.arange(len(points))
    assert find_masked_indices(scan) == points


def test_three_point_peak_is_not_masked():
    sigma = 3 * (AXIS[1] - AXIS[0]) / 2.355
    assert (
        find_masked_indices(add_poisson_noise(200 + make_peaks(30, 41.01, height=5e4, sigma=sigma)))
        == []
    )


@pytest.mark.parametrize("points", [90, 120, 200, 300])
def test_coarse_scan_peaks_are_not_masked(points):
    assert not any(
        map(find_masked_indices, aml.simulate_library(60, phases=3, points=points, seed=3).patterns)
    )


def test_saturation_is_masked_separately_from_gaps_and_spikes():
    scan = SCAN.clip(max=3000)
    assert find_masked_indices(scan) == np.flatnonzero(SCAN >= 3000).tolist()
    np.testing.assert_array_equal(mask_gaps_and_spikes(scan), scan)


@pytest.mark.parametrize("scan", [np.zeros(50), np.full(50, np.nan), np.ones(50), np.ones(1)])
def test_constant_scan_is_unchanged(scan):
    np.testing.assert_array_equal(mask_invalid_points(scan), scan)


def test_low_count_gap_is_masked_but_poisson_zeros_are_not():
    counts = np.random.default_rng(0).poisson(2.5, 2000).astype(float)
    assert not np.isnan(mask_invalid_points(counts)).any()
    counts[700:730] = 0
    assert np.isnan(mask_invalid_points(counts)[700:730]).all()
