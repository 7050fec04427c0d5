"""Offline cost estimates for kernel entries, from list prices."""

from dataclasses import dataclass

import numpy as np

from aml.core.registry import get_backend_spec
from aml.quantum.circuits import build_inversion_test, qiskit_circuit
from aml.quantum.feature_maps import FeatureMap
from aml.quantum.ionq.payload import serialise_circuit

PRICE_LIST = "Forte's list prices on Azure, September 2025"
_DOLLARS_PER_GATE_SHOT = (0.0001645, 0.001121)  # one-qubit gates, two-qubit gates
_MIN_DOLLARS_PER_CIRCUIT = 25.79  # per circuit, without debiasing; a batch might share one minimum
FREE_ALTERNATIVE_NOTE = "The exact back end computes this same kernel, without noise, at no cost."


@dataclass(frozen=True)
class CostEstimate:
    circuits: int
    one_qubit_gates: int  # per circuit
    two_qubit_gates: int
    shots: int

    @property
    def dollars(self) -> float:
        dollars_per_shot = np.dot(
            (self.one_qubit_gates, self.two_qubit_gates), _DOLLARS_PER_GATE_SHOT
        )
        return self.circuits * max(float(dollars_per_shot) * self.shots, _MIN_DOLLARS_PER_CIRCUIT)

    def format_lines(self, backend: str) -> list[str]:
        price = f"${self.dollars:,.2f} at {PRICE_LIST}"
        is_paid = get_backend_spec(backend).is_hardware
        return [
            (
                f"Dry run: nothing is sent. At most {self.circuits:,} circuits of {self.shots:,}"
                " shots,"
            ),
            (
                f"each with {self.one_qubit_gates} one-qubit and {self.two_qubit_gates} two-qubit"
                " gates."
            ),
            f"Cost: {price}." if is_paid else f"Cost: $0 on {backend}; on hardware, {price}.",
            FREE_ALTERNATIVE_NOTE,
        ]


def estimate_cost(
    feature_map: FeatureMap, circuit_count: int, shots: int, *, state_preparation_only: bool = False
) -> CostEstimate:
    """Price inversion tests or, if `state_preparation_only`, circuits with no inverse half."""
    x, y = np.random.default_rng(0).random((2, feature_map.inputs))
    circuit = (
        qiskit_circuit(feature_map, x)
        if state_preparation_only
        else build_inversion_test(feature_map, x, y)
    )
    return CostEstimate(circuit_count, *serialise_circuit("", circuit).gate_counts, shots)
