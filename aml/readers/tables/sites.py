"""Read a composition table."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aml.core.arrays import Floats
from aml.core.errors import InputError
from aml.core.formatting import format_list
from aml.core.library import Sites
from aml.readers.id_matching import normalize_id
from aml.readers.tables.compositions import (
    is_required_for_total,
    is_substrate,
    select_element_columns,
)
from aml.readers.tables.headings import parse_element_heading
from aml.readers.tables.map_axes import find_xyz_composition, select_default_axes, select_named_axes
from aml.readers.tables.property_columns import describe_excluded_columns, read_properties
from aml.readers.tables.table import LABEL_HEADING, Table, parse_labels, read_table

_GRID_COLUMN = re.compile(r"col(umn)?", re.IGNORECASE)
_ELEMENT_COLUMN = re.compile(r"elements?|elt\.?", re.IGNORECASE)
_SAMPLE_ROW_COUNT = 20  # if all of these name an element, the table has one row per element
_POSITION_WORD = (
    r"(?:pos|position|stage|spot|point|sample|sam|motor|wafer|coord|coordinate|axis)\.?"
)
_COORDINATE = re.compile(
    rf"(?:{_POSITION_WORD}[ _-]?){{0,2}}([xy])(?:[ _-]?{_POSITION_WORD})?"
    r"(?:[ _/]+(?:in )?(?:mm|[uμ]m))?",
    re.IGNORECASE,
)


class SiteTable(NamedTuple):
    """A parsed site table. `notes` tell the user how it was read."""

    sites: Sites
    labels: NDArray[np.generic] | None
    properties: dict[str, Floats]
    notes: list[str]


def read_site_table(path: str | Path, over: Sequence[str] | None = None) -> SiteTable:
    """Read a table of sites. `over` names the columns to map over."""
    table = read_table(path)
    _check_one_row_per_site(table)
    grid_columns = table.find_columns(_GRID_COLUMN)  # then `row` is a grid index, not an id
    id_columns = [
        c for c in table.find_id_columns() if not (grid_columns and table.names[c].lower() == "row")
    ]
    label_columns = table.find_columns(LABEL_HEADING)
    xy_columns = find_coordinate_columns(table)
    free_columns = [
        c for c in range(len(table.names)) if c not in (*id_columns, *label_columns, *xy_columns)
    ]
    is_text = (
        0 in free_columns
        and 0 not in table.find_numeric_columns()
        and not table.element_headings[0]
    )
    id_column = _select_id_column(table, id_columns, [0] if is_text else [])
    free_columns = [column for column in free_columns if column != id_column]
    if over:
        axes = select_named_axes(
            table, over.split(",") if isinstance(over, str) else over, free_columns, xy_columns
        )
    elif xyz := find_xyz_composition(table, free_columns, xy_columns):
        axes, xy_columns = xyz, []
    else:
        axes = select_default_axes(table, free_columns, xy_columns)
    ids = None if id_column is None else tuple(table.get_texts(id_column))
    sites = Sites(
        axes.values, axes.names, ids, table.get_numbers(xy_columns) if xy_columns else None
    )
    label_texts = table.get_texts(label_columns[0]) if label_columns else []
    labels = parse_labels(label_texts, table.sheet.name) if any(label_texts) else None
    properties, notes = _read_site_properties(
        table, [c for c in free_columns if c not in axes.columns]
    )
    unused_columns = [
        c for c in (*id_columns, *label_columns[1:]) if c not in (id_column, *axes.columns)
    ]
    notes += describe_excluded_columns(
        table, unused_columns, "another column has the ids or the labels"
    )
    return SiteTable(sites, labels, properties, axes.notes + notes + _check_hash_ids(table))


def read_sites(
    path: str | Path, over: Sequence[str] | None = None
) -> tuple[Sites, NDArray[np.generic] | None]:
    """The sites of a composition table, and its labels if it has a column of them.

    `over` names the columns to map over, instead of the elements or x and y.
    """
    return read_site_table(path, over)[:2]


def _check_one_row_per_site(table: Table) -> None:
    """Raise if `table` has one row per element, as some EDS exports do."""
    if any(
        element_heading and element_heading.is_unambiguous and element_heading.element != "Y"
        for element_heading in table.element_headings
    ):
        return
    for column in {0, *table.find_columns(_ELEMENT_COLUMN)}:
        element_headings = map(parse_element_heading, table.get_texts(column)[:_SAMPLE_ROW_COUNT])
        elements = [
            element_heading.element if element_heading else None
            for element_heading in element_headings
        ]
        if len(set(elements)) > 1 and all(elements):
            raise InputError(
                f"{table.sheet.name} has a row for each element. Export or pivot it so that each "
                "site is a row, and each element a column."
            )


def _check_hash_ids(table: Table) -> list[str]:
    """Return a note if only some rows start with `#`. Refuse `#S3` beside `S3`."""
    first_cells = table.get_texts(0)
    hash_ids = [cell for cell in first_cells if cell.startswith("#") and cell != "#N/A"]
    if len(hash_ids) in (0, len(first_cells)):
        return []
    advice = "To comment a row out, put a space after the #."
    plain_keys = {normalize_id(cell) for cell in first_cells if not cell.startswith("#")}
    if duplicates := [cell for cell in hash_ids if normalize_id(cell[1:]) in plain_keys]:
        raise InputError(
            f"{table.sheet.name} has both {duplicates[0]!r} and {duplicates[0][1:]!r}, so the "
            f"first may be a comment or a site. {advice} To keep it, give it another id."
        )
    return [f"Rows that start with # are read as sites: {format_list(hash_ids)}. {advice}"]


def _read_site_properties(table: Table, columns: list[int]) -> tuple[dict[str, Floats], list[str]]:
    """Return the numeric columns, with NaN for missing values, and notes on all of `columns`."""
    substrate = [column for column in columns if is_substrate(table, column)]
    properties, warnings = read_properties(table, [c for c in columns if c not in substrate])
    notes = [f"Kept as properties: {format_list([*properties], 12)}."] if properties else []
    for name, values in properties.items():
        if missing_count := np.isnan(values).sum():
            notes.append(f"{name} has no number at {missing_count} of {len(values)} sites.")
    return properties, notes + describe_excluded_columns(
        table, substrate, "the substrate"
    ) + warnings


def find_coordinate_columns(table: Table) -> list[int]:
    """Return [x, y], or [] unless both exist. A `Y` that completes the composition is yttrium."""
    columns_by_axis: dict[str, list[int]] = {"x": [], "y": []}
    for column, name in enumerate(table.names):
        element_heading = table.element_headings[column]
        if (match := _COORDINATE.fullmatch(name)) and not (
            element_heading and element_heading.has_unit
        ):
            columns_by_axis[match[1].lower()].append(column)
    if not columns_by_axis["x"]:
        return []
    x = columns_by_axis["x"][0]
    is_yttrium = {
        column: _is_yttrium(table, column, columns_by_axis["y"]) for column in columns_by_axis["y"]
    }
    if not (candidates := [column for column in is_yttrium if not is_yttrium[column]]):
        return []
    y = min(candidates, key=lambda column: (table.names[column] == "Y", abs(column - x)))
    if is_yttrium[y] is None and table.headings[y] == "Y" and table.headings[x] != "X":
        raise InputError(
            f"In {table.sheet.name}, Y beside {table.headings[x]} may be yttrium or a coordinate, "
            "and the row totals fit both. Change its heading to `Y (at%)` or `y (mm)`."
        )
    return [x, y]


def _is_yttrium(table: Table, column: int, y_columns: list[int]) -> bool | None:
    """Whether the other elements need `column` to sum to 1 or 100. None if unclear."""
    element_headings = {
        c: element_heading
        for c, element_heading in enumerate(table.element_headings)
        if element_heading and element_heading.is_unambiguous
    }
    if column not in element_headings:
        return False
    others = [
        c
        for c, element_heading in element_headings.items()
        if c not in y_columns
        and element_heading.layer == element_headings[column].layer
        and not is_substrate(table, c)
    ]
    return is_required_for_total(table, column, select_element_columns(table, others))


def _select_id_column(
    table: Table, headed_columns: list[int], text_columns: list[int]
) -> int | None:
    """Return the first column with unique ids, trying `headed_columns` before `text_columns`."""
    columns = [*headed_columns, *text_columns]
    for column in columns:
        keys = [normalize_id(text) for text in table.get_texts(column)]
        if all(keys) and len(set(keys)) == len(keys):
            return column
    if not any(table.names[column] for column in headed_columns):
        return None
    seen = set()
    for line, cells in table.rows:
        text = cells[columns[0]]
        if not text or normalize_id(text) in seen:
            problem = f"repeats the id {text!r}" if text else "has no id"
            raise InputError(f"Line {line + 1} of {table.sheet.name} {problem}.")
        seen.add(normalize_id(text))
    return None
