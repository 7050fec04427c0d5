"""Read a matrix of patterns, whose axis is its first row or its first column."""

import re
from pathlib import Path

import numpy as np

from aml.core import limits
from aml.core.arrays import Floats
from aml.core.axes import check_axis, is_axis
from aml.core.errors import InputError
from aml.core.library import Pattern
from aml.readers.formats.header import (
    convert_to_standard_unit,
    find_declared_kind,
    find_declared_unit,
    find_declared_wavelength,
)
from aml.readers.scans import Scan
from aml.readers.tables.masked_intensities import read_intensities
from aml.readers.tables.sheet import Sheet, is_number, is_value

_MIN_AXIS_NUMERIC_FRACTION = 0.8  # of a row's cells; below 1, so that an invalid cell is reported
_SAMPLE_ROW_COUNT = 12  # a column without a number in this many rows is text


def read_matrix(path: str | Path, site_count: int | None) -> list[Scan]:
    """Read the scans, on one ascending axis. `site_count` is None if it is unknown."""
    sheet = read_intensities(path)
    limits.check_limit(
        (len(sheet.lines) - sheet.start) * sheet.width, limits.MAX_LIBRARY_VALUES, "values"
    )
    layouts, errors = list[_Layout](), []
    for read_layout in (_read_row_layout, _read_column_layout):
        try:
            layouts += filter(None, [read_layout(sheet)])
        except InputError as error:  # it matters only if the other layout fails too
            errors.append(error)
    matching_layouts = [layout for layout in layouts if len(layout[1]) == site_count]
    if errors and not matching_layouts:
        raise errors[0]
    if not layouts:
        raise InputError(
            f"Neither the first row nor the first column of {sheet.name} is an axis that only rises"
            " or only falls, with no value missing."
        )
    # A row or column that only counts 0, 1, 2, … is less likely to be the axis, as is a short one.
    axis, patterns, names = min(
        matching_layouts or sorted(layouts, key=lambda layout: -len(layout[0])),
        key=lambda layout: bool((np.diff(layout[0]) == 1).all()),
    )
    limits.check_limit(len(patterns), limits.MAX_SITES, f"patterns in {sheet.name}")
    wavelength = find_declared_wavelength(sheet.lines[: sheet.start])
    kind = find_declared_kind(sheet.lines[: sheet.start + 1])
    converted = convert_to_standard_unit(Pattern(check_axis(axis), axis, None, wavelength), kind)
    axis, unit = converted.axis, converted.unit
    order = slice(None, None, 1 if axis[0] < axis[-1] else -1)
    axis = axis[order]
    return [
        Scan(Pattern(axis, row[order], unit, wavelength), names[index] if names else None, None)
        for index, row in enumerate(patterns)
    ]


_Layout = tuple[Floats, Floats, list[str] | None]


def _read_row_layout(sheet: Sheet) -> _Layout | None:
    """If the first row starts with a word or nothing, the first column holds ids."""
    line, cells = sheet.start, sheet.get_cells(sheet.start)
    for heading_index, heading in sheet.iter_heading_rows():
        if sum(map(is_number, heading)) > _MIN_AXIS_NUMERIC_FRACTION * (sheet.width - 1):
            line, cells = heading_index, heading
        break
    # Non-integer values in the first column are intensities, regardless of the first cell.
    first_cells = [row[0] for (_, row), _ in zip(sheet.iter_rows(line + 1), range(3), strict=False)]
    has_decimals = any(is_number(cell) and re.search(r"[.,]\d*[1-9]", cell) for cell in first_cells)
    id_column_count = 0 if is_number(cells[0]) or has_decimals else 1
    if sum(map(is_number, cells)) < _MIN_AXIS_NUMERIC_FRACTION * (sheet.width - 1):
        return None
    if sheet.width < 3 + id_column_count:
        return None
    axis = sheet.parse_rows([(line, cells[id_column_count:])])[0]
    if not is_axis(axis) or line + 1 == len(sheet.lines):
        return None
    names = sheet.get_first_cells(line + 1) if id_column_count else None
    patterns = sheet.parse_columns(range(id_column_count, sheet.width), line + 1)
    return axis, patterns, names and names[: len(patterns)]


def _find_column_names(sheet: Sheet) -> list[str] | None:
    """Return the nearest heading row with distinct cells, which excludes a row of units.

    It may also name trailing empty columns, if the measurement was incomplete.
    """
    headings = [
        cells
        for variant in (sheet, *sheet.get_wider_variants())
        for _, cells in variant.iter_heading_rows()
    ]
    distinct = (cells for cells in headings if len(set(cells[1:])) == len(cells) - 1)
    return next(distinct, headings[0] if headings else None)


def _read_column_layout(sheet: Sheet) -> _Layout | None:
    """A heading may name another column as the axis. Text columns are skipped."""
    rows = [
        row
        for row, _ in zip(sheet.iter_rows(), range(_SAMPLE_ROW_COUNT), strict=False)
        if len(row[1]) == sheet.width
    ]
    heading = _find_column_names(sheet)
    has_axis_title = heading and find_declared_unit(heading[:1])
    if rows and not rows[0][1][0] and not has_axis_title:  # an empty cell before numeric ids
        heading = rows.pop(0)[1]
    columns = [c for c in range(sheet.width) if any(is_value(cells[c]) for _, cells in rows)]
    columns.sort(key=lambda column: not (heading and find_declared_unit([heading[column]])))
    if len(columns) < 2:
        return None
    axis_rows = [
        (line, [cells[columns[0]]]) for line, cells in rows if is_number(cells[columns[0]])
    ]
    if not is_axis(sheet.parse_rows(axis_rows)[:, 0]):
        return None
    values = sheet.parse_columns(sorted(columns), rows[0][0])
    axis = values[:, sorted(columns).index(columns[0])]
    patterns = np.delete(values, sorted(columns).index(columns[0]), axis=1).T
    return (
        (axis, patterns, heading and [heading[c] for c in columns[1:]]) if is_axis(axis) else None
    )
