"""GPflow's VGP classifier, traced once and then fitted to data of any size."""

from functools import cache
from threading import Lock
from typing import Any

import numpy as np
from scipy.optimize import minimize

from aml.core.arrays import Floats, Ints
from aml.gp.gpflow_kernel import GPflowKernel
from aml.gp.runtime import gpflow, tf
from aml.gp.tracing import trace_once

_MAX_ROWS_PER_CALL = 2_000  # the likelihood's quadrature allocates 20 × classes² values a row


class VGPClassifier:
    """One latent GP for each class under RobustMax, fitted by L-BFGS like GPflow's `Scipy`.

    RobustMax depends only on which latent function is largest, so the kernel's variance is not
    trained. With `train_label_noise`, the fraction ε of wrong labels is trained. If no label is
    inconsistent, GPflow's prior drives ε towards 0, and the fit stops at the last point with a
    finite loss. Each fit resets the parameters, so it does not depend on earlier fits.
    """

    def __init__(self, kernel: Any, class_count: int, *, train_label_noise: bool = False) -> None:
        link = gpflow.likelihoods.RobustMax(class_count)
        gpflow.set_trainable(kernel, False)
        gpflow.set_trainable(link.epsilon, train_label_noise)
        x, y = (tf.Variable(np.zeros((1, 1)), False, shape=[None, width]) for width in (None, 1))
        self.model = model = gpflow.models.VGP(
            (x, y),
            kernel,
            gpflow.likelihoods.MultiClass(class_count, link),
            num_latent_gps=class_count,
        )
        self._initial_epsilon, self._lock = link.epsilon.numpy(), Lock()
        self._variables = model.trainable_variables
        self._evaluate_loss = trace_once((None,))(self._compute_loss_and_gradient)
        self._predict_probabilities = trace_once((None, None))(
            lambda x_new: model.predict_y(x_new)[0]
        )

    def fit_predict(self, x: Floats, labels: Ints, x_new: Floats) -> Floats:
        """Fit to `labels` at `x`, and return the class probabilities at the rows of `x_new`."""
        model, class_count = self.model, self.model.num_latent_gps
        with self._lock:  # the app's threads share the model
            model.data[0].assign(x)
            model.data[1].assign(labels[:, None].astype(float))
            model.num_data.assign(len(x))
            model.q_mu.assign(np.zeros((len(x), class_count)))
            model.q_sqrt.assign(np.tile(np.eye(len(x)), (class_count, 1, 1)))
            model.likelihood.invlink.epsilon.assign(self._initial_epsilon)
            initial_parameters = np.concatenate(
                [variable.numpy().ravel() for variable in self._variables]
            )
            optimum = minimize(
                lambda parameters: [part.numpy() for part in self._evaluate_loss(parameters)],
                initial_parameters,
                jac=True,
                method="L-BFGS-B",
            )
            self._evaluate_loss(optimum.x)
            blocks = np.split(x_new, range(_MAX_ROWS_PER_CALL, len(x_new), _MAX_ROWS_PER_CALL))
            probabilities = np.vstack([self._predict_probabilities(block) for block in blocks])
        # The quadrature is approximate, so the rows do not sum to exactly 1.
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def _compute_loss_and_gradient(self, parameters: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Assign the flat vector `parameters` to the model, and return its loss and gradient."""
        parts = tf.split(parameters, [tf.size(variable) for variable in self._variables])
        for variable, part in zip(self._variables, parts, strict=True):
            variable.assign(tf.reshape(part, tf.shape(variable)))
        with tf.GradientTape() as tape:
            loss = self.model.training_loss()
        gradients = tape.gradient(loss, self._variables)
        return loss, tf.concat([tf.reshape(gradient, [-1]) for gradient in gradients], 0)


@cache
def get_matern_classifier(class_count: int, lengthscale: float) -> VGPClassifier:
    """Return a cached classifier. A new one for each step would be retraced and leak its graph."""
    return VGPClassifier(
        gpflow.kernels.Matern32(lengthscales=lengthscale), class_count, train_label_noise=True
    )


class _PrecomputedClassifier:
    """A classifier whose inputs are row indices into a precomputed kernel matrix."""

    def __init__(self, class_count: int) -> None:
        self._entries, self._lock = np.zeros((0, 0)), Lock()
        self._classifier = VGPClassifier(GPflowKernel(self._look_up_entries), class_count)

    def fit_predict(self, entries: Floats, labels: Ints) -> Floats:
        row_indices = np.arange(len(entries), dtype=float)[:, None]
        with self._lock:
            self._entries = entries
            return self._classifier.fit_predict(
                row_indices[: len(labels)], labels, row_indices[len(labels) :]
            )

    def _look_up_entries(self, x: Floats, y: Floats | None = None) -> Floats:
        if y is None:  # called without `y` only for the diagonal of the test points
            return np.eye(len(x))
        return self._entries[np.ix_(y[:, 0].astype(int), x[:, 0].astype(int))].T


_get_precomputed_classifier = cache(_PrecomputedClassifier)


def classify_from_gram(training_gram: Floats, cross_gram: Floats, labels: Ints) -> Floats:
    """Return class probabilities from the precomputed entries of a kernel with a unit diagonal.

    `training_gram` (n×n) is the kernel of the labelled points, and `cross_gram` (m×n) that of the
    test points with them. The optimiser therefore never calls a back end.
    """
    return _get_precomputed_classifier(int(labels.max()) + 1).fit_predict(
        np.vstack([training_gram, cross_gram]), labels
    )
