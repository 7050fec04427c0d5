"""format-2-paid.sqlite was written by aml 0.2.0 on NumPy 1.26.

It is a frugal 4-qubit run of simulate_library(30, phases=3, points=120, seed=3) on the stand-in's
qpu.forte-1, with 9 scans and 33 billed circuits.
"""

import shutil

import pytest
from helpers import ROOT, measure_sites

import aml


@pytest.mark.slow
@pytest.mark.parametrize("is_recomputed", [False, True])
def test_paid_run_from_numpy_1_is_not_billed_again(ionq, tmp_path, is_recomputed):
    shutil.copy(ROOT / "tests/store/fixtures/format-2-paid.sqlite", tmp_path / "run.sqlite")
    with aml.Campaign.open(tmp_path, max_cost=5000) as campaign:
        stored_labels = campaign.record.map_at().labels.tolist()
        if is_recomputed:  # the scans are encoded again, and must lead to the same circuits
            campaign.record.store.database.execute("DELETE FROM entries")
        assert campaign.phase_map().labels.tolist() == stored_labels
        assert campaign.measured == [26, 21, 17, 28, 8, 13, 18, 2, 0]
        assert not ionq.bodies
        measure_sites(campaign, aml.simulate_library(30, phases=3, points=120, seed=3), 1)
    assert 0 < ionq.billed.total() <= 9  # only the new scan's entries
