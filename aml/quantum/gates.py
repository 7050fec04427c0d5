"""The gates that feature maps are made of."""

from functools import cache
from typing import NamedTuple

import numpy as np

from aml.core.arrays import Complexes, Floats

PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]], dtype=np.complex128)
_X, _Y, _Z = PAULI
_GENERATORS = {
    "ry": _Y,
    "rz": _Z,
    "rxx": np.kron(_X, _X),
    "ryy": np.kron(_Y, _Y),
    "rzz": np.kron(_Z, _Z),
}
_FIXED_GATE_MATRICES = {
    "h": (_X + _Z) / np.sqrt(2),
    "cz": np.diag([1, 1, 1, -1]).astype(np.complex128),
}


class Gate(NamedTuple):
    """A gate, identified by its Qiskit name.

    A rotation reads column `angle_index` of the angle table, or has the constant `angle`.
    """

    name: str
    qubits: tuple[int, ...]
    angle_index: int | None = None
    angle: float | None = None

    @cache  # noqa: B019  (gates are few, and immutable)
    def get_matrices(self) -> tuple[Complexes, Complexes]:
        """Return (A, B) such that the gate is cos(θ/2)·A + sin(θ/2)·B.

        θ is 0 if `angle_index` is None.
        """
        if self.name in _FIXED_GATE_MATRICES:
            return _FIXED_GATE_MATRICES[self.name], np.zeros_like(_FIXED_GATE_MATRICES[self.name])
        sine_matrix = -1j * _GENERATORS[self.name]
        cosine_matrix = np.eye(len(sine_matrix), dtype=np.complex128)
        if self.angle is None:
            return cosine_matrix, sine_matrix
        return np.cos(self.angle / 2) * cosine_matrix + np.sin(
            self.angle / 2
        ) * sine_matrix, 0 * sine_matrix


def compute_half_angles(gates: tuple[Gate, ...], angles: Floats) -> Floats:
    """Return θ/2 of every gate for each row of `angles`, shaped N×gates."""
    angle_indices = [-1 if gate.angle_index is None else gate.angle_index for gate in gates]
    return np.pad(angles, ((0, 0), (0, 1)))[:, angle_indices] / 2
