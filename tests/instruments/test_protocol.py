import pytest

import aml
from aml.instruments.protocol import BatchInstrument, Reading, StateUpdate


class SampleChanger(BatchInstrument):
    """Measures each batch in reverse order, and stores the batches as its state."""

    def __init__(self, library):
        self.library = library

    def measure_sites(self, sites, deadline):
        for site in reversed(sites):
            yield Reading(site, self.library.pattern(site), properties={"slot": site})
        if sites:
            batches = self._run.record.get_instrument_state("batches") or []
            yield StateUpdate("batches", [*batches, sites])


@pytest.mark.slow
def test_batch_instrument_subclass_drives_and_resumes_a_campaign(library, tmp_path):
    aml.Campaign(library.sites, store=tmp_path, kernel="cosine").close()
    for budget in (3, 6):
        with aml.Campaign.open(tmp_path) as campaign:
            stop = aml.run_campaign(campaign, SampleChanger(library), budget=budget, batch=3)
        assert stop == aml.Stop.BUDGET
    with aml.Record.open(tmp_path) as record:
        first, second = record.get_instrument_state("batches")
        sites = [scan.site for scan in record.journal.scans]
        assert sites == first[::-1] + second[::-1]
        assert len(set(sites)) == 6
        assert record.properties["slot"][sites].tolist() == sites
        for site in sites:
            assert record.get_pattern(site).intensity.tolist() == library.patterns[site].tolist()
