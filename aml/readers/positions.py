"""Match scans to sites by stage position."""

import re

import numpy as np
import scipy

from aml.core.arrays import Floats
from aml.readers.parsed_scan import ParsedScan, split_position

_MAX_DISTANCE_PITCHES = 0.25  # in site spacings; a larger offset may be a one-row shift


def get_stage_positions(scans: list[ParsedScan]) -> Floats | None:
    """Return N×2 positions from the scans' metadata or else their names, with NaN if absent.

    Returns None unless most scans have a position and the positions differ.
    """
    recorded = (scan.scan.position for scan in scans)
    named = (split_position(scan.name)[1] for scan in scans)
    for source in (recorded, named):
        positions = np.array([position or (np.nan, np.nan) for position in source], dtype=float)
        finite_positions = positions[np.isfinite(positions).all(axis=1)]
        if 2 * len(finite_positions) > len(scans) and np.ptp(finite_positions, axis=0).any():
            return positions
    return None


def parse_trailing_pairs(scans: list[ParsedScan]) -> Floats | None:
    """Parse the two integers that end every name, as in `film_-5_10`: x and y, or grid indices."""
    pairs = [re.search(r"(?:^|[_ ])(-?\d+)[_ ,](-?\d+)$", scan.name) for scan in scans]
    return np.array([pair.groups() for pair in pairs if pair], float) if all(pairs) else None


def find_scans_by_site(positions: Floats, coordinates: Floats) -> dict[int, list[int]]:
    """Return the indices of all scans at each site's nearest position, if within tolerance."""
    distinct = np.unique(coordinates, axis=0)
    pitch = scipy.spatial.KDTree(distinct).query(coordinates, [2])[0][:, 0]
    finite_indices = np.flatnonzero(np.isfinite(positions).all(axis=1))
    unique_positions, position_indices = np.unique(
        positions[finite_indices], axis=0, return_inverse=True
    )
    indices_by_position: dict[int, list[int]] = {}
    for scan_index, position_index in zip(
        finite_indices.tolist(), position_indices.tolist(), strict=True
    ):
        indices_by_position.setdefault(position_index, []).append(scan_index)
    distances, nearest = scipy.spatial.KDTree(unique_positions).query(coordinates)
    return {
        int(site): indices_by_position[nearest[site]]
        for site in np.flatnonzero(distances <= _MAX_DISTANCE_PITCHES * pitch)
    }


def find_nearest_sites(positions: Floats, coordinates: Floats) -> list[int | None]:
    """Return the row nearest to each position, or None if it is ambiguous or out of tolerance."""
    distances, nearest = scipy.spatial.KDTree(coordinates).query(np.nan_to_num(positions), [1])
    pitch = scipy.spatial.KDTree(coordinates).query(coordinates[nearest[:, 0]], [2])[0][:, 0]
    is_near = (distances[:, 0] < _MAX_DISTANCE_PITCHES * pitch) & np.isfinite(positions).all(axis=1)
    return [int(site) if near else None for site, near in zip(nearest[:, 0], is_near, strict=True)]


def align_positions(positions: Floats, coordinates: Floats) -> Floats:
    """Shift and scale to the mean and variance of `coordinates`, for another origin or unit."""
    centred = positions - np.nanmean(positions, axis=0)
    scale = np.sqrt(coordinates.var(axis=0).sum() / np.nanvar(positions, axis=0).sum())
    return centred * scale + coordinates.mean(axis=0)


def format_extent(positions: Floats) -> str:
    low, high = np.nanmin(positions, axis=0), np.nanmax(positions, axis=0)
    return f"x {low[0]:g} to {high[0]:g}, y {low[1]:g} to {high[1]:g}"
