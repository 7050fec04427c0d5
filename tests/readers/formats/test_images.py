import struct
import zlib

import numpy as np
import pytest

import aml
from aml.core.errors import InputError, TooLargeError
from aml.readers.scans import read_pattern, read_scans

pytestmark = pytest.mark.slow
PONI = """poni_version: 2
Detector: Detector
Detector_config: {"pixel1": 0.0004, "pixel2": 0.0004, "max_shape": [200, 240]}
Distance: 0.1
Poni1: 0.04
Poni2: 0.048
Rot1: 0
Rot2: 0
Rot3: 0
Wavelength: 1e-10
"""


def simulate_ring(angle):
    """Counts on a flat detector, with a gap between its modules."""
    rows, columns = np.indices((200, 240)) + 0.5
    angles = np.degrees(np.arctan(0.0004 * np.hypot(rows - 100, columns - 120) / 0.1))
    counts = (100 + 900 * np.exp(-(((angles - angle) / 0.5) ** 2))).astype(np.int32)
    counts[40:70] = -1
    return counts


@pytest.fixture
def fabio():
    pytest.importorskip("pyFAI")
    return pytest.importorskip("fabio")


@pytest.mark.parametrize("suffix", ["tif", "edf", "cbf"])
def test_ring_integrates_to_peak_at_its_angle(fabio, write, suffix):
    path = write("beam.poni", PONI).with_name(f"a.{suffix}")
    fabio.factory(f"{suffix}image").__class__(data=simulate_ring(15)).write(str(path))
    pattern = read_pattern(path)
    assert pattern.axis[np.nanargmax(pattern.intensity)] == pytest.approx(15, abs=0.15)
    assert np.nanmin(pattern.intensity) >= 99  # the gap is masked
    assert (pattern.unit, pattern.wavelength) == ("2theta", pytest.approx(1))
    in_q = read_pattern(path, unit="q_A")
    expected = 4 * np.pi * np.sin(np.radians(7.5))
    assert in_q.axis[np.nanargmax(in_q.intensity)] == pytest.approx(expected, abs=0.02)


def test_each_frame_is_a_scan(fabio, write):
    path = write("beam.poni", PONI).with_name("a.edf")
    image = fabio.edfimage.EdfImage(data=simulate_ring(10))
    image.append_frame(data=simulate_ring(20))
    image.write(str(path))
    patterns = [scan.pattern for scan in read_scans(path)]
    assert [round(p.axis[np.nanargmax(p.intensity)]) for p in patterns] == [10, 20]


def test_missing_ambiguous_or_mismatched_calibration_is_refused(fabio, write, tmp_path):
    fabio.edfimage.EdfImage(data=simulate_ring(15)).write(str(path := tmp_path / "a.edf"))
    with pytest.raises(InputError, match=r"no \.poni files.*--poni"):
        read_scans(path)
    matching_poni, other = (
        write("b.poni", PONI),
        write("c.poni", PONI.replace("200, 240", "100, 120")),
    )
    with pytest.raises(InputError, match=r"b\.poni, c\.poni.*--poni"):
        read_scans(path)
    assert len(read_scans(path, poni=matching_poni)) == 1
    with pytest.raises(InputError, match="has 200 × 240 pixels"):
        read_scans(path, poni=other)
    with pytest.raises(InputError, match="not a pyFAI calibration"):
        read_scans(path, poni=write("d.poni", "notes"))
    with pytest.raises(InputError, match="damaged"):
        read_scans(write("a.tif", "no image"), poni=matching_poni)


def test_image_over_pixel_limit_is_refused(fabio, write):
    from PIL import Image

    path = write("beam.poni", PONI).with_name("a.tif")
    Image.new("1", (8000, 8000)).save(path, compression="tiff_lzw")
    with pytest.raises(TooLargeError, match="pixels"):
        read_scans(path)


def test_images_are_read_as_library_and_from_watched_directory(fabio, write, cli, tmp_path):
    poni, table = write("beam.poni", PONI), write("sites.csv", "id,x,y\nB,0,0\nA,5,0\n")
    (image_directory := tmp_path / "images").mkdir()
    for name, angle in (("A", 10), ("B", 20)):
        fabio.edfimage.EdfImage(data=simulate_ring(angle)).write(
            str(image_directory / f"{name}.edf")
        )
    library = aml.read_library(table, image_directory, poni=poni)
    assert library.axis[np.nanargmax(library.patterns, axis=1)].round().tolist() == [20, 10]
    arguments = (
        "--compositions",
        table,
        "--watch",
        image_directory,
        "--import-existing",
        "--poni",
        poni,
    )
    assert cli("run", *arguments, "--kernel", "cosine", "--settle", 0.05, "--out", "out")[0] == 0
    assert cli("run", "--resume", "--out", "out")[0] == 0
    with aml.Record.open("out") as record:
        assert (sorted(record.journal.good_scans), record.notes.source.poni) == ([0, 1], str(poni))


ROWS, COLUMNS = np.indices((200, 240)) + 0.5
IS_GAP = (ROWS > 40) & (ROWS < 70)


def read_frame(fabio, write, frame, header=None, poni=PONI):
    path = write("beam.poni", poni).with_name("a.edf")
    fabio.edfimage.EdfImage(data=frame, header=header).write(str(path))
    return read_pattern(path)


@pytest.mark.parametrize(
    ("dtype", "marker", "header"),
    [
        ("u2", 65535, None),
        ("i2", 32767, None),
        ("i4", 65535, None),
        ("u4", 2**32 - 2, None),
        ("f4", 2**32 - 1, None),
        ("f4", -1, None),
        ("f8", -2, None),
        ("u2", 0, None),
        ("f4", 999.9, {"Dummy": "999.9"}),
        ("u2", 9000, {"Dummy": "9001", "DDummy": "2"}),
    ],
)
def test_gap_marker_is_masked(fabio, write, dtype, marker, header):
    frame = np.where(IS_GAP, marker, 100).astype(dtype)
    intensity = read_frame(fabio, write, frame, header).intensity
    assert 99 < np.nanmin(intensity) < np.nanmax(intensity) < 165  # 100 / cos³(2θ) in the corners


@pytest.mark.parametrize("dtype", ["i4", "f4"])
@pytest.mark.parametrize(("sigma", "marker"), [(1, -1), (20, -1), (20, -2), (20, -9999)])
def test_negative_noise_is_kept_and_gap_is_masked(fabio, write, dtype, sigma, marker):
    noise = np.random.default_rng(0).normal(0, sigma, IS_GAP.shape).round()
    pattern = read_frame(fabio, write, np.where(IS_GAP, marker, noise).astype(dtype))
    reference = read_frame(fabio, write, np.where(IS_GAP, np.nan, noise + 1000))
    pedestal = read_frame(fabio, write, np.where(IS_GAP, np.nan, 1000.0))
    difference = pattern.intensity - (reference.intensity - pedestal.intensity)
    assert np.nanmean(np.abs(difference)) < 0.05 * sigma


def test_dummy_in_tiff_description_is_masked(fabio, write):
    path = write("beam.poni", PONI).with_name("a.tif")
    frame = np.where(IS_GAP, 7777, 100).astype("f4")
    fabio.tifimage.TifImage(data=frame, header={"Dummy": "7777"}).write(str(path))
    assert np.nanmax(read_pattern(path).intensity) < 165


def encode_tiff(pages, *, is_bigtiff, is_compressed, orientation=1):
    """One strip for each page, following the TIFF 6.0 and BigTIFF layouts."""
    order = ">" if pages[0].dtype.byteorder == ">" else "<"
    offset_code, count_code = "QQ" if is_bigtiff else "IH"
    content = b"MM" if order == ">" else b"II"
    content += struct.pack(f"{order}3H", 43, 8, 0) if is_bigtiff else struct.pack(f"{order}H", 42)
    offset_size = struct.calcsize(order + offset_code)
    for page in pages:
        strip = zlib.compress(page.tobytes()) if is_compressed else page.tobytes()
        start = len(content) + offset_size
        tags = {256: page.shape[1], 257: len(page), 258: 8 * page.itemsize}
        tags |= {259: 8 if is_compressed else 1, 262: 1, 273: start, 274: orientation}
        tags |= {278: len(page), 279: len(strip), 339: 1 + "uif".index(page.dtype.kind)}
        content += struct.pack(order + offset_code, start + len(strip)) + strip
        content += struct.pack(order + count_code, len(tags))
        for tag, value in tags.items():
            type_id, code = (4, "I") if tag in (273, 279) else (3, "H")
            content += struct.pack(f"{order}HH{offset_code}", tag, type_id, 1)
            content += struct.pack(order + code, value).ljust(offset_size, b"\0")
    return content + bytes(offset_size)


@pytest.mark.parametrize(
    ("dtype", "is_bigtiff", "is_compressed"),
    [
        *((dtype, False, True) for dtype in ("<u2", ">u2", "<i2", "<u4", ">i4", ">f4")),
        ("<u4", True, False),
        ("<f4", True, True),
        ("<f8", False, False),
    ],
)
def test_tiff_variant_matches_edf(fabio, write, tmp_path, dtype, is_bigtiff, is_compressed):
    frames = [simulate_ring(angle).astype(dtype) for angle in (10, 20)]  # -1 wraps to the maximum
    expected = [read_frame(fabio, write, simulate_ring(angle)).intensity for angle in (10, 20)]
    content = encode_tiff(frames, is_bigtiff=is_bigtiff, is_compressed=is_compressed)
    (tmp_path / "b.tif").write_bytes(content)
    actual = [scan.pattern.intensity for scan in read_scans(tmp_path / "b.tif")]
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


OFF_CENTRE_PONI = PONI.replace("Poni1: 0.04", "Poni1: 0.028").replace("0.048", "0.04")


def simulate_frame(sample):
    """Counts for `OFF_CENTRE_PONI`, whose beam is at row 70 and column 100."""
    rng = np.random.default_rng(0)
    radius, azimuth = np.hypot(ROWS - 70, COLUMNS - 100), np.arctan2(ROWS - 70, COLUMNS - 100)
    rings = sum(np.exp(-(((radius - centre) / 1.5) ** 2)) for centre in (35, 58, 66, 90, 120))
    spots = sum(np.exp(-(((azimuth - centre) / 0.02) ** 2)) for centre in rng.uniform(-3, 3, 20))
    signal = {
        "powder": 500 * rings,
        "weak": 8 * rings,
        "textured": 500 * rings * np.cos(azimuth) ** 8,
        "spotty": 2000 * rings * spots,
        "amorphous": 300 * np.exp(-(((radius - 60) / 15) ** 2)),
        "shadowed": 5 * ROWS * (COLUMNS > 60),
    }[sample]
    return rng.poisson(30 + signal).astype("i4")


@pytest.mark.parametrize(
    "sample", ["powder", "weak", "textured", "spotty", "amorphous", "shadowed"]
)
def test_correctly_calibrated_frame_is_read(fabio, write, sample):
    pattern = read_frame(fabio, write, simulate_frame(sample), poni=OFF_CENTRE_PONI)
    assert np.nanmean(pattern.intensity) > 30


@pytest.mark.parametrize("sample", ["powder", "weak", "textured", "spotty"])
@pytest.mark.parametrize(("axis", "direction"), [(0, "top to bottom"), (1, "left to right")])
def test_calibration_of_flipped_frame_is_refused(fabio, write, sample, axis, direction):
    with pytest.raises(InputError, match=f"not sharp with beam.poni.*flipped {direction}"):
        read_frame(fabio, write, np.flip(simulate_frame(sample), axis), poni=OFF_CENTRE_PONI)


def test_tiff_orientation_tag_is_ignored(fabio, write, tmp_path):
    frame = simulate_frame("powder")
    expected = read_frame(fabio, write, frame, poni=OFF_CENTRE_PONI).intensity
    content = encode_tiff([frame], is_bigtiff=False, is_compressed=True, orientation=4)
    (tmp_path / "b.tif").write_bytes(content)
    np.testing.assert_allclose(read_pattern(tmp_path / "b.tif").intensity, expected)


@pytest.mark.parametrize(
    ("pyfai_unit", "unit", "expected"),
    [
        ("2th_deg", "2theta", 15),
        ("2th_rad", "2theta", 15),
        ("q_A^-1", "q_A", 4 * np.pi * np.sin(np.radians(7.5))),
        ("q_nm^-1", "q_nm", 40 * np.pi * np.sin(np.radians(7.5))),
    ],
)
def test_pyfai_xrdml_export_is_read(fabio, write, tmp_path, pyfai_unit, unit, expected):
    integrator = pytest.importorskip("pyFAI").load(str(write("beam.poni", PONI)))
    path, method = tmp_path / "a.xrdml", ("no", "histogram", "cython")
    integrator.integrate1d(
        simulate_ring(15), 200, unit=pyfai_unit, filename=str(path), method=method
    )
    pattern = read_pattern(path)
    assert pattern.axis[pattern.intensity.argmax()] == pytest.approx(expected, rel=0.02)
    assert (pattern.unit, pattern.wavelength) == (unit, pytest.approx(1))
