"""Synchronize a run's properties with the tables in a watched directory."""

import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

from aml.core.errors import InputError
from aml.core.formatting import format_list
from aml.instruments.file_versions import FileVersion, WriteMonitor
from aml.instruments.protocol import InstrumentEvent, PropertyUpdate, RecordView, StateUpdate
from aml.readers.property_files import WORKBOOK_SUFFIXES, PropertyFile, PropertyReader
from aml.store.properties import PropertyValues

_SOURCE_PREFIX = "file "  # followed by the file name, it is the source of a table's values
_OPEN_ERROR_PREFIX = "It cannot be opened:"


@dataclass
class _TableVersion:
    file: FileVersion
    is_table: bool
    parsed: PropertyFile | None = None
    error: str | None = None
    is_truncated: bool = False  # lacks the final newline that the previous version had
    is_emitted: bool = False
    is_processed: bool = False


class PropertyTableTracker:
    """Emits new values immediately, and removals once a file is stable or stays missing.

    If all files disappear together, the directory was emptied or its share disconnected, and the
    values are retained. An undone change is not reapplied, unless `admitted_names` has the table's
    name.
    """

    def __init__(
        self,
        record: RecordView,
        monitor: WriteMonitor,
        warn: Callable[[str, str], None],
        inform: Callable[[str], None],
        admitted_names: Collection[str],
    ) -> None:
        self._admitted_names = admitted_names
        self._record, self._monitor, self._warn, self._inform = record, monitor, warn, inform
        self._reader = PropertyReader(record.sites)
        self._versions: dict[str, _TableVersion] = {}
        sources = filter(None, record.journal.properties.get_sources())
        self._stored_names = {
            name.removeprefix(_SOURCE_PREFIX) for name in sources if name.startswith(_SOURCE_PREFIX)
        }
        self._retained_names: set[str] = set(record.get_instrument_state("kept_tables") or ())
        self._missing_since: dict[str, float] = {}

    @property
    def is_busy(self) -> bool:
        """Whether an addition or removal of values may be pending."""
        tables = (version for version in self._versions.values() if version.is_table)
        return bool(self._missing_since) or not all(version.is_processed for version in tables)

    @property
    def file_names(self) -> set[str]:
        """The names of the files that are property tables rather than scans."""
        return {name for name, version in self._versions.items() if version.is_table}

    def reconcile_files(
        self, files: dict[str, FileVersion], now: float
    ) -> Iterator[InstrumentEvent]:
        """Yield the changes since the last call."""
        previous, self._versions = self._versions, {}
        for name, file in files.items():
            if self._reader.has_table_suffix(file.path):
                version = previous.get(name)
                if (
                    version is None
                    or version.file.signature != file.signature
                    or _should_retry_read(version)
                ):
                    version = self._read_table(file, version)
                self._versions[name] = version
                if version.is_table and not version.is_processed:
                    yield from self._process_table(version, now)
        yield from self._remove_missing_tables(self._stored_names - self.file_names, files, now)

    def _read_table(self, file: FileVersion, previous: _TableVersion | None) -> _TableVersion:
        path, reader = file.path, self._reader
        is_known_table = path.name in self._stored_names or reader.has_property_file_name(path)
        version = _TableVersion(file, is_known_table)
        try:
            version.parsed = reader.read(path)
            with path.open("rb") as stream:
                stream.seek(max(file.signature.size - 1, 0))
                ends_with_newline = (
                    stream.read(1) in b"\r\n\0" or path.suffix.lower() in WORKBOOK_SUFFIXES
                )
            stat = path.stat()
        except InputError as error:
            version.error = str(error)
            version.is_table = is_known_table or reader.match_file_name(path) is None
            return version
        except OSError as error:
            version.parsed, version.error = None, f"{_OPEN_ERROR_PREFIX} {error.strerror}."
            return version
        if file.signature != (stat.st_size, stat.st_mtime_ns):  # changed during the read
            return _TableVersion(
                file, is_known_table or version.parsed is not None, error=_OPEN_ERROR_PREFIX
            )
        if version.parsed is not None:
            file.ends_with_newline, version.is_table = ends_with_newline, True
            version.is_truncated = (
                not ends_with_newline and previous is not None and previous.file.ends_with_newline
            )
        elif reader.match_file_name(path) is not None:
            version.is_table = False
        elif is_known_table:
            version.error = "It is no longer a table of the run's sites."
        return version

    def _process_table(self, version: _TableVersion, now: float) -> Iterator[PropertyUpdate]:
        file, monitor = version.file, self._monitor
        is_stable = file.get_idle_seconds(now) >= (
            monitor.final_timeout if version.is_truncated else monitor.write_timeout
        )
        if version.parsed and (is_stable or (file.ends_with_newline and not version.is_emitted)):
            version.is_emitted = True
            try:
                yield from self._emit_changes(file.path.name, version.parsed, is_complete=is_stable)
            except InputError as error:
                version.parsed, version.error = None, str(error)
        if not is_stable:
            return
        version.is_processed, name = True, file.path.name
        for note in version.parsed.notes if version.parsed else ():
            self._warn(f"{name}: {note}", f"{name}: {note.partition(':')[0]}")
        if version.error and (
            name in self._stored_names or self._reader.has_property_file_name(file.path)
        ):
            self._warn(
                f"Cannot take properties from {name}; it will be read again if it changes. "
                f"{version.error}",
                file.source,
            )
        elif version.error:
            version.is_table = False

    def _emit_changes(
        self, name: str, parsed: PropertyFile, *, is_complete: bool
    ) -> Iterator[PropertyUpdate]:
        record, source = self._record, _SOURCE_PREFIX + name
        stored = record.journal.properties
        values = stored.add_removals(source, parsed.values) if is_complete else parsed.values
        changes = self._drop_undone_changes(name, stored.find_changes(values, source))
        yield PropertyUpdate(changes, source)
        self._stored_names.add(name)
        added = {site: [n for n in row if row[n] is not None] for site, row in changes.items()}
        removed = {site: [n for n in row if row[n] is None] for site, row in changes.items()}
        if description := self._describe_values(added):
            self._inform(f"Took {description} from {name}.")
        if description := self._describe_values(removed):
            text = f"{name} no longer gives {description}. The values stay in the store."
            self._warn(text, text)

    def _drop_undone_changes(self, name: str, changes: PropertyValues) -> PropertyValues:
        undone = (
            {}
            if name in self._admitted_names
            else self._record.journal.find_undone_values(changes, _SOURCE_PREFIX + name)
        )
        if description := self._describe_values(undone):
            text = (
                f"Ignored the change to {description} from {name}, because it was undone. To "
                f"reapply it, resume with --admit {shlex.quote(name)}."
            )
            self._warn(text, text)
        return {
            site: {key: value for key, value in row.items() if key not in undone.get(site, ())}
            for site, row in changes.items()
        }

    def _describe_values(self, rows: Mapping[int, Collection[str]]) -> str:
        sites = format_list([self._record.sites.names[site] for site, row in rows.items() if row])
        names = format_list([*dict.fromkeys(name for row in rows.values() for name in row)])
        return f"{names} at {sites}" if names else ""

    def _remove_missing_tables(
        self, missing_names: set[str], files: dict[str, FileVersion], now: float
    ) -> Iterator[InstrumentEvent]:
        is_emptied = not files and bool(self._record.journal.scans)
        retained_names = (
            missing_names if is_emptied else self._retained_names & (missing_names - files.keys())
        )
        if retained_names != self._retained_names:
            yield StateUpdate("kept_tables", sorted(retained_names))
            self._retained_names = retained_names
        self._missing_since = {
            name: self._missing_since.get(name, now) for name in missing_names - retained_names
        }
        for name, since in list(self._missing_since.items()):
            if name in files or now - since >= self._monitor.write_timeout:
                yield from self._emit_changes(name, PropertyFile({}, []), is_complete=True)
                self._stored_names.remove(name)
                del self._missing_since[name]


def _should_retry_read(version: _TableVersion) -> bool:
    return (version.error or "").startswith(_OPEN_ERROR_PREFIX)
