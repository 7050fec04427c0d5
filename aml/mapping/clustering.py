"""Group the measured patterns into phase regions.

The kernel forms clusters, and those that are only mixtures of others are dropped. Clusters that
differ only by strain or texture are joined, and a region that hides two phases is divided.
"""

from collections.abc import Iterator
from itertools import chain, takewhile
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from aml.core import limits
from aml.core.arrays import Bools, Floats
from aml.mapping.region_rules.boundaries import resettled
from aml.mapping.region_rules.cluster_pruning import Interpolated, Stage, compute_kernel_features
from aml.mapping.region_rules.mixtures import Mixtures
from aml.mapping.region_rules.separation import join_strained, unmix
from aml.mapping.region_rules.splitting import Kernel, divide
from aml.mapping.scans import Scans
from aml.mapping.space import Space

DECISIVE_MARGIN = 2.0  # a margin in distance at which a region is certain
_INITIAL_CLUSTER_COUNT = (
    12  # kernel features kept, and clusters to prune from, unless more are needed
)
_ONE_CLUSTER = 0.8  # of a region's scans; with fewer in its largest cluster, it joins several
# The rest are in units of 1 − cosine to the closest mixture of the other regions.
_NOVEL_SHARE = 0.28  # a cluster must be this novel, as a share of the library's spread,
_NOVEL_BOUNDS = (0.05, 0.13)  # kept within these bounds
_NOVEL_ERROR = 0.4  # the relative error of a novelty that rests on one scan
_UNEXPLAINED = 0.1  # a pattern this novel has its neighbourhood searched
_OWN_REGION = 0.2  # and one this novel is a region, however few sites share it
_UNEXPLAINED_NOISE, _OWN_REGION_NOISE = 2, 4  # times the median, in a library where none fits well
_SPARE_CLUSTER_COUNT = 2  # clusters; if pruning drops no more than these, it started from too few


class Clusters(NamedTuple):
    """Each has a row for each measured pattern."""

    distances: Floats  # to each region, over the library's spread
    unexplained: Bools
    unsettled: (
        Floats  # the probability that more scans would split its region off, or merge it away
    )


def form_clusters(
    gram: Floats, scans: Scans, space: Space, phases: int | None, kernel: Kernel
) -> Clusters:
    """`gram` is the kernel's matrix of the scans. `phases` is None if it is not known."""
    for start in (max(_INITIAL_CLUSTER_COUNT, 2 * (phases or 0)), limits.MAX_PHASES):
        library = Interpolated.of(compute_kernel_features(gram, start), scans, space)
        min_novelty = np.clip(_NOVEL_SHARE * library.patterns.var(axis=0).sum(), *_NOVEL_BOUNDS)
        pruning, stages = library.stages(min(start, library.measured)), []
        for stage in pruning:
            stages.append(stage)
            if stage.novelty.min() > min_novelty:
                break
        if len(stages[-1].novelty) + _SPARE_CLUSTER_COUNT < start:
            break
    mixtures = Mixtures.among(scans)
    if phases:
        every = chain(stages, pruning)
        return _cluster_to_count(phases, library, stages[-1], every, scans, mixtures, kernel)
    clusters_found = _form_regions(library, stages[-1], scans, mixtures, may_found=True)
    dropped, kept = (
        _estimate_pruning_errors(some, min_novelty, library.measured)
        for some in (stages[:-1], stages[-1:])
    )
    # Where a region's scans are plainly one phase, it makes no difference how its clusters fell.
    owners = clusters_found.distances.argmin(axis=1)
    for region in np.unique(owners):
        rows = np.flatnonzero(owners == region)
        is_pure = mixtures.is_pure[rows]
        typical = int(rows[clusters_found.distances[rows, region].argmin()])
        matches = [scans.match(typical, row) for row in rows.tolist()]
        is_plain = np.array([match.has_same_peaks for match in matches])
        clusters_found.unexplained[rows[is_plain]] = False
        if is_plain[is_pure].sum() > is_pure.sum() / 2:
            dropped[rows] = 0
            if np.bincount(stages[-1].members[rows]).max() < _ONE_CLUSTER * len(rows):
                kept[rows] = 0
    unsettled = np.maximum.reduce([clusters_found.unsettled, dropped, kept])
    return _split_regions(
        clusters_found._replace(unsettled=unsettled), scans, mixtures, kernel, limits.MAX_PHASES
    )


def _cluster_to_count(
    phases: int,
    library: Interpolated,
    own: Stage,
    stages: Iterator[Stage],
    scans: Scans,
    mixtures: Mixtures,
    kernel: Kernel,
) -> Clusters:
    """The map's `own` regions if they can be divided into so many; else another stage's."""
    clusters_found = _form_regions(library, own, scans, mixtures)
    clusters_found = _split_regions(clusters_found, scans, mixtures, kernel, phases)
    if clusters_found.distances.shape[1] != phases:
        ample = [next(stages), *takewhile(lambda stage: len(stage.novelty) >= phases, stages)]
        for stage in ample[::-1]:
            clusters_found = _form_regions(library, stage, scans, mixtures)
            if clusters_found.distances.shape[1] == phases:
                break
        else:
            clusters_found = _form_regions(library, ample[-1], scans, mixtures, may_join=False)
    return clusters_found._replace(unsettled=np.zeros(library.measured))


def _form_regions(
    library: Interpolated,
    stage: Stage,
    scans: Scans,
    mixtures: Mixtures,
    *,
    may_join: bool = True,
    may_found: bool = False,
) -> Clusters:
    features, prepared = library.features[: library.measured], scans.prepared
    centres, means = library.centres(stage.members), library.mean_patterns(stage.members)
    clusters = library.scans_of(stage.members)

    # Interpolation blurs a small island into its surroundings, so a single pattern can seed one.
    misfit = np.array([unmix(pattern, means)[1] for pattern in prepared])
    noise = float(np.median(misfit))
    while (
        may_found
        and misfit.max() > max(_OWN_REGION, _OWN_REGION_NOISE * noise)
        and len(means) < limits.MAX_PHASES
    ):
        lone = misfit.argmax()
        centres, means = np.vstack([centres, features[lone]]), np.vstack([means, prepared[lone]])
        misfit = np.array([unmix(pattern, means)[1] for pattern in prepared])
        like = np.flatnonzero(cdist(features, centres).argmin(axis=1) == len(centres) - 1)
        clusters = [rows[~np.isin(rows, like)] for rows in clusters] + [like]

    # With sharp peaks, a two-phase band is no sum of the mean patterns on its two sides.
    is_adrift = np.zeros(library.measured, dtype=bool)
    bands = [k for k, rows in enumerate(clusters) if len(rows) and not mixtures.is_pure[rows].any()]
    if may_join and mixtures.is_pure.any():
        centres = np.delete(centres, bands, axis=0)
        for band in bands[::-1]:
            is_adrift[clusters.pop(band)] = True

    regions, leads = join_strained([rows[mixtures.is_pure[rows]] for rows in clusters], scans)
    if not may_join:
        regions = np.arange(len(clusters))
    unmeasured = 1 - library.measured / len(library.features)
    unsettled = np.zeros(library.measured)
    for rows, lead in zip(clusters, leads, strict=True):
        unsettled[rows] = ndtr(-lead / np.sqrt(unmeasured + 1e-9))
    distances = cdist(features, centres, "sqeuclidean")
    nearest = [distances[:, regions == region].min(axis=1) for region in range(regions.max() + 1)]
    spread = max(library.features.var(axis=0).sum(), 1e-9)
    is_unexplained = misfit > max(_UNEXPLAINED, _UNEXPLAINED_NOISE * noise)
    distances = np.column_stack(nearest) / spread
    if may_join:
        distances = mixtures.by_lever_rule(resettled(distances, mixtures.is_pure, scans), is_adrift)
    return Clusters(distances, is_unexplained, unsettled)


def _estimate_pruning_errors(stages: list[Stage], min_novelty: float, measured: int) -> Floats:
    """For each scan, the probability that one of its clusters was wrongly dropped, or wrongly kept.

    For a cluster of N sites with n scans, a novelty's relative error is e·√(1/n − 1/N), which is
    nothing once all are measured. The probability is Φ(−|novelty / enough − 1| / error).
    """
    probabilities = np.zeros(measured)
    for members, novelty in stages:
        scans = np.bincount(members[:measured], minlength=len(novelty)).clip(1)
        error = _NOVEL_ERROR * np.sqrt(1 / scans - 1 / np.bincount(members) + 1e-9)
        was_judged = (novelty == novelty.min()) | (novelty.min() > min_novelty)
        probability = was_judged * ndtr(-np.abs(novelty / min_novelty - 1) / error)
        probabilities = np.maximum(probabilities, probability[members[:measured]])
    return probabilities


def _split_regions(
    clusters_found: Clusters, scans: Scans, mixtures: Mixtures, kernel: Kernel, max_count: int
) -> Clusters:
    """Each region divided for as long as it holds two kinds of scan, up to `max_count` regions."""
    distances, is_unexplained, region = clusters_found.distances, clusters_found.unexplained, 0
    pure = np.flatnonzero(mixtures.is_pure)
    scans = scans.select_rows(pure)
    while region < distances.shape[1] < max_count:
        rows = np.flatnonzero(distances[pure].argmin(axis=1) == region)
        leaning, doubtful = divide(rows, scans, kernel)
        is_unexplained[pure[doubtful]] = True
        if leaning is None:
            region += 1
            continue
        lead = mixtures.following(DECISIVE_MARGIN * (2 * leaning - 1), pure[rows])
        distances = np.column_stack([distances, distances[:, region] + (-lead).clip(0)])
        distances[:, region] += lead.clip(0)
    return Clusters(distances, is_unexplained, clusters_found.unsettled)
