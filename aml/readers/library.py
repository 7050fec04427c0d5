"""Read a library in four stages: discover files, parse scans, match them to sites, and resample."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aml.core.arrays import check_choice
from aml.core.beam import check_beam
from aml.core.errors import InputError, Parameter
from aml.core.formatting import format_list
from aml.core.library import Library, Unit
from aml.readers.cache import LibraryReadResult, read_with_cache
from aml.readers.diagnostics import record_warning
from aml.readers.discovery import discover_scan_files
from aml.readers.parsing import ParsedScans, ScanParser
from aml.readers.resampling import resample_scans
from aml.readers.scan_selection import select_scans
from aml.readers.scans import Scan
from aml.readers.site_matching import MATCH_METHODS, MatchOptions, SiteMatch
from aml.readers.tables.labels import read_labels
from aml.readers.tables.sites import SiteTable, read_site_table

_MAX_SKIP_REASONS = 6  # lines of warnings; each unreadable file has its own reason


def read_library(
    compositions: str | Path | None,
    patterns: str | Path,
    labels: str | Path | None = None,
    *,
    unit: Unit | None = None,
    wavelength: float | str | None = None,
    over: Sequence[str] | None = None,
    poni: str | Path | None = None,
    match: str | None = None,
) -> Library:
    """Read a site table and its scans. `patterns` is a multi-scan file, a directory or a zip.

    `compositions` may be None if the scans have stage positions. `unit` and `wavelength` (Å, or an
    anode such as "Cu") apply to files that declare none. `over` names the table columns to map
    over, and `poni` is the calibration of detector images. `match` forces matching by "id",
    "position" or "order". A large library is cached in the user's cache directory until its files
    change.
    """
    if over and not compositions:
        raise InputError(
            t"{Parameter('over')} names columns of the table, so it needs "
            t"{Parameter('compositions')}."
        )
    beam = check_beam(unit, wavelength)
    columns = [over] if isinstance(over, str) else list(over or ())
    match = None if match is None else check_choice(match, "match", MATCH_METHODS)
    auxiliary_files = [Path(file) for file in (compositions, labels, poni) if file]

    def run_stages(cached_scans: dict[str, Scan]) -> LibraryReadResult:
        table = read_site_table(compositions, columns) if compositions else None
        options = (
            MatchOptions(table.sites, match, table.properties)
            if table
            else MatchOptions(None, match)
        )
        site_count = len(table.sites) if table else None
        parser = ScanParser(*beam, Path(poni) if poni else None, site_count, cached_scans)
        with discover_scan_files(Path(patterns), auxiliary_files) as files:
            site_match, parsed = select_scans(files, parser, options)
        name = Path(compositions or patterns).resolve().stem
        return _build_library(name, table, site_match, parsed, labels)

    paths = [str(file or "") for file in (compositions, patterns, labels, poni)]
    return read_with_cache(
        run_stages, Path(patterns), auxiliary_files, beam, (paths, columns, match)
    )


def _build_library(
    name: str,
    table: SiteTable | None,
    site_match: SiteMatch,
    parsed: ParsedScans,
    labels: str | Path | None,
) -> LibraryReadResult:
    sites, scans = site_match.sites, site_match.scans
    resampled = resample_scans(scans, len(sites))
    notes = [*(table.notes if table else ()), *parsed.notes]
    if table is None:
        notes.append(f"There is no table, so the map is over {' and '.join(sites.elements)}.")
    elif sites.ids and site_match.method == "natural order":
        notes.append("No file name has an id of the table. Check that its rows are in scan order.")
    if resampled.is_converted_to_q:
        notes.append("The scans differ in wavelength or unit, so they were all brought to q.")
    for line in (*resampled.warnings, *format_skipped_files(site_match.skipped)):
        record_warning(line)
    library = Library(
        name,
        sites,
        resampled.axis,
        resampled.intensities,
        read_labels(labels, sites) if labels else table.labels if table else None,
        unit=resampled.unit,
        properties=table.properties if table else {},
        matched_by=site_match.method,
        files=tuple(scans[row].label if row in scans else "" for row in range(len(sites))),
        wavelength=resampled.wavelength,
        notes=tuple(notes),
        passed_over=site_match.skipped,
    )
    unmodified_scans = {
        scan.label: (row, scan.scan)
        for row, scan in scans.items()
        if not resampled.is_converted_to_q
        and scan.label in parsed.cacheable_names
        and np.array_equal(scan.pattern.axis, resampled.axis)
    }
    return LibraryReadResult(library, unmodified_scans)


def format_skipped_files(skipped: dict[str, str]) -> list[str]:
    """Format a line for each of the first `_MAX_SKIP_REASONS` reasons, and one for the rest."""
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in skipped.items():
        names_by_reason.setdefault(reason, []).append(name)
    groups = list(names_by_reason.items())
    lines = [
        f"Passed over {format_list(names)}: {reason}."
        for reason, names in groups[:_MAX_SKIP_REASONS]
    ]
    remaining = [name for _, names in groups[_MAX_SKIP_REASONS:] for name in names]
    return [*lines, f"Also passed over {format_list(remaining)}."] if remaining else lines
