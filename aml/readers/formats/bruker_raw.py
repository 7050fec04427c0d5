"""Read Bruker's little-endian binary .raw, versions 2 to 4. Offsets are in bytes."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from aml.core.arrays import Floats
from aml.core.beam import resolve_wavelength
from aml.core.library import Pattern
from aml.readers.formats.errors import FormatError, TruncatedFileError
from aml.readers.formats.parsing import build_stepped_axis, get_stage_position
from aml.readers.formats.ranges import Range
from aml.readers.formats.registry import register_format

# Scan type codes of version 3. All other codes scan 2θ.
_DRIVES_BY_SCAN_TYPE = {
    3: "Rocking",
    4: "Chi",
    5: "Phi",
    6: "X",
    7: "Y",
    8: "Z",
    9: "Aux1",
    10: "Aux2",
}
_DRIVES_BY_SCAN_TYPE |= {11: "Aux3", 12: "Psi", 13: "hkl", 14: "reciprocal space", 9999: "Tube"}
_UNSUPPORTED_SIGNATURES = {
    b"RAW ": "it is Bruker's version 1, from DIFFRAC-AT. Export it as .xy or .uxd from "
    "DIFFRAC.EVA or PowDLL",
    b"RAW_": "it is STOE's .raw, not Bruker's. Export it as .xy from WinXPOW",
    b"FI\0\0": "it is Rigaku's .raw, not Bruker's. Export it as .ras, .asc or .xy",
}
_MISSING_VALUE = -9999.0
# Record types of version 4.
_RANGE_RECORDS, _TEXT_RECORD, _HARDWARE_RECORD, _DRIVE_RECORD = (0, 160), 10, 30, 50


@register_format(".raw")
def read_raw(path: Path) -> Iterator[Range]:
    data = path.read_bytes()
    for signature, read in (
        (b"RAW2", _read_version_2),
        (b"RAW1.01", _read_version_3),
        (b"RAW4", _read_version_4),
    ):
        if data.startswith(signature):
            return read(data)
    raise FormatError(
        _UNSUPPORTED_SIGNATURES.get(
            data[:4], "it is not Bruker's version 2, 3 or 4. Export it as .xy"
        )
    )


def _unpack_fields(data: bytes, offset: int, layout: str) -> tuple[Any, ...]:
    if offset + struct.calcsize(f"<{layout}") > len(data):
        raise TruncatedFileError
    return struct.unpack_from(f"<{layout}", data, offset)


def _unpack_string(data: bytes, offset: int, length: int) -> str:
    return data[offset : offset + length].partition(b"\0")[0].decode("latin-1").strip()


def _unpack_column(
    data: bytes, offset: int, point_count: int, record_size: int, dtype: str = "<f4"
) -> Floats:
    """Return the first value of each of `point_count` records, with NaN for a missing one."""
    size = np.dtype(dtype).itemsize
    if record_size < size:
        raise FormatError(f"its record size {record_size} is below the minimum of {size} bytes")
    if offset + (point_count - 1) * record_size + size > len(data):
        raise TruncatedFileError
    values = np.ndarray(point_count, dtype, data, offset, (record_size,)).astype(float)
    return np.where(values == _MISSING_VALUE, np.nan, values)


def _round_float32(value: float) -> float:
    """Return the shortest decimal equal to the float32 `value`, so errors do not accumulate."""
    return float(str(np.float32(value)))


def _read_version_2(data: bytes) -> Iterator[Range]:
    wavelength = resolve_wavelength(
        _round_float32(*_unpack_fields(data, 190, "f")), _unpack_string(data, 188, 2)
    )
    offset = 256
    for _ in range(*_unpack_fields(data, 4, "H")):
        length, point_count, seconds, step, start = _unpack_fields(data, offset, "HH4xfff")
        counts = _unpack_column(data, offset + length, point_count, 4)
        axis = build_stepped_axis(_round_float32(start), _round_float32(step), point_count)
        yield Range(
            Pattern(axis, counts, "2theta", wavelength), _unpack_string(data, 8, 32), None, seconds
        )
        offset += _check_record_length(length) + 4 * point_count


def _read_version_3(data: bytes) -> Iterator[Range]:
    wavelength = resolve_wavelength(_unpack_fields(data, 624, "d")[0], _unpack_string(data, 608, 4))
    offset = 712
    for _ in range(*_unpack_fields(data, 12, "I")):
        length, point_count, omega, start, x, y = _unpack_fields(data, offset, "IIdd16xdd")
        step, seconds, scan_type = _unpack_fields(data, offset + 176, "d8xfi")
        variable_flags, record_size, extra_header_size = _unpack_fields(data, offset + 248, "III")
        offset, record_size = (
            offset + _check_record_length(length) + extra_header_size,
            record_size or 4,
        )
        counts = _unpack_column(data, offset, point_count, record_size)
        if variable_flags & 1:  # each count is followed by its 2θ
            axis = _unpack_column(data, offset + 4, point_count, record_size, "<f8")
        else:
            axis = build_stepped_axis(start, step, point_count)
        pattern = Pattern(axis, counts, "2theta", wavelength)
        yield Range(
            pattern,
            _unpack_string(data, 326, 60) or None,
            (x, y),
            seconds,
            _DRIVES_BY_SCAN_TYPE.get(scan_type, ""),
            omega=omega,
        )
        offset += record_size * point_count


def _read_version_4(data: bytes) -> Iterator[Range]:
    name, wavelength, offset = None, None, 61
    while (record_type := _unpack_fields(data, offset, "I")[0]) not in _RANGE_RECORDS:
        length = _check_record_length(*_unpack_fields(data, offset + 4, "I"))
        if record_type == _TEXT_RECORD and _unpack_string(data, offset + 12, 24) == "SAMPLEID":
            name = _unpack_string(data, offset + 36, length - 36) or None
        elif record_type == _HARDWARE_RECORD:
            anode = _unpack_string(data, offset + 116, 4)
            wavelength = resolve_wavelength(_unpack_fields(data, offset + 80, "d")[0], anode)
        offset += length
    data_end = len(data.rstrip(b"\0"))
    while offset < data_end:
        if _unpack_fields(data, offset, "I")[0] not in _RANGE_RECORDS:
            raise TruncatedFileError
        start, step, point_count, seconds = _unpack_fields(data, offset + 72, "ddIf")
        record_size, extra_header_size = _unpack_fields(data, offset + 136, "II")
        data_offset = offset + 160 + extra_header_size
        counts = _unpack_column(data, data_offset, point_count, record_size)
        drives = dict(_read_drives(data, offset + 160, data_offset))
        yield Range(
            Pattern(build_stepped_axis(start, step, point_count), counts, "2theta", wavelength),
            name,
            get_stage_position(drives),
            seconds,
            _unpack_string(data, offset + 32, 24),
            omega=drives.get("Theta"),
        )
        offset = data_offset + record_size * point_count


def _read_drives(data: bytes, offset: int, end: int) -> Iterator[tuple[str, float]]:
    while offset < end:
        record_type, length = _unpack_fields(data, offset, "II")
        if record_type == _DRIVE_RECORD:
            yield _unpack_string(data, offset + 12, 24), _unpack_fields(data, offset + 56, "d")[0]
        offset += _check_record_length(length)


def _check_record_length(length: int) -> int:
    """Return `length`, which must cover the record's type and length fields."""
    if length < 8:
        raise FormatError(f"its record length {length} is below the minimum of 8 bytes")
    return length
