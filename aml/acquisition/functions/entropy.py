"""Choose the site where the phase map is most uncertain."""

import numpy as np
from scipy.special import entr

from aml.acquisition.choice import Choice
from aml.acquisition.functions import space_filling
from aml.core.arrays import Floats
from aml.mapping.uncertainty import INITIAL_SPREAD_COUNT

_REGROUPING_WEIGHT = 2  # a cluster with a 50% probability of being regrouped adds 1 nat
_MIN_ENTROPY_NATS = 0.01  # where the map is certain, the site furthest from any scan then wins
_EXPLORATION_WEIGHT = 12.5  # visiting 4% of the patches scores half of the most uncertain site
_EXPLORATION_ONLY_WEIGHT = 1e4  # one more visited patch then outweighs any entropy


def score_sites(choice: Choice) -> Floats:
    """Entropy times the GP's standard deviation, plus an exploration bonus for unvisited patches.

        score(x) = H(x)·σ(x) / max(H·σ) + w·S(x),    H = −Σₖ pₖ·log pₖ,

    where S is the fraction of all patches that contain x and may contain an undiscovered region. If
    the clustering is more uncertain than the boundaries, H also counts the probability that x's
    region will be split or merged. While the crystal phases are uncertain, H is instead the sum of
    the entropies of each phase's presence.

    σ lowers the score on a boundary that is already densely measured. It also decreases around
    pending sites, which spreads out a batch.
    """
    if (
        len(choice.taken) < INITIAL_SPREAD_COUNT
        or len((belief := choice.get_belief()).measured) < 2
    ):
        return space_filling.score_sites(choice)
    deviation = belief.deviation
    if len(choice.pending):
        observed_indices = np.concatenate([belief.measured, choice.pending])
        deviation = np.sqrt(choice.coverage.compute_variances(choice.space, observed_indices))
    entropy = entr(belief.probabilities).sum(axis=1) + _MIN_ENTROPY_NATS
    if (presence := belief.presence) is not None and belief.misnamed >= belief.threshold:
        entropy = (entr(presence) + entr(1 - presence)).sum(axis=1) + _MIN_ENTROPY_NATS
    elif belief.misplaced < belief.regrouped:
        entropy += _REGROUPING_WEIGHT * belief.regroup_probability
    uncertainty = entropy * deviation
    is_error_low = max(belief.misplaced, belief.regrouped, belief.misnamed) < belief.threshold
    is_exploration_only = (
        is_error_low and belief.compute_uncertainty(choice.taken) >= belief.threshold
    )
    exploration = choice.space.compute_search_value(belief.find_unsearched_patches(choice.taken))
    weight = _EXPLORATION_ONLY_WEIGHT if is_exploration_only else _EXPLORATION_WEIGHT
    scores = uncertainty / (uncertainty.max() or 1) + weight * exploration
    return np.where(belief.unknown, -1.0, scores)
