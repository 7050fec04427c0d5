"""The hardware-efficient ansatz as a feature map."""

from collections.abc import Iterator

from aml.quantum.feature_maps.product import Product
from aml.quantum.gates import Gate


class HardwareEfficient(Product):
    """Layers of RY·RZ by bπx and CZ between adjacent qubits. The inputs are reused cyclically."""

    default_reps = 2
    default_bandwidth = 0.25

    @classmethod
    def accepts_input_count(cls, inputs: int, qubits: int, reps: int) -> bool:
        return inputs <= 2 * reps * qubits

    def _generate_gates(self) -> Iterator[Gate]:
        for layer in range(self.reps):
            for qubit in range(self.qubits):
                for rotation_index, name in enumerate(("ry", "rz")):
                    angle_index = 2 * (layer * self.qubits + qubit) + rotation_index
                    yield Gate(name, (qubit,), angle_index % self.inputs)
            for left in range(self.qubits - 1):
                yield Gate("cz", (left, left + 1))


FEATURE_MAP = HardwareEfficient
