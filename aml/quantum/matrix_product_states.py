"""Exact matrix product states (chains), for circuits whose gates act on adjacent qubits only.

Qubits are grouped into blocks (0), (1,2), (3,4), …, so the largest bonds of a brick-layer circuit
are internal to the blocks: the paper's map has bond dimension 2 at any size. No bond is truncated.
"""

from dataclasses import dataclass
from functools import cache, reduce
from itertools import groupby
from typing import NamedTuple

import numpy as np

from aml.core.arrays import Complexes, Floats
from aml.core.compilation import compile_function
from aml.quantum.contraction import compute_squared_overlaps
from aml.quantum.feature_maps import FeatureMap
from aml.quantum.gates import PAULI, Gate

_SINGULAR_VALUE_TOLERANCE = 1e-12  # a gate's smaller singular values count as zero


class _TwoQubitStep(NamedTuple):
    """Consecutive fixed gates on `left_qubit` and the next qubit, and how to split the result."""

    left_qubit: int
    matrix: Complexes  # out, out, in, in
    schmidt_factors: tuple[Complexes, Complexes]  # its operator-Schmidt form, each (rank, out, in)
    # The qubit whose tensor absorbs the pair; if None, `schmidt_factors` are applied.
    absorbing_qubit: int | None


class ChainPlan(NamedTuple):
    steps: list[Gate | _TwoQubitStep]
    bond_dimension: int
    block_angle_indices: list[list[int]]  # for each block, the angles that only it depends on


@cache
def plan_chain(feature_map: FeatureMap) -> ChainPlan | None:
    """Return the steps that build the map's states as chains.

    Return None if a two-qubit gate depends on the inputs or acts on non-adjacent qubits.
    """
    qubit_count = feature_map.qubits
    bond_dimensions = [1] * (qubit_count + 1)  # entry q is the bond to the left of qubit q
    qubit_angle_indices: list[list[int]] = [[] for _ in range(qubit_count)]
    steps: list[Gate | _TwoQubitStep] = []
    for qubits, group in groupby(feature_map.gates, key=lambda gate: gate.qubits):
        gates, left = list(group), qubits[0]
        angle_indices = [gate.angle_index for gate in gates if gate.angle_index is not None]
        if len(qubits) == 1:
            steps += gates
            qubit_angle_indices[left] += angle_indices
            continue
        if angle_indices or qubits[1] != left + 1:
            return None
        matrix = reduce(np.matmul, [gate.get_matrices()[0] for gate in gates[::-1]]).reshape(
            2, 2, 2, 2
        )
        u, singular_values, v = np.linalg.svd(matrix.transpose(0, 2, 1, 3).reshape(4, 4))
        rank = int((singular_values > _SINGULAR_VALUE_TOLERANCE).sum())
        factors = (u * singular_values).T[:rank].reshape(-1, 2, 2), v[:rank].reshape(-1, 2, 2)
        candidate_dimensions = {
            left + 1: 2 * bond_dimensions[left],
            left: 2 * bond_dimensions[left + 2],
            None: rank * bond_dimensions[left + 1],
        }
        absorbing_qubit = min(candidate_dimensions, key=candidate_dimensions.__getitem__)
        bond_dimensions[left + 1] = candidate_dimensions[absorbing_qubit]
        if absorbing_qubit is not None:
            other_qubit = 2 * left + 1 - absorbing_qubit
            qubit_angle_indices[absorbing_qubit] += qubit_angle_indices[other_qubit]
            qubit_angle_indices[other_qubit] = []
        steps.append(_TwoQubitStep(left, matrix, factors, absorbing_qubit))
    padded = [[], *qubit_angle_indices, []]
    return ChainPlan(
        steps,
        max(bond_dimensions[1::2]),
        [padded[qubit] + padded[qubit + 1] for qubit in range(0, qubit_count + 1, 2)],
    )


def build_blocks(feature_map: FeatureMap, angles: Floats) -> Complexes:
    """Return the zero-padded states for N rows of `angles`, shaped (N, blocks, bond, 4, bond)."""
    chain_plan = plan_chain(feature_map)
    assert chain_plan is not None
    row_count = len(angles)
    zero_state = np.zeros((1, 2, 1, row_count), dtype=np.complex128)  # left, qubit, right, row
    zero_state[0, 0, 0] = 1
    tensors = [zero_state] * feature_map.qubits
    cosines, sines = np.cos(angles.T / 2).copy(), np.sin(angles.T / 2).copy()
    zero_angle_terms = np.ones(row_count), np.zeros(row_count)
    for step in chain_plan.steps:
        if isinstance(step, _TwoQubitStep):
            tensors[step.left_qubit : step.left_qubit + 2] = _apply_two_qubit_step(
                step, *tensors[step.left_qubit : step.left_qubit + 2]
            )
            continue
        half_angle_terms = (
            zero_angle_terms
            if step.angle_index is None
            else (cosines[step.angle_index], sines[step.angle_index])
        )
        tensor = np.ascontiguousarray(tensors[step.qubits[0]], np.complex128)
        tensors[step.qubits[0]] = _apply_one_qubit_gate(
            tensor, *step.get_matrices(), *half_angle_terms
        )
    tensors = [zero_state, *tensors, zero_state]
    block_count, bond_dimension = len(chain_plan.block_angle_indices), chain_plan.bond_dimension
    shape = (row_count, block_count, bond_dimension, 4, bond_dimension)
    blocks = np.zeros(shape, dtype=np.complex128)
    for block in range(block_count):
        pair = _contract_pair(*tensors[2 * block : 2 * block + 2])
        left, right = pair.shape[0], pair.shape[3]
        blocks[:, block, :left, :, :right] = np.moveaxis(
            pair.reshape(left, 4, right, row_count), -1, 0
        )
    return blocks


@compile_function()
def _apply_one_qubit_gate(
    tensor: Complexes,
    cosine_matrix: Complexes,
    sine_matrix: Complexes,
    cosines: Floats,
    sines: Floats,
) -> Complexes:
    """Return `tensor` after the gate cos·`cosine_matrix` + sin·`sine_matrix`.

    It is compiled because a campaign step builds a single row, one gate at a time.
    """
    result = np.zeros_like(tensor)
    for left in range(tensor.shape[0]):
        for right in range(tensor.shape[2]):
            for output_bit in range(2):
                for input_bit in range(2):
                    for row in range(tensor.shape[3]):
                        gate = (
                            cosine_matrix[output_bit, input_bit] * cosines[row]
                            + sine_matrix[output_bit, input_bit] * sines[row]
                        )
                        result[left, output_bit, right, row] += (
                            gate * tensor[left, input_bit, right, row]
                        )
    return result


def _contract_pair(first: Complexes, second: Complexes) -> Complexes:
    return np.einsum("apbn,bqcn->apqcn", first, second)


def _apply_two_qubit_step(
    step: _TwoQubitStep, first: Complexes, second: Complexes
) -> list[Complexes]:
    left, right, row_count = first.shape[0], second.shape[2], first.shape[3]
    if step.absorbing_qubit is None:
        first = np.einsum("kpi,aibn->apbkn", step.schmidt_factors[0], first)
        second = np.einsum("kqj,bjcn->bkqcn", step.schmidt_factors[1], second)
    else:
        pair = step.matrix.reshape(4, 4) @ _contract_pair(first, second).reshape(left, 4, -1)
        left_absorbs = step.absorbing_qubit == step.left_qubit
        identity = np.eye(2 * (right if left_absorbs else left), dtype=np.complex128)
        identities = np.repeat(identity[..., None], row_count, axis=2)
        first, second = (pair, identities) if left_absorbs else (identities, pair)
    return [first.reshape(left, 2, -1, row_count), second.reshape(-1, 2, right, row_count)]


def compute_left_environments(bras: Complexes, kets: Complexes) -> list[Complexes]:
    """Return ⟨bra|ket⟩ contracted over the first 0, 1, 2, … blocks. Leading axes broadcast."""
    bond_dimension = bras.shape[-1]
    boundary = np.zeros((bond_dimension, bond_dimension), dtype=np.complex128)
    boundary[0, 0] = 1
    environments = [
        np.broadcast_to(
            boundary,
            (*np.broadcast_shapes(bras.shape, kets.shape)[:-4], bond_dimension, bond_dimension),
        )
    ]
    for block in range(bras.shape[-4]):
        bra, ket = bras[..., block, :, :, :], kets[..., block, :, :, :]
        partial_product = environments[-1] @ ket.reshape(*ket.shape[:-2], -1)
        partial_product = partial_product.reshape(*partial_product.shape[:-2], -1, bond_dimension)
        environments.append(
            bra.reshape(*bra.shape[:-3], -1, bond_dimension).conj().swapaxes(-1, -2)
            @ partial_product
        )
    return environments


def compute_environments(bras: Complexes, kets: Complexes) -> list[tuple[Complexes, Complexes]]:
    """Return, for each block, the contractions of all blocks to its left and to its right."""
    mirrored = (states[..., ::-1, :, :, :].swapaxes(-1, -3) for states in (bras, kets))
    return list(
        zip(
            compute_left_environments(bras, kets),
            compute_left_environments(*mirrored)[-2::-1],
            strict=False,
        )
    )


@dataclass(frozen=True)
class ChainStates:
    blocks: Complexes
    qubits: int

    def compute_gram(self, other: ChainStates | None = None) -> Floats:
        return compute_squared_overlaps(self.blocks, None if other is None else other.blocks)

    def compute_paired_fidelities(self, other: ChainStates) -> Floats:
        return np.abs(compute_left_environments(self.blocks, other.blocks)[-1][:, 0, 0]) ** 2

    def compute_bloch_vectors(self) -> Floats:
        density_matrices = []
        for index, (left, right) in enumerate(compute_environments(self.blocks, self.blocks)):
            block = self.blocks[:, index]
            ket = np.einsum("nac,ncqd,nbd->naqb", left, block, right, optimize=True)
            pair = np.einsum("naqb,napb->nqp", ket, block.conj()).reshape(-1, 2, 2, 2, 2)
            density_matrices += [np.einsum("nikjk->nij", pair), np.einsum("nkikj->nij", pair)]
        return np.einsum(
            "qnij,sji->nqs", np.array(density_matrices[1 : self.qubits + 1]), PAULI
        ).real
