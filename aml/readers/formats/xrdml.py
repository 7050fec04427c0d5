"""Read XRDML files from Malvern Panalytical instruments and pyFAI."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from aml.core.arrays import Floats
from aml.core.beam import resolve_wavelength
from aml.core.library import Pattern
from aml.readers.formats.errors import FormatError
from aml.readers.formats.header import convert_to_standard_unit, parse_axis_label
from aml.readers.formats.parsing import (
    get_stage_position,
    parse_number,
    parse_numbers,
    parse_xml,
)
from aml.readers.formats.ranges import Range
from aml.readers.formats.registry import register_format

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element


@register_format(".xrdml")
def read_xrdml(path: Path) -> Iterator[Range]:
    root = parse_xml(path.read_bytes())
    name = (root.findtext("sample/id") or root.findtext("sample/name") or "").strip()
    for index, measurement in enumerate(root.iter("xrdMeasurement")):
        is_beta = measurement.find("usedWavelength[@intended='K-Beta']") is not None
        wavelength = resolve_wavelength(
            parse_number(
                measurement.findtext(f"usedWavelength/{'kBeta' if is_beta else 'kAlpha1'}")
            ),
            measurement.findtext(".//anodeMaterial"),
        )
        is_repeated = measurement.get("measurementType") == "Repeated scan"
        for scan in measurement.iter("scan"):
            scan_range = _parse_scan(scan, wavelength)
            yield replace(
                scan_range,
                name=name or None,
                repeat_group=index if is_repeated else None,
                step_axis=measurement.get("measurementStepAxis", ""),
            )


def _parse_scan(scan: Element, wavelength: float | None) -> Range:
    # `intensities` already include the attenuator's factor, and `counts` do not.
    values = scan.find("dataPoints/intensities")
    if values is not None:
        intensity = parse_numbers(values.text)
    else:
        intensity = parse_numbers(scan.findtext("dataPoints/counts"))
        factors = _parse_point_values(scan, "beamAttenuationFactors", "commonBeamAttenuationFactor")
        intensity = intensity if factors is None else intensity * factors
    drives = {drive.get("axis", ""): drive for drive in scan.iterfind("dataPoints/positions")}
    moving_axes = {
        name: axis
        for name, drive in drives.items()
        if (axis := _parse_positions(drive, len(intensity))) is not None
    }
    if len(intensity) > 1 and not moving_axes:
        raise FormatError("it does not give the angles of its points")
    is_rate = values is not None and values.get("unit") == "cps"
    axis_name, pattern = next(iter(moving_axes), ""), Pattern(intensity[:0], intensity)
    for name, axis in moving_axes.items():
        if (kind := _parse_axis_kind(drives[name])) not in (None, "r"):
            axis_name, pattern = (
                "",
                convert_to_standard_unit(Pattern(axis, intensity, None, wavelength), kind),
            )
            break
    omega = parse_number(scan.findtext("dataPoints/positions[@axis='Omega']/commonPosition"))
    return Range(
        pattern,
        position=get_stage_position(
            {name: parse_number(drive.findtext("commonPosition")) for name, drive in drives.items()}
        ),
        counting_time=None
        if is_rate
        else _parse_point_values(scan, "countingTimes", "commonCountingTime"),
        scan_axis=axis_name,
        omega=moving_axes["Omega"][0] if "Omega" in moving_axes else omega,
    )


def _parse_axis_kind(drive: Element) -> str | None:
    r"""pyFAI writes the name and the unit in LaTeX, as `2\theta` and `\AA^{-1}`."""
    label = f"{drive.get('axis', '')} ({drive.get('unit', '')})"
    return parse_axis_label(re.sub(r"[\\{}]", "", label.replace(r"\AA", "Å")))


def _parse_point_values(scan: Element, list_tag: str, common_tag: str) -> Floats | None:
    """Parse the per-point values in `list_tag`, or else the single value in `common_tag`."""
    values = parse_numbers(
        scan.findtext(f"dataPoints/{list_tag}") or scan.findtext(f"dataPoints/{common_tag}")
    )
    return values if len(values) else None


def _parse_positions(drive: Element, point_count: int) -> Floats | None:
    """Return the position of `drive` at each point, or None if it is stationary."""
    start, end = (parse_number(drive.findtext(tag)) for tag in ("startPosition", "endPosition"))
    axis = parse_numbers(drive.findtext("listPositions"))
    if start is not None and end is not None and not len(axis):
        axis = np.linspace(start, end, point_count)
    return axis if len(axis) and np.ptp(axis) else None
