"""Parsing shared by the vendor formats: numbers, XML and zip members."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING
from zipfile import ZipFile

import numpy as np

from aml.core import limits
from aml.core.arrays import Floats
from aml.core.errors import InputError
from aml.readers.formats.errors import FormatError
from aml.readers.formats.ranges import Position

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element


def parse_number(text: str | None) -> float | None:
    """Parse a header value. Return None if it is missing, non-numeric or not finite."""
    try:
        value = float((text or "").replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def parse_numbers(text: str | None) -> Floats:
    """Parse whitespace-separated numbers, with a decimal point or comma."""
    tokens = (text or "").replace(",", ".").replace("−", "-").split()
    try:
        return np.array(tokens, dtype=float)
    except ValueError:
        token = next(token for token in tokens if parse_number(token) is None)
        raise FormatError(f"it has {token[:30]!r} where a number should be") from None


def parse_rows(lines: list[str]) -> Floats:
    """Parse `lines` as a table of at least two columns."""
    widths = {len(line.split()) for line in lines} - {0} or {2}
    if len(widths) > 1 or widths == {1}:
        raise FormatError(f"its data rows have {sorted(widths)} values; expected one count over 1")
    return parse_numbers(" ".join(lines)).reshape(-1, widths.pop())


def build_stepped_axis(start: float | None, step: float | None, point_count: int) -> Floats:
    if start is None or not step:
        raise FormatError("it does not give its first angle and its step")
    limits.check_limit(point_count, limits.MAX_PATTERN_POINTS, "points a pattern")
    return start + step * np.arange(point_count)


def get_stage_position(drives: Mapping[str, float | None]) -> Position | None:
    """Return (x, y) from the positions in `drives`, or None. One missing coordinate is 0."""
    positions = {name.lower().removesuffix("-drive"): value for name, value in drives.items()}
    x, y = positions.get("x"), positions.get("y")
    return None if x is None and y is None else (x or 0.0, y or 0.0)


def parse_xml(content: bytes) -> Element:
    """Parse `content` and strip the namespaces, which change with each format version."""
    from defusedxml import DefusedXmlException, ElementTree

    try:
        root: Element = ElementTree.fromstring(content.lstrip())
    except DefusedXmlException:
        raise InputError("it declares XML entities, which no diffractometer writes.") from None
    except ElementTree.ParseError as error:
        raise FormatError(
            f"it is cut short or damaged at line {error.position[0]} of its XML"
        ) from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def read_zip_member(archive: ZipFile, name: str) -> bytes:
    """Read at most the declared size of member `name`, which `check_file` has limited."""
    with archive.open(name) as stream:
        return stream.read(archive.getinfo(name).file_size)
