"""Estimate a raw scan's noise and approximate peaks, as initial values for profile fitting.

A peak is a point of statistically significant negative curvature. A shoulder is therefore a peak,
and a valley or a long tail is not.
"""

from typing import NamedTuple

import numpy as np
import scipy  # `scipy.signal` loads on first use, because it imports all of `scipy.stats`
from scipy import ndimage

from aml.core.arrays import Bools, Floats
from aml.diffraction.masks import detect_saturation
from aml.diffraction.noise import estimate_baseline_noise, estimate_clipped_std
from aml.diffraction.padding import extrapolate_ends

DETECTION_SIGMAS = 5.0  # noise seldom reaches this, even in thousands of points at 12 scales
MIN_FIT_POINTS = 9  # a profile and its background have seven parameters
# The largest filter scale at which rebinning or smoothing may still affect the noise.
_MAX_NOISE_SCALE_POINTS = 8.0
# A peak that is 1.5 steps wide still raises an adjacent point to 0.29 of its height.
_MAX_SPIKE_NEIGHBOR_RATIO = 0.2
# A fraction of the largest axis value. It admits a glass halo; wider features are background.
_MAX_RELATIVE_WIDTH = 0.15
_AXIS_SMOOTHING_POINTS = 5  # σ for smoothing the axis step, because files round their angles
_FILTER_RADIUS_SIGMAS = 5  # a Gaussian's curvature is negligible beyond this
_FWHM_PER_SIGMA = 2.355  # of a Gaussian
_MIN_NOISE_SCALE_POINTS = 2  # the smallest filter scale at which rebinned noise is detectable
_MIN_NOISE_SAMPLE_COUNT = 150  # scan length over filter scale, to estimate the noise within 10%
# A Gaussian peak's response is largest at a scale of √2 σ, or 0.6 FWHM, where it is 0.385 of the
# peak's height.
_OPTIMAL_SCALE_FWHM, _OPTIMAL_RESPONSE_FRACTION = 0.6, 0.385
# Relative to the scale at which a peak was first detected. A response that grows beyond it comes
# from a group of peaks.
_MAX_SCALE_RATIO = 3


class PeakEstimate(NamedTuple):
    position: float
    height: float
    width: float


class PeakDetection(NamedTuple):
    """The unmasked points of a scan, with the smoothed value, noise and axis step at each.

    `peak_estimates` are approximate, and sorted by descending height. Features wider than
    `max_peak_width` are background.
    """

    x: Floats
    y: Floats
    smoothed: Floats
    noise: Floats
    steps: Floats
    peak_estimates: list[PeakEstimate]
    max_peak_width: float


def detect_peaks(x: Floats, y: Floats) -> PeakDetection | None:
    """Estimate the noise and peaks of `y`. Return None if it is constant or has too few points."""
    is_valid = np.isfinite(y)
    if is_valid.sum() < MIN_FIT_POINTS or not np.ptp(y[is_valid]):
        return None
    is_valid[is_valid] = ~_detect_invalid_points(y[is_valid])
    if is_valid.sum() < MIN_FIT_POINTS or not np.ptp(y[is_valid]):
        return None
    # Filter widths are in points, so resample to an axis whose step varies slowly.
    pad_width = 4 * _AXIS_SMOOTHING_POINTS
    padded_axis = np.pad(x, pad_width, "reflect", reflect_type="odd")
    grid = ndimage.gaussian_filter1d(padded_axis, _AXIS_SMOOTHING_POINTS)[pad_width:-pad_width]
    curve = np.interp(grid, x[is_valid], y[is_valid])
    smoothed = ndimage.gaussian_filter1d(curve, 1)
    baseline_noise, baseline_level = (
        np.interp(grid, x[is_valid], part) for part in estimate_baseline_noise(y[is_valid])
    )
    noise = baseline_noise * np.sqrt((smoothed / baseline_level).clip(1))
    max_peak_width = float(min(np.ptp(x) / 3, _MAX_RELATIVE_WIDTH * abs(x).max()))
    estimates = _estimate_peaks(grid, curve, is_valid, baseline_noise, noise, max_peak_width)
    smoothed, noise, steps = (
        np.interp(x[is_valid], grid, values) for values in (smoothed, noise, np.gradient(grid))
    )
    return PeakDetection(
        x[is_valid], y[is_valid], smoothed, noise, steps, estimates, max_peak_width
    )


def _detect_invalid_points(y: Floats) -> Bools:
    """Return a mask of one-point spikes and saturated points."""
    far_left, left, _, right, far_right = np.lib.stride_tricks.sliding_window_view(
        np.pad(y, 2, "reflect"), 5
    ).T
    baseline = (far_left + far_right) / 2
    is_isolated = np.maximum(left, right) - baseline < _MAX_SPIKE_NEIGHBOR_RATIO * (y - baseline)
    is_spike = is_isolated & (
        y - np.maximum(left, right) > DETECTION_SIGMAS * estimate_baseline_noise(y)[0]
    )
    return is_spike | detect_saturation(y)


def _compute_curvatures(
    curve: Floats, baseline_noise: Floats, noise: Floats, max_width_points: float
) -> tuple[Floats, Floats, Floats]:
    """Return Gaussian scales s in points, and at each the negative curvature × s² and its noise."""
    scales = 2 ** np.arange(
        0, np.log2(max(max_width_points / _FWHM_PER_SIGMA, _MIN_NOISE_SCALE_POINTS + 0.1)), 0.5
    )
    curvatures, white_noise, variances = np.empty((3, len(scales), len(curve)))
    for scale_index, scale in enumerate(scales):
        radius = int(_FILTER_RADIUS_SIGMAS * scale)
        u = (np.arange(-radius, radius + 1) / scale) ** 2
        kernel = (1 - u) * np.exp(-u / 2) / (scale * np.sqrt(2 * np.pi))
        curvatures[scale_index] = np.convolve(
            extrapolate_ends(curve, radius), kernel - kernel.mean(), "valid"
        )
        variances[scale_index] = np.convolve(np.pad(noise**2, radius, "edge"), kernel**2, "valid")
        white_noise[scale_index] = baseline_noise * np.linalg.norm(kernel)
    # Differences of adjacent points underestimate smoothed or rebinned noise. Measure the ratio at
    # scales that are large enough to show it, and small enough to give many samples.
    max_scale = np.clip(
        len(curve) / _MIN_NOISE_SAMPLE_COUNT, _MIN_NOISE_SCALE_POINTS, _MAX_NOISE_SCALE_POINTS
    )
    measured_indices = np.flatnonzero((scales >= _MIN_NOISE_SCALE_POINTS) & (scales <= max_scale))
    noise_ratios = np.interp(
        scales,
        scales[measured_indices],
        [estimate_clipped_std(curvatures[n] / white_noise[n]) for n in measured_indices],
    )
    return scales, curvatures, np.sqrt(variances.clip((noise_ratios[:, None] * white_noise) ** 2))


def _estimate_peaks(
    grid: Floats,
    curve: Floats,
    is_valid: Bools,
    baseline_noise: Floats,
    noise: Floats,
    max_peak_width: float,
) -> list[PeakEstimate]:
    """Detect each peak at the smallest scale where it is significant; sort by descending height."""
    steps = np.gradient(grid)
    scales, curvatures, errors = _compute_curvatures(
        curve, baseline_noise, noise, max_peak_width / np.median(steps)
    )
    scale_indices: dict[int, int] = {}
    for scale_index, (scale, curvature, error) in enumerate(
        zip(scales, curvatures, errors, strict=True)
    ):
        detected_indices = np.array([*scale_indices, np.inf])
        threshold = DETECTION_SIGMAS * error
        maxima, _ = scipy.signal.find_peaks(curvature, height=threshold, prominence=threshold)
        for peak_index in maxima:
            if (
                scale < peak_index < len(grid) - 1 - scale
                and abs(detected_indices - peak_index).min() > 2 * scale
            ):
                scale_indices[peak_index] = scale_index

    gaps = [part[0] for part in ndimage.find_objects(ndimage.label(~is_valid)[0])]
    estimates = []
    for gap in gaps:
        # A masked maximum leaves a curvature peak at each end of the gap. Merge them into one.
        edge_indices = [
            index
            for index, n in scale_indices.items()
            if gap.start - 1 - scales[n] <= index <= gap.stop + scales[n]
        ]
        if len(edge_indices) > 1:
            first, last = min(edge_indices), max(edge_indices)
            flanks = curve[max(0, 2 * first - last) : 2 * last - first + 1]
            position = grid[[first, last]].mean()
            width = grid[last] - grid[first] + 2 * steps[first]
            estimates.append(PeakEstimate(position, 2 * np.ptp(flanks), width))
            scale_indices = {
                peak_index: scale_index
                for peak_index, scale_index in scale_indices.items()
                if peak_index not in edge_indices
            }

    peak_indices = np.array([*scale_indices, np.inf])
    for peak_index, scale_index in scale_indices.items():
        neighbor_distance = np.partition(abs(peak_indices - peak_index), 1)[1]
        for coarser_index in range(scale_index + 1, len(scales)):
            if scales[coarser_index] > min(
                _OPTIMAL_SCALE_FWHM * neighbor_distance, _MAX_SCALE_RATIO * scales[scale_index]
            ):
                break
            if curvatures[coarser_index, peak_index] > curvatures[scale_index, peak_index]:
                scale_index = coarser_index
        width = max(2.0, scales[scale_index] / _OPTIMAL_SCALE_FWHM) * steps[peak_index]
        estimates.append(
            PeakEstimate(
                grid[peak_index],
                curvatures[scale_index][peak_index] / _OPTIMAL_RESPONSE_FRACTION,
                width,
            )
        )
    return sorted(estimates, key=lambda estimate: -estimate.height)
