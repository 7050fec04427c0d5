"""A scan made ready for fitting: its usable points, their weights, and a background to fit."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.interpolate import BSpline
from scipy.ndimage import uniform_filter1d

from aml.core.arrays import Floats
from aml.core.library import Pattern
from aml.diffraction.masks import mask_invalid_points
from aml.diffraction.preparation import Preparation, Ranges
from aml.diffraction.signal_extraction import Signal, extract_signal
from aml.structures.beam_geometry import BeamGeometry

_LEAST_Q = 5.0  # nm⁻¹: below it, 7° with Cu Kα, is mostly the direct beam
_FLOOR = 0.01  # of the tallest point: no point counts as surer than one this high
_FILM_FLOOR = 0.08  # the same for a film, whose weak peaks are often the substrate's or stray
_KNOT_WIDTHS = 10  # peak widths between the background's knots, so that it cannot take a peak
_MOST_KNOTS = 16  # a background is smooth over the scan, however sharp its peaks are
_TALL, _NARROW = 5, 0.3  # the peaks whose widths are sure, and the quantile of those that is taken
_MEDIAN_SIZE = 0.6745  # of a normal deviate
_LEAST_POINTS = 10  # fewer do not hold a peak and the background on both its sides


@dataclass(frozen=True, eq=False)
class Scan:
    """`values` are scaled so that the tallest peak is about 1, and `scale` undoes that.

    `weights` are one over the standard deviation of counting, up to a factor, and 0 where masked.
    """

    pattern: Pattern
    beam: BeamGeometry
    axis: Floats
    values: Floats
    weights: Floats
    scale: float
    signal: Signal

    @cached_property
    def width(self) -> float:
        """The typical width of its tall peaks, leaning to the narrow ones, which do not overlap."""
        return float(np.quantile(self.signal.peaks[:_TALL, 2], _NARROW))

    @cached_property
    def middle_gain(self) -> float:
        """How far a strain moves a line at the middle of the scan."""
        return float(
            self.beam.compute_strain_sensitivity(
                self.beam.convert_axis_to_q(self.axis[[len(self.axis) // 2]])
            )[0]
        )

    @cached_property
    def basis(self) -> Floats:
        """Weighted, orthonormal columns that span the backgrounds: cubic splines, or a line."""
        low, high = self.axis[[0, -1]]
        pieces = min(int((high - low) / (_KNOT_WIDTHS * self.width)), _MOST_KNOTS)
        splines = _splines(self.axis.tobytes(), pieces) * self.weights[:, None]
        sizes, axes = np.linalg.eigh(splines.T @ splines)
        seen = sizes > 1e-10 * sizes[-1]
        return splines @ (axes[:, seen] / np.sqrt(sizes[seen]))

    def whitened(self, rows: Floats) -> Floats:
        """Curves weighted, and without what a background could account for."""
        weighted = rows * self.weights
        return weighted - weighted @ self.basis @ self.basis.T

    @cached_property
    def target(self) -> Floats:
        return self.whitened(self.values)

    @cached_property
    def total(self) -> float:
        """The sum of squares with no phase at all."""
        return float(self.target @ self.target)

    @cached_property
    def noise(self) -> float:
        """The part of that which noise alone would leave. A second difference has √6 σ."""
        rough = np.diff(self.values, 2) * self.weights[1:-1] / np.sqrt(6)
        return float(
            (np.median(np.abs(rough[self.weights[1:-1] > 0])) / _MEDIAN_SIZE) ** 2
            * (self.weights > 0).sum()
        )


@lru_cache(maxsize=_MOST_KNOTS)
def _splines(axis_bytes: bytes, pieces: int) -> Floats:
    """Kept, since the scans of a library share their axis."""
    axis, degree = np.frombuffer(axis_bytes), 3 if pieces > 1 else 1
    knots = np.pad(np.linspace(axis[0], axis[-1], max(pieces, 1) + 1), degree, mode="edge")
    return BSpline.design_matrix(axis.copy(), knots, degree).toarray()


def prepare_scan(
    pattern: Pattern, beam: BeamGeometry, excluded: Ranges = (), *, is_film: bool = False
) -> Scan | None:
    """None if it shows no peak."""
    kept = Preparation(pattern.axis, excluded).get_included_mask(pattern.axis)
    inside = beam.convert_axis_to_q(pattern.axis) > _LEAST_Q
    axis, kept = pattern.axis[inside], kept[inside]
    intensity = mask_invalid_points(np.where(kept, pattern.intensity[inside], np.nan))
    known = ~np.isnan(intensity)
    if known.sum() < _LEAST_POINTS:
        return None
    signal = extract_signal(axis, pattern.intensity[inside], kept)
    if not len(signal.peaks):
        return None
    values = np.interp(axis, axis[known], intensity[known]) / signal.max_height
    level = uniform_filter1d(values, 3).clip(0)
    # A point's variance is its level, raised so that the usual level is at least the floor.
    floor = max(_FILM_FLOOR if is_film else _FLOOR, 2 * signal.raw_noise / signal.max_height)
    usual = np.median(level)
    weights = known / np.sqrt(np.maximum(level, usual / 4) + max(floor - usual, 1e-6))
    return Scan(pattern, beam, axis, values, weights, signal.max_height, signal)
