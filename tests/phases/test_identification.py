from dataclasses import replace

import known_crystals
import numpy as np
import pytest
from known_crystals import AXIS, compute_profile, make_candidates, make_library, simulate_scan

import aml
from aml.core.errors import InputError
from aml.structures.candidates import Candidate

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shared")]
SHARES = np.array([0, 0, 0.3, 0.5, 0.7, 1, 1])


def names(found):
    return {phase.name for phase in found.phases}


def without(name):
    return [candidate for candidate in make_candidates() if candidate.name != name]


def two_phases(rng, extra=0.0):
    return make_library(
        [
            s * compute_profile("ceria") + (1 - s) * compute_profile("cobalt") + extra
            for s in SHARES
        ],
        rng,
    )


def test_a_library_has_its_fractions_and_fields(rng):
    found = aml.identify(two_phases(rng), make_candidates())
    assert set(found.fractions) == {"ceria", "cobalt"}
    ceria, cobalt = (
        SHARES * compute_profile("ceria").max(),
        (1 - SHARES) * compute_profile("cobalt").max(),
    )
    np.testing.assert_allclose(found.fractions["ceria"], ceria / (ceria + cobalt), atol=0.03)
    assert [len(field) for field in found.fields] == [1, 1, 2, 2, 2, 1, 1]
    assert found.notes == []
    curves = found.curves(3)
    assert np.std((curves.fitted - curves.scan.intensity) / np.sqrt(curves.fitted)) < 1.5


@pytest.mark.parametrize("as_library", [False, True])
@pytest.mark.parametrize("height", [0.0, 0.1])
@pytest.mark.parametrize("name", known_crystals.SYSTEMS.values())
def test_cells_are_within_a_twentieth_per_cent_and_their_errors(name, height, as_library):
    off, sigmas, false = known_crystals.measure_cell_errors(
        name, 5, as_library=as_library, height=height
    )
    assert not false
    assert np.abs(off).max() < 5e-4
    assert np.abs(sigmas).max() < 3.5
    assert np.sqrt(np.mean(sigmas**2)) > 0.2


@pytest.mark.parametrize("name", known_crystals.SYSTEMS.values())
def test_a_single_strained_film_is_fitted_and_said_to_be_strained(name, rng):
    found = aml.identify(
        simulate_scan(compute_profile(name, -0.025, -0.015), rng), make_candidates()
    )
    assert list(found.fractions) == [name]
    np.testing.assert_allclose(
        found.phases[0].cells[0], known_crystals.compute_cell(name, -0.025, -0.015), 5e-4
    )
    assert "solid solution" in found.notes[0]


def test_a_cell_far_from_the_candidates_is_named_only_if_forced(rng):
    far = simulate_scan(compute_profile("ceria", 0.05), rng)
    found = aml.identify(far, make_candidates())
    assert found.fields == [("unidentified",)]
    assert "ceria" in found.notes[-1]
    [phase] = aml.identify(far, make_candidates(), force="ceria").phases
    assert phase.cells[0, 0] == pytest.approx(5.41 * 1.05, rel=5e-4)


@pytest.mark.parametrize("as_library", [False, True])
@pytest.mark.parametrize("name", ["ceria", "nickel", "iron", "cobalt"])
def test_a_withheld_phase_is_not_named_for_a_peak_that_it_shares(name, as_library, rng):
    scans = (
        make_library([compute_profile(name)] * 4, rng)
        if as_library
        else simulate_scan(compute_profile(name), rng)
    )
    assert list(aml.identify(scans, without(name)).fractions) == ["unidentified"]


def test_a_weak_phase_under_anothers_peak_needs_its_other_lines(rng):
    taller = compute_profile("ceria") * (
        1 + 0.1 * (np.abs(AXIS - 47.5) < 1)
    )  # at cobalt's tallest line
    assert names(aml.identify(simulate_scan(taller, rng), make_candidates())) == {"ceria"}
    mixed = compute_profile("ceria") + 0.06 * compute_profile("cobalt")
    assert names(aml.identify(simulate_scan(mixed, rng), make_candidates())) == {"ceria", "cobalt"}


def test_a_textured_film_on_an_unknown_substrate_keeps_its_name(rng):
    textured = compute_profile("nickel") * (AXIS < 48)
    substrate = np.exp(-(((AXIS - 69.1) / 0.1) ** 2))
    signals = [signal + substrate for signal in [textured] * 3 + [compute_profile("rutile")] * 3]
    assert names(aml.identify(make_library(signals, rng), without("iron"))) == {"nickel", "rutile"}


def test_a_forbidden_phase_becomes_unidentified(rng):
    found = aml.identify(two_phases(rng), make_candidates("ceria", "cobalt"), forbid=["cobalt"])
    assert names(found) == {"ceria"}
    assert found.fields[0] == ("unidentified",), "though ceria has a line at its tallest peak"
    assert found.fields[3] == ("ceria", "unidentified")
    assert found.fields[6] == ("ceria",)


def test_a_substrate_is_fitted_but_has_no_share(rng):
    found = aml.identify(
        two_phases(rng, 2 * compute_profile("rutile")), make_candidates(), substrate="rutile"
    )
    assert [phase.name for phase in found.phases if phase.is_substrate] == ["rutile"]
    assert set(found.fractions) == set(found.weight_fractions) == {"ceria", "cobalt"}
    np.testing.assert_allclose(found.fractions["ceria"], SHARES, atol=0.06)


@pytest.mark.parametrize("as_library", [False, True])
def test_twins_are_named_and_force_chooses_between_them(as_library, rng):
    d, heights = known_crystals.compute_reflections("ceria")
    twins = [
        Candidate(name, sticks=np.column_stack([20 * np.pi / d * scale, heights]))
        for name, scale in [("one", 1.0), ("other", 1.0002)]
    ]
    scans = (
        make_library([compute_profile("ceria")] * 3, rng)
        if as_library
        else simulate_scan(compute_profile("ceria"), rng)
    )
    found = aml.identify(scans, [*twins, *without("ceria")])
    [phase] = found.phases
    assert {phase.name, *phase.twins} == {"one", "other"}
    assert phase.cells is None
    assert not found.weight_fractions
    assert names(aml.identify(scans, twins, force=phase.twins)) == set(phase.twins)


def test_one_peak_is_said_not_to_settle_a_structure(rng):
    axis = np.arange(40, 49, 0.02)
    found = aml.identify(
        simulate_scan(compute_profile("iron", axis=axis), rng, axis),
        make_candidates("iron", "rutile"),
    )
    assert names(found) == {"iron"}
    assert "at most two peaks of iron" in found.notes[0]


def test_masked_points_and_missing_scans(rng):
    made = two_phases(rng)
    patterns = made.patterns.copy()
    patterns[:, (AXIS > 46.5) & (AXIS < 48.5)] = np.nan
    patterns[3, AXIS > 70] = np.nan
    patterns[1], patterns[5] = np.nan, known_crystals.simulate_counts(0 * AXIS, rng)
    found = aml.identify(replace(made, patterns=patterns), make_candidates())
    expected = np.where(np.isin(np.arange(7), [1, 5]), np.nan, SHARES)
    np.testing.assert_allclose(found.fractions["ceria"], expected, atol=0.06)
    assert found.fields[1] == found.fields[5] == ()
    assert found.notes[-1].startswith("2 of 7 scans")
    assert found.curves(5).parts == {}


def test_scans_without_peaks_name_nothing(rng):
    for scans in simulate_scan(0 * AXIS, rng), make_library([0 * AXIS] * 3, rng):
        found = aml.identify(scans, make_candidates())
        assert not found.phases
        assert not any(found.fields)


def test_an_excluded_range_hides_a_stray_peak(rng):
    stray = simulate_scan(compute_profile("ceria") + np.exp(-(((AXIS - 40) / 0.15) ** 2)), rng)
    assert aml.identify(stray, make_candidates("ceria")).fields == [("ceria", "unidentified")]
    assert aml.identify(stray, make_candidates("ceria"), exclude_ranges=[(39, 41)]).fields == [
        ("ceria",)
    ]


@pytest.mark.parametrize(
    ("unit", "wavelength", "doublet"),
    [
        ("2theta", 1.7902, [1.78897, 1.79285]),
        ("2theta", 0.4066, [0.4066]),
        ("q_nm", None, [1.0]),
        ("q_A", 0.9744, [1.0]),
    ],
)
def test_other_wavelengths_and_axes(unit, wavelength, doublet, rng):
    def position(d, length):
        in_q = {"q_nm": 20 * np.pi / d, "q_A": 2 * np.pi / d}
        return in_q[unit] if unit in in_q else np.degrees(2 * np.arcsin(length / (2 * d)))

    d, heights = known_crystals.compute_reflections("rutile", 0.003, -0.002)
    axis = np.linspace(position(4.0, doublet[0]), position(1.1, doublet[0]), 2000)
    signal = sum(
        share * heights @ np.exp(-(((axis - position(d, at)[:, None]) / np.ptp(axis) * 600) ** 2))
        for at, share in zip(doublet, [1, 0.5], strict=False)
    )
    pattern = aml.Pattern(axis, known_crystals.simulate_counts(signal, rng), unit, wavelength)
    [phase] = aml.identify(pattern, make_candidates()).phases
    assert phase.name == "rutile"
    np.testing.assert_allclose(
        phase.cells[0], known_crystals.compute_cell("rutile", 0.003, -0.002), rtol=5e-4
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"unit": None, "wavelength": None}, {}, "--unit"),
        ({"wavelength": None}, {}, "--wavelength"),
        ({"wavelength": 15.406}, {}, "wavelength right"),
        ({}, {"force": ["gold"]}, "no candidate named gold"),
        ({}, {"force": "iron", "forbid": "iron"}, "both"),
        ({}, {"forbid": list(known_crystals.CRYSTALS)}, "forbidden"),
    ],
)
def test_what_cannot_be_done_is_a_clear_error(change, options, message, rng):
    for scans in simulate_scan(compute_profile("iron"), rng), two_phases(rng):
        with pytest.raises(InputError, match=message):
            aml.identify(replace(scans, **change), make_candidates(), **options)
