"""Learn the few patterns that, shifted, widened and added, give a set of scans.

The search lowers the scans' mean cost (see `component_choice`) plus a price for each component.
A pure pattern explains the mixtures that hold it, and a mixture does not explain its parts, so
mixtures that are taken up early are dropped once their parts have been found.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np

from aml.core.arrays import Floats, Ints, normalize_rows
from aml.phases.decomposition.component_choice import ABSENT, choose
from aml.phases.decomposition.component_grid import USUAL, WIDTHS, Grid

MOST_COMPONENTS = 16  # bounds the time of a search that goes on finding small gains
# Prices are in the logarithm of a scan's misfit, so that 0.1 is a tenth of it.
_PART_PRICE = 0.06  # of using a component in one scan
_SURPRISE = 0.12  # of a choice e times less likely: as if a scan had 16 independent values
_LEAST_SPREAD = 0.003  # of strain: what an uneven height gives any phase
_SPREAD_A_PEAK = 0.006  # a lone peak is known only by its place, so it may not stray as many may
_WIDTH_SPREAD = 0.5  # in the logarithm
_COMPONENT_PRICE = 0.035  # of one peak, in the scans' mean: what explaining 1 scan in 80 gains
_IMPERFECT = 0.03  # of a scan's sum of squares: what texture and peak shapes leave in any case
_UNLIKE = 0.2  # of a pattern's sum of squares: left by another that is plainly not the same
_SEEDS = 5  # scans tried as the source of each new component
_PATIENCE = 4  # rounds without a gain
_LAST_ROUNDS = 6  # of relearning, for components that are kept; a trial gets two or three


@dataclass(frozen=True, eq=False)
class Scans:
    """N×M `values` on the grid, and `weights` that give each a sum of squares of 1.

    `noise` is the part of that sum which is noise. The phase rule allows `most` phases in a scan.
    """

    grid: Grid
    values: Floats
    weights: Floats
    noise: Floats
    most: int


@dataclass(frozen=True, eq=False)
class Component:
    """`usage` is its mean share of a scan, and `spread` the deviation of its strain."""

    grid: Grid
    density: Floats
    usage: float = 0.2
    spread: float = 0.015

    def __post_init__(self) -> None:
        """Its tallest peak is made 1, so that the amounts of components can be compared."""
        tallest = self.grid.draw(self.density, np.array([[self.grid.reach, USUAL]])).max()
        object.__setattr__(self, "density", self.density / max(tallest, 1e-9))

    @cached_property
    def versions(self) -> Floats:
        return self.grid.versions(self.density)

    @cached_property
    def prices(self) -> Floats:
        """S×W: of using it in a scan, at each strain and width."""
        strain = 0.5 * (self.grid.strains[:, None] / self.spread) ** 2
        width = 0.5 * (np.log(WIDTHS / WIDTHS[USUAL]) / _WIDTH_SPREAD) ** 2
        return _PART_PRICE + _SURPRISE * (strain + width)

    @cached_property
    def peaks(self) -> float:
        """How many it has, each counted by its height."""
        return max(float(self.grid.peaks(self.density)[1].sum()), 1)

    @cached_property
    def rarity(self) -> float:
        """Seldom used, widely strained and many-peaked components are the less likely."""
        return _SURPRISE * float(np.log(self.peaks * self.spread / _LEAST_SPREAD / self.usage))


@dataclass(frozen=True, eq=False)
class Mixture:
    """`chosen` (N×K×2) indexes each component's strain and width. `residuals` are weighted."""

    scans: Scans
    components: list[Component]
    chosen: Ints
    amounts: Floats
    residuals: Floats
    costs: Floats

    @property
    def cost(self) -> float:
        sizes = sum(1 + np.log(component.peaks) / 2 for component in self.components)
        return float(self.costs.mean() + _COMPONENT_PRICE * sizes)

    def with_another(self, component: Component) -> Mixture:
        chosen = np.pad(self.chosen, ((0, 0), (0, 1), (0, 0)), constant_values=ABSENT)
        return mix(self.scans, [*self.components, component], chosen, [len(self.components)])

    def without(self, index: int) -> Mixture:
        components = self.components[:index] + self.components[index + 1 :]
        return mix(self.scans, components, np.delete(self.chosen, index, axis=1))

    def split(self, index: int) -> Mixture:
        """With one component as two of different cell, as on either side of a miscibility gap."""
        old = self.components[index]
        steps = round(old.spread / old.grid.step)
        halves = [
            Component(old.grid, np.roll(old.density, side * steps), old.usage / 2, old.spread / 1.5)
            for side in (-1, 1)
        ]
        return mix(self.scans, self.components[:index] + self.components[index + 1 :] + halves)

    def refined(self, rounds: int) -> Mixture:
        mixture = self
        for _ in range(rounds):
            mixture = mix(self.scans, *_relearned(mixture))
        return mixture


def mix(
    scans: Scans,
    components: list[Component],
    chosen: Ints | None = None,
    turns: list[int] | None = None,
    floor: float = _IMPERFECT,
) -> Mixture:
    """Fit the scans with these components, from scratch or from an earlier choice."""
    if turns is None:
        turns = [*range(len(components))] * (4 if chosen is None else 1)
    if chosen is None:
        chosen = np.full((len(scans.values), len(components), 2), ABSENT)
    chosen = chosen.copy()
    fitted = choose(
        scans.values,
        scans.weights,
        floor,
        scans.most,
        np.array([component.versions for component in components]),
        np.array([component.prices for component in components]),
        np.array([component.rarity for component in components]),
        np.array(turns),
        chosen,
    )
    return Mixture(scans, components, chosen, *fitted)


def _relearned(mixture: Mixture) -> tuple[list[Component], Ints]:
    """Each density moved towards the least cost, and centred on its mean strain."""
    scans, grid = mixture.scans, mixture.scans.grid
    residuals, chosen, components = mixture.residuals.copy(), mixture.chosen.copy(), []
    trust = 1 / ((residuals**2).sum(axis=1) + _IMPERFECT)  # the logarithm's slope
    totals = mixture.amounts.sum(axis=1)
    for index, component in enumerate(mixture.components):
        rows = np.flatnonzero(mixture.amounts[:, index] > 0)
        if not len(rows):
            components.append(component)
            continue
        own, density = chosen[rows, index], component.density
        gains = mixture.amounts[rows, index, None] * scans.weights[rows]
        pulls = gains * trust[rows, None]
        # The row sums of the Hessian bound it, so a step by them never overshoots.
        bound = grid.gather(pulls * gains * grid.draw(np.ones(len(density)), own), own)
        for _ in range(2):
            step = grid.gather(pulls * residuals[rows], own) / (bound + 1e-3 * bound.max())
            step = np.maximum(step, -density)
            residuals[rows] -= gains * grid.draw(step, own)
            density = density + step
        shares = np.linalg.norm(gains * grid.draw(density, own), axis=1) + 1e-12
        offset = round(np.average(own[:, 0], weights=shares)) - grid.reach
        chosen[rows, index, 0] = (own[:, 0] - offset).clip(0, 2 * grid.reach)
        variance = np.average(grid.strains[chosen[rows, index, 0]] ** 2, weights=shares)
        widest = _SPREAD_A_PEAK * max(len(grid.peaks(density)[0]), 1)
        spread = min(float(np.sqrt(variance + _LEAST_SPREAD**2)), widest)
        usage = float((mixture.amounts[rows, index] / totals[rows]).sum()) / len(chosen)
        components.append(Component(grid, np.roll(density, -offset), usage, spread))
    return components, chosen


def _seeds(mixture: Mixture, rng: np.random.Generator) -> list[Component]:
    """Some scans that are badly explained, and what is left of each."""
    scans, grid = mixture.scans, mixture.scans.grid
    left = ((mixture.residuals**2).sum(axis=1) - scans.noise).clip(1e-6)
    odds = left**2 / (_IMPERFECT + scans.noise)
    rows = rng.choice(len(left), min(_SEEDS, len(left)), replace=False, p=odds / odds.sum())
    rests = mixture.residuals[rows] / np.where(scans.weights[rows] > 0, scans.weights[rows], 1)
    return [Component(grid, grid.sharpened(row)) for row in (*scans.values[rows], *rests)]


def _cheapest(mixtures: Iterable[Mixture]) -> Mixture:
    return min(mixtures, key=lambda mixture: mixture.cost)


def _pruned(mixture: Mixture) -> Mixture:
    while len(mixture.components) > 1:
        fewer = _cheapest(map(mixture.without, range(len(mixture.components))))
        if (fewer := fewer.refined(2)).cost > mixture.cost:
            break
        mixture = fewer
    return mixture


def _undoubled(mixture: Mixture) -> Mixture:
    """A component that is another one twice over, at two strains, is two phases of one type."""
    for (index, double), (other, single) in permutations(enumerate(mixture.components), 2):
        pattern = normalize_rows(double.versions[double.grid.reach, USUAL])
        for width in (USUAL - 1, USUAL, USUAL + 1):
            shifted = normalize_rows(single.versions[:, width])
            likeness = shifted @ pattern
            first = likeness.argmax()
            overlap = shifted @ shifted[first]
            rest = (likeness - overlap * likeness[first]).clip(0) ** 2 / (1 - overlap**2).clip(0.5)
            once = 1 - likeness[first] ** 2
            if once > _UNLIKE and once - rest.max() < once / 4:
                moved_up = other - 1 if other > index else other
                return mixture.without(index).split(moved_up).refined(_LAST_ROUNDS)
    return mixture


def unmix(scans: Scans) -> list[Component]:
    rng, grid = np.random.default_rng(0), scans.grid
    tallest = scans.values.max(axis=1)
    simplest = np.argmin(scans.values.clip(0).sum(axis=1) / tallest * (_IMPERFECT + scans.noise))
    best = mix(scans, [Component(grid, grid.sharpened(scans.values[simplest]))]).refined(2)
    failures = 0
    while failures < _PATIENCE and len(best.components) < min(MOST_COMPONENTS, len(tallest)):
        if failures == 1:
            grown = best.split(int(np.argmax([c.usage * c.spread**2 for c in best.components])))
        else:
            grown = _cheapest(map(best.with_another, _seeds(best, rng)))
        trial = _pruned(grown.refined(3))
        failures = 0 if trial.cost < best.cost - _COMPONENT_PRICE / 4 else failures + 1
        best = _cheapest([best, trial])
    return _undoubled(best).refined(_LAST_ROUNDS).components
