"""Find the pixels of a detector frame that hold a marker value and not a measurement."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from aml.core.arrays import Bools
from aml.readers.formats.parsing import parse_number

_GAP_LENGTH_PIXELS = 16  # noise does not repeat one value this many times along a row or column
_MAX_MARKER_VALUES = 3  # a frame with more distinct negative values is dark-subtracted
_SPIKE_RATIO = 3  # a marker is this many times as frequent as all other values within 1.5 counts
_MIN_EXPOSED_COUNTS = 20  # median of a frame in which counting noise cannot give a run of zeros
_UINT32_MARKER = 2**32 - 2  # Eiger's markers are this and the next value, also once converted
_UINT16_MARKER = 2**16 - 1


def find_invalid_pixels(frame: np.ndarray, header: Mapping[str, Any]) -> Bools:
    """True at module gaps and at dead, saturated and dummy pixels."""
    mask: Bools = ~np.isfinite(frame) | _find_dummy_pixels(frame, header)
    if frame.dtype.kind in "iu":
        mask |= frame == np.iinfo(frame.dtype).max
    if mask.all():
        return mask
    values = frame[~mask]
    if (maximum := float(values.max())) >= _UINT32_MARKER:
        is_large = frame >= _UINT32_MARKER
        mask |= is_large & ((frame <= np.float64(2**32)) | _find_runs(frame == values.max()))
    elif maximum == _UINT16_MARKER:  # a 16-bit frame that was saved in a wider type
        mask |= _find_runs(frame == _UINT16_MARKER)
    if (values == 0).any() and np.median(values) >= _MIN_EXPOSED_COUNTS:
        mask |= _find_runs(frame == 0)
    return mask | _find_negative_markers(frame, values)


def _find_dummy_pixels(frame: np.ndarray, header: Mapping[str, Any]) -> Bools:
    """The pixels within `DDummy` of the header's `Dummy`. A `Dummy` of 0 declares none."""
    fields = {key.lower(): parse_number(str(value)) for key, value in header.items()}
    if not (dummy := fields.get("dummy")):
        return np.zeros(frame.shape, bool)
    # A Python float takes the precision of a float32 frame, in which the dummy was stored.
    return np.abs(frame - dummy) <= (fields.get("ddummy") or 0)


def _find_negative_markers(frame: np.ndarray, values: np.ndarray) -> Bools:
    """Every negative pixel, unless `values` has the negative noise of a dark subtraction.

    Masking such noise would raise the mean, so then only a value that is too frequent is masked.
    """
    negatives, counts = np.unique(values[values < 0], return_counts=True)
    if len(negatives) <= _MAX_MARKER_VALUES and negatives.tolist() != [-3, -2, -1]:
        return frame < 0
    mask = np.zeros(frame.shape, bool)
    for value in {-1.0, -2.0, float(negatives[0]), float(negatives[counts.argmax()])}:
        if count := np.count_nonzero(is_equal := frame == value):
            neighbour_count = np.count_nonzero(np.abs(frame - value) < 1.5) - count
            mask |= is_equal if count > _SPIKE_RATIO * neighbour_count else _find_runs(is_equal)
    return mask


def _find_runs(pixels: Bools) -> Bools:
    """The `pixels` in a horizontal or vertical run of at least `_GAP_LENGTH_PIXELS`."""
    from scipy.ndimage import grey_opening

    horizontal, vertical = (
        grey_opening(pixels, size, mode="constant")
        for size in ((1, _GAP_LENGTH_PIXELS), (_GAP_LENGTH_PIXELS, 1))
    )
    runs: Bools = horizontal | vertical
    return runs
