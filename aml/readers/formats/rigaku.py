"""Read Rigaku's .ras, .rasx and .asc files."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

from natsort import natsorted

from aml.core.beam import resolve_wavelength
from aml.core.library import Pattern
from aml.readers.formats.errors import FormatError, TruncatedFileError
from aml.readers.formats.header import is_coupled_omega_scan
from aml.readers.formats.parsing import (
    build_stepped_axis,
    get_stage_position,
    parse_number,
    parse_numbers,
    parse_rows,
    parse_xml,
    read_zip_member,
)
from aml.readers.formats.ranges import Range
from aml.readers.formats.registry import register_format
from aml.readers.text import decode_bytes, read_text

_PROFILE = re.compile(r"Profile(\d+)\.txt$")


@register_format(".ras", signature=r"\*RAS_INT_START")
def read_ras(path: Path) -> Iterator[Range]:
    *blocks, remainder = read_text(path).split("*RAS_INT_END")
    for block in blocks:
        header, _, data = block.partition("*RAS_INT_START")
        keys = dict(
            re.findall(r'^\s*\*(\S+)[ \t]+"?([^"\r\n]*)', "\n".join(header.splitlines()), re.M)
        )
        drives = {
            name: parse_number(keys.get(f"MEAS_COND_AXIS_POSITION-{key.rpartition('-')[2]}"))
            for key, name in keys.items()
            if key.startswith("MEAS_COND_AXIS_NAME")
        }
        wavelength = parse_number(keys.get("HW_XG_WAVE_LENGTH_ALPHA1"))
        timing = (keys.get(f"MEAS_SCAN_{key}") for key in ("UNIT_Y", "STEP", "SPEED", "SPEED_UNIT"))
        scan_range = Range(
            _parse_profile(data, resolve_wavelength(wavelength, keys.get("HW_XG_TARGET_NAME"))),
            keys.get("FILE_SAMPLE") or None,
            get_stage_position(drives),
            _compute_counting_time(*timing),
            keys.get("MEAS_SCAN_AXIS_X_INTERNAL") or keys.get("MEAS_SCAN_AXIS_X", ""),
            omega=drives.get("Omega"),
            step_axis=keys.get("MEAS_3DE_STEP_AXIS_INTERNAL", ""),
        )
        yield _convert_coupled_axis(scan_range, drives.get("TwoTheta"))
    if "*RAS_HEADER_START" in remainder or "*RAS_INT_START" in remainder:
        raise TruncatedFileError


@register_format(".rasx")
def read_rasx(path: Path) -> Iterator[Range]:
    with ZipFile(path) as archive:
        members = set(archive.namelist())
        if not (profiles := natsorted(filter(_PROFILE.search, members))):
            raise FormatError("it holds no profile. Export its images as 2θ profiles")
        for profile in profiles:
            conditions = _PROFILE.sub(r"MesurementConditions\1.xml", profile)  # Rigaku's spelling
            if conditions not in members:
                conditions = conditions.replace("Mesurement", "Measurement")
            root = parse_xml(read_zip_member(archive, conditions))
            wavelength = resolve_wavelength(
                parse_number(root.findtext(".//WavelengthKalpha1")), root.findtext(".//TargetName")
            )
            drives = {a.get("Name", ""): parse_number(a.get("Position")) for a in root.iter("Axis")}
            tags = ("IntensityUnit", "Step", "Speed", "SpeedUnit")
            scan_range = Range(
                _parse_profile(decode_bytes(read_zip_member(archive, profile)), wavelength),
                root.findtext(".//SampleName") or None,
                get_stage_position(drives),
                _compute_counting_time(*(root.findtext(f"ScanInformation/{tag}") for tag in tags)),
                root.findtext("ScanInformation/AxisName", ""),
                omega=drives.get("Omega"),
            )
            yield _convert_coupled_axis(scan_range, drives.get("TwoTheta"))


@register_format(signature=r"\*COUNT\s*=")
def read_asc(path: Path) -> Iterator[Range]:
    """Parse `*KEY = value` lines, which apply until redefined, and the counts after them."""
    keys: dict[str, str] = {}
    data: list[str] = []
    for line in map(str.strip, [*read_text(path).splitlines(), "*END"]):
        if not line.startswith("*"):
            data += [line] if "COUNT" in keys else []
        elif "=" in line:
            key, _, value = line[1:].partition("=")
            keys[key.strip().upper()] = value.strip()
        elif line.upper() == "*END" and "COUNT" in keys:
            counts, declared_count = (
                parse_numbers(" ".join(data).replace(",", " ")),
                int(keys.pop("COUNT")),
            )
            if len(counts) < declared_count:
                raise TruncatedFileError
            if len(counts) > declared_count:
                raise FormatError(f"it declares {declared_count} points and holds {len(counts)}")
            start, stop, step = (parse_number(keys.get(key)) for key in ("START", "STOP", "STEP"))
            axis = build_stepped_axis(start, step, declared_count)
            if (
                stop is not None
                and declared_count > 1
                and abs(axis[-1] - stop) < 1e-6 * declared_count
            ):
                axis = build_stepped_axis(
                    start, (stop - axis[0]) / (declared_count - 1), declared_count
                )  # STEP is rounded
            scan_range = Range(
                Pattern(
                    axis,
                    counts,
                    "2theta",
                    resolve_wavelength(parse_number(keys.get("WAVE_LENGTH1"))),
                ),
                keys.get("SAMPLE") or None,
                counting_time=_compute_counting_time(
                    *map(keys.get, ("YUNIT", "STEP", "SPEED", "SPEED_DIM"))
                ),
                scan_axis=keys.get("SCAN_AXIS", ""),
            )
            yield _convert_coupled_axis(scan_range, None)
            data = []


def _convert_coupled_axis(scan_range: Range, two_theta: float | None) -> Range:
    """Convert the ω axis of an `OmegaTwoTheta` scan to 2θ. Other scans are returned unchanged.

    2θ - 2ω is constant during the scan, so the header's `two_theta` and ω give it.
    """
    if not is_coupled_omega_scan(scan_range.scan_axis):
        return scan_range
    offset = (
        0.0 if two_theta is None or scan_range.omega is None else two_theta - 2 * scan_range.omega
    )
    pattern = replace(scan_range.pattern, axis=2 * scan_range.pattern.axis + offset)
    return replace(scan_range, pattern=pattern, scan_axis="")


def _parse_profile(text: str, wavelength: float | None) -> Pattern:
    """Parse rows of angle, intensity and attenuator factor. A factor of 0 means 1."""
    angle, intensity, *factors = parse_rows(text.splitlines()).T
    if factors:
        intensity = intensity * (factors[0] + (factors[0] == 0))
    return Pattern(angle, intensity, "2theta", wavelength)


def _compute_counting_time(
    intensity_unit: str | None, step: str | None, speed: str | None, speed_unit: str | None
) -> float | None:
    """Return the seconds per point. `speed` is in degrees per minute, or seconds per step."""
    degrees, rate = parse_number(step), parse_number(speed)
    if "cps" in (intensity_unit or "").lower() or not (degrees and rate and speed_unit):
        return None
    return 60 * abs(degrees) / rate if "min" in speed_unit.lower() else rate
