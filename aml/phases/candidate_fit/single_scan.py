"""Find the phases of one scan: as a powder's, or failing that as a strained film's."""

from collections.abc import Callable, Collection
from dataclasses import replace

from aml.phases.candidate_fit.fit import STRAIN, Fit, fit_parts
from aml.phases.candidate_fit.residuals import unexplained
from aml.phases.candidate_fit.scan import Scan
from aml.phases.candidate_fit.scan_assignment import MODEL_ERROR, Site
from aml.phases.candidate_fit.screening import Screen
from aml.phases.candidate_fit.search import FILM, POOR_FIT, POWDER, Found, Sample, search
from aml.phases.candidate_fit.template import Template

_STRAINED = replace(FILM, freedom=replace(FILM.freedom, edges=0.005), doubt=POWDER.doubt)
_FEW_CANDIDATES = 12  # among more, some wrong one can be strained to fit almost any peaks
_BETTER = 0.7  # the part of the powder's misfit that the film's fit may leave
_MOST_LEFT = 0.05  # of the misfit under a phase's peaks, if only a large strain makes it fit
_FURTHEST = 0.03  # strain: beyond it, another compound of the same structure is the likelier


def search_alone(
    scan: Scan, templates_for: Callable[[Scan, float], list[Template]], forced: Collection[str]
) -> Found:
    """`templates_for` gives the candidates' lines for a scan and a largest strain.

    Large strains are tried only for a few candidates, or else for the forced ones and those found.
    """
    templates = templates_for(scan, POWDER.freedom.largest_strain)
    powder = _search(scan, templates, forced, POWDER)
    is_few = len(templates) <= _FEW_CANDIDATES
    before = _on_whole(scan, powder)
    named = {template.name for template in before.templates}
    may_lack_one = len(named) < len(templates) and unexplained(before).any()
    if not (is_few or forced) or not (may_lack_one or _left(before) > POOR_FIT):
        return powder
    templates = [
        template
        for template in templates_for(scan, _STRAINED.freedom.largest_strain)
        if is_few or template.name in named or template.name in forced
    ]
    if not templates:
        return powder
    film = _search(scan, templates, forced, _STRAINED)
    [fit] = film.fits
    is_believed = all(
        fit.unexplained_by(template) < _MOST_LEFT
        for template, values, _ in fit.parts
        if template.name not in named or abs(values[STRAIN]) > POWDER.freedom.largest_strain
    )
    is_better = _left(_on_whole(scan, film)) < _BETTER * _left(before)
    if not (is_believed and is_better):
        return powder
    far = [t for t, v, _ in fit.parts if abs(v[STRAIN]) > _FURTHEST and t.name not in forced]
    return powder._replace(refused=[*far, *powder.refused]) if far else film


def _search(
    scan: Scan, templates: list[Template], forced: Collection[str], sample: Sample
) -> Found:
    free = [template for template in templates if template.name in forced]
    screen = Screen(templates, [scan], sample.freedom.largest_strain)
    site = Site(scan, sample.freedom, sample.price, free=frozenset(free))
    return search([site], screen, frozenset(), free, sample)


def _on_whole(scan: Scan, found: Found) -> Fit:
    """The fit, with any peaks that the search set aside."""
    [fit] = found.fits
    return fit if fit.scan is scan else fit_parts(scan, fit.parts, found.freedom, fit.shared)


def _left(fit: Fit) -> float:
    return max(fit.misfit - fit.scan.noise, 0) / fit.scan.total + MODEL_ERROR
