"""The acquisition functions by name, and the published method's own."""

from collections.abc import Callable
from importlib import import_module

import numpy as np
from scipy.special import entr

from aml.acquisition import functions
from aml.acquisition.choice import Choice
from aml.acquisition.functions import random
from aml.core.arrays import Floats
from aml.core.registry import ACQUISITION_NAMES
from aml.mapping.uncertainty import INITIAL_SPREAD_COUNT

ACQUISITIONS: dict[str, Callable[[Choice], Floats]] = {
    name: import_module(f"{functions.__name__}.{name.replace('-', '_')}").score_sites
    for name in ACQUISITION_NAMES
}


def score_classifier_entropy(choice: Choice, phase_count: int | None) -> Floats:
    """Score at random until there are `phase_count` scans, and then by the classifier's entropy."""
    initial_count = phase_count or INITIAL_SPREAD_COUNT
    if len(choice.taken) < initial_count:
        return random.score_sites(choice)
    belief = choice.get_belief()
    if len(belief.measured) < initial_count:
        return random.score_sites(choice)
    scores = entr(belief.probabilities).sum(axis=1)
    if belief.probabilities.any(axis=0).sum() == 1:
        scores = random.score_sites(choice)
    return np.where(belief.unknown, -1.0, scores)
