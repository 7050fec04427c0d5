"""Synthetic files with known results, and real instrument files."""

from pathlib import Path

import numpy as np
import pytest

from aml.core.errors import InputError
from aml.readers.scans import is_scan_file, read_pattern, read_scans

FILES = Path(__file__).parent / "files"
AXIS = np.linspace(30, 40, 21)
COUNTS = np.array([100] * 7 + [102, 156, 549, 1000, 549, 156, 102] + [100] * 7)
CORNERS = [(0, 0), (5, 0), (0, 5), (5, 5)]


def find_peak_position(pattern):
    return pattern.axis[np.nanargmax(pattern.intensity)]


@pytest.mark.parametrize(
    ("name", "wavelength"),
    [
        ("attenuator.rasx", 1.5406),
        ("beamline_10_columns.dat", None),
        ("centidegrees.fxye", 0.45),
        ("counting_times.xrdml", 1.5406),
        ("counts_only.uxd", 1.5406),
        ("d_spacing.dat", 1.5406),
        ("no_counting_time.xrdml", 1.5406),
        ("radians.dat", 1.5406),
        ("rigaku.asc", 1.5406),
        ("step_counts.gsa", None),
    ],
)
def test_reference_scan_is_read(name, wavelength):
    pattern = read_pattern(FILES / name)
    np.testing.assert_allclose([pattern.axis, pattern.intensity], [AXIS, COUNTS], atol=1e-3)
    assert (pattern.unit, pattern.wavelength) == ("2theta", pytest.approx(wavelength, abs=1e-4))
    assert is_scan_file(FILES / name)


@pytest.mark.parametrize(
    ("name", "peaks", "positions"),
    [
        ("map.ras", [33, 33, 37, 37], CORNERS),
        ("map.xrdml", [33, 33, 37, 37], CORNERS),
        ("two_measurements.xrdml", [33, 37], CORNERS[:2]),
        ("rigaku_pairs.txt", [33, 33, 37, 37], [None] * 4),
    ],
)
def test_map_file_yields_every_scan(name, peaks, positions):
    scans = read_scans(FILES / name)
    assert [find_peak_position(scan.pattern) for scan in scans] == peaks
    assert [scan.position for scan in scans] == positions
    with pytest.raises(InputError, match=f"holds {len(peaks)} scans.*--patterns"):
        read_pattern(FILES / name)


def test_column_pairs_keep_names():
    assert read_scans(FILES / "rigaku_pairs.txt")[1].name == "film_001_2_5-000_0-000"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("rocking_curve.ras", "axis is ω"),
        ("rocking_curve.rasx", "axis is ω"),
        ("pdf.gr", r"G\(r\)"),
    ],
)
def test_non_diffraction_data_is_refused(name, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_scans(FILES / name)


def test_repeats_are_averaged():
    np.testing.assert_array_equal(read_pattern(FILES / "repeated.xrdml").intensity, COUNTS + 1)


def test_path_in_header_does_not_set_unit():
    pattern = read_pattern(FILES / "unit_from_path.dat", unit="q_A")
    assert pattern.axis[[0, -1]] == pytest.approx([2.11, 2.79], abs=0.01)


@pytest.mark.parametrize("name", ["cobalt.csv", "cobalt.xy"])
def test_anode_sets_wavelength(name):
    pattern = read_pattern(FILES / name)
    assert (pattern.unit, pattern.wavelength) == ("2theta", pytest.approx(1.789, abs=1e-4))
    assert pattern.intensity.max() == 1000


def test_masked_points():
    assert np.isnan(read_pattern(FILES / "nan_gap.xy").intensity).sum() == 2


@pytest.mark.parametrize(
    ("name", "background"), [("overlap.xy", 100), ("overlap_same_angle.xy", 103)]
)
def test_overlapping_ranges_are_joined_at_one_scale(name, background):
    pattern = read_pattern(FILES / name)
    np.testing.assert_array_equal(pattern.intensity[:12], COUNTS[:12])
    assert pattern.intensity[-5:] == pytest.approx(background, rel=0.02)
    assert pattern.axis[-1] >= 40


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("TiO2.raw", (1647, 10, 70.041, 27.472, 11493)),
        ("brk_raw2.raw", (7251, 5, 150, 36.26, 25185)),  # zincite's strongest line is at 36.25°
    ],
)
def test_real_bruker_files(shared, name, expected):
    pattern = read_pattern(shared / "instrument-files" / name)
    summary = (
        len(pattern.axis),
        *pattern.axis[[0, -1]],
        find_peak_position(pattern),
        pattern.intensity.max(),
    )
    assert (*summary, pattern.wavelength) == pytest.approx((*expected, 1.5406), abs=1e-3)


@pytest.mark.parametrize(
    "name", ["TiO2.raw", "XRD-918-16_10.xrdml", "TwoTheta_scan_powder.rasx", "XRD_RIGAKU.ras"]
)
def test_real_files_agree_with_geddes(shared, name):
    geddes = pytest.importorskip("geddes")
    actual, reference = (
        read_pattern(path := shared / "instrument-files" / name),
        geddes.read(str(path)),
    )
    np.testing.assert_allclose(
        [actual.axis, actual.intensity], [reference.x, reference.y], rtol=1e-6
    )


@pytest.mark.parametrize(
    "name", ["attenuator.rasx", "map.xrdml", "map.ras", "rigaku.asc", "step_counts.gsa"]
)
def test_corrupt_file_is_read_or_raises_input_error(tmp_path, name):
    content, rng = (FILES / name).read_bytes(), np.random.default_rng(0)
    for offset in rng.integers(len(content), size=25):
        for damaged in (content[:offset], content[:offset] + b"x" + content[offset + 9 :]):
            (tmp_path / name).write_bytes(damaged)
            try:
                read_scans(tmp_path / name)
            except InputError as error:
                assert name in str(error)
                assert str(error.__cause__) not in str(error)
