import numpy as np
import pytest

import aml
from aml.campaign.driver import Driver
from aml.campaign.intake import store_site_table_properties
from aml.core.errors import InputError, TooLargeError
from aml.core.library import Library, Sites
from aml.core.property_names import MAX_PROPERTIES
from aml.instruments.protocol import Reading, measure_site

SITES = Sites(np.linspace(0, 1, 6)[:, None])
AXIS = np.linspace(20, 60, 200)
SCAN = 10 + 500 * np.exp(-((AXIS - 40) ** 2))


def get_known_values(record):
    return {
        name: {site: value for site, value in enumerate(values) if not np.isnan(value)}
        for name, values in record.properties.items()
    }


@pytest.fixture
def campaign(tmp_path):
    with aml.Campaign(SITES, AXIS, store=tmp_path) as campaign:
        yield campaign


def test_properties_without_a_scan_can_be_corrected_and_undone(campaign, tmp_path):
    record, [site] = campaign.record, campaign.ask()
    campaign.tell(site, properties={"Kerr angle": 80})
    first_revision = record.journal.property_revision
    campaign.tell(site, properties={" kerr_Angle": 0.8})
    campaign.tell(site, properties={"kerrangle": 0.8, "hc": np.nan})
    journal = record.journal
    assert (journal.pending, journal.attempt_counts, journal.revision) == ([site], {}, 0)
    assert journal.property_revision == len(record.events) > first_revision
    with aml.Record.open(tmp_path) as stored:
        assert get_known_values(stored) == get_known_values(record) == {"Kerr angle": {site: 0.8}}
    assert (campaign.undo(), get_known_values(record)) == ("properties", {"Kerr angle": {site: 80}})
    assert (campaign.undo(), get_known_values(record)) == ("properties", {})


def test_the_same_scan_with_a_new_value_is_not_another_scan(campaign):
    campaign.tell(1, SCAN, {"kerr": 1})
    campaign.tell(1, properties={"kerr": 2})
    campaign.tell(1, SCAN, {"kerr": 1})
    assert (get_known_values(campaign.record), campaign.record.journal.attempt_counts) == (
        {"kerr": {1: 1}},
        {1: 1},
    )


def test_withdrawal_removes_only_the_values_of_its_scan(campaign):
    campaign.tell(1, properties={"kerr": 1})
    campaign.tell(1, SCAN, {"kerr": 2, "hc": 3}, source="a.xy")
    assert get_known_values(campaign.record) == {"kerr": {1: 2}, "hc": {1: 3}}
    campaign.withdraw(campaign.record.journal.scans[0], "deleted")
    assert get_known_values(campaign.record) == {"kerr": {1: 1}}


def test_invalid_tell_stores_nothing(campaign):
    excess_properties = {f"p{number}": 1 for number in range(MAX_PROPERTIES + 1)}
    with pytest.raises(InputError, match="a pattern, or properties"):
        campaign.tell(1)
    with pytest.raises(InputError, match="one property"):
        campaign.tell(1, properties={"Ms": 1, "MS": 2})
    for pattern in (None, SCAN):
        with pytest.raises(TooLargeError, match="101 properties"):
            campaign.tell(1, pattern, excess_properties)
    assert not campaign.record.events


def test_reimported_table_preserves_a_correction(campaign):
    record, column = campaign.record, np.array([1, 2, 3, np.nan, np.nan, np.nan])
    store_site_table_properties(record, {"hc": column})
    campaign.tell(0, properties={"hc": 9})
    store_site_table_properties(record, {"hc": column})
    assert len(record.events) == 2
    column[1:3] = 5, np.nan
    store_site_table_properties(record, {"hc": column})
    assert get_known_values(record) == {"hc": {0: 9, 1: 5}}


def test_properties_alone_neither_cause_nor_end_a_pause(campaign):
    driver = Driver(campaign)
    for site in range(3):
        assert (
            driver.store_event(Reading(5, None, None, {"hc": site}, only_properties=True)) is None
        )
        assert not driver.is_paused
        driver.store_event(Reading(site, None))
    assert driver.is_paused
    assert campaign.record.journal.skipped == {0, 1, 2}


def test_replay_stores_properties_of_dead_and_missing_scans(campaign):
    patterns = np.array([np.nan * SCAN, 0 * SCAN, *[SCAN] * 4])
    library = Library("wafer", SITES, AXIS, patterns, properties={"hc": np.arange(6.0)})
    for site in (0, 1):
        Driver(campaign, is_live=False).store_event(
            measure_site(aml.ReplayedLibrary(library), site)
        )
    assert get_known_values(campaign.record) == {"hc": {0: 0, 1: 1}}
    assert campaign.result().flags == {0: "missing", 1: "dead"}


def test_reapplying_undone_site_table_values_warns(campaign, caplog):
    table = {"kerr": np.where(np.arange(len(SITES)) == 1, 0.5, np.nan)}
    store_site_table_properties(campaign.record, table)
    campaign.undo()
    for _ in range(2):
        store_site_table_properties(campaign.record, table)
    assert get_known_values(campaign.record) == {"kerr": {1: 0.5}}
    assert caplog.text.count("kerr at 1 was undone") == 1
