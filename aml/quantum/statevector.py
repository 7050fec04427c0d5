"""Batched dense statevectors, for circuits that cannot be simulated efficiently as chains."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from aml.core.arrays import Bools, Complexes, Floats, Ints
from aml.core.compilation import compile_function
from aml.quantum.feature_maps import FeatureMap
from aml.quantum.gates import PAULI, compute_half_angles
from aml.quantum.threads import run_in_threads


def build_amplitudes(feature_map: FeatureMap, angles: Floats) -> Complexes:
    """Return N×2ⁿ amplitudes, with qubit 0 as the least significant bit."""
    states = np.zeros((len(angles), 2**feature_map.qubits), dtype=np.complex128)
    states[:, 0] = 1
    half_angles_table = compute_half_angles(feature_map.gates, angles)
    table = _build_gate_table(feature_map)
    run_in_threads(
        lambda thread_index, thread_count: _apply_gates(
            states, half_angles_table, *table, thread_index, thread_count
        ),
        8 * states.size * half_angles_table.shape[1],
    )
    return states


@cache
def _build_gate_table(feature_map: FeatureMap) -> tuple[Complexes, Ints, Bools]:
    """Return each gate's two matrices, its qubit bit masks (0 if unused) and if it is diagonal."""
    gates = feature_map.gates
    matrices = np.zeros((len(gates), 2, 4, 4), dtype=np.complex128)
    masks = np.zeros((len(gates), 2), dtype=np.int64)
    for index, gate in enumerate(gates):
        size = 2 ** len(gate.qubits)
        matrices[index, :, :size, :size] = gate.get_matrices()
        masks[index, : len(gate.qubits)] = [1 << qubit for qubit in gate.qubits[::-1]]
    return matrices, masks, np.asarray(~(matrices * (1 - np.eye(4))).any(axis=(1, 2, 3)))


@compile_function(fastmath=True)
def _apply_gates(
    states: Complexes,
    half_angles_table: Floats,
    matrices: Complexes,
    masks: Ints,
    is_diagonal: Bools,
    thread_index: int,
    thread_count: int,
) -> None:
    for row in range(thread_index, len(states), thread_count):
        state = states[row]
        for gate in range(len(masks)):
            half_angle = half_angles_table[row, gate]
            m = np.cos(half_angle) * matrices[gate, 0] + np.sin(half_angle) * matrices[gate, 1]
            low_mask, high_mask = masks[gate]
            if is_diagonal[gate]:
                for i in range(len(state)):
                    k = (i & low_mask != 0) + 2 * (i & high_mask != 0)
                    state[i] *= m[k, k]
                continue
            for i in range(len(state)):
                if i & (low_mask | high_mask):
                    continue
                a, b = state[i], state[i + low_mask]
                if high_mask == 0:
                    state[i], state[i + low_mask] = (
                        m[0, 0] * a + m[0, 1] * b,
                        m[1, 0] * a + m[1, 1] * b,
                    )
                    continue
                c, d = state[i + high_mask], state[i + high_mask + low_mask]
                for k, j in enumerate((i, i + low_mask, i + high_mask, i + high_mask + low_mask)):
                    state[j] = m[k, 0] * a + m[k, 1] * b + m[k, 2] * c + m[k, 3] * d


@dataclass(frozen=True)
class DenseStates:
    amplitudes: Complexes
    qubits: int

    def compute_gram(self, other: DenseStates | None = None) -> Floats:
        squared = np.abs(self.amplitudes.conj() @ (other or self).amplitudes.T) ** 2
        return (squared + squared.T) / 2 if other is None else squared

    def compute_paired_fidelities(self, other: DenseStates) -> Floats:
        return np.abs(np.einsum("ni,ni->n", self.amplitudes.conj(), other.amplitudes)) ** 2

    def compute_bloch_vectors(self) -> Floats:
        density_matrices = []
        for qubit in range(self.qubits):
            split = self.amplitudes.reshape(len(self.amplitudes), -1, 2, 2**qubit)
            density_matrices.append(np.einsum("naib,najb->nij", split, split.conj()))
        return np.einsum("qnij,sji->nqs", np.array(density_matrices), PAULI).real
