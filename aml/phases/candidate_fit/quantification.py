"""From the phases of each scan to fractions, cells and what must be said about them."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aml.core.arrays import Bools, Floats, sample_indices
from aml.core.formatting import format_list
from aml.core.library import Pattern
from aml.diffraction.preparation import Ranges
from aml.phases.candidate_fit.fit import SCALE, STRAIN, Fit, Freedom, Part, fit_parts
from aml.phases.candidate_fit.residuals import (
    ignoring,
    is_coincidence,
    is_patch,
    lacks_lines,
    leftover,
    unexplained,
)
from aml.phases.candidate_fit.scan import prepare_scan
from aml.phases.candidate_fit.scan_assignment import FEW_PEAKS
from aml.phases.candidate_fit.search import POWDER
from aml.phases.candidate_fit.template import Template
from aml.phases.result import PRESENT, UNIDENTIFIED, Curves, Identification, Phase
from aml.structures.beam_geometry import BeamGeometry

_TOLERANCE = 1e-3  # of the misfit: the last fit goes further than those of the search
_WITNESSES = 20  # scans that are searched for all of a phase's lines
_VISIBLE = 0.03  # of a phase's strongest line


class Solution(NamedTuple):
    """`parts` and `freedoms` are by row, and `twins` by name. `refused` fitted, but too poorly."""

    parts: dict[int, list[Part]]
    twins: dict[str, list[str]]
    refused: list[str]
    freedoms: dict[int, Freedom]
    is_film: bool


def tally(
    solution: Solution,
    pattern_at: Callable[[int], Pattern],
    count: int,
    substrate: Collection[str],
    excluded: Ranges,
    progress: Callable[[int], None],
) -> Identification:
    """Each scan is fitted once more. `progress` is told how many have been."""

    def refitted(row: int, parts: list[Part]) -> Fit | None:
        pattern = pattern_at(row)
        beam = BeamGeometry.from_axis(pattern.unit, pattern.wavelength)
        scan = prepare_scan(pattern, beam, excluded, is_film=solution.is_film)
        return fit_parts(scan, parts, freedom_at(row)) if scan else None

    def freedom_at(row: int) -> Freedom:
        return replace(solution.freedoms[row], tolerance=_TOLERANCE)

    shown_whole: dict[Template, bool] = {}  # not `functools.cache`, which cannot be pickled here

    def is_shown_whole(template: Template) -> bool:
        """Whether some scan has its lines and no stray peak, so that texture does not hide them."""
        if template not in shown_whole:
            rows = [r for r, own in solution.parts.items() if template in (p.template for p in own)]
            picked = sample_indices(np.array(rows), _WITNESSES, seed=0).tolist()
            shown_whole[template] = any(
                not (unexplained(fit).any() or lacks_lines(fit, fit.templates.index(template)))
                for row in picked
                if (fit := refitted(row, solution.parts[row]))
            )
        return shown_whole[template]

    def final(row: int) -> tuple[Fit, Bools] | None:
        """The last fit of a scan, and the points of the peaks that it leaves."""
        if row not in solution.parts or not (fit := refitted(row, solution.parts[row])):
            return None
        if solution.is_film and (patches := [t for t in fit.templates if is_patch(t, fit)]):
            fit = fit_parts(fit.scan, fit.without(patches).parts, freedom_at(row), fit.shared)
        if not (left := unexplained(fit)).any():
            return fit, left
        if not solution.is_film:
            return fit_parts(ignoring(fit.scan, left), fit.parts, freedom_at(row), fit.shared), left
        # One of the library's phases may have taken an unknown phase's peak here.
        if false := [t for t in fit.templates if is_coincidence(t, [fit]) and is_shown_whole(t)]:
            fit = fit_parts(fit.scan, fit.without(false).parts, freedom_at(row), fit.shared)
        return fit, unexplained(fit)

    templates = {p.template.name: p.template for parts in solution.parts.values() for p in parts}
    heights = {name: np.zeros(count) for name in [*templates, UNIDENTIFIED]}
    masses = {name: np.zeros(count) for name in templates}
    phases = {
        name: _blank(template, count, solution, substrate) for name, template in templates.items()
    }
    lines, misfit = dict.fromkeys(templates, 0), np.full(count, np.nan)
    for row in range(count):
        progress(row + 1)
        if (done := final(row)) is None:
            continue
        fit, left = done
        heights[UNIDENTIFIED][row] = (rest := leftover(fit, left)).max()
        ignored = (rest * (fit.scan.weights == 0)) ** 2 / (rest + fit.scan.values.clip(1e-3))
        misfit[row] = np.sqrt(
            (max(fit.misfit - fit.scan.noise, 0) + ignored.sum()) / (fit.scan.total + ignored.sum())
        )
        for index, (template, values, _) in enumerate(fit.parts):
            phase = phases[template.name]
            heights[phase.name][row] = fit.heights[index]
            masses[phase.name][row] = values[SCALE] * (template.mass or np.nan)
            lines[phase.name] = max(lines[phase.name], _count_lines(fit, index))
            phase.strain[row] = np.expm1(values[STRAIN])
            if phase.cells is not None and phase.cell_errors is not None and values[SCALE] > 0:
                strains, errors = fit.edge_strains(index)
                assert template.candidate.structure is not None
                edges = template.candidate.structure.cell.parameters[:3]
                phase.cells[row] = edges * np.exp(strains)
                phase.cell_errors[row] = phase.cells[row] * errors

    def curves(row: int) -> Curves:
        pattern = pattern_at(row)
        if (done := final(row)) is None:
            return Curves(pattern, np.full(len(pattern.axis), np.nanmedian(pattern.intensity)), {})
        fit, left = done
        scan, parts = fit.scan, {t.name: c for t, c in zip(fit.templates, fit.curves, strict=True)}
        parts |= {UNIDENTIFIED: leftover(fit, left)} if left.any() else {}
        shown = replace(pattern, axis=scan.axis, intensity=pattern.intensity[-len(scan.axis) :])
        return Curves(
            shown, fit.background * scan.scale, {n: c * scan.scale for n, c in parts.items()}
        )

    order = sorted(templates, key=lambda name: (name in substrate, -heights[name].sum(), name))
    films = [name for name in order if name not in substrate]
    fractions = _shares({name: heights[name] for name in [*films, UNIDENTIFIED]})
    if not (fractions[UNIDENTIFIED] > PRESENT).any():
        fractions = _shares({name: heights[name] for name in films})
    has_masses = all(templates[name].mass for name in films)
    found = [replace(phases[name], lines=lines[name]) for name in order]
    weights = _shares({name: masses[name] for name in films}) if has_masses else {}
    notes = _notes(found, fractions, bool(weights), solution, misfit)
    return Identification("", (), None, found, fractions, misfit, curves, weights, notes)


def _blank(template: Template, count: int, solution: Solution, substrate: Collection[str]) -> Phase:
    structure, name = template.candidate.structure, template.name
    phase = Phase(
        name,
        np.full(count, np.nan),
        twins=tuple(solution.twins.get(name, ())),
        is_substrate=name in substrate,
    )
    if structure is None:
        return phase
    cells, errors = np.full((2, count, 3), np.nan)
    return replace(phase, cells=cells, cell_errors=errors, structure=structure.spacegroup.xhm())


def _shares(amounts: dict[str, Floats]) -> dict[str, Floats]:
    total = np.sum([*amounts.values()], axis=0)
    return {name: amount / np.where(total > 0, total, np.nan) for name, amount in amounts.items()}


def _count_lines(fit: Fit, index: int) -> int:
    curve = fit.curves[index]
    is_top = (
        (curve[1:-1] > curve[:-2])
        & (curve[1:-1] >= curve[2:])
        & (curve[1:-1] > _VISIBLE * curve.max())
    )
    return min(int(is_top.sum()), len(np.unique(fit.parts[index].template.q.round(3))))


def _notes(
    phases: list[Phase],
    fractions: dict[str, Floats],
    has_weights: bool,
    solution: Solution,
    misfit: Floats,
) -> list[str]:
    notes = []
    if few := [p.name for p in phases if p.lines <= FEW_PEAKS and not p.is_substrate]:
        notes.append(
            f"The scans show at most two peaks of {format_list(few)}. So few cannot settle a"
            " structure: any phase with a line there would fit. A wider scan would."
        )
    most = POWDER.freedom.largest_strain
    if not solution.is_film and (far := [p.name for p in phases if (abs(p.strain) > most).any()]):
        notes.append(
            f"The cell of {format_list(far)} is over {most:.1%} from the candidate's. It may be"
            " strained, a solid solution, or another compound of the same structure."
        )
    if UNIDENTIFIED in fractions:
        count = int((fractions[UNIDENTIFIED] > PRESENT).sum())
        notes.append(
            f"{count} of {len(misfit)} scans have peaks that no candidate explains."
            + (" Weight fractions are of the named phases alone." if has_weights else "")
        )
        if refused := [n for n in dict.fromkeys(solution.refused) if n not in fractions]:
            notes.append(f"{format_list(refused)} came close, but fitted too poorly to be named.")
    if blank := int(np.isnan(misfit).sum()):
        notes.append(
            f"{blank} of {len(misfit)} scans are missing or show no peak, and have no fractions."
        )
    return notes
