"""Masked points, from a file to the store."""

import numpy as np
import pytest

import aml
from aml.core.axes import resample_pattern
from aml.core.errors import InputError

AXIS = np.arange(400) / 8 + 20
GAP_SLICES = {"start": np.s_[:14], "middle": np.s_[200:230], "end": np.s_[-14:]}
GAP_FORMATS = [
    (",", ""),
    (";", ""),
    ("\t", ""),
    (" ", "nan"),
    (",", "NaN"),
    ("\t", "#N/A"),
    (" ", "-inf"),
]


def format_rows(rows, separator, gap):
    def format_cell(value):
        text = value if isinstance(value, str) else gap if np.isnan(value) else f"{value:g}"
        return text.replace(".", ",") if separator == ";" else text

    return "".join(separator.join(map(format_cell, row)) + "\n" for row in rows)


def make_counts(pattern_count):
    return np.random.default_rng(0).poisson(50, (pattern_count, len(AXIS))).astype(float)


def read_matrix(directory, text):
    (directory / "m.csv").write_text(text)
    rows = "".join(f"A{n},{10 * n},{100 - 10 * n}\n" for n in range(9))
    (directory / "s.csv").write_text("id,Fe,Ga\n" + rows)
    return aml.read_library(directory / "s.csv", directory / "m.csv")


@pytest.mark.parametrize("gap_slice", GAP_SLICES.values(), ids=GAP_SLICES)
@pytest.mark.parametrize(("separator", "gap"), GAP_FORMATS)
def test_a_gap_in_a_scan_is_masked(tmp_path, gap_slice, separator, gap):
    [scan] = make_counts(1)
    scan[gap_slice] = np.nan
    rows = [("2theta", "counts"), *zip(AXIS, scan, strict=True)]
    (tmp_path / "a.csv").write_text(format_rows(rows, separator, gap))
    pattern = aml.read_pattern(tmp_path / "a.csv")
    is_measured = ~np.isnan(pattern.intensity)
    np.testing.assert_array_equal(pattern.intensity, scan[np.isin(AXIS, pattern.axis)])
    assert (is_measured.sum(), pattern.unit) == (np.isfinite(scan).sum(), "2theta")


@pytest.mark.parametrize("layout", ["rows", "named rows", "columns", "named columns"])
@pytest.mark.parametrize(("separator", "gap"), GAP_FORMATS[:4])
def test_gaps_in_a_matrix_are_masked(tmp_path, layout, separator, gap):
    patterns = make_counts(9)
    patterns[2:, :3] = patterns[2:, -8:] = patterns[:, 200:230] = np.nan
    rows = [[*AXIS], *map(list, patterns)]
    if "named" in layout:
        names = ["2theta", *(f"A{n}" for n in range(9))]
        rows = [[name, *row] for name, row in zip(names, rows, strict=True)]
    rows = zip(*rows, strict=True) if "columns" in layout else rows
    library = read_matrix(tmp_path, format_rows(rows, separator, gap))
    np.testing.assert_array_equal(library.patterns, patterns)
    assert not any(map(library.has_short_scan, range(9)))


def test_range_missing_from_most_patterns_is_trimmed(tmp_path):
    patterns = make_counts(9)
    patterns[:, :60] = patterns[4, 300:] = np.nan
    library = read_matrix(tmp_path, format_rows([AXIS, *patterns], ",", "nan"))
    np.testing.assert_array_equal(library.axis, AXIS[60:])
    assert [*filter(library.has_short_scan, range(9))] == [4]


def test_the_axis_must_be_finite(tmp_path):
    (tmp_path / "a.xy").write_text("30 5\n31 9\nnan 4\n33 7\n34 2\n")
    with pytest.raises(InputError, match="axis has a NaN"):
        aml.read_pattern(tmp_path / "a.xy")


def test_a_resampled_gap_keeps_its_width():
    scan = np.where((AXIS >= 30) & (AXIS <= 32), np.nan, AXIS)
    fine = np.arange(21.005, 60, 0.01)
    values = resample_pattern(aml.Pattern(AXIS, scan), fine)
    np.testing.assert_array_equal(np.isnan(values), np.abs(fine - 31) < 1 + 1 / 16)
    assert np.nanmax(np.abs(values - fine)) < 1e-9


def test_a_masked_scan_is_stored_once_and_used(library, tmp_path):
    scan = library.patterns[0].copy()
    scan[[0, 100, -1]], scan[150] = np.nan, np.inf
    with aml.Campaign(library.sites, library.axis, store=tmp_path) as campaign:
        assert [campaign.tell(0, scan), campaign.tell(0, scan)] == [None, None]
        assert campaign.tell(1, np.full(300, np.nan)) == "dead"
        assert campaign.tell(2, np.where(np.arange(300) < 200, scan, np.nan)) == "short"
    with aml.Record.open(tmp_path) as record:
        assert record.journal.attempt_counts[0] == 1
        stored = record.resample_intensity(record.journal.good_scans[0])
        assert np.flatnonzero(np.isnan(stored)).tolist() == [0, 100, 150, 299]
