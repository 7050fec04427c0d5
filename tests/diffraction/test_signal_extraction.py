import numpy as np
import pytest
from helpers import AXIS, add_poisson_noise, make_peaks

from aml.diffraction.signal_extraction import extract_signal

BACKGROUND = 100 + 900 * np.exp(-(AXIS - 20) / 25)


def extract_full_signal(scan, axis=AXIS):
    return extract_signal(axis, scan, np.ones(len(axis), dtype=bool))


@pytest.mark.parametrize("point_count", [600, 1500, 40_000])
def test_peaks_are_sorted_by_height_on_any_grid(point_count):
    axis = np.linspace(20, 60, point_count)
    scan = add_poisson_noise(
        np.interp(axis, AXIS, BACKGROUND) + make_peaks(31, 44.4, height=[4e3, 1e4], axis=axis)
    )
    positions, heights, widths = extract_full_signal(scan, axis).peaks.T
    assert positions == pytest.approx([44.4, 31], abs=0.03)
    assert heights == pytest.approx([1e4, 4e3], rel=0.1)
    assert widths == pytest.approx([2.355 * 0.15] * 2, rel=0.1)


@pytest.mark.parametrize(
    "mean",
    [BACKGROUND, 3 + 0 * AXIS, BACKGROUND + make_peaks(44, height=300, sigma=3)],
    ids=["slope", "dim", "halo"],
)
def test_noise_and_background_have_no_peaks(mean):
    assert (
        sum(len(extract_full_signal(add_poisson_noise(mean, seed)).peaks) for seed in range(10))
        == 0
    )


def test_low_count_peak_is_detected():
    for seed in range(10):
        [(position, _, _)] = extract_full_signal(
            add_poisson_noise(3 + make_peaks(44.4, height=15), seed)
        ).peaks
        assert position == pytest.approx(44.4, abs=0.12)


def test_noise_estimate_matches_value_std():
    signal = extract_full_signal(add_poisson_noise(1000 + make_peaks(21, height=1e4)))
    assert signal.raw_noise == pytest.approx(np.sqrt(1000), rel=0.1)
    assert (signal.values / signal.noise)[200:].std() == pytest.approx(1, abs=0.15)


def test_gaps_and_spikes_are_masked_and_not_peaks():
    scan = add_poisson_noise(BACKGROUND + make_peaks(31, height=2000))
    scan[600:630], scan[900:930], scan[1200] = 0, np.nan, 1e5
    signal = extract_full_signal(scan)
    assert signal.peaks[:, 0] == pytest.approx([31], abs=0.03)
    assert np.flatnonzero(~signal.is_valid).tolist() == [*range(600, 630), *range(900, 930), 1200]


def test_tails_of_excluded_peak_are_not_peaks():
    scan = add_poisson_noise(100 + make_peaks(31) + 1e5 / (1 + ((AXIS - 45) / 0.06) ** 2))
    signal = extract_signal(AXIS, scan, abs(AXIS - 45) > 0.8)
    assert signal.peaks[:, 0] == pytest.approx([31], abs=0.03)


def test_fully_masked_scan_has_no_peaks():
    assert len(extract_full_signal(np.full(1500, np.nan)).peaks) == 0
