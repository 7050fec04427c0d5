"""Which of a few phases one scan holds.

A set of phases costs the logarithm of its misfit, plus a price for each phase. Chemistry, the
phase rule and a large strain raise that price, and forbid nothing:

    cost = ln(χ² + m χ₀²) + Σₚ [price + c ln(1 + zₚ²) + f strangenessₚ] + k max(P − E, 0)

χ² is the misfit and χ₀² that with no phase. zₚ is phase p's strain from the expected one, in
standard deviations. P counts the phases and E the elements. The constants are named below.
"""

from dataclasses import dataclass, field

import numpy as np

from aml.phases.candidate_fit.fit import SCALE, STRAIN, Fit, Freedom, Part, fit_parts
from aml.phases.candidate_fit.scan import Scan
from aml.phases.candidate_fit.screening import Screen
from aml.phases.candidate_fit.template import Template

MODEL_ERROR = 0.002  # of a scan's sum of squares: no shape of line fits better than that
_CHANCE = 20  # points' worth of the misfit, which a fit to noise can remove
_FOREIGN = 0.08  # more for a phase with an element that the site lacks
_ABSENT = 0.01  # of a site's atoms: less is within the error of an analysis
FEW_PEAKS = 2  # a scale and a strain can fit one peak with any phase, and nearly any two
_CROWDED = 0.1  # more for each phase beyond the number of elements
_STRAINED = 0.03  # times ln(1 + z²) more, for a strain z σ from the expected: a few go far
_STRAINED_ALONE = 0.12  # the same, where only the neighbours can tell whose a peak is
_MOST_PHASES = 8  # in one scan: twice what the phase rule allows a quaternary
_TRIED = 2  # of the screen's best, each time
_VOUCHED = 5  # times lower a price for a phase that the user vouches for
_REPLACEABLE = 10  # times the misfit: if taking a phase out leaves more, no refit will recover it


@dataclass(frozen=True, eq=False)
class Site:
    """`shares` is the site's composition by element, if it is known."""

    scan: Scan
    freedom: Freedom
    price: float  # the part by which a phase must lower the misfit
    shares: dict[str, float] = field(default_factory=dict)
    free: frozenset[Template] = frozenset()  # phases that the user vouches for
    expected: dict[object, float] = field(default_factory=dict)  # strains, from the neighbours

    def cost(self, fit: Fit) -> float:
        cost = np.log(fit.misfit + MODEL_ERROR * self.scan.total)
        price = max(self.price, _CHANCE / len(self.scan.axis))
        of_strain = _STRAINED_ALONE if self.has_few_peaks and self.expected else _STRAINED
        for template, values, expected in fit.parts:
            cost += of_strain * np.log1p(((values[STRAIN] - expected) / self.freedom.strain) ** 2)
            cost += price / (_VOUCHED if template in self.free else 1)
            cost += _FOREIGN * self._strangeness(template)
        films = sum(template not in self.free for template in fit.templates)
        return float(cost + _CROWDED * max(films - (len(self.shares) or _MOST_PHASES), 0))

    def _strangeness(self, template: Template) -> float:
        """From 0 for a phase of all the site's elements, to 1 for one with an element it lacks."""
        held = [self.shares[e] for e in template.candidate.elements if e in self.shares]
        if not held:
            return 0.0
        if min(held) < _ABSENT:
            return 1.0
        return 1 - sum(held) if self.has_few_peaks else 0.0

    @property
    def has_few_peaks(self) -> bool:
        """Any phase can then be strained to fit, and only the prices choose between them."""
        return len(self.scan.signal.peaks) <= FEW_PEAKS

    def fit(self, parts: list[Part], like: Fit) -> Fit:
        """Less any part whose scale falls to zero."""
        parts = [p._replace(expected_strain=self.expected.get(p.template, 0.0)) for p in parts]
        fit = fit_parts(self.scan, parts, self.freedom, like.shared)
        return fit.without([part.template for part in fit.parts if part.values[SCALE] <= 0])

    def adding(self, fit: Fit, template: Template, strain: float, gain: float) -> Fit:
        area = 0.5 * np.sqrt(gain) * self.scan.width  # a start: half the height that `gain` implies
        guess = Part.guess(template, area, strain, self.scan.width)
        return self.fit([*fit.parts, guess], fit)

    def dropping(self, fit: Fit, template: Template) -> Fit:
        return self.fit([part for part in fit.parts if part.template is not template], fit)

    def better(self, *fits: Fit) -> Fit:
        return min(fits, key=self.cost)

    def grown(self, fit: Fit, screen: Screen) -> Fit:
        """With phases added from the screen for as long as they earn their price."""
        while len(fit.parts) < _MOST_PHASES:
            [gains], [strains] = screen.hints([self.scan], [fit.residual], self.freedom.strain)
            gains[[template in fit.templates for template in screen.templates]] = 0
            hopeful = [k for k in np.argsort(-gains)[:_TRIED] if self.is_hopeful(fit, gains[k])]
            trials = (self.adding(fit, screen.templates[k], strains[k], gains[k]) for k in hopeful)
            if (best := self.better(fit, *trials)) is fit:
                break
            fit = best
        return fit

    def afresh(self, screen: Screen) -> Fit:
        """Grown from each of the likeliest first phases, since that one takes the tallest peak."""
        empty = Fit.empty(self.scan)
        [gains], [strains] = screen.hints([self.scan], [empty.residual], self.freedom.strain)
        firsts = (
            self.adding(empty, screen.templates[k], strains[k], gains[k])
            for k in np.argsort(-gains)[:_TRIED]
        )
        return self.better(empty, *(self.grown(first, screen) for first in firsts))

    def is_hopeful(self, fit: Fit, gain: float) -> bool:
        """The screen sees about half of a gain, since it lets no other phase give way."""
        return gain * self.scan.total > self.price / 2 * (
            fit.misfit + MODEL_ERROR * self.scan.total
        )

    def pruned(self, fit: Fit) -> Fit:
        """Without the phases that the others can stand in for, weakest first."""
        for template in [fit.templates[k] for k in np.argsort(fit.heights)[:-1]]:
            if template in fit.templates and fit.without([template]).misfit < _REPLACEABLE * (
                fit.misfit + MODEL_ERROR * self.scan.total
            ):
                fit = self.better(fit, self.dropping(fit, template))
        return fit

    def settled(self, fit: Fit, screen: Screen) -> Fit:
        fit = self.pruned(self.grown(fit, screen))
        is_doubtful = self.has_few_peaks and (
            not self.expected or set(fit.templates) - set(self.expected)
        )
        return self.better(fit, self.afresh(screen)) if is_doubtful else fit
