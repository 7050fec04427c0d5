"""Integrate detector images with pyFAI, using the calibration in a .poni file."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from aml.core import limits
from aml.core.beam import resolve_wavelength
from aml.core.errors import InputError, Parameter, TooLargeError
from aml.core.library import Pattern, Unit
from aml.readers.diagnostics import mark_uncacheable
from aml.readers.formats.errors import FormatError
from aml.readers.formats.pixel_masks import find_invalid_pixels
from aml.readers.formats.ranges import Range
from aml.readers.formats.registry import register_format
from aml.readers.formats.ring_sharpness import (
    PolarGrid,
    build_polar_grid,
    find_sharper_flip,
)
from aml.readers.text import check_file

_PYFAI_UNITS = {"2theta": "2th_deg", "q_nm": "q_nm^-1", "q_A": "q_A^-1"}
_MAX_FRAME_PIXELS = 50_000_000  # the largest detectors have 36 million
_MAX_PONI_BYTES = 2**20
_TIFF_SUFFIXES = (".tif", ".tiff")
_BIGTIFF_SIGNATURES = (b"II+\0", b"MM\0+")
type _Frame = tuple[np.ndarray, Mapping[str, Any]]  # the pixels and the header
_DETECTOR_FILE = re.compile(rb"(?im)^detector:.*[./]|(filename|splinefile)\W+(?!none|null)\w")


@register_format(
    *_TIFF_SUFFIXES, ".cbf", ".edf", ".img", ".mccd", ".mar3450", ".sfrm", ".gfrm", kind="image"
)
def read_image(path: Path, poni: Path | None, unit: Unit | None) -> Iterator[Range]:
    """Yield a range for each frame, with about one point per pixel of radius."""
    if not (find_spec("pyFAI") and find_spec("fabio")):
        raise InputError(
            "it is a detector image, which needs the `images` extra. In a checkout, run "
            "`uv sync --inexact --extra images`."
        )
    poni = Path(poni) if poni else _find_poni_file(path)
    check_file(poni, _MAX_PONI_BYTES)
    integrator = _load_integrator(poni, content := poni.read_bytes())
    if _DETECTOR_FILE.search(content):  # its mask or distortion map is in another file
        mark_uncacheable()
    wavelength = resolve_wavelength(1e10 * (integrator.wavelength or 0))
    unit = unit if unit and wavelength else "2theta"
    for data, header in _read_frames(path):
        _check_shape(data, integrator.detector, poni)
        mask = find_invalid_pixels(data, header)
        if integrator.detector.mask is not None:
            mask |= integrator.detector.mask.astype(bool)
        if direction := find_sharper_flip(data, mask, _get_polar_grid(poni, content, data.shape)):
            raise InputError(
                t"its rings are not sharp with {poni.name}, but are once the image is flipped "
                t"{direction}. The calibration was made on a flipped image, as Dioptas and Fit2D "
                t"display them. Calibrate again with pyFAI-calib2, and name the result with "
                t"{Parameter('poni')}."
            )
        result = integrator.integrate1d(
            data,
            _compute_point_count(integrator, data.shape),
            unit=_PYFAI_UNITS[unit],
            mask=mask,
            method=("bbox", "histogram", "cython"),
        )
        intensity = np.where(result.count > 0, result.intensity, np.nan)
        yield Range(Pattern(result.radial, intensity, unit, wavelength))


def _find_poni_file(image: Path) -> Path:
    poni_files = sorted(
        file
        for file in image.parent.iterdir()
        if file.suffix.lower() == ".poni" and not file.name.startswith((".", "~"))
    )
    if len(poni_files) != 1:
        names = ", ".join(file.name for file in poni_files)
        raise InputError(
            t"it is a detector image, and its directory has {len(poni_files) or 'no'} .poni files"
            t"{names and f' ({names})'}. Name its calibration with {Parameter('poni')}."
        )
    return poni_files[0]


@lru_cache(maxsize=1)
def _load_integrator(poni: Path, content: bytes) -> Any:
    """Load `poni`. The integrator stores every pixel's angle, so it is cached by `content`."""
    import pyFAI

    invalid_file_error = InputError(
        f"{poni.name} is not a pyFAI calibration, with a detector and a distance."
    )
    try:
        integrator = pyFAI.load(str(poni))
    except Exception as error:  # pyFAI raises several exception types
        raise invalid_file_error from error
    if not integrator.detector.pixel1 or b"distance" not in content.lower():
        raise invalid_file_error
    return integrator


@lru_cache(maxsize=1)
def _get_polar_grid(poni: Path, content: bytes, shape: tuple[int, int]) -> PolarGrid:
    integrator = _load_integrator(poni, content)
    two_theta, azimuth = (integrator.center_array(shape, unit=u) for u in ("2th_rad", "chi_rad"))
    return build_polar_grid(two_theta, azimuth, _compute_point_count(integrator, shape))


def _read_frames(path: Path) -> Iterator[_Frame]:
    import fabio

    if path.suffix.lower() in _TIFF_SUFFIXES and _is_compressed_or_bigtiff(path):
        yield from _read_tiff_pages(path)
        return
    _check_pixel_counts(_read_pixel_counts(path))
    with fabio.open(str(path)) as image:
        for frame in image.frames():
            yield (
                frame.data,
                {**frame.header, **_parse_tiff_description(frame.header.get("imageDescription"))},
            )


def _is_compressed_or_bigtiff(path: Path) -> bool:
    """fabio reads neither in full. It reads the others, since Pillow has no 64-bit pixels."""
    from PIL import TiffImagePlugin as tiff

    with path.open("rb") as stream:
        header = stream.read(8)
        if header.startswith(_BIGTIFF_SIGNATURES):
            return True
        tags = tiff.ImageFileDirectory_v2(header)
        stream.seek(tags.next)
        tags.load(stream)
    return bool(tags.get(tiff.COMPRESSION, 1) != 1)


def _read_tiff_pages(path: Path) -> Iterator[_Frame]:
    """Each page as it is stored: with its own integer type, and not rotated for display."""
    from PIL import ExifTags, Image, ImageSequence
    from PIL import TiffImagePlugin as tiff

    try:
        image = Image.open(path, formats=["TIFF"])
    except Image.DecompressionBombError:
        raise TooLargeError(
            f"it is over the limit of {_MAX_FRAME_PIXELS:,} pixels an image."
        ) from None
    except Image.UnidentifiedImageError:
        raise FormatError(
            "it is damaged, or its pixel type is not read from a compressed TIFF or a BigTIFF. "
            "Save it uncompressed, or little-endian with at most 32 bits a pixel"
        ) from None
    with image:
        _check_pixel_counts([page.width * page.height for page in ImageSequence.Iterator(image)])
        for page in ImageSequence.Iterator(image):
            tags = dict(page.getexif())
            page.getexif().pop(ExifTags.Base.Orientation, None)
            data = np.array(page)
            if page.mode == "I":  # Pillow's type for int16, int32 and uint32
                kind = "i" if tags.get(tiff.SAMPLEFORMAT) == 2 else "u"
                data = data.astype(f"{kind}{tags[tiff.BITSPERSAMPLE] // 8}")
            yield data, _parse_tiff_description(tags.get(tiff.IMAGEDESCRIPTION))


def _parse_tiff_description(description: str | None) -> dict[str, str]:
    """The `key=value` fields, in which fabio stores a header."""
    return dict(re.findall(r"\b(\w+) ?= ?([^\s;]+)", str(description or "")))


def _read_pixel_counts(path: Path) -> list[int]:
    """The frame sizes that the header declares."""
    import fabio
    from fabio.TiffIO import TiffIO

    if path.suffix.lower() in _TIFF_SUFFIXES:
        with TiffIO(str(path)) as tiff:
            pages = map(tiff.getInfo, range(tiff.getNumberOfImages()))
            sizes = [int(page["nRows"]) * int(page["nColumns"]) for page in pages]
    else:
        keys = fabio.openheader(str(path)).header
        sizes = [
            int(keys.get("X-Binary-Number-of-Elements", 0)),
            int(keys.get("Dim_1", 0)) * int(keys.get("Dim_2", 0)),
        ]
    return sizes


def _check_pixel_counts(sizes: list[int]) -> None:
    """Call this before decompressing, since an image can be far larger than its file."""
    limits.check_limit(max(sizes), _MAX_FRAME_PIXELS, "pixels an image")
    limits.check_limit(sum(sizes), limits.MAX_LIBRARY_VALUES, "pixels a file")


def _check_shape(data: np.ndarray, detector: Any, poni: Path) -> None:
    if data.ndim != 2:
        raise InputError("it is a colour image, not a detector frame.")
    expected = detector.shape or detector.max_shape
    if expected and tuple(expected) != data.shape and not _is_binned(data, detector):
        raise InputError(
            t"it has {data.shape[0]} × {data.shape[1]} pixels, but the detector of {poni.name} "
            t"has {expected[0]} × {expected[1]}. Name its own calibration with {Parameter('poni')}."
        )


def _is_binned(data: np.ndarray, detector: Any) -> bool:
    """Whether `data` is a binned frame of a named detector, whose pixel size pyFAI adjusts."""
    return bool(detector.force_pixel and detector.guess_binning(data))


def _compute_point_count(integrator: Any, shape: tuple[int, int]) -> int:
    radii = integrator.center_array(shape, unit="r_m")
    return round(np.ptp(radii) / max(integrator.detector.pixel1, integrator.detector.pixel2))
