import numpy as np
import pandas as pd
import pytest
from helpers import compute_misassigned_fraction

import aml

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "name",
    [
        "fcc_bcc_textured",
        "cubic_tetragonal",
        "cubic_tetragonal_large",
        "superlattice",
        "weak_superlattice",
        "isostructural",
        "second_phase",
        "substrate_and_tilt",
        "substrate_and_island",
        "substrate_half_hidden",
        "gaps_zero_weak_film",
        "saturating_phase",
        "zingers",
        "twelve_phases",
    ],
)
def test_hard_library_is_mapped(hard_libraries, name):
    compositions, axis, patterns, labels = hard_libraries.CASES[name]()
    library = aml.Library(name, aml.Sites(compositions), axis, patterns, unit="2theta")
    phase_map = aml.map_library(library).phase_map
    assert len(phase_map.regions) == len(set(labels))
    assert compute_misassigned_fraction(labels, phase_map.labels) <= 0.08


def test_files_with_nan_gaps_are_mapped(hard_libraries, cli):
    hard_libraries.write(case := hard_libraries.CASES["gaps_nan"](), ".")
    assert cli("map", "--compositions", "sites.csv", "--patterns", "scans", "--out", "out")[0] == 0
    labels = pd.read_csv("out/phase_map.csv")["phase"]
    assert labels.nunique() == 3
    assert compute_misassigned_fraction(case[-1], labels) <= 0.08


def test_ge_sb_te_rock_salt_and_layered_phases_are_separated(shared):
    labels = aml.map_library(aml.load_library("ge-sb-te")).phase_map.labels
    assert labels[25] != labels[45]


def test_fe_co_ni_fcc_is_one_region_without_mixtures(shared):
    result = aml.map_library(aml.load_library("fe-co-ni"))
    fcc, labels = [594, 463, 229, 66], result.phase_map.labels
    assert len(set(labels[fcc])) == 1
    assert labels[914] != labels[594]
    assert not {*fcc, 914} & {mixture.site for mixture in result.mixtures}


def test_barium_titanate_transitions_are_found(shared):
    ramp = np.load(shared / "cases/batio3-ramp.npz")
    kelvin, patterns = ramp["temperature"].astype(float), ramp["patterns"].astype(float)
    axis = np.arange(patterns.shape[1], dtype=float)  # the source gives none
    library = aml.Library("BaTiO₃", aml.Sites(kelvin[:, None], ("T",)), axis, patterns)
    changes = np.flatnonzero(np.diff(aml.map_library(library).phase_map.labels))
    assert (kelvin[changes] + kelvin[changes + 1]) / 2 == pytest.approx([212, 290, 412], abs=15)
