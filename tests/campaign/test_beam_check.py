import itertools

import numpy as np
import pytest
from helpers import compute_misassigned_fraction
from outages import OUTAGE_SIGNALS, OutageInstrument, add_amorphous_region

import aml
from aml.campaign.beam_check import BeamMonitor
from aml.campaign.driver import Driver
from aml.instruments.protocol import Reading


def create_campaign(library, **options):
    return aml.Campaign(library.sites, library.axis, kernel="cosine", **options)


def assert_only_true_scans_are_mapped(campaign, library):
    for site, scan in campaign.record.journal.good_scans.items():
        np.testing.assert_array_equal(scan.pattern.intensity, library.patterns[site])


@pytest.mark.parametrize("signal", OUTAGE_SIGNALS)
def test_peakless_signal_triggers_a_reference_measurement(library, signal):
    campaign, instrument = create_campaign(library), OutageInstrument(library, range(1, 9), signal)
    for site in range(3):
        campaign.tell(site, instrument.measure(site), source="test")
    monitor = BeamMonitor(campaign.record)
    assert monitor.find_check_site() == 0
    pattern = aml.Pattern(library.axis, instrument.measure(0))
    assert monitor.evaluate_check(0, pattern, None).outcome == "beam_off"
    assert monitor.evaluate_check(0, library.pattern(0), None).outcome == "beam_on"


@pytest.mark.slow
@pytest.mark.parametrize(("signal", "batch"), [("slope", 1), ("pedestal", 5)])
def test_lost_beam_pauses_and_its_sites_are_measured_again(library, tmp_path, signal, batch):
    instrument = OutageInstrument(library, range(12, 999), signal)
    with create_campaign(library, store=tmp_path) as campaign:
        assert aml.run_campaign(campaign, instrument, batch=batch) == aml.Stop.PAUSED
        *lost_sites, reference_site = instrument.sites[12:]
        assert len(lost_sites) <= batch + 1 and reference_site in instrument.sites[:12]
        assert campaign.measured == instrument.sites[:12]
        assert campaign.result().flags == dict.fromkeys(lost_sites, "dead")
    with aml.Campaign.open(tmp_path) as campaign:  # the beam is still off
        assert aml.run_campaign(campaign, instrument, batch=batch) == aml.Stop.PAUSED
    instrument = OutageInstrument(library)
    with aml.Campaign.open(tmp_path) as campaign:
        assert aml.run_campaign(campaign, instrument, batch=batch) == aml.Stop.CONVERGED
        assert instrument.sites[: len(lost_sites)] == lost_sites
        assert_only_true_scans_are_mapped(campaign, library)
        assert compute_misassigned_fraction(library.labels, campaign.phase_map().labels) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outage", "batch"), [([2], 1), ([8], 1), ([8, 9], 1), ([11], 1), ([7, 8, 9, 10], 6)]
)
def test_scans_of_a_brief_outage_are_replaced(library, outage, batch):
    campaign, instrument = create_campaign(library), OutageInstrument(library, outage)
    assert aml.run_campaign(campaign, instrument, budget=12, batch=batch) == aml.Stop.BUDGET
    assert len(campaign.measured) == 12
    assert_only_true_scans_are_mapped(campaign, library)


@pytest.mark.slow
def test_budget_does_not_end_a_run_on_an_unverified_scan(library):
    campaign, instrument = create_campaign(library), OutageInstrument(library, range(7, 99))
    assert aml.run_campaign(campaign, instrument, budget=8) == aml.Stop.PAUSED
    assert len(campaign.measured) == 7
    campaign.undo()
    assert len(campaign.measured) == 8


@pytest.mark.slow
def test_run_without_any_peak_is_not_reported_as_converged(library):
    instrument = OutageInstrument(library, range(999))
    assert aml.run_campaign(create_campaign(library), instrument, budget=8) == aml.Stop.UNVERIFIED


@pytest.mark.slow
@pytest.mark.parametrize("batch", [1, 4])
def test_amorphous_region_matches_the_replay_with_few_extra_scans(library, batch):
    library = add_amorphous_region(library)
    live, replay = create_campaign(library), create_campaign(library)
    instrument = OutageInstrument(library)
    assert aml.run_campaign(live, instrument, batch=batch) == aml.Stop.CONVERGED
    aml.run_campaign(replay, aml.ReplayedLibrary(library), batch=batch)
    assert live.measured == replay.measured
    assert compute_misassigned_fraction(replay.phase_map().labels, live.phase_map().labels) == 0
    assert 1 <= len(instrument.sites) - len(live.measured) <= 4
    assert len(replay.record.journal.scans) == len(replay.measured)


@pytest.mark.slow
def test_outage_is_detected_in_a_library_with_an_amorphous_region(library):
    library = add_amorphous_region(library)
    campaign, instrument = create_campaign(library), OutageInstrument(library, range(14, 18))
    assert aml.run_campaign(campaign, instrument, budget=18) == aml.Stop.PAUSED
    assert aml.run_campaign(campaign, instrument, budget=18) == aml.Stop.BUDGET
    assert_only_true_scans_are_mapped(campaign, library)


@pytest.mark.slow
def test_run_reopened_at_every_step_matches_uninterrupted_run(library, tmp_path):
    library, outage = add_amorphous_region(library), [2, 8, 9, 10, 11]
    uninterrupted, campaign = OutageInstrument(library, outage), create_campaign(library)
    while aml.run_campaign(campaign, uninterrupted, budget=10) == aml.Stop.PAUSED:
        pass
    create_campaign(library, store=tmp_path).close()
    resumed = OutageInstrument(library, outage)
    for step in itertools.count():
        with aml.Campaign.open(tmp_path) as reopened:
            driver = Driver(reopened, 10)
            if isinstance(sites := driver.request_sites(), aml.Stop):
                break
            if step % 2:  # even steps end between the request and its scan
                driver.store_event(Reading(sites[0], resumed.measure(sites[0])))
    assert resumed.sites == uninterrupted.sites
    assert any(scan.check == "beam_off" for scan in campaign.record.journal.scans)


@pytest.mark.slow
def test_missing_check_scan_skips_no_site_and_moves_to_another_reference(library):
    campaign, instrument = create_campaign(library), OutageInstrument(library, [6, 7])
    for site in range(0, 120, 15):
        campaign.tell(site, instrument.measure(site))
    driver = Driver(campaign)
    [first_site] = driver.request_sites()
    assert driver.store_event(Reading(first_site, None)) == "missing"
    [second_site] = driver.request_sites()
    assert first_site != second_site and {first_site, second_site} <= set(range(0, 90, 15))
    assert not campaign.record.journal.skipped
