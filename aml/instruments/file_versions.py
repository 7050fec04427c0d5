"""Read the files of a watched directory, and detect when each is completely written."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aml.core.errors import InputError
from aml.core.library import Pattern
from aml.readers.id_matching import REPEAT_WORDS
from aml.readers.scans import read_scans

# Multiples of the settle time for which a file must be unchanged to count as complete.
_NEW_SHAPE_SETTLE_FACTOR = 4  # if no complete file has its point count, as for the first file
_FINAL_SETTLE_FACTOR = 15  # one file of each point count, before a run may end as converged
_MAX_WRITE_PAUSE_SECONDS = 600.0  # growth after a longer gap is a new write, not a pause
_BINARY_SNIFF_BYTES = 8192  # a binary file, such as an image, has a NUL byte within these
_REPEAT_NAME_REGEX = re.compile(rf"(.+?)[ _-]*(?:\((\d+)\)|({REPEAT_WORDS})[ _-]*(\d*))")


class FileStat(NamedTuple):
    size: int
    mtime_ns: int


def hash_pattern(pattern: Pattern) -> bytes:
    return hashlib.sha256(pattern.axis.tobytes() + pattern.intensity.tobytes()).digest()


@dataclass
class FileVersion:
    """One version of a file. Times use the watcher's clock, since a server's may be skewed."""

    path: Path
    signature: FileStat
    first_seen: float
    initial_age: float = 0.0  # seconds at `first_seen`, if the file predates the watcher
    previous: FileVersion | None = None  # the last version that was read, until this one is
    is_read: bool = False
    pattern: Pattern | None = None
    digest: bytes | None = None
    error: str | None = None
    ends_with_newline: bool = True
    has_grown: bool = False
    is_complete: bool = False
    is_processed: bool = False

    @property
    def source(self) -> str:
        return f"{self.path.name}:{self.signature.size}:{self.signature.mtime_ns}"

    @property
    def shape(self) -> tuple[int, bool] | None:
        """The point count and `ends_with_newline`: truncating the last number keeps the count."""
        if self.pattern is None:
            return None
        return len(self.pattern.axis), self.ends_with_newline

    def get_idle_seconds(self, now: float) -> float:
        return now - self.first_seen + self.initial_age


def parse_source(source: str | None) -> tuple[str, FileStat] | None:
    """Return the file name and signature in `source`, or None if it does not name a file."""
    name, *numbers = (source or "").rsplit(":", 2)
    if len(numbers) != 2 or not all(number.removeprefix("-").isdecimal() for number in numbers):
        return None
    return name, FileStat(*map(int, numbers))


def is_repeat_of(name: str, other_name: str) -> bool:
    """Whether the file `name` follows `other_name` in a series such as A1, A1_retry, A1_retry2."""
    stem, other_stem = Path(name).stem.casefold(), Path(other_name).stem.casefold()
    other_match = _REPEAT_NAME_REGEX.fullmatch(other_stem)
    while match := _REPEAT_NAME_REGEX.fullmatch(stem):
        if other_match and match.group(1, 3) == other_match.group(1, 3):
            return int(match[2] or match[4] or 1) > int(other_match[2] or other_match[4] or 1)
        if (stem := match[1]) == other_stem:
            return True
    return False


class WriteMonitor:
    """Detects complete files, from the shapes and write pauses observed so far."""

    def __init__(self, settle_seconds: float, poni: Path | None = None) -> None:
        self._settle_seconds, self._max_pause_seconds, self._poni = settle_seconds, 0.0, poni
        self._complete_shapes: set[tuple[int, bool] | None] = set()
        self._partial_shapes: set[tuple[int, bool] | None] = {None}

    @property
    def write_timeout(self) -> float:
        """Seconds for which a file may be unchanged or absent while it is still being saved."""
        return max(_NEW_SHAPE_SETTLE_FACTOR * self._settle_seconds, 2 * self._max_pause_seconds)

    @property
    def final_timeout(self) -> float:
        return max(_FINAL_SETTLE_FACTOR * self._settle_seconds, self.write_timeout)

    def update_file(self, file: FileVersion, now: float) -> None:
        """Read `file` once it is unchanged for the settle time, and update `is_complete`."""
        if file.is_complete or now - file.first_seen < self._settle_seconds:
            return
        if not file.is_read:
            self._read_file(file)
        has_complete_shape = (
            file.shape in self._complete_shapes and file.shape not in self._partial_shapes
        )
        if file.is_read and (
            has_complete_shape or file.get_idle_seconds(now) >= self.write_timeout
        ):
            file.is_complete = True
            self._complete_shapes.add(file.shape)

    def _read_file(self, file: FileVersion) -> None:
        try:
            with file.path.open("rb") as stream:
                is_text = b"\0" not in stream.read(_BINARY_SNIFF_BYTES)
                stream.seek(max(file.signature.size - 1, 0))
                file.ends_with_newline = stream.read(1).isspace() or not is_text
            try:
                scans = read_scans(file.path, poni=self._poni)
                if len(scans) > 1:
                    raise InputError(f"It contains {len(scans)} scans; expected 1.")
                file.pattern = scans[0].pattern
                file.digest, file.error = hash_pattern(file.pattern), None
            except InputError as error:
                if isinstance(error.__cause__, OSError):
                    raise error.__cause__ from None
                file.error = str(error)
            stat = file.path.stat()
        except OSError as error:  # locked by its writer, or the share disconnected: retry later
            file.error = f"It cannot be opened: {error.strerror}."
            return
        file.is_read = file.signature == (stat.st_size, stat.st_mtime_ns)
        previous, file.previous = file.previous, None
        if previous and _is_partial_version(previous, file):
            file.has_grown = True
            self._partial_shapes.add(previous.shape)
            if (pause_seconds := file.first_seen - previous.first_seen) <= _MAX_WRITE_PAUSE_SECONDS:
                self._max_pause_seconds = max(self._max_pause_seconds, pause_seconds)


def _is_partial_version(earlier: FileVersion, later: FileVersion) -> bool:
    if (
        earlier.pattern is None
        or later.pattern is None
        or earlier.signature.size >= later.signature.size
    ):
        return False
    return earlier.shape != later.shape and is_pattern_prefix(earlier.pattern, later.pattern)


def is_pattern_prefix(partial: Pattern, complete: Pattern) -> bool:
    """Whether `partial` could have been read from a truncated copy of the file of `complete`."""
    # The last number of `partial` may be truncated, and a descending axis is read in reverse.
    prefix, intensity = partial.intensity, complete.intensity
    shared_count = len(prefix) - 1
    return len(prefix) <= len(intensity) and (
        np.array_equal(prefix[:-1], intensity[:shared_count], equal_nan=True)
        or np.array_equal(prefix[1:], intensity[-shared_count:], equal_nan=True)
    )
