"""Draw a component at any shift and width.

A component is a density of lines on an even grid of log q, so that a strain slides it along.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # `scipy.signal` loads on first use, because it imports all of `scipy.stats`
from scipy.sparse import csr_array, vstack

from aml.core.arrays import Floats, Ints
from aml.phases.decomposition.banded_products import Bands, at_every_shift, at_shifts, carried_back

LARGEST_STRAIN = 0.07  # as for a film with candidates: about the widest range of a solid solution
WIDTHS = 1.25 ** np.arange(-3, 5)  # of the library's typical width
USUAL = 3  # the index of that width
_SHARPEST = 0.003  # σ over q. Sharper scans are blurred to it, so that uneven strain matters little
_LEAST_LINE = 0.03  # of the tallest peak; a fainter one may be left over from another component
_POINTS_A_SIGMA = 1.5  # of a peak: enough to draw the narrowest width, which is half as wide
_LEAST_STRAINS = 60  # steps in the largest strain, so that each is about 0.1% even for wide peaks
_NARROWEST = 0.6  # σ, in steps between the places: with a narrower line the pattern would ripple
_LEAST_COVER = 0.3  # of the usual: a line beyond the scan's end must not grow to fit its tail
_SHARPENINGS = 30  # iterations; more would sharpen the noise too


@dataclass(frozen=True, eq=False)
class Grid:
    """For scans from `low` to `high` in q, whose typical peak has the deviation `sigma`."""

    low: float
    high: float
    sigma: float

    @cached_property
    def resolution(self) -> float:
        """The least deviation of a typical peak on the grid."""
        return max(self.sigma, _SHARPEST * (self.low + self.high) / 2)

    @cached_property
    def blur(self) -> float:
        """What a scan is blurred by before it is read at the points `q`."""
        return float(np.sqrt(max(self.resolution**2 - self.sigma**2, (self.resolution / 3) ** 2)))

    @cached_property
    def q(self) -> Floats:
        return np.linspace(
            self.low, self.high, int(_POINTS_A_SIGMA * (self.high - self.low) / self.resolution) + 8
        )

    @cached_property
    def step(self) -> float:
        """In log q."""
        return min(self.resolution / self.high / 2, LARGEST_STRAIN / _LEAST_STRAINS)

    @cached_property
    def reach(self) -> int:
        """The number of steps in the largest strain."""
        return round(LARGEST_STRAIN / self.step)

    @cached_property
    def strains(self) -> Floats:
        return self.step * np.arange(-self.reach, self.reach + 1, dtype=np.float64)

    @cached_property
    def places(self) -> Floats:
        """The q of each value of a density. It runs past the scans, since lines move into them."""
        margin = 2 * self.reach
        count = int(np.log(self.high / self.low) / self.step) + 2 * margin
        return self.low * np.exp(self.step * (np.arange(count) - margin))

    def _shapes_at(self, q: Floats, blur: float = 0.0) -> list[csr_array]:
        """For each width, the matrix from a shifted density to its pattern at these points."""
        apart = q[:, None] - self.places[self.reach : -self.reach]
        sigmas = np.hypot(self.sigma * WIDTHS, blur)
        least = _NARROWEST * self.step * self.places[self.reach : -self.reach]
        return [
            csr_array(np.where(abs(apart) < 4 * s, np.exp(-0.5 * (apart / s) ** 2) / s, 0))
            for s in np.maximum(sigmas[:, None], least)
        ]

    @cached_property
    def shapes(self) -> list[csr_array]:
        return self._shapes_at(self.q, self.blur)

    @cached_property
    def _bands(self) -> Bands:
        """The `shapes`, one under another."""
        return Bands.of(vstack(self.shapes, format="csr"))

    def _placed(self, chosen: Ints) -> tuple[Ints, Ints]:
        """How far each strain slides the density, and the first row of each width in `_bands`."""
        return chosen[:, 0].copy(), chosen[:, 1] * len(self.q)

    def shifted(self, density: Floats) -> Floats:
        """A row for each of `strains`."""
        return np.lib.stride_tricks.sliding_window_view(density, len(density) - 2 * self.reach)

    def versions(self, density: Floats) -> Floats:
        """The pattern at every strain and width: S×W×M, in single precision."""
        drawn: np.ndarray = np.zeros((len(WIDTHS) * len(self.q), len(self.strains)), np.float32)
        at_every_shift(self._bands, density.astype(np.float32), drawn)
        return np.ascontiguousarray(drawn.T).reshape(len(self.strains), len(WIDTHS), -1)

    def draw(self, density: Floats, chosen: Ints) -> Floats:
        """A pattern for each row of `chosen`, which holds the indices of a strain and a width."""
        drawn = np.zeros((len(chosen), len(self.q)))
        at_shifts(self._bands, density, *self._placed(chosen), drawn)
        return drawn

    @cached_property
    def _fine(self) -> tuple[Floats, list[csr_array]]:
        q = np.linspace(self.low, self.high, 4 * len(self.q))
        return q, self._shapes_at(q)

    def unblurred(self, density: Floats, strain: int, width: int, q: Floats) -> Floats:
        """The pattern as the scan itself shows it, at these points."""
        points, shapes = self._fine
        return np.interp(q, points, shapes[width] @ self.shifted(density)[strain], 0, 0)

    def gather(self, patterns: Floats, chosen: Ints) -> Floats:
        """The transpose of `draw`: patterns carried back to the places, and summed."""
        total = np.zeros(len(self.places))
        carried_back(self._bands, patterns, *self._placed(chosen), total)
        return total

    def sharpened(self, pattern: Floats) -> Floats:
        """A density that draws this pattern, by Richardson-Lucy: ρ ← ρ · Aᵀ(y / Aρ) / Aᵀ1."""
        shape = self.shapes[USUAL - 1]
        back, pattern = shape.T, pattern.clip(0)
        cover = back @ np.ones(len(pattern))
        cover = np.maximum(cover, _LEAST_COVER * cover.max())
        density = np.ones(len(cover))
        for _ in range(_SHARPENINGS):
            density *= back @ (pattern / (shape @ density + 1e-12)) / cover
        return np.pad(density, self.reach)

    def peaks(self, density: Floats) -> tuple[Floats, Floats]:
        """The q and the relative height of each distinct peak, at no strain."""
        drawn = self.shapes[USUAL - 1] @ self.shifted(density)[self.reach]
        drawn = drawn / (drawn.max() or 1)
        tops = scipy.signal.find_peaks(drawn, height=_LEAST_LINE, prominence=_LEAST_LINE)[0]
        before, top, after = (np.log(drawn[tops + step] + 1e-9) for step in (-1, 0, 1))
        vertex = (before - after) / (2 * np.minimum(before - 2 * top + after, -1e-12))
        return np.interp(tops + vertex, np.arange(len(drawn)), self.q), drawn[tops]
