"""Write output files atomically, never overwrite a user's file, and escape formulas in CSV.

Each output directory has a manifest with the name and SHA-256 of every file that `aml` wrote there.
A file is replaced or deleted only while it matches a line. Lines are appended before their file is
written, so neither a killed nor a concurrent process can leave an output unlisted.
"""

import hashlib
import logging
import os
import re
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd

from aml.readers.directory_listing import MANIFEST_NAME, hash_file
from aml.readers.tables.formula_escaping import escape_formula

_MAX_STEM_LENGTH = 50  # characters of up to 4 bytes; a file name is limited to 255 bytes
log = logging.getLogger(__name__)


def _escape_cell(value: Any) -> Any:
    return escape_formula(value) if isinstance(value, str) else value


def encode_csv(table: pd.DataFrame) -> bytes:
    escaped = table.apply(
        lambda column: column if column.dtype.kind in "biuf" else column.map(_escape_cell)
    )
    return (
        escaped.rename(columns=_escape_cell)
        .to_csv(index=False, float_format="%.8g", lineterminator="\n")
        .encode()
    )


def make_file_stem(kind: str, number: int, name: str) -> str:
    """`number` distinguishes names that differ only in characters invalid in a file name."""
    return f"{kind}_{number}_" + re.sub(r"[^\w.+-]+", "_", name)[:_MAX_STEM_LENGTH]


def write_file(path: Path, content: bytes | str) -> Path:
    """Write to `resolve_output_path(path)`, and return that.

    The replacement is atomic: a concurrent reader never sees a partial file.
    """
    content = content.encode() if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    target = resolve_output_path(path)
    temporary_path = path.with_name(f".{uuid4().hex}.part")
    try:
        temporary_path.write_bytes(content)
        _append_manifest_line(
            path.parent, _format_manifest_line(target, hashlib.sha256(content).hexdigest())
        )
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
    if target != path:
        log.warning("%s is yours, so it is left alone. Wrote %s instead.", path, target.name)
    return target


def remove_files(paths: Iterable[Path]) -> None:
    """Delete those of `paths` that match their manifest."""
    for path in list(paths):
        if _is_in_manifest(path):
            path.unlink(missing_ok=True)


def resolve_output_path(path: Path) -> Path:
    """Return `path`, or a name such as `sites-aml.csv` if `sites.csv` is a user's file."""
    return next(
        name
        for name in _generate_candidate_paths(path)
        if not os.path.lexists(name) or _is_in_manifest(name)
    )


def resolve_output_directory(path: Path) -> Path:
    """Return `path`, or an alternative name if `path` exists and is not a directory."""
    return next(
        name
        for name in _generate_candidate_paths(path)
        if not os.path.lexists(name) or name.is_dir()
    )


def _generate_candidate_paths(path: Path) -> Iterator[Path]:
    yield path
    yield path.with_stem(f"{path.stem}-aml")
    yield from (path.with_stem(f"{path.stem}-aml-{number}") for number in count(2))


def _is_in_manifest(path: Path) -> bool:
    manifest = path.with_name(MANIFEST_NAME)
    return (
        manifest.is_file()
        and not path.is_symlink()
        and _format_manifest_line(path, hash_file(path)) in manifest.read_bytes().splitlines()
    )


def _format_manifest_line(path: Path, digest: str) -> bytes:
    return os.fsencode(f"{digest}  {path.name}")


def _append_manifest_line(directory: Path, line: bytes) -> None:
    """Write the newline first, so that a truncated line cannot corrupt the next one."""
    with (directory / MANIFEST_NAME).open("ab") as manifest:
        manifest.write(b"\n" + line)
