import numpy as np
import pytest

from aml.core.errors import InputError
from aml.readers.formats.header import find_declared_unit, find_declared_wavelength
from aml.readers.scans import read_pattern, read_scans

ANGLES = np.linspace(30, 40, 21)
COUNTS = 100 + np.round(900 * np.exp(-((ANGLES - 35) ** 2)))
SPACINGS = 1.5406 / (2 * np.sin(np.radians(ANGLES / 2)))


def format_table(heading, *columns, separator=" "):
    rows = (separator.join(f"{value:.10g}" for value in row) for row in zip(*columns, strict=True))
    return "\n".join([heading, *rows, ""])


@pytest.mark.parametrize(
    ("heading", "columns"),
    [
        ("2Theta d-spacing PSD", (ANGLES, SPACINGS, COUNTS)),
        ("2Theta d film", (ANGLES, SPACINGS, COUNTS)),
        ("d_A tth I0 I", (SPACINGS, ANGLES, 0 * COUNTS + 7, COUNTS)),
        ("Omega 2Theta Intensity", (ANGLES / 2, ANGLES, COUNTS)),
        ("2theta CountTime Counts", (ANGLES, 1 + (ANGLES > 37), COUNTS * (1 + (ANGLES > 37)))),
        ("x y 2theta counts", (0 * ANGLES, 0 * ANGLES, ANGLES, COUNTS)),
        ("2theta d counts\ndeg Å -", (ANGLES, SPACINGS, COUNTS)),
        ("2theta (rad) I", (np.radians(ANGLES), COUNTS)),
        ("2theta (centidegrees) I", (100 * ANGLES, COUNTS)),
        ("# λ = 0.15406 nm\nd (nm) I", (SPACINGS / 10, COUNTS)),
    ],
)
def test_headings_select_columns(write, heading, columns):
    pattern = read_pattern(write("a.prn", format_table(heading, *columns)))
    np.testing.assert_allclose([pattern.axis, pattern.intensity], [ANGLES, COUNTS])
    assert pattern.unit == "2theta"


def test_spacings_without_a_wavelength_become_q(write):
    pattern = read_pattern(write("a.asc", format_table("d(Å) counts", SPACINGS, COUNTS)))
    np.testing.assert_allclose(pattern.axis, 4 * np.pi * np.sin(np.radians(ANGLES / 2)) / 1.5406)
    assert pattern.unit == "q_A"


@pytest.mark.parametrize(
    ("heading", "columns", "cause"),
    [
        ("Omega Intensity", (ANGLES, COUNTS), "rocking curve"),
        ("Omega 2Theta Intensity", (ANGLES, 0 * ANGLES + 70, COUNTS), "rocking curve"),
        ("Scan axis,Omega\nAngle Intensity", (ANGLES, COUNTS), "rocking curve"),
        ('Anode: "Cu" Scantype: "Phi" Time: "1"', (ANGLES, COUNTS), "scan of Phi"),
        ("# r(Å) G(r)", (ANGLES, COUNTS), r"G\(r\)"),
        ("2theta I", (100 * ANGLES, COUNTS), "not in degrees"),
    ],
)
def test_other_curves_are_refused(write, heading, columns, cause):
    with pytest.raises(InputError, match=cause):
        read_pattern(write("a.txt", format_table(heading, *columns)))


@pytest.mark.parametrize(
    ("line", "unit", "wavelength"),
    [
        (r"# C:\data\2theta\wavelength-0.7\a.tif", None, None),
        ("# from /data/2theta/q_nm/run", None, None),
        ("# film2thick, 12th of May, scan_2theta.raw", None, None),
        ("# q/(1/nm), Wavelength (nm): 0.1", "q_nm", 1.0),
        ("Pos. [°2Th.];Wavelength;1,5406", "2theta", 1.5406),
        ("2theta/omega, radiation: CoKa", "2theta", 1.78897),
        ("# anode: Cu K-beta", None, None),
        ("# sputter target: Co, Ka2/Ka1 = 0.5", None, None),
        ("# Wavelength = 0.0", None, None),
    ],
)
def test_header_unit_and_wavelength_are_parsed(line, unit, wavelength):
    assert (find_declared_unit([line]), find_declared_wavelength([line])) == (unit, wavelength)


@pytest.mark.parametrize(
    "line", ["# monochromator d (A) = 3.1356", "R (mm): 240", "# BANK 1 21 3 CONST 3000 50"]
)
def test_a_setting_in_the_header_is_not_the_axis(write, line):
    np.testing.assert_array_equal(
        read_pattern(write("a.dat", format_table(line, ANGLES, COUNTS))).axis, ANGLES
    )


def test_malformed_first_row_is_reported(write):
    text = format_table(
        "Angle,TimePerStep,Intensity\noops,18,100", ANGLES, 0 * ANGLES + 18, COUNTS, separator=","
    )
    with pytest.raises(InputError, match="Line 2"):
        read_pattern(write("a.csv", text))


def test_headings_are_found_with_empty_last_column(write):
    rows = (f"{angle},18,{count}," for angle, count in zip(ANGLES, COUNTS, strict=True))
    path = write("a.csv", "\n".join(["Angle,TimePerStep,Intensity,ESD", *rows]))
    np.testing.assert_array_equal(read_pattern(path).intensity, COUNTS)


def test_concatenated_scans_are_split(write):
    text = format_table("", np.tile(ANGLES, 2), np.r_[COUNTS, COUNTS + 1])
    assert [scan.pattern.intensity[0] for scan in read_scans(write("a.xy", text))] == [100, 101]


def test_rows_sorted_as_text_are_not_ranges(write):
    axis = np.array(sorted(np.arange(5, 130, 0.5), key=str))
    pattern = read_pattern(write("a.xy", format_table("", axis, 1000 - axis)))
    np.testing.assert_array_equal(pattern.axis, np.arange(5, 130, 0.5))
    np.testing.assert_array_equal(pattern.intensity, 1000 - pattern.axis)


@pytest.mark.parametrize("short", [0, 1, 2])
def test_pairs_of_columns_may_differ_in_length(write, short):
    rows = [[f"{angle},{count}"] * 3 for angle, count in zip(ANGLES, COUNTS, strict=True)]
    for row in rows[-9:]:
        row[short] = ","
    text = "\n".join(["a,,b,,c,", ",".join(["2θ,Intensity"] * 3), *map(",".join, rows)])
    scans = read_scans(write("a.csv", text))
    assert [scan.name for scan in scans] == ["a", "b", "c"]
    assert [len(scan.pattern.axis) for scan in scans] == [
        12 if n == short else 21 for n in range(3)
    ]


@pytest.mark.parametrize(
    ("heading", "columns"),
    [
        ("# 2theta intensity\n# Wavelength: 1.5406", (ANGLES, COUNTS)),
        ("2theta intensity\nWavelength: 1.5406", (ANGLES, COUNTS)),
        ("# 2theta d I\n# Wavelength: 1.5406 A\n# Time 3 s", (ANGLES, SPACINGS, COUNTS)),
    ],
)
def test_metadata_under_headings_is_read(write, heading, columns):
    pattern = read_pattern(write("a.xy", format_table(heading, *columns)))
    np.testing.assert_allclose([pattern.axis, pattern.intensity], [ANGLES, COUNTS])
    assert pattern.wavelength == 1.5406


@pytest.mark.parametrize("separator", " ,")
@pytest.mark.parametrize(
    "footer", ["End of scan", "Finished, OK", "Elapsed: 300", "21 points in 5 min\n\nBy: Bob"]
)
def test_footer_text_is_ignored(write, separator, footer):
    pattern = read_pattern(
        write("a.xy", format_table("", ANGLES, COUNTS, separator=separator) + footer)
    )
    np.testing.assert_allclose([pattern.axis, pattern.intensity], [ANGLES, COUNTS])


@pytest.mark.parametrize("last_row", ["40.5 oops", "40.5"])
def test_malformed_last_row_is_not_a_footer(write, last_row):
    with pytest.raises(InputError, match="Line 23"):
        read_pattern(write("a.xy", format_table("", ANGLES, COUNTS) + last_row))


@pytest.mark.parametrize(("heading", "axis"), [("Angle I", ANGLES / 2), ("2theta I", ANGLES)])
def test_coupled_omega_scan_gives_two_theta(write, heading, axis):
    text = format_table(f"# Scan axis: OmegaTwoTheta\n{heading}", axis, COUNTS)
    np.testing.assert_allclose(read_pattern(write("a.xy", text)).axis, ANGLES)
