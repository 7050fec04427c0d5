from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import aml
from aml.core.errors import InputError
from aml.core.library import Library, Sites
from aml.phases.decomposition.components import find_components

pytestmark = pytest.mark.slow  # the first fit compiles

Q = np.linspace(20, 60, 400)
FCC = 20 * np.pi * np.sqrt([3, 4, 8, 11, 12]) / 4.0, np.array([1, 0.5, 0.3, 0.3, 0.1])
OTHER = np.array([23.0, 35.5, 38.0, 49.0]), np.array([0.4, 1, 0.6, 0.3])
X = np.linspace(0, 1, 30)
SHARE = (2 * X - 0.5).clip(0, 1)


def draw(lines, strain=0.0):
    q, heights = lines
    return np.exp(-0.5 * ((Q[:, None] - q / (1 + strain)) / 0.25) ** 2) @ heights


def library_of(patterns):
    x = np.linspace(0, 1, len(patterns))
    counts = np.random.default_rng(0).poisson(3000 * np.array(patterns) + 100).astype(float)
    return Library("Line", Sites(np.column_stack([x, 1 - x])), Q, counts, unit="q_nm")


def misassigned(found, truth):
    shares = np.nan_to_num([found.fractions[phase.name] for phase in found.phases]).T
    common = np.minimum(shares[:, :, None], truth[:, None]).mean(axis=0)
    return 1 - common[linear_sum_assignment(-common)].sum()


@pytest.fixture(scope="module")
def binary():
    """An fcc phase whose cell grows from 4 Å by 5%, giving way to another phase."""
    pairs = zip(X, SHARE, strict=True)
    return library_of([(1 - s) * draw(FCC, x / 15) + s * draw(OTHER) for x, s in pairs])


def test_a_shifting_phase_is_one_component_with_its_cell_at_each_site(binary):
    found = find_components(binary)
    assert [phase.name for phase in found.phases] == ["Component 1", "Component 2"]
    assert misassigned(found, np.column_stack([SHARE, 1 - SHARE])) < 0.02
    [fcc] = [phase for phase in found.phases if phase.structure]
    assert "fcc" in fcc.structure
    plain = SHARE < 0.8
    np.testing.assert_allclose(fcc.cells[plain, 0], 4 * (1 + X[plain] / 15), rtol=0.001)
    assert np.isnan(fcc.strain[SHARE == 1]).all()
    curves = found.curves(15)
    assert len(curves.parts) == 2
    assert abs(curves.fitted - binary.patterns[15]).max() < 0.12 * binary.patterns[15].max()


def test_masked_points_and_dead_scans_change_no_other_share(binary):
    patterns = binary.patterns.copy()
    patterns[::3, abs(Q - 35.5) < 1] = np.nan  # the other phase's tallest peak
    patterns[1::5, 300:] = np.nan
    patterns[4] = 0
    found = find_components(replace(binary, patterns=patterns))
    assert len(found.phases) == 2
    assert np.isnan([found.misfit[4], found.fractions["Component 1"][4]]).all()
    assert misassigned(found, np.column_stack([SHARE, 1 - SHARE])) < 0.03 + 1 / len(X)


@pytest.mark.parametrize(("unit", "advice"), [(None, "--unit"), ("2theta", "--wavelength")])
def test_without_a_unit_or_wavelength_there_are_shares_but_no_cell(binary, unit, advice):
    angles = np.degrees(2 * np.arcsin(Q * 0.154 / (4 * np.pi)))
    found = find_components(replace(binary, axis=angles if unit else Q / 10, unit=unit))
    assert misassigned(found, np.column_stack([SHARE, 1 - SHARE])) < 0.02
    assert all(phase.cells is None for phase in found.phases)
    assert any(advice in note for note in found.notes)


def test_a_single_scan_is_one_component():
    found = find_components(library_of([draw(FCC)]))
    assert found.fractions == {"Component 1": [1]}
    assert found.phases[0].cells[0] == pytest.approx([4, 4, 4], rel=0.001)


def test_an_excluded_range_is_ignored_and_two_peaks_settle_nothing():
    found = find_components(library_of([draw(FCC)]), [(40, 60)])
    assert (found.phases[0].lines, found.phases[0].structure) == (2, "")
    assert any("cannot settle" in note for note in found.notes)


def test_a_changing_texture_is_one_phase():
    textures = [FCC[1] * np.exp((x - 0.5) * np.array([-1, 2, 0, 0, -1])) for x in X]
    assert len(find_components(library_of([draw((FCC[0], t)) for t in textures])).phases) == 1


@pytest.mark.parametrize("lines", [FCC, (np.array([31.0]), np.ones(1))])
def test_two_cells_of_one_type_side_by_side_are_two_phases(lines):
    found = find_components(
        library_of([(1 - s) * draw(lines) + s * draw(lines, 0.03) for s in SHARE])
    )
    assert misassigned(found, np.column_stack([SHARE, 1 - SHARE])) < 0.03


def test_faint_sharp_phases_are_all_found():
    phases = ("fcc", "rutile", "fluorite", "spinel", "low symmetry")
    wafer = aml.simulate_wafer(phases, sites=80, grain=120, counts=150, least_share=0.08)
    found = find_components(wafer)
    assert len(found.phases) == len(phases)
    assert misassigned(found, np.unique(wafer.labels) == wafer.labels[:, None]) < 0.05


def test_scans_with_no_peak_are_refused():
    with pytest.raises(InputError):
        find_components(library_of(np.zeros((5, len(Q)))))


def test_the_six_phases_of_al_li_fe(shared):
    found = find_components(aml.load_library("al-li-fe"))
    assert len(found.phases) == 6
    assert misassigned(found, np.load(shared / "data/al-li-fe/normalized_weights_sol.npy")) < 0.05
    assert sum(phase.structure == "corundum" for phase in found.phases) == 2  # Al₂O₃ and Fe₂O₃


def test_bcc_iron_is_told_from_the_fcc_alloys_by_one_peak(shared):
    found = find_components(aml.load_library("fe-co-ni"))
    fcc, bcc = (found.fractions[phase.name] for phase in found.phases)
    assert (fcc[[594, 463, 229, 66]] > 0.5).all()
    assert bcc[914] > 0.9
