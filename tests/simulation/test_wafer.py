import numpy as np
import pytest
from scipy.signal import find_peaks, peak_widths

import aml
from aml.core.errors import InputError, TooLargeError

NOISELESS_OPTIONS = {"sites": 40, "points": 3000, "counts": 1e10, "background": 0, "strain": 0}


def simulate_noiseless_wafer(*phases, **keywords):
    return aml.simulate_wafer(phases, **NOISELESS_OPTIONS | keywords)


def measure_peaks(library, site=0, min_prominence=0.02):
    """Return the positions, heights and widths of a site's peaks."""
    scan = library.patterns[site]
    peak_indices = find_peaks(scan, prominence=min_prominence * scan.max())[0]
    return (
        library.axis[peak_indices],
        scan[peak_indices],
        peak_widths(scan, peak_indices)[0] * np.diff(library.axis)[0],
    )


def measure_first_peak_positions(library):
    return np.array([measure_peaks(library, site)[0][0] for site in range(len(library.sites))])


def test_simulated_library_is_unchanged_for_stored_runs():
    patterns = aml.load_library("simulated").patterns
    assert (patterns.sum(), patterns[7, 100:103].tolist()) == (23728458.0, [129.0, 123.0, 110.0])


def test_every_unit_and_wavelength_obeys_bragg():
    q = measure_peaks(simulate_noiseless_wafer("fcc", unit="q_nm"))[0]
    np.testing.assert_allclose((q / q[0]) ** 2, [1, 4 / 3, 8 / 3], atol=0.003)
    np.testing.assert_allclose(
        measure_peaks(simulate_noiseless_wafer("fcc", unit="q_A"))[0], q / 10
    )
    for wavelength in (0.5, 1.789):
        library = simulate_noiseless_wafer("fcc", wavelength=wavelength)
        sines = np.sin(np.radians(measure_peaks(library)[0] / 2))
        np.testing.assert_allclose(40 * np.pi * sines / library.wavelength, q, atol=0.02)


def test_strain_is_linear_in_composition_without_bowing():
    for bowing, linear in [(0, True), (1, False)]:
        library = simulate_noiseless_wafer("bcc", unit="q_nm", strain=0.05, bowing=bowing)
        spacings = 1 / measure_first_peak_positions(library)
        assert np.ptp(spacings) / spacings.mean() == pytest.approx(0.05, abs=0.002)
        linear_fit = library.compositions @ np.linalg.lstsq(library.compositions, spacings, None)[0]
        assert (abs(linear_fit / spacings - 1).max() < 5e-4) == linear


@pytest.mark.parametrize(("phase", "ratio_changes"), [("hcp", True), ("fcc", False)])
def test_anisotropy_changes_axial_ratio_only_if_not_cubic(phase, ratio_changes):
    library = simulate_noiseless_wafer(phase, unit="q_nm", strain=0.02, anisotropy=1)
    ratios = [np.divide(*measure_peaks(library, site)[0][:2]) for site in range(40)]
    assert (np.ptp(ratios) > 0.003) == ratio_changes


def test_widths_follow_scherrer():
    angles, _, widths = measure_peaks(simulate_noiseless_wafer("fcc", grain=10, resolution=0))
    grains = 0.9 * 0.15406 / (np.radians(widths) * np.cos(np.radians(angles / 2)))
    assert 8 < grains[0] < 12.5
    np.testing.assert_allclose(grains, grains[0], rtol=0.03)
    varied = simulate_noiseless_wafer("fcc", resolution=0, grain_spread=2)
    widths = [measure_peaks(varied, site)[2][0] for site in range(40)]
    assert max(widths) / min(widths) == pytest.approx(2, rel=0.05)


def test_silicon_doublet_matches_reference_angles():
    library = simulate_noiseless_wafer(
        "glass", substrate="Si", span=(68, 70), doublet=True, resolution=0, substrate_spread=100
    )
    angles, heights, _ = measure_peaks(library, library.patterns.max(axis=1).argmax())
    np.testing.assert_allclose(angles, [69.13, 69.33], atol=0.01)
    assert heights[1] / heights[0] == pytest.approx(0.52, abs=0.03)
    max_counts = library.patterns.max(axis=1)
    assert max_counts.max() / max_counts.min() == pytest.approx(100, rel=0.05)


def test_height_error_follows_sample_displacement_formula():
    angles = measure_first_peak_positions(simulate_noiseless_wafer("fcc", height_error=1.0))
    shift = np.degrees(2 * np.cos(np.radians(angles.mean() / 2)) / 240)
    assert np.ptp(angles) == pytest.approx(2 * shift, abs=0.03)


def test_texture_changes_heights_but_not_positions():
    plain, textured = (
        measure_peaks(
            simulate_noiseless_wafer("rutile", span=(25, 43), texture=texture), min_prominence=0.003
        )
        for texture in (0, 0.7)
    )
    np.testing.assert_allclose(plain[0], textured[0], atol=0.03)
    assert np.ptp(np.log(textured[1] / plain[1])) > 0.3


def test_superlattice_lines_grow_with_the_square_of_the_order():
    ratios = []
    for order in (1, 0.5):
        library = simulate_noiseless_wafer("bcc", "B2", order=order, unit="q_nm")
        plain, ordered = (
            measure_peaks(library, library.labels.tolist().index(k), 0.01) for k in (0, 1)
        )
        np.testing.assert_allclose(ordered[0][:2], plain[0][0] * np.sqrt([0.5, 1]), atol=0.02)
        ratios.append(ordered[1][0] / ordered[1][1])
    assert ratios[1] / ratios[0] == pytest.approx(0.25, abs=0.01)


def test_tetragonal_splitting_equals_axial_ratio():
    library = simulate_noiseless_wafer(
        "tetragonal perovskite", tetragonality=1.04, unit="q_nm", span=(29, 34)
    )
    low, high = measure_peaks(library)[0]
    assert high / low == pytest.approx(1.04, abs=0.001)


def test_heights_follow_lever_rule_across_miscibility_gap():
    library = simulate_noiseless_wafer(
        "bcc", "bcc", band=0.3, miscibility_gap=0.04, unit="q_nm", span=(27, 34)
    )
    mixed = np.flatnonzero(library.properties["purity"] < 0.9)
    assert 3 < len(mixed) < 30
    for site in mixed:
        q, heights, _ = measure_peaks(library, site)
        assert q[1] / q[0] == pytest.approx(1.04, abs=0.001)
        fraction = heights[1 - library.labels[site]] / heights.sum()
        assert fraction == pytest.approx(library.properties["purity"][site], abs=0.01)


def test_detector_faults_leave_other_points_unchanged():
    clean = simulate_noiseless_wafer("fcc", counts=1000)
    faulty = simulate_noiseless_wafer("fcc", counts=1000, gaps=2, saturation=700)
    gap_mask = np.isnan(faulty.patterns).all(axis=0)
    assert np.count_nonzero(np.diff(gap_mask)) == 4
    np.testing.assert_array_equal(
        faulty.patterns[:, ~gap_mask], clean.patterns[:, ~gap_mask].clip(0, 700)
    )
    spiked = simulate_noiseless_wafer("fcc", counts=1000, spikes=1).patterns != clean.patterns
    assert (spiked.sum(axis=1) == 1).all()


@pytest.mark.parametrize(
    ("phases", "keywords", "message"),
    [
        (["quartz"], {}, "Unknown phase"),
        ([], {}, "number of phases"),
        (["fcc"], {"span": (20, 25)}, "no line in the scan"),
        (["fcc"], {"span": (80, 20)}, "two increasing numbers"),
        (
            ["fcc"],
            {"unit": "q_A", "span": (10, 50)},
            "maximum for unit='q_A' and wavelength=1.5406",
        ),
        (["fcc"], {"strain": 3}, "strain must be at most"),
        (["fcc", "bcc"], {"least_share": 0.6}, "random layouts .* least_share=0.6"),
        (["bcc", "B2"], {"order": 0.05, "counts": 500, "least_contrast": 10}, "differ by only"),
    ],
)
def test_invalid_options_raise_input_error(phases, keywords, message):
    with pytest.raises(InputError, match=message):
        simulate_noiseless_wafer(*phases, **keywords)


def test_oversized_wafer_raises_too_large_error():
    with pytest.raises(TooLargeError):
        aml.simulate_wafer(sites=50_000, points=50_000)


@pytest.mark.parametrize("seed", [3, 4])
def test_draw_wafer_is_seeded_and_has_no_small_region(seed):
    library = aml.draw_wafer(seed)
    assert library.fingerprint == aml.draw_wafer(seed).fingerprint
    fractions = np.bincount(library.labels) / len(library.sites)
    assert 2 <= len(fractions) <= 7 and fractions.min() >= 0.05 and 150 <= len(library.sites) <= 400
    assert library.origin == "simulated" and f"scan in {library.unit}" in library.name
