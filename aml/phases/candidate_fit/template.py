"""A candidate's lines in one beam, with how its cell and its texture can change them."""

from dataclasses import dataclass, replace
from functools import cached_property

import gemmi
import numpy as np

from aml.core.arrays import Floats, normalize_rows
from aml.core.errors import InputError, Parameter
from aml.structures.beam_geometry import BeamGeometry
from aml.structures.candidates import Candidate
from aml.structures.powder_lines import (
    PowderLines,
    compute_powder_lines,
    compute_squared_structure_factors,
)

_FAINTEST = 0.002  # of the strongest line
_MOST_LINES = 300  # the strongest are kept; the rest of a large cell's merge into the background
_FREE_STICKS = 8  # the strongest of a stick pattern, whose heights texture may change
_SPHERE = normalize_rows(np.random.default_rng(0).normal(size=(400, 3)))


@dataclass(frozen=True, eq=False)
class Template:
    """`q` (nm⁻¹) and `areas` have a value for each line, and the largest area is 1.

    `mass` is the relative mass of a sample in which that area is 1, or None for a stick pattern.
    """

    candidate: Candidate
    q: Floats
    areas: Floats
    mass: float | None = None
    lines: PowderLines | None = None

    @property
    def name(self) -> str:
        return self.candidate.name

    @cached_property
    def _rotations(self) -> Floats:
        assert self.candidate.structure is not None
        return np.array([op.rot for op in self.candidate.structure.spacegroup.operations().sym_ops])

    @cached_property
    def _modes(self) -> Floats:
        """E×3×3: a basis of the strain tensors that keep the structure's symmetry."""
        if self.lines is None:
            return np.eye(3)[None]
        reciprocal = self.lines.reciprocal_basis
        turns = np.linalg.inv(reciprocal) @ (self._rotations / gemmi.Op.DEN) @ reciprocal
        averaging = np.einsum("gij,gkl->ikjl", turns, turns).reshape(9, 9) / len(turns)
        transposing = np.eye(9)[np.arange(9).reshape(3, 3).T.ravel()]
        sizes, modes = np.linalg.eigh(averaging @ (np.eye(9) + transposing) / 2)
        return modes.T[sizes > 0.5].reshape(-1, 3, 3)

    @cached_property
    def edges(self) -> Floats:
        """E×3: how much each mode of strain stretches a, b and c."""
        directions = (
            np.eye(3) if self.lines is None else np.linalg.inv(self.lines.reciprocal_basis).T
        )
        return np.einsum("ai,eij,aj->ea", unit := normalize_rows(directions), self._modes, unit)

    @cached_property
    def leverage(self) -> Floats:
        """L×E: how much each mode stretches each line's d spacing."""
        if self.lines is None:
            return np.ones((len(self.q), 1))
        normals = normalize_rows(self.lines.hkl @ self.lines.reciprocal_basis)
        return np.einsum("li,eij,lj->le", normals, self._modes, normals)

    @cached_property
    def texture(self) -> tuple[Floats, Floats]:
        """Patterns by which texture can change the logarithm of the areas: L×T, and S×T.

        For a structure they are the polynomials of a line's direction, to the sixth degree for a
        cubic one and else the fourth, that have its symmetry. The second table has them for random
        directions, over which a texture averages to 1. Sticks have no directions, so each strong
        one is free.
        """
        if self.lines is None:
            free = np.eye(len(self.q))[:, np.argsort(-self.areas)[:_FREE_STICKS]]
            return free, np.zeros((1, free.shape[1]))
        reciprocal = self.lines.reciprocal_basis
        rotations = self._rotations
        indices = np.vstack([self.lines.hkl, _SPHERE @ np.linalg.inv(reciprocal)])
        x, y, z = (normalize_rows(np.einsum("li,gij->lgj", indices, rotations) @ reciprocal) ** 2).T
        terms = [x, z, x * x + y * y + z * z, z * z, *([x * y * z] if len(self.edges) == 1 else [])]
        table = np.array(terms).mean(axis=1).T
        table -= table[len(self.q) :].mean(axis=0)
        _, sizes, axes = np.linalg.svd(table[len(self.q) :], full_matrices=False)
        table = table @ axes[sizes > 1e-3].T / sizes[sizes > 1e-3] * np.sqrt(len(_SPHERE))
        return table[: len(self.q)], table[len(self.q) :]


def make_template(
    candidate: Candidate, beam: BeamGeometry, low: float, high: float
) -> Template | None:
    """The lines between these values of q, or None if it has none there."""
    high = min(high, beam.max_q)
    lines, mass = None, None
    if (structure := candidate.structure) is not None:
        lines = compute_powder_lines(structure, 20 * np.pi / high, beam.wavelength)
        q = 20 * np.pi / lines.compute_spacings()
        areas = lines.strength * beam.compute_powder_factor(q)
        atoms = sum(site.occ * site.element.weight for site in structure.sites)
        mass = atoms * len(structure.spacegroup.operations()) * structure.cell.volume
    else:
        assert candidate.sticks is not None
        q, areas = candidate.sticks.T
        if candidate.is_angle:
            if not (wavelength := candidate.wavelength or beam.wavelength):
                raise InputError(
                    t"{candidate.name} is against 2θ, so give {Parameter('wavelength')}."
                )
            q = BeamGeometry("2theta", wavelength).convert_axis_to_q(q)
    inside = np.flatnonzero((q > low) & (q < high))
    if not len(inside):
        return None
    strongest = areas[inside].max()
    inside = inside[areas[inside] > _FAINTEST * strongest]
    kept = np.sort(inside[np.argsort(-areas[inside])[:_MOST_LINES]])
    if lines is not None:
        lines = PowderLines(
            lines.hkl[kept],
            lines.multiplicity[kept],
            lines.strength[kept],
            lines.equivalent_hkl[kept],
            lines.reciprocal_basis,
        )
    return Template(candidate, q[kept], areas[kept] / strongest, mass and mass / strongest, lines)


def with_structure(
    template: Template, structure: gemmi.SmallStructure, beam: BeamGeometry
) -> Template:
    """The same lines, on the same scale, with the strengths that these atoms give them."""
    assert template.lines is not None
    strength = template.lines.multiplicity * compute_squared_structure_factors(
        structure, template.lines.hkl, beam.wavelength
    )
    areas = template.areas * strength / template.lines.strength
    return replace(template, areas=areas, lines=replace(template.lines, strength=strength))
