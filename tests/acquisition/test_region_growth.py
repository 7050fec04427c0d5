from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import aml
from aml.acquisition.choice import Choice
from aml.acquisition.property_search import PropertySearch, score_expected_improvement
from aml.acquisition.region_growth import redirect_scores
from aml.acquisition.search_constraint import find_neighbours
from aml.mapping.property_map import HypothesisSamples, PropertyMap
from aml.mapping.space import Space

SITE_COUNT = 50
INDICES = np.arange(SITE_COUNT)
SPACE = Space(aml.Sites(INDICES[:, None].astype(float), ("x",)), INDICES)
FIND_NEIGHBOURS = partial(find_neighbours, SPACE)


def create_choice(measured, pending=()):
    belief = SimpleNamespace(
        measured=np.array(measured),
        unknown=np.zeros(SITE_COUNT, dtype=bool),
        find_unsearched_patches=lambda _: np.zeros(SITE_COUNT, dtype=bool),
    )
    taken = np.array([*measured, *pending])
    return Choice(SPACE, taken, np.array(pending, dtype=int), 0, lambda: belief)


def create_probabilities(overrides=None):
    """Sites 0 to 39 are predicted inside."""
    probabilities = np.where(INDICES < 40, 0.9, 0.01)
    for site, probability in (overrides or {}).items():
        probabilities[site] = probability
    return probabilities


def test_constrained_search_steps_towards_a_distant_target():
    measured = [0, 1, 2, 49]
    values = np.where(np.isin(INDICES, measured), INDICES, np.nan)
    samples = HypothesisSamples(
        np.ones(1), INDICES[None], np.ones((1, SITE_COUNT)), np.zeros((1, 1)), 6
    )
    property_map = PropertyMap(*[values] * 5, 0.0, values, samples)
    search = PropertySearch("y", 1, property_map, create_probabilities(), FIND_NEIGHBOURS)
    assert search.expected_improvement.argmax() == 39
    # A fifth of the gap from site 2 to site 49 ends at site 11, and site 12 is its neighbour.
    assert score_expected_improvement(create_choice(measured), search).argmax() == 12


@pytest.mark.parametrize(
    ("measured", "pending", "overrides", "target", "expected"),
    [
        pytest.param([0, 49], [], {}, 35, 10, id="distant target"),
        pytest.param([0, 49], [], {}, 5, 5, id="safe target"),
        pytest.param([0, 49], [], {10: 0}, 35, 9, id="nearest safe site is excluded"),
        pytest.param([0, 21, 49], [], {21: 0.6}, 9, 5, id="mixed scan is not interior"),
        pytest.param([0, 1], [], {1: 0.01}, 35, 35, id="no safe site"),
        pytest.param([0, 49], [10], {}, 35, 35, id="nearest safe site is pending"),
        pytest.param([0, 3], [], {}, 35, 35, id="no outside scan"),
    ],
)
def test_score_moves_to_the_nearest_safe_site(measured, pending, overrides, target, expected):
    choice, probabilities = create_choice(measured, pending), create_probabilities(overrides)
    scores = redirect_scores(3.0 * (target == INDICES), choice, probabilities, FIND_NEIGHBOURS)
    assert scores.tolist() == (3.0 * (expected == INDICES)).tolist()
