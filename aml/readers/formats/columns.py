"""Read text columns: one scan, concatenated scans, or a pair of columns for each scan."""

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from aml.core import limits
from aml.core.arrays import Floats
from aml.core.axes import is_axis
from aml.core.errors import InputError
from aml.core.library import Pattern
from aml.readers.diagnostics import record_warning
from aml.readers.formats import header
from aml.readers.formats.ranges import Range
from aml.readers.formats.registry import register_format
from aml.readers.tables.masked_intensities import read_intensities
from aml.readers.tables.sheet import Sheet, is_number, is_value

_INTENSITY = re.compile(
    r"int|counts?|cps|psd|signal|detector|[iy]?obs|i(?![a-z]|_?0$)|y(?![a-z])", re.IGNORECASE
)
_COUNTING_TIME = re.compile(
    r"time[\s_]?(per|/)[\s_]?step|(count(ing)?|step|integration)[\s_]?time|exposure|dwell",
    re.IGNORECASE,
)
_NON_INTENSITY = re.compile(
    r"time|interval|esd|err|sigma|frame|index|monitor|temp|^i_?(0|zero)$|^(omega|theta|angle)",
    re.IGNORECASE,
)
_DRIVE = re.compile(r"(omega|ω|[ck]hi|phi|psi)(?![a-z])(?!\W*(2|two))", re.IGNORECASE)
# A comment with a number, or a `key: value` line, which may be as wide as a row by coincidence.
_METADATA_LINE = re.compile(r"\s*([#!].*\d|[^\W\d][^:=]*[:=])")
_MAX_UNLABELLED_COLUMNS = 8  # a wider table without headings is a matrix of patterns
_MIN_RANGE_POINTS = 5  # shorter runs are unsorted rows
_MAX_STEP_RATIO = 3.0  # of the largest step to the median step, within one range
_MAX_MONOTONIC_INTENSITY_POINTS = 10  # a longer monotonic column is an axis


@register_format(
    ".xy", ".xye", ".chi", ".csv", ".tsv", ".txt", ".dat", ".prn", ".asc", kind="columns"
)
def read_columns(path: Path) -> list[Range]:
    sheet = _drop_footer(read_intensities(path, limits.MAX_PATTERN_FILE_BYTES))
    limits.check_limit(len(sheet.lines), 3 * limits.MAX_PATTERN_POINTS, f"lines in {path.name}")
    header_lines = sheet.lines[: sheet.start]
    heading_index, names = _find_heading(sheet)
    axis_columns, intensity_columns = _find_axis_columns(names), _find_intensity_columns(names)
    if sheet.width < 2 or (
        sheet.width > _MAX_UNLABELLED_COLUMNS and not (axis_columns and intensity_columns)
    ):
        raise InputError(
            f"{path.name} has {sheet.width} columns, but a scan has an axis and an intensity."
        )
    wavelength, scan_axis = (
        header.find_declared_wavelength(header_lines),
        header.find_declared_scan_axis(header_lines),
    )
    heading = names[axis_columns[0]] if axis_columns else ""
    kind = "r" if path.suffix.lower() == ".gr" else header.parse_axis_label(heading)
    if kind in (None, "q", "2theta"):  # the unit may be on another header line
        declared = header.find_declared_kind(header_lines)
        specific_kinds = {"q": ("q_A", "q_nm"), "2theta": ("radians", "centidegrees")}.get(
            kind or "", ()
        )
        kind = declared if kind is None or declared in specific_kinds else kind
    if kind is None and heading.lower().startswith("angle") and (scan_axis or wavelength):
        kind = "2theta"
    if not axis_columns and names and (drive := _DRIVE.match(names[0])):
        scan_axis = drive[0]
    axis_scale = 1
    if header.is_coupled_omega_scan(scan_axis):
        if header.is_coupled_omega_scan(heading) or not header.parse_axis_label(heading):
            record_warning(
                f"The axis of {path.name} is ω ({scan_axis}), and 2θ is taken as twice that."
            )
            kind, axis_scale = "2theta", 2
        scan_axis = ""

    def build_pattern(axis: Floats, intensity: Floats) -> Pattern:
        return header.convert_to_standard_unit(
            Pattern(axis_scale * axis, intensity, None, wavelength), kind
        )

    pairs = [
        c
        for c in axis_columns
        if names[c] == heading and c + 1 < sheet.width and c + 1 not in axis_columns
    ]
    if len(pairs) > 1:
        return [
            Range(build_pattern(*values), name, scan_axis=scan_axis)
            for name, values in _read_column_pairs(sheet, pairs, heading_index)
        ]
    time_columns = [column for column, name in enumerate(names) if _COUNTING_TIME.match(name)][:1]
    selected_columns = _select_columns(sheet, names, axis_columns, intensity_columns)
    axis, intensity, *seconds = sheet.parse_columns(
        selected_columns + [c for c in time_columns if c not in selected_columns]
    ).T
    _check_length(sheet, len(axis))
    if len(axis) > 1 and np.ptp(axis) == 0:
        scan_axis = next((drive[0] for name in names if (drive := _DRIVE.match(name))), scan_axis)
    if header.describe_unsupported_axis(scan_axis):
        return [Range(Pattern(axis, intensity), scan_axis=scan_axis)]
    if not is_axis(axis) and is_axis(intensity) and len(axis) > _MAX_MONOTONIC_INTENSITY_POINTS:
        axis, intensity = intensity, axis
    return [
        Range(
            build_pattern(axis[rows], intensity[rows]),
            counting_time=seconds[0][rows] if seconds else None,
        )
        for rows in _split_ranges(axis, intensity)
    ]


def _drop_footer(sheet: Sheet) -> Sheet:
    """Remove the text after the last data row. A malformed data row stays, and is reported."""
    if not is_value(sheet.get_cells(sheet.start)[0]):
        return sheet
    for index in range(len(sheet.lines) - 1, sheet.start, -1):
        cells = sheet.get_cells(index)
        starts_with_value = bool(cells) and (not cells[0] or is_value(cells[0]))
        if starts_with_value and (len(cells) in (1, sheet.width) or is_value(cells[1] or "0")):
            return replace(sheet, lines=sheet.lines[: index + 1])
    return sheet


def _find_heading(sheet: Sheet) -> tuple[int, list[str]]:
    """Return the index and cells of the heading row. A row of units may follow it."""
    candidates = (
        (index, names)
        for index, names in sheet.iter_heading_rows()
        if has_scan_headings(names) or not _METADATA_LINE.match(sheet.lines[index])
    )
    nearest = [*islice(candidates, 2)]
    if not any(has_scan_headings(names) for _, names in nearest):
        nearest = [*islice(sheet.iter_heading_rows(), 2)]
    if not nearest:  # trailing columns may have a heading and no data
        wider = (
            heading for wide in sheet.get_wider_variants() for heading in wide.iter_heading_rows()
        )
        nearest = [(i, names[: sheet.width]) for i, names in wider if i == sheet.start - 1]
    scan_headings = ((i, names) for i, names in nearest if has_scan_headings(names))
    heading_index, names = next(scan_headings, nearest[0] if nearest else (0, []))
    if nearest and nearest[0][0] > heading_index and any(map(is_number, nearest[0][1])):
        raise InputError(f"Line {nearest[0][0] + 1} of {sheet.name} has a non-numeric value.")
    is_setting = len(names) == 2 and is_number(names[1])  # as in `R (mm): 240`
    return heading_index, [] if is_setting else names


def has_scan_headings(names: list[str]) -> bool:
    return bool(_find_axis_columns(names) and _find_intensity_columns(names))


def _find_axis_columns(names: list[str]) -> list[int]:
    """Return the columns with an axis heading, with 2θ and q before d or a plain `x`."""
    kinds = {
        column: kind or name.lower()
        for column, name in enumerate(names)
        if (kind := header.parse_axis_label(name)) or re.match(r"angle(?![a-z])|x$", name.lower())
    }
    return sorted(kinds, key=lambda column: kinds[column] in ("d_A", "d_nm", "r", "x"))


def _may_be_intensity(name: str) -> bool:
    return not (
        _NON_INTENSITY.search(name) or _COUNTING_TIME.match(name) or _find_axis_columns([name])
    )


def _find_intensity_columns(names: list[str]) -> list[int]:
    """Return the columns with an intensity heading. `y` is last: it may be a coordinate."""
    columns = (c for c, n in enumerate(names) if _INTENSITY.match(n) and _may_be_intensity(n))
    return sorted(columns, key=lambda column: names[column].lower() == "y")


def _select_columns(
    sheet: Sheet, names: list[str], axis_columns: list[int], intensity_columns: list[int]
) -> list[int]:
    """Return the axis and intensity columns: by heading, or the first two after a row index."""
    if axis_columns:
        later_columns = [
            c for c in range(axis_columns[0] + 1, len(names)) if _may_be_intensity(names[c])
        ]
        if intensity_columns or later_columns:
            return [axis_columns[0], (intensity_columns or later_columns)[0]]
    first_cells = [cells[0] for (_, cells), _ in zip(sheet.iter_rows(), range(3), strict=False)]
    first = int(sheet.width > 2 and first_cells in (["0", "1", "2"], ["1", "2", "3"]))
    return [first, next((column for column in intensity_columns if column > first), first + 1)]


def _read_column_pairs(
    sheet: Sheet, pairs: list[int], heading_index: int
) -> list[tuple[str | None, Floats]]:
    """Return each pair's name, from the line above the headings, and its two columns."""
    titles = dict(enumerate(sheet.get_cells(heading_index - 1))) if heading_index else {}
    names = [titles.get(column) or titles.get(column + 1) or None for column in pairs]
    if not all(names) or len(set(names)) < len(names):
        names = [None] * len(pairs)
    values = sheet.parse_columns([column + offset for column in pairs for offset in (0, 1)])
    return [
        (name, pair[~np.isnan(pair[:, 0])].T)
        for name, pair in zip(names, np.hsplit(values, len(pairs)), strict=True)
    ]


def _check_length(sheet: Sheet, point_count: int) -> None:
    """Check `point_count` against the count on the fourth line of a Fit2D file."""
    is_fit2d = sheet.name.lower().endswith(".chi") and sheet.start >= 4
    if (
        is_fit2d
        and (declared := re.match(r"\s*(\d+)", sheet.lines[3]))
        and int(declared[1]) > point_count
    ):
        raise InputError(
            f"{sheet.name} is cut short: it declares {declared[1]} points and holds {point_count}."
        )


def _split_ranges(axis: Floats, intensity: Floats) -> list[slice | np.ndarray]:
    """Return the row indices of each range. Unsorted or duplicate rows form one range."""
    if len(axis) < 2 or is_axis(axis) or not np.isfinite(axis).all():
        return [slice(None)]
    rows = np.column_stack([axis, np.where(np.isfinite(intensity), intensity, np.inf)])
    distinct = np.unique(rows, axis=0, return_index=True)[1]  # infinity equals itself, unlike NaN
    if is_axis(axis[np.sort(distinct)]):
        return [distinct]
    steps = np.diff(axis) * np.sign(np.median(np.diff(axis)))
    runs = np.split(np.arange(len(axis)), np.flatnonzero(steps <= 0) + 1)
    if all(
        len(run) >= _MIN_RANGE_POINTS
        and steps[run[:-1]].max() <= _MAX_STEP_RATIO * np.median(steps[run[:-1]])
        for run in runs
    ):
        return [*runs]
    if repeated := axis[distinct][1:][np.diff(axis[distinct]) == 0].tolist():
        raise InputError(
            f"it has two intensities at {repeated[0]:g}. Save each scan in its own file."
        )
    return [distinct]
