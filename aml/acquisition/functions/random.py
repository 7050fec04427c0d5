"""Choose sites uniformly at random."""

import numpy as np

from aml.acquisition.choice import Choice
from aml.core.arrays import Floats


def score_sites(choice: Choice) -> Floats:
    """The seed includes the number of taken sites, so a resumed run makes the same choices."""
    return np.random.default_rng([choice.seed, len(choice.taken)]).random(len(choice.space.points))
