"""Tables with named columns and one row per site."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from aml.core import limits
from aml.core.arrays import Floats
from aml.core.errors import InputError
from aml.readers.tables.headings import (
    ElementHeading,
    is_unit,
    parse_basis,
    parse_element_heading,
    strip_unit,
)
from aml.readers.tables.number_parsing import parse_cells
from aml.readers.tables.sheet import (
    Sheet,
    drop_footer_rows,
    find_separator,
    find_sheet,
    is_number,
    read_lines,
    split_cells,
)

ID_HEADING = re.compile(
    r"|#|unnamed: 0|spectrum (?:label|name)|"
    r"(?:site|sample|spot|point|pad|position|pos|scan|file|index|idx|row)?[ _-]*"
    r"(?:id|name|no\.?|nr\.?|number|num|#)?",
    re.IGNORECASE,
)
LABEL_HEADING = re.compile(
    r"(?:phase|region|class|label|cluster)s?(?:[ _]?(?:label|name|id))?", re.IGNORECASE
)
_COUNTER_HEADINGS = ("", "unnamed: 0", "site")
_MAX_TABLE_BYTES = 200 * 2**20  # 2 kB for each site of the largest library
_UNCERTAINTY_MARKER = re.compile(r"±|\+/?-|\d\(\d")
_UNCERTAINTY_TEMPLATE = (
    r"(?:(?<=\d) ?%?[ \xa0]*(?:±|\+/?-)[ \xa0]*(?:\d+(?:{point}\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
    r"|({point}\d+)\(\d{{1,3}}\))"
)


@dataclass(frozen=True)
class Table:
    """A sheet's data rows and their headings, which are at the line index `heading_index`."""

    sheet: Sheet
    heading_index: int
    headings: list[str]
    rows: list[tuple[int, list[str]]]
    units: list[str]  # from a row under the headings

    @cached_property
    def names(self) -> list[str]:
        """The headings without their units."""
        return [strip_unit(heading) for heading in self.headings]

    @cached_property
    def element_headings(self) -> list[ElementHeading | None]:
        """Each column's element, or None. A unit row, a title or a footer may give the basis."""
        parsed = [
            parse_element_heading(f"{heading} ({unit})" if unit.strip("-") else heading)
            for heading, unit in zip(self.headings, self.units, strict=True)
        ]
        if any(
            element_heading and element_heading.element in self.names for element_heading in parsed
        ):
            parsed = [  # beside `Fe`, `c` is a cell edge and `n` an index
                element_heading._replace(is_unambiguous=False)
                if element_heading and re.fullmatch("[a-z]", heading)
                else element_heading
                for heading, element_heading in zip(self.headings, parsed, strict=True)
            ]
        footer_indices = range(self.rows[-1][0] + 1, len(self.sheet.lines))
        for index in chain(range(self.heading_index - 1, -1, -1), footer_indices):
            line, separator = self.sheet.lines[index].lstrip("#!"), self.sheet.separator
            cells = split_cells(line, separator) if separator else [line]
            bases = [parse_basis(cell) for cell in cells]
            if any(bases):
                basis = next(filter(None, bases))
                # A merged cell heads those to its right.
                for column, element_heading in enumerate(parsed):
                    basis = next(filter(None, bases[column + self.sheet.margin :][:1]), basis)
                    if (
                        element_heading
                        and element_heading.is_unambiguous
                        and not element_heading.basis
                    ):
                        parsed[column] = element_heading._replace(basis=basis)
                break
        return parsed

    @cached_property
    def values(self) -> Floats:
        """Every cell as a number, or NaN. Ids are parsed separately: they may resemble numbers."""
        values = np.empty((len(self.rows), len(self.names)))
        ids = self.find_columns(ID_HEADING)
        for columns in (ids, [column for column in range(len(self.names)) if column not in ids]):
            cells = [row[column] for _, row in self.rows for column in columns]
            parsed = parse_cells(cells, self.sheet.separator)
            values[:, columns] = parsed.reshape(len(self.rows), len(columns))
        return np.where(np.isfinite(values), values, np.nan)

    def get_title(self, column: int) -> str:
        """The column's element, or else its name."""
        element_heading = self.element_headings[column]
        return (
            element_heading.element
            if element_heading
            else self.names[column] or self.headings[column]
        )

    def has_variation(self, columns: list[int]) -> bool:
        return bool(np.ptp(np.nan_to_num(self.values[:, columns]), axis=0).any())

    def get_texts(self, column: int) -> list[str]:
        return [cells[column] for _, cells in self.rows]

    def get_numbers(self, columns: list[int]) -> Floats:
        """Return the values of `columns`. A non-numeric cell is an error."""
        values = self.values[:, columns]
        for row, index in np.argwhere(np.isnan(values))[:1]:
            line, cells = self.rows[row]
            raise self.sheet.make_number_error(line, cells[columns[index]])
        return values

    def find_columns(self, pattern: re.Pattern[str]) -> list[int]:
        return [column for column, name in enumerate(self.names) if pattern.fullmatch(name)]

    def find_id_columns(self) -> list[int]:
        """Columns headed as ids. Row counters, such as `site` in aml's outputs, come last."""
        return sorted(
            self.find_columns(ID_HEADING), key=lambda c: self.names[c].lower() in _COUNTER_HEADINGS
        )

    def find_numeric_columns(self) -> list[int]:
        """Columns that are mostly numbers, so that an invalid cell is reported, not skipped."""
        return np.flatnonzero(np.isfinite(self.values).mean(axis=0) >= 0.5).tolist()


def read_table_sheet(path: str | Path, site_ids: Sequence[str] = ()) -> Sheet:
    """`site_ids`, where they are known, distinguish an id such as `#S3` from a comment."""
    lines = _strip_uncertainties(read_lines(Path(path), _MAX_TABLE_BYTES))
    sheet = find_sheet(Path(path).name, lines, find_separator(lines), site_ids)
    limits.check_limit(
        len(sheet.lines) - sheet.start, 2 * limits.MAX_SITES, f"lines in {sheet.name}"
    )
    return sheet


def _strip_uncertainties(lines: list[str]) -> list[str]:
    """Reduce `60 ± 1` and `60.2(4)` to their values."""
    if not any(map(_UNCERTAINTY_MARKER.search, lines)):
        return lines
    point_pattern, point_or_comma_pattern = (
        re.compile(_UNCERTAINTY_TEMPLATE.format(point=point)) for point in (r"\.", "[.,]")
    )
    if find_separator([point_pattern.sub(r"\1", line) for line in lines]) != ",":
        return [point_or_comma_pattern.sub(r"\1", line) for line in lines]
    # Between commas, only a quoted cell can have a decimal comma.
    return [
        '"'.join(
            (point_or_comma_pattern if n % 2 else point_pattern).sub(r"\1", part)
            for n, part in enumerate(parts)
        )
        for parts in (line.split('"') for line in lines)
    ]


def read_table(path: str | Path) -> Table:
    sheet = read_table_sheet(path)
    for table in iter_tables(sheet):
        return validate_row_widths(table)
    raise InputError(
        f"{sheet.name} needs a heading row for its {sheet.width} columns, such as Fe, Ga, Pd, "
        f"above line {sheet.start + 1}."
    )


def iter_tables(sheet: Sheet, lookahead_lines: int = 0) -> Iterator[Table]:
    """Yield a table for each candidate heading row, nearest to the data first.

    `lookahead_lines` extends the search downwards, for tables without numbers.
    """
    shifted_sheet = replace(sheet, start=min(sheet.start + lookahead_lines, len(sheet.lines)))
    for heading_index, headings in chain.from_iterable(
        variant.iter_heading_rows()
        for variant in (shifted_sheet, *shifted_sheet.get_wider_variants())
    ):
        non_empty_cells = [*filter(None, headings)]
        bases = [*filter(None, map(parse_basis, non_empty_cells))]
        # Two units, as in `mm,mm,Oe`, make a row of units.
        unit_count = sum(map(is_unit, non_empty_cells)) - len(bases)
        is_units = (
            all(map(is_unit, non_empty_cells)) or unit_count > 1 or len(set(bases)) < len(bases)
        )
        if is_units or any(is_number(strip_unit(cell)) for cell in headings):
            continue
        rows_below = list(sheet.iter_rows(heading_index + 1))
        units = [
            cells for i, cells in rows_below if i < sheet.start and not any(map(is_number, cells))
        ]
        rows = [
            (index, cells)
            for index, cells in rows_below
            if (lookahead_lines or index >= sheet.start or any(map(is_number, cells)))
            and cells != headings
        ]
        drop_footer_rows(rows, sheet.width)
        rows = [(index, _pad_cells(cells, len(headings))) for index, cells in rows]
        unit_row = next((c for c in units if not c[0] or any(map(is_unit, filter(None, c)))), [])
        if rows:
            yield Table(
                sheet,
                heading_index,
                headings,
                rows,
                _pad_cells(unit_row, len(headings))[: len(headings)],
            )


def _pad_cells(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))


def validate_row_widths(table: Table) -> Table:
    for index, cells in table.rows:
        if len(cells) > len(table.names):
            raise InputError(
                f"Line {index + 1} of {table.sheet.name} has {len(cells)} values, but there are "
                f"{len(table.names)} headings."
            )
    return table


def parse_labels(texts: list[str], source: str) -> NDArray[np.generic]:
    """Return integers, or else each label's first spelling, ignoring case and a final full stop."""
    if not all(texts):
        raise InputError(f"Row {texts.index('') + 1} of the labels in {source} is empty.")
    if all(re.fullmatch(r"-?\d{1,9}([.,]0*)?", text) for text in texts):
        return np.array([int(re.split("[.,]", text)[0]) for text in texts])
    spellings: dict[str, str] = {}
    keys = [" ".join(text.casefold().split()).rstrip(".") for text in texts]
    return np.array(list(map(spellings.setdefault, keys, texts, strict=False)))
