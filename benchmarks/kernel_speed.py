"""Speed of the exact 25-qubit Gram matrix, compared with quimb and Qiskit Aer."""

import resource
from itertools import combinations

import numpy as np
from common import measure_median_seconds, print_metric, time_call

import aml
from aml.quantum.circuits import build_inversion_test

ROW_COUNT, PEER_ROW_COUNT = 2000, 12
rng = np.random.default_rng(2027)
angles = rng.uniform(0, 0.4, (ROW_COUNT, 150))
entry_count, pairs = ROW_COUNT * (ROW_COUNT - 1) // 2, list(combinations(range(PEER_ROW_COUNT), 2))
peters = aml.make_feature_map(inputs=150)


def time_quimb_entry(expected):
    """Each state is prepared once, and its cost is amortised over its entries, as in aml."""
    import quimb.tensor as qtn

    def prepare_state(row):
        circuit, source = qtn.CircuitMPS(25), aml.qiskit_circuit(peters, row)
        for gate in source.data:
            qubits = [source.find_bit(qubit).index for qubit in gate.qubits]
            circuit.apply_gate(gate.name.upper(), *gate.params, *qubits)
        return circuit.psi

    prepare_state(angles[0])
    preparation_seconds, states = time_call(
        lambda: [prepare_state(row) for row in angles[:PEER_ROW_COUNT]]
    )

    def compute_overlaps():
        return [abs(states[i].overlap(states[j])) ** 2 for i, j in pairs]

    np.testing.assert_allclose(compute_overlaps(), expected, atol=1e-7)
    return (
        measure_median_seconds(compute_overlaps) / len(pairs)
        + preparation_seconds / PEER_ROW_COUNT * ROW_COUNT / entry_count
    )


def time_aer_entry(expected):
    """Only the simulation is timed, not circuit construction."""
    from qiskit_aer import AerSimulator

    simulator = AerSimulator(method="matrix_product_state", max_parallel_experiments=0)
    circuits = [build_inversion_test(peters, angles[i], angles[j]) for i, j in pairs]
    for circuit in circuits:
        circuit.save_amplitudes_squared([0], label="zeros")

    def run_circuits():
        result = simulator.run(circuits, shots=1).result()
        return [result.data(index)["zeros"][0] for index in range(len(pairs))]

    np.testing.assert_allclose(run_circuits(), expected, atol=1e-7)
    return measure_median_seconds(run_circuits) / len(pairs)


if __name__ == "__main__":
    aml_seconds = measure_median_seconds(lambda: aml.fidelity_matrix(angles), 9) / entry_count
    print_metric("Peters, 25 qubits, 2,000 rows: aml (µs an entry)", 1e6 * aml_seconds)
    print_metric(
        "Peak memory (GB)",
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        1,
        at_most=True,
    )
    expected = aml.fidelity_matrix(angles[:PEER_ROW_COUNT])[np.triu_indices(PEER_ROW_COUNT, 1)]
    peer_seconds = {"quimb": time_quimb_entry(expected), "Aer MPS": time_aer_entry(expected)}
    for name, seconds in peer_seconds.items():
        print_metric(f"{name} (µs an entry)", 1e6 * seconds)
    print_metric("Speed-up over the faster peer", min(peer_seconds.values()) / aml_seconds, 10_000)
