"""Detect scans that contain no usable signal. NaN marks a masked point."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from aml.core.arrays import Bools, Floats, Ints
from aml.core.library import MIN_PATTERN_POINTS, Library, is_short_scan
from aml.core.progress import track_progress
from aml.diffraction.noise import compute_smoothing_noise_factor, estimate_noise

ScanFlag = Literal["dead", "saturated", "short", "check"]  # "check" is a beam check, not a fault

_MAX_CLIPPED_FRACTION = 0.25  # of the points; above it, the background is clipped too
_LEVEL_CAP_QUANTILE = 0.8  # substrate peaks cover fewer than the remaining points
_BEAM_ON_RATIO = 0.25  # of the typical level; air and substrate scatter this much under any film
_BEAM_LOST_RATIO = 0.02  # of the typical level; below it, a slope is the detector's own background
_MAX_DARK_COUNTS = 6  # per point; a counting detector records fewer with the shutter closed
_LEVEL_SAMPLE_SIZE = 25  # scans; enough for a stable median
_MIN_DARK_TEST_POINTS = 50  # fewer points cannot distinguish noise from peaks
_SPIKE_COUNT = 5  # highest points to filter, since cosmic rays occur without a beam too
_SMOOTHING_SIGMAS_POINTS = (2, 8, 32)  # from a sharp peak to an amorphous halo
_POINT_THRESHOLD_SIGMAS = 7  # noise does not reach it at any point
_SMOOTHED_THRESHOLD_SIGMAS = 5  # smoothed noise does not reach it at any point
# Standard deviation after the narrowest smoothing, relative to before. White noise gives 0.38.
_MAX_NOISE_STD_RATIO = 0.5
_MIN_PEAK_STD_RATIO = 0.8  # peaks are wider than a point, so even a faint film exceeds it


def flag_scan(
    intensity: Floats, typical_beam_level: float | None = None, axis: Floats | None = None
) -> ScanFlag | None:
    """Return the reason why the scan is unusable, or None.

    `typical_beam_level` is the median `estimate_beam_level` of the good scans so far, if any.
    A scan with no peak is good (amorphous) if the beam was on.
    If `axis` is None, the points are assumed to be
    evenly spaced.
    """
    finite = intensity[np.isfinite(intensity)]
    if len(finite) < min(MIN_PATTERN_POINTS, len(intensity)):
        return "dead"
    if is_short_scan(intensity, axis):
        return "short"
    if np.ptp(finite) == 0 or _is_dark(finite, typical_beam_level):
        return "dead"
    clipped_count = (finite == finite.max()).sum()
    return (
        "saturated"
        if clipped_count > max(_MAX_CLIPPED_FRACTION * len(finite), MIN_PATTERN_POINTS)
        else None
    )


def estimate_beam_level(intensity: Floats) -> float:
    """Return the mean intensity with peaks and spikes capped, or 0 if every point is masked."""
    finite = intensity[np.isfinite(intensity)]
    if not len(finite):
        return 0.0
    rank = round(_LEVEL_CAP_QUANTILE * (len(finite) - 1))
    return float(np.minimum(finite, np.partition(finite, rank)[rank]).mean())


def estimate_typical_level(scans: Sequence[Floats] | Floats) -> float | None:
    """Return the median `estimate_beam_level` of a sample of the unflagged `scans`, or None."""
    levels = []
    for index in np.random.default_rng(0).permutation(len(scans)):
        if flag_scan(scans[index]) is None:
            levels.append(estimate_beam_level(scans[index]))
        if len(levels) == _LEVEL_SAMPLE_SIZE:
            break
    return float(np.median(levels)) if levels else None


def _is_dark(intensity: Floats, typical_beam_level: float | None) -> bool:
    """Whether the level is too low for the beam to have been on, and the scan is only noise."""
    if len(intensity) < _MIN_DARK_TEST_POINTS:
        return False
    despiked = intensity.copy()
    spike_indices = np.argpartition(intensity, -_SPIKE_COUNT)[-_SPIKE_COUNT:]
    despiked[spike_indices] = median_filter(intensity, 3, mode="mirror")[spike_indices]
    level, std = estimate_beam_level(intensity), despiked.std()
    if typical_beam_level is not None and typical_beam_level > 0:
        is_beam_on = level >= _BEAM_ON_RATIO * typical_beam_level
        is_beam_lost = level < _BEAM_LOST_RATIO * typical_beam_level
    else:  # N counts have a standard deviation of √N, so this ratio is independent of the unit
        is_beam_on, is_beam_lost = level > np.sqrt(_MAX_DARK_COUNTS) * std, False
    if is_beam_on or std == 0:
        return not is_beam_on
    standardized = (despiked - despiked.mean()) / std
    smoothed = [
        gaussian_filter1d(standardized, scale, mode="wrap") for scale in _SMOOTHING_SIGMAS_POINTS
    ]
    std_ratio = smoothed[0].std()
    if is_beam_lost or std_ratio >= _MAX_NOISE_STD_RATIO:
        return bool(is_beam_lost and std_ratio < _MIN_PEAK_STD_RATIO)
    if despiked.max() <= _MAX_DARK_COUNTS and (despiked == despiked.round()).all():
        return True  # so few counts are too far from Gaussian for the tests below
    smoothed_z_scores = np.abs(smoothed).max(axis=1) / [
        *map(compute_smoothing_noise_factor, _SMOOTHING_SIGMAS_POINTS)
    ]
    return bool(
        standardized.max() <= _POINT_THRESHOLD_SIGMAS * estimate_noise(standardized)
        and smoothed_z_scores.max() < _SMOOTHED_THRESHOLD_SIGMAS
    )


_MAX_SAMPLE_SIZE = 100  # scans from across the library, for the typical beam level


def flag_sites(
    library: Library, sites: Ints, point_mask: Bools | slice = slice(None)
) -> dict[int, str]:
    """Return the flag of each of `sites` that has no good scan, using only `point_mask`."""
    flags = {int(site): "missing" for site in sites if library.is_unmeasured(site)}
    scanned = [int(site) for site in sites if site not in flags]
    sampled_sites = scanned[:: len(scanned) // _MAX_SAMPLE_SIZE + 1]
    level = estimate_typical_level([library.patterns[site][point_mask] for site in sampled_sites])
    axis = library.axis[point_mask]
    results = (
        (site, flag_scan(library.patterns[site][point_mask], level, axis))
        for site in track_progress(scanned, "Checking scans")
    )
    return dict(sorted((flags | {site: flag for site, flag in results if flag}).items()))
