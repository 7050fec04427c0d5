"""Read a table of labels."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from aml.core.errors import InputError
from aml.core.formatting import format_list
from aml.core.library import Sites
from aml.readers.id_matching import normalize_id
from aml.readers.tables.sheet import Sheet
from aml.readers.tables.table import LABEL_HEADING, iter_tables, parse_labels, read_table_sheet

_MAX_TITLE_LINES = 12  # above the headings of a table without numbers


def read_labels(path: str | Path, sites: Sites) -> NDArray[np.generic]:
    """Read one label per site, in site order or keyed by id. The heading is optional."""
    sheet = read_table_sheet(path, sites.names)
    if sheet.separator is None:  # a title with a number must not set the width of text rows
        widths = Counter(len(cells) for _, cells in sheet.iter_rows(0))
        sheet = replace(sheet, width=max(widths, key=widths.__getitem__, default=sheet.width))
    rows, label_column, id_column = _parse_with_headings(
        sheet, len(sites)
    ) or _parse_without_headings(sheet, sites)
    if len(rows) != len(sites):
        raise InputError(f"{sheet.name} has {len(rows)} labels, but there are {len(sites)} sites.")
    texts = [cells[label_column] if label_column < len(cells) else "" for cells in rows]
    if len(sites) > 2 and {normalize_id(text.strip(",;")) for text in texts} == {
        *map(normalize_id, sites.names)
    }:
        raise InputError(f"{sheet.name} has the sites' ids, but no labels.")
    if id_column is not None:
        by_id = {
            normalize_id(cells[id_column]): text for cells, text in zip(rows, texts, strict=True)
        }
        missing = [name for name in sites.names if normalize_id(name) not in by_id]
        is_one_based = sites.ids is None and set(by_id) == {str(n + 1) for n in range(len(sites))}
        if is_one_based:
            texts = [by_id[str(n + 1)] for n in range(len(sites))]
        elif not missing:
            texts = [by_id[normalize_id(name)] for name in sites.names]
        elif sites.ids is not None:
            raise InputError(f"{sheet.name} has no label for the sites {format_list(missing)}.")
    return parse_labels(texts, sheet.name)


def _parse_with_headings(
    sheet: Sheet, site_count: int
) -> tuple[list[list[str]], int, int | None] | None:
    """Return the rows and the label and id columns, if there is a heading such as `phase`."""
    tables = [
        table for table in iter_tables(sheet, _MAX_TITLE_LINES) if table.find_columns(LABEL_HEADING)
    ]
    if not tables or len(tables) > 2:  # many matches are label values, such as `Phase (A)`
        return None
    table = min(tables, key=lambda table: abs(len(table.rows) - site_count))
    rows = [cells for _, cells in table.rows]
    if sheet.separator is None and len(table.names) == 1:
        rows = [[" ".join(cells)] for cells in rows]
    return rows, table.find_columns(LABEL_HEADING)[-1], next(iter(table.find_id_columns()), None)


def _parse_without_headings(sheet: Sheet, sites: Sites) -> tuple[list[list[str]], int, int | None]:
    """The labels are last, and any ids first. Spaces are part of a label unless ids come first."""
    rows = [cells for _, cells in sheet.iter_rows()]
    width = sheet.width
    first_cell_keys = {normalize_id(cells[0]) for cells in rows}
    if sheet.separator is None and not first_cell_keys >= set(map(normalize_id, sites.names)):
        rows, width = [[" ".join(cells)] for _, cells in sheet.iter_rows(0)], 1
    while len(rows) > len(sites) and len(rows[-1]) < width:
        rows.pop()  # a footer line
    rows = rows[1:] if len(rows) == len(sites) + 1 else rows
    return rows, width - 1, 0 if width > 1 else None
