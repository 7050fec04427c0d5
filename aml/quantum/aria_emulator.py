"""A local emulator of IonQ Aria's gate, readout and shot noise."""

import hashlib
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from aml.core.arrays import Floats
from aml.quantum.feature_maps import FeatureMap
from aml.quantum.states import compute_exact_fidelities

# Aria's published fidelities: of a gate, by its qubit count, and of one qubit's readout.
_GATE_FIDELITY = {1: 0.9995, 2: 0.996}
_READOUT_FIDELITY = 0.9961
# Those fidelities alone shrink a 25-qubit kernel entry by a factor of 0.50, but IonQ's 190 recorded
# entries shrink by 0.3435. This multiplier of every log-fidelity is fitted to that record.
_LOG_FIDELITY_SCALE = 1.563


def compute_success_probability(feature_map: FeatureMap) -> float:
    """Return the probability that an inversion test runs without an error."""
    circuit_log_fidelity = sum(
        np.log(_GATE_FIDELITY[len(gate.qubits)]) for gate in feature_map.gates
    )
    readout_log_fidelity = feature_map.qubits * np.log(_READOUT_FIDELITY)
    return float(np.exp(_LOG_FIDELITY_SCALE * (2 * circuit_log_fidelity + readout_log_fidelity)))


def compute_expected_fidelities(
    feature_map: FeatureMap, x: Floats, y: Floats | None = None
) -> Floats:
    """Return the mean over shots. A shot with an error reads all zeros with probability 2⁻ⁿ."""
    success_probability = compute_success_probability(feature_map)
    return (
        success_probability * compute_exact_fidelities(feature_map, x, y)
        + (1 - success_probability) * 0.5**feature_map.qubits
    )


@dataclass(frozen=True)
class AriaEmulator:
    """A noisy back end. An entry depends only on `seed` and its two rows, in either order."""

    shots: int
    seed: int

    def compute_fidelities(
        self, feature_map: FeatureMap, x: Floats, y: Floats | None = None
    ) -> Floats:
        probabilities = compute_expected_fidelities(feature_map, x, y)
        row_keys, column_keys = self._hash_rows(x), self._hash_rows(x if y is None else y)
        result = np.zeros_like(probabilities)
        for row, row_key in enumerate(row_keys):
            columns = slice(row + 1 if y is None else 0, None)
            quantiles = _hash_to_uniform(row_key + column_keys[columns])
            zero_counts = scipy.stats.binom.ppf(quantiles, self.shots, probabilities[row, columns])
            result[row, columns] = zero_counts / self.shots
        return result + result.T + np.eye(len(x)) if y is None else result

    def _hash_rows(self, rows: Floats) -> NDArray[np.uint64]:
        prefix = f"{self.seed}:".encode()
        rows = rows.round(9) + 0.0  # the last bits are platform-dependent
        digests = (hashlib.blake2b(prefix + row.tobytes(), digest_size=8).digest() for row in rows)
        return np.frombuffer(b"".join(digests), dtype="<u8")


def _hash_to_uniform(keys: NDArray[np.uint64]) -> Floats:
    """Map each key to a number in (0, 1) with the SplitMix64 finaliser."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return ((keys >> np.uint64(12)).astype(np.float64) + 0.5) / 2**52
