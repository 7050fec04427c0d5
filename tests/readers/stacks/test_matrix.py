import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_formats import AXIS, PATTERNS, SITES, format_csv, table_formats

import aml


@given(table_formats(), st.sampled_from(["row", "column", "named rows", "named columns"]))
def test_matrix_is_independent_of_layout(write, format_table, layout):
    rows = [AXIS, *PATTERNS]
    if "named" in layout:
        rows = [
            ["2theta", *AXIS],
            ["A10", *PATTERNS[2]],
            ["a1", *PATTERNS[0]],
            ["A02", *PATTERNS[1]],
        ]
    matrix = write(
        "matrix.txt",
        *format_table(format_csv(zip(*rows, strict=True) if "column" in layout else rows)),
    )
    library = aml.read_library(write("sites.csv", SITES), matrix)
    np.testing.assert_array_equal(np.vstack([library.axis, library.patterns]), [AXIS, *PATTERNS])


def test_empty_axis_cell_raises_with_line_number(write):
    matrix = write(
        "m.csv", "2theta,A1,A2,A10\n,1.5,2.5,3.5\n31.5,4.5,5,6\n32.5,7,8,9\n33.5,1,2,3\n"
    )
    with pytest.raises(aml.AmlError, match=r"Line 2 .* empty cell"):
        aml.read_library(write("s.csv", SITES), matrix)


@pytest.mark.parametrize("heading", ["2theta,A10,A1,A2\ndeg,cps,cps,cps", "2theta,A10,A1,A2,A3"])
def test_columns_keep_their_ids_above_units_or_beside_an_empty_column(write, heading):
    rows = format_csv(zip(AXIS, PATTERNS[2], *PATTERNS[:2], strict=True))
    library = aml.read_library(write("s.csv", SITES), write("m.csv", f"{heading}\n{rows}"))
    np.testing.assert_array_equal(library.patterns, PATTERNS)


def test_d_spacing_axis_is_converted_to_q(write):
    rows = format_csv(zip(AXIS / 10, *PATTERNS, strict=True))
    library = aml.read_library(write("s.csv", SITES), write("m.csv", f"d (Å),A1,A2,A10\n{rows}"))
    assert library.unit == "q_A"
    np.testing.assert_allclose(library.axis[::-1], 20 * np.pi / AXIS)
    np.testing.assert_array_equal(library.patterns[:, ::-1], PATTERNS)


def test_matrix_row_with_hash_id_is_read(write):
    rows = [["2theta", *AXIS], ["#A1", *PATTERNS[0]], ["A10", *PATTERNS[2]], ["#A2", *PATTERNS[1]]]
    sites = write("s.csv", SITES.replace("A1,", "#A1,").replace("A2,", "#A2,"))
    library = aml.read_library(sites, write("m.csv", format_csv(rows)))
    np.testing.assert_array_equal(library.patterns, PATTERNS)
