import numpy as np
from helpers import AXIS, add_poisson_noise, make_peaks

import aml
from aml.diffraction.preparation import Preparation
from aml.diffraction.similarity import ScanComparator
from aml.mapping.region_rules.boundaries import resettled, seamlessness
from aml.mapping.space import Space

ROWS = np.random.default_rng(0).permutation(24)
PLACES = np.column_stack([ROWS // 3, ROWS % 3]).astype(float)
ALONG = PLACES[:, 0]
LINES = np.array([24.0, 29, 35, 42, 48, 54])
HALVES = np.flatnonzero(ALONG < 4), np.flatnonzero(ALONG >= 4)


def scans_of(film):
    """`film` gives the pattern at each place along a strip."""
    preparation, rows = Preparation(AXIS), np.arange(len(ROWS))
    signals = [
        preparation.extract_signal(add_poisson_noise(100 + film(ALONG[row]), row)) for row in rows
    ]
    space = Space(aml.Sites(PLACES, ("x", "y")), rows)
    return space.build_scans(rows, None, signals, ScanComparator("q_nm"))


def ordered(along):
    return make_peaks(*LINES, height=1e4 * np.array([1, 0.3 * (along >= 4), 0.5, 0.4, 0.3, 0.3]))


def test_a_phase_whose_peaks_move_unequally_has_no_seam():
    rates = np.array([6, 2, 5, 3, 6, 2]) / 1000
    scans = scans_of(lambda along: make_peaks(*LINES * (1 + rates * along), height=1e4))
    assert seamlessness(*HALVES, scans) > 0


def test_a_new_peak_makes_a_seam():
    assert seamlessness(*HALVES, scans_of(ordered)) < 0


def test_a_border_moves_to_where_the_peaks_change():
    is_beyond = ALONG >= 6
    distances = np.column_stack([is_beyond, ~is_beyond]).astype(float)
    moved = resettled(distances, np.ones(len(ROWS), dtype=bool), scans_of(ordered))
    assert (moved.argmin(axis=1) == (ALONG >= 4)).all()


def test_a_crowded_pattern_is_one_region_however_its_cell_edges_strain():
    physics = {"strain": 0.04, "anisotropy": 1, "grain": 70, "counts": 1e4, "points": 1200}
    wafer = aml.simulate_wafer(["low symmetry"], sites=60, seed=100, **physics)
    assert len(aml.map_library(wafer, kernel="cosine").phase_map.regions) == 1
