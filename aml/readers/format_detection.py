"""Detect the format of a scan file, and convert its reader's exceptions to InputError."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from aml.core.errors import InputError
from aml.core.library import Unit
from aml.readers.diagnostics import record_warning
from aml.readers.formats.errors import FormatError, TruncatedFileError
from aml.readers.formats.ranges import Range
from aml.readers.formats.registry import ScanFormat, discover_formats
from aml.readers.text import decode_bytes

_HEADER_BYTES = 2**16  # enough to hold the signature of any format


def detect_format(path: Path) -> ScanFormat | None:
    """The format of `path`, by its signature or else its suffix. None for plain columns."""
    suffix = path.suffix.lower()
    formats = [scan_format for scan_format in discover_formats() if scan_format.kind != "columns"]
    if any(
        scan_format.signature and suffix in scan_format.shared_suffixes for scan_format in formats
    ):
        with path.open("rb") as stream:
            header = decode_bytes(stream.read(_HEADER_BYTES))
        for scan_format in formats:
            signature = scan_format.signature
            if signature and suffix in scan_format.shared_suffixes and signature.search(header):
                return scan_format
    return next((scan_format for scan_format in formats if suffix in scan_format.suffixes), None)


def read_ranges(
    path: Path, scan_format: ScanFormat, poni: Path | None, unit: Unit | None
) -> list[Range]:
    """The ranges in `path`. A truncated file gives its complete ranges, with a warning."""
    arguments = (poni, unit) if scan_format.kind == "image" else ()
    message_prefix = f"{path.name} cannot be read as a {path.suffix} scan"
    try:
        with warnings.catch_warnings(action="ignore"):
            return [*_iterate_until_truncated(scan_format.read(path, *arguments), path.name)]
    except FormatError as error:
        raise InputError(f"{message_prefix}: {error}.") from None
    except InputError, PermissionError:
        raise
    except Exception as error:  # zip, XML and image libraries share no exception type
        raise InputError(
            f"{message_prefix}: it is cut short, damaged, or of another format."
        ) from error


def _iterate_until_truncated(ranges: Iterable[Range], file_name: str) -> Iterator[Range]:
    complete_count = 0
    try:
        for scan_range in ranges:
            complete_count += 1
            yield scan_range
    except TruncatedFileError:
        if not complete_count:
            raise
        record_warning(
            f"{file_name} is cut short after scan {complete_count}, and the rest is left out."
        )
