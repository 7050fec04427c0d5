"""Detect the invalid points of a scan: detector gaps, spikes and saturated plateaus."""

import numpy as np
from scipy.ndimage import median_filter

from aml.core.arrays import Bools, Floats, Ints
from aml.diffraction.noise import estimate_noise

_GAP_DEPTH_SIGMAS = 4  # noise does not reach zero from a level this many σ above it
_GAP_MARGIN_POINTS = 8  # on each side of a gap, used to estimate the local level
_FLOOR_QUANTILE = 0.05  # of the positive values; estimates the minimum of a scan without gaps
# A floor above this fraction of the median indicates a background that was not subtracted.
_BACKGROUND_FLOOR_FRACTION = 0.2
# Every point of a gap's margin exceeds this fraction of the margin's mean; a peak flank does not.
_MIN_MARGIN_FRACTION = 0.5
# A run of zeros with more expected counts than this is a gap: its Poisson probability is e⁻²⁰.
_GAP_EXPECTED_COUNTS = 20
_MAX_SPIKE_POINTS = 2  # a cosmic ray hits one or two pixels
_MIN_SPIKE_SIGMAS = 8  # above the local median
# Spike height over the rise of its neighbors. A peak that is two points wide reaches a ratio of 2.
_MIN_SPIKE_RISE_RATIO = 4
# In a shorter scan the step is as wide as a peak, so peaks are indistinguishable from spikes.
_MIN_DESPIKE_POINTS = 250
# More spikes than this, if they dominate the scan, are the peaks of a coarsely sampled scan.
_MAX_SPIKE_COUNT = 5
# Median spike height over the range of the rest of the scan. Resolved peaks give a lower ratio.
_COARSE_SCAN_HEIGHT_RATIO = 4
_MIN_PLATEAU_POINTS = 3  # consecutive values equal to the maximum, which noise rarely produces
_LOW_COUNT_THRESHOLD = 1000  # below this, ties are likely, so a plateau needs one more point
# The required drop within one plateau length of the plateau, as a fraction of the scan's range.
_MIN_PLATEAU_DROP_FRACTION = 0.05


def mask_invalid_points(intensity: Floats) -> Floats:
    """Return `intensity` with NaN at gaps, spikes and saturated points."""
    values = mask_gaps_and_spikes(intensity)
    return np.where(detect_saturation(values), np.nan, values)


def mask_gaps_and_spikes(intensity: Floats) -> Floats:
    """Return `intensity` with NaN at gaps and spikes. Saturated points stay as lower bounds."""
    values = np.where(_detect_gaps(intensity), np.nan, intensity)
    valid_indices = np.flatnonzero(~np.isnan(values))
    values[valid_indices[_detect_spikes(values[valid_indices])]] = np.nan
    return values


def detect_saturation(intensity: Floats) -> Bools:
    """Return a mask of plateaus with steep sides, which noise and rounded peaks do not produce."""
    if np.isnan(intensity).all():
        return np.zeros(len(intensity), dtype=bool)
    maximum, minimum = np.nanmax(intensity), np.nanmin(intensity)
    is_maximum = intensity == maximum
    start, end = max(find_true_runs(is_maximum), key=lambda run: run[1] - run[0])
    length = end - start
    is_low_count = maximum < _LOW_COUNT_THRESHOLD and maximum == round(maximum)
    if length < (_MIN_PLATEAU_POINTS + 1 if is_low_count else _MIN_PLATEAU_POINTS):
        return np.zeros(len(intensity), dtype=bool)
    neighborhood = intensity[max(start - length, 0) : end + length]
    return is_maximum & (
        maximum - np.nanmin(neighborhood) > _MIN_PLATEAU_DROP_FRACTION * (maximum - minimum)
    )


def find_true_runs(mask: Bools) -> Ints:
    """Return the start and exclusive end index of each run of true values in `mask`."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _detect_gaps(intensity: Floats) -> Bools:
    """Return a mask of non-finite values, and of abrupt drops to zero or below.

    A background-subtracted scan also contains zeros, but approaches them gradually.
    """
    is_gap, is_nonpositive = ~np.isfinite(intensity), intensity <= 0
    if not is_nonpositive.any() or (is_nonpositive | is_gap).all():
        return is_gap
    positive_values = intensity[~(is_nonpositive | is_gap)]
    noise = estimate_noise(positive_values)
    floor = np.quantile(positive_values, _FLOOR_QUANTILE)
    has_background = floor > _BACKGROUND_FLOOR_FRACTION * np.median(positive_values)
    if has_background and floor > _GAP_DEPTH_SIGMAS * noise:
        return is_gap | is_nonpositive
    runs = find_true_runs(is_nonpositive)
    # Poisson statistics apply only to integer counts.
    is_integer = (positive_values == positive_values.round()).all()
    median_counts = np.nanmedian(intensity) if is_integer else 0.0
    for start, end in runs[runs[:, 1] - runs[:, 0] > 2]:
        margins = (
            intensity[max(start - _GAP_MARGIN_POINTS, 0) : start],
            intensity[end : end + _GAP_MARGIN_POINTS],
        )
        is_abrupt = (
            margin.min() > max(_GAP_DEPTH_SIGMAS * noise, _MIN_MARGIN_FRACTION * margin.mean())
            for margin in margins
            if len(margin)
        )
        counts_per_point = min(
            median_counts, *(np.nansum(margin) / len(margin) for margin in margins if len(margin))
        )
        is_gap[start:end] |= (end - start) * counts_per_point > _GAP_EXPECTED_COUNTS
        # A constant, strongly negative run, such as -1000, is a detector's fill value.
        is_sentinel = intensity[start:end].max() < -2 * _GAP_DEPTH_SIGMAS * noise
        is_gap[start:end] |= all(is_abrupt) or (is_sentinel and np.ptp(intensity[start:end]) == 0)
    return is_gap


def _detect_spikes(values: Floats) -> Bools:
    """Return a mask of one- or two-point outliers whose neighbors do not rise towards them."""
    is_spike = np.zeros(len(values), dtype=bool)
    if len(values) < _MIN_DESPIKE_POINTS:
        return is_spike
    local_median = median_filter(values, 2 * _MAX_SPIKE_POINTS + 1, mode="mirror")
    excess, noise = values - local_median, estimate_noise(values)
    candidate_indices = np.flatnonzero(excess > _MIN_SPIKE_SIGMAS * noise)
    half_window = 2 * _MAX_SPIKE_POINTS
    windows = np.pad(local_median, half_window, mode="edge")[
        candidate_indices[:, None] + np.arange(2 * half_window + 1)
    ]
    rise = np.ptp(windows, axis=1) + noise
    # Poisson noise grows as the square root of the intensity, so it is larger on a peak.
    noise_scale = np.sqrt(
        np.maximum(local_median[candidate_indices] / (np.median(np.abs(values)) or np.inf), 1)
    )
    thresholds = np.maximum(_MIN_SPIKE_RISE_RATIO * rise, _MIN_SPIKE_SIGMAS * noise * noise_scale)
    is_spike[candidate_indices[excess[candidate_indices] > thresholds]] = True
    if is_spike.sum() > _MAX_SPIKE_COUNT and np.median(excess[is_spike]) > np.ptp(local_median) / 2:
        is_coarse = (
            np.ptp(local_median)
            < _MIN_SPIKE_SIGMAS * noise + np.median(excess[is_spike]) / _COARSE_SCAN_HEIGHT_RATIO
        )
        return is_spike & ~is_coarse
    return is_spike
