"""Read a stack of patterns and its metadata from a NumPy, MATLAB or HDF5 file."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from aml.core import limits
from aml.core.arrays import Floats
from aml.core.axes import check_axis, is_axis
from aml.core.errors import InputError, Parameter
from aml.core.formatting import format_list
from aml.core.library import MIN_PATTERN_POINTS, Pattern
from aml.readers.formats.header import convert_to_standard_unit
from aml.readers.scans import Scan
from aml.readers.stacks.containers import (
    ArrayEntry,
    decode_array_text,
    open_arrays,
    read_npy_entry,
)
from aml.readers.stacks.units import find_wavelength, parse_axis_kind


def _compile_regex(regex: str) -> re.Pattern[str]:
    return re.compile(regex, re.IGNORECASE)


_AXIS_NAME = _compile_regex(
    r"(x?_?(2|two)_?th(eta)?|t?th(eta)?2?|q|angles?|d_?spacing|radial|binning|(x_?)?axis)([_ ].*)?"
)
_SIGNAL_NAME = _compile_regex(
    r"i|y|data|signal|counts?|.*(intensit|pattern|xrd|spectra|scans|diffract).*"
)
_AUXILIARY_NAME = _compile_regex(r".*(err|sigma|std|varian|mask|dark|background|bkg|cake).*")
_ID_NAME = _compile_regex(r"((site|sample|scan|file|point)_?)?(ids?|names?)|sites?|samples?|files?")
_COORDINATE_NAME_TEMPLATE = (
    r"((stage|sam(ple)?|pos(ition)?|motor)_?)?{0}s?(_?(pos(itions?)?|mm|coords?))?"
)
_POSITION_TABLE_NAME = _compile_regex(r"xy|(stage_?)?pos(itions?)?|coord(inate)?s?")


def read_stack(path: Path, site_count: int | None) -> tuple[list[Scan], list[str]]:
    """Return the scans in `path` and notes on the arrays used. `site_count` may be unknown."""
    with open_arrays(path) as entries:
        if path.suffix.lower() == ".npy":  # the axis may be a sibling file, such as q.npy
            siblings = (file for file in path.parent.glob("*.npy") if file != path)
            axis_files = (file for file in siblings if _AXIS_NAME.fullmatch(file.stem))
            entries = [*entries, *map(read_npy_entry, axis_files)]
        signal = _find_signal(entries, path.name)
        entries_by_proximity = sorted(
            entries, key=lambda entry: -_count_shared_groups(entry, signal)
        )
        axis_entry = _find_axis(entries_by_proximity, signal)
        values = signal.load()
        if axis_entry is None:
            axis, values, axis_description = _extract_axis(values, site_count, path.name)
            kind = None
        else:
            axis, axis_description = axis_entry.load().astype(float), f"against {axis_entry.path}"
            kind, scale = parse_axis_kind(axis_entry, entries_by_proximity)
            if kind == "other":
                raise InputError(
                    f"The axis of {signal.path} in {path.name} is {axis_entry.path}"
                    f"{axis_entry.unit and f' ({axis_entry.unit})'}, which is not 2θ, q or d. "
                    "Save the scattering angle 2θ as two_theta."
                )
            values = np.moveaxis(values, _find_dimension(signal, axis_entry) or 0, -1)
            if len(axis) > values.shape[-1]:
                axis = (axis[:-1] + axis[1:]) / 2
                axis_description = f"against the bin centres of {axis_entry.path}"
            axis = scale * axis
        grid_shape, axis = values.shape[:-1], check_axis(axis)
        limits.check_limit(math.prod(grid_shape), limits.MAX_SITES, f"scans in {path.name}")
        metadata_entries = [
            entry for entry in entries_by_proximity if entry not in (signal, axis_entry)
        ]
        names = _read_ids(metadata_entries, grid_shape)
        positions = _read_positions(metadata_entries, grid_shape, signal)
        wavelength = find_wavelength(metadata_entries)
    converted = convert_to_standard_unit(Pattern(axis, axis, None, wavelength), kind)
    axis, unit = converted.axis, converted.unit
    order = slice(None, None, 1 if axis[0] < axis[-1] else -1)
    axis, rows = axis[order], values.reshape(-1, len(axis))[:, order].astype(float, copy=False)
    scans = [
        Scan(Pattern(axis, row, unit, wavelength), name, position)
        for row, name, position in zip(rows, names, positions, strict=True)
    ]
    notes = [f"{path.name}: the patterns are {signal.path}, {axis_description}."]
    if unused_paths := [
        entry.path for entry in metadata_entries if entry.is_numeric and entry.shape == signal.shape
    ]:
        notes.append(
            f"Other arrays of that shape, which were not used: {format_list(unused_paths)}."
        )
    return scans, notes


def _count_shared_groups(entry: ArrayEntry, signal: ArrayEntry) -> int:
    """Count the leading path components that `entry` and `signal` have in common."""
    pairs = zip(entry.path.split("/")[:-1], signal.path.split("/")[:-1], strict=False)
    return int(
        np.cumprod([entry_group == signal_group for entry_group, signal_group in pairs]).sum()
    )


def _is_declared_axis(entry: ArrayEntry, signal: ArrayEntry) -> bool:
    is_sibling = entry.path.rpartition("/")[0] == signal.path.rpartition("/")[0]
    return is_sibling and entry.name in signal.axes


def _find_dimension(signal: ArrayEntry, axis: ArrayEntry) -> int | None:
    """The dimension of `signal` whose points or bin edges `axis` holds, or None.

    Unless `@axes` gives it, it is the last one of that length, as in NumPy's broadcasting.
    """
    declared = signal.axes[axis.name] if _is_declared_axis(axis, signal) else None
    if declared is not None and axis.size - signal.shape[declared] in (0, 1):
        return declared
    for point_count in (axis.size, axis.size - 1):
        if point_count in signal.shape:
            return max(index for index, length in enumerate(signal.shape) if length == point_count)
    return None


def _find_axis(entries: list[ArrayEntry], signal: ArrayEntry) -> ArrayEntry | None:
    """The array in `entries` that is most likely the diffraction axis of `signal`, or None."""
    vectors = [
        entry
        for entry in entries
        if entry is not signal and entry.is_numeric and len(entry.shape) == 1
        if entry.size >= MIN_PATTERN_POINTS and _find_dimension(signal, entry) is not None
    ]
    has_y = any(
        re.fullmatch(_COORDINATE_NAME_TEMPLATE.format("y"), entry.name, re.IGNORECASE)
        for entry in vectors
    )
    ranks = {}
    for entry in vectors:
        kind = parse_axis_kind(entry, [])[0]
        has_known_kind = kind not in (None, "other", "r")
        is_declared = _is_declared_axis(entry, signal)
        is_last = _find_dimension(signal, entry) == len(signal.shape) - 1
        # A unit alone does not identify the axis: any motor may be in degrees.
        is_named = bool(
            _AXIS_NAME.fullmatch(entry.name)
            or parse_axis_kind(replace(entry, unit=""), [])[0] == "2theta"
        )
        is_unnamed = bool(re.fullmatch(r"arr_\d+", entry.name)) or (
            entry.name in "xX" and not has_y
        )
        has_point_count = entry.size in signal.shape
        if not (
            is_named
            or (is_declared and (is_last or has_known_kind))
            or (is_unnamed and has_point_count)
        ):
            continue
        is_monotonic = is_axis(entry.load().astype(float))
        if is_monotonic or (is_named and kind != "other" and has_point_count):
            ranks[entry] = (
                kind != "other",
                is_monotonic,
                is_declared and has_known_kind,
                is_named,
                is_declared or has_point_count,
                _count_shared_groups(entry, signal),
                has_known_kind,
                is_declared,
                is_last,
            )
    return max(ranks, key=ranks.__getitem__, default=None)


def _find_signal(entries: list[ArrayEntry], file_name: str) -> ArrayEntry:
    """Select the array of patterns in `entries`. Raise InputError if it is ambiguous."""
    numeric = [entry for entry in entries if entry.is_numeric and entry.size >= MIN_PATTERN_POINTS]
    tables = [entry for entry in numeric if 2 <= len(entry.shape) <= 3]
    if not any(_find_axis(entries, table) for table in tables[: limits.MAX_STACKS]):
        tables += [
            e for e in numeric if len(e.shape) == 1 and e.is_signal and _find_axis(entries, e)
        ]
    tables = tables or [e for e in numeric if len(e.shape) == 1 and _SIGNAL_NAME.fullmatch(e.name)]
    if not tables:
        raise InputError(
            f"{file_name} has no table of numbers (pickled objects are never loaded). It holds: "
            f"{format_list([entry.path for entry in entries]) or 'nothing'}."
        )
    limits.check_limit(len(tables), limits.MAX_STACKS, f"tables of numbers in {file_name}")

    def rank_signal(entry: ArrayEntry) -> tuple[bool, ...]:
        is_auxiliary = bool(
            _AUXILIARY_NAME.fullmatch(entry.name) or _POSITION_TABLE_NAME.fullmatch(entry.name)
        )
        axis = _find_axis(entries, entry)
        has_axis = axis is not None and parse_axis_kind(axis, [])[0] != "other"
        return (
            entry.is_default and has_axis,
            entry.is_signal or not is_auxiliary,
            has_axis,
            entry.is_signal,
            not is_auxiliary,
            bool(_SIGNAL_NAME.fullmatch(entry.name)),
        )

    ranks = [rank_signal(entry) for entry in tables]
    best = [
        entry for entry, entry_rank in zip(tables, ranks, strict=True) if entry_rank == max(ranks)
    ]
    if len(best) > 1 and not all(_has_equal_values(best[0], other) for other in best[1:]):
        raise InputError(
            f"Each of {format_list([entry.path for entry in best])} in {file_name} could be the "
            "patterns. Save one array of them, called intensity, with its axis."
        )
    return best[0]


def _has_equal_values(first: ArrayEntry, second: ArrayEntry) -> bool:
    """Whether two entries hold the same data, as NeXus links to one dataset do."""
    return first.shape == second.shape and np.array_equal(first.load(), second.load(), True)


def _extract_axis(
    values: Floats, site_count: int | None, file_name: str
) -> tuple[Floats, Floats, str]:
    """Split `values` into (axis, patterns, description of the axis).

    The axis is the first row or column if that is monotonic, and otherwise the point index.
    """
    if values.ndim != 2:
        raise InputError(
            t"{file_name} has an array of shape {values.shape} and no axis of 2θ or q. If it holds "
            t"detector images, integrate them first, or save each as an image and give "
            t"{Parameter('poni')}."
        )
    layouts = {"row": values, "column": values.T}
    with_axis = {
        orientation: table
        for orientation, table in layouts.items()
        if table.shape[1] >= MIN_PATTERN_POINTS and is_axis(table[0].astype(float))
    }
    # The longer candidate comes first, since a short one may be monotonic by coincidence.
    for orientation, table in sorted(with_axis.items(), key=lambda item: -item[1].shape[1]):
        if len(table) - 1 == site_count or table.shape[1] > len(table):
            return table[0].astype(float), table[1:], f"against its first {orientation}"
    table = values.T if values.shape[1] == site_count != len(values) else values
    axis = np.arange(1.0, table.shape[1] + 1)
    return axis, table, "with no axis, so their points are numbered from 1"


def _read_ids(entries: list[ArrayEntry], grid_shape: tuple[int, ...]) -> list[str | None]:
    for entry in entries:
        if _ID_NAME.fullmatch(entry.name) and entry.size == math.prod(grid_shape):
            return [decode_array_text(value).strip() for value in entry.load().ravel()]
    return [None] * math.prod(grid_shape)


def _read_positions(
    entries: list[ArrayEntry], grid_shape: tuple[int, ...], signal: ArrayEntry
) -> list[tuple[float, float] | None]:
    """Read (x, y) for each scan from a position table, two vectors, or a grid's two axes."""
    scan_count, numeric = math.prod(grid_shape), [entry for entry in entries if entry.is_numeric]
    for entry in (entry for entry in numeric if _POSITION_TABLE_NAME.fullmatch(entry.name)):
        if entry.shape in ((*grid_shape, 2), (*grid_shape, 3), (scan_count, 2), (scan_count, 3)):
            return [(x, y) for x, y, *_ in entry.load().reshape(scan_count, -1).tolist()]
        if entry.shape == (2, scan_count):
            return [(x, y) for x, y in entry.load().T.tolist()]
    x, y = (
        next(
            (
                e
                for e in numeric
                if re.fullmatch(_COORDINATE_NAME_TEMPLATE.format(c), e.name, re.IGNORECASE)
            ),
            None,
        )
        for c in "xy"
    )
    if x is None or y is None:
        return [None] * scan_count
    if x.size == y.size == scan_count:
        xs, ys = x.load(), y.load()
    elif len(grid_shape) == 2 and sorted((x.size, y.size)) == sorted(grid_shape):
        x_dimension, y_dimension = signal.axes.get(x.name), signal.axes.get(y.name)
        if x.size != y.size:
            is_x_first = x.size == grid_shape[0]
        elif x_dimension is not None and y_dimension is not None:
            is_x_first = x_dimension < y_dimension
        elif (first_name := next(iter(signal.axes), None)) in (x.name, y.name):
            is_x_first = first_name == x.name
        else:
            return [None] * scan_count  # the dimension order of a square grid is unknown
        xs, ys = np.meshgrid(x.load(), y.load(), indexing="ij" if is_x_first else "xy")
    else:
        return [None] * scan_count
    return list(zip(xs.ravel().tolist(), ys.ravel().tolist(), strict=True))
