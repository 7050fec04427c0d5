"""A stored run. It can be read without TensorFlow, while another process writes to it."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from aml.campaign.settings import Settings
from aml.core.arrays import Floats, Ints
from aml.core.axes import resample_pattern
from aml.core.errors import Parameter, StoreError
from aml.core.library import Pattern, Sites, Unit
from aml.core.phase_map import PhaseMap, create_blank_map, find_main_phases
from aml.diffraction.preparation import Preparation
from aml.store.facts import PreparationState
from aml.store.journal import Event, EventKind, Journal, describe_action
from aml.store.plan import Notes, Plan
from aml.store.properties import PropertyValues
from aml.store.run_directories import resolve_store_path
from aml.store.run_store import RunStore
from aml.store.steps import Step as Step
from aml.store.steps import get_substrate_ranges


class _PropertyCache(NamedTuple):
    revision: int
    arrays: dict[str, Floats]
    value_count: int


class Record:
    """Each change is written to the database first, and only then to this object."""

    def __init__(self, store: RunStore) -> None:
        self.store, self.facts = store, store.create_facts()
        self._last_visible_step: Step | None = None  # set only in a view
        self._steps: dict[int, Step] = {}
        self.events: list[Event] = []
        self.journal = Journal()
        self._property_cache = _PropertyCache(0, {}, 0)
        self.prepared_cache: dict[object, dict[int, Floats]] = {}  # by preparation and scan id
        self.matches_stored_preparation = (
            True  # False in a view whose preparation has since changed
        )
        self._read_updates()

    def refresh(self) -> bool:
        """Read changes stored by another process, and return whether there were any."""
        if self._last_visible_step:
            return False
        if self.store.reopen_if_stale():
            vars(self).update(vars(Record(self.store)))
            return True
        return self._read_updates()

    def _read_updates(self) -> bool:
        with self.store.transaction():
            changed_keys = self.facts.refresh()
            if not self.facts.settings:
                raise StoreError(f"{self.store.path} contains no campaign. Start a new run.")
            events = self.store.read_events(self.events[-1].id if self.events else 0)
            steps = self.store.read_steps(self._steps)
        if "settings" in changed_keys:
            self.settings = Settings(**self.facts.settings)
        if "sites" in changed_keys:
            self.sites = self.facts.read_sites()
        has_updates = bool(changed_keys or events) or len(steps) > len(self._steps)
        self._steps = steps
        self.events += events
        self.journal = self.journal.apply_events(events)
        return has_updates

    def create_view(self, step: Step) -> Self:
        """Return a read-only view of the record as it was while `step` was the latest map."""
        view = copy.copy(self)
        view._last_visible_step, view.journal = step, self.journal.replay_until(step.revision)
        last_event_id = max(
            event.id for event in view.journal.active_events if event.kind != "axis"
        )
        view.events = self.events[: max(last_event_id, step.revision)]
        view._steps = {n: earlier for n, earlier in self._steps.items() if n <= step.revision}
        preparation_state = self.facts.preparation
        state_at_step: PreparationState = {
            **preparation_state,
            "substrate": get_substrate_ranges(step, preparation_state),
        }
        view.facts = self.facts.create_view(state_at_step)
        view.matches_stored_preparation &= (
            state_at_step == preparation_state
            and view.journal.axis_pattern is self.journal.axis_pattern
        )
        return view

    @contextmanager
    def batch_writes(self) -> Iterator[None]:
        """Commit the enclosed writes together, on exit.

        A remote run commits each write at once, so that a job is recorded before it is submitted.
        """
        try:
            with (
                nullcontext() if self.settings.backend_spec.is_remote else self.store.batch_writes()
            ):
                yield
        except StoreError:  # reload, since this object may hold changes that were not committed
            vars(self).update(vars(Record(self.store)))
            raise

    def describe_undo(self) -> str | None:
        """Describe the action that an undo would revert, such as "the scan of site A7"."""
        action = self.journal.get_undo_target()
        return describe_action(action, self.sites.names) if action else None

    def describe_redo(self) -> str | None:
        """Describe the action that a redo would restore."""
        action = self.journal.get_redo_target()
        return describe_action(action, self.sites.names) if action else None

    @classmethod
    def create(
        cls,
        store: RunStore,
        sites: Sites,
        axis: Floats | None,
        settings: Settings,
        notes: Notes,
        plan: Plan,
        unit: Unit | None = None,
        wavelength: float | None = None,
        candidates: list[dict[str, Any]] | None = None,
    ) -> Self:
        facts = store.create_facts()
        if "settings" in facts.refresh():
            raise StoreError(
                t"{store.path} already holds a run, which is never overwritten. Resume it "
                t"({Parameter('resume')}, or Campaign.open), or choose another directory."
            )
        with store.transaction():
            facts.settings, facts.notes, facts.plan = asdict(settings), notes, plan
            facts.beam = {"unit": unit, "wavelength": wavelength}
            facts.write_sites(sites)
            if candidates:
                facts.candidates = candidates
            if axis is not None:
                facts.write_axis(axis)
        return cls(store)

    @classmethod
    def open(cls, path: str | Path, *, read_only: bool = True) -> Self:
        if not resolve_store_path(path).is_file():
            raise StoreError(f"There is no run at {path}.")
        store = RunStore(resolve_store_path(path), read_only=read_only)
        try:
            return cls(store)
        except BaseException:
            store.close()
            raise

    def close(self) -> None:
        if not self._last_visible_step:  # a view shares its parent's store
            self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def get_instrument_state(self, name: str) -> Any:
        return self.facts.get_instrument_state(name)

    def update_settings(self, settings: Settings) -> None:
        self.facts.settings = asdict(settings)
        self.settings = settings

    @property
    def _writable_store(self) -> RunStore:
        if self._last_visible_step:
            raise StoreError("An earlier step of a run can only be read.")
        return self.store

    @property
    def notes(self) -> Notes:
        return self.facts.notes

    @notes.setter
    def notes(self, notes: Notes) -> None:
        self.facts.notes = notes

    @property
    def plan(self) -> Plan:
        return self.facts.plan

    @plan.setter
    def plan(self, plan: Plan) -> None:
        self.facts.plan = plan

    @property
    def given_axis(self) -> Floats | None:
        return self.facts.axis

    @property
    def axis(self) -> Floats | None:
        """The ascending axis that every scan is resampled to."""
        if self.given_axis is not None:
            return np.sort(self.given_axis)
        scans = self.journal.scans  # the first scan is stored just before its axis event
        reference = self.journal.axis_pattern or (scans[0].pattern if scans else None)
        return None if reference is None else reference.axis

    @property
    def unit(self) -> Unit | None:
        """The axis unit: as given, or else from the first scan that has one."""
        return self._get_beam_value("unit")

    @property
    def wavelength(self) -> float | None:
        """In Å: as given, or else from the first scan that has one."""
        return self._get_beam_value("wavelength")

    def _get_beam_value(self, name: str) -> Any:
        return self.facts.beam.get(name) or self.journal.beam.get(name) or None

    @property
    def properties(self) -> dict[str, Floats]:
        """Each property's newest value at every site, or NaN. The arrays are read-only."""
        return dict(self._update_property_cache().arrays)

    @property
    def property_value_count(self) -> int:
        """The number of values in `properties` that are not NaN."""
        return self._update_property_cache().value_count

    def _update_property_cache(self) -> _PropertyCache:
        if self._property_cache.revision != (revision := self.journal.property_revision):
            arrays = self.journal.properties.to_arrays(len(self.sites))
            value_count = sum(int(np.isfinite(values).sum()) for values in arrays.values())
            self._property_cache = _PropertyCache(revision, arrays, value_count)
        return self._property_cache

    def add_properties(self, values: PropertyValues, source: str | None) -> list[int]:
        """Store the values that changed for `source` as one event, and return their sites."""
        if rows := self.journal.properties.find_changes(values, source):
            site = next(iter(rows)) if len(rows) == 1 else None
            self.append("properties", site, rows=list(rows.items()), source=source)
        return list(rows)

    def resample_intensity(self, scan: Event) -> Floats:
        assert scan.pattern is not None and self.axis is not None
        return resample_pattern(scan.pattern, self.axis)

    def get_pattern(self, site: int) -> Pattern:
        """Return a measured site's scan, resampled to the run's axis."""
        assert self.axis is not None
        return Pattern(
            self.axis,
            self.resample_intensity(self.journal.good_scans[site]),
            self.unit,
            self.wavelength,
        )

    def build_preparation(self) -> Preparation:
        assert self.axis is not None
        preparation_state = self.facts.preparation
        ranges = self.settings.exclude_ranges + tuple(
            (low, high) for low, high in preparation_state.get("substrate", ())
        )
        return Preparation(self.axis, ranges, **preparation_state.get("encoding", {}))

    def delete_preparation(self) -> None:
        """Delete the kernel rows and substrate ranges. IonQ's results stay in the ledger."""
        with self._writable_store.transaction():
            self.store.delete_kernel_rows()
            self.facts.delete_preparation()

    def append(
        self,
        kind: EventKind,
        site: int | None = None,
        pattern: Pattern | None = None,
        **detail: Any,
    ) -> None:
        event = self._writable_store.write_event(len(self.events) + 1, kind, site, pattern, detail)
        self.events.append(event)
        self.journal = self.journal.apply_events([event])

    @property
    def steps(self) -> list[Step]:
        """The maps computed so far, oldest first, excluding those that were undone."""
        return [
            self._steps[event.id] for event in self.journal.active_events if event.id in self._steps
        ]

    def add_step(self, phase_map: PhaseMap, seconds: float, shrinkage: float | None) -> None:
        step = Step(
            self.journal.revision,
            len(self.journal.attempt_counts),
            phase_map.uncertainty,
            phase_map.converged,
            seconds,
            shrinkage,
            self.facts.preparation.get("substrate", []),
            list(self.get_crystal_names(phase_map).items()),
        )
        if step.revision not in self._steps:
            self._writable_store.write_step(step, phase_map)
            self._steps[step.revision] = step

    def get_crystal_names(self, phase_map: PhaseMap) -> dict[int, str]:
        """Name each region by the main crystal phases of most of its scans, given candidates."""
        if self._last_visible_step and self._last_visible_step.phases is not None:
            return dict(self._last_visible_step.phases)
        return find_main_phases(self.facts.main_phases, phase_map)

    def map_at(self, step: Step | None = None) -> PhaseMap:
        """A stored map, by default the latest. Its probabilities have three decimals."""
        if step is None and not self.steps:
            return create_blank_map(len(self.sites), self.settings.fixed_phase_count)
        return self.store.read_map(step or self.steps[-1])

    def read_labels(self, step: Step) -> Ints:
        return self.store.read_labels(step)
