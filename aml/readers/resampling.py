"""Stage 4 of reading a library: put the matched scans on one axis."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from aml.core import limits
from aml.core.arrays import Floats
from aml.core.axes import (
    compute_range_gaps,
    convert_to_common_scale,
    covers_span,
    describe_range_mismatch,
    find_common_span,
    get_spans,
    overlaps_axis,
    resample_pattern,
)
from aml.core.beam import is_same_wavelength
from aml.core.errors import InputError
from aml.core.formatting import format_list
from aml.core.library import MIN_PATTERN_POINTS, Pattern, Unit
from aml.readers.parsed_scan import ParsedScan


class ResampledScans(NamedTuple):
    axis: Floats
    intensities: Floats  # sites × points, with NaN for a site that has no scan
    unit: Unit | None
    wavelength: float | None
    is_converted_to_q: bool  # because the scans differ in unit or wavelength
    warnings: list[str]


def resample_scans(scans_by_row: Mapping[int, ParsedScan], site_count: int) -> ResampledScans:
    rows = sorted(scans_by_row)
    labels = [scans_by_row[row].label for row in rows]
    originals = [scans_by_row[row].pattern for row in rows]
    patterns = convert_to_common_scale(originals, labels)
    is_converted = patterns is not originals
    has_shared_axis = all(pattern.axis is patterns[0].axis for pattern in patterns)
    if has_shared_axis and len({scan.file for scan in scans_by_row.values()}) == 1:
        axis, warnings = _trim_masked_ends(patterns)
    else:
        axis, warnings = _select_common_axis(patterns, labels), []
    if is_converted:
        axis = _trim_to_every_beam(axis, originals, patterns, labels)
    limits.check_limit(site_count * len(axis), limits.MAX_LIBRARY_VALUES, "values in the library")

    intensities = np.full((site_count, len(axis)), np.nan)
    labels_by_note: dict[str, list[str]] = {}
    for row, pattern, label in zip(rows, patterns, labels, strict=True):
        intensities[row] = resample_pattern(pattern, axis)
        if is_short := not covers_span(pattern.axis, axis):
            intensities[row, (axis < pattern.axis[0]) | (axis > pattern.axis[-1])] = np.nan
        reports_range = not has_shared_axis and (is_short or not is_converted)
        if reports_range and (note := describe_range_mismatch(pattern.axis, axis)):
            labels_by_note.setdefault(note, []).append(label)
    for note, group in labels_by_note.items():
        warnings.append(f"{'Each of ' if len(group) > 1 else ''}{format_list(group)} {note}")
    unit = next((pattern.unit for pattern in patterns if pattern.unit), None)
    wavelength = next((pattern.wavelength for pattern in patterns if pattern.wavelength), None)
    return ResampledScans(axis, intensities, unit, wavelength, is_converted, warnings)


def _trim_masked_ends(patterns: list[Pattern]) -> tuple[Floats, list[str]]:
    """Restrict the axis of a matrix to the range that most patterns cover, with a warning."""
    axis = patterns[0].axis
    low, high = find_common_span(
        get_spans([pattern.trim_masked_ends().axis for pattern in patterns])
    )
    is_inside = (axis >= low) & (axis <= high)
    if is_inside.all():
        return axis, []
    return axis[is_inside], [
        f"Most patterns have points only from {low:g} to {high:g}, so that is the axis."
    ]


def _select_common_axis(patterns: list[Pattern], labels: list[str]) -> Floats:
    """Take the finest grid among the patterns that cover the usual range, within their overlap."""
    spans = get_spans([pattern.axis for pattern in patterns])
    target_span = find_common_span(spans)
    covering = np.flatnonzero((compute_range_gaps(spans, target_span) <= 0).all(axis=1))
    if not len(covering):
        covering = np.flatnonzero(covers_span(spans, target_span))
    densities = [len(patterns[index].axis) for index in covering] / np.ptp(spans[covering], axis=1)
    finest_index = covering[densities.argmax()]
    grid = patterns[finest_index].axis
    axis = grid[(grid >= spans[covering, 0].max()) & (grid <= spans[covering, 1].min())]
    for label, (low, high), pattern in zip(labels, spans, patterns, strict=True):
        if not overlaps_axis(pattern.axis, axis):
            raise InputError(
                f"{label} spans {low:g} to {high:g}, but {labels[finest_index]} spans "
                f"{grid[0]:g} to {grid[-1]:g}. One may be truncated, or in another unit."
            )
    return axis


def _trim_to_every_beam(
    axis: Floats, originals: list[Pattern], converted: list[Pattern], labels: list[str]
) -> Floats:
    """Restrict `axis` to the q range that every wavelength reaches, so no scan counts as short."""
    indices_by_beam: dict[tuple[Unit | None, float], list[int]] = {}
    for index, pattern in enumerate(originals):
        unit, wavelength = pattern.unit, pattern.wavelength or 1.0
        beams = (
            b for b in indices_by_beam if b[0] == unit and is_same_wavelength(b[1], wavelength)
        )
        indices_by_beam.setdefault(next(beams, (unit, wavelength)), []).append(index)
    for indices in indices_by_beam.values():
        low, high = find_common_span(get_spans([converted[index].axis for index in indices]))
        axis = axis[(axis >= low) & (axis <= high)]
    if len(axis) < MIN_PATTERN_POINTS:
        examples = [labels[indices[0]] for indices in indices_by_beam.values()]
        raise InputError(
            f"{format_list(examples)} differ in wavelength or unit, and share no range of q."
        )
    return axis
