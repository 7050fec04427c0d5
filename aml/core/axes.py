"""Validate the axes of patterns, and resample patterns to a common axis."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from aml.core import limits
from aml.core.arrays import Bools, Floats, to_finite_array, to_nan_masked_array
from aml.core.beam import is_same_wavelength
from aml.core.errors import InputError, Parameter
from aml.core.library import AXIS_TITLES, MIN_AXIS_COVERAGE, MIN_PATTERN_POINTS, Pattern, Unit

_RANGE_TOLERANCE = 0.01  # fraction of a span; equal scans differ by a step or a zero offset
_MAX_CANDIDATE_SPANS = 200  # bounds the time of the common-span search in a large library


def check_axis(values: ArrayLike) -> Floats:
    axis = to_finite_array(values, "axis", 1)
    limits.check_limit(len(axis), limits.MAX_PATTERN_POINTS, "points a pattern")
    if len(axis) < MIN_PATTERN_POINTS:
        raise InputError(f"A pattern needs at least {MIN_PATTERN_POINTS} points, not {len(axis)}.")
    if not is_axis(axis):
        raise InputError("The axis must rise, or fall, from each point to the next.")
    return axis


def is_axis(values: Floats) -> bool:
    before, after = values[:-1], values[1:]
    return bool(len(after) and ((after > before).all() or (after < before).all()))


def check_pattern(pattern: Pattern) -> Pattern:
    """Return a copy with a finite, ascending axis, and NaN for each masked point."""
    axis = check_axis(pattern.axis)
    intensity = to_nan_masked_array(pattern.intensity, "pattern", 1)
    if len(axis) != len(intensity):
        raise InputError(f"The pattern has {len(intensity)} points, but the axis has {len(axis)}.")
    order = slice(None, None, 1 if axis[0] < axis[-1] else -1)
    return Pattern(
        axis[order], intensity[order], pattern.unit, pattern.wavelength
    ).trim_masked_ends()


def _has_different_scale(pattern: Pattern, reference: Pattern) -> bool:
    """Whether the units differ, or the wavelengths differ on an axis that may be 2θ."""
    if pattern.unit and reference.unit and pattern.unit != reference.unit:
        return True
    wavelength, reference_wavelength = pattern.wavelength, reference.wavelength
    may_be_angle = (pattern.unit or reference.unit) in ("2theta", None)
    return bool(
        wavelength
        and reference_wavelength
        and may_be_angle
        and not is_same_wavelength(wavelength, reference_wavelength)
    )


def _check_convertible(
    pattern: Pattern, name: str, reference: Pattern, reference_name: str
) -> None:
    if not (pattern.unit or reference.unit):
        raise InputError(
            t"The wavelength of {name} is {pattern.wavelength:g} Å, but that of {reference_name} "
            t"is {reference.wavelength:g} Å, and neither declares its axis as 2θ or q. Give "
            t"{Parameter('unit')}."
        )
    if any(scan.unit == "2theta" and not scan.wavelength for scan in (pattern, reference)):
        raise InputError(
            t"The axis of {name} is {AXIS_TITLES[pattern.unit]}, but that of {reference_name} is "
            t"{AXIS_TITLES[reference.unit]}. Give {Parameter('wavelength')}, so that both can be "
            t"converted to q."
        )


def _convert_axis(pattern: Pattern, unit: Unit, wavelength: float | None) -> Pattern:
    """Convert through q = 4π sin θ / λ, dropping points that `wavelength` cannot reach."""
    axis = convert_q_to_axis(
        convert_axis_to_q(pattern.axis, pattern.unit, pattern.wavelength), unit, wavelength or 0
    )
    is_reachable = axis < 180 if unit == "2theta" else slice(None)
    return check_pattern(
        Pattern(axis[is_reachable], pattern.intensity[is_reachable], unit, wavelength)
    )


def convert_to_reference_scale(
    reference: Pattern, reference_name: str, pattern: Pattern, name: str
) -> Pattern:
    """Convert `pattern` to the unit and the wavelength of `reference`."""
    if not _has_different_scale(pattern, reference):
        return pattern
    _check_convertible(pattern, name, reference, reference_name)
    unit = reference.unit or pattern.unit
    assert unit is not None
    return _convert_axis(replace(pattern, unit=pattern.unit or unit), unit, reference.wavelength)


def convert_to_common_scale(scans: list[Pattern], names: list[str]) -> list[Pattern]:
    """Return `scans` itself if units and wavelengths agree, or else convert every scan to q."""
    reference_index = max(
        range(len(scans)), key=lambda i: (bool(scans[i].unit), bool(scans[i].wavelength))
    )
    wavelength = next(
        (scan.wavelength for scan in (scans[reference_index], *scans) if scan.wavelength), None
    )
    reference = replace(scans[reference_index], wavelength=wavelength)
    mismatch_index = next(
        (i for i, scan in enumerate(scans) if _has_different_scale(scan, reference)), None
    )
    if mismatch_index is None:
        return scans
    _check_convertible(
        scans[mismatch_index], names[mismatch_index], scans[reference_index], names[reference_index]
    )
    units = {scan.unit for scan in scans if scan.unit}
    common_unit = next(iter(units)) if len(units) == 1 else None
    scans = [replace(scan, unit=scan.unit or common_unit) for scan in scans]
    for scan, name in zip(scans, names, strict=True):
        if not scan.unit or (scan.unit == "2theta" and not scan.wavelength):
            raise InputError(
                f"{names[mismatch_index]} and {names[reference_index]} differ in unit or "
                f"wavelength, and {name} does not declare its own, so it cannot be converted to q. "
                "Add them to its header."
            )
    return [_convert_axis(scan, "q_nm" if "q_nm" in units else "q_A", None) for scan in scans]


def get_spans(axes: Sequence[Floats]) -> Floats:
    """Return the (first, last) value of each ascending axis, as an N×2 array."""
    return np.array([(axis[0], axis[-1]) for axis in axes])


def covers_span(spans: Floats, target_span: Floats) -> Bools:
    """Whether each span covers `MIN_AXIS_COVERAGE` of `target_span`. Either may be a full axis."""
    overlap = np.minimum(spans[..., -1], target_span[-1]) - np.maximum(
        spans[..., 0], target_span[0]
    )
    return overlap >= MIN_AXIS_COVERAGE * (target_span[-1] - target_span[0])


def overlaps_axis(axis: Floats, other: Floats) -> bool:
    """Whether at least `MIN_PATTERN_POINTS` points of `other` lie within `axis`."""
    return bool(((other >= axis[0]) & (other <= axis[-1])).sum() >= MIN_PATTERN_POINTS)


def compute_range_gaps(spans: Floats, target_span: Floats) -> Floats:
    """Return the distance from each end of each span to that of `target_span`.

    It is 0 within `_RANGE_TOLERANCE`, and negative where the span extends further.
    """
    gaps = (spans[..., [0, -1]] - target_span[[0, -1]]) * [1, -1]
    return np.where(np.abs(gaps) > _RANGE_TOLERANCE * (target_span[-1] - target_span[0]), gaps, 0.0)


def find_common_span(spans: Floats) -> Floats:
    """Return the widest span that half of the scans cover, or else the most covered one.

    A tie selects the wider span, since truncated scans are more common than extended ones.
    """
    distinct = np.unique(spans, axis=0)
    distinct = distinct[np.argsort(-np.ptp(distinct, axis=1), kind="stable")]
    candidates = distinct[:: -(-len(distinct) // _MAX_CANDIDATE_SPANS)]
    cover_counts = np.array([covers_span(spans, candidate).sum() for candidate in candidates])
    covering_spans = spans[
        covers_span(spans, candidates[cover_counts.clip(max=len(spans) / 2).argmax()])
    ]
    median_index = (len(covering_spans) - 1) // 2
    return np.array(
        [
            np.sort(covering_spans[:, 0])[median_index],
            np.sort(covering_spans[:, 1])[::-1][median_index],
        ]
    )


def describe_range_mismatch(axis: Floats, common: Floats) -> str | None:
    """Describe how a scan on `axis` is mapped if its span is not `common`, or return None."""
    gaps = compute_range_gaps(axis, common)
    if not gaps.any():
        return None
    if not covers_span(axis, common):
        consequence = "it is short, and left out of the map"
    elif (gaps > 0).any():
        consequence = "the map extends it with its end values"
    else:
        consequence = "the map ignores its points outside that range"
    return f"spans {axis[0]:g} to {axis[-1]:g}, not {common[0]:g} to {common[-1]:g}: {consequence}."


def resample_pattern(pattern: Pattern, axis: Floats) -> Floats:
    """Interpolate `pattern` to `axis`. A point is masked if the nearest source point is."""
    if np.array_equal(pattern.axis, axis):
        return pattern.intensity
    is_masked = np.isnan(pattern.intensity)
    values = np.interp(axis, pattern.axis, interpolate_gaps(pattern.intensity, pattern.axis))
    values[np.interp(axis, pattern.axis, is_masked) >= 0.5] = np.nan
    return values


def interpolate_gaps(intensity: Floats, axis: Floats) -> Floats:
    """Interpolate linearly over the NaN values of `intensity`, unless all are NaN."""
    is_valid = ~np.isnan(intensity)
    if is_valid.all() or not is_valid.any():
        return intensity
    return np.interp(axis, axis[is_valid], intensity[is_valid])


def convert_q_to_axis(q: Floats, unit: Unit, wavelength: float) -> Floats:
    """Convert `q` in nm⁻¹ to `unit`. A q that `wavelength` (Å) cannot reach maps to 2θ = 180°."""
    if unit == "2theta":
        return 2 * np.degrees(np.arcsin((q * wavelength / (40 * np.pi)).clip(max=1)))
    return q if unit == "q_nm" else q / 10


def convert_axis_to_q(axis: Floats, unit: Unit | None, wavelength: float | None) -> Floats:
    """Convert `axis` to q = 4π sin θ / λ, in nm⁻¹. This is the inverse of `convert_q_to_axis`."""
    if unit == "2theta" and wavelength:
        return 40 * np.pi * np.sin(np.radians(axis / 2)) / wavelength
    return 10 * axis if unit == "q_A" else axis
