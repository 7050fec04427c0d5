"""Each scan has a constant intensity, which identifies it in the library's first column."""

import shutil
import zipfile

import numpy as np
import pytest

import aml
from aml.core import limits
from aml.core.errors import InputError, TooLargeError

GRID = "x,y\n0,0\n5,0\n0,5\n5,5\n"
NUMBERED = "id,x,y\n" + "".join(f"{n},{n},0\n" for n in range(1, 121))
SHUFFLED = "id,x,y\nS3,0,0\nS1,5,0\nS2,0,5\n"


@pytest.fixture
def read(write, tmp_path):
    def read(table, names, **options):
        for number, name in enumerate(names, 1):
            write(f"scans/{name}", "".join(f"{angle} {number}\n" for angle in range(30, 36)))
        return aml.read_library(table and write("sites.csv", table), tmp_path / "scans", **options)

    return read


def get_intensities(library):
    return np.nan_to_num(library.patterns[:, 0]).tolist()


def format_position_names(*positions):
    return [f"w_x{x}_y{y}.xy" for x, y in positions]


@pytest.mark.parametrize(
    "form",
    [
        "S_{}.xy",
        "s-0{}.xy",
        "wafer 7 S {}.xy",
        "{}.xy",
        "scan_00{}.xy",
        "S{}/scan.xy",
        "day/S_{0}/S{0}_xrd.xy",
        "S{}_dark_subtracted.xy",
    ],
)
def test_id_matches_in_any_spelling(read, form):
    library = read(SHUFFLED, [form.format(n) for n in (1, 2, 3)])
    assert (get_intensities(library), library.matched_by) == ([3, 1, 2], "id")


def test_two_number_ids_are_distinct(read):
    assert get_intensities(read("id,x,y\nr1_12,0,0\nr11_2,1,0\n", ["r11-2.xy", "r1-12.xy"])) == [
        2,
        1,
    ]


@pytest.mark.parametrize("form", ["{}.xy", "film_{:03}.xy"])
@pytest.mark.parametrize("count", [2, 5])
def test_unrelated_files_do_not_fill_partial_map(read, caplog, form, count):
    strays = ["LaB6_standard.xy", "Si_100.xy", "Si_111.xy", "dark_007.xy", "27_bkg.xy"]
    library = read(NUMBERED, [*(form.format(n + 1) for n in range(count)), *strays])
    assert get_intensities(library) == [*range(1, count + 1), *[0] * (120 - count)]
    assert set(library.passed_over) == set(strays)
    assert all(name in caplog.text for name in strays)


@pytest.mark.parametrize("stray", ["Si_100.xy", "dark_001.xy"])
def test_unrelated_file_is_not_counted_for_order(read, stray):
    with pytest.raises(InputError, match=r"3 scan files.* 4 sites.*--match order"):
        read(GRID, ["s1.xy", "s2.xy", "s3.xy", stray])
    assert get_intensities(read(GRID, ["s1.xy", "s2.xy", "s3.xy", stray, "s4.xy"])) == [1, 2, 3, 5]


def test_partial_id_match_requires_match_option(read):
    table, names = "id,x,y\n1,0,0\n2,5,0\n3,0,5\n", ["s_0.xy", "s_1.xy", "s_2.xy"]
    with pytest.raises(InputError, match=r"Only 2 of the 3 .*s_0.xy.*--match id.*--match order"):
        read(table, names)
    assert get_intensities(read(table, names, match="id")) == [2, 3, 0]
    assert get_intensities(read(table, names, match="order")) == [1, 2, 3]


def test_positions_match_within_tolerance_in_partial_map(read):
    library = read(GRID, format_position_names((5.01, 4.98), (0, 5), (-0.02, 0)))
    assert (get_intensities(library), library.matched_by) == ([3, 0, 2, 1], "position")


@pytest.mark.parametrize(("shift", "scale"), [(5, 1), (-2.5, 1), (0, 1000), (40, 0.1)])
def test_shifted_or_scaled_positions_require_match_option(read, shift, scale):
    names = format_position_names(*np.array([(5, 5), (0, 5), (0, 0), (5, 0)]) * scale + [shift, 0])
    with pytest.raises(InputError, match=r"stage positions span .*--match position"):
        read(GRID, names)
    assert get_intensities(read(GRID, names, match="position")) == [3, 4, 2, 1]


def test_conflicting_id_and_position_are_rejected(read):
    table, names = "id,x,y\nA,0,0\nB,5,0\n", ["A_5-000_0-000.xy", "B_0-000_0-000.xy"]
    with pytest.raises(InputError, match="--match id or --match position"):
        read(table, names)
    assert get_intensities(read(table, names, match="position")) == [2, 1]


def test_second_scan_of_site_is_rejected(read):
    with pytest.raises(InputError, match=r"S1.xy, S1_retry.xy are all for one site"):
        read(SHUFFLED, ["S1.xy", "S2.xy", "S3.xy", "S1_retry.xy"])


@pytest.mark.parametrize("other", ["S{}.txt", "old/S{}.xy"])
def test_second_format_or_subdirectory_is_skipped_with_reason(read, other):
    others = [other.format(n) for n in (1, 2, 3)]
    library = read(SHUFFLED, ["S1.xy", "S2.xy", "S3.xy", *others, "photo.jpg"])
    assert (get_intensities(library), set(library.passed_over)) == (
        [3, 1, 2],
        {*others, "photo.jpg"},
    )


def test_export_and_extra_table_are_skipped(read, write, tmp_path):
    write("scans/eds_2.csv", "Spectrum,Fe,Ni\none,1,2\n")
    np.save(tmp_path / "scans/all.npy", np.vstack([np.arange(30, 36), np.full((3, 6), 9)]))
    library = read(SHUFFLED, ["S1.xy", "S2.xy", "S3.xy"])
    assert (get_intensities(library), set(library.passed_over)) == (
        [3, 1, 2],
        {"all.npy", "eds_2.csv"},
    )


def test_only_truncated_last_file_may_be_unreadable(read, write):
    write("scans/S3.xy", "30 ")
    assert get_intensities(read(SHUFFLED, ["S1.xy", "S2.xy"])) == [0, 1, 2]
    write("scans/S1.xy", "30 ")
    with pytest.raises(InputError, match=r"S1\.xy"):
        read(SHUFFLED, ["S2.xy", "S3.xy"])


def test_partial_map_of_one_scan_is_read(read):
    assert get_intensities(read(SHUFFLED, ["S1.xy"])) == [0, 1, 0]


def test_zip_equals_its_directory(read, write, tmp_path):
    write("scans/sites.csv", SHUFFLED)
    write("scans/__MACOSX/._S1.xy", "junk")
    read(SHUFFLED, ["a/S1.xy", "a/S2.xy", "b/S3.xy"])
    packed = shutil.make_archive(tmp_path / "wafer", "zip", tmp_path, "scans")
    library = aml.read_library(tmp_path / "sites.csv", packed)
    assert (get_intensities(library), library.files) == (
        [3, 1, 2],
        ("b/S3.xy", "a/S1.xy", "a/S2.xy"),
    )


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_TABLE_FILE_BYTES", None])
def test_zip_extraction_enforces_limits_and_target_directory(tmp_path, monkeypatch, limit):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("../../outside.xy", "1 2\n" * 10_000)
        archive.writestr("b.xy", "")
    if limit:
        monkeypatch.setattr(limits, limit, 1 if limit == "MAX_FILES" else 10_000)
    with pytest.raises(TooLargeError if limit else InputError, match=r"limit|outside itself"):
        aml.read_library(None, tmp_path / "a.zip")
    assert [file.name for file in tmp_path.iterdir()] == ["a.zip"]


def test_mixed_wavelengths_are_converted_to_q(write, tmp_path):
    angles = np.linspace(25, 70, 901)
    for name, wavelength in (("S1", 1.5406), ("S2", 1.78897), ("S3", 1.5406)):
        peak = 2 * np.degrees(np.arcsin(wavelength / (2 * 2.1)))  # Bragg's law, for d = 2.1 Å
        rows = np.column_stack([angles, np.exp(-((angles - peak) ** 2) / 0.1)])
        np.savetxt(write(f"scans/{name}.xy", ""), rows, header=f"Wavelength: {wavelength}\n2theta")
    library = aml.read_library(write("sites.csv", SHUFFLED), tmp_path / "scans")
    found = library.axis[library.patterns.argmax(axis=1)]
    np.testing.assert_allclose(found, 2 * np.pi / 2.1, atol=0.003)
    assert not np.isnan(library.patterns).any()


def test_order_is_rejected_for_reordered_table(read, tmp_path):
    names = ["w_0_0.xy", "w_0_5.xy", "w_5_0.xy", "w_5_5.xy"]
    with pytest.raises(InputError, match="may be x and y"):
        read(GRID, names)
    assert get_intensities(read(GRID, names, match="position")) == [1, 3, 2, 4]
    shutil.rmtree(tmp_path / "scans")
    with pytest.raises(InputError, match=r"out of order.*--match order"):
        read(SHUFFLED, ["scan_0.xy", "scan_1.xy", "scan_2.xy"])


def test_ids_with_another_letter_do_not_match(read):
    with pytest.raises(InputError, match=r"2 scan files.* 3 sites"):
        read(SHUFFLED, ["B1.xy", "B2.xy"])


def test_two_name_series_match_in_order(read):
    names = [f"{side}_{n}.xy" for side, count in (("east", 7), ("west", 3)) for n in range(count)]
    assert get_intensities(read("x,y\n" + "".join(f"{n},0\n" for n in range(10)), names)) == [
        *range(1, 11)
    ]


@pytest.mark.parametrize(
    "ids", [("7", "-7", "0"), ("-1", "-3", "-2"), ("-5_0", "5_0", "0_-5"), ("x5_y1", "x-5_y1")]
)
@pytest.mark.parametrize("template", ["wafer_{}.xy", "'{}.xy", "w2_{}_xrd.xy"])
def test_signed_ids_match_their_own_rows(read, ids, template):
    table = "id,x,y\n" + "".join(f"{site_id},{row},0\n" for row, site_id in enumerate(ids))
    library = read(table, map(template.format, ids))
    assert get_intensities(library) == [*range(1, len(ids) + 1)]


@pytest.mark.parametrize(("id_sign", "name_sign"), [("", "-"), ("-", "")])
def test_ids_of_opposite_sign_do_not_match(read, id_sign, name_sign):
    table = "id,x,y\n" + "".join(f"{id_sign}{number},{10 * number},0\n" for number in (2, 1, 3))
    with pytest.raises(InputError, match="--match"):
        read(table, [f"wafer_{name_sign}{number}.xy" for number in (1, 2, 3)])


BINARY = "Fe,Co\n10,90\n30,70\n50,50\n70,30\n90,10\n"
SHUFFLED_BINARY = "Fe,Co\n50,50\n10,90\n90,10\n30,70\n"


def format_names(template, values):
    return [f"{template.format(value)}.xy" for value in values]


@pytest.mark.parametrize(
    "names",
    [
        format_names("film_{}mm", (-10, -5, 0, 5, 10)),
        format_names("film{}", (-10, -5, 0, 5, 10)),
        format_names("x_{}", ("m10", "m5", "0", "p5", "p10")),
        format_names("{}mm/scan", (-2, -1, 0, 1, 2)),
        format_names("p_{}", (0.125, 0.25, 0.5, 0.75, 0.875)),
        format_names("p_{}", ("0p125", "0p25", "0p5", "1", "1p5")),
        format_names("w_{}", ("0_-5", "0_0", "0_5", "5_-5", "5_0")),
    ],
    ids=lambda names: names[0],
)
def test_signed_or_decimal_names_need_match_order_and_then_sort_by_value(read, names):
    with pytest.raises(InputError, match=r"match no table column.*--match order"):
        read(BINARY, names)
    assert get_intensities(read(BINARY, names, match="order")) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "repeat_names",
    [
        ("scan_2", "scan_2_repeat"),
        ("scan_2", "scan_2 (1)"),
        ("scan_2", "scan_2b"),
        ("scan_2", "scan_2_2"),
        ("scan_2", "redo_scan_2"),
        ("scan_2", "second/scan_2"),
        ("scan_2_0930", "scan_2_1015"),
    ],
    ids=lambda names: names[1],
)
def test_repeated_scan_does_not_replace_missing_scan(read, repeat_names):
    with pytest.raises(InputError, match=r"repeated scans.*--match order"):
        read(BINARY, format_names("{}", ("scan_1", *repeat_names, "scan_4", "scan_5")))


@pytest.mark.parametrize(
    "template",
    [
        "Fe{0}Co{1}",
        "w7_Co{1}_Fe{0}_xrd",
        "fe{0}co{1}",
        "{0}Fe{1}Co",
        "Fe0.{0}Co0.{1}",
        "Fe{0}Co{1}/scan",
        "film_Fe{0}",
        "film_{1}Co",
    ],
)
def test_composition_in_name_selects_row(read, template):
    names = [f"{template.format(iron, 100 - iron)}.xy" for iron in (50, 10, 90, 30)]
    assert get_intensities(read(SHUFFLED_BINARY, names)) == [1, 2, 3, 4]


def test_nominal_compositions_match_measured_rows_despite_numeric_ids(read):
    table = "id,Fe,Co\n90,53.1,46.9\n50,14,86\n10,98.7,1.3\n"
    library = read(table, ["Fe50Co50.xy", "Fe10Co90.xy", "Fe90Co10.xy"])
    assert (get_intensities(library), library.matched_by) == ([1, 2, 3], "composition")


def test_composition_without_scan_is_missing_and_without_row_is_rejected(read):
    names = ["Fe90Co10.xy", "Fe10Co90.xy", "Fe50Co50.xy"]
    assert get_intensities(read(SHUFFLED_BINARY, names)) == [3, 2, 1, 0]
    with pytest.raises(InputError, match=r"Fe70Co30.xy match no single row.*--match order"):
        read(SHUFFLED_BINARY, [*names, "Fe70Co30.xy"])


@pytest.mark.parametrize(
    ("table", "names"),
    [
        ("x,y\n5,0\n-10,0\n0,0\n-5,0\n", format_names("film_{}mm", (5, -10, 0, -5))),
        ("x,y\n0,0.5\n0,0.125\n0,1\n0,0.25\n", format_names("p_{}", (0.5, 0.125, 1, 0.25))),
        (
            "Fe,Co,anneal\n1,9,500\n2,8,300\n3,7,650\n4,6,400\n",
            format_names("film_{}C", (500, 300, 650, 400)),
        ),
    ],
)
def test_table_value_in_name_selects_row(read, table, names):
    assert get_intensities(read(table, names)) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("table", "names", "message"),
    [
        ("Fe,Co\n50,50\n10,90\n90,10\n", format_names("f_{}", (50, 10, 90)), "columns Fe, Co"),
        ("id,x,y\nB1,0,0\nA1,1,0\nA2,2,0\n", format_names("scan_{}", (1, 2, 3)), "out of order"),
        ("id,x,y\nA1,0,0\nA2,1,0\nB1,2,0\n", ["C1.xy", "C2.xy", "D1.xy"], "not in the table"),
        (GRID, ["east_3.xy", "east_4.xy", "west_1.xy", "west_2.xy"], "higher number"),
    ],
)
def test_contradicted_order_is_rejected(read, table, names, message):
    with pytest.raises(InputError, match=rf"{message}.*--match order"):
        read(table, names)


@pytest.mark.parametrize(
    "names",
    [
        format_names("scan_{:03}", range(1, 6)),
        format_names("scan-{}", (8, 9, 10, 12, 15)),
        format_names("Fe50Co50_{}", range(5)),
        format_names("FeCo{:03}", range(5)),
        format_names("film_0.5deg_{}", range(5)),
        format_names("film1.{:03}", range(5)),
        format_names("scan_{0}_{0}.25s", range(5)),
        format_names("2027-01-02_09-05-0{}", range(5)),
        format_names("{}", ("A1", "A2", "B1", "B2", "B3")),
        format_names("{}", ("r1_c1", "r1_c2", "r2_c1", "r2_c2", "r3_c1")),
        format_names("day{}", ("1/s1", "1/s2", "1/s3", "2/s1", "2/s2")),
    ],
    ids=lambda names: names[0],
)
def test_numbered_files_match_in_order(read, names):
    table = "x,y\n4,0\n3,0\n2,0\n1,0\n0,0\n" if names[0].startswith("scan") else BINARY
    library = read(table, names)
    assert (get_intensities(library), library.matched_by) == ([1, 2, 3, 4, 5], "natural order")


def test_order_match_with_unused_ids_is_noted(read):
    library = read("id,x,y\nA1,0,0\nA2,1,0\nB1,2,0\n", format_names("scan_{}", (1, 2, 3)))
    assert get_intensities(library) == [1, 2, 3]
    assert any("No file name has an id" in note for note in library.notes)
