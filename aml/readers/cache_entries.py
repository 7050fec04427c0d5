"""Store cache entries: one .npz file of JSON and arrays per library, with zip checksums."""

import hashlib
import json
import os
import re
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import platformdirs

from aml.core.library import Library, Sites

_MAX_CACHE_BYTES = 4 * 2**30  # twice the largest library
_ENTRY_NAME = re.compile(r"[0-9a-f]{32}(\.npz|\w+\.part)")


def get_cache_directory() -> Path:
    return Path(os.environ.get("AML_CACHE_DIR") or platformdirs.user_cache_dir("aml")) / "libraries"


def get_entry_path(scans_path: Path) -> Path:
    return (
        get_cache_directory()
        / f"{hashlib.sha256(os.fsencode(scans_path.resolve())).hexdigest()[:32]}.npz"
    )


def load_entry(file: Path) -> tuple[Library, dict[str, Any]] | None:
    """Return the library and its metadata, or None if the entry is missing or corrupt."""
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop("text").tobytes())
        if _describe_arrays(arrays) != header["contents"]:  # the zip directory has no checksum
            return None
        sites = Sites(**_join_fields(header["sites"], arrays, "sites"))
        properties = {name: arrays[f"property{n}"] for n, name in enumerate(header["properties"])}
        field_values = _join_fields(header["library"], arrays, "library")
        library, metadata = (
            Library(sites=sites, properties=properties, **field_values),
            header["facts"],
        )
    except Exception:  # zip, NumPy and JSON share no exception type for a corrupt file
        return None
    with suppress(OSError):
        os.utime(file)  # mark as most recently used
    return library, metadata


def save_entry(file: Path, library: Library, metadata: dict[str, Any]) -> None:
    """Replace the entry atomically. An I/O error is ignored, since the cache is optional."""
    arrays = {f"property{n}": values for n, values in enumerate(library.properties.values())}
    header = {
        "sites": _split_fields(library.sites, arrays, "sites"),
        "library": _split_fields(library, arrays, "library"),
        "properties": list(library.properties),
        "contents": _describe_arrays(arrays),
        "facts": metadata,
    }
    arrays["text"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with suppress(OSError):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _evict_oldest_entries(file, sum(array.nbytes for array in arrays.values()))
        with NamedTemporaryFile(
            dir=file.parent, prefix=file.stem, suffix=".part", delete=False
        ) as stream:
            try:
                np.savez(stream, allow_pickle=False, **arrays)
                stream.close()
                os.replace(stream.name, file)
            finally:
                Path(stream.name).unlink(missing_ok=True)


def _describe_arrays(arrays: dict[str, Any]) -> dict[str, str]:
    return {name: f"{array.dtype.str} {array.shape}" for name, array in arrays.items()}


def _split_fields(item: Library | Sites, arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Return the JSON-serializable fields, and add the array fields to `arrays`."""
    json_fields = {}
    for name in (f.name for f in fields(item) if f.name not in ("sites", "properties")):
        if isinstance(value := getattr(item, name), np.ndarray):
            arrays[f"{prefix}.{name}"] = value
        else:
            json_fields[name] = value
    return json_fields


def _join_fields(
    json_fields: dict[str, Any], arrays: dict[str, Any], prefix: str
) -> dict[str, Any]:
    field_values = {name: tuple(v) if isinstance(v, list) else v for name, v in json_fields.items()}
    names = (name for name in arrays if name.startswith(f"{prefix}."))
    return field_values | {name.removeprefix(f"{prefix}."): arrays[name] for name in names}


def _evict_oldest_entries(file: Path, size: int) -> None:
    """Delete least recently used entries and abandoned partial files until `size` bytes fit."""
    entries = (entry for entry in file.parent.iterdir() if _ENTRY_NAME.fullmatch(entry.name))
    entry_stats = {entry: entry.stat() for entry in entries if entry != file}
    for entry in sorted(entry_stats, key=lambda entry: -entry_stats[entry].st_mtime_ns):
        size += entry_stats[entry].st_size
        if size > _MAX_CACHE_BYTES:
            entry.unlink(missing_ok=True)
