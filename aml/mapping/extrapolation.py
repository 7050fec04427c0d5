"""Region probabilities at every site, from a GP over composition."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax

from aml.core.arrays import Floats, Ints
from aml.mapping import tiles
from aml.mapping.space import Space

DISTANCE_TEMPERATURE = 0.25  # a measured pattern this much nearer one region has odds of e to 1
_MIN_VIEW_WEIGHT = 0.01  # a view with a lower posterior weight is skipped in prediction
_WIDE_GAP_RADII = (
    0.8  # library radii between unlike scans, across which a boundary may lie anywhere
)
_BOUNDARY_CURVATURE_FACTOR = (
    1.2  # how much more is misplaced than straight boundaries would give, in simulations
)


class Extrapolation(NamedTuple):
    probabilities: Floats  # N×K
    deviation: Floats  # the GP's, at unit amplitude
    reassignment: Floats  # the probability that measuring a site would change its region
    unresolved: float  # the fraction of sites that wide gaps across sharp boundaries may misplace


class _ViewFit(NamedTuple):
    mean: Floats  # N×K
    amplitude: float
    log_evidence: Floats  # for each region, with every view equally likely a priori


def extrapolate_regions(
    distances: Floats, measured: Ints, space: Space, prior: Floats | None = None
) -> Extrapolation:
    """`distances` (n×K) has the distance of each measured pattern from each region.

    Distances are regressed rather than hard labels, so a mixed pattern locates the boundary and an
    ambiguous one stays uncertain on the map. Each region's GP is averaged over the views of the
    space, by their marginal likelihood. With μₖ that mean for region k, and s² the variance,

        p(k | x) = softmaxₖ(−μₖ(x) / √(τ² + s²(x))),    τ = `DISTANCE_TEMPERATURE`.

    The probability that a scan would reassign a site is 1 − maxₖ p(k | x), with τ = 0.

    The views of a `prior` start at even odds with the others. They move the map, but never lower
    the uncertainty that decides when to stop: a prior can fit every scan and be wrong between them.
    """
    tile_list = tiles.split_into_tiles(space.points, measured)
    without_prior = _fit_views(distances, measured, space.views, tile_list)
    means = [without_prior.mean]
    if prior is not None:
        with_prior = _fit_views(distances, measured, prior, tile_list)
        prior_weight = expit(with_prior.log_evidence - without_prior.log_evidence)
        means.append(without_prior.mean + prior_weight * (with_prior.mean - without_prior.mean))
    variance = tiles.predict_tiled_variance(space.points, measured, tile_list)
    variance[measured] = 0
    scaled_variance = without_prior.amplitude * variance[:, None]
    retention = [
        softmax(-mean / np.sqrt(scaled_variance + 1e-12), axis=1).max(axis=1) for mean in means
    ]
    reassigned = 1 - min(retention, key=np.sum)
    reassigned[measured] = 0
    return Extrapolation(
        softmax(-means[-1] / np.sqrt(DISTANCE_TEMPERATURE**2 + scaled_variance), axis=1),
        np.sqrt(variance),
        reassigned,
        _estimate_unresolved_fraction(
            distances, without_prior.mean.argmin(axis=1), measured, space
        ),
    )


def _fit_views(
    distances: Floats, measured: Ints, views: Floats, tile_list: list[tiles.Tile]
) -> _ViewFit:
    from aml.gp import regression

    region_count, is_single_tile = distances.shape[1], len(tile_list) == 1
    memberships = softmax(-distances, axis=1)
    targets = np.hstack([distances, memberships - memberships.mean(axis=0)])
    evidence_rows = (
        tile_list[0].known if is_single_tile else _sample_evidence_rows(measured, views.shape[1])
    )
    fits = regression.fit_regression(views[:, measured[evidence_rows]], targets[evidence_rows])
    evidence = fits.log_evidence[:, region_count:]
    view_weights = softmax(evidence, axis=0)
    view_weights[view_weights < _MIN_VIEW_WEIGHT] = 0
    view_weights /= view_weights.sum(axis=0)
    is_used = view_weights.any(axis=1)
    used, view_weights = views[is_used], view_weights[is_used, None]
    if is_single_tile:
        weights = fits.weights[is_used, :, :region_count] * view_weights
        mean = regression.predict_mean(used[:, measured], weights, used)
        amplitude = float(fits.amplitude[0, :region_count].mean())
    else:
        mean, amplitude = _predict_by_tiles(distances, measured, used, view_weights, tile_list)
    mean[measured] = distances
    overall = np.logaddexp.reduce(evidence, axis=0) - np.log(len(views))
    return _ViewFit(mean, amplitude, overall)


def _sample_evidence_rows(measured: Ints, site_count: int) -> Ints:
    """Sample the scans that weight the views, seeded by site index so as to be stable."""
    return (
        np.random.default_rng(0).random(site_count)[measured].argsort()[: tiles.MAX_UNTILED_POINTS]
    )


def _predict_by_tiles(
    distances: Floats,
    measured: Ints,
    views: Floats,
    view_weights: Floats,
    tile_list: list[tiles.Tile],
) -> tuple[Floats, float]:
    """The mean at every site, and the tiles' mean amplitude."""
    from aml.gp import regression

    mean, amplitudes = np.empty((views.shape[1], distances.shape[1])), []
    for sites, rows in tile_list:
        known = views[:, measured[rows]]
        fits = regression.fit_regression(known, distances[rows])
        mean[sites] = regression.predict_mean(known, fits.weights * view_weights, views[:, sites])
        amplitudes.append((fits.amplitude * view_weights[:, 0]).sum(axis=0))
    return mean, float(np.mean(amplitudes))


def _estimate_unresolved_fraction(
    distances: Floats, labels: Ints, measured: Ints, space: Space
) -> float:
    """Estimate the fraction of sites that are on the wrong side of a sharp boundary.

    A smooth regression is overconfident about such a boundary until scans lie close on both sides.
    So this uses only each site's distances to the nearest scan of its own region, and of another.
    With those distances a and b, and the boundary anywhere in the middle half of the gap between
    them, the site is across it with probability clip(2a / (a + b) − ½, 0, 1).
    Mixed patterns do locate a boundary, so the result is scaled by the fraction of pure scans.
    """
    if distances.shape[1] == 1:
        return 0.0
    scan_labels = distances.argmin(axis=1)
    points = space.points[space.sample]
    site_distances = cdist(points, space.points[measured])
    is_same_region = labels[space.sample, None] == scan_labels
    to_same, to_other = (
        np.where(side, site_distances, site_distances.max()).min(axis=1)
        for side in (is_same_region, ~is_same_region)
    )
    gap = to_same + to_other + 1e-12
    probability = (2 * to_same / gap - 0.5).clip(0, 1) * np.minimum(gap / _WIDE_GAP_RADII, 1) ** 2
    ranked = np.sort(distances, axis=1)
    pure_fraction = np.mean(ranked[:, 1] - ranked[:, 0] > 2 * DISTANCE_TEMPERATURE)
    return float(_BOUNDARY_CURVATURE_FACTOR * pure_fraction * probability.mean())
