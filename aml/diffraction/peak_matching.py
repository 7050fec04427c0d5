"""Measure the difference between two scans, allowing for strain, height error, texture and noise.

The second scan's peaks are modelled at x + s·g(x) + h, where x is a position in the first, s a
strain, h a height error, and g(x) is x for q or 2·tan θ for 2θ. Every measured pair may be
compared, so this module is compiled with Numba. It uses plain loops, which compile fastest.
"""

import math
from enum import IntEnum

import numpy as np

from aml.core.arrays import Floats, Ints
from aml.core.compilation import compile_function

_MAX_STRAIN = 0.07  # across the widest solid solutions
_MAX_OFFSET_FRACTION = 0.02  # of the middle of the axis: about 1° of 2θ, or 2 mm of height
_ANISOTROPY_TOLERANCE = 0.4  # fraction of a peak's shift, as cell edges strain unequally
_MAX_TEXTURE_RATIO = 4.0  # a peak may be this many times weaker, and still be the same peak
_MAX_WIDTH_RATIO = 3.5  # or this many times wider; an amorphous halo is wider still
_NOISE_SIGMAS = 2.5  # a smaller difference is attributed to noise
_FLANK_OFFSET_WIDTHS = 0.7  # distance from a peak's maximum at which its shape is compared
_SEARCH_RADIUS_WIDTHS = 0.4  # around a peak's predicted position
_OFFSET_PENALTY = 0.002  # of the peaks' total weight, so that one peak's shift is fitted as strain
_ZERO_OFFSET_PENALTY = 1e9  # forces the offset to zero
_SAMPLES_PER_LINE = 5  # the maximum, and both flanks at each of the two widths
_PAIRING_TOLERANCE_WIDTHS = 0.5  # within it, a peak overlaps its partner by half
# Tallest peaks tried from each scan; texture may lower the tallest peak by two ranks.
_ANCHOR_PEAK_COUNTS = 2, 4
HEIGHT_EXPONENT = 0.7  # gives weak peaks more weight, and reduces the effect of texture
LINEAR_HEIGHT_LIMIT = (
    0.02  # of the tallest peak; below it the power law is linear, so noise is not magnified
)
MASKED_NOISE = 1e6  # the noise assigned to a masked or out-of-range point

# The rows of a curve, and the columns of a table of peaks.
AXIS, VALUE, NOISE = 0, 1, 2
POSITION, HEIGHT, WIDTH, STRAIN_SENSITIVITY = 0, 1, 2, 3


class LineColumn(IntEnum):
    """The columns of a table with a row for each peak of either scan."""

    FIRST_POSITION = 0  # its position in the first scan
    SECOND_POSITION = 1  # and in the second
    MIN_WIDTH = 2  # its two widths
    MAX_WIDTH = 3
    UNSHARED_HEIGHT = (
        4  # its height if the other scan clearly lacks it; negative if it is the first's
    )
    PAIRED = 5


# Numba needs plain integers.
FIRST_POSITION, SECOND_POSITION, MIN_WIDTH, MAX_WIDTH, UNSHARED_HEIGHT, PAIRED = map(
    int, LineColumn
)
_compiled = compile_function()


@_compiled
def interpolate_curve(curve: Floats, position: float) -> tuple[float, float]:
    """Return the value and noise at `position`. Outside the axis, the point counts as masked."""
    left, right = 0, curve.shape[1] - 1
    if not curve[AXIS, left] <= position <= curve[AXIS, right]:
        return 0.0, MASKED_NOISE
    while right - left > 1:
        middle = (left + right) // 2
        left, right = (middle, right) if curve[AXIS, middle] < position else (left, middle)
    part = (position - curve[AXIS, left]) / (curve[AXIS, right] - curve[AXIS, left])
    value = curve[VALUE, left] * (1 - part) + curve[VALUE, right] * part
    return max(value, 0.0), max(curve[NOISE, left], curve[NOISE, right])


@_compiled
def find_window_max(curve: Floats, position: float, radius: float) -> float:
    """Return the curve's maximum within `radius` of `position`."""
    top = 0.0
    for step in (-1.0, -0.5, 0.0, 0.5, 1.0):
        top = max(top, interpolate_curve(curve, position + step * radius)[0])
    return top


@_compiled
def find_window_maxima(curve: Floats, windows: Floats) -> Floats:
    """Apply `find_window_max` to each (position, radius) column of `windows`."""
    tops = np.zeros(windows.shape[1])
    for k in range(len(tops)):
        tops[k] = find_window_max(curve, windows[0, k], windows[1, k])
    return tops


@_compiled
def _is_observed(curve: Floats, position: float, width: float) -> bool:
    """Whether a peak at `position` would be inside the axis and clear of masked points."""
    return (
        interpolate_curve(curve, position - width)[1]
        + interpolate_curve(curve, position + width)[1]
        < MASKED_NOISE
    )


@_compiled
def _pair_peaks(
    first: Floats, second: Floats, strain: float, offset: float, partners: Ints
) -> float:
    """Set each `first` peak's unique partner index in `second`, or −1. Return the overlap."""
    taken, overlap = 0, 0.0  # a bit for each peak of the second, of which there are under 64
    for i in range(len(first)):
        shift = strain * first[i, STRAIN_SENSITIVITY] + offset
        nearest, partners[i] = 1.0, -1
        for j in range(len(second)):
            room = _PAIRING_TOLERANCE_WIDTHS * max(
                first[i, WIDTH], second[j, WIDTH]
            ) + _ANISOTROPY_TOLERANCE * abs(shift)
            away = abs(second[j, POSITION] - first[i, POSITION] - shift) / room
            widening = second[j, WIDTH] / first[i, WIDTH]
            if (
                away < nearest
                and 1 / _MAX_WIDTH_RATIO < widening < _MAX_WIDTH_RATIO
                and not taken >> j & 1
            ):
                nearest, partners[i] = away, j
        if partners[i] >= 0:
            taken |= 1 << partners[i]
            overlap += math.sqrt(min(first[i, HEIGHT], second[partners[i], HEIGHT]))
    return overlap


@_compiled
def _fit_shift(
    first: Floats, second: Floats, partners: Ints, offset_penalty: float
) -> tuple[float, float]:
    """Fit the strain and offset of the paired peaks by least squares, with a penalized offset."""
    gg = g1 = total = gd = d1 = 0.0
    for i in range(len(first)):
        if partners[i] >= 0:
            weight = min(first[i, HEIGHT], second[partners[i], HEIGHT])
            gain = first[i, STRAIN_SENSITIVITY]
            shift = second[partners[i], POSITION] - first[i, POSITION]
            gg, g1, total = gg + weight * gain * gain, g1 + weight * gain, total + weight
            gd, d1 = gd + weight * gain * shift, d1 + weight * shift
    total *= 1 + offset_penalty
    determinant = gg * total - g1 * g1
    if determinant <= 0:
        return 0.0, 0.0
    return (gd * total - d1 * g1) / determinant, (d1 * gg - gd * g1) / determinant


@_compiled
def _align_peaks(
    first: Floats, second: Floats, axis_center: float, partners: Ints
) -> tuple[float, float]:
    """Return the strain and the offset, and fill in `partners`.

    Each pair of tall peaks gives a candidate strain and offset. The candidate that pairs the most
    intensity is chosen, with a small penalty on its shift.
    """
    best = _pair_peaks(first, second, 0.0, 0.0, partners)
    chosen = _fit_shift(first, second, partners, _OFFSET_PENALTY)
    for i in range(min(_ANCHOR_PEAK_COUNTS[0], len(first))):
        for j in range(min(_ANCHOR_PEAK_COUNTS[1], len(second))):
            shift = second[j, POSITION] - first[i, POSITION]
            for strain, offset in ((shift / first[i, STRAIN_SENSITIVITY], 0.0), (0.0, shift)):
                if abs(strain) > _MAX_STRAIN or abs(offset) > _MAX_OFFSET_FRACTION * axis_center:
                    continue
                _pair_peaks(first, second, strain, offset, partners)
                trial = _fit_shift(first, second, partners, _OFFSET_PENALTY)
                score = _pair_peaks(first, second, trial[0], trial[1], partners)
                score *= 1 - abs(shift) / axis_center
                if score > best:
                    best, chosen = score, trial
    _pair_peaks(first, second, chosen[0], chosen[1], partners)
    return chosen


@_compiled
def _lacks_peak(curve: Floats, position: float, width: float, height: float) -> bool:
    """Whether the curve at `position` is too low for a peak of `height`, allowing for noise."""
    if not _is_observed(curve, position, width):
        return False
    for side in (-_SEARCH_RADIUS_WIDTHS, 0.0, _SEARCH_RADIUS_WIDTHS):
        value, noise = interpolate_curve(curve, position + side * width)
        if _MAX_TEXTURE_RATIO * (value + _NOISE_SIGMAS / 2 * noise) >= height:
            return False
    return True


@_compiled
def _sample_compressed(curve: Floats, position: float) -> tuple[float, float]:
    """Return the power-law compressed value at `position`, and its noise."""
    value, noise = interpolate_curve(curve, position)
    slope = HEIGHT_EXPONENT * (value + min(noise, 1.0) + LINEAR_HEIGHT_LIMIT) ** (
        HEIGHT_EXPONENT - 1
    )
    return (
        value + LINEAR_HEIGHT_LIMIT
    ) ** HEIGHT_EXPONENT - LINEAR_HEIGHT_LIMIT**HEIGHT_EXPONENT, noise * slope


@_compiled
def _compute_mismatch(curve: Floats, other: Floats, lines: Floats) -> tuple[float, float]:
    """½‖a − b‖² between unit vectors of the lines' tops and flanks, less what noise explains.

    The second value is the part of it that is due to unpaired lines.
    """
    samples = np.zeros((_SAMPLES_PER_LINE * len(lines), 3))
    ours = theirs = 1e-18
    for k in range(len(lines)):
        narrow = _FLANK_OFFSET_WIDTHS * lines[k, MIN_WIDTH]
        wide = _FLANK_OFFSET_WIDTHS * lines[k, MAX_WIDTH]
        row = _SAMPLES_PER_LINE * k
        for step in (-wide, -narrow, 0.0, narrow, wide):
            a, a_noise = _sample_compressed(curve, lines[k, FIRST_POSITION] + step)
            b, b_noise = _sample_compressed(other, lines[k, SECOND_POSITION] + step)
            if a_noise + b_noise < 2:  # neither point is masked
                samples[row, 0], samples[row, 1] = a, b
                samples[row, 2] = math.sqrt(a_noise**2 + b_noise**2)
                ours, theirs = ours + a * a, theirs + b * b
            row += 1
    ours, theirs, total, unpaired = math.sqrt(ours), math.sqrt(theirs), 0.0, 0.0
    for row in range(len(samples)):
        gap = abs(samples[row, 0] / ours - samples[row, 1] / theirs)
        part = max(gap - _NOISE_SIGMAS * samples[row, 2] / max(ours, theirs), 0.0) ** 2 / 2
        total = total + part
        unpaired = unpaired + part * (1 - lines[row // _SAMPLES_PER_LINE, PAIRED])
    return total, unpaired


@_compiled
def compare_scans(
    curve: Floats, peaks: Floats, other: Floats, other_peaks: Floats
) -> tuple[float, float, float, float, float, Floats, int]:
    """Return the fields of a `Match`."""
    partners = np.zeros(len(peaks), np.int64)
    middle = abs(curve[AXIS, 0] + curve[AXIS, -1]) / 2
    strain, offset = _align_peaks(peaks, other_peaks, middle, partners)
    lines, taken, count = np.zeros((len(peaks) + len(other_peaks), 6)), 0, len(peaks)
    stray = paired = 0.0
    # One scan's tallest peak may be hidden in the other, which makes all the rest seem taller.
    ours = theirs = 1e-9
    for i in range(len(peaks)):
        if partners[i] >= 0:
            ours, theirs = ours + peaks[i, HEIGHT], theirs + other_peaks[partners[i], HEIGHT]
    for i in range(len(peaks)):
        here, height, width = peaks[i, POSITION], peaks[i, HEIGHT], peaks[i, WIDTH]
        there, other_width = here + strain * peaks[i, STRAIN_SENSITIVITY] + offset, width
        if partners[i] >= 0:
            taken |= 1 << partners[i]
            lines[i, PAIRED] = 1
            partner = other_peaks[partners[i]]
            weight = min(height, partner[HEIGHT])
            stray, paired = stray + weight * abs(partner[POSITION] - there) / width, paired + weight
            there, other_width = partner[POSITION], partner[WIDTH]
        elif _lacks_peak(other, there, width, height * min(theirs / ours, 1.0)):
            lines[i, UNSHARED_HEIGHT] = -height
        lines[i, FIRST_POSITION], lines[i, SECOND_POSITION] = here, there
        lines[i, MIN_WIDTH], lines[i, MAX_WIDTH] = min(width, other_width), max(width, other_width)
    for j in range(len(other_peaks)):
        if not taken >> j & 1:
            there, width = other_peaks[j, POSITION], other_peaks[j, WIDTH]
            here = there - (strain * other_peaks[j, STRAIN_SENSITIVITY] + offset) / (1 + strain)
            lines[count, FIRST_POSITION], lines[count, SECOND_POSITION] = here, there
            lines[count, MIN_WIDTH] = lines[count, MAX_WIDTH] = width
            if _lacks_peak(curve, here, width, other_peaks[j, HEIGHT] * min(ours / theirs, 1.0)):
                lines[count, UNSHARED_HEIGHT] = other_peaks[j, HEIGHT]
            count += 1
    lines = lines[:count]
    mismatch, unpaired = (
        _compute_mismatch(curve, other, lines) if taken or not count else (1.0, 1.0)
    )
    unshared, common = 0.0, 0
    for row in range(count):
        unshared = max(unshared, abs(lines[row, UNSHARED_HEIGHT]))
        common = common + int(lines[row, PAIRED])
    strain = _fit_shift(peaks, other_peaks, partners, _ZERO_OFFSET_PENALTY)[0]
    return mismatch, unpaired, strain, stray / max(paired, 1e-9), unshared, lines, common
