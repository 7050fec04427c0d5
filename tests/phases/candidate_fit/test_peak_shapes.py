import numpy as np
import pytest

from aml.phases.candidate_fit.peak_shapes import add_lines

AXIS = np.linspace(0, 40, 4001)
LINES = np.array([[2.0, 18.003, 0.5], [1.0, 19.107, 0.8]])


def drawn(lines=LINES, eta=0.4, skew=0.1, slopes=None):
    slopes = np.zeros((len(lines), 3, 0)) if slopes is None else slopes
    add_lines(AXIS, lines, eta, skew, slopes, out := np.zeros((3 + slopes.shape[2], len(AXIS))))
    return out


@pytest.mark.parametrize(("eta", "tails_cut"), [(0.0, 1e-6), (1.0, 0.04)])
def test_a_line_has_its_area_and_its_full_width_at_half_height(eta, tails_cut):
    curve = drawn(LINES[:1], eta, 0.0)[0]
    assert curve.sum() * 0.01 == pytest.approx(2, rel=tails_cut)
    assert (curve > curve.max() / 2).sum() * 0.01 == pytest.approx(0.5, abs=0.011)


def test_the_derivatives_are_the_finite_differences(rng):
    slopes, step = rng.normal(size=(2, 3, 4)), 1e-6

    def at(change):
        area, centre, width = (slopes @ change[2:]).T
        lines = LINES * np.exp([area, 0 * area, width]).T + np.outer(centre, [0, 1, 0])
        return drawn(lines, 0.4 + change[0], 0.1 + change[1])[0]

    differences = [(at(change) - at(-change)) / (2 * step) for change in step * np.eye(6)]
    # The floor that ends a line's tails, 0.1% of its height, is taken as constant.
    np.testing.assert_allclose(drawn(slopes=slopes)[1:], differences, atol=1e-4)
