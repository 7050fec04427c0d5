"""The scans of one library as films, and the phases that a sample of them shows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aml.core.errors import InputError
from aml.core.library import Pattern, Sites
from aml.diffraction.preparation import Ranges
from aml.phases.candidate_fit.fit import STRAIN, Freedom
from aml.phases.candidate_fit.scan import Scan, prepare_scan
from aml.phases.candidate_fit.scan_assignment import Site
from aml.phases.candidate_fit.screening import Screen
from aml.phases.candidate_fit.search import FILM, Found, search
from aml.phases.candidate_fit.template import Template, make_template
from aml.structures.beam_geometry import BeamGeometry
from aml.structures.candidates import Candidate

_EDGES = 0.005  # how unequally a film's cell edges may be strained
_CLEAR = 0.2  # of a scan's signal: a phase this strong shows how far the library is strained
_MORE_STRAIN = 0.015  # that other scans may have; more would let a phase take another's peaks


@dataclass(frozen=True)
class Request:
    """`forced` names the candidates that the user vouches for."""

    candidates: list[Candidate]
    forced: frozenset[str] = frozenset()
    excluded: Ranges = ()

    def templates(self, scans: list[Scan], largest_strain: float) -> list[Template]:
        beam = scans[0].beam
        low, high = beam.convert_axis_to_q(
            np.array([min(s.axis[0] for s in scans), max(s.axis[-1] for s in scans)])
        )
        room = np.exp(largest_strain)
        made = (
            make_template(candidate, beam, low / room, high * room) for candidate in self.candidates
        )
        if not (templates := [template for template in made if template]):
            raise InputError(
                "No candidate has a line within the scans. Are the unit and the wavelength right?"
            )
        return templates

    def forced_among(self, templates: list[Template]) -> list[Template]:
        return [template for template in templates if template.name in self.forced]


class Chosen(NamedTuple):
    """What a sample showed. `freedom` and `screen` are for fitting any scan with those phases."""

    found: Found
    sampled: dict[int, Scan]
    forced: frozenset[Template]
    freedom: Freedom
    screen: Screen | None


@dataclass(frozen=True)
class Films:
    sites: Sites
    beam: BeamGeometry
    pattern_at: Callable[[int], Pattern]
    request: Request

    def choose(self, rows: list[int]) -> Chosen | None:
        """None if none of these scans shows a peak."""
        if not (sampled := {row: scan for row in rows if (scan := self._scan(row))}):
            return None
        scans, widest = [*sampled.values()], FILM.freedom.largest_strain
        templates = self.request.templates(scans, widest)
        forced = self.request.forced_among(templates)
        sites = [
            self._site(row, scan, FILM.freedom, frozenset(forced)) for row, scan in sampled.items()
        ]
        # Columns called A, B and C say nothing of the candidates' chemistry.
        elements = self._elements & frozenset().union(*(t.candidate.elements for t in templates))
        found = search(sites, Screen(templates, scans, widest), elements, forced, FILM)
        clear = (
            abs(p.values[STRAIN])
            for fit in found.fits
            for p in fit.parts
            if fit.share_of(p.template) > _CLEAR
        )
        reach = min(widest, max(clear, default=np.inf) + _MORE_STRAIN)
        has_cells = any(template.lines is not None for template in found.chosen)
        freedom = replace(found.freedom, edges=_EDGES if has_cells else 0.0, largest_strain=reach)
        screen = Screen(found.chosen, scans, reach) if found.chosen else None
        return Chosen(found, sampled, frozenset(forced), freedom, screen)

    def site(self, row: int, chosen: Chosen) -> Site | None:
        scan = chosen.sampled.get(row) or self._scan(row)
        return self._site(row, scan, chosen.freedom, chosen.forced) if scan else None

    @cached_property
    def _elements(self) -> frozenset[str]:
        return frozenset(self.sites.elements if self.sites.is_mixture else ())

    def _scan(self, row: int) -> Scan | None:
        return prepare_scan(self.pattern_at(row), self.beam, self.request.excluded, is_film=True)

    def _site(self, row: int, scan: Scan, freedom: Freedom, forced: frozenset[Template]) -> Site:
        amounts = self.sites.compositions[row]
        shares = zip(self.sites.elements, (amounts / (amounts.sum() or 1)).tolist(), strict=True)
        return Site(scan, freedom, FILM.price, dict(shares) if self._elements else {}, forced)
