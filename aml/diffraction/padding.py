"""Linear extrapolation of a curve, so that a filter preserves the slope at its ends."""

import numpy as np

from aml.core.arrays import Floats


def extrapolate_ends(curve: Floats, pad_width: int) -> Floats:
    """Pad each end of `curve` with `pad_width` points of a line fitted to that end."""
    offsets = np.arange(min(pad_width // 2 + 1, len(curve)))
    left_padding, right_padding = (
        np.polyval(np.polyfit(offsets, oriented_curve[offsets], 1), -1 - np.arange(pad_width))
        for oriented_curve in (curve, curve[::-1])
    )
    return np.concatenate([left_padding[::-1], curve, right_padding])
