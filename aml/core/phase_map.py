"""A phase map: the region of each site, with its probabilities."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from aml.core.arrays import Bools, Floats, Ints

NO_REGION = -1


@dataclass(frozen=True, eq=False)
class PhaseMap:
    """`labels` (N) are region numbers, and `probabilities` (N×K) has a column for each number.

    `uncertainty` is the larger of the expected fraction of sites that measuring all sites would
    reassign and twice the probability that a small region was missed, plus the fraction that is
    `unknown`. Unknown sites lie in a part of the library with no usable scan. Their labels are
    extrapolated from their neighbours, and a map that has any is never `converged`.
    """

    labels: Ints
    probabilities: Floats
    measured: Bools
    uncertainty: float
    converged: bool
    unknown: Bools

    @property
    def confidence(self) -> Floats:
        return np.where(self.unknown, 0.0, self.probabilities.max(axis=1))

    @property
    def known_labels(self) -> Ints:
        """The labels as they are shown and saved, with `NO_REGION` at the unknown sites."""
        return np.where(self.unknown, NO_REGION, self.labels)

    @property
    def regions(self) -> list[int]:
        """The region numbers in use. They are not contiguous after regions merge."""
        return np.unique(self.labels[~self.unknown]).tolist() if self.measured.any() else []


def create_blank_map(site_count: int, region_count: int | None) -> PhaseMap:
    column_count = region_count or 1
    labels = np.zeros(site_count, dtype=np.int64)
    uniform = np.full((site_count, column_count), 1 / column_count)
    empty_mask = np.zeros(site_count, dtype=bool)
    return PhaseMap(labels, uniform, empty_mask, 1.0, False, empty_mask)


def find_main_phases(
    site_phases: list[tuple[int, list[str]]], phase_map: PhaseMap
) -> dict[int, str]:
    """Return each region's most common crystal phases, from (site, phases) pairs."""
    counts_by_region: dict[int, Counter[str]] = {}
    for site, phases in site_phases:
        if phases and phase_map.measured[site]:
            counts_by_region.setdefault(int(phase_map.labels[site]), Counter())[
                " + ".join(phases)
            ] += 1
    return {region: counts.most_common(1)[0][0] for region, counts in counts_by_region.items()}
