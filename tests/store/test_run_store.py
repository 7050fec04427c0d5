import numpy as np
import pytest

from aml.core.errors import StoreError
from aml.core.library import Pattern, Sites
from aml.core.phase_map import PhaseMap
from aml.store.plan import Plan
from aml.store.run_store import KernelRow, RunStore
from aml.store.steps import Step


@pytest.fixture
def store(tmp_path):
    with RunStore(tmp_path / "run.sqlite") as store:
        yield store


@pytest.fixture
def reader(store):
    """A second, read-only connection to the file of `store`."""
    with RunStore(store.path, read_only=True) as reader:
        yield reader


def read_facts(store):
    facts = store.create_facts()
    facts.refresh()
    return facts


def test_events_round_trip_across_query_batches(store, reader):
    pattern = Pattern(np.array([20.0, 21, 22]), np.array([1.0, np.nan, 3]), "2theta", 1.54)
    with store.transaction():
        store.write_event(1, "tell", 4, pattern, {"flag": None})
        for event_id in range(2, 451):
            store.write_event(event_id, "skip", event_id, None, {})
    scan, *skips = reader.read_events(0)
    assert (scan.kind, scan.site, scan.flag) == ("tell", 4, None)
    assert (scan.pattern.unit, scan.pattern.wavelength) == ("2theta", 1.54)
    np.testing.assert_array_equal(scan.pattern.axis, pattern.axis)
    np.testing.assert_array_equal(scan.pattern.intensity, pattern.intensity)
    assert [(e.id, e.site, e.pattern) for e in skips] == [(n, n, None) for n in range(2, 451)]
    assert [event.id for event in reader.read_events(448)] == [449, 450]


def test_steps_round_trip_including_a_new_step_with_a_lower_revision(store, reader):
    measured, unknown = np.array([True, False]), np.array([False, True])
    probabilities = np.array([[0.1236, 0.8764], [1, 0]])
    phase_map = PhaseMap(np.array([1, 0]), probabilities, measured, 0.25, False, unknown)
    steps = {revision: Step(revision, 1, 0.25, False, 0.5, None) for revision in (7, 3)}
    store.write_step(steps[7], phase_map)
    cached = reader.read_steps({})
    store.write_step(steps[3], phase_map)
    assert reader.read_steps(cached) == steps
    stored = reader.read_map(steps[3])
    assert stored.labels.tolist() == reader.read_labels(steps[3]).tolist() == [1, 0]
    assert stored.probabilities.tolist() == [[0.124, 0.876], [1, 0]]
    assert (stored.measured.tolist(), stored.unknown.tolist()) == ([True, False], [False, True])


def test_kernel_rows_round_trip_and_a_copy_is_independent(store, reader):
    row = KernelRow(np.array([0.6, 0.8]), np.array([1.0]), np.array([0.5]), True)
    store.write_kernel_rows({2: row})
    with store.copy() as copy:
        np.testing.assert_equal(copy.read_kernel_rows(), {2: row})
        copy.delete_kernel_rows()
        assert copy.read_prepared_pattern(2) is None
    assert reader.read_prepared_pattern(2).tolist() == [0.6, 0.8]


def test_facts_round_trip_and_refresh_returns_the_changed_names(store, reader):
    facts, snapshot = read_facts(store), read_facts(reader)
    facts.write_sites(Sites(np.eye(2), ("Fe", "Ni"), ("A1", "-2_4")))
    facts.plan = Plan(budget=12)
    facts.set_instrument_state("stage", {"position": [1.5, 2]})
    assert snapshot.get_instrument_state("stage") is None
    assert snapshot.refresh() == {"sites", "plan", "stage"}
    assert (snapshot.plan, snapshot.read_sites().ids) == (Plan(budget=12), ("A1", "-2_4"))
    assert snapshot.get_instrument_state("stage") == {"position": [1.5, 2]}
    facts.set_instrument_state("stage", [])
    assert snapshot.refresh() == {"stage"}


@pytest.mark.parametrize(
    "name", ["settings", "plan", "notes", "sites", "axis", "preparation", "ionq_names"]
)
def test_instrument_state_rejects_a_reserved_name(store, name):
    with pytest.raises(ValueError, match=f"'{name}' is reserved"):
        read_facts(store).set_instrument_state(name, {})
    assert store.create_facts().refresh() == set()


def test_watched_directory_state_is_writable_as_instrument_state(store):
    state = {"admitted": ["a.xy"], "held": {}}
    read_facts(store).set_instrument_state("folder", state)
    assert read_facts(store).watched_directory == state


@pytest.mark.parametrize(
    "write",
    [
        lambda view: setattr(view, "plan", Plan()),
        lambda view: view.set_instrument_state("stage", 1),
        lambda view: view.delete_preparation(),
    ],
    ids=["attribute", "instrument state", "deletion"],
)
def test_view_is_read_only_and_leaves_its_source_unchanged(store, write):
    facts = read_facts(store)
    facts.preparation = {"scans": [1, 2]}
    view = facts.create_view({"scans": [1]})
    with pytest.raises(StoreError, match="can only be read"):
        write(view)
    assert (view.preparation, facts.preparation) == ({"scans": [1]}, {"scans": [1, 2]})
    assert facts.refresh() == set()


def test_read_only_store_rejects_writes(reader):
    with pytest.raises(StoreError, match="readonly"):
        reader.write_event(1, "skip", 0, None, {})
