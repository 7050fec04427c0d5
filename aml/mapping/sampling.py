"""Of many scans only a sample is clustered, and each other scan takes its nearest's region."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from aml.core.arrays import TIE_DECIMALS, Floats, Ints
from aml.diffraction.similarity import ScanMatch
from aml.mapping.scans import Scans
from aml.mapping.space import MAX_SAMPLE_SIZE, Space

_SPREAD_COUNT = (
    MAX_SAMPLE_SIZE // 2
)  # sites whose nearest scans cover the library, however uneven the run
_OUTLIER_COUNT = (
    MAX_SAMPLE_SIZE // 12
)  # scans least like the rest of the sample, which may show a new phase
_CANDIDATE_COUNT = (
    3  # sampled scans, by similarity and by distance, to compare each other scan with
)


def select_sample_rows(measured: Ints, prepared: Floats, space: Space) -> Ints:
    """Which of a run's scans to cluster, in ascending order: all of them, up to `MAX_SAMPLE_SIZE`.

    The sample has scans that are spread over the library, then random ones, which lie along
    the boundaries as a run's scans do, and then the outliers. The random sample is seeded by the
    site's index, so one more scan barely changes it, and the last map's comparisons are reused.
    """
    if len(measured) <= MAX_SAMPLE_SIZE:
        return np.arange(len(measured))
    random_keys = np.random.default_rng(1).random(len(space.points))
    spread_sites = space.sample[random_keys[space.sample].argsort()[:_SPREAD_COUNT]]
    priorities = random_keys[measured]
    priorities[KDTree(space.points[measured]).query(space.points[spread_sites])[1]] = -1
    selected, others = np.split(
        priorities.argsort(kind="stable"), [MAX_SAMPLE_SIZE - _OUTLIER_COUNT]
    )
    similarities = (prepared[others] @ prepared[selected].T).max(axis=1).round(TIE_DECIMALS)
    return np.sort([*selected, *others[similarities.argsort(kind="stable")[:_OUTLIER_COUNT]]])


def find_nearest_clustered_scans(
    similarities: Floats,
    points: Floats,
    sample: Scans,
    regions: Ints,
    matches: Callable[[int, list[int]], list[ScanMatch]],
) -> Ints:
    """For each scan outside the `sample`, return the row of its nearest scan in the sample.

    `similarities` are to the sample, and `points` are their positions. A scan takes the
    most similar, unless its candidates are in different `regions`. It then takes the candidate
    whose peaks are most like its own, with a strain of 1% counted as a mismatch of 0.01.
    `matches(scan, candidates)` compares the peaks.
    """
    best = np.argpartition(-similarities, range(_CANDIDATE_COUNT), axis=1)[:, :_CANDIDATE_COUNT]
    candidates = np.hstack([best, KDTree(sample.points).query(points, _CANDIDATE_COUNT)[1]])
    nearest = best[:, 0].copy()
    for scan in np.flatnonzero(np.ptp(regions[candidates], axis=1)).tolist():
        peak_matches = matches(scan, candidates[scan].tolist())
        nearest[scan] = candidates[
            scan, np.argmin([m.mismatch + abs(m.strain) for m in peak_matches])
        ]
    return nearest
