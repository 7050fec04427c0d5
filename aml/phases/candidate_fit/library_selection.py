"""Choose the few candidates that explain a whole library, from a sample of its scans.

Phases are added, exchanged and dropped for as long as the sum of the scans' costs, plus a price
for each phase in the library, falls. With K candidates and N scans, that price is

    _PRICE · ln(K / _GIVEN) · (1 + _SCAN_SHARE · (N − 1)),

since among more candidates a wrong one is likelier to fit by chance.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from aml.core.arrays import Floats
from aml.phases.candidate_fit.fit import STRAIN, Fit
from aml.phases.candidate_fit.scan_assignment import MODEL_ERROR, Site
from aml.phases.candidate_fit.screening import Screen
from aml.phases.candidate_fit.template import Template

_PRICE = 0.022  # of a phase, for each factor of e in the number of candidates
_GIVEN = 3  # so few candidates are no search, and cost nothing more
_SCAN_SHARE = 0.08  # of that for each scan after the first, since a rare phase is a phase too
_ROUNDS = 4  # of adding, exchanging and dropping, at most; it ends once one changes nothing
_FOREIGN = 3  # times that, for a phase with a metal that the library lacks, or of one kind twice
_AIR = frozenset({"H", "C", "N", "O"})  # elements that tables of composition leave out
_OFF_CELL = 0.5  # times that more, for each σ² by which its cell is never the candidate's own
_ADDED, _EXCHANGED = 4, 5  # the screen's best, that are fitted in full each time
_JUDGES = 8  # the scans that show a phase best, on which its rivals are tried first
_UNPROVEN = 0.04  # more for each scan of a peak or two, where a new phase only saves some strain
_NEEDED = 1.0  # a phase without which one scan's cost rises by this much is kept
_TWIN = 0.05  # a rival that raises the judges' misfit by less than this part fits as well
_MOST_PHASES = 20  # in a library, which bounds the time of a search that explains nothing
_MOST_REMOVED = 0.98  # of a scan's misfit, that the screen is believed to be able to remove
_ANY_GAIN = 0.03  # in its logarithm: any candidate gains this in any scan, so it ranks none


@dataclass
class Choice:
    sites: list[Site]
    screen: Screen
    elements: frozenset[str]
    forced: list[Template]
    fits: list[Fit]
    twins: dict[Template, list[Template]] = field(default_factory=dict)
    refused: list[Template] = field(default_factory=list)

    @property
    def chosen(self) -> list[Template]:
        return _used(self.fits, self.forced)

    def grow(self) -> None:
        if self.forced:
            self._settle()
        while len(self.chosen) < _MOST_PHASES and self._add():
            pass

    def refit(self, sites: list[Site]) -> None:
        self.sites = sites
        self.fits = [site.fit(fit.parts, fit) for site, fit in zip(sites, self.fits, strict=True)]

    def make(self, is_convincing: Callable[[Template, list[Fit]], bool]) -> None:
        """A phase that is not convincing is refused, with its twins, and the search goes on."""
        rivalled = set[Template]()
        for _ in range(_ROUNDS):
            self.grow()
            before = set(self.chosen)
            self._settle()
            for template in [t for t in self.chosen if t not in rivalled]:
                self._exchange(template)
                rivalled.add(template)
            self._drop()
            unforced = [template for template in self.chosen if template not in self.forced]
            for template in [t for t in unforced if not is_convincing(t, self.fits)]:
                self.refused += [template, *self.twins.get(template, ())]
                for row in self._holders(template):
                    self.fits[row] = self.sites[row].dropping(self.fits[row], template)
            if set(self.chosen) == before:
                break

    def _cost(self, fits: list[Fit]) -> float:
        cost = sum(site.cost(fit) for site, fit in zip(self.sites, fits, strict=True))
        price = (
            _PRICE
            * np.log(len(self.screen.templates) / _GIVEN).clip(0)
            * (1 + _SCAN_SHARE * (len(fits) - 1))
        )
        unproven = _UNPROVEN * sum(site.has_few_peaks for site in self.sites)
        price += unproven
        spread = self.sites[0].freedom.strain
        for template in set(_used(fits)) - set(self.forced):
            strains = [
                abs(p.values[STRAIN]) for fit in fits for p in fit.parts if p.template is template
            ]
            cost += unproven * (len(template.edges) - 1) / 2  # the simpler cell, if both fit
            is_foreign = self.elements and template.candidate.elements - self.elements - _AIR
            cost += price * (
                (_FOREIGN if is_foreign else 1) + _OFF_CELL * (min(strains) / spread) ** 2
            )
        kinds = [t.candidate.phase_key for t in _used(fits) if t.candidate.phase_key]
        return float(cost + _FOREIGN * price * (len(kinds) - len(set(kinds))))

    def _keep_best(self, trials: list[list[Fit]]) -> bool:
        best = min([self.fits, *trials], key=self._cost)
        is_new, self.fits = best is not self.fits, best
        return is_new

    def _hints(self, rows: list[int], fits: list[Fit]) -> tuple[Floats, Floats, Floats]:
        """Gains and strains, and the candidates in order of promise."""
        scans = [self.sites[row].scan for row in rows]
        gains, strains = self.screen.hints(
            scans, [fit.residual for fit in fits], self.sites[0].freedom.strain
        )
        left = np.array([[fit.misfit / fit.scan.total + MODEL_ERROR] for fit in fits])
        removed = np.minimum(gains / left, _MOST_REMOVED)
        promise = np.maximum(-np.log(1 - removed), _ANY_GAIN).sum(axis=0)
        barred = {*self.chosen, *self.refused}
        order = [k for k in np.argsort(-promise) if self.screen.templates[k] not in barred]
        return gains, strains, np.array(order, dtype=int)

    def _add(self) -> bool:
        gains, strains, order = self._hints([*range(len(self.fits))], self.fits)
        trials = []
        for k in order[:_ADDED]:
            template = self.screen.templates[k]
            trials.append(
                [
                    site.better(fit, site.adding(fit, template, strain, gain))
                    if site.is_hopeful(fit, gain / 3)
                    else fit
                    for site, fit, gain, strain in zip(
                        self.sites, self.fits, gains[:, k], strains[:, k], strict=True
                    )
                ]
            )
        return self._keep_best(trials)

    def _settle(self) -> None:
        if chosen := self.chosen:
            screen = self.screen.only(chosen)
            self.fits = [
                site.settled(fit, screen) for site, fit in zip(self.sites, self.fits, strict=True)
            ]

    def _holders(self, template: Template) -> list[int]:
        """The scans that hold a phase, those where it is strongest first."""
        shares = {
            row: fit.share_of(template)
            for row, fit in enumerate(self.fits)
            if template in fit.templates
        }
        return sorted(shares, key=lambda row: -shares[row])

    def _exchange(self, template: Template) -> None:
        """Put the best rival in its place, if that is better. Note those that are as good."""
        if template in self.forced or not (rows := self._holders(template)):
            return
        if np.mean([site.has_few_peaks for site in self.sites]) > 0.5:
            self._exchange_afresh(template, rows)
            return
        bare = [self.fits[row].without([template]) for row in rows]
        gains, strains, order = self._hints(rows, bare)

        def exchanged(k: int, place: int) -> Fit:
            rival, site = self.screen.templates[k], self.sites[rows[place]]
            return site.adding(bare[place], rival, strains[place, k], gains[place, k])

        judges = range(min(_JUDGES, len(rows)))
        tried = {k: [exchanged(k, place) for place in judges] for k in order[:_EXCHANGED]}
        losses = {
            k: np.mean(
                [
                    self.sites[row].cost(fit) - self.sites[row].cost(self.fits[row])
                    for row, fit in zip(rows, fits, strict=False)
                ]
            )
            for k, fits in tried.items()
        }
        trials = []
        for k in sorted((k for k in tried if losses[k] < _TWIN), key=losses.__getitem__)[:2]:
            rest = [exchanged(k, place) for place in range(len(judges), len(rows))]
            fits = dict(zip(rows, tried[k] + rest, strict=True))
            trials.append([fits.get(row, fit) for row, fit in enumerate(self.fits)])
        self._keep_best(trials)
        losses_of = {self.screen.templates[k]: loss for k, loss in losses.items()} | {template: 0.0}
        for winner in set(losses_of) & set(self.chosen):
            self.twins[winner] = [
                t
                for t, loss in losses_of.items()
                if t is not winner and loss < losses_of[winner] + _TWIN
            ]

    def _exchange_afresh(self, template: Template, rows: list[int]) -> None:
        """With so few peaks a rival can take over any of them, so every scan starts again."""
        order = self._hints(rows, [self.fits[row].without([template]) for row in rows])[2]
        rivals = [template, *(self.screen.templates[k] for k in order[:_EXCHANGED])]
        rest = [other for other in self.chosen if other is not template]
        screens = (self.screen.only([*rest, rival]) for rival in rivals)
        self._keep_best(
            [
                [site.grown(Fit.empty(site.scan), screen) for site in self.sites]
                for screen in screens
            ]
        )
        for winner in set(rivals) & set(self.chosen):
            self.twins[winner] = [rival for rival in rivals if rival is not winner]

    def _drop(self) -> None:
        """Drop each phase that the rest can do without, the least used first."""

        def use(template: Template) -> float:
            return sum(fit.share_of(template) for fit in self.fits)

        for template in sorted(set(self.chosen) - set(self.forced), key=lambda t: (use(t), t.name)):
            if not (rest := [other for other in self.chosen if other is not template]):
                return
            screen, fits = self.screen.only(rest), list(self.fits)
            for row in self._holders(template):
                site = self.sites[row]
                fits[row] = site.grown(site.dropping(fits[row], template), screen)
                if site.cost(fits[row]) - site.cost(self.fits[row]) > _NEEDED:
                    break
            else:
                self._keep_best([fits])


def _used(fits: list[Fit], forced: list[Template] | None = None) -> list[Template]:
    return list(dict.fromkeys([*(forced or ()), *(t for fit in fits for t in fit.templates)]))
