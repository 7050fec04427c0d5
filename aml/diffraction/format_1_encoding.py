"""The pattern encoding of store format 1, for cloud runs that were started with it.

A circuit is identified by its angles. A scan whose job was paid for but not yet fetched must get
the same angles to nine decimals, or it would be billed again.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d, grey_opening, uniform_filter1d

from aml.core.arrays import Floats
from aml.diffraction.preparation import BIN_COUNT, Preparation, rebin, rebin_and_normalize

# Do not change these constants, or any numeric literal in this module: they determine the angles.
_GRID_POINTS = 600
_BLUR_AXIS_FRACTION = 0.012  # Gaussian σ as a fraction of the axis length
_COMPRESSION_EXPONENT = 0.7
_COMPRESSION_OFFSET_FRACTION = 0.02  # of the maximum peak height
_MIN_PEAK_SIGMAS = 8  # in standard deviations of the blurred noise


def encode_format_1(preparation: Preparation, intensity: Floats) -> Floats:
    blurred = gaussian_filter1d(
        _subtract_background(preparation, intensity), _BLUR_AXIS_FRACTION * _GRID_POINTS
    ).clip(0)
    finite_values = intensity[np.isfinite(intensity)]
    noise = np.median(np.abs(np.diff(finite_values, 2))) / 0.6745 / np.sqrt(6)
    blurred += max(
        _MIN_PEAK_SIGMAS * noise / np.sqrt(max(1, 3.545 * _BLUR_AXIS_FRACTION * len(finite_values)))
        - blurred.max(),
        0,
    )
    offset = _COMPRESSION_OFFSET_FRACTION * blurred.max()
    return rebin_and_normalize(
        (blurred + offset) ** _COMPRESSION_EXPONENT - offset**_COMPRESSION_EXPONENT, BIN_COUNT
    )


def _subtract_background(preparation: Preparation, intensity: Floats) -> Floats:
    """Resample to a uniform grid, and subtract the running mean of a morphological opening."""
    axis, (low, high) = preparation.axis, preparation.span
    is_valid = preparation.get_included_mask(axis) & np.isfinite(intensity)
    edges = np.concatenate([axis[:1], (axis[1:] + axis[:-1]) / 2, axis[-1:]])
    interpolated = np.interp(axis, axis[is_valid], intensity[is_valid])
    resampled = rebin(interpolated, edges, np.linspace(low, high, _GRID_POINTS + 1))
    half_window = int(np.clip(0.02 * abs(low + high) / (high - low), 0.075, 0.45) * _GRID_POINTS)
    smoothed = np.pad(gaussian_filter1d(resampled, 4, mode="nearest"), half_window, mode="edge")
    background = uniform_filter1d(
        grey_opening(smoothed, 2 * half_window + 1), 2 * (half_window // 2) + 1
    )
    return (resampled - background[half_window:-half_window]) * preparation.get_included_mask(
        preparation.get_bin_centers(_GRID_POINTS)
    )
