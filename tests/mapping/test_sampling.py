"""With many scans, a sample is clustered and the regression is done in tiles."""

from contextlib import closing

import numpy as np
import pytest
from helpers import compute_misassigned_fraction, measure_sites
from scipy.special import softmax
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

import aml
from aml.acquisition.batch_coverage import BatchCoverage
from aml.mapping import tiles
from aml.mapping.extrapolation import extrapolate_regions
from aml.mapping.sampling import select_sample_rows
from aml.mapping.space import MAX_SAMPLE_SIZE, Space

KNOWN = np.arange(MAX_SAMPLE_SIZE + 200)


@pytest.fixture(scope="module")
def space():
    compositions = np.random.default_rng(100).dirichlet(np.ones(3), 1_500)
    return Space(aml.Sites(compositions), np.arange(1_500))


def fit_untiled_gp(points, targets):
    kernel = Matern(nu=1.5) + ConstantKernel()
    return GaussianProcessRegressor(kernel, alpha=2e-3, optimizer=None).fit(points, targets)


def test_each_site_is_in_one_tile_which_holds_its_nearest_scan(space):
    parts = tiles.split_into_tiles(space.points, KNOWN)
    assert sorted(np.concatenate([tile.sites for tile in parts])) == [*range(1_500)]
    nearest = space.compute_distance_to(KNOWN)
    for sites, known in parts:
        assert len(known) <= tiles.MAX_TILE_POINTS
        assert space.compute_distance_to(KNOWN[known])[sites] == pytest.approx(nearest[sites])


@pytest.mark.slow
def test_tiles_give_the_map_and_the_deviation_of_one_gp(space):
    x, y = space.points.T
    shares = softmax(8 * np.column_stack([x + y**2 / 2, -x, y]), axis=1)
    distances = 2 * (1 - shares[KNOWN])
    mean, deviation = fit_untiled_gp(space.points[KNOWN], distances).predict(space.points, True)
    estimate, others = extrapolate_regions(distances, KNOWN, space), slice(len(KNOWN), None)
    assert (estimate.probabilities.argmax(axis=1) != mean.argmin(axis=1)).mean() < 0.003
    assert estimate.deviation[others] == pytest.approx(deviation[others, 0], rel=0.05)


@pytest.mark.slow
def test_a_batch_narrows_the_variance_around_each_new_site_as_one_gp_would(space):
    spread, more = BatchCoverage(), np.arange(len(KNOWN) + 10)
    spread.compute_variances(space, KNOWN)
    expected = fit_untiled_gp(space.points[more], np.zeros(len(more))).predict(space.points, True)[
        1
    ]
    assert np.sqrt(spread.compute_variances(space, more)) == pytest.approx(expected, rel=0.05)


def test_sample_keeps_an_outlier_and_is_stable(space, rng):
    prepared = np.array([1.0, 0, 0]) + 0.01 * rng.random((len(KNOWN), 3))
    prepared /= np.linalg.norm(prepared, axis=1, keepdims=True)
    before, after = (set(select_sample_rows(KNOWN[:n], prepared[:n], space)) for n in (-1, None))
    assert len(after) == MAX_SAMPLE_SIZE
    assert len(after - before) <= 3
    prepared[odd := min(set(KNOWN) - after)] = 0, 0, 1
    assert odd in select_sample_rows(KNOWN, prepared, space)


@pytest.mark.slow
def test_a_run_of_more_scans_than_are_clustered_is_right_and_resumes_as_if_unbroken():
    library = aml.simulate_library(750, phases=3, points=200, seed=100)
    with aml.Campaign(library.sites, library.axis) as unbroken:
        for count in (
            20,
            MAX_SAMPLE_SIZE + 60,
        ):  # the first entries are stored, and the later are not
            for site in range(len(unbroken.measured), count):
                unbroken.tell(site, library.patterns[site])
            unbroken.phase_map()
        measure_sites(unbroken, library, 1)
        with closing(
            aml.Campaign.create_offline(aml.Record(unbroken.record.store.copy()))
        ) as resumed:
            ours, theirs = (
                measure_sites(run, library, 1).phase_map() for run in (unbroken, resumed)
            )
            assert resumed.measured == unbroken.measured
    np.testing.assert_allclose(ours.probabilities, theirs.probabilities, atol=1e-8)
    assert compute_misassigned_fraction(library.labels, ours.labels) < 0.03
