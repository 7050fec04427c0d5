import numpy as np
import pytest

from aml.phases.decomposition.component_grid import WIDTHS, Grid


@pytest.mark.slow
@pytest.mark.parametrize("sigma", [0.02, 0.6])
def test_drawing_and_its_transpose_are_the_plain_matrix_products(rng, sigma):
    grid = Grid(20.0, 30.0, sigma)
    density, matrices = rng.random(len(grid.places)), [shape.toarray() for shape in grid.shapes]
    expected = np.einsum("wmp,sp->swm", matrices, grid.shifted(density))
    np.testing.assert_allclose(grid.versions(density), expected, rtol=1e-5)
    chosen = np.array([[0, 0], [7, 3], [2 * grid.reach, len(WIDTHS) - 1]])
    drawn, patterns = grid.draw(density, chosen), rng.normal(size=(3, len(grid.q)))
    np.testing.assert_allclose(drawn, expected[tuple(chosen.T)])
    assert grid.gather(patterns, chosen) @ density == pytest.approx((patterns * drawn).sum())
