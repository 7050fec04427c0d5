from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import aml
from aml.acquisition.property_search import PropertySearch
from aml.core.errors import InputError
from aml.mapping.property_map import HypothesisSamples, PropertyMap, map_property
from aml.mapping.space import Space
from aml.reports.properties import (
    build_property_tables,
    format_property_lines,
    summarise_properties,
)

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def library():
    base_library = aml.simulate_library(150, phases=3, points=300, seed=104)
    quadratic = 5 - 10 * ((base_library.compositions - (0.5, 0.3, 0.2)) ** 2).sum(axis=1)
    return replace(
        base_library,
        properties={"Ms (300 K)": quadratic, "step": base_library.labels + quadratic / 20},
    )


def create_campaign(library, **settings):
    return aml.Campaign(library.sites, library.axis, kernel="cosine", **settings)


def test_expected_improvement_is_that_of_students_t():
    standardised = np.array([1.0, np.nan])
    samples = HypothesisSamples(
        np.ones(1), np.array([[1.0, 0.4]]), np.array([[0.1, 0.2]]), np.array([[0.05]]), 6
    )
    search = PropertySearch(
        "y", 1, PropertyMap(*[standardised] * 5, 0.0, standardised, samples), np.ones(2)
    )
    expected = stats.t(6, 0.4, 0.5).expect(lambda y: y - 1, lb=1)
    assert search.expected_improvement == pytest.approx([0, expected])


@slow
def test_a_hypothesis_predicts_as_scikit_learn_does():
    from aml.gp import model_averaging

    rng = np.random.default_rng(0)
    x, y, x_new = rng.normal(size=(12, 2)), rng.normal(size=12), rng.normal(size=(5, 2))
    kernel = kernels.Matern(nu=1.5) + kernels.ConstantKernel()
    reference = GaussianProcessRegressor(kernel, alpha=0.01, optimizer=None).fit(x, y)
    mean, deviation = reference.predict(x_new, return_std=True)
    amplitude = y @ reference.alpha_ / 11
    actual = model_averaging.predict_posterior(x, 0.01, y, x_new)
    assert actual[0] == pytest.approx(mean) and actual[1] == pytest.approx(amplitude * deviation**2)


@slow
def test_structure_probability_is_high_only_for_a_region_dependent_property(library):
    space, probabilities = Space(library.sites, np.arange(150)), np.eye(3)[library.labels]
    is_unmeasured = np.arange(150) >= 40
    smooth, step = (
        map_property(np.where(is_unmeasured, np.nan, values), space, probabilities)
        for values in library.properties.values()
    )
    assert smooth.structure_probability < 0.1 < 0.9 < step.structure_probability
    assert np.abs(step.mean - library.properties["step"]).max() < 0.2


@slow
def test_a_property_that_spans_decades_is_never_predicted_below_zero(library):
    truth = 10 ** (6 * library.compositions[:, 0])
    values = np.where(np.arange(150) < 25, truth, np.nan)
    property_map = map_property(values, Space(library.sites, np.arange(150)), np.ones((150, 1)))
    assert property_map.low.min() > 0 and np.median(property_map.mean / truth) == pytest.approx(
        1, abs=0.05
    )


@slow
@pytest.mark.parametrize(
    ("keyword", "arg_extreme"), [("maximize", np.argmax), ("minimise", np.argmin)]
)
def test_a_search_finds_the_best_site_and_stops(library, keyword, arg_extreme):
    campaign = create_campaign(library, **{keyword: "ms"})
    stop = aml.run_campaign(campaign, aml.ReplayedLibrary(library), batch=3)
    best, truth = campaign.best(), library.properties["Ms (300 K)"]
    assert stop is aml.Stop.FOUND and len(campaign.measured) < 60
    assert best.measured_site == arg_extreme(truth) and best.low <= truth[best.site] <= best.high
    assert arg_extreme(truth) in campaign.measured[:21]


@slow
def test_mapped_run_can_switch_to_a_constrained_search(library, tmp_path):
    truth = library.properties["Ms (300 K)"]
    other_region_sites = np.flatnonzero(library.labels != library.labels[truth.argmax()])
    with create_campaign(library, store=tmp_path / "run.sqlite") as campaign:
        aml.run_campaign(campaign, aml.ReplayedLibrary(library), budget=25)
        site = next(site for site in campaign.measured if site in other_region_sites)
        campaign.seek(maximise="Ms", within=int(campaign.phase_map().labels[site]))
    with aml.Campaign.open(tmp_path / "run.sqlite") as campaign:
        aml.run_campaign(campaign, aml.ReplayedLibrary(library))
        result = campaign.result()
        region = library.labels == library.labels[site]
        assert region[result.best.measured_site]
        assert result.best.measured_value >= np.sort(truth[region])[-2]
        table = build_property_tables(result)["properties"]
        assert table["step measured"].notna().sum() == len(campaign.measured)
        assert (
            "highest Ms (300 K) measured in the region"
            in format_property_lines(summarise_properties(result))[0]
        )


def test_constrained_search_scores_only_inside_and_frontier_sites():
    values = np.array([1.0, np.nan, np.nan, np.nan, np.nan])
    means = np.array([[1.0, 1.0, 9.0, 9.0, 9.0]])
    samples = HypothesisSamples(np.ones(1), means, np.full((1, 5), 0.1), np.zeros((1, 1)), 6)
    probabilities = np.array([1.0, 0.9, 0.3, 0.02, 0.3])
    is_neighbour = np.array([True, True, True, True, False])
    property_map = PropertyMap(*[values] * 5, 0.0, values, samples)
    search = PropertySearch("y", 1, property_map, probabilities, lambda _: is_neighbour.copy())
    assert np.flatnonzero(search.expected_improvement).tolist() == [1, 2]


@slow
def test_constrained_search_is_not_attracted_to_a_better_region(library):
    is_inside, truth = library.labels == 0, library.properties["step"]
    distances = cdist(library.compositions, library.compositions)
    anchor = distances[:, is_inside].sum(axis=1).argmin()
    is_inside_or_adjacent = is_inside[distances.argsort(axis=1)[:, :7]].any(axis=1)
    campaign = create_campaign(library, maximise="step", within=f"site {anchor}")
    assert aml.run_campaign(campaign, aml.ReplayedLibrary(library)) is aml.Stop.FOUND
    assert is_inside_or_adjacent[campaign.measured[4:]].mean() >= 0.8
    assert campaign.best().measured_value >= np.sort(truth[is_inside])[-2]


@slow
def test_search_starts_when_delayed_values_arrive(library):
    campaign, truth = create_campaign(library, maximise="kerr"), library.properties["Ms (300 K)"]
    for site in (first := campaign.ask(10)):
        campaign.tell(site, library.patterns[site])
    assert not campaign.is_searching
    with pytest.raises(InputError, match="no property 'kerr'"):
        campaign.best()
    for site in first:
        campaign.tell(site, properties={"Kerr": truth[site]})
    assert campaign.best().measured_value == truth[first].max()
    assert truth[campaign.ask(3)].max() > np.quantile(truth, 0.9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"maximise": "a", "minimise": "b"}, "not both"),
        ({"within": "site 3"}, "Only a search"),
        ({"maximise": "a", "within": 2}, "no numbers or names before"),
    ],
)
def test_invalid_objective_is_rejected(library, settings, message):
    with pytest.raises(InputError, match=message):
        create_campaign(library, **settings)


def test_anchor_site_is_measured_first(library):
    assert create_campaign(library, maximise="Ms", within="site 17").ask(2)[0] == 17
