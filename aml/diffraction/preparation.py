"""Encode a raw pattern as the unit vector that kernels compare.

The result depends only on that pattern and on the `Preparation`, never on other patterns.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from aml.core.arrays import Bools, Floats, normalize_rows
from aml.core.errors import InputError
from aml.diffraction.masks import mask_gaps_and_spikes
from aml.diffraction.noise import compute_smoothing_noise_factor
from aml.diffraction.peak_matching import HEIGHT_EXPONENT, LINEAR_HEIGHT_LIMIT
from aml.diffraction.signal_extraction import Signal, extract_signal

BIN_COUNT = 150  # the published circuit has 25 qubits with six angles each
_GRID_POINTS = 4 * BIN_COUNT  # of the uniform grid for blurring, so that the blur spans several
_RELATIVE_BLUR_SIGMA = 0.003  # as Δq/q, so that a slightly strained peak overlaps the original
_MIN_PEAK_SIGMAS = 8  # of the blurred noise; with no peak this tall, an encoding tends to flat

Ranges = tuple[tuple[float, float], ...]


def rebin(values: Floats, edges: Floats, new_edges: Floats) -> Floats:
    """Average a step function over the intervals of `new_edges`, along the last axis."""
    cumulative_area = np.cumsum(values * np.diff(edges), axis=-1)
    bin_indices = np.clip(np.searchsorted(edges, new_edges) - 1, 0, len(edges) - 2)
    area_at_edges = cumulative_area[..., bin_indices] - values[..., bin_indices] * (
        edges[bin_indices + 1] - new_edges
    )
    return np.diff(area_at_edges, axis=-1) / np.diff(new_edges)


def rebin_and_normalize(rows: Floats, bin_count: int) -> Floats:
    """Average `rows` into `bin_count` uniform bins, and normalize them to unit length."""
    return normalize_rows(
        rebin(rows, np.linspace(0, 1, rows.shape[-1] + 1), np.linspace(0, 1, bin_count + 1))
    )


def linearize_patterns(prepared: Floats) -> Floats:
    """Invert the power-law compression of `prepared`, so that a mixture is a linear combination."""
    low, high = LINEAR_HEIGHT_LIMIT**HEIGHT_EXPONENT, (1 + LINEAR_HEIGHT_LIMIT) ** HEIGHT_EXPONENT
    relative = prepared / prepared.max(axis=-1, keepdims=True).clip(1e-12)
    return normalize_rows(
        (low + relative.clip(0) * (high - low)) ** (1 / HEIGHT_EXPONENT) - LINEAR_HEIGHT_LIMIT
    )


@dataclass(frozen=True, eq=False)
class Preparation:
    """The parameters of the encoding: an ascending `axis`, and its `excluded` ranges.

    `least_blur` is the minimum σ of the blur, as a fraction of the axis length. It defaults to 0.4
    of a bin, below which a peak's encoding would depend on its position within the bin. Run stores
    hold the name `least_blur` as a JSON key.
    """

    axis: Floats
    excluded: Ranges = ()
    least_blur: float = 0.4 / BIN_COUNT

    def __post_init__(self) -> None:
        if self.excluded and self.get_included_mask(self.axis).sum() < 2:
            raise InputError(
                f"The excluded ranges {self.excluded} leave nothing of the axis"
                f" ({self.axis[0]:g} to {self.axis[-1]:g}); at least 2 points must remain."
            )

    def is_equivalent(self, other: Preparation) -> bool:
        return self.excluded == other.excluded and np.array_equal(self.axis, other.axis)

    def exclude_ranges(self, ranges: Ranges) -> Preparation:
        return replace(self, excluded=self.excluded + ranges)

    def get_included_mask(self, positions: Floats) -> Bools:
        is_included = np.ones(len(positions), dtype=bool)
        for low, high in self.excluded:
            is_included &= (positions < low) | (positions > high)
        return is_included

    @cached_property
    def span(self) -> tuple[float, float]:
        """The first and last axis values outside the excluded ranges."""
        included_values = self.axis[self.get_included_mask(self.axis)]
        return float(included_values[0]), float(included_values[-1])

    def get_bin_centers(self, bin_count: int = _GRID_POINTS) -> Floats:
        """Return the axis positions of the centers of `bin_count` uniform bins."""
        return np.linspace(*self.span, 2 * bin_count + 1)[1::2]

    def extract_signal(self, intensity: Floats) -> Signal:
        return extract_signal(self.axis, intensity, self.get_included_mask(self.axis))

    def scale_for_display(self, intensity: Floats) -> Floats:
        """Scale the raw pattern to [0, 1] for display. An excluded peak is clipped at 1."""
        intensity = mask_gaps_and_spikes(intensity)
        included_values = intensity[self.get_included_mask(self.axis)]
        low, high = np.nanmin(included_values), np.nanmax(included_values)
        return ((intensity - low) / (high - low or 1)).clip(0, 1)

    def encode(self, scan: Floats | Signal) -> Floats:
        """Return a unit vector of `BIN_COUNT` values, invariant to intensity scale and background.

        The signal is blurred to y, compressed to (y + c)^0.7 − c^0.7 with c = 0.02·max y, and
        averaged into bins.
        """
        signal = scan if isinstance(scan, Signal) else self.extract_signal(scan)
        axis = signal.axis
        edges = np.concatenate([axis[:1], (axis[1:] + axis[:-1]) / 2, axis[-1:]])
        resampled = rebin(signal.values, edges, np.linspace(*self.span, _GRID_POINTS + 1))
        blurred = (self._blur_matrix @ resampled).clip(0)
        # Offset a scan with no significant peak, such as a glass, so that it encodes as a flat line
        # and not as noise.
        sigma_points = np.median(self._blur_sigmas) / np.median(np.diff(axis))
        noise = signal.raw_noise * compute_smoothing_noise_factor(sigma_points)
        blurred += max(_MIN_PEAK_SIGMAS * noise - blurred.max(), 0)
        offset = LINEAR_HEIGHT_LIMIT * blurred.max()
        return rebin_and_normalize(
            (blurred + offset) ** HEIGHT_EXPONENT - offset**HEIGHT_EXPONENT, BIN_COUNT
        )

    @cached_property
    def _blur_sigmas(self) -> Floats:
        """The blur's σ at each grid point. Like a shift from strain, it grows with position."""
        low, high = self.span
        return np.maximum(
            _RELATIVE_BLUR_SIGMA * np.abs(self.get_bin_centers()),
            self.least_blur * (high - low),
        )

    @cached_property
    def _blur_matrix(self) -> Floats:
        """The matrix that applies the Gaussian blur on the uniform grid."""
        edges = np.linspace(*self.span, _GRID_POINTS + 1)
        cdf = ndtr((edges - self.get_bin_centers()[:, None]) / self._blur_sigmas[:, None])
        weights = np.diff(cdf, axis=1)
        return weights / weights.sum(axis=1, keepdims=True)
