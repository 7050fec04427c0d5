"""The fixtures were written by aml 0.1.0, from simulated libraries.

format-1.sqlite: 8 scans on the emulator, a skip, a name and a correction.
format-1-paid.sqlite: a frugal run of simulate_library(30, phases=3, points=120, seed=3) on the
mock server's qpu.forte-1, with 9 scans, a correction and a name. It was left while the last scan's
job was queued, and format-1-paid-open-job.json is that job as the mock server held it.
encoding-1.json: trained on the same library.
"""

import io
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import aml
from aml.campaign.result import build_result
from aml.diffraction.format_1_encoding import encode_format_1
from aml.store import migrations
from aml.store.database import Database
from aml.studies.trained_encoding import Encoding

FIXTURES = Path(__file__).parent / "fixtures"
EMULATOR_STORE, HARDWARE_STORE = FIXTURES / "format-1.sqlite", FIXTURES / "format-1-paid.sqlite"


def copy_fixture(fixture, directory):
    return shutil.copy(fixture, directory / "run.sqlite")


def execute_sql(path, statement, *values):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement, values).fetchall()


def load_npz(blob):
    return dict(np.load(io.BytesIO(blob)))


def assert_matches_fixture(record, fixture):
    """Compare with the fixture as sqlite3 and NumPy read it."""
    assert_equal = np.testing.assert_array_equal
    facts = {name: rest for name, *rest in execute_sql(fixture, "SELECT * FROM facts")}
    for name, value in json.loads(facts["settings"][0]).items():
        assert getattr(record.settings, name) == (tuple(value) if value == [] else value)
    assert_equal(record.sites.compositions, load_npz(facts["sites"][1])["compositions"])
    assert list(record.sites.elements) == json.loads(facts["sites"][0])["elements"]
    assert_equal(record.axis, load_npz(facts["axis"][1])["axis"])

    events = execute_sql(fixture, "SELECT kind, site, detail, arrays FROM events ORDER BY id")
    for event, (kind, site, detail, blob) in zip(record.events, events, strict=True):
        assert (event.kind, event.site) == (kind, site)
        assert event.detail.items() >= json.loads(detail).items()
        if blob:
            assert_equal(event.pattern.axis, load_npz(blob)["axis"])
            assert_equal(event.pattern.intensity, load_npz(blob)["intensity"])
    last_by_kind = {kind: (site, json.loads(detail)) for kind, site, detail, _ in events}
    assert record.journal.corrections == {
        last_by_kind["correct"][0]: last_by_kind["correct"][1]["region"]
    }
    assert build_result(record).names == {record.map_at().labels[last_by_kind["name"][0]]: "bcc"}
    assert list(record.journal.good_scans) == [site for kind, site, *_ in events if kind == "tell"]

    steps = execute_sql(fixture, "SELECT summary, arrays FROM steps ORDER BY event")
    assert len(steps) >= 8
    for step, (summary, blob) in zip(record.steps, steps, strict=True):
        stored_map, saved = record.map_at(step), load_npz(blob)
        assert_equal(stored_map.labels, saved["labels"])
        assert_equal(stored_map.measured, saved["measured"])
        assert_equal(stored_map.probabilities, saved["probabilities"] / 1000)
        assert stored_map.uncertainty == json.loads(summary)["uncertainty"]

    ledger = record.store.ledger
    jobs = execute_sql(
        fixture, "SELECT token, state, remote_id, cost, circuits FROM jobs ORDER BY rowid"
    )
    assert jobs == [
        (job.token, job.state, job.remote_id, job.cost, json.dumps(job.circuits))
        for job in ledger.list_jobs()
    ]
    assert ledger.get_committed_cost() == pytest.approx(sum(job[3] for job in jobs))
    for circuit, probability in execute_sql(fixture, "SELECT * FROM results"):
        assert ledger.get_result(circuit) == probability


@pytest.mark.parametrize("fixture", [EMULATOR_STORE, HARDWARE_STORE], ids=["free", "paid"])
def test_format_1_store_opens_completely_and_only_a_writer_migrates_it(tmp_path, fixture):
    store = copy_fixture(fixture, tmp_path)
    with aml.Record.open(store) as record:
        assert_matches_fixture(record, fixture)
    assert store.read_bytes() == fixture.read_bytes()
    assert list(tmp_path.iterdir()) == [store]
    for _ in ("migrating", "migrated"):
        with aml.Record.open(store, read_only=False) as record:
            assert_matches_fixture(record, fixture)
        assert execute_sql(store, "PRAGMA user_version") == [(migrations.FORMAT_VERSION,)]


def test_hardware_run_keeps_its_entries_and_format_1_encoding(tmp_path):
    entries = execute_sql(HARDWARE_STORE, "SELECT scan, arrays FROM entries ORDER BY scan")
    assert len(entries) >= 8
    with aml.Record.open(
        store := copy_fixture(HARDWARE_STORE, tmp_path), read_only=False
    ) as record:
        scans = {scan.id: record.resample_intensity(scan) for scan in record.journal.scans}
        for scan, blob in entries:
            before, preparation = load_npz(blob)["prepared"], record.build_preparation()
            np.testing.assert_allclose(
                encode_format_1(preparation, scans[scan]), before, atol=1e-12
            )
            assert preparation.encode(scans[scan]) @ before > 0.975
    assert execute_sql(store, "SELECT scan, arrays FROM entries ORDER BY scan") == entries


def test_a_migrated_store_has_the_tables_of_a_new_one(tmp_path):
    def read_columns(path):
        Database(path).close()
        return execute_sql(
            path,
            "SELECT t.name, c.* FROM sqlite_master t, pragma_table_info(t.name) c ORDER BY 1, 2",
        )

    assert read_columns(copy_fixture(HARDWARE_STORE, tmp_path)) == read_columns(
        tmp_path / "new.sqlite"
    )


@pytest.mark.slow
def test_emulator_run_resumes(tmp_path):
    with aml.Campaign.open(copy_fixture(EMULATOR_STORE, tmp_path)) as campaign:
        assert campaign.record.journal.skipped == {39}
        assert "bcc" in [region.name for region in campaign.regions()]
        [site], before = campaign.ask(), campaign.measured
        assert site not in [*before, 39]
        campaign.tell(site, campaign.record.journal.scans[1].pattern.intensity * 1.1)
        assert campaign.phase_map().labels[before[0]] == 1
        assert set(np.flatnonzero(campaign.phase_map().measured)) == {*before, site}


KILLED_MIGRATION_SCRIPT = """
import os, signal, sys
from aml.store import migrations
from aml.store.database import Database

migrate = migrations.MIGRATIONS[1]

def migrate_and_kill(run):
    run("PRAGMA cache_size = 1")  # so that changed pages reach the file before the commit
    migrate(run)
    run("UPDATE events SET arrays = zeroblob(20000)")
    os.kill(os.getpid(), signal.SIGKILL)

migrations.MIGRATIONS[1] = migrate_and_kill
execute = Database.execute
Database.execute = lambda self, statement, *values: execute(
    self, statement.replace("cache_spill = OFF", "cache_spill = ON"), *values
)
Database(sys.argv[1])
"""


@pytest.mark.slow
@pytest.mark.parametrize("read_only", [True, False])
def test_sigkill_during_migration_leaves_format_1_intact(tmp_path, read_only):
    (killed := tmp_path / "killed").mkdir()
    store = copy_fixture(HARDWARE_STORE, killed)
    process = subprocess.run([sys.executable, "-c", KILLED_MIGRATION_SCRIPT, store], check=False)
    assert process.returncode == -signal.SIGKILL
    assert store.read_bytes() != HARDWARE_STORE.read_bytes()
    copied_store = shutil.copytree(killed, tmp_path / "copy") / store.name
    assert execute_sql(copied_store, "PRAGMA user_version") == [(1,)]
    assert copied_store.read_bytes() == HARDWARE_STORE.read_bytes()
    with aml.Record.open(store, read_only=read_only) as record:
        assert_matches_fixture(record, HARDWARE_STORE)


def test_programming_error_in_migration_rolls_back_and_propagates(tmp_path, monkeypatch):
    def failing_migration(execute):
        execute("DELETE FROM events")
        raise TypeError

    monkeypatch.setitem(migrations.MIGRATIONS, 1, failing_migration)
    with pytest.raises(TypeError):
        Database(store := copy_fixture(HARDWARE_STORE, tmp_path))
    assert store.read_bytes() == HARDWARE_STORE.read_bytes()


def save_npz(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def create_fe_co_ni_run(directory, saved, compositions):
    """What format 1 stored of `aml run --library fe-co-ni` after its first scan."""
    store, axis = copy_fixture(EMULATOR_STORE, directory), saved["TTH"].astype(float)
    for table in ("entries", "steps", "events", "facts WHERE name != 'settings'"):
        execute_sql(store, f"DELETE FROM {table}")
    notes = {
        "source": {"library": "fe-co-ni"},
        "plan": {"budget": 1},
        "fingerprint": "e68ffe1f6f3240bc2e7dc2662bed7861d40c3556e8aea65d8814d2336dbdd8cd",
        "title": "Fe-Co-Ni",
        "caveat": {},
    }
    for name, value, blob in [
        (
            "sites",
            {"elements": ["Fe", "Co", "Ni"], "ids": None},
            save_npz(compositions=compositions),
        ),
        ("notes", notes, None),
        ("axis", None, save_npz(axis=axis)),
    ]:
        execute_sql(store, "INSERT INTO facts VALUES (?, ?, ?)", name, json.dumps(value), blob)
    scan = saved["XRD"][530].astype(float)
    detail = {"flag": None, "source": None, "level": scan.mean(), "unit": "2theta"}
    row = json.dumps(detail | {"wavelength": None}), save_npz(axis=axis, intensity=scan)
    execute_sql(store, "INSERT INTO events VALUES (1, 'tell', 530, ?, 0, ?)", *row)
    return store


@pytest.fixture(scope="module")
def fe_co_ni(shared):
    from scipy.io import loadmat

    return loadmat(shared / "data/fe-co-ni/FeCoNi_benchmark_dataset_220501a.mat", squeeze_me=True)


@pytest.mark.slow
def test_fe_co_ni_run_gets_corrected_element_names_and_resumes(cli, tmp_path, fe_co_ni):
    create_fe_co_ni_run(tmp_path, fe_co_ni, fe_co_ni["C"] / 100)
    assert cli("run", "--resume", "--out", tmp_path, "--budget", 3)[0] == 0
    table = pd.read_csv("phase_map.csv")
    np.testing.assert_allclose(table[["Co", "Fe", "Ni"]], fe_co_ni["C"] / 100, atol=1e-3)
    assert (table.measured.sum(), table.measured[530]) == (3, True)


def test_another_library_of_fe_co_and_ni_keeps_its_names(tmp_path, fe_co_ni):
    store = create_fe_co_ni_run(tmp_path, fe_co_ni, fe_co_ni["C"][:, [1, 0, 2]] / 100)
    with aml.Record.open(store) as record:
        assert record.sites.elements == ("Fe", "Co", "Ni")


@pytest.mark.slow
def test_version_1_encoding_loads_and_configures_a_run(cli):
    saved = json.loads((file := FIXTURES / "encoding-1.json").read_text())
    assert saved["version"] == 1
    assert Encoding.load(file).trained_on == saved["trained_on"]
    arguments = "--library", "simulated", "--budget", 6, "--encoding", file, "--out", "run"
    assert cli("run", *arguments)[0] == 0
    with aml.Record.open("run") as record:
        used = record.settings
    assert (used.qubits, used.bandwidth) == (saved["qubits"], saved["bandwidth"])
    assert list(used.weights) == saved["weights"]
