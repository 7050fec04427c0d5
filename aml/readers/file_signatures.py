"""Detect file changes, from metadata where it is reliable and otherwise from content."""

import hashlib
import os
import re
import stat
import sys
import time
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

_TIMESTAMP_RESOLUTION_SECONDS = 0.05  # the coarsest file system clock advances every 16 ms
# FAT, exFAT and SFTP store no ctime, and report another timestamp that is a multiple of this.
_COARSE_TIMESTAMP_NS = 10**7
_MAX_HASHED_BYTES = 2**31  # larger inputs are probably raw images, which may never be parsed
_PACKAGE = Path(__file__).parents[1]
# Read at import, because an upgrade may replace the source while this process runs the old code.
_SOURCE = b"".join(
    file.read_bytes()
    for file in sorted([*_PACKAGE.glob("core/*.py"), *_PACKAGE.glob("readers/**/*.py")])
)


class FileSignature(NamedTuple):
    """Includes ctime, because a program can restore a file's mtime but not its ctime."""

    size: int = -1  # for a file that cannot be opened
    mtime_ns: int = 0
    ctime_ns: int = 0
    inode: int = 0
    digest: str = ""  # SHA-256 of the content, if the file system stores no ctime

    @classmethod
    def from_path(cls, path: str) -> FileSignature:
        """Open the file, because a network file system may answer `stat` from a stale cache."""
        try:
            descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
        except OSError:
            return cls()
        try:
            status = os.fstat(descriptor)
        finally:
            os.close(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return cls()
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)

    @property
    def needs_digest(self) -> bool:
        """Whether ctime is unreliable. Windows reports the creation time as ctime."""
        return self.size > 0 and (os.name == "nt" or self.ctime_ns % _COARSE_TIMESTAMP_NS == 0)


def add_digests(
    signatures: dict[str, FileSignature], paths: dict[str, str]
) -> dict[str, FileSignature] | None:
    """Add a digest where ctime is unreliable, or return None above `_MAX_HASHED_BYTES`."""
    ambiguous_names = [name for name, signature in signatures.items() if signature.needs_digest]
    if sum(signatures[name].size for name in ambiguous_names) > _MAX_HASHED_BYTES:
        return None
    return signatures | {
        name: signatures[name]._replace(digest=_hash_file(paths[name])) for name in ambiguous_names
    }


def _hash_file(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def wait_for_timestamp_change() -> None:
    """Call between taking signatures and reading, so that a later write changes the ctime."""
    time.sleep(_TIMESTAMP_RESOLUTION_SECONDS)


@cache
def compute_reader_version() -> str:
    """Hash the readers' source, the Python version and the packages that the readers import."""
    imported = set(re.findall(r"\n *(?:from|import) (\w+)", _SOURCE.decode()))
    packages = sorted({*imported, "openpyxl"} - sys.stdlib_module_names)  # imported by pandas
    signatures = [
        spec and spec.origin and FileSignature.from_path(spec.origin)
        for spec in map(find_spec, packages)
    ]
    return hashlib.sha256(_SOURCE + repr((sys.version, signatures)).encode()).hexdigest()
