"""Pseudo-Voigt lines and their derivatives, compiled."""

import math

import numpy as np

from aml.core.arrays import Floats
from aml.core.compilation import compile_function

_GAUSS = 4 * math.log(2)
_REACH = 3.0  # widths beyond which a Gaussian is nothing,
_TAILS = 14.0  # and how many more a Lorentzian is followed for, to 0.1% of its height
_WHOLE_TAILS = 1 / 3  # a smaller Lorentzian share is followed less far, in proportion


@compile_function(fastmath=True, error_model="numpy")
def add_lines(
    axis: Floats, lines: Floats, eta: float, skew: float, slopes: Floats, out: Floats
) -> None:
    """Add lines (rows of area, centre and width) to `out[0]`, and their derivatives to the rest.

    With u the distance from the centre in full widths w, a line of unit area is

        (1 − η) √(4 ln 2 / π) / w · exp(−4 ln 2 · u²) + η · 2 / (π w (1 + 4u²)).

    `eta` is the Lorentzian share. The half below the centre is wider by the factor 1 + `skew`, and
    the other narrower. `out[1]` and `out[2]` get the derivatives by those two. `slopes` (L×3×P)
    has the derivatives of the area's logarithm, the centre and the width's logarithm by P
    parameters, whose own go to `out[3:]`.
    """
    reach = _REACH + _TAILS * min(1.0, eta / _WHOLE_TAILS)
    floor = 1 / (1 + 4 * reach**2)  # taken off, so that a line ends at zero
    gaussians, profiles = np.empty(len(axis)), np.empty(len(axis))
    by_centres, by_widths = np.empty(len(axis)), np.empty(len(axis))
    for k in range(len(lines)):
        area, centre, width = lines[k, 0], lines[k, 1], lines[k, 2]
        gauss, lorentz = area / width * math.sqrt(_GAUSS / math.pi), area / width * 2 / math.pi
        below, above = 1 / (width * (1 + skew)), 1 / (width * (1 - skew))
        start = np.searchsorted(axis, centre - reach / below)
        end = np.searchsorted(axis, centre + reach / above)
        # Each loop runs from 0 over slices, which lets the compiler take several points at once.
        near = axis[start:end]
        gaussians[: len(near)] = 0
        first = np.searchsorted(near, centre - _REACH / below)
        for i in range(first, np.searchsorted(near, centre + _REACH / above)):
            u = (near[i] - centre) * (below if near[i] < centre else above)
            gaussians[i] = gauss * math.exp(-_GAUSS * u * u)
        total, by_eta, by_skew = out[0, start:end], out[1, start:end], out[2, start:end]
        for i in range(len(near)):
            per_width = below if near[i] < centre else above
            u = (near[i] - centre) * per_width
            shape = 1 / (1 + 4 * u * u)
            narrow, wide = gaussians[i], lorentz * (shape - floor)
            profiles[i] = (1 - eta) * narrow + eta * wide
            falling = u * ((1 - eta) * 2 * _GAUSS * narrow + eta * 8 * lorentz * shape * shape)
            by_centres[i], by_widths[i] = falling * per_width, falling * u - profiles[i]
            total[i] += profiles[i]
            by_eta[i] += wide - narrow
            by_skew[i] -= falling * abs(u) * per_width * width
        for p in range(slopes.shape[2]):
            of_area, of_centre, of_width = slopes[k, 0, p], slopes[k, 1, p], slopes[k, 2, p]
            if of_area or of_centre or of_width:
                row = out[3 + p, start:end]
                for i in range(len(row)):
                    row[i] += (
                        profiles[i] * of_area + by_centres[i] * of_centre + by_widths[i] * of_width
                    )
