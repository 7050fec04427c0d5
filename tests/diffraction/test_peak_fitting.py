import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.special import voigt_profile
from scipy.stats import exponnorm

import aml
from aml.core.errors import InputError
from aml.diffraction.peak_fitting import fit_peaks

AXIS = np.arange(20, 80, 0.04)


def create_voigt_peak(position, height=2000, width=0.3, axis=AXIS):
    """Return a true Voigt profile, which differs from the fitted pseudo-Voigt."""
    sigma, gamma = 0.33 * width, 0.1865 * width
    return height * voigt_profile(axis - position, sigma, gamma) / voigt_profile(0, sigma, gamma)


def simulate_counts(signal, axis=AXIS, background=100, seed=0):
    mean = signal + background * (0.5 + np.exp((axis[0] - axis) / 25))
    return np.random.default_rng(seed).poisson(mean).astype(float)


def fit_positions(scan, axis=AXIS, max_count=5):
    return [peak.position for peak in fit_peaks(axis, scan, max_count)]


@pytest.mark.parametrize(("axis_scale", "gain"), [(1, 1), (0.05, 1e-7), (100, 1e6)])
def test_peaks_are_sorted_by_height_in_any_unit(axis_scale, gain):
    expected = np.array(
        [(44.013, 3000, 0.3), (31.77, 1500, 0.15), (65.4, 600, 1.2), (55, 200, 0.3)]
    )
    scan = simulate_counts(sum(create_voigt_peak(*row) for row in expected))
    actual = np.array(fit_peaks(AXIS * axis_scale, scan * gain, 3))[:, :3] / [
        axis_scale,
        gain,
        axis_scale,
    ]
    assert (abs(actual[:, 0] - expected[:3, 0]) < 0.05 * expected[:3, 2]).all()
    np.testing.assert_allclose(actual[:, 1:], expected[:3, 1:], rtol=0.08)


def test_position_error_matches_empirical_std():
    axis = AXIS[300:700]
    scans = [
        simulate_counts(create_voigt_peak(40, 150, axis=axis), axis, seed=seed)
        for seed in range(30)
    ]
    actual = np.array([fit_peaks(axis, scan, 1)[0] for scan in scans])
    assert 0.6 < np.sqrt(np.mean(((actual[:, 0] - 40) / actual[:, 3]) ** 2)) < 1.4


@pytest.mark.parametrize(("separation", "height"), [(0.3, 20_000), (0.4, 6000), (0.6, 1500)])
def test_overlapping_peaks_are_resolved(separation, height):
    scan = simulate_counts(
        create_voigt_peak(40, 20_000) + create_voigt_peak(40 + separation, height)
    )
    np.testing.assert_allclose(sorted(fit_positions(scan)), [40, 40 + separation], atol=0.03)


@pytest.mark.parametrize(("tail", "tolerance"), [(1, 0.1), (3, 0.15), (6, 0.2)])
@pytest.mark.parametrize("height", [1e3, 1e6])
def test_asymmetric_peak_is_fitted_once_at_its_maximum(tail, tolerance, height):
    shape = exponnorm.pdf(-AXIS, tail, -40, 0.1)
    (peak,) = fit_peaks(AXIS, simulate_counts(height * shape / shape.max()))
    assert abs(peak.position - AXIS[shape.argmax()]) < tolerance * peak.width


@pytest.mark.parametrize("width", [0.06, 0.12, 0.2, 0.4])
def test_k_alpha_doublet_is_one_peak(width):
    axis = np.arange(60, 80, 0.01)
    scan = simulate_counts(
        create_voigt_peak(69.13, 2e4, width, axis) + create_voigt_peak(69.33, 1e4, width, axis),
        axis,
    )
    (peak,) = fit_peaks(axis, scan)
    assert abs(peak.position - 69.13) < 0.13 * peak.width


@pytest.mark.parametrize(
    "simulate_noise",
    [
        lambda seed: simulate_counts(0, background=0.1, seed=seed),
        lambda seed: simulate_counts(0, background=3, seed=seed),
        lambda seed: simulate_counts(0, background=1e6, seed=seed),
        lambda seed: np.random.default_rng(seed).normal(size=len(AXIS)),
        lambda seed: gaussian_filter1d(simulate_counts(0, seed=seed), 1.5),
        lambda seed: np.interp(AXIS, AXIS[::2], simulate_counts(0, seed=seed)[::2]),
    ],
)
def test_noise_has_no_peak(simulate_noise):
    assert [fit_positions(simulate_noise(seed)) for seed in range(8)] == [[]] * 8


def test_spikes_and_gaps_are_not_peaks():
    scan = simulate_counts(create_voigt_peak(40), background=1000)
    scan[[100, 900]] += [800, 1e5]
    scan[600:620] = scan[:30] = np.nan
    np.testing.assert_allclose(fit_positions(scan), [40], atol=0.03)


@pytest.mark.parametrize("saturation_fraction", [0.9, 0.5, 0.15])
@pytest.mark.parametrize("is_masked", [True, False])
def test_saturated_peak_is_fitted_from_flanks(saturation_fraction, is_masked):
    scan = simulate_counts(create_voigt_peak(40.01, 50_000, 0.5) + create_voigt_peak(60, 3000))
    scan[scan > saturation_fraction * 50_000] = (
        np.nan if is_masked else saturation_fraction * 50_000
    )
    saturated, other = fit_peaks(AXIS, scan)
    assert (saturated.position, other.position) == pytest.approx((40.01, 60), abs=0.03)
    assert saturated.height == pytest.approx(50_000, rel=0.1 / saturation_fraction)


@pytest.mark.parametrize("gap", [(39.9, 40.1), (39.95, 40.3), (40.1, 41), (39.99, 40.01)])
def test_gap_does_not_shift_peak_position(gap):
    scan = simulate_counts(create_voigt_peak(40, 10_000, 0.4))
    scan[np.digitize(AXIS, gap) == 1] = np.nan
    np.testing.assert_allclose(fit_positions(scan), [40], atol=0.04)


@pytest.mark.parametrize(
    "axis",
    [
        np.geomspace(20, 80, 1500),
        np.r_[np.arange(20, 40.1, 0.02), np.arange(40.1, 80, 0.08) + 0.01],
        np.r_[AXIS[:600], AXIS[800:]],
        np.sort(np.random.default_rng(0).uniform(20, 80, 3000)),
    ],
)
def test_nonuniform_axis_is_supported(axis):
    scan = simulate_counts(
        create_voigt_peak(40, 20_000, axis=axis) + create_voigt_peak(70, 5000, axis=axis), axis
    )
    np.testing.assert_allclose(fit_positions(scan, axis), [40, 70], atol=0.03)


def test_degenerate_scans_have_no_peaks_and_descending_axis_is_rejected():
    for scan in (np.zeros(1500), np.full(1500, np.nan), AXIS, np.eye(1500)[700]):
        assert fit_positions(scan) == []
    assert fit_peaks([1, 2, 3], [0, 1, 0]) == []
    with pytest.raises(InputError, match="ascending axis"):
        fit_peaks(AXIS[::-1], create_voigt_peak(40))


def test_adjacent_bi_cu_v_peaks_are_resolved(shared):
    library = aml.load_library("bi-cu-v")
    actual = fit_positions(library.patterns[150], library.axis, 2)
    np.testing.assert_allclose(actual, [21.04, 21.5], atol=0.04)


def test_ge_sb_te_peaks_match_published_positions(shared):
    library = aml.load_library("ge-sb-te")
    actual = fit_positions(library.patterns[25], library.axis, 3)
    np.testing.assert_allclose(actual, [28.6, 42.7, 39.1], atol=0.08)
