import numpy as np
import pytest
from helpers import AXIS, add_poisson_noise, make_peaks

import aml
from aml.diffraction.preparation import Preparation
from aml.diffraction.similarity import ScanComparator
from aml.mapping.region_rules.splitting import divide
from aml.mapping.space import Space

ROWS = np.arange(36)
PLACES = np.column_stack([ROWS // 6, ROWS % 6]).astype(float)
FAR = PLACES[:, 0] >= 3


def divided(strain=0.0, extra=0.0, kernel=lambda x, y: x @ y.T):
    """A square of scans of one film, each with its own strain and height of an extra peak."""
    preparation, signals = Preparation(AXIS), []
    for row, (grown, share) in enumerate(np.broadcast(strain + 0 * ROWS, extra)):
        lines = np.array([28.0, 40, 49, 34]) * (1 + grown)
        film = make_peaks(*lines, height=1e4 * np.array([1, 0.5, 0.3, share]))
        signals.append(preparation.extract_signal(add_poisson_noise(100 + film, row)))
    prepared = np.array([*map(preparation.encode, signals)])
    space = Space(aml.Sites(PLACES, ("x", "y")), ROWS)
    return divide(ROWS, space.build_scans(ROWS, prepared, signals, ScanComparator("q_nm")), kernel)


@pytest.mark.parametrize(
    "change", [{"extra": 0.1 * FAR}, {"strain": 0.025 * FAR}], ids=["superlattice", "lattice jump"]
)
def test_a_region_is_divided_where_the_film_changes(change):
    assert ((divided(**change).leaning > 0.5) == FAR).mean() in (0, 1)


@pytest.mark.parametrize("strain", [0, 0.025 * ROWS / 35], ids=["uniform", "gradual"])
def test_one_phase_is_left_whole(strain):
    leaning, doubtful = divided(strain)
    assert leaning is None
    assert len(doubtful) == 0


def test_a_peak_in_one_scan_is_doubted_and_divides_nothing():
    leaning, doubtful = divided(extra=0.2 * (ROWS == 14))
    assert leaning is None
    assert doubtful.tolist() == [14]


def test_only_the_kernel_can_divide():
    assert divided(extra=0.1 * FAR, kernel=lambda x, y: np.ones((len(x), len(y)))).leaning is None
