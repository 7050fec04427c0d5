"""Stage 2 of reading a library: parse files into scans. An unreadable file is a diagnostic."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from aml.core import limits
from aml.core.axes import check_pattern, is_axis
from aml.core.beam import apply_beam
from aml.core.errors import InputError, TooLargeError
from aml.core.library import Pattern, Unit
from aml.core.progress import track_progress
from aml.readers.archives import is_archive
from aml.readers.diagnostics import get_diagnostics, mark_uncacheable
from aml.readers.directory_listing import get_format_rank
from aml.readers.discovery import WORKBOOK_SUFFIXES
from aml.readers.format_detection import detect_format
from aml.readers.parsed_scan import ParsedScan, label_scans
from aml.readers.scans import COLUMN_SUFFIXES, IMAGE_SUFFIXES, Scan, read_scans
from aml.readers.stacks.containers import STACK_SUFFIXES
from aml.readers.stacks.datasets import read_stack
from aml.readers.stacks.matrix import read_matrix

SECOND_FORMAT_REASON = "it is another format of a scan that was read"
_MIN_MATRIX_PATTERNS = 8  # a table with fewer columns may be one scan with extra columns
_BINARY_SUFFIXES = (*STACK_SUFFIXES, *IMAGE_SUFFIXES)


class ParsedFile(NamedTuple):
    """The scans of one file, or no scans and an `error`."""

    scans: list[Scan]
    notes: tuple[str, ...] = ()
    error: InputError | None = None


@dataclass(frozen=True)
class ParsedScans:
    """The scans of several files, with diagnostics. `a + b` concatenates two results."""

    scans: list[ParsedScan] = field(default_factory=list)
    errors: dict[PurePosixPath, InputError] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by relative name
    notes: list[str] = field(default_factory=list)
    # Files with one scan that depends on no other file and raised no warning.
    cacheable_names: set[str] = field(default_factory=set)

    def __add__(self, other: ParsedScans) -> ParsedScans:
        return ParsedScans(
            self.scans + other.scans,
            self.errors | other.errors,
            self.skipped | other.skipped,
            self.notes + other.notes,
            self.cacheable_names | other.cacheable_names,
        )

    def count_values(self) -> int:
        return sum(len(scan.pattern.axis) for scan in self.scans)


@dataclass(frozen=True)
class ScanParser:
    """`unit` and `wavelength` apply to files that declare none.

    `site_count` resolves the orientation of a matrix or stack. `cached_scans` has the scans of
    unchanged files, by relative name.
    """

    unit: Unit | None = None
    wavelength: float | None = None
    poni: Path | None = None
    site_count: int | None = None
    cached_scans: Mapping[str, Scan] = field(default_factory=dict)

    def parse_files(self, paths: Mapping[PurePosixPath, Path], value_count: int = 0) -> ParsedScans:
        """Parse the best readable format of each scan.

        `value_count` values were parsed earlier, and count towards `limits.LIBRARY_VALUES`.
        """
        result = ParsedScans()
        for formats in track_progress(_group_by_stem(list(paths)), "Reading scans"):
            errors = {}
            for name in formats:
                warning_count = len(get_diagnostics().warnings)
                cached = self.cached_scans.get(str(name))
                scans, notes, error = (
                    ParsedFile([cached]) if cached else self.parse_scan_file(paths[name])
                )
                if error:
                    if error.__cause__:  # an I/O error may be transient
                        mark_uncacheable()
                    errors[name] = error
                    continue
                value_count += sum(len(scan.pattern.axis) for scan in scans)
                limits.check_limit(value_count, limits.MAX_LIBRARY_VALUES, "values in the library")
                result.scans.extend(label_scans(name, scans))
                result.notes.extend(notes)
                result.skipped.update({str(f): SECOND_FORMAT_REASON for f in formats if f != name})
                is_self_contained = len(scans) == 1 and name.suffix.lower() not in _BINARY_SUFFIXES
                if is_self_contained and len(get_diagnostics().warnings) == warning_count:
                    result.cacheable_names.add(str(name))
                break
            else:
                result.errors.update(errors)
        return result

    def parse_scan_file(self, path: Path) -> ParsedFile:
        """Parse a stack, an image, a vendor file or text columns, but not a text matrix."""
        try:
            if path.suffix.lower() not in STACK_SUFFIXES:
                return ParsedFile(
                    read_scans(path, unit=self.unit, wavelength=self.wavelength, poni=self.poni)
                )
            scans, notes = read_stack(path, self.site_count)
            return ParsedFile(self._apply_beam(scans, path), tuple(notes) if len(scans) > 1 else ())
        except InputError as error:
            return ParsedFile([], error=error)

    def parse_map_file(self, path: Path) -> ParsedFile:
        """Parse a file that should hold a whole map. Text is a matrix, or a series of scans."""
        if path.suffix.lower() in _BINARY_SUFFIXES or (path.is_file() and detect_format(path)):
            return self.parse_scan_file(path)
        matrix = self._parse_matrix(path)
        if isinstance(matrix.error, TooLargeError):
            return matrix
        if matrix.error or _has_second_axis(matrix.scans):
            series = self.parse_scan_file(path)
            if len(series.scans) > 1:
                return series
        return matrix._replace(scans=self._apply_beam(matrix.scans, path))

    def read_single_pattern(self, path: Path) -> Pattern | None:
        """Return the only pattern at `path`, or None if there are several."""
        if path.is_dir() or is_archive(path) or path.suffix.lower() in WORKBOOK_SUFFIXES:
            return None
        scans, _, error = self.parse_scan_file(path)
        if error:
            scans = (
                self.parse_map_file(path).scans if path.suffix.lower() in COLUMN_SUFFIXES else []
            )
            if len(scans) < _MIN_MATRIX_PATTERNS:
                raise error
        return check_pattern(scans[0].pattern) if len(scans) == 1 else None

    def _parse_matrix(self, path: Path) -> ParsedFile:
        try:
            return ParsedFile(read_matrix(path, self.site_count))
        except InputError as error:
            return ParsedFile([], error=error)

    def _apply_beam(self, scans: list[Scan], path: Path) -> list[Scan]:
        return [
            scan._replace(pattern=apply_beam(scan.pattern, path.name, self.unit, self.wavelength))
            for scan in scans
        ]


def _has_second_axis(matrix_scans: list[Scan]) -> bool:
    """In columns of (axis, intensity) pairs, the second matrix pattern is really an axis."""
    if len(matrix_scans) <= 1:
        return False
    values = matrix_scans[1].pattern.intensity
    return is_axis(values[np.isfinite(values)])


def _group_by_stem(names: list[PurePosixPath]) -> list[list[PurePosixPath]]:
    """Group the files that differ only in their suffix, with the preferred format first."""
    groups: dict[str, list[PurePosixPath]] = {}
    for name in names:
        groups.setdefault(str(name).removesuffix(name.suffix), []).append(name)
    return [sorted(group, key=get_format_rank) for group in groups.values()]
