"""Each scan has a constant intensity, which identifies it in the library's first column."""

import io
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest

import aml
from aml.core import limits
from aml.core.errors import InputError, TooLargeError
from aml.reports.output_files import write_file

TABLE = "id,x,y\n" + "".join(f"A{number},{number},0\n" for number in range(1, 5))


def format_scan(intensity):
    return "".join(f"{angle} {intensity}\n" for angle in range(30, 36)).encode()


def make_scans(*numbers, prefix="A"):
    return {f"{prefix}{number}.xy": format_scan(number) for number in numbers}


def make_zip(files):
    with ZipFile(buffer := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def get_intensities(library):
    return np.nan_to_num(library.patterns[:, 0]).tolist()


@pytest.fixture
def read_files(write, tmp_path):
    def read_files(files, table=TABLE):
        for name, content in files.items():
            write(f"scans/{name}", "").write_bytes(content)
        return aml.read_library(write("sites.csv", table), tmp_path / "scans")

    return read_files


@pytest.mark.parametrize(
    "files",
    [
        {"first.zip": make_zip(make_scans(1, 2, 3)), **make_scans(4)},
        {"a.zip": make_zip(make_scans(1, 2)), "b.ZIP": make_zip(make_scans(3, 4, prefix="day/A"))},
        {"day/a.zip": make_zip({"inner.zip": make_zip(make_scans(1, 2)), **make_scans(3, 4)})},
        {"all.zip": make_zip(make_scans(1, 2, 3, 4)), **make_scans(1, 2, prefix="all/A")},
        {f"A{n}.zip": make_zip({"scan.xy": format_scan(n)}) for n in range(1, 5)},
    ],
    ids=["zip and file", "two zips", "nested zip", "zip and extracted copy", "zip per site"],
)
def test_zips_and_loose_files_are_all_read(read_files, files):
    assert get_intensities(read_files(files)) == [1, 2, 3, 4]


def test_numbered_series_keeps_its_order_across_zips(read_files):
    files = {"z.zip": make_zip(make_scans(1, 2)), "a.zip": make_zip(make_scans(4)), **make_scans(3)}
    library = read_files(files, "x,y\n0,0\n1,0\n2,0\n3,0\n")
    assert library.files == ("z.zip/A1.xy", "z.zip/A2.xy", "A3.xy", "a.zip/A4.xy")


def test_different_scans_of_one_site_in_two_zips_are_rejected(read_files):
    with pytest.raises(InputError, match=r"a\.zip/A1\.xy, b\.zip/A1\.xy are all for one site"):
        read_files(
            {"a.zip": make_zip(make_scans(1, 2)), "b.zip": make_zip({"A1.xy": format_scan(9)})}
        )


def test_corrupt_zip_is_an_error_unless_every_site_has_a_scan(read_files):
    with pytest.raises(InputError, match=r"rest\.zip cannot be extracted"):
        read_files({"rest.zip": b"PK", **make_scans(1, 2, 3)})
    assert list(read_files(make_scans(4)).passed_over) == ["rest.zip"]


def test_size_limit_applies_to_all_zips_together(read_files, monkeypatch):
    files = {f"{n}.zip": make_zip({**make_scans(n), "padding.bin": bytes(6000)}) for n in (1, 2)}
    monkeypatch.setattr(limits, "MAX_TABLE_FILE_BYTES", 10_000)
    with pytest.raises(TooLargeError, match=r"2\.zip and the zips before it"):
        read_files(files)


def test_only_unchanged_outputs_are_skipped(read_files, tmp_path):
    for name in ("day2/inspect.png", "day2/A4.xy", "day2/regions/region_1.xy", "sites-aml.csv"):
        write_file(tmp_path / "scans" / name, format_scan(9))
    files = (
        make_scans(1) | make_scans(2, prefix="day2/regions/A") | make_scans(3, 4, prefix="day2/A")
    )
    library = read_files(files)
    assert (get_intensities(library), library.passed_over) == ([1, 2, 3, 4], {})
