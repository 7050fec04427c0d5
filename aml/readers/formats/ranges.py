"""Combine the angular ranges in a file into scans."""

import re
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from aml.core import limits
from aml.core.arrays import Floats
from aml.core.axes import check_pattern
from aml.core.errors import InputError
from aml.core.library import MIN_PATTERN_POINTS, Pattern
from aml.readers.diagnostics import record_warning
from aml.readers.formats.header import describe_unsupported_axis

Position = tuple[float, float]
_MAX_OVERLAP_FRACTION = 0.5  # of the shorter range; a larger overlap means two scans
_SCALE_TOLERANCE_SIGMAS = 3.0  # standard deviations of the total counts in an overlap
_MAX_REPEAT_CHI_SQUARED = 2.0  # mean squared difference of two repeats, over their variance
_MAX_GAP_STEPS = 2.5  # a wider gap between two ranges is filled with masked points
_MAX_RANGES_PER_SCAN = 200  # bounds the quadratic overlap check
_MIN_OMEGA_STEP_DEGREES = 5e-4  # a smaller change between ranges is encoder noise
_OMEGA_STEP_TOLERANCE = 0.2  # relative; programmed steps are even, and realignments are not
_STEP_ANGLE = re.compile(r"omega|theta|gonio|rsm", re.IGNORECASE)
_RECIPROCAL_SPACE_MAP = (
    "is part of a reciprocal-space map: its scans step ω or 2θ at one stage position, so they are "
    "neither sites nor repeats"
)


class Scan(NamedTuple):
    """A pattern, with its name and its stage position (x, y) where the file has them."""

    pattern: Pattern
    name: str | None
    position: Position | None


@dataclass(frozen=True)
class Range:
    """One continuous measurement, as the file stores it."""

    pattern: Pattern
    name: str | None = None
    position: Position | None = None
    counting_time: Floats | float | None = None  # seconds per point; None for a rate or unknown
    scan_axis: str = ""  # the file's name for the scanned drive
    repeat_group: int | None = None  # equal for ranges that the file declares as repeats
    omega: float | None = None  # degrees, at the first point
    step_axis: str = ""  # the drive that the file declares as stepped between ranges


def combine_ranges(ranges: list[Range], file_name: str) -> list[Scan]:
    """Join consecutive ranges at one position if they are adjacent, and average repeats."""
    ranges = _normalize_counting_times(_select_usable_ranges(ranges, file_name))
    scans, repeat_count = [], 0
    for (name, position, repeat_group), group in groupby(
        ranges, lambda scan_range: (scan_range.name, scan_range.position, scan_range.repeat_group)
    ):
        scan_ranges = list(group)
        patterns = [*map(_join_ranges, _group_ranges(scan_ranges))]
        are_counts = all(
            scan_range.counting_time for scan_range in scan_ranges
        )  # the noise of a rate is unknown
        may_repeat = position is not None and are_counts
        if len(patterns) > 1 and (
            repeat_group is not None or (may_repeat and _agree_within_noise(patterns))
        ):
            repeat_count += len(patterns)
            patterns = [_average_patterns(patterns)]
        scans += [Scan(pattern, name, position) for pattern in patterns]
    if repeat_count:
        record_warning(f"{repeat_count} scans in {file_name} are repeats, and are averaged.")
    if len(scans) > 1 and len({scan.name for scan in scans}) == 1:  # a shared name is the wafer's
        return [scan._replace(name=None) for scan in scans]
    return scans


def _select_usable_ranges(ranges: list[Range], file_name: str) -> list[Range]:
    """Drop the ranges that are not diffraction patterns, with a warning for each reason."""
    reasons: list[str | None] = []
    for _, group in groupby(
        ranges, lambda scan_range: (scan_range.name, scan_range.position, scan_range.scan_axis)
    ):
        scan_ranges = list(group)
        is_map = _is_reciprocal_space_map(scan_ranges)
        reasons += [
            _RECIPROCAL_SPACE_MAP if is_map else _find_rejection_reason(p) for p in scan_ranges
        ]
    if all(reasons):
        if _RECIPROCAL_SPACE_MAP in reasons:
            raise InputError(
                f"it {_RECIPROCAL_SPACE_MAP.replace('part of ', '')}. Export a line cut or a "
                "projection against 2θ."
            )
        raise InputError(f"it {reasons[0] if reasons else 'holds no scan'}.")
    for reason in dict.fromkeys(filter(None, reasons)):
        scan_numbers = ", ".join(
            str(n) for n, other_reason in enumerate(reasons, 1) if other_reason == reason
        )
        record_warning(f"Scan {scan_numbers} of {file_name} {reason}, and is left out.")
    return [scan_range for scan_range, reason in zip(ranges, reasons, strict=True) if not reason]


def _find_rejection_reason(scan_range: Range) -> str | None:
    """Why `scan_range` is not a diffraction pattern, as a predicate, or None if it is one."""
    if reason := describe_unsupported_axis(scan_range.scan_axis):
        return reason
    if len(scan_range.pattern.axis) >= MIN_PATTERN_POINTS:
        return None
    if scan_range.scan_axis and len(scan_range.pattern.intensity) >= MIN_PATTERN_POINTS:
        return f"is a scan of {scan_range.scan_axis}, not of 2θ"
    return f"has under {MIN_PATTERN_POINTS} points"


def _is_reciprocal_space_map(ranges: list[Range]) -> bool:
    """Whether `ranges`, which share a stage position, cover one 2θ interval at stepped ω."""
    if len(ranges) < 2 or any(scan_range.repeat_group is not None for scan_range in ranges):
        return False
    if all(_STEP_ANGLE.search(scan_range.step_axis) for scan_range in ranges):
        return True
    steps = [
        second.omega - first.omega
        for first, second in pairwise(ranges)
        if first.omega is not None
        and second.omega is not None
        and abs(second.omega - first.omega) >= _MIN_OMEGA_STEP_DEGREES
        and min(len(first.pattern.axis), len(second.pattern.axis)) >= MIN_PATTERN_POINTS
        and not _extends_range(first.pattern, second.pattern)
    ]
    if len(steps) < 2:
        return False
    even_step_count = np.isclose(steps, np.median(steps), rtol=_OMEGA_STEP_TOLERANCE).sum()
    return bool(even_step_count >= max(2, len(ranges) / 2))


def _normalize_counting_times(ranges: list[Range]) -> list[Range]:
    """Scale every intensity to the counting time of the first timed point."""
    times = [
        np.atleast_1d(scan_range.counting_time if scan_range.counting_time is not None else 0.0)
        for scan_range in ranges
    ]
    reference_time = next(
        (seconds[seconds > 0][0] for seconds in times if (seconds > 0).any()), None
    )
    normalized = []
    for scan_range, seconds in zip(ranges, times, strict=True):
        pattern, is_timed = scan_range.pattern, bool((seconds > 0).any())
        if is_timed:
            scale = reference_time / np.where(seconds > 0, seconds, np.nan)
            pattern = replace(pattern, intensity=pattern.intensity * scale)
        normalized.append(
            replace(
                scan_range,
                pattern=check_pattern(pattern),
                counting_time=reference_time if is_timed else None,
            )
        )
    return normalized


def _group_ranges(ranges: list[Range]) -> list[list[Range]]:
    """Group `ranges` by scan. A range that repeats an angular interval starts a new group."""
    groups: list[list[Range]] = []
    for scan_range in ranges:
        if groups and all(
            _extends_range(scan_range.pattern, other.pattern) for other in groups[-1]
        ):
            groups[-1].append(scan_range)
            limits.check_limit(len(groups[-1]), _MAX_RANGES_PER_SCAN, "ranges a scan")
        else:
            groups.append([scan_range])
    return groups


def _extends_range(pattern: Pattern, other: Pattern) -> bool:
    overlap = min(pattern.axis.max(), other.axis.max()) - max(pattern.axis.min(), other.axis.min())
    shorter_span = min(np.ptp(pattern.axis), np.ptp(other.axis))
    return pattern.wavelength == other.wavelength and bool(
        overlap <= _MAX_OVERLAP_FRACTION * shorter_span
    )


def _join_ranges(scan_ranges: list[Range]) -> Pattern:
    """Concatenate ranges, keeping the lower one in an overlap.

    Without counting times, the overlap sets the relative scale.
    """
    first, *others = sorted(scan_ranges, key=lambda scan_range: scan_range.pattern.axis[0])
    joined = first.pattern
    for scan_range in others:
        axis, intensity = scan_range.pattern.axis, scan_range.pattern.intensity
        if first.counting_time is None or scan_range.counting_time is None:
            intensity = intensity * _compute_overlap_scale(joined, scan_range.pattern)
        step, end = max(joined.axis[-1] - joined.axis[-2], axis[1] - axis[0]), joined.axis[-1]
        steps = (axis[0] - end) / step
        limits.check_limit(len(joined.axis) + steps, limits.MAX_PATTERN_POINTS, "points a pattern")
        gap = np.linspace(end, axis[0], round(steps) + 1 if steps > _MAX_GAP_STEPS else 0)[1:-1]
        is_new = (axis > end) & ~np.isclose(axis, end)
        joined = replace(
            joined,
            axis=np.concatenate([joined.axis, gap, axis[is_new]]),
            intensity=np.concatenate([joined.intensity, gap * np.nan, intensity[is_new]]),
        )
    return check_pattern(joined) if others else joined


def _compute_overlap_scale(lower: Pattern, upper: Pattern) -> float:
    overlap = np.array([_interpolate_pattern(upper.axis, lower), upper.intensity])
    lower_sum, upper_sum = overlap[:, np.isfinite(overlap).all(axis=0)].sum(axis=1)
    is_significant = min(lower_sum, upper_sum) > 0 and abs(
        lower_sum - upper_sum
    ) > _SCALE_TOLERANCE_SIGMAS * np.sqrt(lower_sum + upper_sum)
    return float(lower_sum / upper_sum) if is_significant else 1.0


def _interpolate_pattern(axis: Floats, pattern: Pattern) -> Floats:
    return np.interp(axis, pattern.axis, pattern.intensity, left=np.nan, right=np.nan)


def _agree_within_noise(patterns: list[Pattern]) -> bool:
    """Whether `patterns` differ only by counting noise, unlike a temperature or time series."""
    first = patterns[0]
    for other in patterns[1:]:
        if not np.array_equal(first.axis, other.axis):
            return False
        variance = np.abs(first.intensity + other.intensity).clip(1)
        squares = np.ma.masked_invalid((first.intensity - other.intensity) ** 2 / variance)
        if not squares.count() or squares.mean() > _MAX_REPEAT_CHI_SQUARED:
            return False
    return True


def _average_patterns(patterns: list[Pattern]) -> Pattern:
    longest = max(patterns, key=lambda pattern: len(pattern.axis))
    rows = np.ma.masked_invalid(
        [_interpolate_pattern(longest.axis, pattern) for pattern in patterns]
    )
    return replace(longest, intensity=rows.mean(axis=0).filled(np.nan))
