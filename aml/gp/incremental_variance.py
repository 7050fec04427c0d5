"""The posterior variance of the GP in `regression`, updated as fixed points are observed."""

import numpy as np
from scipy.linalg import solve_triangular

from aml.core.arrays import Floats, Ints
from aml.gp.regression import NOISE_VARIANCE, compute_covariance, compute_prior_variance

_BLOCK_POINTS = 64  # points added at a time: 50 MB for each working copy in the largest library


class IncrementalVariance:
    """The posterior variance at N `points`, of which at most `max_observations` are observed.

    It stores L⁻¹K(observed, all), so after n observations the next costs O(nN), not a refit's
    O(n²N).
    """

    def __init__(self, points: Floats, max_observations: int) -> None:
        self._points = points
        # The operating system allocates a row only when it is written.
        self._whitened_covariance = np.empty((max_observations, len(points)))
        self._variance = compute_prior_variance(points)
        self.observed_indices: Ints = np.zeros(0, dtype=np.int64)

    def add_observations(self, indices: Ints) -> Floats:
        """Mark the points at `indices` as observed, and return the variance at every point."""
        for start in range(0, len(indices), _BLOCK_POINTS):
            block = indices[start : start + _BLOCK_POINTS]
            filled_rows, unused_rows = np.split(
                self._whitened_covariance, [len(self.observed_indices)]
            )
            posterior_covariance = (
                compute_covariance(self._points[block], self._points)
                - filled_rows[:, block].T @ filled_rows
            )
            cholesky = np.linalg.cholesky(
                posterior_covariance[:, block] + NOISE_VARIANCE * np.eye(len(block))
            )
            unused_rows[: len(block)] = new_rows = solve_triangular(
                cholesky, posterior_covariance, lower=True
            )
            self._variance -= (new_rows**2).sum(axis=0)
            self.observed_indices = np.append(self.observed_indices, block)
        return self._variance.clip(1e-12)
