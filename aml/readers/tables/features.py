"""Read a table of features and a target, and report every excluded column and row."""

import re
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aml.core import limits
from aml.core.arrays import Bools, Floats, Ints
from aml.core.errors import InputError, Parameter
from aml.core.formatting import format_list
from aml.core.property_names import find_matching_properties, find_property, normalize_property_name
from aml.readers.tables.headings import strip_unit
from aml.readers.tables.property_columns import MISSING_VALUE, read_properties
from aml.readers.tables.sheet import GAP_WORD, Sheet, drop_footer_rows, is_number, is_value
from aml.readers.tables.table import (
    ID_HEADING,
    LABEL_HEADING,
    Table,
    iter_tables,
    parse_labels,
    read_table_sheet,
    validate_row_widths,
)

_MAX_CLASS_VALUES = 10  # an integer target with at most this many distinct values is categorical
_MAX_DROPPED_ROW_FRACTION = 0.2  # a column whose missing values drop more rows is excluded
_MISSING_CLASS = re.compile(rf"|[-–—?]+|{GAP_WORD.pattern}|(?i:n/a)")  # `none` can be a class
_METADATA_HEADING = re.compile(
    r"(?:operator|user|author|analyst|note|comment|remark|description|date|timestamp|path)s?"
    r"|\w+ by",
    re.IGNORECASE,
)


class Features(NamedTuple):
    """`rows` are 0-based data row indices. `left_out` maps each excluded column to the reason."""

    x: Floats
    y: NDArray[np.generic]
    has_classes: bool
    names: tuple[str, ...]
    target: str
    rows: Ints
    labels: dict[str, NDArray[np.generic]]  # each row's line in the file, and its id
    left_out: dict[str, str]
    notes: list[str]


def has_class_values(values: Floats, max_class_count: int = _MAX_CLASS_VALUES) -> bool:
    finite_values = values[np.isfinite(values)]
    return bool((finite_values % 1 == 0).all() and len(np.unique(finite_values)) <= max_class_count)


def is_class_column(column: Column) -> bool:
    """Whether `column` is categorical, for use when the target's kind is not specified."""
    if not column.has_numbers:
        return True
    has_words = any(not _MISSING_CLASS.fullmatch(text) for text in column.non_numeric_texts)
    return has_class_values(
        column.values, limits.MAX_PHASES if column.is_label or has_words else _MAX_CLASS_VALUES
    )


def _count_classes(column: Column) -> int:
    return len({text.casefold() for text in column.texts if not _MISSING_CLASS.fullmatch(text)})


@dataclass(frozen=True)
class FeatureTable:
    name: str
    lines: Ints
    columns: dict[str, Column]

    @classmethod
    def read(cls, path: str | Path, target: str | None = None) -> FeatureTable:
        lines, columns = read_columns(path, target)
        return cls(Path(path).name, lines, {column.name: column for column in columns})

    def find_default_target(self, *, numeric: bool = False) -> str | None:
        """Return a label column, or else the last column. Id and metadata columns are skipped."""
        columns = [
            column
            for column in self.columns.values()
            if not column.is_id
            and not _METADATA_HEADING.fullmatch(column.name)
            and (column.has_numbers or 0 < _count_classes(column) <= limits.MAX_PHASES)
        ]
        labels = [c for c in columns if c.is_label and not (numeric and is_class_column(c))]
        chosen = [*columns, *labels][-1] if columns else None
        if chosen is None or (numeric and not _is_quantity(chosen)):
            return None
        return chosen.name

    def extract_features(
        self, target: str | None = None, *, has_classes: bool | None = None, numeric: bool = False
    ) -> Features:
        """`numeric` requires a continuous target; class numbers then need `has_classes=False`."""
        target_column, notes = self._select_target(target, numeric or has_classes is False)
        is_empty = not any(target_column.texts)  # `_find_rows_with_target` reports this
        if numeric and has_classes is None and not (is_empty or _is_quantity(target_column)):
            alternative = t", or declare it numeric ({Parameter('target_kind')})"
            raise InputError(
                t"{target_column.name} holds classes, but the target must be numeric. Select "
                t"another target{alternative if target_column.has_numbers else ''}."
            )
        if has_classes is None:
            has_classes = is_class_column(target_column) and not numeric
        has_target = self._find_rows_with_target(target_column, has_classes)
        notes += self._describe_dropped_rows(
            ~has_target, f"{target_column.name} has no value there"
        )
        exclusion_reasons = {
            name: reason
            for name, column in self.columns.items()
            if column is not target_column and (reason := _get_exclusion_reason(column, has_target))
        }
        candidates = [
            c
            for c in self.columns.values()
            if c is not target_column and c.name not in exclusion_reasons
        ]
        is_complete, sparse_columns = _select_complete_rows(candidates, has_target)
        exclusion_reasons |= sparse_columns
        feature_columns = [column for column in candidates if column.name not in exclusion_reasons]
        if not feature_columns:
            raise InputError(
                f"{self.name} has no numeric feature column to predict {target_column.name} from. "
                + " ".join(format_excluded_columns(exclusion_reasons))
            )
        incomplete_names = [
            column.name for column in feature_columns if np.isnan(column.values[has_target]).any()
        ]
        notes += self._describe_dropped_rows(
            has_target & ~is_complete, f"there is no number for {format_list(incomplete_names)}"
        )
        notes += [warning for column in feature_columns for warning in column.warnings]
        rows = np.flatnonzero(is_complete)
        labels: dict[str, NDArray[np.generic]] = {"line": self.lines[rows]}
        if (ids := self._find_id_column(target_column)) is not None:
            labels["id"] = np.array(ids.texts)[rows]
        if has_classes:
            y = parse_labels([target_column.texts[row] for row in rows], self.name)
        else:
            y, notes = target_column.values[rows], [*notes, *target_column.warnings]
        x = np.column_stack([column.values[rows] for column in feature_columns])
        names = tuple(column.name for column in feature_columns)
        return Features(
            x, y, has_classes, names, target_column.name, rows, labels, exclusion_reasons, notes
        )

    def _select_target(self, target: str | None, numeric: bool) -> tuple[Column, list[str]]:
        names = format_list([*self.columns], 12)
        if target is not None:
            if not find_matching_properties(target, self.columns):
                raise InputError(f"{self.name} has no column {target!r}; it has {names}.")
            return self.columns[find_property(target, self.columns)], []
        if (default_name := self.find_default_target(numeric=numeric)) is None:
            raise InputError(
                t"Name the {'numeric ' if numeric else ''}column of {self.name} to predict, with"
                t" {Parameter('target')}. It has {names}."
            )
        column = self.columns[default_name]
        reason = "it holds labels" if column.is_label else "it is the last column of results"
        return column, [f"No target was named, so {default_name} was taken: {reason}."]

    def _find_rows_with_target(self, target: Column, has_classes: bool) -> Bools:
        """Return a mask of the rows with a target value. Text in a numeric target is an error."""
        if has_classes:
            has_target = np.array([not _MISSING_CLASS.fullmatch(text) for text in target.texts])
        else:
            has_target = np.isfinite(target.values)
            for row in np.flatnonzero(~has_target):
                if not MISSING_VALUE.fullmatch(text := target.texts[row]):
                    raise InputError(
                        f"Line {self.lines[row]} of {self.name} has {text[:30]!r} for the target,"
                        f" {target.name}, where a number should be."
                    )
        if not has_target.any():
            raise InputError(f"The target, {target.name}, has no values in {self.name}.")
        return has_target

    def _describe_dropped_rows(self, rows: Bools, reason: str) -> list[str]:
        lines = self.lines[rows].tolist()
        location = f"line{'s' if len(lines) > 1 else ''} {format_list(lines)}"
        return [f"Left out {location} of {self.name}: {reason}."] if lines else []

    def _find_id_column(self, target: Column) -> Column | None:
        """Return a column headed as ids, or else a first column of text. Numeric ids rank last."""
        first = next(iter(self.columns.values()))
        named = sorted((c for c in self.columns.values() if c.is_id), key=lambda c: c.has_numbers)
        columns = named if first.has_numbers else [*named, first]
        distinct = (c for c in columns if c is not target and len(set(c.texts)) == len(c.texts))
        return next(distinct, named[0] if named else None)


def format_excluded_columns(exclusion_reasons: dict[str, str]) -> list[str]:
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in exclusion_reasons.items():
        names_by_reason.setdefault(reason, []).append(name)
    return [
        f"Left out {format_list(names, 12)}: {reason}." for reason, names in names_by_reason.items()
    ]


def _is_quantity(column: Column) -> bool:
    return column.has_numbers and not (column.is_label and is_class_column(column))


def _get_exclusion_reason(column: Column, rows: Bools) -> str | None:
    values = column.values[rows & np.isfinite(column.values)]
    if column.is_id:
        return "headed as ids" + (", so rename it to use it" if column.has_numbers else "")
    if not column.has_numbers:
        return "not numbers" if any(column.texts) else "no values"
    if not _is_quantity(column):
        return "class numbers, which are not a quantity"
    return "the same in every row" if len(values) and not np.ptp(values) else None


def _select_complete_rows(columns: list[Column], rows: Bools) -> tuple[Bools, dict[str, str]]:
    """Return a mask of the complete rows, and the columns excluded for too many missing values."""
    row_count, sparse_columns = rows.sum(), {}
    missing_masks = {column.name: rows & np.isnan(column.values) for column in columns}
    for name in sorted(missing_masks, key=lambda name: missing_masks[name].sum()):
        if (rows & ~missing_masks[name]).sum() >= (1 - _MAX_DROPPED_ROW_FRACTION) * row_count:
            rows = rows & ~missing_masks[name]
        else:
            sparse_columns[name] = f"no number in {missing_masks[name].sum()} of {row_count} rows"
    return rows, sparse_columns


@dataclass(frozen=True, eq=False)
class Column:
    """`values` is NaN for non-numeric cells. `warnings` describe irregular cells."""

    name: str
    heading: str
    texts: list[str]
    values: Floats
    warnings: list[str]

    @property
    def has_numbers(self) -> bool:
        return bool(np.isfinite(self.values).any())

    @property
    def non_numeric_texts(self) -> list[str]:
        return [self.texts[row] for row in np.flatnonzero(np.isnan(self.values))]

    @property
    def is_label(self) -> bool:
        return LABEL_HEADING.fullmatch(strip_unit(self.heading)) is not None

    @property
    def is_id(self) -> bool:
        """A `position` column with a unit or non-integer values is a measurement, not an id."""
        is_measured = self.has_numbers and (
            strip_unit(self.heading) != self.heading or np.nan_to_num(self.values % 1).any()
        )
        return ID_HEADING.fullmatch(strip_unit(self.heading)) is not None and not is_measured


def read_columns(path: str | Path, known_name: str | None = None) -> tuple[Ints, list[Column]]:
    """Return each row's line number, and the columns. `known_name` identifies the heading row."""
    sheet = read_table_sheet(path)
    if len(list(islice(sheet.iter_rows(0), 2))) < 2:
        raise InputError(f"{sheet.name} has no data rows below its headings.")
    table = (
        next(iter_tables(sheet), None)
        or _find_table_with_numeric_headings(sheet, known_name)
        or next(iter_tables(sheet, lookahead_lines=1), None)  # every cell may carry a unit
    )
    if table is None:
        raise InputError(
            f"{sheet.name} needs a first row that names its {sheet.width} columns, with a "
            "non-numeric heading for the target."
        )
    columns: dict[str, Column] = {}
    for column_index in range(len(validate_row_widths(table).headings)):
        column = _build_column(table, column_index)
        if normalize_property_name(column.name) in columns:
            column = replace(column, name=f"{column.name} (column {column_index + 1})")
        columns[normalize_property_name(column.name)] = column
    return np.array([index + 1 for index, _ in table.rows]), list(columns.values())


def _build_column(table: Table, column_index: int) -> Column:
    heading, texts, values = (
        table.headings[column_index],
        table.get_texts(column_index),
        table.values[:, column_index],
    )
    name = heading or f"column {column_index + 1}"
    if not np.isnan(values).any() and not table.units[column_index]:
        return Column(name, heading, texts, values, [])
    rows = [(line, [cells[column_index]]) for line, cells in table.rows]
    single_column_table = replace(
        table, headings=[name], units=[table.units[column_index]], rows=rows
    )
    properties, warnings = read_properties(single_column_table, [0])
    if not properties:
        return Column(name, heading, texts, np.full(len(texts), np.nan), [])
    [(name, annotated_values)] = properties.items()
    # Prefer the full table's values: it has more evidence about the decimal separator.
    return Column(
        name, heading, texts, np.where(np.isnan(values), annotated_values, values), warnings
    )


def _find_table_with_numeric_headings(sheet: Sheet, known_name: str | None) -> Table | None:
    """Find a table with numeric headings, such as angles, and at least one text heading."""
    rows = list(sheet.iter_rows(0))
    drop_footer_rows(rows, sheet.width)
    for row_index, (heading_index, headings) in enumerate(rows[:-1]):
        if len(headings) < sheet.width or not any(map(is_number, headings)):
            continue
        data_rows = [
            (line, cells + [""] * (len(headings) - len(cells)))
            for line, cells in rows[row_index + 1 :]
        ]
        for column, heading in enumerate(headings):
            is_name = (
                LABEL_HEADING.fullmatch(strip_unit(heading))
                or ID_HEADING.fullmatch(strip_unit(heading))
                or find_matching_properties(known_name or "", [heading])
                or all(is_value(cells[column] or "nan") for _, cells in data_rows)
            )
            if heading and not is_value(heading) and is_name:
                return Table(sheet, heading_index, headings, data_rows, [""] * len(headings))
        break
    return None
