"""Choose the site that is furthest from every taken site."""

from aml.acquisition.choice import Choice
from aml.acquisition.functions import random
from aml.core.arrays import Floats


def score_sites(choice: Choice) -> Floats:
    if not len(choice.taken):
        return random.score_sites(choice)
    return choice.coverage.compute_distances(choice.space, choice.taken)
