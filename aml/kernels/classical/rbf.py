"""The radial basis function (Gaussian) kernel."""

from dataclasses import dataclass

import numpy as np

from aml.core.arrays import Floats
from aml.kernels.base import Kernel


@dataclass(frozen=True)
class RBF(Kernel):
    """exp(−γ|x − y|²). The default `gamma` is the paper's, for rows of unit norm."""

    gamma: float = 0.5

    def gram(self, x: Floats, y: Floats | None = None) -> Floats:
        y = x if y is None else y
        squared_distances = (x**2).sum(axis=1)[:, None] + (y**2).sum(axis=1) - 2 * (x @ y.T)
        return np.exp(-self.gamma * squared_distances.clip(0))


KERNEL = RBF()
