"""Inversion tests in IonQ's wire format, and jobs within the service's limits."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from qiskit import QuantumCircuit
from qiskit.transpiler.passes import Optimize1qGatesDecomposition
from qiskit_ionq.helpers import qiskit_circ_to_ionq_circ

from aml.core.errors import TooLargeError

MAX_JOB_CIRCUITS, MAX_JOB_GATES, MAX_JOB_BYTES = 5_000, 150_000, 9_500_000  # per job
_CIRCUIT_OVERHEAD_BYTES = 100  # JSON bytes per circuit besides its gates, such as its name
_MERGE_PASS = Optimize1qGatesDecomposition(basis=["rz", "ry"])


@dataclass(frozen=True)
class WireCircuit:
    name: str
    gates: list[dict[str, Any]]

    @cached_property
    def gate_counts(self) -> tuple[int, int]:
        """The numbers of one-qubit and two-qubit gates."""
        two_qubit_count = sum(len(_get_qubits(gate)) == 2 for gate in self.gates)
        return len(self.gates) - two_qubit_count, two_qubit_count


def _get_qubits(gate: dict[str, Any]) -> list[int]:
    return [*gate["targets"], *gate.get("controls", ())]


def serialise_circuit(name: str, circuit: QuantumCircuit) -> WireCircuit:
    """Serialise `circuit`, merging consecutive one-qubit gates because every gate is billed.

    Two-qubit gates are unchanged: transpiling them would double their number.
    """
    gates = qiskit_circ_to_ionq_circ(_MERGE_PASS(circuit))[0]
    for _ in ("forward", "backward"):  # RZ has no effect on |0⟩ or just before measurement
        active_qubits: set[int] = set()
        kept_gates = []
        for gate in gates:
            if gate["gate"] != "rz" or active_qubits.issuperset(_get_qubits(gate)):
                kept_gates.append(gate)
                active_qubits.update(_get_qubits(gate))
        gates = kept_gates[::-1]
    return WireCircuit(name, gates)


def split_into_batches(
    circuits: list[WireCircuit], max_circuits: int
) -> Iterator[list[WireCircuit]]:
    batch: list[WireCircuit] = []
    batch_gate_count = batch_bytes = 0
    for circuit in circuits:
        gate_count, circuit_bytes = (
            len(circuit.gates),
            len(json.dumps(circuit.gates)) + _CIRCUIT_OVERHEAD_BYTES,
        )
        if gate_count > MAX_JOB_GATES or circuit_bytes > MAX_JOB_BYTES:
            raise TooLargeError(
                f"A circuit of {gate_count:,} gates and {circuit_bytes:,} bytes exceeds IonQ's"
                f" limit of {MAX_JOB_GATES:,} gates and {MAX_JOB_BYTES:,} bytes per job."
            )
        if (
            len(batch) == max_circuits
            or batch_gate_count + gate_count > MAX_JOB_GATES
            or batch_bytes + circuit_bytes > MAX_JOB_BYTES
        ):
            yield batch
            batch, batch_gate_count, batch_bytes = [], 0, 0
        batch.append(circuit)
        batch_gate_count, batch_bytes = batch_gate_count + gate_count, batch_bytes + circuit_bytes
    if batch:
        yield batch


def build_job_body(
    token: str, circuits: list[WireCircuit], target: str, qubit_count: int, shots: int
) -> dict[str, Any]:
    """Build the POST body. `target` is a machine, or `simulator[:noise-model]`."""
    machine, _, noise_model = target.partition(":")
    body = {
        "type": "ionq.multi-circuit.v1",
        "backend": machine,
        "shots": shots,
        "name": token,
        "metadata": {"aml_token": token},
        "input": {
            "gateset": "qis",
            "qubits": qubit_count,
            "circuits": [{"name": circuit.name, "circuit": circuit.gates} for circuit in circuits],
        },
        # By default, debiasing is enabled from 500 shots, and costs more than the estimate.
        "settings": {"error_mitigation": {"debiasing": False}},
    }
    return body | {"noise": {"model": noise_model or "aria-1"}} if machine == "simulator" else body
