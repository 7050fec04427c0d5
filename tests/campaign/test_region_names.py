"""Maps are written as strings, with a region's digit for each site along a line."""

import numpy as np
import pytest
from helpers import make_campaign

import aml
from aml.campaign.result import build_result
from aml.core.phase_map import PhaseMap

LIBRARY = aml.simulate_library(12, phases=2, points=80, seed=105)


def store_map_and_get_names(record, digits):
    """Store `digits` as the latest map, and return its region names."""
    labels, measured = (
        np.array([*map(int, digits)]),
        np.isin(range(12), [*record.journal.good_scans]),
    )
    phase_map = PhaseMap(labels, np.eye(5)[labels], measured, 0.5, False, np.zeros(12, dtype=bool))
    record.add_step(phase_map, 0.0, None)
    return build_result(record, phase_map).names


@pytest.fixture
def campaign():
    """Three regions, of which A is named at site 0, and B at its only scan."""
    with make_campaign(LIBRARY) as campaign:
        for site in (0, 2, 4, 7, 10):
            campaign.tell(site, LIBRARY.patterns[site])
        store_map_and_get_names(campaign.record, "000000111222")
        campaign.record.append("name", 0, name="A")
        campaign.record.append("name", 7, name="B")
        yield campaign


@pytest.mark.parametrize(
    ("digits", "names"),
    [
        ("222222000111", {2: "A", 0: "B"}),  # renumbered
        ("330000111222", {0: "A", 1: "B"}),  # the site that was named splits off
        ("000000000222", {0: "A"}),  # merged: the name of the larger part
        ("000000222222", {0: "A", 2: "B"}),  # merged with a region that has no name
        ("000111111122", {0: "A", 1: "B"}),  # boundaries move
    ],
)
def test_names_follow_their_regions(campaign, digits, names):
    campaign.skip(1)
    assert store_map_and_get_names(campaign.record, digits) == names
    campaign.skip(3)
    assert store_map_and_get_names(campaign.record, "111111444222") == {1: "A", 4: "B"}


def test_name_persists_after_its_scan_is_withdrawn(campaign):
    record = campaign.record
    for site in (0, 7):
        campaign.withdraw(record.journal.good_scans[site], "deleted")
    assert store_map_and_get_names(record, "000000111222") == {0: "A", 1: "B"}


def test_name_does_not_follow_corrected_scan_to_another_region(campaign):
    campaign.record.append("correct", 7, region=2)
    assert store_map_and_get_names(campaign.record, "000000222222") == {0: "A"}
    campaign.undo()
    assert build_result(campaign.record).names == {0: "A", 1: "B"}


def test_new_name_replaces_old_name_until_undone(campaign):
    record = campaign.record
    campaign.skip(1)
    store_map_and_get_names(record, "000333111222")
    record.append("name", 2, name="C")
    campaign.skip(3)
    assert store_map_and_get_names(record, "000000111222") == {0: "C", 1: "B"}
    campaign.undo(), campaign.undo()
    assert build_result(record).names == {0: "A", 1: "B"}


@pytest.mark.slow
def test_correcting_typical_site_moves_no_name(library):
    campaign = make_campaign(library, 25)
    first, second, _ = campaign.regions()
    campaign.name_region(first.number, "bcc")
    campaign.name_region(second.number, "fcc")
    campaign.correct(first.site, second.number)
    assert campaign.result().names == {first.number: "bcc", second.number: "fcc"}
