"""Choose the components of each scan, with a strain and a width for each. Compiled.

A scan's cost is log(misfit + floor), plus a price for each component that it uses, plus the mean
of their rarities by amount. With a mean, a mixture costs no less as one component than as several.
"""

import math

import numpy as np

from aml.core.arrays import Floats, Ints
from aml.core.compilation import compile_function

ABSENT = -1
_PAST_THE_RULE = 0.25  # the further price of each component beyond what the phase rule allows
_UNEXPLAINED = 0.8  # the rarity of signal that is left, above that of any likely component
_NOVEL = 0.02  # of its sum of squares: a component with less of its own only repeats the others
_compiled = compile_function(fastmath=True)


@_compiled
def _dot(a: Floats, b: Floats) -> float:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total  # type: ignore[return-value]


@_compiled
def _solve(
    scan: Floats, weights: Floats, versions: Floats, chosen: Ints
) -> tuple[Floats, Floats, Floats]:
    """The amounts, the weighted residual, and an orthonormal basis of the parts.

    A component whose amount would be negative is struck from `chosen`.
    """
    while True:
        used = [k for k in range(len(chosen)) if chosen[k, 0] != ABSENT]
        basis = np.empty((len(used), len(scan)), np.float32)
        triangle = np.zeros((len(used), len(used) + 1), np.float32)
        residual = scan * weights
        for a, k in enumerate(used):
            part, version = basis[a], versions[k, chosen[k, 0], chosen[k, 1]]
            for i in range(len(scan)):
                part[i] = version[i] * weights[i]
            for b in range(a):
                triangle[b, a] = _take_out(part, basis[b])
            triangle[a, a] = math.sqrt(_dot(part, part)) + 1e-9
            part /= triangle[a, a]
            triangle[a, -1] = _take_out(residual, part)
        amounts = np.zeros(len(chosen))
        for a in range(len(used) - 1, -1, -1):
            left = triangle[a, -1]
            for b in range(a + 1, len(used)):
                left -= triangle[a, b] * amounts[used[b]]
            amounts[used[a]] = left / triangle[a, a]
        if amounts.min() >= 0:
            return amounts, residual, basis  # type: ignore[return-value]
        chosen[amounts.argmin(), 0] = ABSENT


@_compiled
def _take_out(vector: Floats, unit: Floats) -> float:
    along = _dot(vector, unit)
    for i in range(len(vector)):
        vector[i] -= along * unit[i]
    return along


@_compiled
def _cost(
    amounts: Floats,
    residual: Floats,
    chosen: Ints,
    prices: Floats,
    rarities: Floats,
    floor: float,
    most: int,
) -> float:
    misfit = _dot(residual, residual)
    cost, count, rarity, total = math.log(misfit + floor), 0, 0.0, 1e-12
    for k in range(len(chosen)):
        if chosen[k, 0] != ABSENT:
            cost += prices[k, chosen[k, 0], chosen[k, 1]]
            rarity += amounts[k] * rarities[k]
            total += amounts[k]
            count += 1
    rarity = (1 - misfit) * rarity / total + misfit * _UNEXPLAINED
    return cost + rarity + _PAST_THE_RULE * max(count - most, 0)


@_compiled
def _best_version(
    versions: Floats, prices: Floats, weights: Floats, residual: Floats, basis: Floats, floor: float
) -> tuple[int, int]:
    """The strain and width at which one more component does most, with the others refitted."""
    misfit, part = _dot(residual, residual), np.empty_like(residual)
    strains, widths = prices.shape[0], prices.shape[1]
    best, least = (ABSENT, 0), np.inf
    # Every third strain at a middling width, and then downhill from the best of those.
    trials = [(start, widths // 2 - 1) for start in range(0, strains, 3)]
    while True:
        before = best
        for strain, width in trials:
            version = versions[strain, width]
            for i in range(len(part)):
                part[i] = version[i] * weights[i]
            along = _dot(part, residual)
            if along <= 0:
                continue
            whole, old = _dot(part, part), 0.0
            for b in range(len(basis)):
                old += _dot(part, basis[b]) ** 2
            new = whole - old
            if new > _NOVEL * whole:
                cost = math.log(max(misfit - along**2 / new, 0) + floor) + prices[strain, width]
                if cost < least:
                    best, least = (strain, width), cost
        if best == before:
            return best
        trials.clear()
        for a, b in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            if 0 <= best[0] + a < strains and 0 <= best[1] + b < widths:
                trials.append((best[0] + a, best[1] + b))


@_compiled
def choose(
    scans: Floats,
    weights: Floats,
    floor: float,
    most: int,
    versions: Floats,
    prices: Floats,
    rarities: Floats,
    turns: Ints,
    chosen: Ints,
) -> tuple[Floats, Floats, Floats]:
    """Improve `chosen` (N×K×2) in place. Gives the amounts, weighted residuals and costs.

    Each component in `turns` is tried at its best, alone and in place of each other one.
    `versions` is K×S×W×M and `prices` K×S×W. The phase rule allows `most` components in a scan.
    """
    amounts, residuals = np.zeros(chosen.shape[:2]), np.zeros(scans.shape)
    costs = np.zeros(len(scans))
    for n in range(len(scans)):
        scan, own, best = scans[n], weights[n], chosen[n].copy()
        found, residual, _ = _solve(scan, own, versions, best)
        least = _cost(found, residual, best, prices, rarities, floor, most)
        for k in turns:
            without = best.copy()
            without[k, 0] = ABSENT
            found, residual, basis = _solve(scan, own, versions, without)
            cost = _cost(found, residual, without, prices, rarities, floor, most)
            if cost < least:
                best, least = without, cost
            strain, width = _best_version(versions[k], prices[k], own, residual, basis, floor)
            largest = found.argmax()
            for replaced in range(len(best)):
                if replaced == k or without[replaced, 0] != ABSENT:
                    trial = without.copy()
                    trial[replaced, 0] = ABSENT
                    trial[k, 0], trial[k, 1] = strain, width
                    if replaced == largest:  # it may sit on the very peaks that are this one's
                        trial[k, 0] = ABSENT
                        _, residual, basis = _solve(scan, own, versions, trial)
                        trial[k, 0], trial[k, 1] = _best_version(
                            versions[k], prices[k], own, residual, basis, floor
                        )
                    found, residual, _ = _solve(scan, own, versions, trial)
                    cost = _cost(found, residual, trial, prices, rarities, floor, most)
                    if cost < least:
                        best, least = trial, cost
        found, residual, _ = _solve(scan, own, versions, best)
        costs[n] = least
        for k in range(len(best)):
            amounts[n, k], chosen[n, k, 0], chosen[n, k, 1] = found[k], best[k, 0], best[k, 1]
        for i in range(len(scan)):
            residuals[n, i] = residual[i]
    return amounts, residuals, costs
