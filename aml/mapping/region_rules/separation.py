"""Whether groups of patterns show different phases.

These tests concern the physics of patterns (phases mix by adding, and strain stretches the
axis), so they use the scans themselves whichever kernel formed the clusters.
"""

from itertools import combinations, product

import numpy as np
from scipy.optimize import nnls

from aml.core.arrays import Floats, Ints
from aml.mapping.region_rules.boundaries import seamlessness
from aml.mapping.scans import REPRESENTATIVE_COUNT, Scans

_FIRST = 3  # of each cluster's most typical scans, which are compared before any others
_HOPELESS = 0.3  # a mismatch between the two closest of them that ends the comparison
# Two clusters are one phase if this share of their typical pairs could be, or else if this share
# of all their pairs certainly are; the rest may be mixtures. Each has its standard error.
_COULD_BE, _COULD_BE_ERROR = 0.63, 0.15
_ARE, _ARE_ERROR = 0.2, 0.06
NNLS_ROUNDS = 50  # for each weight; SciPy's 3 are too few where patterns are nearly alike
_CERTAIN = 3  # standard errors, beyond which no more evidence is looked for


def join_strained(clusters: list[Ints], scans: Scans) -> tuple[Ints, Floats]:
    """A group for each cluster: those whose scans differ only by strain or texture share one.

    A cluster is the rows of its scans, most typical first. Also gives, in standard errors, how
    clearly each cluster did or did not join a larger one.
    """
    groups, best = np.arange(len(clusters)), np.full(len(clusters), -np.inf)
    for pair in combinations(range(len(clusters)), 2):
        small, large = sorted(pair, key=lambda cluster: len(clusters[cluster]))
        lead = _kinship(clusters[small].tolist(), clusters[large].tolist(), scans)
        if lead < _CERTAIN:
            lead = max(lead, seamlessness(clusters[small], clusters[large], scans))
        best[small] = max(best[small], lead)
        if lead > 0:
            groups[groups == groups[large]] = groups[small]
    return np.unique(groups, return_inverse=True)[1], np.abs(best)


def _kinship(ones: list[int], others: list[int], scans: Scans) -> float:
    """By how many standard errors two clusters are one phase; negative if they are not."""
    closest = (
        scans.match_unordered(*pair).mismatch for pair in product(ones[:_FIRST], others[:_FIRST])
    )
    if min(closest, default=np.inf) > _HOPELESS:
        return -np.inf
    matches = (
        scans.match_unordered(*pair)
        for pair in product(ones[:REPRESENTATIVE_COUNT], others[:REPRESENTATIVE_COUNT])
    )
    typical = [match.is_same_phase or match.is_same_main_phase for match in matches]
    spread = (
        sorted(rows)[: 2 * REPRESENTATIVE_COUNT] for rows in (ones, others)
    )  # the first are spread out
    identical = [scans.match_unordered(*pair).is_same_pattern for pair in product(*spread)]
    could, are = sum(typical) / len(typical), sum(identical) / len(identical)
    fewer = min(len(ones), len(others), REPRESENTATIVE_COUNT)
    could *= fewer / (fewer + 1)  # as if one more had disagreed, since a few can agree by chance
    return max((could - _COULD_BE) / _COULD_BE_ERROR, (are - _ARE) / _ARE_ERROR)


def unmix(pattern: Floats, others: Floats) -> tuple[Floats, float]:
    """The closest mixture of `others` to a unit pattern: its weights, and 1 − cosine.

    The weights w ≥ 0 minimise r = ‖x − Σ wⱼyⱼ‖, and the cosine to that mixture is √(1 − r²).
    """
    if not len(others):
        return np.zeros(0), 1.0
    weights, residual = nnls(others.T, pattern, maxiter=NNLS_ROUNDS * len(others))
    return weights, float(1 - np.sqrt(max(0.0, 1 - residual**2)))


def novelty(patterns: Floats) -> Floats:
    """For each unit pattern, how much of it no mixture of the others explains."""
    # QR keeps every length and angle, in as few dimensions as there are patterns.
    short = np.transpose(np.linalg.qr(patterns.T, mode="r"))
    is_other = ~np.eye(len(patterns), dtype=bool)
    return np.array(
        [unmix(row, short[others])[1] for row, others in zip(short, is_other, strict=True)]
    )
