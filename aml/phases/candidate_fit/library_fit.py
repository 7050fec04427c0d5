"""Identify the phases of a whole library: choose them on a sample, and then fit every scan."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from aml.core.arrays import Floats, Ints, sample_indices
from aml.diffraction.preparation import rebin_and_normalize
from aml.phases.candidate_fit.fit import SCALE, STRAIN, Fit, Part
from aml.phases.candidate_fit.scan_assignment import Site
from aml.phases.candidate_fit.screening import Screen

PASSES = 2  # that `fit_every_scan` makes over the scans
SAMPLED = 48  # scans from which the phases are chosen
_LOOKED_AT = 1_000  # scans from which those are picked
_NEIGHBOURS = 4  # whose phases a scan starts from: one on each side, on a square grid
_BINS = 300  # across a scan when scans are compared: wide enough that strain matters little


def varied_rows(patterns: Floats, rows: Ints) -> Ints:
    """Scans as unlike one another as can be, so that a rare phase is among them, and some usual."""
    rows = sample_indices(rows, _LOOKED_AT, seed=0)
    if len(rows) <= SAMPLED:
        return rows
    curves = np.nan_to_num(patterns[rows] - np.nanmedian(patterns[rows], axis=1, keepdims=True))
    features = rebin_and_normalize(curves.clip(0), min(_BINS, curves.shape[1]))
    picked = sample_indices(len(rows), SAMPLED // 3, seed=0).tolist()
    nearest = (features @ features[picked].T).max(axis=1)
    while len(picked) < SAMPLED:
        nearest[picked] = np.inf
        picked.append(int(nearest.round(9).argmin()))
        nearest = np.maximum(nearest, features @ features[picked[-1]])
    return rows[picked]


def fit_every_scan(
    site_at: Callable[[int], Site | None],
    points: Floats,
    known: dict[int, list[Part]],
    screen: Screen,
    progress: Callable[[int], None],
) -> dict[int, list[Part]]:
    """Each usable scan's parts, starting from those that are `known` at some rows.

    A scan starts from the phases of its nearest fitted neighbours, and expects their strains. The
    fit spreads outwards from the known scans, and then goes over each once more with all of its
    neighbours fitted, unless they agree with it.
    """
    found, count = dict(known), len(points)
    near = KDTree(points).query(points, min(4 * _NEIGHBOURS, count))[1].reshape(count, -1)
    away, closest = KDTree(points[list(known)]).query(points)
    starts = np.array(list(known))[closest]

    def around(row: int) -> list[list[Part]]:
        return [found[o] for o in near[row] if o != row and o in found][:_NEIGHBOURS] or [
            known[starts[row]]
        ]

    def settled(site: Site, row: int, starts: list[list[Part]]) -> list[Part]:
        site, empty = replace(site, expected=_mean_strains(around(row))), Fit.empty(site.scan)
        return site.settled(
            site.better(empty, *(site.fit(parts, empty) for parts in starts)), screen
        ).parts

    unsure = []
    for done, row in enumerate(np.argsort(away, kind="stable").tolist(), 1):
        if site := site_at(row):
            found[row] = settled(site, row, [found[row]] if row in found else around(row)[:1])
            unsure += [] if site.has_few_peaks else [row]
        progress(done)
    for done, row in enumerate(unsure):
        rivals = {
            frozenset(p.template for p in parts): parts for parts in [*around(row), found[row]]
        }
        if len(rivals) > 1 and (site := site_at(row)):
            found[row] = settled(site, row, [*rivals.values()])
        progress(count + done)
    return found


def _mean_strains(scans: list[list[Part]]) -> dict[object, float]:
    seen: dict[object, list[Floats]] = {}
    for template, values, _ in (part for parts in scans for part in parts):
        seen.setdefault(template, []).append(values[[STRAIN, SCALE]])
    return {
        t: float(np.average(np.array(v)[:, 0], weights=np.array(v)[:, 1])) for t, v in seen.items()
    }
