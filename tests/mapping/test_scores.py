import numpy as np
import pytest

from aml.mapping.scores import score_map


def test_scores_match_pair_counts():
    """Of 6 pairs, 2 share a label, 3 share a region, and 1 shares both."""
    scores = score_map(["bcc", "bcc", "fcc", "fcc"], np.array([4, 4, 4, 7]))
    assert (scores.fmi, scores.ari) == pytest.approx((1 / 6**0.5, 0))
