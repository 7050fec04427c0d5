"""Read a table's columns as properties."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from aml.core.arrays import Floats
from aml.core.formatting import format_list
from aml.core.property_names import MAX_PROPERTIES, normalize_property_name
from aml.readers.tables.number_parsing import is_number
from aml.readers.tables.table import Table

MISSING_VALUE = re.compile(
    r"|[-–—?.]+|nan|none|null|tbd|n[./]?[adm]\.?|not \w+|#\S+|[-+]?inf(inity)?|[<>≤≥]\D*",
    re.IGNORECASE,
)
_APPROXIMATION_PREFIX = re.compile(r"[~≈]\s*|ca\.? ")
_BOUND_PREFIX = re.compile(r"([<>]=?|[≤≥])\s*")
_NUMBER_WITH_UNIT = re.compile(r"(.*\d)(?: +|(?=°))((?:[^\W\d]|°)\S*)")


def describe_excluded_columns(table: Table, columns: list[int], reason: str) -> list[str]:
    headings = [*filter(None, (table.headings[column] for column in columns))]
    return [f"Left out {format_list(headings, 12)}: {reason}."] if headings else []


def read_properties(table: Table, columns: list[int]) -> tuple[dict[str, Floats], list[str]]:
    """Return the numeric columns, with NaN for missing values, and notes on irregular cells."""
    stripped_table, units = _strip_annotations(table, columns)
    properties: dict[str, Floats] = {}
    empty_columns, text_columns, excess_columns, notes = [], [], [], []
    for column in columns:
        values, texts = stripped_table.values[:, column], table.get_texts(column)
        missing_texts = [texts[row] for row in np.flatnonzero(np.isnan(values))]
        invalid_texts = [text for text in missing_texts if not MISSING_VALUE.fullmatch(text)]
        if len(invalid_texts) > len(values) - len(missing_texts):
            text_columns.append(column)
        elif len(missing_texts) == len(values):
            empty_columns.append(column)
        elif len(properties) == MAX_PROPERTIES:
            excess_columns.append(column)
        else:
            name = (
                _format_property_name(table.headings[column], units[column])
                or f"column {column + 1}"
            )
            if normalize_property_name(name) in map(normalize_property_name, properties):
                name = f"{name} (column {column + 1})"
            properties[name] = values
            notes += _describe_irregular_cells(name, texts, values, invalid_texts)
    notes += describe_excluded_columns(
        table, text_columns, "not numbers"
    ) + describe_excluded_columns(table, empty_columns, "no values")
    return properties, notes + describe_excluded_columns(
        table, excess_columns, f"the limit is {MAX_PROPERTIES} properties"
    )


def _format_property_name(heading: str, unit: str) -> str:
    """Include `unit` in the name, so that values in different units are never merged."""
    unit = unit.strip("-()[] ")
    includes_unit = not unit or re.search(rf"(?<!\w){re.escape(unit)}[)\]]?$", heading)
    return " ".join((heading if includes_unit else f"{heading} ({unit})").split())


def _strip_annotations(table: Table, columns: list[int]) -> tuple[Table, list[str]]:
    """Reduce `<0.1`, `~3` and `12 Oe` to numbers. Only a column's commonest unit is accepted."""
    units = list(table.units)
    changes: dict[tuple[int, int], str] = {}
    for column in columns:
        missing_rows = np.flatnonzero(np.isnan(table.values[:, column])).tolist()
        cells = {
            row: _APPROXIMATION_PREFIX.sub("", _BOUND_PREFIX.sub("", table.rows[row][1][column]))
            for row in missing_rows
        }
        matches = {row: _NUMBER_WITH_UNIT.fullmatch(cell) for row, cell in cells.items()}
        unit_matches = {
            row: match for row, match in matches.items() if match and is_number(match[1])
        }
        for unit, count in Counter(match[2] for match in unit_matches.values()).most_common(1):
            if count > len(table.rows) - len(missing_rows):
                units[column] = unit
                cells |= {row: match[1] for row, match in unit_matches.items() if match[2] == unit}
        changes |= {(row, column): cell for row, cell in cells.items() if is_number(cell)}
    if not changes:
        return table, units
    rows = [(line, list(cells)) for line, cells in table.rows]
    for (row, column), cell in changes.items():
        rows[row][1][column] = cell
    return replace(table, rows=rows), units


def _describe_irregular_cells(
    name: str, texts: list[str], values: Floats, invalid_texts: list[str]
) -> list[str]:
    notes = []
    if invalid_texts:
        cells = format_list([repr(text[:30]) for text in dict.fromkeys(invalid_texts)], 3)
        notes.append(f"{name} has cells that are no number, and count as unknown: {cells}.")
    numeric_texts = (texts[row] for row in np.flatnonzero(np.isfinite(values)))
    if bounds := list(dict.fromkeys(filter(_BOUND_PREFIX.match, numeric_texts))):
        notes.append(
            f"{name} has limits, which count as the limit itself: {format_list(bounds, 3)}."
        )
    return notes
