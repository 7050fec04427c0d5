"""Robust estimates of a scan's noise."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from aml.core.arrays import Floats

_NOISE_QUANTILE = 0.75
_NOISE_QUANTILE_SIGMAS = 1.1503  # 75% of normal noise lies within this
_BLOCK_POINTS = 150  # enough to estimate σ within about 12%
_LOWER_QUARTILE_SIGMAS = 0.319  # 25% of normal noise lies within this
_OUTLIER_SIGMAS = 3  # larger values count as signal, which discards 0.3% of the noise
_MIN_NOISE_FRACTION = 1e-5  # of the scan's range; computed patterns have about five digits


def _compute_second_differences(values: Floats) -> Floats:
    """Return |Δ²y|/√6, which is distributed as |N(0, σ²)| for white noise of deviation σ."""
    # Second differences have 6 times the variance of the points.
    return np.abs(np.diff(values, 2)) / np.sqrt(6)


def estimate_noise(values: Floats) -> float:
    """Estimate the standard deviation of point-to-point noise, robustly against peaks."""
    return (
        float(
            np.quantile(_compute_second_differences(values), _NOISE_QUANTILE)
            / _NOISE_QUANTILE_SIGMAS
        )
        if len(values) > 2
        else 0.0
    )


def estimate_local_noise(values: Floats) -> Floats:
    """Estimate the noise at each point, since Poisson noise varies with the background."""
    block_count = (len(values) - 2) // _BLOCK_POINTS
    if block_count < 2:
        return np.full(len(values), estimate_noise(values))
    block_size = (len(values) - 2) // block_count
    differences = _compute_second_differences(values)[: block_count * block_size].reshape(
        block_count, block_size
    )
    rank = int(_NOISE_QUANTILE * block_size)
    block_stds = np.partition(differences, rank, axis=1)[:, rank] / _NOISE_QUANTILE_SIGMAS
    return np.interp(
        np.arange(len(values)), (np.arange(block_count) + 0.5) * block_size, block_stds
    )


def estimate_baseline_noise(y: Floats) -> tuple[Floats, Floats]:
    """Return the noise at each point, and the intensity above which it scales as Poisson noise.

    `estimate_local_noise` needs 75% of a block to be free of sharp peaks. This function needs only
    25%, so that a weak peak can be fitted in a scan with many peaks.
    """
    block_count = max(1, len(y) // (2 * _BLOCK_POINTS))
    # Fourth differences have 70 times the variance of the points, and suppress the peaks.
    block_stds = np.array(
        [estimate_clipped_std(block) for block in np.array_split(np.diff(y, 4), block_count)]
    )
    # Raise each estimate to the local mean, so that sampling error cannot make it too low.
    block_stds = np.maximum(block_stds, uniform_filter1d(block_stds, 3))
    block_medians = [np.median(block) for block in np.array_split(y, block_count)]
    indices, block_centers = (
        np.arange(len(y)),
        (np.arange(block_count) + 0.5) * len(y) / block_count,
    )
    # Sparse counts and computed patterns are mostly constant, so quantization bounds the noise.
    quantization_noise = max(np.diff(np.unique(y)).min() / 2, _MIN_NOISE_FRACTION * np.ptp(y))
    noise = (np.interp(indices, block_centers, block_stds) / np.sqrt(70)).clip(quantization_noise)
    return noise, np.interp(indices, block_centers, block_medians).clip(_OUTLIER_SIGMAS * noise)


def estimate_clipped_std(values: Floats) -> float:
    """Estimate the noise's standard deviation by sigma clipping; many `values` may be signal."""
    magnitudes = abs(values)
    std = np.quantile(magnitudes, 0.25) / _LOWER_QUARTILE_SIGMAS
    for _ in range(2):
        std = np.sqrt(np.mean(magnitudes[magnitudes <= _OUTLIER_SIGMAS * std] ** 2))
    return float(std)


def compute_smoothing_noise_factor(sigma_points: float) -> float:
    """Return the factor 1/√(2√π·σ) by which a Gaussian filter scales white noise, at most 1."""
    return float(min(1.0, (2 * np.sqrt(np.pi) * sigma_points) ** -0.5))
