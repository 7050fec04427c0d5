"""GP regressions of one target under many hypotheses, for Bayesian model averaging.

A hypothesis is a view (a transformation of the input points) and a noise-to-amplitude ratio. With K
= k(X, X) + noise·I, the amplitude a² = yᵀK⁻¹y / (n − 1) is marginalised. That gives a Student's t
distribution for each prediction, and

    log evidence = −(n − 1)/2 · log a² − ½ log |K| + const.
"""

import numpy as np

from aml.core.arrays import Floats
from aml.gp.runtime import gpflow, tf
from aml.gp.tracing import trace_once

_KERNEL = gpflow.kernels.Matern32(lengthscales=1.0) + gpflow.kernels.Constant()
_MAX_BLOCK_ENTRIES = 2**22  # covariance entries computed in one call: 32 MB


@trace_once((None, None, None), (None,), (None,))
def _compute_log_evidence(views: tf.Tensor, noise_ratios: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    point_count = tf.shape(y)[0]
    noise_covariance = noise_ratios[:, None, None] * tf.eye(point_count, dtype=tf.float64)
    cholesky = tf.linalg.cholesky(_KERNEL(views)[:, None] + noise_covariance)
    whitened = tf.linalg.triangular_solve(cholesky, y[:, None])
    half_log_determinant = tf.reduce_sum(tf.math.log(tf.linalg.diag_part(cholesky)), axis=2)
    degrees_of_freedom = tf.cast(point_count - 1, tf.float64)
    return (
        -degrees_of_freedom / 2 * tf.math.log(tf.reduce_sum(whitened**2, axis=[2, 3]) + 1e-12)
        - half_log_determinant
    )


@trace_once((None, None), (), (None,), (None, None))
def _predict_block(
    x: tf.Tensor, noise_ratio: tf.Tensor, y: tf.Tensor, x_new: tf.Tensor
) -> list[tf.Tensor]:
    point_count = tf.shape(y)[0]
    cholesky = tf.linalg.cholesky(_KERNEL(x) + noise_ratio * tf.eye(point_count, dtype=tf.float64))
    mean, variance = gpflow.conditionals.util.base_conditional_with_lm(
        _KERNEL(x, x_new), cholesky, _KERNEL(x_new, full_cov=False), y[:, None]
    )
    whitened = tf.linalg.triangular_solve(cholesky, y[:, None])
    amplitude = tf.reduce_sum(whitened**2) / tf.cast(point_count - 1, tf.float64)
    return [mean[:, 0], amplitude * variance[:, 0], amplitude * noise_ratio]


def compute_log_evidence(views: Floats, noise_ratios: Floats, y: Floats) -> Floats:
    """Return the V×Z log evidence, up to a constant.

    `views` is V×n×D, and `noise_ratios` holds Z noise variances relative to the amplitude.
    """
    block_count = -(-len(views) * len(noise_ratios) * len(y) ** 2 // _MAX_BLOCK_ENTRIES)
    return np.vstack(
        [
            _compute_log_evidence(block, noise_ratios, y)
            for block in np.array_split(views, block_count)
        ]
    )


def predict_posterior(
    x: Floats, noise_ratio: float, y: Floats, x_new: Floats
) -> tuple[Floats, Floats, float]:
    """Return the latent function's mean and variance at `x_new`, and the noise variance."""
    blocks = np.array_split(x_new, -(-len(x) * len(x_new) // _MAX_BLOCK_ENTRIES))
    means, variances, noise_variances = zip(
        *(_predict_block(x, noise_ratio, y, block) for block in blocks), strict=True
    )
    return np.concatenate(means), np.concatenate(variances).clip(1e-12), float(noise_variances[0])
