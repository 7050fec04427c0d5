"""List the files of a directory, without hidden files and the outputs of `aml`."""

import hashlib
import os
from pathlib import Path, PurePosixPath

from natsort import natsorted, ns

from aml.core import limits
from aml.readers.scans import is_scan_file

HIDDEN_PREFIXES = (".", "~", "__MACOSX")
MANIFEST_NAME = ".aml-written"  # a line "SHA-256  name" for each file that `aml` wrote beside it
_NOTE_STEMS = ("readme", "notes", "log", "license", "licence")
# Of two formats of one scan, the earlier is read: vendor formats, which also hold the wavelength
# and the stage position, then text columns. Any other format comes last.
_FORMAT_PRIORITY = (
    ".xrdml",
    ".rasx",
    ".ras",
    ".brml",
    ".xye",
    ".xy",
    ".chi",
    ".dat",
    ".csv",
    ".txt",
)


def is_note(file: Path | PurePosixPath) -> bool:
    return file.stem.lower() in _NOTE_STEMS


def list_scan_files(
    directory: Path, excluded: list[Path], extra_suffixes: tuple[str, ...] = ()
) -> list[Path]:
    """List the scan files directly in `directory`, without `excluded` files and notes."""
    names = {path.name for path in excluded if path.resolve().parent == directory.resolve()}
    return sorted(
        file
        for file in directory.iterdir()
        if is_scan_file(file, extra_suffixes) and file.name not in names and not is_note(file)
    )


def list_sorted_paths(directory: Path, excluded: list[Path]) -> list[PurePosixPath]:
    """Return the paths of `list_relative_names` in natural order."""
    return [
        *map(PurePosixPath, natsorted(list_relative_names(directory, excluded), alg=ns.IGNORECASE))
    ]


def list_relative_names(
    directory: Path, excluded: list[Path], *, skip_outputs: bool = True
) -> list[str]:
    """List relative paths recursively, without hidden and `excluded` files.

    `skip_outputs` omits the unchanged files that `aml` wrote, unless there are no others.
    """
    root, excluded_paths = directory.resolve(), {path.resolve() for path in excluded}
    inputs, outputs = list[str](), list[str]()
    for parent, subdirectories, names in os.walk(root):
        current = Path(parent)
        subdirectories[:] = [d for d in subdirectories if not d.startswith(HIDDEN_PREFIXES)]
        has_outputs = skip_outputs and MANIFEST_NAME in names
        output_names = _find_outputs(current) if has_outputs else set()
        excluded_names = {path.name for path in excluded_paths if path.parent == current}
        prefix = "" if current == root else f"{current.relative_to(root).as_posix()}/"
        for name in names:
            if not name.startswith(HIDDEN_PREFIXES) and name not in excluded_names:
                (outputs if name in output_names else inputs).append(prefix + name)
        limits.check_limit(len(inputs) + len(outputs), limits.MAX_FILES, f"files in {root.name}")
    return inputs or outputs


def _find_outputs(directory: Path) -> set[str]:
    """Return the names of the files whose content matches a line of the manifest."""
    digests_by_name: dict[str, set[str]] = {}
    for line in (directory / MANIFEST_NAME).read_bytes().splitlines():
        digest, _, name = os.fsdecode(line).partition("  ")
        digests_by_name.setdefault(name, set()).add(digest)
    files = (file for file in directory.iterdir() if file.name in digests_by_name)
    return {file.name for file in files if hash_file(file) in digests_by_name[file.name]}


def hash_file(path: Path) -> str:
    """Return the SHA-256 digest, or "" if `path` is not a readable regular file."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return ""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def get_format_rank(file: PurePosixPath) -> int:
    suffix = file.suffix.lower()
    return _FORMAT_PRIORITY.index(suffix) if suffix in _FORMAT_PRIORITY else len(_FORMAT_PRIORITY)
