import numpy as np
import pytest
from helpers import compute_misassigned_fraction

import aml
from aml.diffraction.preparation import Preparation
from aml.diffraction.similarity import ScanComparator
from aml.mapping.region_rules.mixtures import Mixtures
from aml.mapping.space import Space

SHARP = {"sites": 60, "counts": 1e4, "grain": 70, "least_share": 0.2, "points": 1200}


def mixtures_of(wafer):
    rows, preparation = np.arange(len(wafer.sites)), Preparation(wafer.axis)
    signals = [*map(preparation.extract_signal, wafer.patterns)]
    scans = Space(wafer.sites, rows).build_scans(rows, None, signals, ScanComparator(wafer.unit))
    return Mixtures.among(scans)


@pytest.mark.parametrize(
    "phases", [("fluorite", "rutile"), ("spinel", "spinel"), ("glass", "rutile")], ids=str
)
def test_the_scans_of_a_band_are_found_with_their_shares(phases):
    wafer = aml.simulate_wafer(phases, band=0.15, seed=100, **SHARP)
    mixtures, purity = mixtures_of(wafer), wafer.properties["purity"]
    assert mixtures.is_pure[purity == 1].mean() > 0.9
    assert mixtures.is_pure[purity < 0.7].mean() < 0.2
    errors = np.abs(mixtures.shares.max(axis=1) - purity)[~mixtures.is_pure]
    assert np.median(errors) < 0.1


@pytest.mark.parametrize("phases", [("fcc", "L12"), ("perovskite", "tetragonal perovskite")])
def test_a_phase_with_more_peaks_than_its_parent_is_no_mixture(phases):
    assert mixtures_of(aml.simulate_wafer(phases, seed=100, **SHARP)).is_pure.all()


@pytest.mark.parametrize("phases", [("rutile", "rutile"), ("glass", "rutile")], ids=str)
def test_a_band_is_parted_where_its_phases_are_equal(phases):
    wafer = aml.simulate_wafer(phases, band=0.2, seed=102, **SHARP)
    found = aml.map_library(wafer, kernel="cosine").phase_map
    assert len(found.regions) == len(phases)
    assert compute_misassigned_fraction(wafer.labels, found.labels) < 0.05
