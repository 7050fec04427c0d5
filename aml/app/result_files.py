"""A job's result as a JSON document and a NumPy archive. Reading them executes no code.

A numeric array is stored in the archive, and `{"$array": NAME}` refers to it from the document. So
is a scalar NaN or infinity, which JSON cannot represent.
"""

import json
import math
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from aml.core.errors import InputError, StoreError

_DOCUMENT_FILE, _ARCHIVE_FILE = ".result.json", ".result.npz"
_ARRAY_REFERENCE = "$array"


def write_result(
    directory: Path,
    document: dict[str, Any],
    extra_arrays: Iterable[tuple[str, NDArray[Any]]] = (),
) -> None:
    """`extra_arrays` are written one at a time, and are loaded only by `read_array`."""
    arrays: dict[str, NDArray[Any]] = {}
    text = json.dumps(_extract_arrays(document, arrays), allow_nan=False)
    with ZipFile(directory / _ARCHIVE_FILE, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in chain(arrays.items(), extra_arrays):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    (directory / _DOCUMENT_FILE).write_text(text, "utf-8")


def _extract_arrays(value: Any, arrays: dict[str, NDArray[Any]]) -> Any:
    """Return `value` as JSON types, and add the arrays that it refers to to `arrays`."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays[name := f"array_{len(arrays)}"] = value
        return {_ARRAY_REFERENCE: name}
    if isinstance(value, np.ndarray | np.generic):
        return _extract_arrays(value.tolist(), arrays)
    if isinstance(value, dict):
        return {key: _extract_arrays(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_extract_arrays(item, arrays) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return _extract_arrays(np.array(value), arrays)
    return value


def read_result(directory: Path) -> dict[str, Any]:
    """Return the document, with each reference replaced by its array."""
    with _open_archive(directory) as archive:

        def resolve_reference(item: dict[str, Any]) -> Any:
            return archive[item[_ARRAY_REFERENCE]][()] if _ARRAY_REFERENCE in item else item

        return json.loads((directory / _DOCUMENT_FILE).read_bytes(), object_hook=resolve_reference)


def read_array(directory: Path, name: str) -> NDArray[Any]:
    with translate_read_errors(directory), _open_archive(directory) as archive:
        return archive[name]


def _open_archive(directory: Path) -> np.lib.npyio.NpzFile:
    return np.lib.npyio.NpzFile(directory / _ARCHIVE_FILE, allow_pickle=False)  # type: ignore[arg-type]


@contextmanager
def translate_read_errors(directory: Path) -> Iterator[None]:
    """Raise `StoreError` if the stored data in `directory` is missing or malformed."""
    try:
        yield
    except (
        OSError,
        EOFError,
        BadZipFile,
        zlib.error,
        LookupError,
        SyntaxError,
        TypeError,
        ValueError,
        InputError,
    ) as error:
        raise StoreError(
            f"The stored data in {directory} is missing or corrupt: {error}"
        ) from error
