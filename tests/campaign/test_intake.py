from dataclasses import replace

import numpy as np
import pytest

import aml
from aml.datasets.source import Source
from aml.store.plan import Plan
from aml.workflows.run_setup import check_same_data, start_run


def truncate_pattern(library, site, point_count=100):
    return aml.Pattern(library.axis[:point_count], library.patterns[site, :point_count])


@pytest.mark.slow
@pytest.mark.parametrize("short_count", [1, 2, 7])
def test_short_first_scans_are_flagged_once_outnumbered(library, tmp_path, caplog, short_count):
    sites = list(range(0, 120, 6))
    reference = aml.Campaign(library.sites)
    with aml.Campaign(library.sites, store=tmp_path) as campaign:
        for site in sites[:short_count]:
            campaign.tell(site, truncate_pattern(library, site))
        campaign.phase_map()
        for site in sites[short_count:]:
            campaign.tell(site, library.pattern(site))
            reference.tell(site, library.pattern(site))
            campaign.phase_map()
    assert "it is short" in caplog.text
    with aml.Campaign.open(tmp_path) as campaign:
        np.testing.assert_array_equal(campaign.record.axis, library.axis)
        assert campaign.result().flags == dict.fromkeys(sites[:short_count], "short")
        np.testing.assert_allclose(
            campaign.phase_map().confidence, reference.phase_map().confidence
        )


def test_wide_scan_is_reported_and_undo_restores_axis(library, caplog):
    campaign = aml.Campaign(library.sites)
    campaign.tell(0, truncate_pattern(library, 0))
    campaign.tell(1, library.pattern(1))
    assert (campaign.undo(), campaign.measured, len(campaign.record.axis)) == ("tell", [0], 100)
    campaign.tell(2, truncate_pattern(library, 2))
    campaign.tell(3, library.pattern(3))
    assert campaign.measured == [0, 2, 3]
    assert "site 3 spans 25 to 65" in caplog.text


@pytest.mark.slow
def test_paid_run_keeps_axis_until_change_axis_is_called(library, caplog):
    campaign = aml.Campaign(library.sites, backend="ionq:qpu.forte-1", max_cost=1e6)
    campaign.tell(0, truncate_pattern(library, 0))
    campaign.record.store.ledger.reserve_job("qpu.forte-1", ["a circuit"], 25.0)
    for site in (1, 2):
        campaign.tell(site, library.pattern(site))
    assert len(campaign.record.axis) == 100
    assert "up to $" in caplog.text
    campaign.change_axis()
    assert (len(campaign.record.axis), campaign.measured) == (300, [1, 2])


def test_run_on_cropped_library_resumes_with_uncropped_library(library, tmp_path):
    cropped = replace(library, axis=library.axis[:250], patterns=library.patterns[:, :250])
    with start_run(tmp_path, Source(library="simulated"), cropped, {}, Plan()) as campaign:
        check_same_data(campaign.record, library)
        with pytest.raises(ValueError, match="other data"):
            check_same_data(campaign.record, replace(library, patterns=library.patterns + 1))


def test_unit_and_wavelength_are_given_or_inferred_from_scans(library, tmp_path):
    scan = aml.Pattern(library.axis, library.patterns[0], "2theta", 1.5406)
    campaign = aml.Campaign(library.sites, library.axis)
    campaign.tell(1, library.patterns[1])
    campaign.tell(0, scan)
    assert (campaign.record.unit, campaign.record.wavelength) == ("2theta", 1.5406)
    library_with_beam = replace(library, unit="2theta", wavelength=0.9763)
    start_run(tmp_path, Source(library="simulated"), library_with_beam, {}, Plan()).close()
    with aml.Campaign.open(tmp_path) as campaign:
        assert (campaign.record.unit, campaign.record.wavelength) == ("2theta", 0.9763)
        assert campaign.check(scan).wavelength == 0.9763
    for invalid in ({"unit": "degrees"}, {"wavelength": -1}):
        with pytest.raises(ValueError, match=r"unit|wavelength"):
            aml.Campaign(library.sites, **invalid)


def test_properties_are_stored_with_their_scans(library, tmp_path):
    with aml.Campaign(library.sites, library.axis, store=tmp_path) as campaign:
        campaign.tell(3, library.patterns[3], properties={"kerr": 0.8, "hc": np.nan})
        campaign.tell(3, library.patterns[3], properties={"ms": np.float32(2)})
        for invalid in ({"kerr": "high"}, {"kerr": np.inf}, {1: 1}, [0.8]):
            with pytest.raises(ValueError, match="propert"):
                campaign.tell(4, library.patterns[4], properties=invalid)
    with aml.Record.open(tmp_path) as record:
        assert {name: values[3] for name, values in record.properties.items()} == {
            "kerr": 0.8,
            "ms": 2,
        }
        assert np.isnan(np.delete(record.properties["kerr"], 3)).all()


@pytest.mark.slow
def test_replay_stores_properties_of_visited_sites_including_short_scan(library):
    patterns, kerr = library.patterns.copy(), np.arange(120.0)
    [first_site] = aml.Campaign(library.sites).ask()
    patterns[first_site, 100:] = np.nan
    replay = aml.ReplayedLibrary(replace(library, patterns=patterns, properties={"kerr": kerr}))
    campaign = aml.Campaign(library.sites, library.axis)
    aml.run_campaign(campaign, replay, budget=8)
    is_visited = np.isin(np.arange(120), [first_site, *campaign.measured])
    np.testing.assert_array_equal(
        campaign.record.properties["kerr"], np.where(is_visited, kerr, np.nan)
    )
    assert campaign.result().flags == {first_site: "short"}
