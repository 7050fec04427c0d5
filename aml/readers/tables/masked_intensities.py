"""Read a table of intensities, where an empty cell or a token such as `nan` is a masked point."""

import re
from dataclasses import replace
from pathlib import Path

from aml.core import limits
from aml.readers.tables.sheet import (
    GAP_WORD,
    LAYOUT_SAMPLE_ROW_COUNT,
    Sheet,
    find_separator,
    find_sheet,
    is_number,
    is_value,
    read_lines,
)

_GAP_CELL = re.compile(rf'(?<![^\s,;|"])(?:{GAP_WORD.pattern})(?![^\s,;|"])')
_SINGLE_NUMBER_LINE = re.compile(r"[\d.,]+[\t;|,]")
_HEADER_LINE_COUNT = 100  # scanned separately, so that the numeric body can take the fast path
_SAMPLE_ROW_COUNT = 50  # a column that is empty in all sampled rows is padding, not a gap


def read_intensities(path: str | Path, max_bytes: int = limits.MAX_TABLE_FILE_BYTES) -> Sheet:
    """Detect the layout with gaps replaced by zeros, so that gaps cannot affect it."""
    name, lines = Path(path).name, read_lines(Path(path), max_bytes)
    filled_lines = _replace_gaps_with_zeros(lines[:_HEADER_LINE_COUNT]) + _replace_gaps_with_zeros(
        lines[_HEADER_LINE_COUNT:]
    )
    last_lines = [
        line + "0" if _SINGLE_NUMBER_LINE.fullmatch(line) else line
        for line in filled_lines[-LAYOUT_SAMPLE_ROW_COUNT:]
    ]
    separator = find_separator(filled_lines[:-LAYOUT_SAMPLE_ROW_COUNT] + last_lines)
    for index, columns in _find_empty_cells(lines, separator).items() if separator else ():
        for table, fill_value in ((lines, "nan"), (filled_lines, "0")):
            cells = table[index].split(separator)
            for column in columns:
                cells[column] = fill_value
            table[index] = str(separator).join(cells)
    return replace(find_sheet(name, filled_lines, separator), lines=lines, has_gaps=True)


def _replace_gaps_with_zeros(lines: list[str]) -> list[str]:
    """Replace each gap token with 0. Every token contains an n, which gives a cheap pre-check."""
    if "n" not in (text := "".join(lines)) and "N" not in text:
        return lines
    return [_GAP_CELL.sub("0", line) if "n" in line or "N" in line else line for line in lines]


def _find_empty_cells(lines: list[str], separator: str) -> dict[int, list[int]]:
    """Map each data line's index to its empty cells in otherwise numeric columns."""

    def split_line(line: str) -> list[str]:
        return [cell.strip(' "') for cell in line.split(separator)]

    def has_empty_cell(line: str) -> bool:
        closed = f"{separator}{line}{separator}"
        return any(separator + empty + separator in closed for empty in ("", " ", '""'))

    if not (
        incomplete_indices := [
            index for index, line in enumerate(lines) if line and has_empty_cell(line)
        ]
    ):
        return {}
    start = next(
        (i for i, line in enumerate(lines) if _is_first_data_row(split_line(line))), len(lines)
    )
    sample = map(split_line, lines[start :: max(1, (len(lines) - start) // _SAMPLE_ROW_COUNT)])
    numeric_columns = {
        column
        for cells in filter(_is_data_row, sample)
        for column, cell in enumerate(cells)
        if is_value(cell)
    }
    empty_cells = {}
    for index in (index for index in incomplete_indices if index >= start):
        cells = split_line(lines[index])
        empty = [
            column for column, cell in enumerate(cells) if not cell and column in numeric_columns
        ]
        if index == start:  # the top-left cell of a matrix with ids may be empty
            empty = [column for column in empty if column > min(numeric_columns)]
        if empty and _is_data_row(cells):
            empty_cells[index] = empty
    return empty_cells


def _is_data_row(cells: list[str]) -> bool:
    """Whether `cells` are numbers and gaps, optionally after an id."""
    non_empty_cells = [*filter(None, cells)]
    return any(map(is_value, non_empty_cells)) and all(map(is_value, non_empty_cells[1:]))


def _is_first_data_row(cells: list[str]) -> bool:
    """Distinguish data from a title, which starts with text and has few numeric cells."""
    value_count, first = sum(map(is_value, cells)), next(filter(None, cells), "")
    return (
        _is_data_row(cells)
        and value_count > 1
        and (is_number(first) or value_count > len(cells) / 2)
    )
