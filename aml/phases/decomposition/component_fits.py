"""Fit learned components to every scan, and join those that are textures of one phase."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from aml.core.arrays import Floats, Ints
from aml.core.progress import track_progress
from aml.phases.decomposition.component_choice import ABSENT
from aml.phases.decomposition.component_scans import Reader
from aml.phases.decomposition.unmixing import Component, Mixture, mix

_AT_ONCE = 500  # scans fitted together, which bounds the memory
_FINE = 0.003  # of a scan's sum of squares: the floor of the last fit, which seeks minor phases
_FOREIGN = 0.2  # of the tallest peak: a peak that the fit leaves, and texture would not
_PLAIN = 0.2  # of the tallest peak: a peak that another texture of the phase would show too
_ALWAYS = 0.95  # of a component's signal
_MOSTLY = 4  # times as much of their shared signal has the peaks together as apart
_LEAST_SHARED = 0.5  # of one scan's signal, in all: less says nothing of how their peaks lie
_CLEAR = 5  # standard deviations, which the noise of a whole scan does not reach


class Fits(NamedTuple):
    """A row for each site. `strains` are in log q, and `foreign` is a stray peak's height."""

    amounts: Floats
    chosen: Ints
    strains: Floats
    foreign: Floats
    misfit: Floats


def fit_all(reader: Reader, sites: Ints, components: list[Component]) -> Fits:
    """Other sites, and those with no peak, hold nothing and have a misfit of NaN."""
    count = len(reader.library.sites)
    amounts, strains = np.zeros((2, count, len(components)))
    chosen = np.full((*amounts.shape, 2), ABSENT)
    foreign, misfit = np.zeros(count), np.full(count, np.nan)
    for start in track_progress(range(0, len(sites), _AT_ONCE), "Fitting batches of scans"):
        if signals := reader.signals(sites[start : start + _AT_ONCE]):
            scans, rows = reader.scans(components[0].grid, [*signals.values()]), [*signals]
            mixture = mix(scans, components, mix(scans, components).chosen, floor=_FINE)
            amounts[rows], chosen[rows] = mixture.amounts, mixture.chosen
            strains[rows], foreign[rows], misfit[rows] = _measure(mixture)
    return Fits(amounts, chosen, strains, foreign, misfit)


def _measure(mixture: Mixture) -> tuple[Floats, Floats, Floats]:
    """Each scan's strains, its tallest foreign peak, and its misfit."""
    scans, grid = mixture.scans, mixture.scans.grid
    parts, slopes = np.zeros((2, *mixture.amounts.shape, len(grid.q)))
    for k, component in enumerate(mixture.components):
        strain, width = mixture.chosen[:, k].T
        amounts = mixture.amounts[:, k, None]
        parts[:, k] = amounts * component.versions[strain, width]
        slopes[:, k] = amounts * np.gradient(component.versions, axis=0)[strain, width]
    # One Gauss-Newton step finds the strains between the steps of the grid.
    slopes *= scans.weights[:, None]
    inverse = np.linalg.pinv(slopes @ slopes.transpose(0, 2, 1), hermitian=True)
    between = (inverse @ (slopes @ mixture.residuals[..., None]))[..., 0].clip(-1, 1)
    strains = grid.strains[mixture.chosen[..., 0]] + grid.step * between

    fitted, values = parts.sum(axis=1), scans.values * (scans.weights > 0)
    left = (values - fitted) * (scans.weights > 0)
    tallest = values.max(axis=1)
    noise = np.sqrt(2 * (values.clip(max=0) ** 2).mean(axis=1))
    foreign = np.where(left > 2 * fitted, left, 0).max(axis=1)
    foreign[foreign <= np.maximum(_FOREIGN * tallest, _CLEAR * noise)] = 0
    misfit = np.linalg.norm(left, axis=1) / np.linalg.norm(values, axis=1).clip(1e-12)
    return strains, foreign, misfit


def texture_groups(components: list[Component], fits: Fits) -> list[Ints]:
    """Components are one phase if, in the scans that hold both, their peaks fall together."""
    grid = components[0].grid
    peaks = [grid.peaks(component.density) for component in components]
    together, apart = np.zeros((2, len(components), len(components)))
    for a, b in combinations(range(len(components)), 2):
        shared = fits.amounts[:, [a, b]].min(axis=1)
        both = np.flatnonzero(shared)
        (ours, our_heights), (theirs, their_heights) = peaks[a], peaks[b]
        moved = np.exp(fits.strains[both, b] - fits.strains[both, a])[:, None] * ours
        near = abs(moved[..., None] - theirs) < grid.resolution
        ours_in = near.any(axis=2)[:, our_heights > _PLAIN].all(axis=1)
        theirs_in = near.any(axis=1)[:, their_heights > _PLAIN].all(axis=1)
        # One that has only some of the other's peaks, and never occurs without it, adjusts them.
        amounts = fits.amounts[:, [a, b]]
        is_bound = amounts[both].sum(axis=0) > _ALWAYS * amounts.sum(axis=0)
        same = (ours_in & (theirs_in | is_bound[0])) | (theirs_in & is_bound[1])
        together[a, b], apart[a, b] = shared[both] @ same, shared[both] @ ~same
    labels = np.arange(len(components))
    for pair in np.argsort(-together, axis=None):
        a, b = labels[[*divmod(pair, len(labels))]]
        between = np.outer(labels == a, labels == b)
        between |= between.T
        if together[between].sum() > _MOSTLY * apart[between].sum() + _LEAST_SHARED:
            labels[labels == b] = a
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def height(group: Ints, components: list[Component], fits: Fits) -> Floats:
    """That of the group's tallest peak at each site."""
    drawn = (
        fits.amounts[:, k, None] * components[k].versions[tuple(fits.chosen[:, k].T)] for k in group
    )
    return np.max(sum(drawn), axis=1)


def joined(group: Ints, components: list[Component], fits: Fits) -> tuple[Component, Floats]:
    """The group's mean pattern, and its relative change of d at each site, NaN where absent."""
    grid, amounts = components[0].grid, fits.amounts[:, group]
    strains, usage = fits.strains[:, group], amounts.sum(axis=0)
    # Each member's strain is from its own mean. Bring them to agree in the scans that they share.
    present = (amounts > 0).astype(float)
    averaging = present / present.sum(axis=1, keepdims=True).clip(1)
    apart = present * (strains - (averaging * strains).sum(axis=1, keepdims=True))
    system = np.diag(present.sum(axis=0)) - present.T @ averaging
    offsets = np.linalg.lstsq(system, apart.sum(axis=0), rcond=1e-9)[0]
    totals = amounts.sum(axis=1)
    strain = (amounts * (strains - offsets)).sum(axis=1) / np.where(totals > 0, totals, np.nan)
    steps = np.arange(len(grid.places))
    moved = [
        np.interp(steps + offset / grid.step, steps, components[k].density)
        for k, offset in zip(group, offsets, strict=True)
    ]
    return Component(grid, usage @ np.array(moved)), np.expm1(strain)
