"""Compare the scans of one library, with cached results for each pair."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import squareform

from aml.core.arrays import Floats
from aml.core.library import Unit
from aml.diffraction.blends import (
    Blend,
    BlendComponent,
    find_amorphous_blends,
    find_blend_pairs,
    fit_component,
)
from aml.diffraction.peak_matching import (
    HEIGHT,
    STRAIN_SENSITIVITY,
    WIDTH,
    compare_scans,
)
from aml.diffraction.signal_extraction import Signal

MIN_UNSHARED_HEIGHT = 0.025  # of the tallest peak: a lower unshared peak is a trace, not a phase
_SAME_PATTERN_MISMATCH = 0.001  # a mismatch that the choice of smoothing alone can give
SAME_PHASE_MISMATCH = 0.012  # the mismatch of a second phase at about 8% of the height
_MAX_TEXTURE_MISMATCH = 0.45  # the same peaks, with heights changed about tenfold
_MAX_TEXTURE_UNPAIRED_FRACTION = 0.2  # of that mismatch, from weak peaks that vanish
MAX_POSITION_ERROR_WIDTHS = 0.12  # texture changes heights, but not positions
_MIN_SIGNIFICANT_STRAIN = 0.008  # more than stress or a height error causes
_SAME_MAIN_PHASE_MISMATCH = 0.2  # the mismatch of other phases at about half the height
_MIN_MAIN_PHASE_PEAKS = 6  # more than two structures share by chance after one strain
MIN_PAIRED_PEAKS = 4  # a strain and a height error can align two or three by chance
_MAX_SHIFT_ONLY_MISMATCH = 0.006  # the mismatch of heights that change by about 15%
_DENSE_PATTERN_PEAKS = 20  # this many peaks cannot shift unequally without crossing
_MAX_CROSSING_MISMATCH = 0.05  # the mismatch that such crossings can cause
_MAX_MERGED_HEIGHT = 0.1  # of the tallest peak: a lower peak can merge into a taller one
_MATCH_CACHE_SIZE = 100_000  # pairs, of about a kilobyte each
_MATRIX_CACHE_SIZE = 64  # groups of scans: every region, in the last few steps


class ScanMatch(NamedTuple):
    """How a second scan differs from a first, once they are aligned."""

    mismatch: float  # about 1 − cosine between their peaks, less what noise explains
    unpaired: float  # the part of it from peaks with no partner
    strain: float  # maps the first scan onto the second
    position_error: float  # mean residual of the paired peaks' positions, in peak widths
    unshared: float  # relative height of the tallest peak that the other scan clearly lacks
    lines: Floats  # a row for each peak of either, with the columns of `LineColumn`
    paired_count: int  # how many peaks the two have in common

    @property
    def is_same_phase(self) -> bool:
        """Whether strain, height error, texture and noise explain the difference."""
        is_texture = (
            self.unpaired < _MAX_TEXTURE_UNPAIRED_FRACTION * self.mismatch
            and self.position_error < MAX_POSITION_ERROR_WIDTHS
        )
        return self.mismatch < (_MAX_TEXTURE_MISMATCH if is_texture else SAME_PHASE_MISMATCH)

    @property
    def has_same_peaks(self) -> bool:
        """Whether they are one phase, and neither has a peak that the other lacks."""
        return self.unshared < MIN_UNSHARED_HEIGHT and self.is_same_phase

    @property
    def is_shift_only(self) -> bool:
        """Whether several paired peaks keep their heights, whatever their individual shifts."""
        is_crowded = (
            self.paired_count >= _DENSE_PATTERN_PEAKS
            and self.position_error > MAX_POSITION_ERROR_WIDTHS
        )
        is_kept = (
            self.mismatch < (_MAX_CROSSING_MISMATCH if is_crowded else _MAX_SHIFT_ONLY_MISMATCH)
            and self.unshared < _MAX_MERGED_HEIGHT
        )
        return is_kept and self.paired_count >= MIN_PAIRED_PEAKS

    @property
    def is_same_main_phase(self) -> bool:
        """Whether many peaks shift together, which chance or a second phase cannot explain."""
        has_moved = (
            abs(self.strain) > _MIN_SIGNIFICANT_STRAIN
            and self.position_error < MAX_POSITION_ERROR_WIDTHS
        )
        return (
            has_moved
            and self.mismatch < _SAME_MAIN_PHASE_MISMATCH
            and self.paired_count >= _MIN_MAIN_PHASE_PEAKS
        )

    @property
    def is_same_pattern(self) -> bool:
        """Whether strain, height error and noise explain the difference, without texture."""
        return self.mismatch < _SAME_PATTERN_MISMATCH and self.unshared < MIN_UNSHARED_HEIGHT


class MismatchMatrices(NamedTuple):
    """Square matrices of the fields of `ScanMatch`, over all pairs of a group of scans."""

    mismatch: Floats
    unpaired: Floats
    unshared: Floats


class ScanComparator:
    def __init__(self, unit: Unit | None) -> None:
        self._unit = unit
        self._matches: dict[tuple[Signal, Signal], ScanMatch] = {}
        self._differences: dict[tuple[Signal, ...], MismatchMatrices] = {}
        self._blends: dict[Signal, tuple[list[Signal], list[Blend]]] = {}
        self._tables: dict[Signal, Floats] = {}

    def copy_without_cache(self) -> ScanComparator:
        """Return a comparator with empty caches, for scans whose results need not be kept."""
        return ScanComparator(self._unit)

    def match_scans(self, first: Signal, second: Signal) -> ScanMatch:
        if (found := self._matches.get((first, second))) is None:
            if len(self._matches) == _MATCH_CACHE_SIZE:
                self._matches.clear()
            found = ScanMatch(
                *compare_scans(
                    first.normalized,
                    self._get_peak_table(first),
                    second.normalized,
                    self._get_peak_table(second),
                )
            )
            self._matches[first, second] = found
        return found

    def compute_mismatch_matrices(self, signals: tuple[Signal, ...]) -> MismatchMatrices:
        if (found := self._differences.get(signals)) is None:
            if len(self._differences) == _MATRIX_CACHE_SIZE:
                self._differences.clear()
            matches = (self.match_scans(*pair) for pair in combinations(signals, 2))
            table = np.array([(m.mismatch, m.unpaired, m.unshared) for m in matches]).reshape(-1, 3)
            found = self._differences[signals] = MismatchMatrices(*map(squareform, table.T))
        return found

    def find_blends(self, signal: Signal, others: list[Signal]) -> list[Blend]:
        """Return the pairs of `others` that sum to `signal`. The last result is cached."""
        asked, found = self._blends.get(signal, ([], []))
        if asked != others:
            peaks = self._get_peak_table(signal)
            parts = [
                BlendComponent(
                    *fit_component(
                        signal.normalized, peaks, other.normalized, self._get_peak_table(other)
                    )
                )
                for other in others
            ]
            found = find_blend_pairs(peaks[:, HEIGHT], parts) if parts else []
            found = found or find_amorphous_blends(signal, others, parts)
            self._blends[signal] = others, found
        return found

    def compute_peak_width_strain(self, signal: Signal) -> float:
        """Return the strain that shifts the tallest peak by its width, or inf with no peak."""
        peaks = self._get_peak_table(signal)
        return float(peaks[0, WIDTH] / peaks[0, STRAIN_SENSITIVITY]) if len(peaks) else np.inf

    def _get_peak_table(self, signal: Signal) -> Floats:
        """Return each peak's position, relative height, width, and shift per unit strain.

        An axis of unknown unit is treated as q. If it is 2θ, the fitted offset compensates for most
        of the difference.
        """
        if (table := self._tables.get(signal)) is None:
            position, height, width = signal.peaks.T
            is_angle = self._unit == "2theta"
            gain = np.degrees(2 * np.tan(np.radians(position / 2))) if is_angle else position
            columns = position, height / signal.max_height, width, np.maximum(np.abs(gain), width)
            table = self._tables[signal] = np.column_stack(columns)
        return table
