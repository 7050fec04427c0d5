import numpy as np
import pytest
from helpers import make_course_data
from qiskit import QuantumCircuit
from qiskit.circuit.library import iSwapGate
from qiskit.quantum_info import Pauli, Statevector

import aml
from aml.quantum import matrix_product_states
from aml.quantum.states import prepare_states


def compute_qiskit_fidelities(circuits):
    states = np.array([Statevector(circuit).data for circuit in circuits])
    return np.abs(states.conj() @ states.T) ** 2


def build_reference_peters_circuit(angles):
    qubit_count = len(angles) // 6
    circuit = QuantumCircuit(qubit_count)
    for layer, (first, second, third) in enumerate(angles.reshape(2, 3, qubit_count)):
        for left in [*range(0, qubit_count - 1, 2), *range(1, qubit_count - 1, 2)] * layer:
            circuit.append(iSwapGate().power(0.5), [left, left + 1])
        for qubit in range(qubit_count):
            circuit.h(qubit)
            circuit.rz(first[qubit], qubit)
            circuit.ry(second[qubit], qubit)
            circuit.rz(third[qubit], qubit)
    return circuit


@pytest.mark.slow
def test_exact_kernel_matches_reference_matrix(shared, paper_angles):
    expected = np.loadtxt(shared / "reference/peters-exact-20.csv", delimiter=",")
    np.testing.assert_allclose(aml.fidelity_matrix(paper_angles), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("qubits", [1, 2, 3, 4, 7, 8])
def test_peters_matches_qiskit_at_odd_and_even_sizes(rng, qubits):
    angles = rng.uniform(0, np.pi, (4, 6 * qubits))
    expected = compute_qiskit_fidelities(map(build_reference_peters_circuit, angles))
    np.testing.assert_allclose(aml.fidelity_matrix(angles), expected, rtol=0, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["peters", "zz", "product", "hea"])
@pytest.mark.parametrize(("qubits", "reps"), [(2, 1), (5, 2), (6, 3), (13, 2)])
def test_feature_map_matches_qiskit_statevector(rng, name, qubits, reps):
    circuit = aml.make_feature_map(name, qubits=qubits, reps=reps, bandwidth=0.4)
    x = rng.random((3, circuit.inputs))
    expected = compute_qiskit_fidelities(aml.qiskit_circuit(circuit, row) for row in x)
    state = Statevector(aml.qiskit_circuit(circuit, x[0]))
    bloch = [[state.expectation_value(Pauli(p), [q]).real for p in "XYZ"] for q in range(qubits)]
    representations = [prepare_states(circuit, x)]
    if name != "zz" and reps < 3:
        representations.append(
            matrix_product_states.ChainStates(
                matrix_product_states.build_blocks(circuit, circuit.compute_angles(x)), qubits
            )
        )
    for states in representations:
        np.testing.assert_allclose(states.compute_gram(), expected, rtol=0, atol=1e-9)
        np.testing.assert_allclose(states.compute_bloch_vectors()[0], bloch, atol=1e-9)


def test_zz_matches_course_reference_entries():
    gram = aml.fidelity_matrix(make_course_data()[0], feature_map="zz", reps=2, bandwidth=1.0)
    actual = gram[[0, 0, 1, 5, 23], [1, 2, 3, 17, 39]]
    expected = [0.057599079, 0.005100473, 0.028266909, 0.015034384, 0.044235998]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-8)


def test_product_map_matches_closed_form_at_200_qubits(rng):
    x = rng.random((5, 200))
    expected = np.prod(np.cos(0.1 * np.pi * (x[:, None] - x) / 2) ** 2, axis=2)
    np.testing.assert_allclose(
        aml.fidelity_matrix(x, feature_map="product", bandwidth=0.1), expected
    )
