"""Detect a calibration that was made on a flipped copy of the detector's frames.

No absolute sharpness suits powders, glasses and textured films alike. So the rings are compared
between the calibrated geometry and its three mirror images: the right one aligns them best.
"""

import math
from dataclasses import dataclass

import numpy as np

from aml.core.arrays import Bools, Floats

_FLIP_AXES = {"top to bottom": (0,), "left to right": (1,), "in both directions": (0, 1)}
_SECTOR_COUNT = 16  # azimuthal sectors; a spot or a short arc lies within two adjacent ones
_MAX_SIDE_PIXELS = 1024  # a larger frame is binned first, to bound the time
_BACKGROUND_WINDOW_PIXELS = 21  # after binning; wider than a ring, and narrower than a shadow
_CLIP_PERCENTILE = 99.5  # of the absolute contrast, so that hot pixels do not dominate
# A flip's z-scores. n pairs of sectors score at most √n, which excludes a few aligned spots.
_MIN_PAIR_Z_SCORE = 4.0
_MIN_BIN_Z_SCORE = 8.0  # over all radial bins, which excludes the faint trace of a smooth gradient
_MIN_SHARPNESS_RATIO = 2.0  # of a flip to the calibration; near 1, the patterns are alike


@dataclass(frozen=True)
class PolarGrid:
    """For the calibration and then each flip, each binned pixel's (radius, sector) cell index."""

    binning: int
    radial_bin_count: int
    cell_indices: list[np.ndarray]


def build_polar_grid(two_theta: Floats, azimuth: Floats, point_count: int) -> PolarGrid:
    """`two_theta` and `azimuth` are those of each pixel. `point_count` is the pattern's."""
    binning = math.ceil(max(two_theta.shape) / _MAX_SIDE_PIXELS)
    bin_count = max(point_count // binning, 1)
    radial_edges = np.linspace(two_theta.min(), two_theta.max(), bin_count + 1)[1:-1]
    sector_edges = np.quantile(azimuth, np.arange(1, _SECTOR_COUNT) / _SECTOR_COUNT)
    cells = np.digitize(two_theta, radial_edges) * _SECTOR_COUNT + np.digitize(
        azimuth, sector_edges
    )
    centre = binning // 2
    cell_indices = [
        _split_blocks(np.flip(cells, axes), binning)[:, centre, :, centre].ravel()
        for axes in ((), *_FLIP_AXES.values())
    ]
    return PolarGrid(binning, bin_count, cell_indices)


def find_sharper_flip(frame: np.ndarray, mask: Bools, grid: PolarGrid) -> str | None:
    """The direction of a flip under which `frame` has significantly sharper rings, or None."""
    contrast = _compute_contrast(frame, mask, grid.binning).ravel()
    (calibrated_sharpness, _), *flipped = (
        _measure_sharpness(contrast, indices, grid.radial_bin_count)
        for indices in grid.cell_indices
    )
    (sharpness, is_significant), direction = max(zip(flipped, _FLIP_AXES, strict=True))
    is_sharper = is_significant and sharpness > _MIN_SHARPNESS_RATIO * calibrated_sharpness
    return direction if is_sharper else None


def _split_blocks(array: np.ndarray, binning: int) -> np.ndarray:
    rows, columns = (length // binning for length in array.shape)
    return array[: rows * binning, : columns * binning].reshape(rows, binning, columns, binning)


def _compute_contrast(frame: np.ndarray, mask: Bools, binning: int) -> Floats:
    """The binned frame minus its local mean, and 0 where that is unknown.

    The mean is along the row and the column, and only where the whole window is unmasked: a
    one-sided window would turn a smooth gradient into a band along each edge.
    """
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    binned = _split_blocks(np.where(mask, 0, frame), binning).mean(axis=(1, 3), dtype=float)
    is_masked = _split_blocks(mask, binning).any(axis=(1, 3))
    contrast = np.zeros(binned.shape)
    for axis in (0, 1):
        window = _BACKGROUND_WINDOW_PIXELS
        is_unknown = maximum_filter1d(is_masked, window, axis, mode="constant", cval=1)
        contrast += np.where(is_unknown, 0, binned - uniform_filter1d(binned, window, axis))
    limit = np.percentile(np.abs(contrast), _CLIP_PERCENTILE)
    return contrast.clip(-limit, limit)


def _measure_sharpness(
    contrast: Floats, cell_indices: np.ndarray, radial_bin_count: int
) -> tuple[float, bool]:
    """The covariance of the radial profiles of non-adjacent sectors, and its significance.

    Noise, spots and shadows are independent between such sectors, so only rings contribute.
    """
    shape = (radial_bin_count, _SECTOR_COUNT)
    sums = np.bincount(cell_indices, contrast, math.prod(shape)).reshape(shape)
    pixel_counts = np.bincount(cell_indices, minlength=math.prod(shape)).reshape(shape).sum(axis=1)
    profiles = sums / np.sqrt(pixel_counts.clip(1))[:, None]
    first, second = np.triu_indices(_SECTOR_COUNT, 2)
    is_distant = second - first < _SECTOR_COUNT - 1  # the last sector adjoins the first
    products = profiles[:, first[is_distant]] * profiles[:, second[is_distant]]
    covariance = float(products.sum())
    return covariance, bool(
        covariance > _MIN_PAIR_Z_SCORE * np.linalg.norm(products.sum(axis=0))
        and covariance > _MIN_BIN_Z_SCORE * np.linalg.norm(products)
    )
