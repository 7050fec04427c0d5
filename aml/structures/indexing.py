"""Index a set of peaks against common structure types, and estimate the unit cell."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from aml.core.arrays import Floats
from aml.structures.powder_lines import (
    INDEXED_STRUCTURE_TYPES,
    PowderLines,
    compute_powder_lines,
    make_structure,
)

MIN_PEAK_COUNT = 3  # fewer peaks fit nearly every type
_Q_TOLERANCE = 0.004  # relative; covers height error, peak overlap and stress
_CELL_SCALE_RANGE = 0.8, 1.5  # of a compound's cell edge to the prototype's
_AXIAL_RATIO_SCALES = 1 + np.linspace(-0.06, 0.06, 41)  # relative to the prototype's c/a
_MAX_UNEXPLAINED_FRACTION = 0.1  # of the peaks, weighted by √height
_MAX_MISSING_FRACTION = 0.35  # of the line intensity; texture and other atoms weaken lines
_MISFIT_TOLERANCE = 0.15  # other atoms change the misfit by up to this
_MAX_FALSE_MATCH_PROBABILITY = 0.02  # that random peaks match equally well
_MIN_SPACING_ANGSTROMS = 0.65  # in the prototype's cell
_STRONG_LINE_COUNT = 8  # one of these gives the tallest peak unless texture is extreme
_MIN_VISIBLE_AREA = 0.005  # relative to the strongest line
_MAX_SHOULDER_DISTANCE = 3  # in tolerances; a line this close may be a peak's shoulder
_MIN_MATCH_DISTANCE = 0.25  # in tolerances; a closer match adds no evidence
_POSITION_ERROR_WEIGHT = 0.1  # small, so that position errors only break ties


@dataclass(frozen=True)
class StructureSuggestion:
    """`cell` is a, b and c in Å. A `misfit` of 0 has every peak on a line and no line missing."""

    structure: str
    cell: tuple[float, float, float]
    misfit: float


@cache
def _compute_prototype_lines(name: str) -> PowderLines:
    return compute_powder_lines(
        make_structure(*INDEXED_STRUCTURE_TYPES[name]), _MIN_SPACING_ANGSTROMS
    )


def suggest_structure(
    q: ArrayLike, heights: ArrayLike, low: float, high: float, hidden: ArrayLike = ()
) -> list[StructureSuggestion]:
    """Return the types that fit the peaks about equally well, best first. May be empty.

    q is in nm⁻¹. The scans cover `low` to `high`, except for the (start, end) ranges in `hidden`.
    Fewer than three peaks cannot determine a structure, and give an empty list.
    """
    q, heights = np.asarray(q, dtype=float), np.asarray(heights, dtype=float)
    if len(q) < MIN_PEAK_COUNT:
        return []
    unmeasured_ranges = np.vstack([[0, low], np.reshape(hidden, (-1, 2)), [high, np.inf]])
    fits = [
        _fit_cell(name, q, np.sqrt(heights), unmeasured_ranges) for name in INDEXED_STRUCTURE_TYPES
    ]
    ranked_fits = sorted((fit for fit in fits if fit), key=lambda fit: fit.misfit)
    fits_by_name = {
        fit.structure: fit
        for fit in ranked_fits
        if fit.misfit <= ranked_fits[0].misfit + _MISFIT_TOLERANCE
    }
    # Types of one space group have the same line positions, and texture changes intensities.
    for fit in [*fits_by_name.values()]:
        for name, (group, cell, _) in INDEXED_STRUCTURE_TYPES.items():
            is_same_group = group == INDEXED_STRUCTURE_TYPES[fit.structure][0]
            if (
                is_same_group
                and name not in fits_by_name
                and _CELL_SCALE_RANGE[0] < fit.cell[0] / cell[0] < _CELL_SCALE_RANGE[1]
            ):
                fits_by_name[name] = replace(fit, structure=name)
    return [*fits_by_name.values()]


def _fit_cell(
    name: str, q: Floats, weights: Floats, unmeasured_ranges: Floats
) -> StructureSuggestion | None:
    """Try each cell that puts one of the type's strong lines on the tallest peak."""
    lines, edges = _compute_prototype_lines(name), np.array(INDEXED_STRUCTURE_TYPES[name][1][:3])
    areas = lines.strength * lines.compute_spacings() ** 2  # the Lorentz factor, at small angles
    strong_indices = np.argsort(-areas)[:_STRONG_LINE_COUNT]
    is_cubic = edges[0] == edges[2]
    best_cell, best_misfit = None, np.inf
    for ratio in [1.0] if is_cubic else _AXIAL_RATIO_SCALES:
        unscaled_q = 20 * np.pi / lines.compute_spacings((1, 1, ratio))
        for cell_scale in unscaled_q[strong_indices] / q[weights.argmax()]:
            if not _CELL_SCALE_RANGE[0] < cell_scale < _CELL_SCALE_RANGE[1]:
                continue
            log_ratios = np.log(unscaled_q / cell_scale / q[:, None])
            nearest = log_ratios[np.arange(len(q)), abs(log_ratios).argmin(axis=1)]
            offset = np.average(nearest, weights=weights * (abs(nearest) < 2 * _Q_TOLERANCE))
            misfit = _compute_misfit(
                unscaled_q / cell_scale / np.exp(offset),
                areas,
                q,
                weights,
                unmeasured_ranges,
                is_cubic,
            )
            if misfit < best_misfit:
                best_cell, best_misfit = edges * [1, 1, ratio] * cell_scale * np.exp(offset), misfit
    return (
        None
        if best_cell is None
        else StructureSuggestion(name, tuple(best_cell.tolist()), best_misfit)
    )


def _compute_misfit(
    line_q: Floats,
    areas: Floats,
    q: Floats,
    weights: Floats,
    unmeasured_ranges: Floats,
    is_cubic: bool,
) -> float:
    """Return the weighted fraction of peaks without a line, plus that of lines without a peak.

    Return infinity if either exceeds its limit, or if random peaks could match as well.
    """
    is_visible = ~(
        (line_q[:, None] > unmeasured_ranges[:, 0]) & (line_q[:, None] < unmeasured_ranges[:, 1])
    ).any(axis=1)
    is_visible &= areas > _MIN_VISIBLE_AREA * areas[is_visible].max(initial=0)
    if not is_visible.any():
        return np.inf
    line_q, areas = line_q[is_visible], areas[is_visible]
    distances = abs(np.log(line_q / q[:, None])) / _Q_TOLERANCE
    nearest = distances.min(axis=1)
    unexplained = np.average(nearest > 1, weights=weights)
    missing = np.average(distances.min(axis=0) > _MAX_SHOULDER_DISTANCE, weights=areas)
    if unexplained > _MAX_UNEXPLAINED_FRACTION or missing > _MAX_MISSING_FRACTION:
        return np.inf
    # Each free cell edge fits one peak for any type, so only the remaining peaks are evidence.
    evidence_distances = np.sort(nearest[nearest <= 1])[1 if is_cubic else 2 :]
    match_window_width = (
        2
        * _Q_TOLERANCE
        * max(evidence_distances.max(initial=0), _MIN_MATCH_DISTANCE)
        * len(np.unique(line_q.round(6)))
    )
    if (
        min(match_window_width / np.log(q.max() / q.min()), 1) ** len(evidence_distances)
        > _MAX_FALSE_MATCH_PROBABILITY
    ):
        return np.inf
    position_error = np.average(nearest.clip(0, 1) ** 2, weights=weights)
    return float(unexplained + missing + _POSITION_ERROR_WEIGHT * position_error)
