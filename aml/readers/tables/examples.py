"""Read the class labels that a user has assigned to a subset of the sites."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aml.core.errors import InputError
from aml.core.formatting import format_list
from aml.core.library import Sites
from aml.readers.id_matching import SiteIdMatcher, normalize_id
from aml.readers.tables.headings import strip_unit
from aml.readers.tables.prior import UNKNOWN_REGION, encode_regions
from aml.readers.tables.table import ID_HEADING, LABEL_HEADING, read_table_sheet

_ROW_HEADING = re.compile(r"row[ _-]*(no\.?|nr\.?|number|num|index|#)?", re.IGNORECASE)
# Low-priority id headings, lowest first.
_COUNTER_HEADINGS = ("", "unnamed: 0", "#", "name", "site")


class LabelledExamples(NamedTuple):
    examples: dict[int, str]  # site index to class label
    notes: list[str]  # whether ambiguous site values were read as ids or row numbers


class _Entry(NamedTuple):
    line: int
    site: str
    label: str


def read_examples(paths: str | Path | Sequence[str | Path], sites: Sites) -> LabelledExamples:
    """Read tables of sites and classes. Rows whose class is blank or `unknown` are skipped.

    Sites are ids. They are row numbers, from 0, under the heading `row`, or if none is an id.
    """
    result = LabelledExamples({}, [])
    for path in map(Path, [paths] if isinstance(paths, str | Path) else paths):
        entries, is_by_row = _read_entries(path, sites)
        rows = _resolve_site_indices(entries, sites, is_by_row, path.name, result.notes)
        for entry, row in zip(entries, rows, strict=True):
            existing_label = result.examples.setdefault(row, entry.label)
            if encode_regions([existing_label, entry.label]).any():
                raise InputError(
                    f"Line {entry.line} of {path.name} labels site {sites.names[row]} "
                    f"as {entry.label!r}, but its label is already {existing_label!r}."
                )
    return result


def _read_entries(path: Path, sites: Sites) -> tuple[list[_Entry], bool]:
    """Return the labelled lines, and whether the site column is headed as row numbers."""
    sheet, matcher = read_table_sheet(path, sites.names), SiteIdMatcher(sites)
    lines = [(index + 1, cells) for index, cells in sheet.iter_rows(0)]

    def may_be_site(text: str) -> bool:
        return matcher.find_exact_row(text) is not None or bool(re.fullmatch(r"\S*\d\S*", text))

    site_column, label_column, is_by_row = 0, None, False
    for index, (_, cells) in enumerate(lines):
        if len(cells) > 1 and matcher.find_exact_row(cells[0]) is not None:
            break
        if columns := _find_site_and_label_columns(
            [strip_unit(cell) for cell in cells], sheet.name
        ):
            site_column, label_column, is_by_row = (
                *columns,
                bool(_ROW_HEADING.fullmatch(strip_unit(cells[columns[0]]))),
            )
            lines = [line for line in lines[index + 1 :] if line[1] != cells]
            break
    entries = []
    for line, cells in lines:
        if label_column is None and len(cells) > 2 and sheet.separator and may_be_site(cells[0]):
            raise InputError(
                f"{sheet.name} has more than two columns, so it needs headings: `id` or `row` for "
                "the sites, and `phase` for the classes."
            )
        label_has_spaces = (
            sheet.separator is None
            and label_column in (None, sheet.width - 1, 1)
            and not site_column
        )
        label_start = 1 if label_column is None else label_column
        text = " ".join(
            cells[label_start:] if label_has_spaces else cells[label_start : label_start + 1]
        )
        entries.append(
            _Entry(line, "".join(cells[site_column : site_column + 1]), " ".join(text.split()))
        )
    numbers = encode_regions([entry.label for entry in entries]).tolist()
    classes = {n for n, entry in zip(numbers, entries, strict=True) if may_be_site(entry.site)}
    # A line that has neither a site nor one of the classes is a title, a heading or a note.
    is_strict = label_column is not None and sheet.separator is not None
    entries = [
        entry
        for entry, number in zip(entries, numbers, strict=True)
        if number != UNKNOWN_REGION and (is_strict or may_be_site(entry.site) or number in classes)
    ]
    if not entries:
        raise InputError(
            f"{sheet.name} gives no site a class. Each line needs a site id and a class, such "
            f"as `{sites.names[0]},bcc`."
        )
    return entries, is_by_row


def _find_site_and_label_columns(names: list[str], source: str) -> tuple[int, int] | None:
    """Return the site and label column indices, or None if `names` is not a heading row."""
    labels = [column for column, name in enumerate(names) if LABEL_HEADING.fullmatch(name)]
    ids = [
        c
        for c, name in enumerate(names)
        if ID_HEADING.fullmatch(name) or _ROW_HEADING.fullmatch(name)
    ]
    if not labels and len(names) == 2 and names[0] and 0 in ids:
        return 0, 1
    if not labels or not ids:
        return None
    if len(labels) > 1:
        raise InputError(
            f"{source} has several label columns: {format_list([names[c] for c in labels])}. "
            "Keep exactly one."
        )
    rank = {name: index for index, name in enumerate(_COUNTER_HEADINGS)}
    return max(ids, key=lambda c: rank.get(names[c].lower(), len(rank))), labels[0]


def _resolve_site_indices(
    entries: list[_Entry], sites: Sites, is_by_row: bool, source: str, notes: list[str]
) -> list[int]:
    matcher, row_by_number = SiteIdMatcher(sites), {str(row): row for row in range(len(sites))}
    by_id = [matcher.find_exact_row(entry.site) for entry in entries]
    by_row = [row_by_number.get(normalize_id(entry.site)) for entry in entries]
    is_by_row = is_by_row or sites.ids is None or (set(by_id) == {None} != set(by_row))
    rows = by_row if is_by_row else by_id
    if None in rows:
        entry = entries[rows.index(None)]
        hint = (
            f"the rows are 0 to {len(sites) - 1}"
            if is_by_row
            else f"the ids are {format_list(sites.names, 3)}. For indices, use the heading `row`"
        )
        raise InputError(f"Line {entry.line} of {source} has the site {entry.site!r}, but {hint}.")
    if is_by_row:
        notes.append(f"The sites in {source} are read as row numbers, counted from 0.")
    elif None not in by_row and by_row != by_id:
        notes.append(
            f"The sites in {source} are read as ids. For row numbers, head the column `row`."
        )
    return [row for row in rows if row is not None]
