import numpy as np
import pytest

import aml
from aml.core.errors import TooLargeError


def test_simulate_library_is_seeded_and_enforces_size_limit():
    first, repeated, other = (
        aml.simulate_library(200, 5, 4, 64, seed=seed, rare=0.04) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first.patterns, repeated.patterns)
    assert not np.array_equal(first.patterns, other.patterns)
    np.testing.assert_allclose(first.compositions.sum(axis=1), 1)
    assert np.bincount(first.labels)[3] == 8
    with pytest.raises(TooLargeError):
        aml.simulate_library(50_000, points=50_000)
