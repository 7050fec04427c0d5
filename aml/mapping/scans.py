"""The measured scans, in the forms that clustering needs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aml.core.arrays import Floats, Ints
from aml.diffraction.blends import Blend
from aml.diffraction.signal_extraction import Signal
from aml.diffraction.similarity import MismatchMatrices, ScanComparator, ScanMatch

QUARTILE = 0.6745  # σ: the median size of a normal deviate
REPRESENTATIVE_COUNT = 8  # scans that represent a cluster: enough that two outliers do not decide
_TIE_BREAK = 1e-6  # a weight too small to matter, except between equal costs
_MAX_PAIRWISE_SCANS = 40  # of a region's scans, where every pair of them is


@dataclass(frozen=True, eq=False)
class Scans:
    """A row for each scan, the earliest first. `points` are their positions in the `Space`.

    `ranks` gives each site's rank along a library of one dimension, and is otherwise None.
    """

    sites: Ints
    points: Floats
    prepared: Floats
    signals: list[Signal]
    likeness: ScanComparator
    ranks: Ints | None = None

    def match(self, first: int, second: int) -> ScanMatch:
        return self.likeness.match_scans(self.signals[first], self.signals[second])

    def match_unordered(self, first: int, second: int) -> ScanMatch:
        """The same, for the measures that have no direction, so that a pair is compared once."""
        return self.match(first, second) if first < second else self.match(second, first)

    def compute_differences(self, rows: Ints) -> MismatchMatrices:
        """Between every two of the first of these ascending rows."""
        return self.likeness.compute_mismatch_matrices(
            tuple(self.signals[row] for row in rows[:_MAX_PAIRWISE_SCANS])
        )

    def select_rows(self, rows: Ints) -> Scans:
        signals = [self.signals[row] for row in rows]
        ranks = None if self.ranks is None else self.ranks[rows]
        arrays = self.sites[rows], self.points[rows], self.prepared[rows]
        return Scans(*arrays, signals, self.likeness, ranks)

    def find_blends(self, row: int, others: list[int]) -> list[Blend]:
        """The pairs of `others`, as indices in that list, that a scan is the sum of."""
        return self.likeness.find_blends(
            self.signals[row], [self.signals[other] for other in others]
        )


class ScanPartition(NamedTuple):
    """Two kinds of scan in one region, as indices in its list of rows.

    `close_ups` has a row for each of the region's scans, of just what tells the kinds apart.
    """

    first: Ints
    second: Ints
    close_ups: Floats

    @classmethod
    def along(cls, first: Ints, second: Ints, progress: Floats) -> ScanPartition:
        """For kinds that one number tells apart: 0 for the first, and 1 for the second."""
        return cls(first, second, np.column_stack([1 - progress, progress]))


def find_two_medoids(differences: Floats) -> tuple[int, int]:
    """The two medoids of `compute_differences`. Ties go to the most different pair."""
    cost = np.minimum(differences[:, None], differences[None]).sum(axis=2)
    cost -= _TIE_BREAK * differences
    return divmod(int(cost.argmin()), len(cost))
