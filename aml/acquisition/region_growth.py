"""Approach a constrained search's target sites from the scans that are known to be inside.

A phase map from a few scans predicts a region far beyond them, and the expected improvement is
highest at the far edge of that prediction, where it is most often wrong.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from aml.acquisition.choice import Choice
from aml.core.arrays import Bools, Floats

# A scan with a lower probability has a mixed pattern. Growing from it would cross the boundary.
_MIN_INTERIOR_SCAN_PROBABILITY = 0.8
_MIN_SAFE_PROBABILITY = 0.8  # the intended fraction of scans inside the region or on its boundary


def redirect_scores(
    scores: Floats,
    choice: Choice,
    inside_probabilities: Floats,
    find_neighbours: Callable[[Bools], Bools],
) -> Floats:
    """Move each site's score to its nearest safe site, which keeps the highest that it receives.

    Let a and b be a site's distances to the nearest interior scan and the nearest other scan. With
    the boundary uniformly distributed between those two, the site is inside with probability
    b / (a + b). A site is safe if that is high for it or for a neighbour. The step length therefore
    scales with the gap between the scans, and not with the spacing of the sites.

    A site keeps its score if an interior scan or a pending site is at least as near as every safe
    site, since no safe scan would approach it. A disconnected part of the region is thus reachable.
    """
    belief, space = choice.get_belief(), choice.space
    scan_probabilities = inside_probabilities[belief.measured]
    is_interior = scan_probabilities >= min(
        _MIN_INTERIOR_SCAN_PROBABILITY, scan_probabilities.max(initial=0)
    )
    if is_interior.all():
        return scores
    interior_distances = space.compute_distance_to(belief.measured[is_interior])
    other_distances = space.compute_distance_to(belief.measured[~is_interior])
    is_safe = find_neighbours(
        other_distances >= _MIN_SAFE_PROBABILITY * (interior_distances + other_distances)
    )
    is_safe &= (inside_probabilities > 0) & ~belief.unknown  # an excluded site has probability 0
    if not len(safe_indices := np.setdiff1d(np.flatnonzero(is_safe), choice.taken)):
        return scores
    safe_distances, nearest = KDTree(space.points[safe_indices]).query(space.points)
    reached_indices = np.concatenate([belief.measured[is_interior], choice.pending])
    is_redirected = safe_distances < space.compute_distance_to(reached_indices)
    is_redirected[choice.taken] = False
    redirected_scores = np.where(is_redirected, 0, scores)
    np.maximum.at(redirected_scores, safe_indices[nearest[is_redirected]], scores[is_redirected])
    return redirected_scores
