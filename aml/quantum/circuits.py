"""A feature map as a Qiskit circuit."""

from itertools import takewhile

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit

from aml.core.arrays import to_finite_array
from aml.core.errors import InputError
from aml.quantum.feature_maps import FeatureMap


def qiskit_circuit(feature_map: FeatureMap, x: ArrayLike) -> QuantumCircuit:
    """Return the circuit U(x) that prepares the state of the input row `x`."""
    row = to_finite_array(x, "row of inputs", 1)
    if len(row) != feature_map.inputs:
        raise InputError(f"The feature map takes {feature_map.inputs} inputs, not {len(row)}.")
    angles = feature_map.compute_angles(row[np.newaxis])[0]
    circuit = QuantumCircuit(feature_map.qubits)
    for gate in feature_map.gates:
        angle = gate.angle if gate.angle_index is None else angles[gate.angle_index]
        getattr(circuit, gate.name)(*([] if angle is None else [angle]), *gate.qubits)
    return circuit


def build_inversion_test(feature_map: FeatureMap, x: ArrayLike, y: ArrayLike) -> QuantumCircuit:
    """Return U†(y)·U(x), whose probability of measuring all zeros is the fidelity."""
    first, second = qiskit_circuit(feature_map, x), qiskit_circuit(feature_map, y)
    for _ in takewhile(lambda gate: gate.angle_index is None, reversed(feature_map.gates)):
        del first.data[-1], second.data[-1]  # trailing fixed gates cancel with their inverses
    return first.compose(second.inverse())
