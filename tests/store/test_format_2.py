import shutil
from pathlib import Path

import numpy as np
import pytest

import aml


@pytest.mark.slow
def test_format_2_store_opens_completely_and_resumes(tmp_path):
    """The file is a run of 8 simulated sites, each with a property, and a name and a skip."""
    shutil.copy(Path(__file__).parent / "fixtures/format-2.sqlite", tmp_path / "run.sqlite")
    library = aml.simulate_library(40, phases=2, points=80, seed=3)
    with aml.Campaign.open(tmp_path) as campaign:
        record, measured = campaign.record, campaign.measured
        for site in measured:
            np.testing.assert_array_equal(
                record.get_pattern(site).intensity, library.patterns[site]
            )
        assert record.properties["kerr"][measured].tolist() == list(range(8))
        assert (record.unit, record.wavelength) == ("2theta", pytest.approx(1.5406, abs=1e-4))
        assert len(record.journal.skipped) == 1
        assert len(record.steps) >= 8
        assert "bcc" in [region.name for region in campaign.regions()]
        assert campaign.ask()[0] not in measured
