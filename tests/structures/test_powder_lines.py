import gemmi
import numpy as np
import pytest

from aml.structures.powder_lines import (
    SIMULATED_STRUCTURE_TYPES,
    PowderLines,
    compute_powder_lines,
    draw_random_compound,
    make_prototype_structure,
)


def compute_prototype_lines(name, min_spacing=1.0) -> PowderLines:
    return compute_powder_lines(make_prototype_structure(name), min_spacing)


@pytest.mark.parametrize(
    ("name", "spacings"),
    [
        ("fcc", [2.088, 1.808, 1.278, 1.090, 1.044]),  # copper
        ("bcc", [2.027, 1.433, 1.170, 1.013]),  # α-iron
        ("hcp", [2.17, 2.035, 1.915, 1.484, 1.253]),  # cobalt
        ("rutile", [3.248, 2.487, 2.297, 2.188, 2.054, 1.687, 1.624]),
        ("fluorite", [3.124, 2.706, 1.913, 1.632, 1.562]),  # ceria
        ("spinel", [4.847, 2.968, 2.532, 2.424, 2.099]),  # magnetite, which has no (200)
    ],
)
def test_first_lines_match_reference_spacings(name, spacings):
    np.testing.assert_allclose(
        compute_prototype_lines(name).compute_spacings()[: len(spacings)], spacings, atol=0.002
    )


@pytest.mark.parametrize(
    ("name", "squares", "multiplicities"),
    [
        ("fcc", [3, 4, 8, 11, 12], [8, 6, 12, 24, 8]),
        ("bcc", [2, 4, 6, 8], [12, 6, 24, 12]),
        ("B2", [1, 2, 3, 4, 5, 6, 8], [6, 12, 8, 6, 24, 24, 12]),
    ],
)
def test_cubic_extinctions_and_multiplicities(name, squares, multiplicities):
    lines = compute_prototype_lines(name)
    assert (lines.hkl**2).sum(axis=1).tolist() == squares
    assert lines.multiplicity.tolist() == multiplicities


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SIMULATED_STRUCTURE_TYPES, 0, 1, 2])
def test_line_strengths_match_xrayutilities(name):
    from xrayutilities import materials

    structure = (
        make_prototype_structure(name)
        if name in SIMULATED_STRUCTURE_TYPES
        else draw_random_compound(np.random.default_rng(name))
    )
    sites = structure.get_all_unit_cell_sites()
    lattice = materials.SGLattice(
        1,
        *structure.cell.parameters,
        atoms=[site.element.name for site in sites],
        pos=[("1a", tuple(site.fract.tolist())) for site in sites],
        b=[8 * np.pi**2 * site.u_iso for site in sites],
    )
    crystal = materials.Crystal("reference", lattice)
    hkl = np.mgrid[-6:7, -6:7, -6:7].reshape(3, -1).T
    q = np.array([crystal.Q(*indices) for indices in hkl if indices.any()])
    q = q[np.linalg.norm(q, axis=1) < 2 * np.pi / 1.42]
    # Anomalous dispersion is negligible at 100 keV.
    strengths = abs(crystal.StructureFactorForQ(q, 100_000)) ** 2
    spacings = 2 * np.pi / np.linalg.norm(q, axis=1)

    lines = compute_powder_lines(structure, 1.42)
    unique_spacings = np.unique(spacings.round(5))[:, None]
    actual = (abs(lines.compute_spacings() - unique_spacings) < 2e-5) @ lines.strength
    expected = (abs(spacings - unique_spacings) < 2e-5) @ strengths
    np.testing.assert_allclose(actual, expected, rtol=0.06, atol=0.004 * expected.max())


def test_copper_intensities_match_reference_pattern():
    areas = compute_prototype_lines("fcc").compute_intensities(1.5406)
    np.testing.assert_allclose(100 * areas[:3] / areas[0], [100, 46, 22], atol=3)


def test_rutile_cif_matches_prototype_strengths(shared):
    structure = gemmi.read_small_structure(str(next(shared.glob("crystals/cod/**/*Rutile.cif"))))
    structure.change_occupancies_to_crystallographic()
    actual, expected = (
        lines.strength
        for lines in (compute_prototype_lines("rutile", 1.6), compute_powder_lines(structure, 1.6))
    )
    np.testing.assert_allclose(actual / actual[0], expected / expected[0], rtol=0.15)


def test_scaling_c_shifts_only_lines_with_nonzero_l():
    lines = compute_prototype_lines("hcp", 1.9)  # (100), (002) and (101)
    ratios = lines.compute_spacings([1, 1, 1.02]) / lines.compute_spacings()
    np.testing.assert_allclose(ratios, [1, 1.02, 1.0043], atol=2e-4)


def test_texture_follows_march_and_dollase():
    lines = compute_prototype_lines("hcp", 1.9)
    np.testing.assert_allclose(lines.compute_texture_factors([0, 0, 1], 1.0), 1)
    np.testing.assert_allclose(
        lines.compute_texture_factors([0, 0, 1], 0.5)[:2], [0.5**1.5, 0.5**-3]
    )
