"""Typed access to the tables of a run. No package outside `aml.store` contains SQL."""

import json
import time
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from aml.core.arrays import Floats, Ints
from aml.core.library import Pattern
from aml.core.phase_map import PhaseMap
from aml.store.blobs import pack_arrays, parse_json, unpack_arrays
from aml.store.database import Database
from aml.store.facts import RunFacts
from aml.store.job_ledger import JobLedger
from aml.store.journal import Event, EventKind
from aml.store.steps import Step

_EVENT_BATCH_SIZE = 200  # rows per query, so that a long run's scans are not in memory twice
_PROBABILITY_SCALE = 1000  # a stored probability is an integer number of thousandths


class KernelRow(NamedTuple):
    """One scan's kernel entries. The field names are the names of the stored arrays."""

    prepared: Floats
    partners: Floats  # ids of the scans that it was compared with when it was added
    values: Floats
    is_landmark: bool


class RunStore:
    """The SQLite file at `path`, or a temporary store if `path` is None.

    There is one writer at a time, and any number of readers. A write is on disk when its call, or
    the enclosing `transaction` or `batch_writes`, returns.
    """

    def __init__(self, path: str | Path | None, *, read_only: bool = False) -> None:
        self.database = Database(path, read_only=read_only)

    @property
    def path(self) -> Path | None:
        return self.database.path

    @property
    def ledger(self) -> JobLedger:
        """The run's cloud jobs, their costs and their results."""
        return JobLedger(self.database)

    def create_facts(self) -> RunFacts:
        """Return an empty snapshot of the run's facts, which its `refresh` fills."""
        return RunFacts(self.database)

    def transaction(self) -> AbstractContextManager[None]:
        """Apply all of the writes or none. A reader sees one consistent state."""
        return self.database.transaction()

    def batch_writes(self) -> AbstractContextManager[None]:
        """Sync the writes to disk once, at the end, even if the block raises an error."""
        return self.database.batch_writes()

    def reopen_if_stale(self) -> bool:
        """Reopen a file that was replaced or migrated, and return whether it was."""
        return self.database.reopen_if_stale()

    def copy(self) -> Self:
        """Return a temporary, writable copy."""
        store = type(self)(None)
        self.database.copy_to(store.database)
        return store

    def read_events(self, after_id: int) -> list[Event]:
        events: list[Event] = []
        statement = (
            "SELECT id, kind, site, detail, arrays FROM events WHERE id > ? ORDER BY id LIMIT ?"
        )
        with self.database.translate_errors():
            while rows := self.database.execute(statement, after_id, _EVENT_BATCH_SIZE):
                for after_id, kind, site, text, blob in rows:
                    detail, pattern = parse_json(text), None
                    if arrays := unpack_arrays(blob):
                        beam = detail["unit"], detail["wavelength"]
                        pattern = Pattern(arrays["axis"], arrays["intensity"], *beam)
                    events.append(Event(after_id, kind, site, detail, pattern))
        return events

    def write_event(
        self,
        event_id: int,
        kind: EventKind,
        site: int | None,
        pattern: Pattern | None,
        detail: dict[str, Any],
    ) -> Event:
        blob = None
        if pattern is not None:
            pattern = Pattern(pattern.axis, pattern.intensity, pattern.unit, pattern.wavelength)
            detail = detail | {"unit": pattern.unit, "wavelength": pattern.wavelength}
            blob = pack_arrays({"axis": pattern.axis, "intensity": pattern.intensity})
        row = (event_id, kind, site, json.dumps(detail), time.time(), blob)
        self.database.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", *row)
        return Event(event_id, kind, site, detail, pattern)

    def read_steps(self, cached: dict[int, Step]) -> dict[int, Step]:
        """Return all steps by revision, reading only those that are not `cached`.

        After an undo, a new step may have a lower revision than a cached one.
        """
        revisions = {revision for (revision,) in self.database.execute("SELECT event FROM steps")}
        if not (new_revisions := revisions - cached.keys()):
            return dict(cached)
        rows = self.database.execute(
            "SELECT event, summary FROM steps WHERE event >= ?", min(new_revisions)
        )
        with self.database.translate_errors():
            return cached | {
                row[0]: Step(row[0], **parse_json(row[1]))
                for row in rows
                if row[0] in new_revisions
            }

    def write_step(self, step: Step, phase_map: PhaseMap) -> None:
        summary = {name: value for name, value in asdict(step).items() if name != "revision"}
        arrays = {
            "labels": phase_map.labels.astype(np.uint8),
            "probabilities": (phase_map.probabilities * _PROBABILITY_SCALE)
            .round()
            .astype(np.uint16),
            "measured": phase_map.measured,
        } | ({"unknown": phase_map.unknown} if phase_map.unknown.any() else {})
        row = (step.revision, json.dumps(summary), pack_arrays(arrays, compress=True))
        self.database.execute("INSERT INTO steps VALUES (?, ?, ?)", *row)

    def read_map(self, step: Step) -> PhaseMap:
        arrays = self._read_step_arrays(step)
        return PhaseMap(
            arrays["labels"].astype(np.int64),
            arrays["probabilities"] / _PROBABILITY_SCALE,
            arrays["measured"],
            step.uncertainty,
            step.converged,
            arrays.get("unknown", np.zeros_like(arrays["measured"])),
        )

    def read_labels(self, step: Step) -> Ints:
        return self._read_step_arrays(step, "labels")["labels"].astype(np.int64)

    def _read_step_arrays(self, step: Step, *names: str) -> dict[str, Any]:
        with self.database.translate_errors():
            rows = self.database.execute("SELECT arrays FROM steps WHERE event = ?", step.revision)
            return unpack_arrays(rows[0][0], *names)

    def read_kernel_rows(self) -> dict[int, KernelRow]:
        """Return the kernel entries by the id of their scan's event."""
        with self.database.translate_errors():
            rows = self.database.execute("SELECT scan, arrays FROM entries ORDER BY scan")
            return {scan_id: KernelRow(**unpack_arrays(blob)) for scan_id, blob in rows}  # type: ignore[arg-type]

    def read_prepared_pattern(self, scan_id: int) -> Floats | None:
        with self.database.translate_errors():
            rows = self.database.execute("SELECT arrays FROM entries WHERE scan = ?", scan_id)
            return unpack_arrays(rows[0][0], "prepared")["prepared"] if rows else None

    def write_kernel_rows(self, rows: dict[int, KernelRow]) -> None:
        with self.database.transaction():
            for scan_id, row in rows.items():
                self.database.execute(
                    "INSERT INTO entries VALUES (?, ?)", scan_id, pack_arrays(row._asdict())
                )

    def delete_kernel_rows(self) -> None:
        self.database.execute("DELETE FROM entries")

    def read_circuit_angles(self, feature_map_key: str) -> list[tuple[int, Floats]]:
        """Return the state id and the angles of each stored input row, oldest first."""
        statement = "SELECT state, arrays FROM angles WHERE map = ? ORDER BY id"
        with self.database.translate_errors():
            rows = self.database.execute(statement, feature_map_key)
            return [(state_id, unpack_arrays(blob)["angles"]) for state_id, blob in rows]

    def write_circuit_angles(self, feature_map_key: str, state_id: int, angles: Floats) -> None:
        row = feature_map_key, state_id, pack_arrays({"angles": angles})
        self.database.execute("INSERT INTO angles VALUES (NULL, ?, ?, ?)", *row)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
