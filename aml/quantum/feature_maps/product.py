"""The product feature map, which has no entanglement."""

from collections.abc import Iterator

import numpy as np

from aml.core.arrays import Floats
from aml.quantum.feature_maps._base import FeatureMap
from aml.quantum.gates import Gate


class Product(FeatureMap):
    """RY(bπx) on each qubit and no entanglement, so the kernel is Π cos²(bπΔx/2)."""

    default_bandwidth = 0.4

    def _generate_gates(self) -> Iterator[Gate]:
        for qubit in list(range(self.qubits)) * self.reps:
            yield Gate("ry", (qubit,), qubit)

    def compute_angles(self, x: Floats) -> Floats:
        return self.bandwidth * np.pi * x


FEATURE_MAP = Product
