"""GP regression over composition, traced once for every size of input.

The prior is f ~ GP(0, a²k), with k(r) = (1 + √3r)·exp(−√3r) + 1: a Matérn 3/2 and a constant.
With K = k(X, X) + σ²I for n known points, the likeliest amplitude is a² = yᵀK⁻¹y / n, and then

    log evidence = −(n/2)·log a² − ½·log |K| + const,
    mean(x) = k(x, X)·K⁻¹y,
    variance(x) = a²·(k(x, x) − k(x, X)·K⁻¹·k(X, x)).

A new GPflow model for each step would spend most of a second on tracing, and leak memory.
"""

from typing import NamedTuple

import numpy as np

from aml.core.arrays import Floats
from aml.gp.runtime import gpflow, tf
from aml.gp.tracing import trace_once

# Inputs have unit total variance, so a lengthscale of 1 is about the library's radius.
_KERNEL = gpflow.kernels.Matern32(lengthscales=1.0) + gpflow.kernels.Constant()
_MEAN = gpflow.functions.Zero()
NOISE_VARIANCE = (
    # Relative to the amplitude: patterns are almost noiseless, and this keeps K well conditioned.
    2e-3
)
_LIKELIHOOD = gpflow.likelihoods.Gaussian(variance=NOISE_VARIANCE)
_MATRIX_SHAPE = (None, None)
_BATCH_SHAPE = (None, None, None)
_MAX_BLOCK_ENTRIES = 2**21  # covariance entries computed in one call: 16 MB


class RegressionFit(NamedTuple):
    """The fit for each view and each target column, at the maximum-likelihood amplitude."""

    amplitude: Floats
    log_evidence: Floats  # up to a constant
    weights: Floats


def _build_model(x: tf.Tensor) -> gpflow.models.GPR:
    """Build a GPR with one placeholder target column: covariances do not depend on the targets."""
    return gpflow.models.GPR(
        (x, tf.zeros((tf.shape(x)[0], 1), x.dtype)), _KERNEL, _MEAN, likelihood=_LIKELIHOOD
    )


@trace_once(_BATCH_SHAPE, _MATRIX_SHAPE)
def _fit_block(views: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, ...]:
    point_count = tf.shape(y)[0]
    noise = _LIKELIHOOD.variance * tf.eye(point_count, dtype=tf.float64)
    cholesky = tf.linalg.cholesky(_KERNEL(views) + noise)
    weights = tf.linalg.cholesky_solve(cholesky, tf.tile(y[None], [tf.shape(views)[0], 1, 1]))
    sample_size = tf.cast(point_count, tf.float64)
    amplitude = tf.reduce_sum(y * weights, axis=1) / sample_size + 1e-12
    half_log_determinant = tf.reduce_sum(
        tf.math.log(tf.linalg.diag_part(cholesky)), axis=1, keepdims=True
    )
    return amplitude, -sample_size / 2 * tf.math.log(amplitude) - half_log_determinant, weights


@trace_once(_BATCH_SHAPE, _BATCH_SHAPE, _BATCH_SHAPE)
def _predict_mean_block(views: tf.Tensor, weights: tf.Tensor, x_new: tf.Tensor) -> tf.Tensor:
    # GPflow's kernel would pair every view of `x_new` with every view of the training points.
    squared_norms = tf.reduce_sum(x_new**2, 2)[:, :, None] + tf.reduce_sum(views**2, 2)[:, None]
    squared_distances = squared_norms - 2 * tf.matmul(x_new, views, transpose_b=True)
    matern, constant = _KERNEL.kernels
    covariance = matern.K_r2(squared_distances / matern.lengthscales**2) + constant.variance
    return tf.reduce_sum(covariance @ weights, axis=0)


@trace_once(_MATRIX_SHAPE, _MATRIX_SHAPE)
def _predict_variance_block(x: tf.Tensor, x_new: tf.Tensor) -> tf.Tensor:
    return _build_model(x).predict_f(x_new)[1][:, 0]


@trace_once(_MATRIX_SHAPE, _MATRIX_SHAPE)
def _compute_covariance_block(x: tf.Tensor, x_new: tf.Tensor) -> tf.Tensor:
    return _KERNEL(x, x_new)


def compute_covariance(x: Floats, x_new: Floats) -> Floats:
    """Return the n×N prior covariance between `x` and `x_new`, at unit amplitude."""
    return np.hstack(
        [
            _compute_covariance_block(x, x_new[block])
            for block in _split_into_blocks(len(x_new), len(x))
        ]
    )


def compute_prior_variance(points: Floats) -> Floats:
    return np.array(_KERNEL(points, full_cov=False))


def fit_regression(views: Floats, y: Floats) -> RegressionFit:
    """Fit `y` (n×T) on each of the `views` (V×n×D), which are transformations of n points."""
    block_results = [
        _fit_block(views[block], y) for block in _split_into_blocks(len(views), len(y) ** 2)
    ]
    return RegressionFit(*map(np.concatenate, zip(*block_results, strict=True)))


def predict_mean(views: Floats, weights: Floats, x_new: Floats) -> Floats:
    """Return the posterior mean at `x_new` (V×N×D), summed over views, for a fit's `weights`."""
    blocks = _split_into_blocks(x_new.shape[1], views.shape[0] * views.shape[1])
    return np.vstack([_predict_mean_block(views, weights, x_new[:, block]) for block in blocks])


def _split_into_blocks(item_count: int, entries_per_item: int) -> list[slice]:
    block_size = max(1, _MAX_BLOCK_ENTRIES // entries_per_item)
    return [slice(start, start + block_size) for start in range(0, item_count, block_size)]


def predict_variance(x: Floats, x_new: Floats) -> Floats:
    """Return the posterior variance at `x_new`, at unit amplitude. No targets are needed."""
    block_results = [
        _predict_variance_block(x, x_new[block]) for block in _split_into_blocks(len(x_new), len(x))
    ]
    return np.concatenate(block_results).clip(1e-12)
