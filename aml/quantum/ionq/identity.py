"""Stable circuit names, so that each circuit is billed once.

The least significant bits of an angle differ between machines and package versions, and can cross
any rounding boundary. A circuit is therefore named by the ids of its two states, and a row of
angles takes the id of the nearest stored row within a tolerance.
"""

import hashlib
from collections.abc import Iterator
from itertools import product

import numpy as np

from aml.core.arrays import Floats
from aml.quantum.feature_maps import FeatureMap
from aml.store.job_ledger import CIRCUIT_NAME_PREFIX
from aml.store.run_store import RunStore

# Radians. Far above rounding error, and far below the resolution of any feasible shot count.
_ANGLE_TOLERANCE_RADIANS = 1e-9

_FORMAT_1_DECIMALS = 10  # decimal places to which format 1 rounded the angles
_FORMAT_1_DRIFT_RADIANS = 1e-12  # radians that an angle may have moved since format 1 rounded it
_MAX_AMBIGUOUS_ANGLES = 12  # angles that are rounded both ways; each doubles the search


def assign_state_ids(store: RunStore, feature_map: FeatureMap, rows: Floats) -> list[int]:
    """Return the state id of each of `rows`, storing the rows that are new.

    A new row is stored even if it matches a known state. Otherwise a row at the limit of the
    tolerance could get a different id in a later call.
    """
    map_key = f"{feature_map.name} {feature_map.qubits} {feature_map.reps} {feature_map.inputs}"
    with store.transaction():
        stored_rows = store.read_circuit_angles(map_key)
        known_rows = [angles for _, angles in stored_rows]
        state_ids = {angles.tobytes(): state for state, angles in stored_rows}
        angle_rows = feature_map.compute_angles(rows)
        for angles in angle_rows:
            if angles.tobytes() in state_ids:
                continue
            matching_row = _find_matching_row(known_rows, angles)
            state = len(known_rows) if matching_row is None else state_ids[matching_row.tobytes()]
            store.write_circuit_angles(map_key, state, angles)
            known_rows.append(angles)
            state_ids[angles.tobytes()] = state
    return [state_ids[angles.tobytes()] for angles in angle_rows]


def _find_matching_row(known_rows: list[Floats], angles: Floats) -> Floats | None:
    if not known_rows:
        return None
    distances = np.abs(np.array(known_rows) - angles).max(axis=1)
    return known_rows[distances.argmin()] if distances.min() <= _ANGLE_TOLERANCE_RADIANS else None


def make_circuit_name(
    feature_map: FeatureMap, target: str, shots: int, state_ids: tuple[int, int]
) -> str:
    """Return a name that is symmetric in the two `state_ids`, as the fidelity is."""
    pair = f" {feature_map.inputs} {min(state_ids)} {max(state_ids)}"
    return CIRCUIT_NAME_PREFIX + _compute_digest(feature_map, target, shots, pair.encode())


def generate_format_1_names(
    feature_map: FeatureMap, target: str, shots: int, pair: Floats
) -> Iterator[str]:
    """Yield the possible format 1 names of `pair`, two rows of inputs, most probable first.

    Format 1 stored only a hash of the rounded angles, with the rows sorted by their bytes.
    """
    for rounded in _generate_roundings(feature_map.compute_angles(pair)):
        for ordered in (rounded, rounded[::-1]):
            yield _compute_digest(feature_map, target, shots, ordered.tobytes())


def _generate_roundings(angles: Floats) -> Iterator[Floats]:
    nearest, down, up = (
        (angles + drift).round(_FORMAT_1_DECIMALS) + 0.0  # the sum turns −0 into 0
        for drift in (0.0, -_FORMAT_1_DRIFT_RADIANS, _FORMAT_1_DRIFT_RADIANS)
    )
    yield from (nearest, down, up)
    alternative = np.where(nearest == down, up, down)
    ambiguous_indices = np.flatnonzero(alternative != nearest)
    boundary_distances = np.abs(angles - (down + up) / 2).flat[ambiguous_indices]
    ambiguous_indices = ambiguous_indices[boundary_distances.argsort()[:_MAX_AMBIGUOUS_ANGLES]]
    for choice in product(
        *((nearest.flat[index], alternative.flat[index]) for index in ambiguous_indices)
    ):
        rounded = nearest.copy()
        rounded.flat[ambiguous_indices] = choice
        yield rounded


def _compute_digest(feature_map: FeatureMap, target: str, shots: int, pair: bytes) -> str:
    circuit_key = f"{feature_map.name} {feature_map.qubits} {feature_map.reps} {target} {shots}"
    return hashlib.sha256(circuit_key.encode() + pair).hexdigest()[:32]
