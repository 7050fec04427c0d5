"""Read prior region labels, either computed or from an earlier run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from aml.core.arrays import Floats, Ints
from aml.core.errors import InputError
from aml.core.formatting import format_list
from aml.core.library import Sites
from aml.readers.id_matching import normalize_id
from aml.readers.tables.compositions import find_composition
from aml.readers.tables.headings import is_unit, parse_element_heading, strip_unit
from aml.readers.tables.map_axes import select_named_axes
from aml.readers.tables.sheet import Sheet, is_number
from aml.readers.tables.sites import find_coordinate_columns
from aml.readers.tables.table import (
    ID_HEADING,
    LABEL_HEADING,
    Table,
    iter_tables,
    read_table_sheet,
    validate_row_widths,
)

UNKNOWN_REGION = -1
_MISSING_LABEL = re.compile(r"|unknown|none|null|nan|<na>|#?n/?a|[-–—?]+|-1")
_CONFIDENCE_HEADING = re.compile(r"confidence|probability", re.IGNORECASE)
_MAX_TITLE_LINES = 12  # above the headings


@dataclass(frozen=True, eq=False)
class Prior:
    """Expected regions: a label for each site, or for each row of `compositions`.

    `elements` names the columns of `compositions`, by default as the library's. `confidence` is
    from 0 to 1 for each label.
    """

    labels: ArrayLike | Sequence[Any]
    compositions: ArrayLike | None = None
    elements: Sequence[str] = ()
    confidence: ArrayLike | None = None


def encode_regions(labels: Sequence[Any]) -> Ints:
    """Number labels from 0 in order of appearance, or `UNKNOWN_REGION`. Ignores case and `.0`."""
    numbers: dict[str, int] = {}
    return np.array(
        [
            UNKNOWN_REGION
            if _MISSING_LABEL.fullmatch(key)
            else numbers.setdefault(key, len(numbers))
            for key in map(_normalise_label, labels)
        ],
        dtype=np.int64,
    )


def _normalise_label(label: Any) -> str:
    text = " ".join(str(label).casefold().split()).rstrip(".")
    try:
        return f"{float(text.replace(',', '.').replace('−', '-')):.15g}"
    except ValueError:
        return text


def read_prior(path: str | Path, sites: Sites) -> Prior:
    """Match rows to sites by composition if present, else by x and y, by id, or by order."""
    sheet = read_table_sheet(path, sites.names)
    tables = [table for table in iter_tables(sheet, _MAX_TITLE_LINES) if len(table.names) > 1]
    headed_tables = [table for table in tables if _has_known_heading(table, sites)]
    if headed_tables:
        table = validate_row_widths(headed_tables[0])
        body = [row for row in table.rows if not all(map(is_unit, row[1]))]
        return _build_prior_from_table(replace(table, rows=body), sites)
    rows = [cells for _, cells in sheet.iter_rows(0) if len(cells) > 1 or _may_be_id(cells[0])]
    first_cell_keys = [normalize_id(cells[0]) for cells in rows]
    # Mostly distinct cells are ids, not the first words of labels.
    has_ids = len(set(first_cell_keys)) > len(first_cell_keys) / 2
    if sheet.width == 1 or (sheet.separator is None and not has_ids):
        return Prior(_read_label_lines(sheet, len(sites)))
    labels_have_spaces = sheet.separator is None and not any(
        is_number(cell) for cell in rows[-1][1:-1]
    )
    if (sheet.width > 2 and not labels_have_spaces) or not has_ids:
        raise InputError(
            f"{sheet.name} needs a heading row for its {sheet.width} columns, such as "
            f"{', '.join(sites.elements)}, phase."
        )
    ids, labels = [cells[0] for cells in rows], [" ".join(cells[1:]) for cells in rows]
    return _build_prior_from_ids(ids, labels, np.ones(len(rows)), sites, sheet.name)


def _may_be_id(text: str) -> bool:
    return " " not in text and any(map(str.isdigit, text))


def _has_known_heading(table: Table, sites: Sites) -> bool:
    """Whether a heading is a known column name that does not recur in its column."""
    axes = {name.casefold() for name in sites.elements}
    return any(
        (
            LABEL_HEADING.fullmatch(name)
            or ID_HEADING.fullmatch(name)
            or element_heading
            or name.casefold() in axes
        )
        and name
        and name not in map(strip_unit, table.get_texts(column)[:_MAX_TITLE_LINES])
        and table.headings[column] not in table.get_texts(column)
        and (not element_heading or column in table.find_numeric_columns())
        for column, (name, element_heading) in enumerate(
            zip(table.names, table.element_headings, strict=True)
        )
    ) and not any(map(_may_be_id, set(table.headings[:1]) - set(sites.elements)))


def _read_label_lines(sheet: Sheet, site_count: int) -> list[str]:
    """Read one label per line. Empty lines are unknown labels if that gives `site_count` labels."""
    texts = {index: " ".join(filter(None, cells)) for index, cells in sheet.iter_rows(0)}
    values = list(texts.values())
    is_numeric = sum(map(is_number, values)) > len(values) / 2
    for index, text in list(texts.items())[:_MAX_TITLE_LINES]:
        if is_number(text) or _MISSING_LABEL.fullmatch(text.casefold()) or values.count(text) > 1:
            break
        if is_numeric or len(texts) > site_count or LABEL_HEADING.fullmatch(strip_unit(text)):
            del texts[index]
    while is_numeric and len(texts) > site_count and not is_number(texts[max(texts)]):
        del texts[max(texts)]  # a footer line
    if len(texts) == site_count:
        return list(texts.values())
    top = max((i + 1 for i, _ in sheet.iter_rows(0) if i < min(texts, default=0)), default=0)
    lines = range(top, len(sheet.lines))
    if len(lines) != site_count:
        raise _make_count_error(sheet.name, len(texts), site_count)
    return [texts.get(index, "") for index in lines]


def _make_count_error(name: str, label_count: int, site_count: int) -> InputError:
    return InputError(
        f"{name} has {label_count} labels, but there are {site_count} sites. Give each site a "
        "line, with `unknown` where it has no label, or add columns of ids or of compositions."
    )


def _build_prior_from_table(table: Table, sites: Sites) -> Prior:
    name, xy_columns, ids = (
        table.sheet.name,
        find_coordinate_columns(table),
        table.find_id_columns(),
    )
    confidence_columns = table.find_columns(_CONFIDENCE_HEADING)[:1]
    reserved_columns = (*ids, *xy_columns, *confidence_columns, *table.find_columns(LABEL_HEADING))
    free_columns = [column for column in range(len(table.names)) if column not in reserved_columns]
    composition_columns, elements, compositions = _read_compositions(
        table, sites, free_columns, xy_columns
    )
    labels = table.get_texts(
        _find_label_column(table, [c for c in free_columns if c not in composition_columns])
    )
    for column in table.find_columns(LABEL_HEADING):  # phase_map.csv marks unknown sites by name
        named = zip(labels, table.get_texts(column), strict=True)
        labels = ["" if _normalise_label(word) == "unknown" else label for label, word in named]
    confidence = (
        _read_confidence(table, confidence_columns[0], labels)
        if confidence_columns
        else np.ones(len(labels))
    )
    if elements:
        return Prior(labels, compositions, elements, confidence)
    if xy_columns and sites.coordinates is not None:
        return Prior(labels, table.get_numbers(xy_columns), ("x", "y"), confidence)
    if ids:
        column = ids[0]
        is_row = table.names[column].lower() == "site"
        return _build_prior_from_ids(
            table.get_texts(column), labels, confidence, sites, name, is_row
        )
    if xy_columns:
        raise InputError(f"{name} locates labels by x and y, but the library has no coordinates.")
    if len(labels) != len(sites):
        raise _make_count_error(name, len(labels), len(sites))
    return Prior(labels, confidence=confidence)


def _read_compositions(
    table: Table, sites: Sites, free_columns: list[int], xy_columns: list[int]
) -> tuple[list[int], tuple[str, ...], Floats | None]:
    """Read the columns that are the library's axes, or else the table's composition."""
    titles = {table.get_title(column).casefold() for column in range(len(table.names))}
    titles |= {"x", "y"} if xy_columns else set()
    is_chemical = sites.is_mixture and all(map(parse_element_heading, sites.elements))
    if not is_chemical and titles >= {name.casefold() for name in sites.elements}:
        axes = select_named_axes(table, sites.elements, free_columns, xy_columns)
        return axes.columns, sites.elements, axes.values
    fraction_columns = [
        c for c in free_columns if table.element_headings[c] or table.get_title(c) in sites.elements
    ]
    composition = (
        find_composition(table, fraction_columns, bool(xy_columns), sites.elements)
        if fraction_columns
        else None
    )
    if composition is None:
        return [], (), None
    return fraction_columns, tuple(map(table.get_title, composition.columns)), composition.values


def _find_label_column(table: Table, unused_columns: list[int]) -> int:
    columns = table.find_columns(LABEL_HEADING) or unused_columns
    if len(columns) > 1:  # prefer region numbers to their display names
        columns = [c for c in columns if not table.names[c].lower().endswith("name")] or columns
    if len(columns) != 1:
        names = format_list([table.headings[column] for column in columns], 12)
        problem = (
            f"has several possible label columns: {names}" if columns else "has no label column"
        )
        raise InputError(
            f"{table.sheet.name} {problem}. Give exactly one column the heading `phase`."
        )
    return columns[0]


def _read_confidence(table: Table, column: int, labels: list[str]) -> Floats:
    values = np.where(encode_regions(labels) == UNKNOWN_REGION, 0.0, table.values[:, column])
    for row in np.flatnonzero(np.isnan(values))[:1]:
        raise table.sheet.make_number_error(table.rows[row][0], table.get_texts(column)[row])
    in_per_cent = "%" in table.headings[column] or np.median(values[values > 0].tolist() or 0) > 1
    return values / 100 if in_per_cent else values


def _build_prior_from_ids(
    ids: list[str],
    labels: list[str],
    confidence: Floats,
    sites: Sites,
    name: str,
    is_row: bool = False,
) -> Prior:
    """`ids` may be a subset or a superset of the sites' ids, but not a partial overlap."""
    rows: dict[str, int] = {}
    for row, key in enumerate(map(normalize_id, ids)):
        if _normalise_label(labels[rows.setdefault(key, row)]) != _normalise_label(labels[row]):
            raise InputError(f"{name} gives the site {ids[row]!r} two different labels.")
    keys = list(map(normalize_id, sites.names))
    if sites.ids is None and "0" not in rows and all(map(str.isdigit, rows)):
        if str(len(sites)) in rows:
            keys = [str(site + 1) for site in range(len(sites))]
        elif not is_row:
            raise InputError(
                f"{name} has site numbers that may start from 0 or from 1. Use the heading "
                "`site` with 0-based indices, or give compositions."
            )
    elif is_row and rows.keys().isdisjoint(keys):
        keys = [str(site) for site in range(len(sites))]
    site_keys = set(keys)
    unknown_ids = [ids[row] for key, row in rows.items() if key not in site_keys]
    if unknown_ids and (sites.ids is None or not site_keys <= rows.keys()):
        raise InputError(
            f"{name} has the ids {format_list(unknown_ids)}, which this library lacks. If it "
            "describes another library, add composition columns."
        )
    row_indices = [rows.get(key) for key in keys]
    return Prior(
        [None if row is None else labels[row] for row in row_indices],
        confidence=[0.0 if row is None else confidence[row] for row in row_indices],
    )
