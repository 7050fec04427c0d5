"""The phases of a simulated film, and how each changes over the wafer."""

from collections.abc import Sequence
from dataclasses import dataclass

import gemmi
import numpy as np

from aml.core.arrays import Floats, scale_to_unit_range
from aml.core.errors import InputError
from aml.simulation.diffractometer import Diffractometer
from aml.simulation.region_layout import draw_smooth_field
from aml.structures.powder_lines import (
    SIMULATED_STRUCTURE_TYPES,
    compute_powder_lines,
    draw_random_compound,
    make_prototype_structure,
)

PHASE_NAMES = (*SIMULATED_STRUCTURE_TYPES, "low symmetry", "glass")
DISORDERED_PARENTS = {"B2": "bcc", "L12": "fcc"}
PARENT_TYPES = DISORDERED_PARENTS | {"tetragonal perovskite": "perovskite"}

_MAX_CELL_DEVIATION = 0.03  # of a compound's cell edges from its prototype's, as a fraction
_MIN_RELATIVE_HEIGHT = 0.002  # relative to the strongest line; weaker lines are not rendered
# Strain can shift lines up to this multiple of the largest q into the scan.
_Q_RANGE_MARGIN_FACTOR = 1.08
# One column for each of a glass's two halos. The rows are d relative to the first halo's, height
# relative to a crystal's peak, and width relative to q.
_HALO_PARAMETERS = np.array([[1.0, 0.58], [0.08, 0.02], [0.16, 0.2]])


@dataclass(frozen=True)
class FilmParameters:
    """The keyword arguments of `simulate_wafer` that determine a phase's lines."""

    strain: float
    bowing: float
    anisotropy: float
    texture: float
    grain: float
    grain_spread: float
    order: float
    tetragonality: float
    miscibility_gap: float


@dataclass(frozen=True, eq=False)
class SimulatedPhase:
    """The L lines that one phase would give at each of the N sites, as N×L arrays."""

    spacings: Floats
    heights: Floats
    widths: Floats

    def render_scan(self, site: int, instrument: Diffractometer) -> Floats:
        return instrument.render_peaks(
            site, self.spacings[site], self.heights[site], self.widths[site]
        )


def make_phases(
    names: Sequence[str],
    compositions: Floats,
    phase_compositions: Floats,
    parameters: FilmParameters,
    instrument: Diffractometer,
    rng: np.random.Generator,
) -> list[SimulatedPhase]:
    """Create one phase for each of `names`.

    `phase_compositions` (K×N×E) is each phase's composition at each site, which differs from the
    site's composition in a two-phase band.

    A structure type, its repeats and its ordered or distorted forms are one family. They share a
    random seed, so that all their other parameters are equal.
    """
    family_seeds: dict[str, int] = {}
    phases = []
    for phase_index, name in enumerate(names):
        seed, repeat_count = int(rng.integers(2**32)), 0
        if name in SIMULATED_STRUCTURE_TYPES:
            seed = family_seeds.setdefault(PARENT_TYPES.get(name, name), seed)
            repeat_count = names[:phase_index].count(name)
        family_rng = np.random.default_rng(seed)
        if name == "glass":
            phases.append(_make_glass_phase(compositions, parameters, family_rng))
        else:
            cell_scale = (1 + parameters.miscibility_gap) ** repeat_count
            phases.append(
                _make_crystal_phase(
                    name,
                    cell_scale,
                    compositions,
                    phase_compositions[phase_index],
                    parameters,
                    instrument,
                    family_rng,
                )
            )
    return phases


def _make_glass_phase(
    compositions: Floats, parameters: FilmParameters, rng: np.random.Generator
) -> SimulatedPhase:
    first_spacing = rng.uniform(2.0, 3.2) * _draw_vegard_scales(compositions, parameters, rng)
    spacings = first_spacing[:, None] * _HALO_PARAMETERS[0]
    return SimulatedPhase(
        spacings,
        np.tile(_HALO_PARAMETERS[1], (len(first_spacing), 1)),
        _HALO_PARAMETERS[2] * 20 * np.pi / spacings,
    )


def _make_crystal_phase(
    name: str,
    cell_scale: float,
    compositions: Floats,
    phase_compositions: Floats,
    parameters: FilmParameters,
    instrument: Diffractometer,
    rng: np.random.Generator,
) -> SimulatedPhase:
    structure = (
        make_prototype_structure(name)
        if name in SIMULATED_STRUCTURE_TYPES
        else draw_random_compound(rng)
    )
    parent = make_prototype_structure(PARENT_TYPES[name]) if name in PARENT_TYPES else structure
    edge_scales = _compute_edge_scales(name, structure.cell, parent.cell, parameters)
    edge_scales *= cell_scale * (1 + rng.uniform(-_MAX_CELL_DEVIATION, _MAX_CELL_DEVIATION))
    site_edge_scales = (
        edge_scales * _draw_vegard_scales(phase_compositions, parameters, rng)[:, None]
    )
    site_edge_scales *= 1 + parameters.anisotropy * parameters.strain / 2 * _draw_anisotropy_fields(
        phase_compositions, parent.spacegroup, rng
    )

    q_min, q_max = instrument.q[[0, -1]]
    lines = compute_powder_lines(
        structure, 20 * np.pi / (q_max * _Q_RANGE_MARGIN_FACTOR * edge_scales.max())
    )
    q = 20 * np.pi / lines.compute_spacings(edge_scales)
    in_scan = (q > q_min) & (q < q_max)
    if not in_scan.any():
        raise InputError(
            f"The phase {name!r} has no line in the scan, which covers q = {q_min:.4g} to "
            f"{q_max:.4g} nm⁻¹. Give a wider span."
        )
    spacings = lines.compute_spacings(site_edge_scales)

    # The fibre axis is the normal of one of the first three lines, whose planes are the densest.
    fibre_axes = compute_powder_lines(parent, 1.0).hkl[:3]
    march_coefficients = np.exp(
        -parameters.texture * (0.65 + 0.35 * draw_smooth_field(compositions, rng))
    )
    areas = lines.compute_intensities(instrument.wavelength) * lines.compute_texture_factors(
        rng.choice(fibre_axes), march_coefficients
    )
    if name in DISORDERED_PARENTS:
        superlattice = parent.spacegroup.operations().systematic_absences(lines.hkl.astype("i4"))
        areas[:, superlattice] *= parameters.order**2

    mean_grain_size = parameters.grain * rng.uniform(0.8, 1.25)
    grain_sizes = mean_grain_size * parameters.grain_spread ** (
        draw_smooth_field(compositions, rng)[:, None] / 2
    )
    widths = instrument.compute_peak_widths(spacings, grain_sizes)
    max_height = (areas / instrument.compute_peak_widths(spacings, mean_grain_size))[
        :, in_scan
    ].max(axis=1, keepdims=True)
    heights = areas / widths / max_height
    is_visible = heights.max(axis=0) > _MIN_RELATIVE_HEIGHT
    return SimulatedPhase(spacings[:, is_visible], heights[:, is_visible], widths[:, is_visible])


def _compute_edge_scales(
    name: str, cell: gemmi.UnitCell, parent: gemmi.UnitCell, parameters: FilmParameters
) -> Floats:
    """Return the scale of each cell edge that gives a phase its parent's volume and its own c/a."""
    edge_scales = np.ones(3)
    if name == "tetragonal perovskite":
        edge_scales[2] = parameters.tetragonality * cell.a / cell.c
    return edge_scales * (parent.volume / (cell.volume * edge_scales.prod())) ** (1 / 3)


def _draw_vegard_scales(
    compositions: Floats, parameters: FilmParameters, rng: np.random.Generator
) -> Floats:
    """Return the cell's relative size at each site: Vegard's law plus a quadratic bowing term.

    It is 1 + ε (x − ½ + b x (1 − x)), where x runs from 0 to 1 along a random direction.
    """
    x = scale_to_unit_range(compositions @ rng.normal(size=compositions.shape[1]), 0)
    return 1 + parameters.strain * (x - 0.5 + parameters.bowing * x * (1 - x))


def _draw_anisotropy_fields(
    compositions: Floats, space_group: gemmi.SpaceGroup, rng: np.random.Generator
) -> Floats:
    """Return N×3 smooth fields, one for each cell edge. Symmetry-equivalent edges share a field."""
    fields = np.column_stack([draw_smooth_field(compositions, rng) for _ in range(3)])
    system = space_group.crystal_system_str()
    if system == "cubic":
        return np.zeros_like(fields)
    return fields[:, [0, 0, 2]] if system in ("tetragonal", "hexagonal") else fields
