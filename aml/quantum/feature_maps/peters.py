"""The feature map of Peters et al., which is the paper's and the default."""

from collections.abc import Iterator

import numpy as np

from aml.core.arrays import Ints
from aml.quantum.feature_maps._base import FeatureMap
from aml.quantum.gates import Gate


class Peters(FeatureMap):
    """Layers of H·RZ·RY·RZ separated by brick layers of √iSWAP. The inputs are angles."""

    default_bandwidth = 1.3

    @classmethod
    def count_inputs_per_qubit(cls, reps: int) -> int:
        return 3 * (reps + 1)

    def _generate_gates(self) -> Iterator[Gate]:
        qubit_count = self.qubits
        for layer in range(self.reps + 1):
            for left in (
                (*range(0, qubit_count - 1, 2), *range(1, qubit_count - 1, 2)) if layer else ()
            ):
                for name in ("rxx", "ryy"):  # their product is exactly √iSWAP
                    yield Gate(name, (left, left + 1), angle=-np.pi / 4)
            for qubit in range(qubit_count):
                yield Gate("h", (qubit,))
                for rotation_index, name in enumerate(("rz", "ry", "rz")):
                    yield Gate(name, (qubit,), (3 * layer + rotation_index) * qubit_count + qubit)

    def get_bin_order(self) -> Ints:
        """Assign adjacent bins to a qubit's two RZ gates, whose angles add when they are small."""
        bins = np.arange(self.inputs).reshape(self.qubits, -1, 3)[:, :, [0, 2, 1]]
        return bins.transpose(1, 2, 0).ravel()


FEATURE_MAP = Peters
