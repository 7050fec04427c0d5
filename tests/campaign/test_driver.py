import numpy as np
import pytest
from helpers import make_campaign

import aml
from aml.campaign.driver import Driver


class FlakyInstrument:
    def __init__(self, library, bad_calls):
        self.library, self.bad_calls, self.calls = library, bad_calls, []

    def measure(self, site):
        self.calls.append(site)
        return self.library.patterns[site] * (len(self.calls) not in self.bad_calls)


@pytest.mark.slow
def test_flagged_scan_is_retried_once_and_both_are_stored(library):
    campaign, instrument = make_campaign(library), FlakyInstrument(library, {2, 5, 6})
    assert aml.run_campaign(campaign, instrument, budget=8) == aml.Stop.BUDGET
    assert instrument.calls[1] == instrument.calls[2] and instrument.calls[4] == instrument.calls[5]
    assert (len(campaign.record.journal.scans), len(campaign.measured)) == (10, 7)


@pytest.mark.slow
def test_three_consecutive_failed_scans_pause_run(library):
    instrument = FlakyInstrument(library, range(4, 99))
    assert aml.run_campaign(make_campaign(library), instrument) == aml.Stop.PAUSED
    assert len(instrument.calls) == 6


class TruncatingInstrument(FlakyInstrument):
    def measure(self, site):
        self.calls.append(site)
        points = slice(100 if len(self.calls) in self.bad_calls else None)
        return aml.Pattern(self.library.axis[points], self.library.patterns[site, points])


@pytest.mark.slow
@pytest.mark.parametrize("batch", [1, 8])
def test_truncated_first_scan_does_not_shorten_axis(library, tmp_path, batch):
    instrument = TruncatingInstrument(library, {1})
    with aml.Campaign(library.sites, store=tmp_path) as campaign:
        aml.run_campaign(campaign, instrument, budget=10, batch=batch)
    with aml.Record.open(tmp_path) as record:
        np.testing.assert_array_equal(record.axis, library.axis)
        lengths = [len(event.pattern.axis) for event in record.events if event.kind == "tell"]
        assert instrument.calls.count(instrument.calls[0]) == 2
        assert (lengths, len(record.journal.good_scans)) == ([100] + [300] * 10, 10)


@pytest.mark.slow
@pytest.mark.parametrize("defer_map", [False, True])
def test_single_steps_measure_same_sites_as_run_campaign(library, defer_map):
    stepped, continuous, instrument = (
        make_campaign(library),
        make_campaign(library),
        aml.ReplayedLibrary(library),
    )
    driver = Driver(stepped, 7, is_live=False, defer_map=defer_map)
    stops = [driver.measure_next_site(instrument) for _ in range(8)]
    aml.run_campaign(continuous, instrument, budget=7)
    assert (stops, stepped.measured) == ([None] * 7 + [aml.Stop.BUDGET], continuous.measured)
    assert stepped.record.steps[0].scanned == (6 if defer_map else 1)
