import shutil
from pathlib import Path

import numpy as np
import pytest

import aml
from aml.campaign import axis_selection
from aml.campaign.result import build_result
from aml.core.errors import InputError, StoreError
from aml.core.phase_map import PhaseMap
from aml.reports.maps import build_steps_table
from aml.store import run_store
from aml.store.journal import Journal

FIXTURES = Path(__file__).parents[1] / "store/fixtures"
LIBRARY = aml.simulate_library(12, phases=2, points=80, seed=105)
SITES = aml.Sites(LIBRARY.compositions, ids=tuple(f"A{row}" for row in range(12)))


@pytest.fixture
def campaign(tmp_path):
    with aml.Campaign(SITES, LIBRARY.axis, store=tmp_path) as campaign:
        yield campaign


def store_scan_and_map(campaign, site, *, is_dead=False, **properties):
    """Store a scan and a fixed map, without computing one."""
    campaign.tell(site, LIBRARY.patterns[site] * (not is_dead), properties)
    labels, measured = np.arange(12) % 2, np.isin(np.arange(12), campaign.measured)
    phase_map = PhaseMap(labels, np.eye(2)[labels], measured, 0.5, False, np.zeros(12, dtype=bool))
    campaign.record.add_step(phase_map, 0.0, None)


def snapshot_state(record):
    journal = record.journal
    values = {name: np.nan_to_num(row).tolist() for name, row in record.properties.items()}
    live = [event.id for event in journal.active_events]
    return (
        live,
        list(journal.good_scans),
        dict(journal.attempt_counts),
        journal.revision,
        record.steps,
        values,
    )


def test_reader_refresh_matches_writer_and_parses_each_scan_once(campaign, tmp_path, monkeypatch):
    store_scan_and_map(campaign, 0)
    parsed, unpack = [], run_store.unpack_arrays
    with aml.Record.open(tmp_path) as reader:
        monkeypatch.setattr(
            run_store, "unpack_arrays", lambda blob: parsed.append(blob) or unpack(blob)
        )
        for change in (
            lambda: campaign.tell(1, LIBRARY.patterns[1]),
            lambda: store_scan_and_map(campaign, 2, kerr=1.0),
            campaign.undo,
            lambda: store_scan_and_map(campaign, 1),  # only a step, and older than the newest
            campaign.redo,
            lambda: setattr(campaign.record.facts, "preparation", {"substrate": [[30, 31]]}),
            campaign.record.delete_preparation,
        ):
            change()
            assert (reader.refresh(), reader.refresh()) == (True, False)
            assert snapshot_state(reader) == snapshot_state(campaign.record)
            assert reader.facts.preparation == campaign.record.facts.preparation
    assert sum(blob is not None for blob in parsed) == 2


def test_reader_reopens_migrated_or_replaced_store(tmp_path):
    store = shutil.copy(FIXTURES / "format-1.sqlite", tmp_path / "run.sqlite")
    with aml.Record.open(store) as reader:
        assert not reader.refresh()
        with aml.Campaign.open(store) as campaign:
            campaign.undo()
            assert (reader.refresh(), reader.refresh()) == (True, False)
            assert snapshot_state(reader) == snapshot_state(campaign.record)
        Path(store).unlink()
        with pytest.raises(StoreError, match="no run"):
            reader.refresh()
        with aml.Campaign(SITES, LIBRARY.axis, store=store) as campaign:
            store_scan_and_map(campaign, 3)
            assert reader.refresh()
            assert (reader.sites.ids, snapshot_state(reader)) == (
                SITES.ids,
                snapshot_state(campaign.record),
            )


def test_view_of_earlier_step_excludes_later_events(campaign):
    record = campaign.record
    store_scan_and_map(campaign, 0, kerr=1.0)
    store_scan_and_map(campaign, 1)
    record.append("name", 1, name="early")
    expected_state = snapshot_state(record)
    record.facts.preparation = {"substrate": [[30, 31]], "scans": [1]}
    store_scan_and_map(campaign, 2, is_dead=True)
    store_scan_and_map(campaign, 4, kerr=2.0, hc=3.0)
    record.append("name", 4, name="late")
    campaign.withdraw(record.journal.scans[1], "deleted")
    with record.create_view(record.steps[1]) as view:
        result = build_result(view)
        assert snapshot_state(view) == expected_state
        assert (result.names, result.flags, list(result.prepared)) == ({1: "early"}, {}, [0, 1])
        assert not result.preparation.excluded
        assert build_steps_table(view)["site"].tolist() == [0, 1]
        with pytest.raises(StoreError, match="only be read"):
            view.append("skip", 5)
    assert build_result(record.create_view(record.steps[2])).flags == {2: "dead"}
    assert record.create_view(record.steps[2]).build_preparation().excluded


@pytest.mark.parametrize("name", ["format-1", "format-1-paid", "format-2"])
def test_every_step_of_older_store_formats_can_be_viewed(name):
    with aml.Record.open(FIXTURES / f"{name}.sqlite") as record:
        for step in record.steps:
            view = record.create_view(step)
            assert (view.steps[-1], len(view.journal.attempt_counts)) == (step, step.scanned)
            assert set(view.journal.good_scans) == set(np.flatnonzero(view.map_at().measured))
            np.testing.assert_array_equal(view.axis, record.axis)


def test_undo_and_redo_describe_action_and_restore_state(campaign, tmp_path):
    record, states, descriptions = campaign.record, [], []
    for action in (
        lambda: store_scan_and_map(campaign, 7),
        lambda: store_scan_and_map(campaign, 2, is_dead=True),
        lambda: campaign.skip(3),
        lambda: campaign.tell(7, properties={"kerr": 1}),
        lambda: campaign.withdraw(record.journal.scans[0], "deleted"),
    ):
        action()
        states.append(snapshot_state(record))
        descriptions.append(record.describe_undo())
    assert descriptions == [
        "the scan of site A7",
        "the dead scan of site A2",
        "the skipping of site A3",
        "the values of kerr at site A7",
        "the withdrawal of the scan of site A7",
    ]
    for _ in descriptions:
        campaign.undo()
    assert record.describe_undo() is None
    for before, description in zip(states, descriptions, strict=True):
        with aml.Record.open(tmp_path) as stored:
            assert stored.describe_redo() == record.describe_redo() == description
        campaign.redo()
        assert snapshot_state(record) == before
    campaign.undo()
    campaign.skip(5)
    assert record.describe_redo() is None
    with pytest.raises(InputError, match="nothing to redo"):
        campaign.redo()


def test_tell_and_open_process_each_scan_a_bounded_number_of_times(tmp_path, monkeypatch):
    sites, count_calls, original_count = np.linspace(0, 1, 60)[:, None], [], Journal._index_scan
    span_calls, find_common_span = [], axis_selection.find_common_span
    monkeypatch.setattr(
        axis_selection,
        "find_common_span",
        lambda spans: span_calls.append(spans) or find_common_span(spans),
    )
    with aml.Campaign(sites, store=tmp_path) as campaign:
        for site in range(60):
            campaign.tell(site, aml.Pattern(LIBRARY.axis + site * 1e-4, LIBRARY.patterns[0]))
        assert len(span_calls) == 1
        for site in range(10):
            campaign.withdraw(campaign.record.journal.good_scans[20 + site], "deleted")
            campaign.skip(site)
            campaign.undo()
        expected_state = snapshot_state(campaign.record)
    monkeypatch.setattr(
        Journal, "_index_scan", lambda *a: count_calls.append(a) or original_count(*a)
    )
    with aml.Record.open(tmp_path) as record:
        assert snapshot_state(record) == expected_state
    assert len(count_calls) <= 2 * 60


def test_property_value_count_follows_overwrites_and_undo(campaign):
    counts = []
    for site, properties in [(0, {"kerr": 1, "hc": 2}), (0, {"kerr": 3}), (1, {"hc": 4})]:
        campaign.tell(site, properties=properties)
        counts.append(campaign.record.property_value_count)
    campaign.undo()
    assert [*counts, campaign.record.property_value_count] == [2, 2, 3, 2]


def test_failed_commit_rolls_record_back_to_stored_state(campaign, tmp_path):
    store_scan_and_map(campaign, 0)
    before = snapshot_state(campaign.record)
    campaign.record.store.database.execute("PRAGMA busy_timeout = 1")
    with aml.Record.open(tmp_path) as reader, reader.store.transaction():
        reader.store.database.execute("SELECT 1 FROM events")  # holds a read lock
        with pytest.raises(StoreError, match="locked"):
            store_scan_and_map(campaign, 1)
    assert snapshot_state(campaign.record) == before
    store_scan_and_map(campaign, 1)
    with aml.Record.open(tmp_path) as reader:
        assert [event.id for event in reader.events] == [1, 2]


@pytest.mark.slow
def test_step_takes_two_commits(library, tmp_path):
    def count_commits():
        """Read SQLite's file change counter."""
        return int.from_bytes(campaign.record.store.path.read_bytes()[24:28])

    with aml.Campaign(library.sites, store=tmp_path) as campaign:
        for _ in range(13):
            before, [site] = count_commits(), campaign.ask()
            campaign.tell(site, library.pattern(site), {"kerr": site})
            assert count_commits() == before + 2
        campaign.phase_map()
        assert count_commits() == before + 3
