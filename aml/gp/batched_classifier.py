"""Many variational GP classifiers at once, on precomputed kernels.

Each maximises the bound of GPflow's VGP with GPflow's likelihood (RobustMax, or Bernoulli for two
classes). The optimum has one Gaussian site for each point and latent function, so damped
natural-gradient steps on those sites replace an optimiser over full covariance matrices.

With site precisions Λ and shifts η, q(f) = N(m, S) has S = (I + KΛ)⁻¹K and m = Sη. The bound is
E − KL(q ‖ prior), with E = Σ E_q log p(y | f). A full step sets Λ = −2·∂E/∂v and η = ∂E/∂m + Λm,
where v is the diagonal of S.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from aml.core.arrays import Floats, Ints
from aml.gp.runtime import gpflow, tf
from aml.gp.tracing import trace_once

_MAX_ITERATIONS = 200  # a safeguard; fits normally stop at their tolerance
_MAX_ROWS_PER_CALL = 20_000  # bounds the memory of the likelihood's quadrature
# Step sizes are fractions of a full natural-gradient step, which can overshoot. The size grows
# after a step that raises the ELBO, and is halved otherwise. A fit stops at the minimum size.
_INITIAL_STEP_SIZE, _STEP_GROWTH_FACTOR, _MAX_STEP_SIZE, _MIN_STEP_SIZE = 0.4, 1.2, 0.8, 1e-4


class ClassifierFits(NamedTuple):
    """A batch of B classifiers, each fitted on n points with L latent functions."""

    class_count: int
    elbo: Floats  # B: the evidence lower bound
    weights: Floats  # B×L×n: the posterior mean is k·weights
    variance_reduction: Floats  # B×L×n×n: R in the posterior variance k(x, x) − k·R·k


def make_likelihood(class_count: int) -> Any:
    return (
        gpflow.likelihoods.Bernoulli()
        if class_count == 2
        else gpflow.likelihoods.MultiClass(class_count)
    )


@cache
def _trace_likelihood(class_count: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    likelihood = make_likelihood(class_count)
    latent_shape = (None, 1 if class_count == 2 else class_count)

    @trace_once(latent_shape, latent_shape, (None, 1))
    def compute_expectations(
        mean: tf.Tensor, variance: tf.Tensor, labels: tf.Tensor
    ) -> list[tf.Tensor]:
        expectation = likelihood.variational_expectations(mean, mean, variance, labels)
        return [expectation, *tf.gradients(expectation, [mean, variance])]

    @trace_once(latent_shape, latent_shape)
    def predict_probabilities(mean: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
        return likelihood.predict_mean_and_var(mean, mean, variance)[0]

    return compute_expectations, predict_probabilities


def _flatten_latents(latent: Floats) -> Floats:
    """Reshape B×L×n to (B·n)×L, the layout of GPflow's likelihoods."""
    return latent.swapaxes(1, 2).reshape(-1, latent.shape[1])


def _evaluate_elbo(
    grams: Floats, labels: Ints, site_parameters: Floats, class_count: int
) -> tuple[Floats, Floats]:
    """Return the ELBO at `site_parameters`, and the parameters after a full step.

    `site_parameters` is B×2×L×n: the precision, and the precision times the mean.
    """
    precision, shift = site_parameters[:, 0], site_parameters[:, 1]
    system = np.eye(grams.shape[-1]) + grams[:, None] * precision[:, :, None, :]
    sign, log_determinant = np.linalg.slogdet(system)
    covariance = np.linalg.solve(system, grams[:, None])
    mean = np.einsum("blij,blj->bli", covariance, shift)
    variance = np.einsum("blii->bli", covariance)
    is_valid = (sign > 0).all(axis=1) & (variance > 0).all(axis=(1, 2))
    expectation, *gradients = _trace_likelihood(class_count)[0](
        _flatten_latents(mean),
        _flatten_latents(variance.clip(1e-12)),
        labels.reshape(-1, 1).astype(float),
    )
    mean_gradient, variance_gradient = (
        gradient.numpy().reshape(*labels.shape, -1).swapaxes(1, 2) for gradient in gradients
    )
    divergence = log_determinant + (mean * (shift - precision * mean) - precision * variance).sum(
        axis=2
    )
    elbo = expectation.numpy().reshape(labels.shape).sum(axis=1) - divergence.sum(axis=1) / 2
    target = np.stack(
        [-2 * variance_gradient, mean_gradient - 2 * variance_gradient * mean], axis=1
    )
    return np.where(is_valid, elbo, -np.inf), target


def fit_classifiers(
    grams: Floats, labels: Ints, class_count: int, tolerance: float = 1e-5
) -> ClassifierFits:
    """Fit B classifiers to `grams` (B×n×n) and `labels` (B×n, from 0 to `class_count` − 1).

    A fit stops when a full step would raise its ELBO by less than `tolerance`, in nats.
    """
    fit_count, point_count = labels.shape
    grams = grams + gpflow.default_jitter() * np.eye(point_count)
    site_parameters = np.zeros((fit_count, 2, 1 if class_count == 2 else class_count, point_count))
    elbo, target = _evaluate_elbo(grams, labels, site_parameters, class_count)
    step_size, active = np.full(fit_count, _INITIAL_STEP_SIZE), np.arange(fit_count)
    for _ in range(_MAX_ITERATIONS):
        trial = site_parameters[active] + step_size[active, None, None, None] * (
            target[active] - site_parameters[active]
        )
        new_elbo, new_target = _evaluate_elbo(grams[active], labels[active], trial, class_count)
        gain = new_elbo - elbo[active]
        improved = active[gain > 0]
        site_parameters[improved], elbo[improved], target[improved] = (
            x[gain > 0] for x in (trial, new_elbo, new_target)
        )
        converged = np.abs(gain) < tolerance * step_size[active]
        increased_step_size = np.minimum(_STEP_GROWTH_FACTOR * step_size[active], _MAX_STEP_SIZE)
        step_size[active] = np.where(gain > 0, increased_step_size, step_size[active] / 2)
        if not len(active := active[~converged & (step_size[active] > _MIN_STEP_SIZE)]):
            break
    precision, shift = site_parameters[:, 0], site_parameters[:, 1]
    inverse = np.linalg.inv(np.eye(point_count) + precision[..., None] * grams[:, None])
    return ClassifierFits(
        class_count,
        elbo,
        np.einsum("blij,blj->bli", inverse, shift),
        inverse * precision[:, :, None, :],
    )


def predict_class_probabilities(
    fits: ClassifierFits, cross_gram: Floats, test_diagonal: Floats
) -> Floats:
    """Return the B×m×classes probabilities of m test points.

    `cross_gram` (B×m×n) is their kernel with the training points, and `test_diagonal` (B×m) their
    kernel with themselves.
    """
    mean = _flatten_latents(np.einsum("bmi,bli->blm", cross_gram, fits.weights))
    explained = np.einsum(
        "blmi,bmi->blm", cross_gram[:, None] @ fits.variance_reduction, cross_gram
    )
    variance = _flatten_latents((test_diagonal[:, None] - explained).clip(1e-12))
    chunks = (
        slice(start, start + _MAX_ROWS_PER_CALL)
        for start in range(0, len(mean), _MAX_ROWS_PER_CALL)
    )
    probabilities = np.vstack(
        [_trace_likelihood(fits.class_count)[1](mean[rows], variance[rows]) for rows in chunks]
    )
    return (
        np.hstack([1 - probabilities, probabilities]) if fits.class_count == 2 else probabilities
    ).reshape(*test_diagonal.shape, -1)
