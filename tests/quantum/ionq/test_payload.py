import json

import numpy as np
import pytest
from ionq_stand_in import simulate_circuit

import aml
from aml.quantum.circuits import build_inversion_test
from aml.quantum.ionq import payload


@pytest.mark.slow
@pytest.mark.parametrize("name", ["peters", "zz", "product", "hea"])
def test_the_wire_circuit_has_the_exact_fidelity(name):
    circuit = aml.make_feature_map(name, qubits=5, bandwidth=0.1)
    x = np.random.default_rng(1).random((2, circuit.inputs))
    gates = payload.serialise_circuit("", build_inversion_test(circuit, *x)).gates
    assert simulate_circuit(gates, 5)[0] == pytest.approx(aml.FidelityKernel(circuit)(*x), abs=1e-9)


@pytest.mark.slow
def test_gate_counts_and_batch_size_limits():
    circuit = payload.serialise_circuit(
        "", build_inversion_test(aml.make_feature_map(), *np.random.default_rng(2).random((2, 150)))
    )
    assert circuit.gate_counts == (175, 96)
    batches = list(payload.split_into_batches([circuit] * 1200, payload.MAX_JOB_CIRCUITS))
    assert (len(batches), sum(map(len, batches))) == (3, 1200)
    assert len(batches[0]) * len(circuit.gates) <= 150_000
    assert len(json.dumps(payload.build_job_body("t", batches[0], "simulator", 25, 1))) < 10_000_000
