"""The agreement of a map with known labels."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from aml.core.arrays import Ints


class Scores(NamedTuple):
    """Both are 1 for full agreement.

    `fmi`, the Fowlkes-Mallows index, is the geometric mean of precision and recall. It overrates a
    map of one region. `ari`, the adjusted Rand index, is 0 for that map, as it is for chance.
    """

    fmi: float
    ari: float


def score_map(truth: Collection[object], labels: Ints) -> Scores:
    from sklearn.metrics import adjusted_rand_score, fowlkes_mallows_score  # slow to import

    classes = np.unique(np.asarray(truth), return_inverse=True)[1]
    return Scores(fowlkes_mallows_score(classes, labels), adjusted_rand_score(classes, labels))
