"""Read a property file from the scan directory: a table of sites, or one site's values."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aml.core.errors import InputError
from aml.core.formatting import format_list
from aml.core.library import Sites
from aml.readers.formats.columns import has_scan_headings
from aml.readers.id_matching import SiteIdMatcher
from aml.readers.positions import find_nearest_sites
from aml.readers.tables.number_parsing import is_number
from aml.readers.tables.property_columns import (
    MISSING_VALUE,
    describe_excluded_columns,
    read_properties,
)
from aml.readers.tables.sheet import Sheet, split_cells
from aml.readers.tables.sites import find_coordinate_columns
from aml.readers.tables.table import (
    ID_HEADING,
    LABEL_HEADING,
    Table,
    iter_tables,
    read_table_sheet,
    validate_row_widths,
)

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".prn", *WORKBOOK_SUFFIXES)
_COUNTER_HEADING = re.compile(r"|#|unnamed: 0|index|idx|row|no\.?|nr\.?|number|num", re.IGNORECASE)
_PROPERTY_HEADING = re.compile(
    r"property|quantity|parameter|measurement|variable|name|key", re.IGNORECASE
)
_VALUE_HEADING = re.compile(r"value|result", re.IGNORECASE)
_UNIT_HEADING = re.compile(r"units?", re.IGNORECASE)
_NUMERIC_PAIR = re.compile(
    r'"?([^\W\d][^:=,;\t"]*?)"?\s*[:=,;\t ]\s*"?([-+−<>~≈.]*\d[^"()]*?)"?[,;]*'
)
_TEXT_PAIR = re.compile(r"(.+?)\s*[:=,;\t]\s*(.*)")
_SCAN_SETTING = re.compile(r"\b(scan|step|anode|wave_?length|2.?theta|k.?alpha)", re.IGNORECASE)
_HEADING_LOOKAHEAD_LINES = 3  # the headings may be this far below the first number
_AXIS_STEP_TOLERANCE = 0.1  # relative; the rounding of an axis changes its steps by less


class PropertyFile(NamedTuple):
    """`values` is keyed by site index and property name. `notes` list what was skipped."""

    values: dict[int, dict[str, float]]
    notes: list[str]


class PropertyReader:
    def __init__(self, sites: Sites) -> None:
        self._sites, self._matcher = sites, SiteIdMatcher(sites)

    def match_file_name(self, path: Path) -> int | None:
        rows = self._matcher.find_candidate_rows(path.stem)
        return rows[0] if len(rows) == 1 else None

    def has_table_suffix(self, path: Path) -> bool:
        return path.suffix.lower() in _SUFFIXES

    def has_property_file_name(self, path: Path) -> bool:
        """Whether the file name alone identifies a property file."""
        return "propert" in path.stem.lower() or path.suffix.lower() in WORKBOOK_SUFFIXES

    def is_property_file(self, path: Path) -> bool:
        try:
            return self.read(path) is not None
        except InputError:
            return self.has_property_file_name(path)

    def read(self, path: Path) -> PropertyFile | None:
        """Return None if `path` is not a property file, such as a scan."""
        if not self.has_table_suffix(path):
            return None
        sheet, site = read_table_sheet(path, self._sites.names), self.match_file_name(path)
        tables = self._find_tables(sheet)
        for table in tables:
            if rows := self._match_rows(table, is_one_site=site is not None):
                return self._read_values(validate_row_widths(table), *rows)
        if site is not None and not any(has_scan_headings(table.headings) for table in tables):
            long_tables = [
                table
                for table in tables
                if table.find_columns(_PROPERTY_HEADING) and table.find_columns(_VALUE_HEADING)
            ]
            for table in filter(None, (*long_tables, _parse_key_value_lines(sheet), *tables)):
                if len((table := _pivot_properties(table, [])).rows) == 1:
                    result = self._read_values(
                        validate_row_widths(table), [site], find_coordinate_columns(table)
                    )
                    if result.values:
                        return result
        if site is None and _has_only_headings(sheet):
            return PropertyFile({}, [])
        if self.has_property_file_name(path):
            raise InputError(
                f"{path.name} needs headings, with a column of the sites' ids such as "
                f"{self._sites.names[0]}, or of their x and y; or else one row and a site's name."
            )
        return None

    def _find_tables(self, sheet: Sheet) -> list[Table]:
        """Return a table per candidate heading row, excluding rows such as `A1,n/a` or `,Oe`."""
        first_cells = (
            (i, sheet.get_cells(i)[:1])
            for i in range(min(sheet.start + _HEADING_LOOKAHEAD_LINES, len(sheet.lines)))
        )
        site_lines = (
            i for i, cells in first_cells if cells and self._match_site(cells[0]) is not None
        )
        first = next(site_lines, sheet.start)
        has_numbers = any(map(is_number, sheet.get_cells(sheet.start)))
        start = min(first, sheet.start) if has_numbers else first
        tables = [*iter_tables(replace(sheet, start=start))] or [
            *iter_tables(sheet, _HEADING_LOOKAHEAD_LINES)
        ]
        if (
            len(tables) > 1
            and not tables[0].headings[0]
            and tables[1].heading_index == tables[0].heading_index - 1
        ):
            above = tables[1]
            return (
                tables[1:]
                if above.find_columns(ID_HEADING) and not tables[0].find_columns(ID_HEADING)[1:]
                else tables
            )
        return tables

    def _match_rows(
        self, table: Table, is_one_site: bool
    ) -> tuple[list[int | None], list[int]] | None:
        """Return each row's site index and the key columns. A row counter is tried last."""
        ids, xy_columns = table.find_columns(ID_HEADING), find_coordinate_columns(table)
        counters = table.find_columns(_COUNTER_HEADING)
        is_scan = has_scan_headings([n for c, n in enumerate(table.names) if c not in xy_columns])
        named = [column for column in ids if column not in counters]
        named.sort(key=lambda column: table.names[column].lower() == "site")  # aml's row index
        keys = [[column] for column in named]
        if 0 not in named and not any(map(is_number, table.get_texts(0))):
            keys.append([0])
        keys += [xy_columns] if xy_columns else []
        keys += [] if is_one_site or xy_columns else [[column] for column in counters]
        for key in keys:
            rows = self._match_key_columns(table, key)
            matched_sites = [row for row in rows if row is not None]
            is_numeric = all(map(is_number, table.get_texts(key[0])))
            rest = [c for c in range(len(table.names)) if c not in (*ids, *xy_columns, *key)]
            # A scan's numbers may be ids or positions by chance, and it may name its site.
            is_coincidence = is_numeric and 2 * len(matched_sites) <= len(rows)
            is_scan_of_site = (
                is_one_site and is_scan and (is_numeric or len(set(matched_sites)) == 1)
            )
            has_axis = is_numeric and (is_one_site or is_scan) and _has_axis(table, rest)
            if matched_sites and rest and not (is_coincidence or is_scan_of_site or has_axis):
                return rows, [*ids, *xy_columns, *key]
        return None

    def _match_key_columns(self, table: Table, key: list[int]) -> list[int | None]:
        if len(key) == 1:
            return [self._match_site(text) for text in table.get_texts(key[0])]
        sites = self._sites
        if sites.coordinates is None and sites.elements != ("x", "y"):
            return []
        positions = sites.compositions if sites.coordinates is None else sites.coordinates
        return find_nearest_sites(table.values[:, key], positions)

    def _match_site(self, text: str) -> int | None:
        """Match `text` as a site id or as a scan's file name."""
        site = self._matcher.find_exact_row(text)
        is_file = site is None and re.search(r"\.[a-z]\w{1,4}$", text, re.IGNORECASE)
        return self.match_file_name(Path(text)) if is_file else site

    def _read_values(self, table: Table, rows: list[int | None], keys: list[int]) -> PropertyFile:
        unmatched_lines = [
            line + 1 for (line, _), row in zip(table.rows, rows, strict=True) if row is None
        ]
        table = _pivot_properties(table, keys)
        columns = [
            column
            for column in range(len(table.names))
            if column
            not in (*keys, *table.find_columns(ID_HEADING), *table.find_columns(LABEL_HEADING))
            and not (
                table.get_title(column) in self._sites.elements and self._is_axis(table, column)
            )
        ]
        properties, notes = read_properties(table, columns)
        notes += describe_excluded_columns(
            table, table.find_columns(LABEL_HEADING), "labels are no property"
        )
        values: dict[int, dict[str, float]] = {}
        repeats: Counter[tuple[int, str]] = Counter()
        for name, column in properties.items():
            for site, value in zip(rows, column.tolist(), strict=True):
                if site is not None and not np.isnan(value):
                    values.setdefault(site, {})[name] = value
                    repeats[site, name] += 1
        if unmatched_lines:
            notes.append(f"These lines are of no site of the run: {format_list(unmatched_lines)}.")
        if any(count > 1 for count in repeats.values()):
            notes.append("Some sites have several values of a property. The last one counts.")
        return PropertyFile(values, notes)

    def _is_axis(self, table: Table, column: int) -> bool:
        """`H (GPa)` is a property, even in a library with hydrogen."""
        element_heading = table.element_headings[column]
        return element_heading is None or element_heading.is_unambiguous


def _has_axis(table: Table, columns: list[int]) -> bool:
    """Whether the first of several `columns` is evenly spaced."""
    steps = np.diff(table.values[:, columns[0]]) if len(columns) > 1 else np.empty(0)
    return (
        len(steps) > 1
        and bool(steps[0])
        and np.allclose(steps, steps[0], rtol=_AXIS_STEP_TOLERANCE, atol=0)
    )


def _has_only_headings(sheet: Sheet) -> bool:
    """Whether `sheet` is a heading row to which no data has been appended yet."""
    if any(is_number(cell) for _, cells in sheet.iter_rows(0) for cell in cells):
        return False
    cells = split_cells(sheet.lines[-1], sheet.separator)
    return len(cells) > 1 and bool(ID_HEADING.fullmatch(cells[0]) or cells[0][:1].lower() == "x")


def _parse_key_value_lines(sheet: Sheet) -> Table | None:
    """Parse lines such as `Hc (Oe) = 12` as one row, unless they are a partial scan's header."""
    lines = [line.strip() for line in sheet.lines if line.strip() and line[0] not in "#!"]
    pairs = [pair.groups() for pair in map(_NUMERIC_PAIR.fullmatch, lines) if pair]
    others = [line for line in lines if not _NUMERIC_PAIR.fullmatch(line)]
    if (
        not pairs
        or any(MISSING_VALUE.fullmatch(name) for name, _ in pairs)
        or any(map(_SCAN_SETTING.search, lines))
        or any(re.match(r'"?[-+<>.]*\d', line) for line in others)
        or any(re.search(r"[;\t]|,.*,", value) for _, value in pairs)
    ):
        return None
    text_pairs = [(match[1], match[2]) for match in map(_TEXT_PAIR.fullmatch, others) if match]
    names, values = map(list, zip(*pairs, *text_pairs, strict=True))
    return Table(sheet, 0, names, [(0, values)], [""] * len(names))


def _pivot_properties(table: Table, keys: list[int]) -> Table:
    """Pivot a long table, with name and value columns, to one column per property.

    Without `keys`, all the rows are of one site, and become one row.
    """
    name_columns, value_columns = (
        [c for c in table.find_columns(_PROPERTY_HEADING) if c not in keys],
        table.find_columns(_VALUE_HEADING),
    )
    if not (name_columns and value_columns):
        return table
    units = (
        table.get_texts(unit[0])
        if (unit := table.find_columns(_UNIT_HEADING))
        else [""] * len(table.rows)
    )
    kinds = list(zip(table.get_texts(name_columns[0]), units, strict=True))
    distinct, cells = list(dict.fromkeys(kinds)), table.get_texts(value_columns[0])
    if keys:
        blank = [""] * len(table.names)  # preserves the column indices
        rows = [
            (line, [*blank, *(cell if row_kind == kind else "" for kind in distinct)])
            for (line, _), row_kind, cell in zip(table.rows, kinds, cells, strict=True)
        ]
    else:
        blank, rows = [], [(0, [*dict(zip(kinds, cells, strict=True)).values()])]
    names, units = map(list, zip(*distinct, strict=True))
    return replace(table, headings=blank + names, rows=rows, units=blank + units)
