"""Name the crystal phases of scans, or of a whole library."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from aml.core.axes import check_pattern, convert_to_common_scale, resample_pattern
from aml.core.errors import InputError
from aml.core.library import Library, Pattern, Sites
from aml.diffraction.preparation import Ranges
from aml.phases.candidate_fit.atom_refinement import with_atoms_moved
from aml.phases.candidate_fit.films import Films, Request
from aml.phases.candidate_fit.fit import Part
from aml.phases.candidate_fit.library_fit import PASSES, fit_every_scan, varied_rows
from aml.phases.candidate_fit.quantification import Solution, tally
from aml.phases.candidate_fit.scan import Scan, prepare_scan
from aml.phases.candidate_fit.scan_assignment import FEW_PEAKS
from aml.phases.candidate_fit.search import Found
from aml.phases.candidate_fit.single_scan import search_alone
from aml.phases.candidate_fit.template import Template
from aml.phases.result import Identification
from aml.structures.beam_geometry import BeamGeometry
from aml.structures.candidates import Candidate

Progress = Callable[[int, int], None]

_MOST_SCANS = 2_000  # single scans, each of which is searched alone


def identify(
    scans: Library | Pattern | Sequence[Pattern],
    candidates: Sequence[Candidate] | None = None,
    *,
    force: Collection[str] = (),
    forbid: Collection[str] = (),
    substrate: Collection[str] = (),
    exclude_ranges: Ranges = (),
    names: Sequence[str] | None = None,
    title: str | None = None,
    progress: Progress = lambda done, total: None,
) -> Identification:
    """The few candidates that explain a library, or each of some single scans, and their shares.

    `force`, `forbid` and `substrate` name candidates. Without candidates, a library's component
    patterns are found from the data. `names` are those of single scans.
    """
    force, forbid, substrate = (
        {n} if isinstance(n, str) else set(n) for n in (force, forbid, substrate)
    )
    if unknown := (force | forbid | substrate) - {candidate.name for candidate in candidates or ()}:
        raise InputError(f"There is no candidate named {', '.join(sorted(unknown))}.")
    if both := (force | substrate) & forbid:
        raise InputError(f"{', '.join(sorted(both))} cannot be both forbidden and wanted.")
    pattern_at: Callable[[int], Pattern]
    if isinstance(scans, Library):
        title, names, sites, pattern_at = (
            title or replace(scans, solved_by="").title,
            scans.sites.names,
            scans.sites,
            scans.pattern,
        )
    else:
        patterns = [*map(check_pattern, [scans] if isinstance(scans, Pattern) else scans)]
        names = tuple(names or (f"scan {number + 1}" for number in range(len(patterns))))
        if not 0 < len(patterns) == len(names) <= _MOST_SCANS:
            raise InputError(f"Give 1 to {_MOST_SCANS:,} scans, and a name for each if any.")
        title, sites, pattern_at = title or "Scans", None, patterns.__getitem__
    if candidates is None:
        from aml.phases.decomposition.components import find_components

        library = scans if isinstance(scans, Library) else _as_library(patterns, names)
        return replace(
            find_components(library, exclude_ranges), title=title, names=names, sites=sites
        )
    allowed = [candidate for candidate in candidates if candidate.name not in forbid]
    if not allowed:
        raise InputError("There is no candidate, or every one is forbidden.")
    request = Request(allowed, frozenset(force | substrate), exclude_ranges)
    count = len(names)
    searched = PASSES * count if isinstance(scans, Library) else count

    def advance(done: int) -> None:
        progress(done, searched + count)

    if isinstance(scans, Library):
        solution = _of_library(scans, request, advance)
    else:
        solution = _of_powders(patterns, request, advance)
    found = tally(
        solution,
        pattern_at,
        count,
        substrate,
        exclude_ranges,
        lambda done: advance(searched + done),
    )
    notes = [*getattr(candidates, "passed_over", ()), *found.notes]
    return replace(found, title=title, names=names, sites=sites, notes=notes)


def _as_library(patterns: list[Pattern], names: Sequence[str]) -> Library:
    patterns = convert_to_common_scale(patterns, [*names])
    first = patterns[0]
    values = np.array([resample_pattern(pattern, first.axis) for pattern in patterns])
    sites = Sites(np.arange(len(patterns), dtype=float)[:, None], ("scan",))
    return Library("Scans", sites, first.axis, values, unit=first.unit, wavelength=first.wavelength)


def _of_library(library: Library, request: Request, progress: Callable[[int], None]) -> Solution:
    sites = library.sites
    films = Films(
        sites, BeamGeometry.from_axis(library.unit, library.wavelength), library.pattern, request
    )
    seen = np.flatnonzero(np.isfinite(library.patterns).any(axis=1))
    if (chosen := films.choose(varied_rows(library.patterns, seen).tolist())) is None:
        return Solution({}, {}, [], {}, is_film=True)
    found = chosen.found
    parts: dict[int, list[Part]] = {row: [] for row in seen.tolist()}
    if chosen.screen:
        known = {row: fit.parts for row, fit in zip(chosen.sampled, found.fits, strict=True)}
        # A lone peak fits any phase, so the fit spreads from scans that show which peak is whose.
        settled = {
            row: parts
            for row, parts in known.items()
            if len(parts) > 1 or len(chosen.sampled[row].signal.peaks) > FEW_PEAKS
        }
        known = settled if len(settled) > len(known) / 4 else known
        spread = sites.compositions.std(axis=0)
        points = sites.compositions / (1 if sites.is_mixture else np.where(spread > 0, spread, 1))
        site_at = partial(films.site, chosen=chosen)
        parts = fit_every_scan(site_at, points, known, chosen.screen, progress)
    refused = [template.name for template in found.refused]
    return Solution(
        parts, _by_name(found), refused, dict.fromkeys(parts, chosen.freedom), is_film=True
    )


def _of_powders(
    patterns: list[Pattern], request: Request, progress: Callable[[int], None]
) -> Solution:
    solution = Solution({}, {}, [], {}, is_film=False)
    made: dict[tuple[object, ...], list[Template]] = {}

    def templates_for(scan: Scan, strain: float) -> list[Template]:
        if (key := (scan.beam, scan.axis[0], scan.axis[-1], strain)) not in made:
            made[key] = request.templates([scan], strain)
        return made[key]

    for row, pattern in enumerate(patterns):
        beam = BeamGeometry.from_axis(pattern.unit, pattern.wavelength)
        if scan := prepare_scan(pattern, beam, request.excluded):
            found = search_alone(scan, templates_for, request.forced)
            [fit] = found.fits
            solution.parts[row] = [
                part._replace(template=with_atoms_moved(fit, part.template, found.freedom))
                for part in fit.parts
            ]
            solution.freedoms[row] = found.freedom
            solution.refused.extend(template.name for template in found.refused)
            for name, twins in _by_name(found).items():
                solution.twins[name] = [t for t in twins if t in solution.twins.get(name, twins)]
        progress(row + 1)
    return solution


def _by_name(found: Found) -> dict[str, list[str]]:
    return {template.name: [twin.name for twin in twins] for template, twins in found.twins.items()}
