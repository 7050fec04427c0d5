"""Synchronize a run's scans with the files that they were read from."""

import shlex
from collections.abc import Callable, Collection, Iterator

from aml.instruments.file_versions import (
    FileVersion,
    hash_pattern,
    is_pattern_prefix,
    is_repeat_of,
    parse_source,
)
from aml.instruments.protocol import InstrumentEvent, RunView, StateUpdate, Withdrawal
from aml.store.journal import Event

_WITHDRAWAL_MESSAGES = {
    "grew": "its file was incomplete",
    "replaced": "its file was overwritten",
    "moved": "its file was renamed",
    "deleted": "its file was deleted",
    "held": "its file is held aside",
    "superseded": "it arrived after its repeat, which is used until that file is removed",
}


class ScanFileTracker:
    """Keeps a scan in use while a complete file for its site contains it.

    If the files of all scans disappear together, the directory was emptied or its share
    disconnected. Those scans are retained without files, until most of the files reappear.
    """

    def __init__(self, run: RunView, warn: Callable[[str], None]) -> None:
        self._run, self._warn = run, warn
        self.has_missing_files = False  # and their scans are not yet withdrawn
        self._retained_ids: set[int] = set(run.record.get_instrument_state("kept_scans") or ())
        self._digests: dict[int, bytes] = {}
        self._file_names: dict[int, str] = {}  # by scan id: the file that last contained it
        self._missing_since: dict[int, float] = {}

    def list_scans(self) -> list[Event]:
        """Return the scans in use that were read from files, and cache their digests and names."""
        scans = [s for s in self._run.record.journal.scans if parse_source(s.detail["source"])]
        for scan in scans:
            if scan.id not in self._digests and scan.pattern is not None:
                self._digests[scan.id] = hash_pattern(scan.pattern)
                self._file_names[scan.id] = scan.detail["source"].rsplit(":", 2)[0]
        return scans

    def list_retained_names(self) -> list[str]:
        return [
            self._file_names[scan.id] for scan in self.list_scans() if scan.id in self._retained_ids
        ]

    def find_stored_sources(self, files: list[FileVersion], admitted: Collection[str]) -> set[str]:
        """Return the sources of the `files` whose scans are already in use or were undone."""
        record, sources = self._run.record, set()
        latest_by_source = {
            event.detail["source"]: event for event in record.events if event.kind == "tell"
        }
        for file in files:
            scan, name = latest_by_source.get(file.source), file.path.name
            if scan is None or scan.id in record.journal.withdrawn:
                continue
            if scan.id in record.journal.undone:
                if name in admitted:
                    continue
                self._warn(
                    f"Left {name} out, because its scan was undone. To use it, resume with "
                    f"--admit {shlex.quote(name)}, or measure the site again."
                )
            sources.add(file.source)
        return sources

    def reconcile_files(
        self,
        files: dict[str, FileVersion],
        sites: dict[str, int],
        now: float,
        missing_timeout: float,
    ) -> Iterator[InstrumentEvent]:
        """Withdraw the scans that no file contains or that a repeat supersedes.

        `sites` maps the name of each file that is not held to its site. A scan whose file is
        missing is withdrawn after `missing_timeout` seconds; until then `has_missing_files` is
        true.
        """
        complete_sites = {name: site for name, site in sites.items() if files[name].is_complete}
        names_by_content = {
            (site, files[name].digest): name for name, site in complete_sites.items()
        }
        changing_sites = {site for name, site in sites.items() if name not in complete_sites}
        scans, unmatched_scans = self.list_scans(), []
        for scan in scans:
            if name := names_by_content.get((scan.site or 0, self._digests[scan.id])):
                self._file_names[scan.id] = name
            else:
                unmatched_scans.append(scan)
        missing_ids = {
            scan.id for scan in unmatched_scans if self._file_names[scan.id] not in files
        }
        yield from self._update_retained_scans({scan.id for scan in scans}, missing_ids)
        self._missing_since = {scan: self._missing_since.get(scan, now) for scan in missing_ids}
        # Emptying a directory takes time, so the timeout restarts whenever a file disappears.
        has_timed_out = now - max(self._missing_since.values(), default=now) >= missing_timeout
        present_digests = {digest for _, digest in names_by_content}
        held_signatures = {file.signature for name, file in files.items() if name not in sites}
        # A beam check may overwrite the file of the scan that it checks, which stays in use.
        check_files = {
            self._file_names[scan.id]
            for scan in scans
            if scan.check and scan not in unmatched_scans
        }
        self.has_missing_files = False
        for scan in unmatched_scans:
            name, origin = self._file_names[scan.id], parse_source(scan.detail["source"])
            if scan.site in changing_sites or name in check_files:
                continue
            if name in files:
                reason = "grew" if files[name].has_grown else "replaced"
                yield from self._withdraw_scan(scan, reason if name in sites else "held")
            elif self._digests[scan.id] in present_digests or (
                origin and origin[1] in held_signatures
            ):
                yield from self._withdraw_scan(scan, "moved")
            elif scan.id not in self._retained_ids and has_timed_out:
                yield from self._withdraw_scan(scan, "deleted")
            elif scan.id not in self._retained_ids:
                self.has_missing_files = True
        for scan in self.list_scans():
            if self._is_late_original(scan, self._file_names[scan.id], files):
                yield from self._withdraw_scan(scan, "superseded")

    def get_superseded_keys(self) -> set[tuple[int | None, bytes]]:
        """Return the site and digest of each scan that was withdrawn in favour of its repeat."""
        record = self._run.record
        scans = (
            record.events[scan_id - 1]
            for scan_id, reason in record.journal.withdrawn.items()
            if reason == "superseded"
        )
        return {(scan.site, hash_pattern(scan.pattern)) for scan in scans if scan.pattern}

    def is_superseded(self, file: FileVersion, site: int, file_names: Collection[str]) -> bool:
        """Whether `file` contains a scan that was withdrawn for a repeat which is still in use."""
        record = self._run.record
        scans = (record.events[scan_id - 1] for scan_id in record.journal.withdrawn)
        return any(
            scan.site == site
            and scan.pattern is not None
            and hash_pattern(scan.pattern) == file.digest
            and self._is_late_original(scan, file.path.name, file_names)
            for scan in scans
        )

    def _is_late_original(self, scan: Event, name: str, file_names: Collection[str]) -> bool:
        """Whether `scan`, in the file `name`, was stored after a good repeat in `file_names`.

        A beam check or an overwrite of `name` is a new measurement, and so is never late.
        """
        journal = self._run.record.journal
        if scan.flag or scan.check or scan.pattern is None:
            return False
        earlier_names = (
            self._file_names.get(other.id, "")
            for other in journal.scans_by_site.get(scan.site or 0, ())
            if other.id < scan.id and not other.flag
        )
        if not any(other in file_names and is_repeat_of(other, name) for other in earlier_names):
            return False
        return all(
            is_pattern_prefix(event.pattern, scan.pattern)
            for event in self._run.record.events[: scan.id - 1]
            if event.site == scan.site and event.pattern is not None
            if (origin := parse_source(event.detail.get("source"))) and origin[0] == name
        )

    def _update_retained_scans(
        self, scan_ids: set[int], missing_ids: set[int]
    ) -> Iterator[StateUpdate]:
        retained_ids = self._retained_ids & scan_ids
        if 2 * len(retained_ids - missing_ids) > len(retained_ids):
            retained_ids = set()
        if missing_ids == scan_ids and scan_ids - retained_ids:
            retained_ids = scan_ids
            self._warn("The files of the run's scans have all disappeared. The scans stay in use.")
        if retained_ids != self._retained_ids:
            yield StateUpdate("kept_scans", sorted(retained_ids))
            self._retained_ids = retained_ids

    def _withdraw_scan(self, scan: Event, reason: str) -> Iterator[Withdrawal]:
        yield Withdrawal(scan, reason)
        site = self._run.record.sites.names[scan.site or 0]
        self._warn(
            f"The scan of site {site} from {self._file_names[scan.id]} is no longer used: "
            f"{_WITHDRAWAL_MESSAGES[reason]}. It stays in the store."
        )
