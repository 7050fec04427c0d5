"""Speed of the ZZ Gram matrix, compared with Qiskit Machine Learning."""

from itertools import combinations

import numpy as np
from common import measure_median_seconds, print_metric, time_call
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit_machine_learning.kernels import FidelityStatevectorKernel

import aml

ROW_COUNT, QUBIT_COUNT = 500, 12


def build_peer_kernel():
    phi, circuit = ParameterVector("x", QUBIT_COUNT), QuantumCircuit(QUBIT_COUNT)
    for _ in range(2):
        circuit.h(range(QUBIT_COUNT))
        for qubit in range(QUBIT_COUNT):
            circuit.rz(2 * np.pi * phi[qubit], qubit)
        for j, k in combinations(range(QUBIT_COUNT), 2):
            circuit.rzz(2 * np.pi**2 * (1 - phi[j]) * (1 - phi[k]), j, k)
    return FidelityStatevectorKernel(feature_map=circuit, enforce_psd=False)


if __name__ == "__main__":
    x, kernel = (
        np.random.default_rng(2027).uniform(0, 0.1, (ROW_COUNT, QUBIT_COUNT)),
        build_peer_kernel(),
    )
    peer_seconds, peer_gram = time_call(lambda: kernel.evaluate(x))
    np.testing.assert_allclose(aml.fidelity_matrix(x, feature_map="zz"), peer_gram, atol=1e-8)
    seconds = measure_median_seconds(lambda: aml.fidelity_matrix(x, feature_map="zz"))
    print_metric("ZZ, 12 qubits, 500 rows: aml (s)", seconds)
    print_metric("FidelityStatevectorKernel (s)", peer_seconds)
    print_metric("Speed-up", peer_seconds / seconds, 5)
