"""Group the patterns with the kernel: into too many clusters, and then into ever fewer.

The measured sites crowd along boundaries, where patterns are mixed, and would distort clusters.
So the patterns are first interpolated over the whole library, and that is what is clustered.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.cluster.vq import kmeans, vq
from scipy.linalg import eigh

from aml.core.arrays import TIE_DECIMALS, Floats, Ints, normalize_rows
from aml.mapping.region_rules.separation import novelty
from aml.mapping.scans import Scans
from aml.mapping.space import Space

_IDENTICAL = 1e-4  # a distance between unit rows that only rounding gives


class Stage(NamedTuple):
    members: Ints  # each site's cluster
    novelty: Floats  # each cluster's 1 − cosine to the closest mixture of the others


def compute_kernel_features(gram: Floats, count: int) -> Floats:
    """Unit rows whose products approximate `gram`.

    With K = VΛVᵀ, they are the rows of V·√Λ for the `count` largest eigenvalues, as in kernel PCA
    without centring. Negative eigenvalues become zero, which repairs a matrix that noise has
    made indefinite.
    """
    values, vectors = eigh(gram, subset_by_index=(max(0, len(gram) - count), len(gram) - 1))
    return normalize_rows(vectors * np.sqrt(values.clip(0)))


@dataclass(frozen=True)
class Interpolated:
    """The kernel features and prepared pattern of every site. The `measured` ones come first."""

    features: Floats
    patterns: Floats
    measured: int

    @classmethod
    def of(cls, features: Floats, scans: Scans, space: Space) -> Self:
        elsewhere = space.points[np.setdiff1d(space.sample, scans.sites)]
        if not len(elsewhere):
            return cls(features, scans.prepared, len(features))
        from aml.gp import regression

        known = np.hstack([features, scans.prepared])
        view = scans.points[None]
        inferred = regression.predict_mean(
            view, regression.fit_regression(view, known).weights, elsewhere[None]
        )
        first, second = np.hsplit(np.vstack([known, inferred]), [features.shape[1]])
        return cls(normalize_rows(first), normalize_rows(second), len(features))

    def stages(self, start: int) -> Iterator[Stage]:
        """From `start` clusters down to one, each time without the least novel."""
        members = np.zeros(1, dtype=np.int64)
        if len(self.features) > 1:
            tree = linkage(self.features.round(TIE_DECIMALS), "ward")
            different = 1 + (tree[:, 2] > _IDENTICAL).sum()  # identical patterns are never split
            members = fcluster(tree, min(start, different), "maxclust") - 1
        centres = self.centres(members)
        while len(centres):
            members = run_kmeans(self.features, centres)
            yield (stage := Stage(members, novelty(self.mean_patterns(members))))
            centres = np.delete(self.centres(members), stage.novelty.argmin(), axis=0)

    def mean_patterns(self, members: Ints) -> Floats:
        return normalize_rows(_means(self.patterns, members))

    def centres(self, members: Ints) -> Floats:
        return _means(self.features, members)

    def scans_of(self, members: Ints) -> list[Ints]:
        """Each cluster's measured rows, most typical first."""
        own = members[: self.measured]
        away = self.features[: self.measured] - self.centres(members)[own]
        order = np.argsort((away**2).sum(axis=1).round(TIE_DECIMALS), kind="stable")
        return [order[own[order] == cluster] for cluster in range(members.max() + 1)]


def run_kmeans(rows: Floats, centres: Floats) -> Ints:
    """Return each row's cluster, by k-means from `centres`. A cluster that empties is dropped."""
    if len(centres) == 1:  # SciPy would read a 1×1 array as a count of clusters
        return np.zeros(len(rows), np.int64)
    centres, _ = kmeans(rows, centres, thresh=0, check_finite=False)
    return np.unique(vq(rows, centres, check_finite=False)[0], return_inverse=True)[1]


def _means(rows: Floats, members: Ints) -> Floats:
    belongs = (members == np.arange(members.max() + 1)[:, None]).astype(np.float64)
    return belongs @ rows / belongs.sum(axis=1, keepdims=True)
