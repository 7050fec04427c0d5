import numpy as np
import pytest

from aml.readers.tables.number_parsing import parse_cells, parse_lines


@pytest.mark.parametrize("template", ["{!r}", "{:+.17e}", "  {:.17G} "])
@pytest.mark.parametrize("separator", [",", "\t", None])
def test_floats_round_trip_exactly(template, separator):
    values = np.random.default_rng(0).normal(size=(50, 4)) * [1e-9, 1, 1e3, 1e20]
    lines = [(separator or " ").join(map(template.format, row)) for row in values.tolist()]
    np.testing.assert_array_equal(parse_lines(lines, separator, 4, [3, 0]), values[:, [3, 0]])


def test_ragged_lines_raise():
    with pytest.raises(ValueError, match="width"):
        parse_lines(["1 2 3", "4"], None, 2, [0, 1])


def test_localised_numbers_are_parsed_and_text_is_nan():
    cells = ["1.234,5", "−2,5", "7 %", "1d2", "", "1,2,3", "many"]
    np.testing.assert_array_equal(parse_cells(cells, ";"), [1234.5, -2.5, 7, 100, *[np.nan] * 3])


@pytest.mark.parametrize("template", ["{!r} {!r}", " {!r}   {!r}"])
def test_long_scan_round_trips_exactly(template):
    values = np.random.default_rng(0).normal(size=(1500, 2))
    lines = [template.format(*row) for row in values.tolist()]
    np.testing.assert_array_equal(parse_lines(lines, None, 2, [0, 1]), values)
