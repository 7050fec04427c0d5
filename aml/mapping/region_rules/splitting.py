"""Look closer at a region, in case it holds two phases that differ only in detail.

A superlattice peak or a small jump in the lattice is lost in a whole pattern's 150 numbers. So
the scans say where to look, and the kernel then groups close-ups of those places.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from aml.core.arrays import Floats, Ints
from aml.diffraction.preparation import BIN_COUNT, rebin_and_normalize
from aml.mapping.region_rules.discontinuities import (
    by_abrupt_change,
    by_change_of_shape,
    by_lattice_jump,
)
from aml.mapping.region_rules.extra_peaks import by_extra_peaks
from aml.mapping.scans import Scans

Kernel = Callable[[Floats, Floats], Floats]

_QUORUM = 3  # scans that must show a difference; fewer may be a stray grain or a speck of dust
_LEAST_SHARE = 0.025  # of all the scans: a little under the smallest region that is searched for
_EXAMPLES = 20  # of each kind, for the kernel to compare with


class Division(NamedTuple):
    """`leaning` runs from 0 for the first kind to 1 for the second, or is None for one kind.

    `doubtful` holds the scans that show a difference which too few others confirm.
    """

    leaning: Floats | None
    doubtful: Ints


def divide(rows: Ints, scans: Scans, kernel: Kernel) -> Division:
    """`rows` are the region's scans."""
    doubtful = rows[:0]
    for look in (
        (by_lattice_jump, by_extra_peaks, by_change_of_shape, by_abrupt_change)
        if len(rows) >= _QUORUM
        else ()
    ):
        if (kinds := look(rows, scans)) is None:
            continue
        if len(fewer := min(kinds.first, kinds.second, key=len)) < _QUORUM:
            doubtful = np.union1d(doubtful, rows[fewer])
            continue
        close_ups = rebin_and_normalize(kinds.close_ups, BIN_COUNT)
        first, second = (
            kernel(close_ups, close_ups[kind[:_EXAMPLES]]).mean(axis=1)
            for kind in (kinds.first, kinds.second)
        )
        nearness = second - first
        low, high = np.median(nearness[kinds.first]), np.median(nearness[kinds.second])
        leaning = ((nearness - low) / max(high - low, 1e-6)).clip(0, 1)
        if min((leaning > 0.5).sum(), (leaning < 0.5).sum()) > _LEAST_SHARE * len(scans.sites):
            return Division(leaning, rows[:0])
    return Division(None, doubtful)
