"""Whether some of a region's scans have peaks that the others lack."""

import numpy as np
from scipy.spatial.distance import cdist, squareform

from aml.core.arrays import Bools, Floats, Ints
from aml.diffraction.peak_matching import LineColumn
from aml.diffraction.similarity import MAX_POSITION_ERROR_WIDTHS, MIN_UNSHARED_HEIGHT
from aml.mapping.scans import QUARTILE, ScanPartition, Scans, find_two_medoids

_LEVELS_APART = 4  # times the scatter of both levels; cutting a ramp in half gives 1.4
_ABSENT = 8  # times lower than where they are present, if their heights there are not level
_STANDS_OUT = 6  # times the usual difference between two scans of one kind
_USUAL = 0.6  # the quantile of those differences: pairs with no odd scan, if a fifth are odd
_TELLING = 3  # of a lender's tallest peaks, which must all be in the borrower
_PRESENT = 0.25  # of a peak's height where it is whole; matching takes a lower one as lacking
_UNTEXTURED = 0.02  # the mismatch of heights that change by 30%, far too little to hide a peak
_ACROSS = 6  # pairs of scans, the nearest of two kinds
_LENDERS = 6  # the nearest scans of other regions, which may lend a scan their peaks
_LENT = 3  # a borrowed peak may be this many times taller than the lender's share suggests


def by_extra_peaks(rows: Ints, scans: Scans) -> ScanPartition | None:
    """Two kinds of scan, where one has peaks that no neighbouring region accounts for."""
    mismatch, unpaired, unshared = scans.compute_differences(rows)
    if (found := _unborrowed(rows, unshared, scans)) is None:
        return None
    compared, one, other = found
    among = np.ix_(compared, compared)
    own, heights = _telling_heights(rows[one], rows[other], rows, scans)
    if (tallest := np.abs(own).max(initial=0)) < MIN_UNSHARED_HEIGHT:
        return None
    amounts = heights @ np.sign(own)
    is_second = _two_levels(amounts[compared], (amounts[one] + amounts[other]) / 2, own)
    if is_second is None:
        return None
    # Texture can hide one weak peak, but it also changes the heights of the peaks that remain.
    texture = np.median((mismatch - unpaired)[among][np.ix_(is_second, ~is_second)])
    is_telling = (len(own) > 1 or texture < _UNTEXTURED) and _stands_out(unshared[among], is_second)
    if not (is_telling or _stands_out(mismatch[among], is_second)):
        return None
    is_uneven = (
        scans.match_unordered(rows[one], rows[other]).position_error > MAX_POSITION_ERROR_WIDTHS
    )
    if is_uneven and _has_moved_away(rows[compared], unshared[among], is_second, tallest, scans):
        return None
    has = np.minimum(heights, np.abs(own))
    return ScanPartition(
        compared[~is_second], compared[is_second], np.hstack([has, np.abs(own) - has])
    )


def _unborrowed(rows: Ints, unshared: Floats, scans: Scans) -> tuple[Ints, int, int] | None:
    """The places of the scans with no neighbour's peaks, and of the two that stand for them."""
    compared = np.arange(len(unshared))
    while (
        len(compared)
        and (among := unshared[np.ix_(compared, compared)]).max() >= MIN_UNSHARED_HEIGHT
    ):
        one, other = compared[list(find_two_medoids(among))]
        if (borrower := _borrower(rows[one], rows[other], rows, scans)) is None:
            return compared, one, other
        mixed, pure = (one, other) if borrower == rows[one] else (other, one)
        compared = compared[(unshared[mixed] >= unshared[pure])[compared] & (compared != mixed)]
    return None


def _has_moved_away(rows: Ints, unshared: Floats, side: Bools, height: float, scans: Scans) -> bool:
    """Whether a peak that seems extra has only moved, since neighbours do not differ by it."""
    apart = cdist(scans.points[rows[side]], scans.points[rows[~side]])
    across = unshared[np.ix_(side, ~side)].ravel()[apart.argsort(axis=None)[:_ACROSS]]
    return bool(np.median(across) < _PRESENT * height)


def _stands_out(differences: Floats, side: Bools) -> bool:
    """Whether scans differ far more across the two sides than within either."""
    within = (squareform(differences[np.ix_(rows, rows)]) for rows in (side, ~side))
    usual = max((np.quantile(pairs, _USUAL) for pairs in within if len(pairs)), default=0.0)
    return bool(np.median(differences[np.ix_(side, ~side)]) > _STANDS_OUT * usual)


def _two_levels(amounts: Floats, middle: float, own: Floats) -> Bools | None:
    """Which scans are of the second kind, if the amounts are at two levels and not on a ramp."""
    is_second = amounts > middle
    if is_second.all() or not is_second.any():
        return None
    low, high = (np.median(amounts[side]) for side in (~is_second, is_second))
    away = np.abs(amounts - np.where(is_second, high, low))
    scatter = (np.median(away[is_second]) + np.median(away[~is_second])) / QUARTILE
    if high - low > _LEVELS_APART * scatter:
        return is_second
    # Texture may scatter the peaks' heights where they are present, but not where they are absent.
    sizes = np.abs(amounts)
    has = sizes > _PRESENT * np.abs(own).sum()
    if has.all() or not has.any() or np.ptp(np.sign(own)):
        return None
    # Quartiles, so that a few odd scans on either side do not decide.
    is_clear = np.quantile(sizes[has], 0.25) > _ABSENT * np.quantile(sizes[~has], 0.75)
    return has == (own[0] > 0) if is_clear else None


def _extras(one: int, other: int, scans: Scans) -> list[tuple[int, Floats, Floats, Floats]]:
    """For each of two scans: its row, and the position, width and signed height of its extras."""
    lines = scans.match(one, other).lines
    ours, theirs = (
        lines[lines[:, LineColumn.UNSHARED_HEIGHT] < 0],
        lines[lines[:, LineColumn.UNSHARED_HEIGHT] > 0],
    )
    return [
        (row, peaks[:, place], peaks[:, LineColumn.MAX_WIDTH], peaks[:, LineColumn.UNSHARED_HEIGHT])
        for row, peaks, place in (
            (one, ours, LineColumn.FIRST_POSITION),
            (other, theirs, LineColumn.SECOND_POSITION),
        )
        if len(peaks)
    ]


def _borrower(one: int, other: int, rows: Ints, scans: Scans) -> int | None:
    """Whichever of two scans has its extra peaks from a neighbouring region, as a mixture does."""
    outside = np.delete(np.arange(len(scans.sites)), rows)
    for row, positions, widths, heights in _extras(one, other, scans):
        away = cdist(scans.points[[row]], scans.points[outside])[0]
        lent = np.zeros(len(heights))
        for lender in (scans.signals[near] for near in outside[away.argsort()[:_LENDERS]]):
            if len(tallest := lender.peaks[:_TELLING]):
                seen = scans.signals[row].get_heights_near(tallest[:, 0], tallest[:, 2])
                share = (seen * lender.max_height / tallest[:, 1]).min()
                lent = np.maximum(lent, share * lender.get_heights_near(positions, widths))
        heights = np.abs(heights)
        if heights[_LENT * lent > heights].sum() > heights.sum() / 2:
            return row
    return None


def _telling_heights(one: int, other: int, rows: Ints, scans: Scans) -> tuple[Floats, Floats]:
    """The peaks that only one of two scans has, and their heights in each scan of the region.

    The first are negative for the peaks of `one`.
    """
    own, seen = [np.zeros(0)], [np.zeros((len(rows), 0))]
    for owner, positions, widths, heights in _extras(one, other, scans):
        own.append(heights)
        seen.append(np.array([_aligned(row, owner, positions, widths, scans) for row in rows]))
    return np.concatenate(own), np.hstack(seen)


def _aligned(row: int, owner: int, positions: Floats, widths: Floats, scans: Scans) -> Floats:
    """A scan's heights where some of the owner's peaks fall in it."""
    lines = scans.match(owner, row).lines
    same = np.abs(lines[:, LineColumn.FIRST_POSITION] - positions[:, None]).argmin(axis=1)
    return scans.signals[row].get_heights_near(lines[same, LineColumn.SECOND_POSITION], widths)
