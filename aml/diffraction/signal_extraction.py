"""Background subtraction, adaptive smoothing and peak detection for one scan."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy  # `scipy.signal` loads on first use, because it imports all of `scipy.stats`
from scipy.ndimage import gaussian_filter1d, grey_opening, uniform_filter1d

from aml.core.arrays import Bools, Floats
from aml.diffraction.masks import detect_saturation, find_true_runs, mask_gaps_and_spikes
from aml.diffraction.noise import compute_smoothing_noise_factor, estimate_local_noise
from aml.diffraction.padding import extrapolate_ends
from aml.diffraction.peak_matching import MASKED_NOISE, find_window_maxima

# The maximum Bragg peak width, as Δq/q: 3.5° at 2θ = 44°, or a grain size of about 2.5 nm. Wider
# features, such as the halo of a glass or of the stage, count as background.
_MAX_RELATIVE_PEAK_WIDTH = 0.08
# Longer scans are downsampled by averaging, which leaves five points on a 0.05° peak.
MAX_SIGNAL_POINTS = 8_000
_MIN_PEAK_SIGMAS = 5  # white noise exceeds this in about one scan of a thousand
# A fraction of the tallest peak. Smoothed or simulated scans have no noise to set a threshold.
_MIN_RELATIVE_HEIGHT = 0.01
_SUFFICIENT_SNR = 100  # of the tallest peak; beyond this, smoothing only costs resolution
_MAX_PEAK_COUNT = 60  # peak matching uses one bit for each peak in a 64-bit word
_MIN_RELATIVE_PROMINENCE = 0.1  # prominence over height, for a peak on the flank of a taller one
# The FWHM of a halo's residual after a morphological opening, over the maximum peak width.
_HALO_RESIDUAL_WIDTH_RATIO = 0.55
_MIN_SNR_GAIN = 1.1  # a smaller gain means that the filter is as wide as the peak
_OPENING_BIAS_SIGMAS = 1.3  # an opening lies this far below the mean of the noise
_QUANTIZATION_FRACTION = 1e-6  # of the maximum value; lower peaks are rounding errors in the file
_MIN_BACKGROUND_SIGMAS = 2  # the residual of a subtracted background is below this
# The opening's window over the σ of the preceding blur, which reduces noise but is too narrow to
# raise the opening.
_WINDOW_TO_BLUR_RATIO = 25
_MIN_WINDOW_POINTS = 5  # a narrower opening treats a coarse scan's peaks as background
_MAX_WINDOW_FRACTION = 0.9  # of the scan length, so that a short scan's background can slope
# Candidate Gaussian σ values, starting at the smallest that reduces noise.
_SMOOTHING_SIGMAS_POINTS = 0.7 * 2.0 ** np.arange(6)
_MAX_SMOOTHING_FRACTION = 0.01  # of the scan length; a wider filter merges adjacent peaks
_GAP_MARGIN_POINTS = 3  # a local maximum this close to a gap's interior may not be the true one


@dataclass(frozen=True, eq=False)
class Signal:
    """A background-subtracted, smoothed scan, in the scan's own units.

    `noise` is the standard deviation of `values` at each point, and `raw_noise` is the median
    standard deviation before smoothing. `is_valid` is false at masked points, and `is_included` is
    false in excluded ranges. `saturated_positions` are the axis values at which the detector
    saturated.
    """

    axis: Floats
    values: Floats
    noise: Floats
    is_valid: Bools
    is_included: Bools
    raw_noise: float
    saturated_positions: Floats = field(default_factory=lambda: np.zeros(0))

    @cached_property
    def peaks(self) -> Floats:
        """Rows of position, height and FWHM, by descending height, without the negligible peaks."""
        heights = self.all_peaks[:, 1]
        return self.all_peaks[heights > _MIN_RELATIVE_HEIGHT * heights.max(initial=0)]

    @cached_property
    def all_peaks(self) -> Floats:
        """Rows of position, height and FWHM, with no threshold relative to the tallest peak."""
        thresholds = np.maximum(
            _MIN_PEAK_SIGMAS * self.noise, _QUANTIZATION_FRACTION * self.values.max()
        )
        peak_indices, properties = scipy.signal.find_peaks(
            self.values, height=thresholds, prominence=thresholds, width=0
        )
        prominences = properties["prominences"]
        half_height_indices = properties["left_ips"], properties["right_ips"]
        # On a tall peak, a local maximum of low relative prominence is Poisson noise.
        is_peak = prominences > _MIN_RELATIVE_PROMINENCE * self.values[peak_indices]
        # Reject maxima next to an excluded range: they are the tails of an excluded peak.
        excluded_counts = np.cumsum(~self.is_included)
        window_offsets = np.outer([-2, 2], half_height_indices[1] - half_height_indices[0] + 1)
        window_ends = (peak_indices + window_offsets).clip(0, len(excluded_counts) - 1).astype(int)
        is_peak &= excluded_counts[window_ends[0]] == excluded_counts[window_ends[1]]
        # Reject maxima next to a detector gap, where position and height are unknown.
        is_masked = ~self.is_valid & self.is_included
        # A gap has at least three masked points, which distinguishes it from a spike.
        gap_indices = np.flatnonzero(is_masked[:-2] & is_masked[1:-1] & is_masked[2:]) + 1
        gap_distances = np.abs(peak_indices[:, None] - gap_indices).min(
            axis=1, initial=len(is_masked)
        )
        is_peak &= gap_distances > _GAP_MARGIN_POINTS
        peak_indices, indices = peak_indices[is_peak], np.arange(len(self.axis))
        left, right = (
            np.interp(edge_indices[is_peak], indices, self.axis)
            for edge_indices in half_height_indices
        )
        left_values, peak_values, right_values = (
            self.values[peak_indices + step] for step in (-1, 0, 1)
        )
        vertex_offsets = (left_values - right_values) / (
            2 * np.minimum(left_values - 2 * peak_values + right_values, -1e-300)
        )
        positions = np.interp(peak_indices + vertex_offsets, indices, self.axis)
        peaks = np.column_stack([positions, peak_values, right - left])[np.argsort(-peak_values)]
        # Reject the residual of a halo, which is nearly as wide as the opening's window.
        axis_midpoint = abs(self.axis[0] + self.axis[-1]) / 2
        max_width = _HALO_RESIDUAL_WIDTH_RATIO * _MAX_RELATIVE_PEAK_WIDTH * axis_midpoint
        return peaks[peaks[:, 2] < max_width][:_MAX_PEAK_COUNT]

    @cached_property
    def max_height(self) -> float:
        """The height of the tallest peak, or the detection threshold if there is no peak."""
        return self.peaks[0, 1] if len(self.peaks) else _MIN_PEAK_SIGMAS * self.noise.max() or 1.0

    @cached_property
    def normalized(self) -> Floats:
        """Rows of axis, values and noise, scaled so that the tallest peak has height 1.

        Masked points get a very large noise, so that they are no evidence that a peak is absent.
        """
        noise = np.where(self.is_valid, self.noise / self.max_height, MASKED_NOISE)
        return np.array([self.axis, self.values / self.max_height, noise])

    def get_heights_near(self, positions: Floats, widths: Floats) -> Floats:
        """Return the maximum normalized value within half of `widths` of each of `positions`."""
        return find_window_maxima(self.normalized, np.array([positions, widths / 2]))


def extract_signal(axis: Floats, intensity: Floats, is_included: Bools) -> Signal:
    """Subtract the background from `intensity`, and smooth the result.

    `is_included` is false in the excluded ranges. Gaps and spikes are interpolated.
    """
    values = mask_gaps_and_spikes(np.where(is_included, intensity, np.nan))
    is_valid = ~np.isnan(values)
    if is_valid.sum() < 2:
        return Signal(axis, np.zeros(len(axis)), np.ones(len(axis)), is_valid, is_included, 1.0)
    saturated_positions = axis[detect_saturation(values)]
    noise = np.interp(axis, axis[is_valid], estimate_local_noise(values[is_valid]))
    values = _interpolate_masked(axis, values, is_valid)
    if (bin_size := -(-len(axis) // MAX_SIGNAL_POINTS)) > 1:
        axis, values, noise, valid_fraction, included_fraction = (
            row[: len(row) // bin_size * bin_size].reshape(-1, bin_size).mean(axis=1)
            for row in (axis, values, noise / np.sqrt(bin_size), is_valid, is_included)
        )
        is_valid, is_included = valid_fraction > 0.5, included_fraction > 0.5
    net_values = _subtract_background(axis, values, noise, is_included)
    background = (values - net_values)[is_included]
    # If the scan still has its background, that sets a lower bound on the Poisson noise.
    if (median_background := np.median(background)) > _MIN_BACKGROUND_SIGMAS * np.median(noise):
        poisson_noise = np.median(noise) * np.sqrt(background.clip(0) / median_background)
        noise[is_included] = np.maximum(noise[is_included], poisson_noise)
    smoothed, noise_factor = _smooth_adaptively(net_values, noise)
    return Signal(
        axis,
        smoothed * is_included,
        noise * noise_factor,
        is_valid,
        is_included,
        float(np.median(noise)),
        saturated_positions,
    )


def _interpolate_masked(axis: Floats, values: Floats, is_valid: Bools) -> Floats:
    """Interpolate masked points between local means, which are less noisy than single points."""
    if is_valid.all():
        return values
    local_means = uniform_filter1d(values[is_valid], 3)
    return np.where(is_valid, values, np.interp(axis, axis[is_valid], local_means))


def _subtract_background(axis: Floats, values: Floats, noise: Floats, is_included: Bools) -> Floats:
    """Subtract a morphological opening, which holds all features wider than the widest peak.

    Each segment between excluded ranges is opened separately, so that the tail of an excluded peak,
    which rises towards the segment's end, counts as background.
    """
    low, high = axis[is_included][[0, -1]]
    window = _MAX_RELATIVE_PEAK_WIDTH * abs(low + high) / 2 / (high - low) * is_included.sum()
    max_window = max(_MIN_WINDOW_POINTS, _MAX_WINDOW_FRACTION * is_included.sum())
    # The window length is odd, so that it has a center point.
    window = int(np.clip(window, _MIN_WINDOW_POINTS, max_window)) | 1
    sigma_points = window / _WINDOW_TO_BLUR_RATIO
    net_values = np.zeros(len(values))
    for start, end in find_true_runs(is_included):
        segment = values[start:end]
        smoothed = np.pad(_blur_with_extrapolation(segment, sigma_points), window, mode="edge")
        opened = grey_opening(smoothed, window)
        background = np.minimum(uniform_filter1d(opened, window // 2), opened)
        net_values[start:end] = segment - background[window:-window]
    return np.where(
        is_included,
        net_values - _OPENING_BIAS_SIGMAS * compute_smoothing_noise_factor(sigma_points) * noise,
        0.0,
    )


def _blur_with_extrapolation(values: Floats, sigma_points: float) -> Floats:
    """Apply a Gaussian filter that preserves the slope at each end, by linear extrapolation."""
    pad_width = int(4 * sigma_points) + 2
    if len(values) < pad_width:
        return np.full(len(values), values.mean())
    return gaussian_filter1d(extrapolate_ends(values, pad_width), sigma_points)[
        pad_width:-pad_width
    ]


def _smooth_adaptively(values: Floats, noise: Floats) -> tuple[Floats, float]:
    """Return the minimally smoothed `values`, and the factor by which their noise was scaled.

    Smoothing raises the tallest peak's signal-to-noise ratio (SNR) until the filter is about as
    wide as the peak.
    """
    median_noise, best_snr = np.median(noise) or 1e-300, 0.0
    best = values, 1.0
    for sigma_points in _SMOOTHING_SIGMAS_POINTS:
        smoothed, noise_factor = (
            gaussian_filter1d(values, sigma_points),
            compute_smoothing_noise_factor(sigma_points),
        )
        snr = smoothed.max() / (median_noise * noise_factor)
        if snr < _MIN_SNR_GAIN * best_snr and best_snr > _MIN_PEAK_SIGMAS:
            break
        best, best_snr = (smoothed, noise_factor), snr
        if snr > _SUFFICIENT_SNR or sigma_points > _MAX_SMOOTHING_FRACTION * len(values):
            break
    return best
