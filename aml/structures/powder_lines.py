"""Common structure types, and the powder lines of any structure.

A structure is gemmi's `SmallStructure`, which is also what it reads from a CIF.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import gemmi
import numpy as np
from numpy.typing import ArrayLike

from aml.core.arrays import Floats, Ints, check_choice, normalize_rows

Atom = tuple[str, float, float, float]

_U_ISO_SQUARE_ANGSTROMS = 0.007  # typical of metals and oxides at room temperature
_EXTINCTION_THRESHOLD = 1e-9  # relative to the strongest line; the rounding error of a zero


def _make_cubic_cell(a: float) -> tuple[float, ...]:
    return a, a, a, 90, 90, 90


# A space group, a cell in Å and degrees, and the atoms of one compound of each type.
SIMULATED_STRUCTURE_TYPES: dict[str, tuple[str, tuple[float, ...], list[Atom]]] = {
    "fcc": ("F m -3 m", _make_cubic_cell(3.615), [("Cu", 0, 0, 0)]),
    "bcc": ("I m -3 m", _make_cubic_cell(2.8665), [("Fe", 0, 0, 0)]),
    "hcp": ("P 63/m m c", (2.507, 2.507, 4.069, 90, 90, 120), [("Co", 1 / 3, 2 / 3, 0.25)]),
    "B2": ("P m -3 m", _make_cubic_cell(2.909), [("Fe", 0, 0, 0), ("Al", 0.5, 0.5, 0.5)]),
    "L12": ("P m -3 m", _make_cubic_cell(3.749), [("Au", 0, 0, 0), ("Cu", 0, 0.5, 0.5)]),
    "rock salt": ("F m -3 m", _make_cubic_cell(4.177), [("Ni", 0, 0, 0), ("O", 0.5, 0.5, 0.5)]),
    "fluorite": ("F m -3 m", _make_cubic_cell(5.411), [("Ce", 0, 0, 0), ("O", 0.25, 0.25, 0.25)]),
    "perovskite": (
        "P m -3 m",
        _make_cubic_cell(4.006),
        [("Ba", 0, 0, 0), ("Ti", 0.5, 0.5, 0.5), ("O", 0.5, 0.5, 0)],
    ),
    "tetragonal perovskite": (
        "P 4 m m",
        (3.994, 3.994, 4.038, 90, 90, 90),
        [("Ba", 0, 0, 0), ("Ti", 0.5, 0.5, 0.52), ("O", 0.5, 0.5, -0.02), ("O", 0.5, 0, 0.49)],
    ),
    "rutile": (
        "P 42/m n m",
        (4.594, 4.594, 2.959, 90, 90, 90),
        [("Ti", 0, 0, 0), ("O", 0.305, 0.305, 0)],
    ),
    "spinel": (
        "F d -3 m:2",
        _make_cubic_cell(8.396),
        [("Fe", 0.125, 0.125, 0.125), ("Fe", 0.5, 0.5, 0.5), ("O", 0.255, 0.255, 0.255)],
    ),
}
# The types that peaks are indexed against. The additional ones are not simulated.
INDEXED_STRUCTURE_TYPES = SIMULATED_STRUCTURE_TYPES | {
    "diamond": ("F d -3 m:2", _make_cubic_cell(5.431), [("Si", 0.125, 0.125, 0.125)]),
    "zinc blende": (
        "F -4 3 m",
        _make_cubic_cell(5.409),
        [("Zn", 0, 0, 0), ("S", 0.25, 0.25, 0.25)],
    ),
    "wurtzite": (
        "P 63 m c",
        (3.250, 3.250, 5.207, 90, 90, 120),
        [("Zn", 1 / 3, 2 / 3, 0), ("O", 1 / 3, 2 / 3, 0.382)],
    ),
    "corundum": (
        "R -3 c:H",
        (4.759, 4.759, 12.991, 90, 90, 120),
        [("Al", 0, 0, 0.352), ("O", 0.306, 0, 0.25)],
    ),
}


def make_structure(
    space_group: str, cell: Sequence[float], atoms: Sequence[Atom]
) -> gemmi.SmallStructure:
    """Build a structure from its Hermann-Mauguin symbol, cell and asymmetric unit."""
    structure = gemmi.SmallStructure()
    structure.cell = gemmi.UnitCell(*cell)
    structure.spacegroup_hm = space_group
    structure.determine_and_set_spacegroup("1")
    for element, *position in atoms:
        site = gemmi.SmallStructure.Site()
        site.element, site.fract = gemmi.Element(element), gemmi.Fractional(*position)
        site.occ, site.u_iso = 1.0, _U_ISO_SQUARE_ANGSTROMS
        structure.add_site(site)
    structure.change_occupancies_to_crystallographic()
    return structure


def make_prototype_structure(name: str) -> gemmi.SmallStructure:
    return make_structure(
        *SIMULATED_STRUCTURE_TYPES[check_choice(name, "structure type", SIMULATED_STRUCTURE_TYPES)]
    )


def draw_random_compound(rng: np.random.Generator) -> gemmi.SmallStructure:
    """Draw a fictitious orthorhombic or monoclinic oxide, with dozens of lines."""
    space_group, beta = (
        ("P 21 21 21", 90) if rng.random() < 0.5 else ("P 1 21/c 1", rng.uniform(95, 115))
    )
    elements = [*rng.choice(["Ti", "Fe", "Cu", "Zr", "Sn", "Ba", "Bi"], 2), "O", "O", "O"]
    atoms = [(str(element), rng.random(), rng.random(), rng.random()) for element in elements]
    return make_structure(space_group, (*rng.uniform(4.5, 7.5, 3), 90, beta, 90), atoms)


@dataclass(frozen=True, eq=False)
class PowderLines:
    """One row for each set of symmetry-equivalent reflections, by descending d spacing.

    `strength` is the multiplicity times |F|². `equivalent_hkl` (L×G×3) holds each `hkl` under every
    rotation of the point group, and `reciprocal_basis` (3×3) converts indices to vectors in Å⁻¹.
    """

    hkl: Ints
    multiplicity: Ints
    strength: Floats
    equivalent_hkl: Ints
    reciprocal_basis: Floats

    def compute_spacings(self, edge_scales: ArrayLike = (1.0, 1.0, 1.0)) -> Floats:
        """Return d in Å, with the cell's edges multiplied by `edge_scales` (3 or N×3).

        Symmetry-equivalent edges must have equal scales.
        """
        indices = self.hkl / np.asarray(edge_scales)[..., None, :]
        return 1 / np.linalg.norm(indices @ self.reciprocal_basis, axis=-1)

    def compute_intensities(self, wavelength: float) -> Floats:
        """Return each line's area in a 2θ scan, or 0 if `wavelength` (Å) cannot reach it."""
        sines = wavelength / (2 * self.compute_spacings())
        is_reachable = sines < 1
        factor = compute_lorentz_polarisation(np.arcsin(np.where(is_reachable, sines, 0.5)))
        return self.strength * factor * is_reachable

    def compute_texture_factors(
        self, fibre_hkl: ArrayLike, march_coefficients: ArrayLike
    ) -> Floats:
        """Return March-Dollase factors for a fibre texture along the normal of `fibre_hkl`.

        A factor is the mean over a line's reflections of (r² cos²α + sin²α / r)^(-3/2), where r is
        each of `march_coefficients` and α is the angle to the fibre axis. For a random powder,
        r = 1.
        """
        axis = normalize_rows(np.asarray(fibre_hkl) @ self.reciprocal_basis)
        cos2 = (normalize_rows(self.equivalent_hkl @ self.reciprocal_basis) @ axis) ** 2
        r = np.asarray(march_coefficients)[..., None, None]
        return ((r**2 * cos2 + (1 - cos2) / r) ** -1.5).mean(axis=-1)


def compute_lorentz_polarisation(theta: Floats) -> Floats:
    """Return (1 + cos²2θ) / (sin²θ cos θ), for a powder in an unpolarised beam. θ is in radians."""
    return (1 + np.cos(2 * theta) ** 2) / (np.sin(theta) ** 2 * np.cos(theta))


def compute_squared_structure_factors(
    structure: gemmi.SmallStructure, hkl: Ints, wavelength: float | None
) -> Floats:
    """Return |F|² of each reflection, with F = Σⱼ oⱼ (fⱼ + f′ⱼ) Tⱼ exp(2πi h·xⱼ) over the cell.

    o is an atom's occupancy, f its form factor, T its Debye-Waller factor and x its position.
    """
    calculator = gemmi.StructureFactorCalculatorX(structure.cell)
    if wavelength:
        calculator.addends.add_cl_fprime(gemmi.hc / wavelength)
    factors = [calculator.calculate_sf_from_small_structure(structure, h) for h in hkl.tolist()]
    return np.abs(factors) ** 2


def compute_powder_lines(
    structure: gemmi.SmallStructure, min_spacing: float, wavelength: float | None = None
) -> PowderLines:
    """Return the lines down to `min_spacing` Å. A `wavelength` (Å) adds the anomalous term f′.

    The occupancies must be crystallographic: see `change_occupancies_to_crystallographic`.
    """
    cell, space_group = structure.cell, structure.spacegroup
    hkl = gemmi.make_miller_array(cell, space_group, min_spacing).astype(np.int64)
    hkl = hkl[np.argsort(-cell.calculate_d_array(hkl.astype(np.int32)), kind="stable")]
    rotations = np.array([op.rot for op in space_group.operations().sym_ops]) // gemmi.Op.DEN
    equivalent_hkl = np.einsum("li,gij->lgj", hkl, rotations)
    # Friedel pairs coincide in a powder pattern, with or without a centre of symmetry.
    stabilizer_order = sum(
        (sign * equivalent_hkl == hkl[:, None]).all(axis=2).sum(axis=1) for sign in (1, -1)
    )
    multiplicity = 2 * len(rotations) // np.asarray(stabilizer_order)
    strength = multiplicity * compute_squared_structure_factors(structure, hkl, wavelength)
    is_allowed = strength > _EXTINCTION_THRESHOLD * strength.max(initial=0)
    reciprocal_basis = np.array(cell.frac.mat.tolist())
    return PowderLines(
        hkl[is_allowed],
        multiplicity[is_allowed],
        strength[is_allowed],
        equivalent_hkl[is_allowed],
        reciprocal_basis,
    )
