"""Serialize arrays and JSON for the columns of a store."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError)


class UnreadableValueError(Exception):
    """A stored value is corrupt. `Database.translate_errors` adds the file's path."""


def pack_arrays(arrays: Mapping[str, Any], *, compress: bool = False) -> bytes:
    """Serialize named arrays as one .npz blob, whose checksums detect corruption."""
    buffer = io.BytesIO()
    (np.savez_compressed if compress else np.savez)(buffer, **arrays)
    return buffer.getvalue()


def unpack_arrays(value: bytes | None, *names: str) -> dict[str, NDArray[Any]]:
    if value is None:
        return {}
    if isinstance(value, int | float | str):  # SQLite does not enforce column types
        raise UnreadableValueError(f"expected an .npz blob, found {type(value).__name__}")
    return _parse_npz(value, names)


def parse_json(text: str) -> Any:
    if isinstance(text, int | float):
        raise UnreadableValueError(f"expected JSON text, found {type(text).__name__}")
    try:
        return json.loads(text)
    except ValueError as error:
        raise UnreadableValueError(error) from error


def _parse_npz(value: bytes, names: tuple[str, ...]) -> dict[str, NDArray[Any]]:
    """Load the arrays in `names`, or all. Checksums are verified before NumPy parses any."""
    try:
        with zipfile.ZipFile(io.BytesIO(value)) as archive:
            entry_names, requested_names = archive.namelist(), [f"{name}.npy" for name in names]
            # The central directory has no checksum. Its entry count is in the end record, and a
            # name is verified when its entry is read, so read all if a requested name is absent.
            if len(entry_names) != int.from_bytes(value[-12:-10], "little"):
                raise zipfile.BadZipFile("the archive's central directory is truncated")
            has_requested_names = requested_names and set(requested_names) <= set(entry_names)
            contents = {
                entry.filename.removesuffix(".npy"): archive.read(entry)
                for entry in archive.infolist()
                if not has_requested_names or entry.filename in requested_names
            }
    except _ARCHIVE_ERRORS as error:
        raise UnreadableValueError(error) from error
    return {name: np.load(io.BytesIO(contents[name])) for name in names or contents}
