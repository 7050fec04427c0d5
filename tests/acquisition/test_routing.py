from itertools import pairwise, permutations
from math import dist

import numpy as np
import pytest
from helpers import make_campaign, measure_sites
from stage import add_stage_coordinates

import aml
from aml.acquisition.routing import Stage, choose_route, shorten_route


def compute_path_length(coordinates, waypoints):
    return sum(dist(coordinates[a], coordinates[b]) for a, b in pairwise(waypoints))


def create_fixed_scorer(scores):
    def scorer(batch):
        available_sites = np.setdiff1d(np.arange(len(scores)), batch)
        return available_sites, np.array(scores, dtype=float)[available_sites]

    return scorer


def create_line_coordinates(*x_values):
    return np.column_stack([x_values, np.zeros(len(x_values))])


def test_finish_times_sum_moves_and_exposures():
    stage = Stage(10, 2, np.array([[0.0, 0], [3, 4], [3, 10]]))
    assert stage.compute_finish_seconds(0, [1, 2]).tolist() == [12.5, 25.5]
    assert stage.compute_finish_seconds(None, [1, 2]).tolist() == [10, 23]
    assert Stage(10).compute_finish_seconds(0, [1, 2]).tolist() == [10, 20]


@pytest.mark.parametrize("start", [None, 0])
def test_route_length_is_near_the_brute_force_minimum(start, rng):
    ratios, prefix = [], [] if start is None else [start]
    for _ in range(15):
        coordinates = rng.random((7, 2))
        route = choose_route(
            create_fixed_scorer([-1, *[1] * 6]), Stage(1, 1, coordinates), start, 6
        )
        assert sorted(route) == [1, 2, 3, 4, 5, 6]
        min_length = min(
            compute_path_length(coordinates, [*prefix, *order]) for order in permutations(route)
        )
        ratios.append(compute_path_length(coordinates, prefix + route) / min_length)
    assert np.mean(ratios) < 1.03


def test_two_opt_sorts_collinear_sites(rng):
    stage = Stage(1, 1, create_line_coordinates(*range(40)))
    assert shorten_route(stage, 0, rng.permutation(range(1, 40)).tolist()) == list(range(1, 40))


@pytest.mark.parametrize("scale", [1e-12, 1, 1e9])
def test_slow_stage_prefers_a_near_site_and_fast_stage_the_highest_score(scale):
    scorer, coordinates = (
        create_fixed_scorer(scale * np.array([0, 0.8, 1])),
        create_line_coordinates(0, 1, -100),
    )
    assert choose_route(lambda b: scorer([0, *b]), Stage(10, 1, coordinates), 0, 1) == [1]
    assert choose_route(lambda b: scorer([0, *b]), Stage(10, 1e6, coordinates), 0, 1) == [2]


def test_site_without_utility_on_the_route_is_skipped():
    scorer, coordinates = create_fixed_scorer([0, 0, -1, 1]), create_line_coordinates(0, 1, 2, 100)
    assert choose_route(lambda b: scorer([0, *b]), Stage(10, 1, coordinates), 0, 1) == [3]


def test_nearest_site_is_chosen_if_no_score_is_positive():
    scorer, coordinates = create_fixed_scorer([0, 0, 0, -1]), create_line_coordinates(0, 90, 5, 1)
    assert choose_route(lambda b: scorer([0, *b]), Stage(10, 1, coordinates), 0, 1) == [2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"exposure": 1, "stage_speed": 1}, "columns x and y"),
        ({"stage_speed": 1}, "needs the exposure"),
        ({"exposure": 0}, "exposure must be a number above zero"),
        ({"exposure": 1, "stage_speed": np.nan}, "speed must be a number above zero"),
    ],
)
def test_invalid_settings_are_rejected_before_the_store_is_created(
    library, tmp_path, settings, message
):
    with pytest.raises(aml.AmlError, match=message):
        aml.Campaign(library.sites, store=tmp_path / "run", **settings)
    assert not list(tmp_path.iterdir())


def test_exposure_without_stage_speed_does_not_change_the_sites(library):
    wafer = add_stage_coordinates(library)
    assert make_campaign(wafer, exposure=30).ask(15) == make_campaign(wafer).ask(15)


@pytest.mark.slow
def test_routed_run_travels_less_and_resumes_with_the_same_sites(library, tmp_path):
    wafer, settings = (
        add_stage_coordinates(library),
        {"exposure": 40, "stage_speed": 1, "kernel": "cosine"},
    )
    uninterrupted = make_campaign(wafer, 20, **settings).measured
    make_campaign(wafer, 9, store=tmp_path, **settings).close()
    with aml.Campaign.open(tmp_path) as resumed:
        assert measure_sites(resumed, wafer, 11).measured == uninterrupted
    unrouted, coordinates = (
        make_campaign(wafer, 20, kernel="cosine").measured,
        wafer.sites.coordinates,
    )
    assert compute_path_length(coordinates, uninterrupted) < 0.7 * compute_path_length(
        coordinates, unrouted
    )
