"""Cache a large library until any of its input files changes."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from aml.core.library import Library, Pattern
from aml.readers import cache_entries
from aml.readers.diagnostics import collect_diagnostics, record_warning
from aml.readers.directory_listing import list_relative_names
from aml.readers.file_signatures import (
    FileSignature,
    add_digests,
    compute_reader_version,
    wait_for_timestamp_change,
)
from aml.readers.scans import Scan

# A library with fewer files and fewer bytes than these is read in about a quarter of a second.
_MIN_FILE_COUNT = 250
_MIN_TOTAL_BYTES = 20 * 2**20


class LibraryReadResult(NamedTuple):
    """`unmodified_scans` has the row and scan of each file that resampling left unchanged."""

    library: Library
    unmodified_scans: dict[str, tuple[int, Scan]]


def read_with_cache(
    read: Callable[[dict[str, Scan]], LibraryReadResult],
    scans_path: Path,
    auxiliary_files: list[Path],
    beam: tuple[object, ...],
    options: tuple[object, ...],
) -> Library:
    """Return the cached library, or call `read` with the unchanged scans by relative name.

    One scan depends on its file and `beam`. The library also depends on `auxiliary_files` and
    `options`. Signatures are taken before reading, so the next call detects a concurrent change.
    """
    if (signatures := _compute_signatures_if_cacheable(scans_path, auxiliary_files)) is None:
        return read({}).library
    file, reader_key = (
        cache_entries.get_entry_path(scans_path),
        repr((compute_reader_version(), beam)),
    )
    key = hashlib.sha256(ascii((reader_key, options, signatures)).encode()).hexdigest()
    cached_scans = {}
    if entry := cache_entries.load_entry(file):
        library, metadata = entry
        if metadata["key"] == key:
            for message in metadata["warnings"]:
                record_warning(message)
            return library
        if metadata["reader"] == reader_key:
            cached_scans = _restore_unchanged_scans(library, metadata["scans"], signatures)
    wait_for_timestamp_change()
    with collect_diagnostics() as diagnostics:
        library, unmodified_scans = read(cached_scans)
    metadata = {
        "key": key if diagnostics.is_cacheable else None,
        "reader": reader_key,
        "warnings": diagnostics.warnings,
        "scans": {
            name: (signatures[name], row, scan.pattern.unit, scan.pattern.wavelength, *scan[1:])
            for name, (row, scan) in unmodified_scans.items()
            if name in signatures
        },
    }
    if metadata["key"] or metadata["scans"].keys() - cached_scans.keys():
        cache_entries.save_entry(file, library, metadata)
    return library


def _compute_signatures_if_cacheable(
    scans_path: Path, auxiliary_files: list[Path]
) -> dict[str, FileSignature] | None:
    is_disabled = os.environ.get("AML_NO_CACHE", "").lower() not in ("", "0", "false", "no")
    # A .npy file loads as fast as a cache entry, and a memory-mapped write may not update ctime.
    if is_disabled or scans_path.suffix.lower() == ".npy":
        return None
    try:
        if cache_entries.get_cache_directory().resolve().is_relative_to(scans_path.resolve()):
            return None
        paths = _list_dependencies(scans_path, auxiliary_files)
        signatures = {name: FileSignature.from_path(path) for name, path in paths.items()}
        is_small = (
            len(signatures) < _MIN_FILE_COUNT
            and sum(s.size for s in signatures.values()) < _MIN_TOTAL_BYTES
        )
        return None if is_small else add_digests(signatures, paths)
    except OSError:  # the parser reports the unreadable file
        return None


def _list_dependencies(scans_path: Path, auxiliary_files: list[Path]) -> dict[str, str]:
    """List the input files: those in the scan directory by relative name, others by full path."""
    if scans_path.is_dir():
        directory_files = {
            name: f"{scans_path}/{name}"
            for name in sorted(list_relative_names(scans_path, auxiliary_files))
        }
    else:
        calibrations = (
            file for file in scans_path.parent.iterdir() if file.suffix.lower() == ".poni"
        )
        directory_files, auxiliary_files = {}, [scans_path, *sorted(calibrations), *auxiliary_files]
    return directory_files | {str(file.resolve()): str(file) for file in auxiliary_files}


def _restore_unchanged_scans(
    library: Library, scan_metadata: dict[str, Any], signatures: dict[str, FileSignature]
) -> dict[str, Scan]:
    scans = {}
    for file, (signature, row, unit, wavelength, name, position) in scan_metadata.items():
        if FileSignature(*signature) == signatures.get(file):
            pattern = Pattern(library.axis.copy(), library.patterns[row], unit, wavelength)
            scans[file] = Scan(pattern, name, position and tuple(position))
    return scans
