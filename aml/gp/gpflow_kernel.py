"""An adapter from any aml kernel to a GPflow kernel."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from aml.core.arrays import Floats
from aml.gp.runtime import gpflow, tf

_DIAGONAL_BLOCK_ROWS = (
    # The diagonal is read from Gram blocks of this size, which balances calls against unused
    # entries.
    64
)


class GPflowKernel(gpflow.kernels.Kernel):
    """`kernel` times a trainable `variance`. Gradients do not propagate to the inputs."""

    def __init__(
        self, kernel: Callable[..., Floats], variance: float = 1.0, **options: Any
    ) -> None:
        super().__init__(**options)
        self._compute_gram = kernel
        self.variance = gpflow.Parameter(variance, transform=gpflow.utilities.positive())

    def K(self, X: tf.Tensor, X2: tf.Tensor | None = None) -> tf.Tensor:
        other = X if X2 is None else X2
        gram = tf.numpy_function(self._compute_gram, [X, other], X.dtype, stateful=False)
        return self.variance * tf.ensure_shape(tf.stop_gradient(gram), [X.shape[0], other.shape[0]])

    def K_diag(self, X: tf.Tensor) -> tf.Tensor:
        diagonal = tf.numpy_function(self._compute_diagonal, [X], X.dtype, stateful=False)
        return self.variance * tf.ensure_shape(tf.stop_gradient(diagonal), [X.shape[0]])

    def _compute_diagonal(self, x: Floats) -> Floats:
        blocks = np.array_split(x, math.ceil(len(x) / _DIAGONAL_BLOCK_ROWS))
        return np.concatenate([np.diag(self._compute_gram(block)) for block in blocks])
