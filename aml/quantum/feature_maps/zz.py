"""The ZZ feature map, which entangles every pair of qubits."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from aml.core.arrays import Floats
from aml.quantum.feature_maps._base import FeatureMap
from aml.quantum.gates import Gate


class ZZ(FeatureMap):
    """Repeats of H and exp(−i[Σ φⱼZⱼ + Σ (π−φⱼ)(π−φₖ)ZⱼZₖ]) over all pairs, with φ = bπx."""

    default_reps = 2
    default_qubits = 10
    default_bandwidth = 0.04

    def _generate_gates(self) -> Iterator[Gate]:
        for _ in range(self.reps):
            for qubit in range(self.qubits):
                yield Gate("h", (qubit,))
                yield Gate("rz", (qubit,), qubit)
            for angle_index, pair in enumerate(combinations(range(self.qubits), 2), self.qubits):
                yield Gate("rzz", pair, angle_index)

    def compute_angles(self, x: Floats) -> Floats:
        phi = self.bandwidth * np.pi * x
        first, second = np.triu_indices(self.qubits, 1)
        return 2 * np.hstack([phi, (np.pi - phi[:, first]) * (np.pi - phi[:, second])])


FEATURE_MAP = ZZ
