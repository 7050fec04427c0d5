import numpy as np
import pytest

from aml.structures.indexing import suggest_structure


def compute_cubic_q(a, squares):
    return 20 * np.pi * np.sqrt(squares) / a


def suggest_cells(q, heights, high, **options):
    return {fit.structure: fit.cell for fit in suggest_structure(q, heights, 12, high, **options)}


def test_tungsten_is_bcc_with_its_cell():
    cells = suggest_cells(compute_cubic_q(3.165, [2, 4, 6, 8]), [100, 15, 23, 8], 58)
    assert cells["bcc"] == pytest.approx([3.165] * 3)
    assert not {"fcc", "hcp", "spinel"} & set(cells)


def test_types_with_equal_line_positions_are_all_suggested():
    cells = suggest_cells(compute_cubic_q(4.078, [3, 4, 8, 11, 12]), [100, 52, 32, 36, 12], 55)
    assert cells["fcc"] == pytest.approx([4.078] * 3)
    assert cells["rock salt"] == pytest.approx([4.078] * 3)


def test_titanium_is_hcp_with_correct_a_and_c():
    h, k, l = np.array([[1, 0, 0], [0, 0, 2], [1, 0, 1], [1, 0, 2], [1, 1, 0], [1, 0, 3]]).T  # noqa: E741
    q = 20 * np.pi * np.sqrt(4 / 3 * (h * h + h * k + k * k) / 2.951**2 + l * l / 4.683**2)
    cells = suggest_cells(q, [25, 30, 100, 13, 11, 11], 48)
    assert cells["hcp"] == pytest.approx([2.951, 2.951, 4.683], rel=0.002)


def test_line_in_hidden_range_is_not_counted_as_missing():
    q, heights = compute_cubic_q(3.165, [4, 6, 8, 10]), [15, 23, 8, 11]
    assert "bcc" not in suggest_cells(q, heights, 65)
    assert "bcc" in suggest_cells(q, heights, 65, hidden=[(27, 29)])


def test_two_peaks_suggest_nothing():
    assert not suggest_cells(compute_cubic_q(3.615, [3, 4]), [100, 46], 40)


@pytest.mark.slow
def test_random_peaks_rarely_match_a_structure(rng):
    counts = rng.integers(3, 12, 30)
    cells = [suggest_cells(rng.uniform(15, 55, n), rng.uniform(0.05, 1, n), 55) for n in counts]
    assert sum(map(bool, cells)) <= 1
