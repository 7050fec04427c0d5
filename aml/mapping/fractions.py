"""Extrapolate the crystal phases' fractions from the measured sites to all sites."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtr

from aml.core.arrays import Floats, Ints
from aml.mapping.region_rules.separation import NNLS_ROUNDS
from aml.mapping.space import Space
from aml.mapping.tiles import split_into_tiles
from aml.phases.result import PRESENT

_WARP_EXPONENT = 0.75  # a fraction of the signal rises more steeply than the atomic fraction
_ABSENCE_MARGIN = (
    0.05  # an absent phase is at least this far below zero: about one site from its edge
)


class Fractions(NamedTuple):
    values: Floats  # N×K
    presence: Floats  # the probability that each phase is at each site

    @property
    def error_probability(self) -> Floats:
        """The probability that a site holds another set of phases than its most probable one."""
        return 1 - np.maximum(self.presence, 1 - self.presence).prod(axis=1)


def extrapolate_fractions(fractions: Floats, measured: Ints, space: Space) -> Fractions:
    """`fractions` has a row for each measured site.

    A fraction is max(f, 0), for a Gaussian process f. Where a phase is absent only f < 0 is known,
    so f there takes its most probable value, by non-negative least squares. A field then ends where
    the lever rule says, and a phase has no tail across the library.
    """
    mean, variance = np.empty((2, len(space.points), fractions.shape[1]))
    for sites, rows in split_into_tiles(space.points, measured):
        known = space.points[measured[rows]]
        mean[sites], variance[sites] = _predict_latent(fractions[rows], known, space.points[sites])
    presence = ndtr((mean - PRESENT**_WARP_EXPONENT) / np.sqrt(variance))
    # The most probable phase is present, however small its fraction.
    predicted = np.maximum(mean, 1e-9 * (mean == mean.max(axis=1, keepdims=True))) ** (
        1 / _WARP_EXPONENT
    )
    predicted[measured], presence[measured] = fractions, fractions > PRESENT
    return Fractions(predicted / predicted.sum(axis=1, keepdims=True), presence)


def _predict_latent(fractions: Floats, known: Floats, points: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance of f at `points`."""
    from aml.gp import regression

    view = known[None]
    [precision] = regression.fit_regression(view, np.eye(len(known))).weights
    cholesky_factor = np.linalg.cholesky((precision + precision.T) / 2).T
    latent = np.where(fractions > PRESENT, fractions**_WARP_EXPONENT, -_ABSENCE_MARGIN)
    max_iterations = NNLS_ROUNDS * len(known)
    for column in latent.T:
        if (absent := column < 0).any():
            column[absent] -= nnls(
                cholesky_factor[:, absent], cholesky_factor @ column, maxiter=max_iterations
            )[0]
    fit = regression.fit_regression(view, latent)
    mean = regression.predict_mean(view, fit.weights, points[None])
    return mean, np.outer(regression.predict_variance(known, points), fit.amplitude[0])
