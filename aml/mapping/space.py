"""The geometry of a library's sites."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import softmax

from aml.core.arrays import Bools, Floats, Ints, normalize_rows, sample_indices
from aml.core.library import Sites
from aml.diffraction.signal_extraction import Signal
from aml.diffraction.similarity import ScanComparator
from aml.mapping.scans import Scans
from aml.store.facts import PriorState

MAX_SAMPLE_SIZE = (
    600  # sites that represent a larger library, so that nothing is quadratic in its size
)
_ELONGATION = 1.5  # a stretched view's lengths are this many times longer across a band than usual
_MIN_RELATIVE_SPREAD = (
    0.01  # of the widest spread: a direction with less is only the rounding of the compositions
)
_PLANAR_DIRECTION_COUNT = (
    6  # directions of a band in a plane, so that none is missed by more than 15°
)
_RANDOM_DIRECTION_COUNT = 10  # random, in more dimensions; each costs one more regression a step
_PATCH_FRACTION = 0.03  # of the sites; a little under the smallest region that should be found
_UNKNOWN_FAILURE_COUNT = (
    3  # failed sites in a patch with no good scan: one or two may be coincidence
)
# In library radii, over which the GP's correlation falls by about half.
_PRIOR_BLUR = 0.25  # how far off a prior's boundary may be, and still help in the blurred views
_PRIOR_JUMP = 0.5  # how far apart a sharp boundary sets its sides, along each region's coordinate
_PRIOR_SHRINK = 0.3  # what is left of a radius, in the views where the prior's regions are uniform
_BLOCK_SIZE = 5_000  # sites at a time against a sample: 24 MB


class Space:
    """Sites as points with unit total variance, in as few dimensions as they span."""

    def __init__(self, sites: Sites, allowed: Ints) -> None:
        centred = sites.compositions - sites.compositions.mean(axis=0)
        if not sites.is_mixture:  # the columns may be in different units
            centred = normalize_rows(centred.T).T
        _, singular_values, axes = np.linalg.svd(centred, full_matrices=False)
        points = centred @ axes[singular_values >= _MIN_RELATIVE_SPREAD * singular_values[0]].T
        self.points: Floats = points / (np.sqrt(points.var(axis=0).sum()) or 1.0)
        self.sample: Ints = sample_indices(allowed, MAX_SAMPLE_SIZE, seed=0)
        self._prior: tuple[PriorState, Floats] | None = None

    @cached_property
    def views(self) -> Floats:
        """The points as they are, then stretched along each of a few directions.

        A phase region is often a band. A GP in the view that is stretched across the band, and
        squeezed along it, follows its edge with fewer measurements.
        """
        dimensions = self.points.shape[1]
        if dimensions <= 2:
            angles = (
                np.arange(_PLANAR_DIRECTION_COUNT * (dimensions - 1))
                * np.pi
                / _PLANAR_DIRECTION_COUNT
            )
            directions = np.column_stack([np.cos(angles), np.sin(angles)])
        else:
            directions = normalize_rows(
                np.random.default_rng(0).normal(size=(_RANDOM_DIRECTION_COUNT, dimensions))
            )
        extra = _ELONGATION - 1 / _ELONGATION
        stretched = (
            self.points / _ELONGATION + extra * np.outer(self.points @ d, d) for d in directions
        )
        return np.array([self.points, *stretched])

    def build_prior_views(self, prior: PriorState | None) -> Floats | None:
        """The points with a coordinate added for each region of a run's stored prior.

        A GP in such a view changes fastest across the prior's boundaries. They are sharp or
        blurred, and composition matters within a region either as usual or little.
        """
        if prior is None:
            return None
        if self._prior is None or self._prior[0] is not prior:
            regions, weights = np.array(prior["regions"]), np.array(prior["weights"])
            members = (regions[:, None] == np.arange(regions.max() + 1)).astype(float)
            blurred = self._blur_memberships(members, weights)
            sharpness = weights * self._compute_coherence(regions)
            sharp = blurred + sharpness[:, None] * (members - blurred)
            views = [
                np.hstack([self.points * scale, added])
                for added in (_PRIOR_JUMP * sharp, blurred)
                for scale in (1, _PRIOR_SHRINK)
            ]
            self._prior = prior, np.array(views)
        return self._prior[1]

    def _compute_coherence(self, regions: Ints) -> float:
        """Cohen's kappa between each label and its neighbour's: 1 for regions, 0 for speckle.

        A few scans can agree with speckle by chance, which would then be copied to the map.
        """
        points, labels = self.points[regions >= 0], regions[regions >= 0]
        pairs = labels[KDTree(points).query(points, 2)[1]]
        chance = np.sum((np.bincount(labels) / len(labels)) ** 2)
        return max(0.0, (np.mean(pairs[:, 0] == pairs[:, 1]) - chance) / (1 - chance))

    def _blur_memberships(self, members: Floats, weights: Floats) -> Floats:
        """The blur widens away from the sites that have weight, so no boundary is drawn there."""
        known = sample_indices(np.flatnonzero(weights), MAX_SAMPLE_SIZE, seed=0)
        parts = []
        for start in range(0, len(self.points), _BLOCK_SIZE):
            squared = cdist(
                self.points[start : start + _BLOCK_SIZE], self.points[known], "sqeuclidean"
            )
            spread = _PRIOR_BLUR**2 + squared.min(axis=1, keepdims=True)
            kernel_weights = softmax(np.log(weights[known]) - squared / spread / 2, axis=1)
            parts.append(kernel_weights @ members[known])
        return np.vstack(parts)

    def compute_distance_to(self, sites: Ints) -> Floats:
        """From every site to the nearest of `sites`."""
        return KDTree(self.points[sites]).query(self.points)[0]

    def build_scans(
        self, sites: Ints, prepared: Floats, signals: list[Signal], similarity: ScanComparator
    ) -> Scans:
        is_line = self.points.shape[1] == 1
        ranks = self.points[:, 0].argsort().argsort()[sites] if is_line else None
        return Scans(sites, self.points[sites], prepared, signals, similarity, ranks)

    def find_unsearched_patches(self, explained: Ints, unexplained: Ints) -> Bools:
        """Which sampled sites are the centre of a patch that may still hold an undiscovered region.

        One scan rules a patch out, if the known regions explain its pattern. A pattern that
        they do not explain may be the edge of something new, and a failed scan shows nothing, so
        those take three.
        """
        required_count = np.minimum(_UNKNOWN_FAILURE_COUNT, self._patches[1].sum(axis=1))
        return (self._count_in_patches(explained) == 0) & (
            self._count_in_patches(unexplained) < required_count
        )

    def find_unknown_sites(self, good: Ints, failed: Ints) -> Bools:
        """The sites of a patch where scans have only failed, that are nearer a failure."""
        unknown = np.zeros(len(self.points), dtype=bool)
        if len(failed) < _UNKNOWN_FAILURE_COUNT:
            return unknown
        radii = self._patches[0]
        # However small the library, a patch holds enough sites for that many failures.
        min_radii = KDTree(self.points[self.sample]).query(
            self.points[self.sample], [_UNKNOWN_FAILURE_COUNT]
        )[0][:, 0]
        radii = np.maximum(radii, min_radii + 1e-9)
        is_failed_patch = (self._count_in_patches(good, radii) == 0) & (
            self._count_in_patches(failed, radii) >= _UNKNOWN_FAILURE_COUNT
        )
        tree = KDTree(self.points)
        for inside in tree.query_ball_point(
            self.points[self.sample[is_failed_patch]], radii[is_failed_patch]
        ):
            unknown[inside] = True
        if unknown.any() and len(good):
            seeds = np.intersect1d(failed, np.flatnonzero(unknown))
            unknown |= self.compute_distance_to(seeds) < self.compute_distance_to(good) - 1e-9
        return unknown

    def _count_in_patches(self, sites: Ints, radii: Floats | None = None) -> Ints:
        """How many of these sites lie in the patch around each site of the sample."""
        radii = self._patches[0] if radii is None else radii
        return KDTree(self.points[sites]).query_ball_point(
            self.points[self.sample], radii, return_length=True
        )

    def compute_search_value(self, is_unsearched: Bools) -> Floats:
        """For every site, the fraction of all patches that are unsearched and contain it."""
        value = np.zeros(len(self.points))
        value[self.sample] = self._patches[1][is_unsearched].sum(axis=0) / len(self.sample)
        return value

    @cached_property
    def _patches(self) -> tuple[Floats, Bools]:
        """The radius of the patch around each site of the sample, and the sites in it."""
        distances = cdist(self.points[self.sample], self.points[self.sample])
        radii = np.quantile(distances, _PATCH_FRACTION, axis=1, method="lower") + 1e-9
        return radii, distances <= radii[:, None]
