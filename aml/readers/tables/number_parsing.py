"""Parse text as floats with Arrow. Localised number formats are normalised first."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from aml.core.arrays import Floats

_NUMBER = re.compile(r"[-+−]?(\d+([.,']\d+| \d{3}(?!\d))*\.?|[.,]\d+)([eEdD][-+]?\d+)? ?%?")
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_NORMALISATION_TABLE = str.maketrans({"−": "-", "d": "e", "D": "e"} | dict.fromkeys("%' "))
_THOUSANDS_PATTERNS = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_BATCH_CELL_COUNT = 2**20  # bounds the memory for a second copy of a large matrix's text


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def parse_cells(cells: list[str], separator: str | None) -> Floats:
    """Return NaN for non-numeric cells. One decimal separator applies to all of `cells`."""
    with suppress(ValueError):
        if np.isfinite(values := _cast_to_floats(_to_arrow_strings(cells))).all():
            return values
    cells = [cell if is_number(cell) else "" for cell in cells]
    thousands_separator, decimal_separator = _detect_number_separators(cells, separator)
    normalised = (
        cell.translate(_NORMALISATION_TABLE)
        .replace(thousands_separator, "")
        .replace(decimal_separator, ".")
        for cell in cells
    )
    return _cast_to_floats(
        _to_arrow_strings([text if _PLAIN_NUMBER.fullmatch(text) else "nan" for text in normalised])
    )


def parse_lines(
    lines: list[str], separator: str | None, width: int, columns: Sequence[int]
) -> Floats:
    """Vectorised parsing of `columns`. Raises ValueError for ragged lines or invalid numbers."""
    values = np.empty((len(lines), len(columns)))
    batch_size = max(1, _BATCH_CELL_COUNT // width)
    for start in range(0, len(lines), batch_size):
        batch = lines[start : start + batch_size]
        values[start : start + batch_size] = _parse_batch(batch, separator, width, columns)
    return values


def _parse_batch(
    lines: list[str], separator: str | None, width: int, columns: Sequence[int]
) -> Floats:
    from pyarrow import compute

    texts = _to_arrow_strings(lines)
    if separator:
        rows = compute.split_pattern(texts, separator)
    else:
        rows = compute.ascii_split_whitespace(compute.ascii_trim_whitespace(texts))
    if (np.diff(rows.offsets.to_numpy()) != width).any():
        raise ValueError(f"Every line must have width={width} cells.")
    cells = rows.flatten()
    if list(columns) != [*range(width)]:
        cells = cells.take(np.add.outer(np.arange(len(rows)) * width, columns).ravel())
    cells = compute.ascii_trim_whitespace(cells) if separator else cells
    return _cast_to_floats(cells).reshape(len(rows), -1)


def _to_arrow_strings(texts: list[str]) -> Any:
    import pyarrow

    return pyarrow.array(texts, pyarrow.large_string())


def _cast_to_floats(texts: Any) -> Floats:
    return np.array(texts.cast("float64").to_numpy())


def _detect_number_separators(cells: list[str], separator: str | None) -> tuple[str, str]:
    """Return the thousands separator (empty if there is none) and the decimal separator."""
    commas, points = ([cell for cell in cells if sign in cell] for sign in ",.")
    if (points or separator == ",") and all(map(_THOUSANDS_PATTERNS[","].fullmatch, commas)):
        return ",", "."
    return "." if all(map(_THOUSANDS_PATTERNS["."].fullmatch, points)) else "", ","
