"""An instrument that reads scans from the directory that a diffractometer writes to."""

import logging
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Protocol

from aml.core.errors import InputError
from aml.core.formatting import format_list
from aml.core.library import Sites
from aml.instruments.file_versions import (
    FileStat,
    FileVersion,
    WriteMonitor,
    hash_pattern,
    is_repeat_of,
)
from aml.instruments.property_table_tracker import PropertyTableTracker
from aml.instruments.protocol import (
    BatchInstrument,
    InstrumentEvent,
    MapUpdateRequest,
    Reading,
    RunView,
    StateUpdate,
)
from aml.instruments.scan_tracker import ScanFileTracker
from aml.readers.directory_listing import list_scan_files
from aml.readers.filename_filter import find_unrelated_files
from aml.readers.id_matching import SiteIdMatcher
from aml.readers.property_files import WORKBOOK_SUFFIXES

_POLL_INTERVAL_SECONDS = 0.1  # negligible relative to an exposure
# Keys that deduplicate warnings. The slash keeps them distinct from file names.
_UNREACHABLE_KEY = "/unreachable"
_FINAL_WAIT_KEY = "/final-wait"


class Clock(Protocol):
    def monotonic(self) -> float: ...
    def time(self) -> float: ...
    def sleep(self, seconds: float, /) -> None: ...


def _log_warning(message: str) -> None:
    logging.getLogger(__name__).warning("%s", message)


@dataclass
class WatchedFolder(BatchInstrument):
    """Reads the scans in `folder`, matched to `sites` by the id in each file name.

    Files are never modified or moved. Overwriting, renaming or deleting a file withdraws its scan.
    A file that is not named like the run's scans is listed in `held`, unless `admit` has its name
    or a glob such as `test_*`. A file whose scan was undone is ignored until it is saved again, or
    `admit` has its name.

    `poni` is the calibration file for detector images. `on_request` receives the pending sites
    whenever they change, and `on_info` a message for each update from a property table.
    `site_timeout` and `settle` are in seconds.
    `run_campaign` calls `attach_run` before it requests readings.
    """

    folder: Path
    sites: Sites
    on_request: Callable[[list[int]], None] = lambda sites: None
    warn: Callable[[str], None] = _log_warning
    ignored: list[Path] = field(default_factory=list)
    site_timeout: float = 3600.0
    settle: float = 1.0
    admit: Sequence[str] = ()
    clock: Clock = time
    poni: Path | None = None
    on_info: Callable[[str], None] = lambda message: None

    def __post_init__(self) -> None:
        self.folder = Path(self.folder)
        self.held: dict[str, str] = {}  # the reason, by file name
        matcher = SiteIdMatcher(self.sites)
        self._find_candidate_rows = cache(lambda name: matcher.find_candidate_rows(Path(name).stem))
        self._monitor = WriteMonitor(self.settle, Path(self.poni) if self.poni else None)

    def attach_run(self, run: RunView) -> None:
        self._run, self._scan_tracker = run, ScanFileTracker(run, self.warn)
        self._table_tracker = PropertyTableTracker(
            run.record, self._monitor, self._warn_once, self.on_info, self._get_admitted_names()
        )
        self._all_files: dict[str, FileVersion] = {}
        self._scan_files: dict[str, FileVersion] = {}  # excludes property tables
        self._site_by_name: dict[str, int] = {}  # the site of each file that is not held
        self._classification_key: object = None
        self._has_polled = self._is_unreachable = self._has_deferred_stop = False
        self._warned_keys: set[str] = set()
        self._rejected_sources: set[str] = set()  # scans that failed validation
        self._checked_revision = 0

    def measure_sites(self, sites: list[int], deadline: float) -> Iterator[InstrumentEvent]:
        """Wait up to `site_timeout` seconds for each site, counted from the previous reading.

        If `sites` is empty, yield the files that already exist, once they are complete.
        """
        pending_sites, wait_start = list(sites), self.clock.monotonic()
        if pending_sites:
            self._has_deferred_stop = False
            self.on_request(pending_sites)
        # If `sites` is empty, wait for the files that are incomplete at the first poll.
        initial_names: set[str] | None = set() if sites else None
        while True:
            yield from self._poll_directory()
            for reading in self._emit_readings():
                yield reading
                if reading.site in pending_sites:
                    pending_sites.remove(reading.site)
                    wait_start = self.clock.monotonic()
                    self.on_request(pending_sites)
            yield from self._withdraw_stale(is_waiting=bool(pending_sites))
            now, incomplete = self.clock.monotonic(), self._get_incomplete_files()
            initial_names = set(incomplete) if initial_names is None else initial_names
            remaining = [site for site in pending_sites if self._needs_scan(site)]
            if remaining != pending_sites:  # a new axis can clear the flag of a short scan
                self.on_request(pending_sites := remaining)
            write_times = [
                file.first_seen
                for name, file in incomplete.items()
                if self._site_by_name[name] in pending_sites[:1]
            ]
            if pending_sites and now - max([wait_start, *write_times]) > self.site_timeout:
                yield Reading(pending_sites.pop(0), None)
                wait_start = now
                self.on_request(pending_sites)
            is_busy = not self._is_unreachable and (
                self._scan_tracker.has_missing_files or not initial_names.isdisjoint(incomplete)
            )
            is_busy = is_busy or (not sites and self._is_waiting_for_tables(wait_start))
            timeout = max(self.site_timeout, 2 * self._monitor.write_timeout)
            is_within_timeout = now - wait_start < timeout
            if now >= deadline or not (pending_sites or (is_busy and is_within_timeout)):
                return
            self.clock.sleep(_POLL_INTERVAL_SECONDS)

    def drain_events(self, deadline: float, *, is_sure: bool) -> Iterator[InstrumentEvent]:
        """Set `is_idle` if every file is complete and processed.

        Files of equal shape may all be partial. So if `is_sure`, wait until one file of each shape
        has been unchanged for the monitor's `final_timeout`.
        """
        revision, wait_start = self._run.record.journal.property_revision, self.clock.monotonic()
        self.is_idle = False
        while True:
            yield from self._poll_directory()
            yield from self._withdraw_stale(is_waiting=False)
            now = self.clock.monotonic()
            files = [self._scan_files[name] for name in self._site_by_name]
            has_unprocessed_file = any(file.is_complete and not file.is_processed for file in files)
            is_changing = not self._is_unreachable and (
                self._get_incomplete_files() or self._scan_tracker.has_missing_files
            )
            if is_changing or has_unprocessed_file or not self._run.is_mapped:
                return
            if (
                self._run.record.journal.property_revision != revision
                and not self._has_deferred_stop
            ):
                self._has_deferred_stop = True  # re-evaluate the stop with the new values
                return
            if self._is_waiting_for_tables(wait_start) and now < deadline:
                self.clock.sleep(_POLL_INTERVAL_SECONDS)
                continue
            stable_shapes = {
                f.shape for f in files if f.get_idle_seconds(now) >= self._monitor.final_timeout
            }
            if not is_sure or all(file.shape in stable_shapes for file in files if file.is_read):
                self.is_idle = True
                return
            if now >= deadline:
                return
            self._warn_once("Waiting to confirm that the last files are complete…", _FINAL_WAIT_KEY)
            self.clock.sleep(_POLL_INTERVAL_SECONDS)

    def _is_waiting_for_tables(self, wait_start: float) -> bool:
        """The wait is bounded, because a table may be appended to indefinitely."""
        return (
            self._table_tracker.is_busy
            and self.clock.monotonic() - wait_start <= self._monitor.final_timeout
        )

    def _get_admitted_names(self) -> list[str]:
        names = [self.admit] if isinstance(self.admit, str) else self.admit
        return [Path(name).name for name in names]

    def _needs_scan(self, site: int) -> bool:
        journal = self._run.record.journal
        return site not in journal.good_scans or site == journal.check_site

    def _get_incomplete_files(self) -> dict[str, FileVersion]:
        """Return the files that may still be growing, excluding those that cannot be opened."""
        files = ((name, self._scan_files[name]) for name in self._site_by_name)
        return {n: f for n, f in files if not f.is_complete and (f.is_read or not f.error)}

    def _poll_directory(self) -> Iterator[InstrumentEvent]:
        try:
            paths = list_scan_files(self.folder, self.ignored, WORKBOOK_SUFFIXES)
            stats = {path: path.stat() for path in paths}
        except OSError:  # a file was renamed concurrently, or a network share disconnected
            self._is_unreachable = True
            if not self.folder.is_dir():
                self._warn_once(
                    f"Cannot reach {self.folder}. The run keeps its scans, and waits.",
                    _UNREACHABLE_KEY,
                )
            return
        now, previous, self._all_files = self.clock.monotonic(), self._all_files, {}
        for path, stat in sorted(stats.items(), key=lambda item: item[1].st_mtime_ns):
            signature, file = FileStat(stat.st_size, stat.st_mtime_ns), previous.get(path.name)
            if file is None or file.signature != signature:
                age = 0 if self._has_polled else max(self.clock.time() - stat.st_mtime, 0)
                last_read = file.previous if file and not file.is_read else file
                file = FileVersion(path, signature, now, age, last_read)
            self._all_files[path.name] = file
        yield from self._table_tracker.reconcile_files(self._all_files, now)
        tables = self._table_tracker.file_names
        self._scan_files = {
            name: file for name, file in self._all_files.items() if name not in tables
        }
        self._has_polled, self._is_unreachable = True, False
        yield from self._classify_files()
        for name in self._site_by_name:
            self._monitor.update_file(file := self._scan_files[name], now)
            if file.error and (
                file.is_complete or file.get_idle_seconds(now) > self._monitor.write_timeout
            ):
                self._warn_unusable(file, file.error)

    def _classify_files(self) -> Iterator[StateUpdate]:
        """Assign each file to a site or to `held`, from the file names and the requested ids."""
        record = self._run.record
        key = list(self._scan_files), len(record.events), list(self.admit)
        if key == self._classification_key:
            return
        self._classification_key, names = key, self.sites.names
        old_state = record.get_instrument_state("folder") or {"admitted": [], "held": {}}
        admitted = list(dict.fromkeys([*old_state["admitted"], *self._get_admitted_names()]))
        rows = {
            name: self._find_candidate_rows(name)
            for name in [*self._scan_tracker.list_retained_names(), *self._scan_files]
        }
        requested_ids = {
            names[site] for e in record.events if e.kind == "ask" for site in e.detail["sites"]
        }
        unrelated = find_unrelated_files(
            {name: names[row[0]] for name, row in rows.items() if len(row) == 1}, requested_ids
        )
        self.held, self._site_by_name = {}, {}
        for name, file in self._scan_files.items():
            is_admitted = any(name == glob or fnmatchcase(name, glob) for glob in admitted)
            if len(row := rows[name]) != 1:
                id_text = (
                    f"the ids {format_list([names[site] for site in row])}"
                    if row
                    else "no site's id"
                )
                self.held[name], advice = f"its name has {id_text}", "give it the name of one site"
                if file.path.suffix.lower() in (".csv", ".tsv"):
                    advice += ", or, if it holds properties, a column of the run's ids"
            elif name in unrelated and not is_admitted:
                self.held[name] = unrelated[name]
                suggested_name = names[row[0]] + file.path.suffix
                advice = f"rename it {suggested_name}, or resume with --admit {shlex.quote(name)}"
            else:
                self._site_by_name[name] = row[0]
                continue
            file.is_processed = False
            self._warn_once(f"Held {name} aside: {self.held[name]}. To use it, {advice}.", name)
        if (new_state := {"admitted": admitted, "held": self.held}) != old_state:
            yield StateUpdate("folder", new_state)

    def _emit_readings(self) -> Iterator[Reading]:
        """Yield the complete files that are not yet stored, oldest first."""
        files = [self._scan_files[name] for name in self._site_by_name]
        candidates = [file for file in files if file.is_complete and not file.is_processed]
        record, tracker = self._run.record, self._scan_tracker
        if self._checked_revision != record.journal.revision:
            # The scan that caused a file to be rejected or superseded may have been withdrawn.
            superseded = tracker.get_superseded_keys()
            candidates += [
                file
                for file in files
                if file.is_processed
                if file.source in self._rejected_sources
                or (self._site_by_name[file.path.name], file.digest) in superseded
            ]
        self._checked_revision = record.journal.revision
        if not candidates:
            return
        stored_sources = tracker.find_stored_sources(candidates, self._get_admitted_names())
        for file in self._order_repeats(candidates):
            self._rejected_sources.discard(file.source)
            is_stored = file.source in stored_sources
            if file.pattern is not None and self._validate_scan(file, is_stored=is_stored):
                file.is_processed = True
                site = self._site_by_name[file.path.name]
                if not (is_stored or tracker.is_superseded(file, site, self._scan_files)):
                    yield Reading(site, file.pattern, file.source)
            file.is_processed = True

    def _order_repeats(self, files: list[FileVersion]) -> list[FileVersion]:
        """Sort each repeat after its original, since copying can reorder their mtimes.

        A repeat is deferred to a later poll while its original is incomplete.
        """
        incomplete = self._get_incomplete_files()
        files_by_site: dict[int, list[FileVersion]] = {}
        for file in [*files, *incomplete.values()]:
            files_by_site.setdefault(self._site_by_name[file.path.name], []).append(file)
        ordered: dict[str, FileVersion] = {}
        for file in files:
            siblings = files_by_site[self._site_by_name[file.path.name]]
            originals = [
                other for other in siblings if is_repeat_of(file.path.name, other.path.name)
            ]
            if not any(original.path.name in incomplete for original in originals):
                chain = sorted(
                    originals,
                    key=lambda a: sum(is_repeat_of(a.path.name, b.path.name) for b in siblings),
                )
                ordered |= {each.path.name: each for each in [*chain, file]}
        return list(ordered.values())

    def _validate_scan(self, file: FileVersion, *, is_stored: bool) -> bool:
        """Return whether the run accepts the scan, and hash it at the run's wavelength."""
        assert file.pattern is not None
        try:
            file.digest = hash_pattern(self._run.check(file.pattern))
        except InputError as error:
            if not is_stored:
                self._rejected_sources.add(file.source)
                self._warn_unusable(file, str(error))
            return False
        return True

    def _withdraw_stale(self, *, is_waiting: bool) -> Iterator[InstrumentEvent]:
        if not self._is_unreachable:
            revision, now = self._run.record.journal.revision, self.clock.monotonic()
            timeout = self._monitor.write_timeout
            yield from self._scan_tracker.reconcile_files(
                self._scan_files, self._site_by_name, now, timeout
            )
            if is_waiting and self._run.record.journal.revision != revision:
                yield MapUpdateRequest()

    def _warn_unusable(self, file: FileVersion, reason: str) -> None:
        message = f"Cannot use {file.path.name}; it will be read again if it changes. {reason}"
        self._warn_once(message, file.source)

    def _warn_once(self, message: str, key: str) -> None:
        """Emit `message` unless a warning with this `key` was already emitted."""
        if key not in self._warned_keys:
            self._warned_keys.add(key)
            self.warn(message)
