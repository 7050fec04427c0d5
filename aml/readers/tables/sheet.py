"""Detect a text or Excel table's separator, heading rows and data rows, and parse its numbers."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from aml.core import limits
from aml.core.arrays import Floats
from aml.core.errors import InputError
from aml.readers.id_matching import normalize_id
from aml.readers.tables.formula_escaping import unescape_formula
from aml.readers.tables.number_parsing import is_number as is_number
from aml.readers.tables.number_parsing import parse_cells, parse_lines
from aml.readers.text import check_file, read_text

_SEPARATORS = ("\t", ";", "|", ",", None)  # None is any run of spaces; earlier ones win a tie
_MALFORMED_NUMBER = re.compile(
    r"|nan|-?inf(inity)?|n/?a|#[a-z/0]+[!?]?|.*\d[.,]\d.*", re.IGNORECASE
)
GAP_WORD = re.compile(r"[-+]?(?i:nan|inf(?:inity)?)|NA|#?N/A")
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[\xa0\u202f](?=\d{3})")
_BLANK_CHARACTERS = ' \t,;|"'
_SUMMARY_LABEL = re.compile(
    r"((totals?|sum|mean|average|median|(max|min)(imum)?)\.?( value| reading)?|statistics"
    r"|(std?\.? ?|standard )dev(iation)?|sigma(?=:)|sigma mean|range|c\.o\.v|rsd"
    r"|number of readings)[.:]*( ?[(\[]%[)\]])?",
    re.IGNORECASE,
)
_FIRST_CELL = re.compile(r'[^\d\t,;|"][^\t,;|"]{0,40}?(?=[\t,;|"]| +[-\d]|$)|[#!*/]+')
_HASH_ID_START = re.compile(r'[ \t,;|"]*#[-+]?\w')
_COMMENT_PREFIXES = ("#", "!", "//", "/*", "*")
LAYOUT_SAMPLE_ROW_COUNT = 7  # enough for data rows to outnumber a few footer lines
_MAX_FOOTER_LINES = 500  # bounds the search for data rows above a longer footer
_MIN_NUMERIC_RUN_ROWS = 3  # fewer consecutive rows of numbers may be metadata
_TOKEN = re.compile(r'[^\s,;|"]+')
_FIRST_CELL_MAX_LENGTH = 200  # characters; a matrix's row can have a million
_ROW_SAMPLE_LENGTH = 2000  # characters; enough cells to score a separator
# Added to a separator's fraction of numeric cells. Commas and spaces also occur inside
# numbers and names, so any other separator, with 1, outranks them, and a comma wins a tie.
_SEPARATOR_BONUS = {",": 0.0, None: -0.01}


def is_value(cell: str) -> bool:
    """Whether `cell` is a number or a missing-value token such as `nan`."""
    return is_number(cell) or GAP_WORD.fullmatch(cell) is not None


def split_cells(line: str, separator: str | None) -> list[str]:
    """The cells of `line`, trimmed and unescaped, without trailing empty cells."""
    cells = _split_raw_cells(line, separator)
    return [unescape_formula(cell).strip() for cell in cells] if "'" in line else cells


def _split_raw_cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        if not line.isascii():
            line = unicodedata.normalize("NFKC", _THOUSANDS_SPACE.sub("", line))
        quoted = '"' in line and re.findall(r'"[^"]*"|\S+', line)
        return [cell.strip('"') for cell in quoted] if quoted else line.split()
    cells = line.split(separator)
    if '"' in line:
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    cells = [unicodedata.normalize("NFKC", cell).strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def drop_footer_rows(rows: list[tuple[int, list[str]]], width: int) -> None:
    while rows and len(rows[-1][1]) < width and not any(map(is_number, rows[-1][1])):
        rows.pop()


@dataclass(frozen=True)
class Sheet:
    """`lines[start]` is the first row of data: `width` cells after `margin` empty ones."""

    name: str
    lines: list[str]
    separator: str | None
    start: int
    margin: int
    width: int
    has_gaps: bool = False  # whether tokens such as `nan` are accepted
    comment_like_ids: frozenset[str] = frozenset()  # case-folded ids such as `#s3`

    def get_cells(self, index: int) -> list[str]:
        return split_cells(self.lines[index], self.separator)[self.margin :]

    def iter_rows(self, first: int | None = None) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's line index and cells, skipping empty rows, comments and summaries."""
        for index in range(self.start if first is None else first, len(self.lines)):
            is_empty = not self.lines[index].strip(_BLANK_CHARACTERS)
            if not is_empty and (cells := self.get_cells(index)) and not self.is_comment(cells):
                yield index, cells

    def is_comment(self, cells: list[str]) -> bool:
        """Whether `get_cells` are a comment or a summary, rather than a row of data."""
        return (
            _is_comment_or_summary(cells, self.width)
            and cells[0].casefold() not in self.comment_like_ids
        )

    def iter_heading_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the rows above the data that have `width` cells, nearest first."""
        for index in range(self.start - 1, -1, -1):
            line = self.lines[index]
            if self.separator is None:  # keep a unit with its name
                line = re.sub(r"\s+(?=[(\[]|(at|wt|mol)\.?%|%)", "", line)
            for text in (line.lstrip("#! ") if re.match(r"[#!]+ *\w", line) else line, line):
                cells = split_cells(text, self.separator)[self.margin :]
                full_width_rows = [
                    c for c in (cells, [*filter(None, cells)]) if len(c) == self.width
                ]
                if full_width_rows:
                    yield index, full_width_rows[0]
                    break

    def get_wider_variants(self) -> list[Sheet]:
        """Return a copy per wider row above the data, since a last column may be mostly empty."""
        widths = {len(self.get_cells(index)) for index in range(self.start) if self.separator}
        return [replace(self, width=width) for width in sorted(widths) if width > self.width]

    def parse_columns(self, columns: Sequence[int], first: int | None = None) -> Floats:
        """Parse `columns` of every data row. A ragged row or a non-numeric cell is an error."""
        first = self.start if first is None else first
        for lines in self._iter_normalised_lines(first):
            with suppress(ValueError):
                values = parse_lines(lines, self.separator, self.width, columns)
                has_comments = 0 not in columns and any(map(_starts_with_comment, lines))
                if lines and not has_comments and (self.has_gaps or np.isfinite(values).all()):
                    return values
        rows = list(self.iter_rows(first))
        drop_footer_rows(rows, self.width)
        for index, cells in rows:
            if len(cells) > self.width or len(cells) <= max(columns):
                raise InputError(
                    f"Line {index + 1} of {self.name} has {len(cells)} values, but the other rows "
                    f"have {self.width}."
                )
        return self.parse_rows([(index, [cells[c] for c in columns]) for index, cells in rows])

    def get_first_cells(self, first: int) -> list[str]:
        """The first cell of each row, without splitting the rest of a long line."""
        clipped = replace(self, lines=[line[:_FIRST_CELL_MAX_LENGTH] for line in self.lines])
        return [cells[0] for _, cells in clipped.iter_rows(first)]

    def _iter_normalised_lines(self, first: int) -> Iterator[list[str]]:
        """Yield the lines unchanged, then without trailing separators and decimal commas."""
        if self.margin:
            return
        yield [*filter(None, self.lines[first:])]
        lines = [*filter(None, (line.rstrip(" \t,;|") for line in self.lines[first:]))]
        if self.separator != "," and not any("." in line for line in lines):
            lines = [line.replace(",", ".") for line in lines]
        yield lines

    def parse_rows(self, rows: list[tuple[int, list[str]]]) -> Floats:
        """Parse `iter_rows` as numbers, with one decimal separator for all of them."""
        cells = [cell for _, row in rows for cell in row]
        values = parse_cells(cells, self.separator)
        for index in np.flatnonzero(~np.isfinite(values)):
            if not (self.has_gaps and GAP_WORD.fullmatch(cells[index])):
                raise self.make_number_error(rows[index // len(rows[0][1])][0], cells[index])
        return values.reshape(len(rows), len(rows[0][1]) if rows else 0)

    def make_number_error(self, index: int, cell: str) -> InputError:
        description = repr(cell[:30]) if cell else "an empty cell"
        return InputError(
            f"Line {index + 1} of {self.name} has {description} where a number should be."
        )


def _starts_with_comment(line: str) -> bool:
    first = _FIRST_CELL.match(line.lstrip(' "'))
    return first is not None and _is_comment_or_summary([first[0].strip()], 1)


def _is_comment_or_summary(cells: list[str], width: int) -> bool:
    """Whether `get_cells` are a comment or a summary. Ids such as #12 or *A1 start data rows."""
    is_id = len(cells) == width > 0 and (
        re.fullmatch(r"#\d+", cells[0])
        or (re.match(r"\*+\w", cells[0]) and sum(map(is_number, cells)) > 1)
    )
    if not cells or is_id or (len(cells) == width and cells[0].startswith(("#N/", "#DIV", "#VAL"))):
        return False
    return cells[0].startswith(_COMMENT_PREFIXES) or bool(_SUMMARY_LABEL.fullmatch(cells[0]))


def read_sheet(path: str | Path, max_bytes: int = limits.MAX_TABLE_FILE_BYTES) -> Sheet:
    lines = read_lines(Path(path), max_bytes)
    return find_sheet(Path(path).name, lines, find_separator(lines))


def read_lines(path: Path, max_bytes: int) -> list[str]:
    check_file(path, max_bytes)
    if not _sample_last_rows(lines := read_text(path).splitlines()):
        raise InputError(f"{path.name} is empty.")
    return lines


def _sample_last_rows(lines: list[str]) -> list[str]:
    """Return the last rows in reverse order, skipping a footer that would outnumber the data."""
    data_lines = (
        line
        for line in reversed(lines)
        if line.strip(_BLANK_CHARACTERS)
        and not line.startswith(("# ", "!"))
        and not (line[0].isalpha() and _starts_with_comment(line) and line is not lines[0])
    )
    last_lines = list(islice(data_lines, LAYOUT_SAMPLE_ROW_COUNT))
    if _find_numeric_run(last_lines) == 0:
        return last_lines
    last_lines += islice(data_lines, _MAX_FOOTER_LINES)
    footer_length = _find_numeric_run(last_lines) or 0
    first = footer_length if footer_length > LAYOUT_SAMPLE_ROW_COUNT // 2 else 0
    return last_lines[first : first + LAYOUT_SAMPLE_ROW_COUNT]


def _find_numeric_run(lines: list[str]) -> int | None:
    """Return the index of the first `_MIN_NUMERIC_RUN_ROWS` consecutive rows of numbers."""
    run_length = 0
    for index, line in enumerate(lines):
        tokens = _TOKEN.findall(line[:_FIRST_CELL_MAX_LENGTH])
        is_numeric = sum(map(is_number, tokens)) >= max(2, len(tokens) / 2)
        run_length = run_length + 1 if is_numeric else 0
        if run_length == _MIN_NUMERIC_RUN_ROWS:
            return index + 1 - run_length
    return None


def find_separator(lines: list[str]) -> str | None:
    sample = _sample_last_rows(lines)
    # Around a short table, titles and notes may outnumber the rows.
    numeric = [
        line for line in sample if len(re.findall(r"\d+", line[:_FIRST_CELL_MAX_LENGTH])) > 1
    ]
    sample = numeric if len(numeric) > 1 else sample
    return max(_SEPARATORS, key=lambda candidate: _score_separator(sample, candidate))


def find_sheet(
    name: str, lines: list[str], separator: str | None, site_ids: Sequence[str] = ()
) -> Sheet:
    """Find the first row of data and the table's width.

    A row that starts with `#` is data if its first cell is in `site_ids`, and a comment if the
    rest of that cell is. Otherwise the shape of the row decides.
    """
    rows = [split_cells(line, separator) for line in _sample_last_rows(lines)]
    shapes = Counter(_count_cells_and_numbers(row) for row in rows)
    width, typical_number_count = max(
        shapes, key=lambda shape: (shape[1] > 0, shapes[shape], shape)
    )
    margin = min((_count_leading_empty_cells(row) for row in rows if len(row) == width), default=0)
    sheet = Sheet(name, lines, separator, 0, margin, width - margin)
    if hash_ids := [*_find_hash_ids(sheet, [row[margin:] for row in rows if len(row) == width])]:
        site_keys = set(map(normalize_id, site_ids))
        hash_ids = [text for text in hash_ids if normalize_id(text[1:]) not in site_keys]
    comment_like_ids = frozenset(
        text.casefold() for text in (*site_ids, *hash_ids) if text.startswith(_COMMENT_PREFIXES)
    )
    sheet = replace(sheet, comment_like_ids=comment_like_ids)
    for start, line in enumerate(lines):
        cells = split_cells(line, separator)
        cell_count, number_count = _count_cells_and_numbers(cells)
        if (
            number_count
            and any(re.search(r"\d[.,]\d*[1-9]", cell) for cell in cells)
            and width - number_count == 1
        ):
            # A first row with one bad value is invalid data, not a title to skip.
            number_count += sum(
                not is_number(c) and bool(_MALFORMED_NUMBER.fullmatch(c)) for c in cells
            )
        if (
            cell_count == width
            and number_count >= typical_number_count
            and not sheet.is_comment(cells[margin:])
        ):
            return replace(sheet, start=start)
    raise InputError(f"{name} has no data rows.")


def _find_hash_ids(sheet: Sheet, sample_rows: list[list[str]]) -> Iterator[str]:
    """First cells such as `#S3` that start a row of numbers below the headings.

    `# S3` is always a comment, and so is any such cell in a column of decimal numbers.
    """
    first_cells = [row[0] for row in sample_rows if row]
    if any(is_number(cell) and not cell.lstrip("+-").isdigit() for cell in first_cells):
        return
    has_integer_ids = any(map(is_number, first_cells))
    indices = [i for i, line in enumerate(sheet.lines) if _HASH_ID_START.match(line)]
    if not indices:
        return
    full_rows = (row for row in sheet.iter_rows(0) if len(row[1]) >= sheet.width)
    top, top_cells = next(full_rows, (-1, []))
    heading_index = -1 if any(map(is_number, top_cells)) else top
    for index in indices:
        first, *values = sheet.get_cells(index) or [""]
        if index < heading_index or not any(map(is_number, values)):
            continue
        has_digit = re.fullmatch(r"#\S*\d\S*", first) is not None
        if _SUMMARY_LABEL.fullmatch(first[1:]) or (
            has_integer_ids and (not has_digit or is_number(first[1:]))
        ):
            continue
        is_full_row = len(values) + 1 == sheet.width
        if sheet.separator is None:  # spaces also separate the words of a comment
            if is_full_row and (has_digit or all(map(is_value, values))):
                yield first
        elif is_full_row or has_digit:
            yield first


def _count_cells_and_numbers(cells: list[str]) -> tuple[int, int]:
    return len(cells), sum(map(is_number, cells))


def _count_leading_empty_cells(cells: list[str]) -> int:
    return next((index for index, cell in enumerate(cells) if cell), 0)


def _score_separator(sample: list[str], separator: str | None) -> tuple[bool, float]:
    """Return whether `separator` splits the rows, and its score: mainly the numeric fraction."""
    if separator and not any(separator in line for line in sample):
        return False, 0.0
    if separator is None and all(re.search(r'[^\W\d],|,"?[^\W\d]|,"', line) for line in sample):
        return False, 0.0  # in `A1,phase 1` the comma is not a decimal separator
    rows = [[*filter(None, split_cells(line[:_ROW_SAMPLE_LENGTH], separator))] for line in sample]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if separator == ",":  # in `30,5 123,4` the middle cell is not a number
        rows = [[cell.replace(" ", "_") for cell in row] for row in rows]
    numeric_fractions = [
        sum(map(is_number, row)) / len(row) for row in rows if len(row) == width > 0
    ]
    return width > 1, _SEPARATOR_BONUS.get(separator, 1.0) + sum(numeric_fractions) / len(rows)
