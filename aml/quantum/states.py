"""Prepare a feature map's exact states, as chains or as statevectors, whichever is faster."""

from decimal import Decimal
from typing import Protocol, Self

import numpy as np

from aml.core import limits
from aml.core.arrays import Complexes, Floats
from aml.core.errors import InputError, TooLargeError
from aml.quantum import matrix_product_states, statevector
from aml.quantum.contraction import LANE_COUNT
from aml.quantum.feature_maps import FeatureMap

_COMPLEX_BYTES = 16  # bytes
_CHAIN_COPY_COUNT, _DENSE_COPY_COUNT = 3, 2  # working copies, during construction and comparison
_MAX_CACHE_BYTES = 2**28  # states that need more memory are rebuilt at every step instead of cached


class States(Protocol):
    def compute_gram(self, other: Self | None = None) -> Floats:
        """Return the fidelity of each state with each state of `other`, by default `self`."""

    def compute_paired_fidelities(self, other: Self) -> Floats:
        """Return the fidelity of each state with the state at the same index of `other`."""

    def compute_bloch_vectors(self) -> Floats:
        """Return ⟨X⟩, ⟨Y⟩ and ⟨Z⟩ of each qubit, shaped N×qubits×3."""


def uses_chain(feature_map: FeatureMap) -> bool:
    """Return whether an overlap needs fewer multiplications as a chain than as a statevector.

    A chain needs 8·bond³ for each block, and a statevector of n qubits needs 2ⁿ.
    """
    if (chain_plan := matrix_product_states.plan_chain(feature_map)) is None:
        return False
    return (
        chain_plan.bond_dimension <= 2
        or 8 * len(chain_plan.block_angle_indices) * chain_plan.bond_dimension**3
        < 2**feature_map.qubits
    )


def estimate_state_bytes(feature_map: FeatureMap, state_count: int) -> int:
    """Return the bytes that `state_count` states need, including their working copies."""
    if uses_chain(feature_map) and (chain_plan := matrix_product_states.plan_chain(feature_map)):
        # A block is bond × 4 × bond.
        values_per_state = len(chain_plan.block_angle_indices) * 4 * chain_plan.bond_dimension**2
        return _CHAIN_COPY_COUNT * _COMPLEX_BYTES * max(state_count, LANE_COUNT) * values_per_state
    return int(_DENSE_COPY_COUNT * _COMPLEX_BYTES * state_count * 2**feature_map.qubits)


def check_state_memory(feature_map: FeatureMap, state_count: int) -> None:
    """Raise `TooLargeError` if `state_count` states would exceed the memory limit."""
    required_bytes = estimate_state_bytes(feature_map, state_count)
    if required_bytes > limits.MAX_STATE_BYTES:
        raise TooLargeError(
            f"{state_count:,} states of the {feature_map.name} map with {feature_map.qubits} "
            f"qubits and {feature_map.reps} layers would need "
            f"{Decimal(required_bytes) / 2**30:.3g} GB of memory; the limit is "
            f"{limits.MAX_STATE_BYTES // 2**30} GB. Use fewer qubits, layers or rows."
        )


def prepare_states(feature_map: FeatureMap, x: Floats) -> States:
    return _wrap_tensors(feature_map, _build_tensors(feature_map, x))


def _build_tensors(feature_map: FeatureMap, x: Floats) -> Complexes:
    if x.shape[1] != feature_map.inputs:
        raise InputError(f"The feature map takes {feature_map.inputs} inputs, not {x.shape[1]}.")
    check_state_memory(feature_map, len(x))
    build = (
        matrix_product_states.build_blocks
        if uses_chain(feature_map)
        else statevector.build_amplitudes
    )
    return build(feature_map, feature_map.compute_angles(x))


def _wrap_tensors(feature_map: FeatureMap, tensors: Complexes) -> States:
    if uses_chain(feature_map):
        return matrix_product_states.ChainStates(tensors, feature_map.qubits)
    return statevector.DenseStates(tensors, feature_map.qubits)


def compute_exact_fidelities(feature_map: FeatureMap, x: Floats, y: Floats | None = None) -> Floats:
    other = None if y is None else prepare_states(feature_map, y)
    return prepare_states(feature_map, x).compute_gram(other).clip(0, 1)


class CachingExactBackend:
    """An exact back end for one run, which reuses the states of its previous call."""

    def __init__(self) -> None:
        self._cache: dict[tuple[FeatureMap, bytes], Complexes] = {}

    def compute_fidelities(
        self, feature_map: FeatureMap, x: Floats, y: Floats | None = None
    ) -> Floats:
        rows = x if y is None else np.vstack([x, y])
        if estimate_state_bytes(feature_map, len(rows)) > _MAX_CACHE_BYTES:
            return compute_exact_fidelities(feature_map, x, y)
        keys = [(feature_map, row.tobytes()) for row in rows]
        if missing_indices := [index for index, key in enumerate(keys) if key not in self._cache]:
            new_tensors = _build_tensors(feature_map, rows[missing_indices])
            self._cache.update(
                zip((keys[index] for index in missing_indices), new_tensors, strict=True)
            )
        tensors = np.array([self._cache[key] for key in keys])
        self._cache = dict(zip(keys, tensors, strict=True))
        other = None if y is None else _wrap_tensors(feature_map, tensors[len(x) :])
        return _wrap_tensors(feature_map, tensors[: len(x)]).compute_gram(other).clip(0, 1)
