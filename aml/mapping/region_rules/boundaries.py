"""What the scans on either side of a border between two clusters say of it.

The kernel cuts where patterns differ most overall. With sharp peaks that is where a strain has
moved them off one another, which may be the middle of one phase, or just beside a real boundary.
"""

import numpy as np
from scipy.spatial.distance import cdist

from aml.core.arrays import Bools, Floats, Ints
from aml.diffraction.similarity import ScanMatch
from aml.mapping.scans import REPRESENTATIVE_COUNT, Scans

_SEAM = 8  # pairs of scans, the nearest across a border
_LEAST_APART = 0.2  # library radii; over less, even a change of phase can be lost in the noise
_CROSSES, _CROSSES_ERROR = 0.3, 0.1  # the share of those pairs that must be alike, and its error
_LEAST_MOVE = 0.25  # widths; scans that are alike and have not moved only show a misplaced border
_NEIGHBOURS = 7  # pure scans, of which a scan may follow one into another region
_MAJORITY = 0.5  # of a region's speakers, that a scan must be like to move there
_CLEAR = 0.1  # of the tallest peak: a scan moves only if it differs from its region by such a peak
_LEAST_PAIRED = 3  # peaks, since a strain and a height error line up any two
_MARGIN = 0.25  # and by how much more than of its own region's: two speakers, so not one odd one


def seamlessness(ones: Ints, others: Ints, scans: Scans) -> float:
    """By how many standard errors one cluster runs on into the other; −∞ if it does not.

    Where cell edges strain unequally, no one strain aligns scans from the two ends of a phase.
    But it does align neighbours, all the way along, and across a real boundary it does not.
    """
    ones, others = (
        np.sort(rows)[: 2 * REPRESENTATIVE_COUNT] for rows in (ones, others)
    )  # the most spread
    apart = cdist(scans.points[ones], scans.points[others])
    first, second = np.nonzero(apart > _LEAST_APART)
    seam = apart[first, second].argsort()[:_SEAM]
    pairs = zip(ones[first[seam]].tolist(), others[second[seam]].tolist(), strict=True)
    crossings = sum(_has_moved(*pair, scans) for pair in pairs)
    return (
        (crossings / len(seam) - _CROSSES) / _CROSSES_ERROR
        if crossings > _CROSSES * len(seam)
        else -np.inf
    )


def _has_moved(one: int, other: int, scans: Scans) -> bool:
    match, width = (
        scans.match_unordered(one, other),
        scans.likeness.compute_peak_width_strain(scans.signals[one]),
    )
    return match.is_shift_only and abs(match.strain) / width + match.position_error > _LEAST_MOVE


def resettled(distances: Floats, is_pure: Bools, scans: Scans) -> Floats:
    """The distances, once each pure scan is in the nearby region whose peaks it has.

    A scan that moves takes the distances of the neighbour that it follows, and its own neighbours
    may then follow it.
    """
    distances, owners, pure = distances.copy(), distances.argmin(axis=1), np.flatnonzero(is_pure)
    near = pure[cdist(scans.points, scans.points[pure]).argsort(axis=1)[:, :_NEIGHBOURS]]
    speakers = {
        region: pure[owners[pure] == region][:REPRESENTATIVE_COUNT].tolist() for region in {*owners}
    }

    def with_speakers(row: int, region: int) -> list[ScanMatch]:
        return [scans.match_unordered(row, other) for other in speakers[region] if other != row]

    may_move = is_pure.copy()
    waiting = is_pure & (owners[near] != owners[:, None]).any(axis=1)
    while waiting.any():
        waiting[row := int(waiting.argmax())] = False
        for other in near[row][owners[near[row]] != owners[row]].tolist():
            match = scans.match_unordered(row, other)
            if match.paired_count < _LEAST_PAIRED or not match.has_same_peaks:
                continue
            if _belongs_abroad(with_speakers(row, owners[row]), with_speakers(row, owners[other])):
                distances[row], owners[row], may_move[row] = distances[other], owners[other], False
                waiting |= may_move & (near == row).any(axis=1)
                break
    return distances


def _belongs_abroad(at_home: list[ScanMatch], abroad: list[ScanMatch]) -> bool:
    """Support is counted as if one more speaker had disagreed, since a few can agree by chance."""
    own, other = (
        sum(match.has_same_peaks for match in matches) / (len(matches) + 1)
        for matches in (at_home, abroad)
    )
    unlike = sum(match.unshared > _CLEAR for match in at_home)
    return other > max(_MAJORITY, own + _MARGIN) and unlike >= _MAJORITY * len(at_home)
