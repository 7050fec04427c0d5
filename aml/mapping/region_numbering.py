"""Keep each region's number from one map of a run to the next."""

from collections.abc import Collection

import numpy as np
from scipy.optimize import linear_sum_assignment

from aml.core.arrays import Ints


def match_region_numbers(
    labels: Ints, count: int, previous_labels: Ints | None, reserved: Collection[int]
) -> Ints:
    """A number for each of `count` new regions: that of the old region which it most overlaps.

    The rest get the lowest numbers that are neither taken nor `reserved`.
    """
    numbers = np.full(count, -1)
    if previous_labels is not None:
        overlap = np.zeros((count, previous_labels.max() + 1))
        np.add.at(overlap, (labels, previous_labels), 1)
        new, old = linear_sum_assignment(overlap, maximize=True)
        numbers[new] = np.where(overlap[new, old] > 0, old, -1)
    free = np.setdiff1d(np.arange(2 * count + len(reserved)), [*numbers, *reserved])
    numbers[numbers < 0] = free[: (numbers < 0).sum()]
    return numbers
