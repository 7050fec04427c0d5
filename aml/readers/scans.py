"""Read the scans in one file."""

from pathlib import Path

from aml.core import limits
from aml.core.beam import apply_beam, check_beam
from aml.core.errors import InputError, Parameter
from aml.core.library import Pattern, Unit
from aml.readers import format_detection
from aml.readers.formats.columns import read_columns
from aml.readers.formats.ranges import Range, combine_ranges
from aml.readers.formats.ranges import Scan as Scan
from aml.readers.formats.registry import get_suffixes
from aml.readers.text import check_file

COLUMN_SUFFIXES = get_suffixes("columns")
IMAGE_SUFFIXES = get_suffixes("image")
SUFFIXES = (*COLUMN_SUFFIXES, *get_suffixes("vendor"), *IMAGE_SUFFIXES)
_MAX_TWO_THETA_DEGREES = 180.0  # the backscattering limit


def is_scan_file(path: Path, also: tuple[str, ...] = ()) -> bool:
    hidden = path.name.startswith((".", "~"))
    return path.suffix.lower() in SUFFIXES + also and not hidden and path.is_file()


def read_scans(
    path: str | Path,
    *,
    unit: Unit | None = None,
    wavelength: float | str | None = None,
    poni: Path | None = None,
) -> list[Scan]:
    """Read every scan in `path`, in file order, with repeats averaged and ranges joined.

    `unit` and `wavelength` (Å, or an anode such as "Cu") apply if the file does not declare them.
    `poni` is the calibration of a detector image, by default the one in the image's directory.
    """
    path = Path(path)
    unit, wavelength = check_beam(unit, wavelength)
    try:
        scans = combine_ranges(_read_ranges(path, poni, unit), path.name)
        for scan in scans:
            _check_angles(scan.pattern)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except InputError as error:
        if path.name in str(error):
            raise
        raise type(error)(t"{path.name}: {error}") from None
    return [
        scan._replace(pattern=apply_beam(scan.pattern, path.name, unit, wavelength))
        for scan in scans
    ]


def read_pattern(
    path: str | Path,
    *,
    unit: Unit | None = None,
    wavelength: float | str | None = None,
    poni: Path | None = None,
) -> Pattern:
    """Read the single scan in a text file, a vendor file or a detector image.

    The options are those of `read_scans`.
    """
    scans = read_scans(path, unit=unit, wavelength=wavelength, poni=poni)
    if len(scans) > 1:
        raise InputError(
            t"{Path(path).name} holds {len(scans)} scans, not one. To map them, give the file as "
            t"{Parameter('patterns')}, or to `aml.read_library`."
        )
    return scans[0].pattern


def _read_ranges(path: Path, poni: Path | None, unit: Unit | None) -> list[Range]:
    check_file(path, limits.MAX_PATTERN_FILE_BYTES)
    scan_format = format_detection.detect_format(path)
    return (
        format_detection.read_ranges(path, scan_format, poni, unit)
        if scan_format
        else read_columns(path)
    )


def _check_angles(pattern: Pattern) -> None:
    if pattern.unit == "2theta" and pattern.axis[-1] > _MAX_TWO_THETA_DEGREES:
        raise InputError(
            f"its 2θ reaches {pattern.axis[-1]:g}, so it is not in degrees. Name the unit in its "
            "heading, as in `2theta (centidegrees)`."
        )
