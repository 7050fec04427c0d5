"""The scans of two-phase bands, which belong with whichever phase they hold more of.

A run measures most along boundaries, so its scans are often mixed. Those would hide what the pure
scans show, so they are set aside while regions are joined and divided, and placed afterwards.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from aml.core.arrays import Bools, Floats, Ints
from aml.mapping.scans import Scans

_NEAREST = 5  # scans that may be a mixed scan's parts; and as many again of the spread ones,
_SPREAD = 40  # which are the earliest, since in a dense map the nearest are as mixed as it is
_MANY_PEAKS = 8  # with fewer, the two phases have about as many, and the kernel favours neither
_HANDED_ON = 2  # steps from a mixed scan to pure ones, since a part may itself be mixed


class Mixtures(NamedTuple):
    """Each has a row for each scan. A pure scan's two parts are both itself."""

    parts: Ints
    shares: Floats
    is_lopsided: Bools  # whether one part may have far more peaks than the other, as beside a glass

    @classmethod
    def among(cls, scans: Scans) -> Self:
        """Of the pairs that add up to a scan, the closest with the fewest mixed parts is taken."""
        apart = cdist(scans.points, scans.points)
        np.fill_diagonal(apart, np.inf)
        near = [some.argsort(axis=1)[:, :_NEAREST] for some in (apart, apart[:, :_SPREAD])]
        others = [sorted(set(rows) - {row}) for row, rows in enumerate(np.hstack(near).tolist())]
        found = [scans.find_blends(row, rows) for row, rows in enumerate(others)]
        parts, second = np.arange(len(found)).repeat(2).reshape(-1, 2), np.zeros(len(found))
        for row, (rows, blends) in enumerate(zip(others, found, strict=True)):
            if blends:
                best = min(blends, key=lambda blend: sum(bool(found[rows[k]]) for k in blend[:2]))
                parts[row], second[row] = (
                    (rows[best.first], rows[best.second]),
                    best.second_fraction,
                )
        peaks = np.array([len(signal.peaks) for signal in scans.signals])
        is_lopsided = (peaks >= _MANY_PEAKS) | (peaks[parts].min(axis=1) == 0)
        return cls(parts, np.column_stack([1 - second, second]), is_lopsided)

    @property
    def is_pure(self) -> Bools:
        return self.parts[:, 0] == self.parts[:, 1]

    def by_lever_rule(self, distances: Floats, is_adrift: Bools) -> Floats:
        """A mixed scan's distances become s₁·d₁ + s₂·d₂, from its pure parts' shares and distances.

        They then run straight across a band, and are equal where the phases are, whereas the
        kernel favours the phase with more peaks. A scan that the kernel put with neither part
        stays, unless it `is_adrift` because its own cluster was dropped.
        """
        owners = distances.argmin(axis=1)
        agrees = is_adrift | (
            self.is_lopsided & (owners[self.parts] == owners[:, None]).any(axis=1)
        )
        between = np.einsum("np,npk->nk", self.shares, distances[self.parts])
        return np.where(
            (agrees & self.is_pure[self.parts].all(axis=1))[:, None], between, distances
        )

    def following(self, values: Floats, rows: Ints) -> Floats:
        """For each scan, the mean of its parts' `values` by their shares; 0 if they have none.

        `rows` are the pure scans that the values are for.
        """
        means, is_known = np.zeros(len(self.parts)), np.zeros(len(self.parts), dtype=bool)
        means[rows], is_known[rows] = values, True
        for _ in range(_HANDED_ON):
            weights = self.shares * is_known[self.parts]
            total = weights.sum(axis=1)
            means, is_known = (
                (weights * means[self.parts]).sum(axis=1) / total.clip(1e-9),
                total > 0,
            )
        return means
