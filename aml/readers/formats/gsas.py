"""Read GSAS powder data: a title, then banks with angles in centidegrees."""

import re
from collections.abc import Iterator
from pathlib import Path

from aml.core.arrays import Floats
from aml.core.library import Pattern
from aml.readers.formats.errors import FormatError, TruncatedFileError
from aml.readers.formats.header import find_declared_wavelength
from aml.readers.formats.parsing import (
    build_stepped_axis,
    parse_number,
    parse_numbers,
    parse_rows,
)
from aml.readers.formats.ranges import Range
from aml.readers.formats.registry import register_format
from aml.readers.text import read_text

_BANK = re.compile(r"^ *BANK[ \t]+\d+[ \t]+(\d+)[ \t]+\d+[ \t]+(\w+)(.*)$", re.MULTILINE)
_SIGNATURE = r"BANK(?<![#!] BANK)(?<![#!]BANK)\s+\d+\s+\d+\s+\d+\s+[A-Z]"  # outside a comment
_FIELD_WIDTH = 8  # characters


@register_format(".gsa", ".gsas", ".gss", ".gda", ".fxye", ".xra", signature=_SIGNATURE)
def read_gsas(path: Path) -> Iterator[Range]:
    header, *banks = _BANK.split("\n".join(read_text(path).replace("\xa0", " ").splitlines()))
    if not banks:
        raise FormatError("it has no BANK line")
    wavelength = find_declared_wavelength(header.splitlines())
    for index in range(0, len(banks), 4):
        declared_count, binning, parameters, text = banks[index : index + 4]
        if binning not in ("CONS", "CONST"):
            raise FormatError(
                f"its bins are {binning}, as for time of flight, not steps of 2θ. Export it as "
                "columns against q or d"
            )
        point_count, tokens = int(declared_count), parameters.split()
        layout = tokens[-1].upper() if tokens and parse_number(tokens[-1]) is None else "STD"
        lines = [
            line.rstrip(" \t\x1a")
            for line in text.splitlines()
            if line.strip(" \t\x1a") and not line.lstrip().startswith(("#", "Instrument"))
        ]
        if layout in ("FXYE", "FXY"):
            axis, counts = parse_rows(lines).T[:2]
        elif layout in ("STD", "ESD"):
            counts = _parse_fixed_width_fields(lines, layout == "STD")[
                :: 1 if layout == "STD" else 2
            ][:point_count]
            axis = build_stepped_axis(parse_number(tokens[0]), parse_number(tokens[1]), len(counts))
        else:
            raise FormatError(f"its records are {layout}. Export it as FXYE, STD or ESD")
        if len(counts) < point_count:
            raise TruncatedFileError
        yield Range(Pattern(axis / 100, counts, "2theta", wavelength))


def _parse_fixed_width_fields(lines: list[str], may_count_detectors: bool) -> Floats:
    """Parse fixed-width fields, whose first two characters may be a detector count."""
    if any(len(line) % _FIELD_WIDTH or "\t" in line for line in lines):
        return parse_numbers(" ".join(lines))
    fields = [
        line[offset : offset + _FIELD_WIDTH]
        for line in lines
        for offset in range(0, len(line), _FIELD_WIDTH)
    ]
    if may_count_detectors and any(re.match(r" ?\d+ +\S", field) for field in fields):
        fields = [field[2:] for field in fields]
    return parse_numbers(" ".join(field.strip() or "0" for field in fields))
