import numpy as np
import pytest
from scipy.spatial.distance import cdist

from aml.acquisition.batch_coverage import BatchCoverage
from aml.mapping.space import Space

SITE_SEQUENCES = ([3, 9], [3, 9, 50], [3, 9, 50], [3, 9, 50, 7, 8, 100, 3], [9, 4])


@pytest.fixture
def space(library):
    return Space(library.sites, np.arange(len(library.sites)))


def test_incremental_distances_match_cdist(space):
    coverage = BatchCoverage()
    for sites in SITE_SEQUENCES:
        expected = cdist(space.points, space.points[sites]).min(axis=1)
        assert coverage.compute_distances(space, np.array(sites)) == pytest.approx(
            expected, abs=1e-12
        )


@pytest.mark.slow
def test_incremental_variances_match_gpflow(space):
    from aml.gp import regression

    coverage = BatchCoverage()
    for sites in SITE_SEQUENCES:
        expected = regression.predict_variance(space.points[sites], space.points)
        assert coverage.compute_variances(space, np.array(sites)) == pytest.approx(
            expected, abs=1e-11
        )
