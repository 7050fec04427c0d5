"""Find the phases of a few scans among the candidates, and judge whether to believe them."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from aml.core.arrays import normalize_rows
from aml.phases.candidate_fit.fit import STRAIN, Fit, Freedom
from aml.phases.candidate_fit.library_selection import Choice
from aml.phases.candidate_fit.residuals import (
    APART,
    ignoring,
    is_coincidence,
    is_patch,
    unexplained,
)
from aml.phases.candidate_fit.scan_assignment import Site
from aml.phases.candidate_fit.screening import Screen
from aml.phases.candidate_fit.template import Template

POOR_FIT = 0.04  # of the sum of squares, beyond noise; texture is then allowed for
_SMALL_CELL = 400  # Å³: a cubic structure so small has few lines, and many look-alikes
_DOUBLE = 0.8  # the cosine between two look-alikes, which together can mimic a third
_CLEAR = 0.1  # of the signal: enough for its lines' heights to be measured to a few per cent
_BEST_SCANS = 3  # a phase is judged where it shows best


@dataclass(frozen=True)
class Sample:
    """What is usual for one kind of sample.

    `price` is the part of a scan's misfit that a phase must remove, and `texture` the spread of the
    logarithms of its lines' areas, once texture is allowed for.

    A phase is believed if it leaves less than `doubt` / ln(2 + candidates) of the misfit under its
    peaks, since more candidates give more chance matches. `off_cell` is added to what it leaves for
    each σ² of its strain. A simple cubic structure may leave only the part `simple` of that.
    """

    freedom: Freedom
    price: float
    texture: float
    doubt: float
    off_cell: float
    simple: float


# A film is a solid solution, often with a fibre texture. A powder's cell is within a few tenths
# of a per cent of its CIF's, and its scan has enough lines to show a height error.
FILM = Sample(
    Freedom(largest_strain=0.07, strain=0.005, height=0.2),
    price=0.025,
    texture=0.7,
    doubt=2.0,
    off_cell=0.0,
    simple=1.0,
)
POWDER = Sample(
    Freedom(largest_strain=0.012, strain=0.003, edges=0.002, height=0.5),
    price=0.01,
    texture=0.3,
    doubt=0.5,
    off_cell=0.02,
    simple=0.25,
)


class Found(NamedTuple):
    chosen: list[Template]
    twins: dict[Template, list[Template]]
    refused: list[Template]
    freedom: Freedom
    fits: list[Fit]


def search(
    sites: list[Site],
    screen: Screen,
    elements: frozenset[str],
    forced: list[Template],
    sample: Sample,
) -> Found:
    """First without texture, which would let a wrong phase pass for the right one.

    If that fits poorly it goes on with texture. Last, peaks that nothing explains are set aside,
    so that they do not hide a weak phase.
    """
    most = sample.doubt / np.log(2 + len(screen.templates))

    def is_convincing(template: Template, fits: list[Fit]) -> bool:
        holders = sorted(
            (f for f in fits if template in f.templates), key=lambda f: -f.share_of(template)
        )
        strains = (fit.parts[fit.templates.index(template)].values[STRAIN] for fit in holders)
        off_cell = sample.off_cell * (min(map(abs, strains)) / sample.freedom.strain) ** 2
        left = min(fit.unexplained_by(template) for fit in holders[:_BEST_SCANS])
        structure, best = template.candidate.structure, holders[0]
        if is_coincidence(template, holders, fits) or all(is_patch(template, f) for f in holders):
            return False
        is_simple = (
            structure is not None
            and len(template.edges) == 1
            and structure.cell.volume < _SMALL_CELL
        )
        if sample.simple < 1 and is_simple and best.share_of(template) > _CLEAR:
            curves = normalize_rows(best.curves)
            has_double = (curves @ curves[best.templates.index(template)] > _DOUBLE).sum() > 1
            return not has_double and left + off_cell < most * sample.simple
        return left + off_cell < most

    choice = Choice(sites, screen, elements, forced, [Fit.empty(site.scan) for site in sites])
    choice.grow()
    if np.median([(f.misfit - f.scan.noise) / f.scan.total for f in choice.fits]) > POOR_FIT:
        textured = replace(sample.freedom, texture=sample.texture)
        choice.refit([replace(site, freedom=textured) for site in sites])
    choice.make(is_convincing)
    left = [unexplained(fit) for fit in choice.fits]
    refused = choice.refused
    if len(sites) == 1 and left[0].any():
        # A right phase may have fitted poorly because of those peaks, unless they are its own.
        scan = sites[0].scan
        tallest = (scan.beam.convert_q_to_axis(t.q[[t.areas.argmax()]])[0] for t in refused)
        is_own = [left[0][np.abs(scan.axis - at) < APART * scan.width].any() for at in tallest]
        choice.refused = list(compress(refused, is_own))
        choice.refit([replace(choice.sites[0], scan=ignoring(sites[0].scan, left[0]))])
        choice.make(is_convincing)
    twins = {
        t: [o for o in choice.twins.get(t, ()) if o not in choice.chosen] for t in choice.chosen
    }
    return Found(choice.chosen, twins, refused, choice.sites[0].freedom, choice.fits)
