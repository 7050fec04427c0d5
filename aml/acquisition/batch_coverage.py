"""Distances and GP variances over the library, updated as each site is added to a batch."""

from typing import TYPE_CHECKING

import numpy as np

from aml.core.arrays import Floats, Ints
from aml.mapping import tiles
from aml.mapping.space import Space

if TYPE_CHECKING:
    from aml.gp.incremental_variance import IncrementalVariance


class BatchCoverage:
    """Each method updates its cached result, and is exact up to `tiles.WHOLE` observed sites."""

    def __init__(self) -> None:
        self._cached_distances: tuple[Ints, Floats] | None = None
        self._incremental_variance: IncrementalVariance | None = None
        self._cached_tiled_variances: tuple[Ints, Floats] | None = None
        self._cached_base_variances: tuple[Ints, Floats] | None = None

    def compute_distances(self, space: Space, sites: Ints) -> Floats:
        """Return the distance from every site to the nearest of `sites`."""
        if self._cached_distances is None or not np.isin(self._cached_distances[0], sites).all():
            distances = space.compute_distance_to(sites)
        else:
            previous_sites, distances = self._cached_distances
            for site in np.setdiff1d(sites, previous_sites):
                site_distances = np.linalg.norm(space.points - space.points[site], axis=1)
                distances = np.minimum(distances, site_distances)
        self._cached_distances = sites, distances
        return distances

    def compute_variances(self, space: Space, observed_indices: Ints) -> Floats:
        """Return the GP's variance at every site, at unit amplitude, given `observed_indices`."""
        from aml.gp.incremental_variance import IncrementalVariance

        if len(observed_indices) > tiles.MAX_UNTILED_POINTS:
            return self._compute_local_variances(space.points, observed_indices)
        model = self._incremental_variance
        if model is None or not _starts_with(observed_indices, model.observed_indices):
            model = self._incremental_variance = IncrementalVariance(
                space.points, tiles.MAX_UNTILED_POINTS
            )
        return model.add_observations(observed_indices[len(model.observed_indices) :])

    def compute_variance_ratios(
        self, space: Space, observed_indices: Ints, pending_indices: Ints
    ) -> Floats:
        """Return each site's variance with `pending_indices` observed too, over that without."""
        cached = self._cached_base_variances
        if cached is None or not np.array_equal(cached[0], observed_indices):
            cached = observed_indices, self.compute_variances(space, observed_indices)
        self._cached_base_variances = cached
        return (
            self.compute_variances(space, np.concatenate([observed_indices, pending_indices]))
            / cached[1]
        )

    def _compute_local_variances(self, points: Floats, observed_indices: Ints) -> Floats:
        """With many observations, each new one changes the variance only in its neighbourhood."""
        from aml.gp import regression

        cached = self._cached_tiled_variances
        if cached is None or not _starts_with(observed_indices, cached[0]):
            partition = tiles.split_into_tiles(points, observed_indices)
            cached = (
                observed_indices,
                tiles.predict_tiled_variance(points, observed_indices, partition),
            )
        variances = cached[1].copy()
        for count in range(len(cached[0]) + 1, len(observed_indices) + 1):
            distances = np.linalg.norm(points - points[observed_indices[count - 1]], axis=1)
            order = distances[observed_indices[:count]].argsort(kind="stable")
            nearest_indices = observed_indices[order[: tiles.MAX_TILE_POINTS]]
            is_affected = distances <= distances[nearest_indices[tiles.MAX_INTERIOR_POINTS]]
            updated = regression.predict_variance(points[nearest_indices], points[is_affected])
            variances[is_affected] = np.minimum(variances[is_affected], updated)
        self._cached_tiled_variances = observed_indices, variances
        return variances


def _starts_with(indices: Ints, prefix: Ints) -> bool:
    return np.array_equal(indices[: len(prefix)], prefix)
