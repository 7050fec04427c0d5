import numpy as np
import pytest
from scipy import stats

from aml.studies.confidence_intervals import (
    PROPORTION_RANGE,
    Interval,
    compute_mean_interval,
    format_significant,
)


@pytest.mark.parametrize(
    ("numbers", "spec", "text"),
    [
        ((0.98921, 0.97482, 1.0), "", "0.989 [0.975, 1.000]"),
        ((-0.0312, -0.1041, 0.0463), "+", "-0.031 [-0.104, +0.046]"),
        ((2.13e-8, -1.2e-8, 5.71e-8), "+", "+2.1e-8 [-1.2e-8, +5.7e-8]"),
        ((123456789.0, 119876543.0, 127000001.0), "", "1.235e8 [1.199e8, 1.270e8]"),
        ((0.05, 0.0002, 0.11), "+", "+0.0500 [+0.0002, +0.1100]"),
        ((-0.3, -6.2, 7.1), "+", "-0.30 [-6.20, +7.10]"),
        ((0.0, -0.0, 0.0), "+", "0.00 [0.00, 0.00]"),
        ((0.8123, np.nan, np.nan), "", "0.812"),
        ((np.inf, 2.345, np.inf), "", "∞ [2.35, ∞]"),
        ((0.5, 0.25, 0.75), ".1f", "0.5 [0.2, 0.8]"),
    ],
)
def test_interval_precision_follows_its_width(numbers, spec, text):
    assert format(Interval(*numbers), spec) == text


def test_bound_is_not_rounded_to_reference_value():
    assert Interval(1.1, 1.002, 1.2).format_against(1) == "1.100 [1.002, 1.200]"


def test_three_significant_digits_at_any_scale():
    numbers = 0.875, 1.2549e-7, 123456789.0, 1254.0, 0.9996, 0.0
    assert [*map(format_significant, numbers)] == [
        "0.875",
        "1.25e-7",
        "1.23e8",
        "1250",
        "1.00",
        "0.00",
    ]


def test_mean_interval_matches_t_test_and_is_clipped():
    scores = np.array([0.55, 0.66])
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert compute_mean_interval(scores)[1:] == pytest.approx(expected)
    assert compute_mean_interval(scores, PROPORTION_RANGE) == pytest.approx((0.605, 0, 1))
