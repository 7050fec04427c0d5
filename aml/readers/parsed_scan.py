"""A parsed scan, with its source file and the stage position in its name."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from aml.core.library import Pattern
from aml.readers.scans import Scan

_LENGTH = r"([-+]?\d+(?:[.,p]\d+)?)"
_UNIT = r"(?:mm|[uµμ]m)?"
_POSITION_PATTERNS = (
    re.compile(r"_(-?\d+-\d{3})_(-?\d+-\d{3})(?![\d-])"),  # Rigaku's -4-500 is -4.5
    re.compile(rf"(?<![a-z])x[=_ ]?{_LENGTH}{_UNIT}[_ ,;-]*y[=_ ]?{_LENGTH}{_UNIT}", re.IGNORECASE),
    re.compile(r"(?:^|[_ ])([-+]?\d+\.\d+)[_ ,]([-+]?\d+\.\d+)$"),
)


@dataclass(frozen=True, eq=False)
class ParsedScan:
    """`file` is the relative path. `number` counts from 1 in a multi-scan file, or is None."""

    scan: Scan
    file: PurePosixPath
    number: int | None = None

    @property
    def pattern(self) -> Pattern:
        return self.scan.pattern

    @cached_property
    def name(self) -> str:
        """The text that may hold a site id. It is empty for an unnamed scan among several."""
        return self.file.stem if self.number is None else self.scan.name or ""

    @cached_property
    def label(self) -> str:
        if self.number is None:
            return str(self.file)
        return f"{self.file} #{self.number}" + (f" ({self.name})" if self.name else "")


def label_scans(file: PurePosixPath, scans: list[Scan]) -> list[ParsedScan]:
    if len(scans) == 1:
        return [ParsedScan(scans[0], file)]
    if len({scan.name for scan in scans}) == 1:  # the wafer's name, and not a site's
        scans = [scan._replace(name=None) for scan in scans]
    return [ParsedScan(scan, file, number) for number, scan in enumerate(scans, 1)]


def split_position(name: str) -> tuple[str, tuple[float, float] | None]:
    """Return `name` without its stage position, and that position or None."""
    for pattern in _POSITION_PATTERNS:
        if match := pattern.search(name):
            x, y = (float(re.sub(r"(?<=\d)[-,pP]", ".", text)) for text in match.groups())
            return name[: match.start()] + name[match.end() :], (x, y)
    return name, None
