"""Read Bruker's .brml and .uxd files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import ZipFile

import numpy as np
from natsort import natsorted

from aml.core.arrays import Floats
from aml.core.beam import resolve_wavelength
from aml.core.library import Pattern
from aml.readers.formats.errors import FormatError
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
from aml.readers.text import read_text

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_DATA_KEYWORD = re.compile(r"_(?P<angles>2THETA)?(?P<unit>COUNTS|CPS)(?P<times>TIME)?\b")
_ANGLE_ROUNDING_DEGREES = 0.051  # a .uxd may round angles to four significant digits


@register_format(".brml")
def read_brml(path: Path) -> Iterator[Range]:
    with ZipFile(path) as archive:
        members = natsorted(set(archive.namelist()))
        referenced_members = [
            (entry.text or "").replace("\\", "/")
            for name in members
            if name.endswith("DataContainer.xml")
            for entry in parse_xml(read_zip_member(archive, name)).iterfind(
                "RawDataReferenceList/string"
            )
        ]
        for name in dict.fromkeys(
            referenced_members or filter(re.compile(r"RawData\d+\.xml$").search, members)
        ):
            yield _parse_brml_range(parse_xml(read_zip_member(archive, name)))


def _parse_brml_range(root: Element) -> Range:
    """Parse one RawData element. Its counts already include the absorber factor."""
    routes = [route for route in root.iter("DataRoute") if route.find("Datum") is not None]
    if not routes:
        return Range(Pattern(np.empty(0), np.empty(0)))
    route = next((route for route in routes if route.get("RouteFlag") == "Measured"), routes[0])
    counts = _extract_counts(route)
    axes = {a.get("AxisId") or a.get("AxisName", ""): a for a in route.iter("ScanAxisInfo")}
    if "TwoTheta" not in axes:
        return Range(Pattern(counts[:0], counts), scan_axis=next(iter(axes), ""))
    reference, start, stop, step = (
        parse_number(axes["TwoTheta"].findtext(tag)) or 0.0
        for tag in ("Reference", "Start", "Stop", "Increment")
    )
    if len(counts) < (parse_number(route.findtext(".//MeasurementPoints")) or 0):  # aborted
        axis = build_stepped_axis(start + reference, step, len(counts))
    else:
        axis = np.linspace(start + reference, stop + reference, len(counts))
    drives = {
        drive.get("LogicName", ""): parse_number(_get_value_attribute(drive, "Position"))
        for drive in root.iterfind(".//Drives/InfoData")
    }
    wavelength = resolve_wavelength(
        parse_number(_get_value_attribute(root, ".//WaveLengthAlpha1")),
        root.findtext(".//TubeMaterial"),
    )
    return Range(
        Pattern(axis, counts, "2theta", wavelength),
        _get_value_attribute(root, ".//InfoItem[@Name='SampleName']") or None,
        get_stage_position(drives),
        parse_number(route.findtext(".//TimePerStep")),
        omega=_get_start_omega(axes, drives),
    )


def _get_start_omega(axes: dict[str, Element], drives: dict[str, float | None]) -> float | None:
    """Bruker names the ω drive Theta or Omega. It is among `axes` if it moves during the scan."""
    for name in ("Theta", "Omega"):
        if name in axes:
            return sum(
                parse_number(axes[name].findtext(tag)) or 0.0 for tag in ("Reference", "Start")
            )
    return drives.get("Theta", drives.get("Omega"))


def _extract_counts(route: Element) -> Floats:
    """Return the counter's column, or for a stationary detector its slice of the single row."""
    rows = parse_rows([(datum.text or "").replace(",", " ") for datum in route.iter("Datum")])
    views = [
        view
        for view in route.iter("RawDataView")
        if "RecordedRawDataView" in view.attrib.values() or view.find("Recording") is not None
    ]
    counters = [
        view
        for view in views
        if any("counter" in part.get("LogicName", "").lower() for part in view.iter("Recording"))
    ]
    if not views:
        return rows[:, -1]
    start, length = (int((counters or views)[0].attrib[key]) for key in ("Start", "Length"))
    if length > 1 and len(rows) > 1:
        raise FormatError(
            "it holds a detector frame for each step, as a reciprocal-space map does. Export it "
            "as a scan against 2θ"
        )
    return rows[:, start : start + length].ravel()


def _get_value_attribute(parent: Element, path: str) -> str | None:
    return None if (element := parent.find(path)) is None else element.get("Value")


@register_format(".uxd", signature=r"_(?<!\w_)(2THETA)?(COUNTS|CPS)\s*[\r\n]")
def read_uxd(path: Path) -> Iterator[Range]:
    """Parse `_KEY=value` lines, which apply until redefined, and the data blocks."""
    keys: dict[str, str] = {}
    data: list[str] = []
    layout = None
    for line in [*read_text(path).splitlines(), "_END"]:
        line = line.partition(";")[0].strip()
        if not line.startswith("_"):
            data.append(line)
            continue
        if layout:
            yield _parse_uxd_range(keys, layout, data)
        layout, data = _DATA_KEYWORD.match(line.upper()), []
        key, _, value = line[1:].partition("=")
        keys[key.strip().upper()] = value.strip(" \t'\"")


def _parse_uxd_range(keys: dict[str, str], layout: re.Match[str], data: list[str]) -> Range:
    start, step = (
        parse_number(keys.get("START") or keys.get("2THETA")),
        parse_number(keys.get("STEPSIZE")),
    )
    seconds: Floats | float | None = parse_number(keys.get("STEPTIME"))
    if layout["angles"]:
        axis, counts, *times = parse_rows(data).reshape(-1, 3 if layout["times"] else 2).T
        seconds = times[0] if times else seconds
        if start is not None and step:
            exact = build_stepped_axis(start, step, len(axis))
            axis = exact if np.allclose(axis, exact, rtol=0, atol=_ANGLE_ROUNDING_DEGREES) else axis
    else:
        counts = parse_numbers(" ".join(data))
        axis = build_stepped_axis(start, step, len(counts))
    scale = 10 if keys.get("WL_UNIT", "").lower() == "nm" else 1
    wavelength = resolve_wavelength(scale * (parse_number(keys.get("WL1")) or 0), keys.get("ANODE"))
    return Range(
        Pattern(axis, counts, "2theta", wavelength),
        keys.get("SAMPLE") or None,
        get_stage_position({name: parse_number(keys.get(name)) for name in "XY"}),
        None if layout["unit"] == "CPS" else seconds,
        keys.get("DRIVE", ""),
        omega=parse_number(keys.get("THETA") or keys.get("OMEGA")),
    )
