"""Detect a scan that is the sum of two others, as in a two-phase region.

A scan x contains another scan y at the scale s = maxₑ minₖ x(pₖ(1 + e)) / hₖ, over y's tallest
peaks (pₖ, hₖ) and small strains e. It is a blend of y and z if together they explain its peaks, and
each explains one that the other does not. An ordered alloy contains its disordered form, but is not
a blend, since no second scan has the superlattice peaks alone.
"""

from typing import NamedTuple

import numpy as np

from aml.core.arrays import Floats
from aml.core.compilation import compile_function
from aml.diffraction.peak_matching import (
    HEIGHT,
    POSITION,
    STRAIN_SENSITIVITY,
    WIDTH,
    find_window_max,
    interpolate_curve,
)
from aml.diffraction.signal_extraction import Signal

# Between nearby sites of one phase; half of the smallest miscibility gap.
_MAX_NEIGHBOR_STRAIN = 0.008
_STRAIN_STEP_COUNT = 4  # on each side of zero
_REQUIRED_PEAK_COUNT = 3  # of a scan's tallest peaks, which must all be present
_NOISE_SIGMAS = 1.5  # noise that may hide part of a peak
# Of a peak's height; texture changes less than this between nearby sites.
_MIN_EXPLAINED_FRACTION = 1 / 3
_MAX_ABSENT_FRACTION = 1 / 5  # of a peak's height
_MIN_UNIQUE_PEAK_HEIGHT = 0.25  # of a component's tallest peak: a lower one may match by chance
_MIN_COMPONENT_HEIGHT = 0.03  # of the scan's tallest peak
_MIN_COVERED_FRACTION = 0.75  # of the peaks' summed height; the rest may be a third phase's
_MAX_RESIDUAL_FRACTION = 0.3  # of the summed height; texture between nearby sites causes less
_MIN_CONTAINED_SCALE = 0.7  # above it, a scan fully contains another, given noise and texture
_MAX_AREA_RATIO = 0.75  # of a peak's area; a film's thickness changes less between nearby sites


class BlendComponent(NamedTuple):
    """Another scan's contribution to this one, relative to this one's tallest peak."""

    scale: float  # the height of the other's tallest peak
    heights: Floats  # the other's contribution at each of this scan's peaks


class Blend(NamedTuple):
    first: int
    second: int
    second_fraction: (
        float  # the second's fraction of the two, by the heights of their tallest peaks
    )


@compile_function()
def fit_component(
    curve: Floats, peaks: Floats, other: Floats, other_peaks: Floats
) -> tuple[float, Floats]:
    """Return the fields of the `BlendComponent` of `other` in `curve`."""
    step = _MAX_NEIGHBOR_STRAIN / _STRAIN_STEP_COUNT
    share = strain = best = 0.0
    for trial in range(-_STRAIN_STEP_COUNT, _STRAIN_STEP_COUNT + 1):
        least, overlap = 1.0, 0.0
        for peak in other_peaks[:_REQUIRED_PEAK_COUNT]:
            place = peak[POSITION] + trial * step * peak[STRAIN_SENSITIVITY]
            value = find_window_max(curve, place, step * peak[STRAIN_SENSITIVITY] / 2)
            noise = interpolate_curve(curve, place)[1]
            least = min(least, (value + _NOISE_SIGMAS * noise) / peak[HEIGHT])
            overlap += value
        if least * overlap > best:
            share, strain, best = least, trial * step, least * overlap
    heights = np.zeros(len(peaks))
    for i, peak in enumerate(peaks):
        place = peak[POSITION] - strain * peak[STRAIN_SENSITIVITY]
        heights[i] = share * find_window_max(
            other, place, max(peak[WIDTH] / 4, step * peak[STRAIN_SENSITIVITY])
        )
    return share, heights


def find_blend_pairs(heights: Floats, parts: list[BlendComponent]) -> list[Blend]:
    """Return the pairs of `parts` that sum to the peak `heights`, smallest residual first."""
    shares = np.array([part.scale for part in parts])
    given = np.array([part.heights for part in parts])
    accounts = given > _MIN_EXPLAINED_FRACTION * heights
    lacks = given < _MAX_ABSENT_FRACTION * heights
    telling = accounts & (
        given > np.maximum(_MIN_UNIQUE_PEAK_HEIGHT * shares[:, None], _MIN_COMPONENT_HEIGHT)
    )
    has_own = telling @ lacks.T
    first, second = np.nonzero(np.triu(has_own & has_own.T))
    covered = (accounts[first] | accounts[second]) @ heights > _MIN_COVERED_FRACTION * heights.sum()
    first, second = first[covered], second[covered]
    misfit = np.abs(given[first] + given[second] - heights).sum(axis=1)
    progress = shares[second] / (shares[first] + shares[second])
    closest = misfit.argsort()[: (misfit < _MAX_RESIDUAL_FRACTION * heights.sum()).sum()]
    return [Blend(int(first[k]), int(second[k]), float(progress[k])) for k in closest]


def find_amorphous_blends(
    signal: Signal, others: list[Signal], parts: list[BlendComponent]
) -> list[Blend]:
    """Return the blend of an amorphous and a crystalline scan in `others`, if `signal` is one.

    An amorphous scan has no peaks, so the crystalline fraction is the area of the tallest peak of
    `signal`, divided by the largest such area among the `others` that it contains.
    """
    glasses = [k for k, other in enumerate(others) if not len(other.peaks)]
    if not glasses or not len(signal.peaks):
        return []
    areas = [
        other.peaks[0, 1:].prod() if part.scale > _MIN_CONTAINED_SCALE and len(other.peaks) else 0.0
        for other, part in zip(others, parts, strict=True)
    ]
    crystal, own = int(np.argmax(areas)), signal.peaks[0, 1:].prod()
    is_dimmed = own < _MAX_AREA_RATIO * areas[crystal]
    return [Blend(glasses[0], crystal, float(own / areas[crystal]))] if is_dimmed else []
