import mmap
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from helpers import make_campaign, measure_sites, read_stored_scans

import aml
from aml.core.errors import StoreError
from aml.store.database import Database


@pytest.mark.slow
def test_a_run_is_never_overwritten_and_has_one_writer(library, tmp_path):
    with make_campaign(library, 2, store=tmp_path):
        with pytest.raises(StoreError, match="Another process"):
            aml.Campaign.open(tmp_path)
        assert len(read_stored_scans(tmp_path)) == 2
    with pytest.raises(StoreError, match="never overwritten"):
        make_campaign(library, store=tmp_path)
    assert len(read_stored_scans(tmp_path)) == 2


@pytest.mark.slow
def test_run_continues_after_a_disk_full_error(library, tmp_path):
    with make_campaign(library, 8, store=tmp_path) as campaign:
        database, [site] = campaign.record.store.database, campaign.ask()
        database.execute(f"PRAGMA max_page_count = {database.execute('PRAGMA page_count')[0][0]}")
        with pytest.raises(StoreError, match="disk is full"):
            campaign.tell(site, library.patterns[site])
        database.execute("PRAGMA max_page_count = 1000000")
        campaign.tell(site, library.patterns[site])
        assert measure_sites(campaign, library, 2).measured == make_campaign(library, 11).measured


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("cut", "damaged"),
        ("text", "damaged"),
        ("bit", "damaged"),
        ("newer", "newer aml"),
        ("foreign", "not the store"),
    ],
)
def test_unreadable_store_raises_and_is_not_modified(library, tmp_path, damage, message):
    store = tmp_path / "run.sqlite"
    with make_campaign(library, 8, store=store) as campaign:
        needle = library.patterns[campaign.measured[0]].tobytes()[:64]
    if damage in ("newer", "foreign"):
        with sqlite3.connect(store) as connection:
            connection.execute(
                f"PRAGMA {'user_version' if damage == 'newer' else 'application_id'} = 99"
            )
    original = store.read_bytes()
    store.write_bytes(
        damaged := {
            "cut": original[:20_000],
            "text": b"notes" * 900,
            "bit": original.replace(needle, needle[::-1]),
        }.get(damage, original)
    )
    with pytest.raises(StoreError, match=message):
        aml.Campaign.open(store)
    assert store.read_bytes() == damaged


FIXTURE = Path(__file__).parent / "fixtures/format-1-paid.sqlite"


@pytest.fixture
def store(tmp_path):
    """A hardware run in the current format."""
    Database(path := shutil.copy(FIXTURE, tmp_path / "run.sqlite")).close()
    return path


def read_all_tables(store):
    with aml.Record.open(store) as record:
        record.map_at()
        record.store.ledger.list_jobs()


@pytest.mark.parametrize(
    "statement",
    [
        "DROP TABLE steps",
        "DROP TABLE angles",
        "PRAGMA user_version = 0",
        "UPDATE facts SET value = '{' WHERE name = 'sites'",
        "UPDATE events SET detail = CAST(x'fffe' AS TEXT)",
        "UPDATE events SET arrays = substr(arrays, 1, 500)",
        "UPDATE steps SET arrays = zeroblob(200)",
        "UPDATE steps SET arrays = 7",
        "UPDATE jobs SET circuits = '[\"a'",
    ],
)
def test_corrupt_table_is_reported_as_damage(store, statement):
    read_all_tables(store)
    with closing(sqlite3.connect(store, isolation_level=None)) as connection:
        connection.execute(statement)
    with pytest.raises(StoreError, match="is damaged"):
        read_all_tables(store)


@pytest.mark.parametrize("is_migrated", [False, True])
@pytest.mark.parametrize(
    ("before", "after"), [(b"remote_id", b"remote_hd"), (b"TABLE steps", b"T\xc1BLE steps")]
)
def test_corrupt_schema_is_reported_as_damage(store, is_migrated, before, after):
    store.write_bytes((store if is_migrated else FIXTURE).read_bytes().replace(before, after))
    with pytest.raises(StoreError, match="is damaged"):
        read_all_tables(store)


@pytest.mark.parametrize(
    ("statement", "values"),
    [
        ("SELEKT 1", []),
        ("SELECT nothing_such FROM facts", []),
        ("SELECT * FROM nothing_such", []),
        ("SELECT ?", []),
        ("SELECT ?", [object()]),
        ("INSERT INTO results VALUES ('a', NULL)", []),
    ],
)
def test_invalid_sql_raises_sqlite_error(store, statement, values):
    with Database(store) as database, pytest.raises(sqlite3.Error):
        database.execute(statement, *values)


@pytest.mark.parametrize(
    "error_type", [TypeError, KeyError, ValueError, IndexError, AttributeError]
)
def test_programming_error_during_open_propagates(store, monkeypatch, error_type):
    def raise_error(*_):
        raise error_type

    monkeypatch.setattr("aml.store.journal.Journal.apply_events", raise_error)
    with pytest.raises(error_type):
        aml.Record.open(store)


@pytest.mark.parametrize("name", ["a?mode=ro", "wafer #3", "50%25 Fe", "file:run", "ü &="])
def test_directory_name_may_contain_uri_characters(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with Database(path := Path(name, "run.sqlite")) as database:
        database.execute("INSERT INTO results VALUES ('a', 0.5)")
    with Database(path, read_only=True) as database:
        assert database.execute("SELECT * FROM results") == [("a", 0.5)]
    assert os.listdir() == [name]
    assert path.stat().st_size


@pytest.mark.parametrize("read_only", [True, False])
def test_store_opens_on_a_network_share_path(store, monkeypatch, read_only):
    """As on a Windows share. SQLite refuses such a URI."""
    monkeypatch.setattr(Path, "as_uri", lambda path: f"file://server{path}")
    with pytest.raises(sqlite3.OperationalError, match="authority"):
        sqlite3.connect(store.as_uri(), uri=True)
    with aml.Record.open(store, read_only=read_only) as record:
        assert len(record.journal.scans) == 9


def test_batched_writes_are_committed_and_failed_transaction_rolls_back(tmp_path):
    path, insert = tmp_path / "run.sqlite", "INSERT INTO results VALUES (?, 0)"
    with Database(path) as database, Database(path, read_only=True) as reader:
        with pytest.raises(KeyboardInterrupt), database.batch_writes():
            database.execute(insert, "whole" * 1_000_000)  # more than SQLite's cache
            assert not reader.execute("SELECT 1 FROM results")
            with database.transaction():
                database.execute(insert, "broken")
                raise KeyboardInterrupt
        assert reader.execute("SELECT substr(circuit, 1, 5) FROM results") == [("whole",)]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the memory in use from /proc")
def test_temporary_database_spills_to_disk(rng):
    def get_resident_megabytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6

    with Database(None) as database:
        blob, before = rng.bytes(500_000), get_resident_megabytes()
        for event in range(200):
            database.execute("INSERT INTO steps VALUES (?, '', ?)", event, blob)
        assert get_resident_megabytes() - before < 30
        assert database.execute("SELECT arrays FROM steps WHERE event = 0") == [(blob,)]
