import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_formats import AXIS, PATTERNS, format_csv, table_formats

import aml
from aml.core.errors import InputError


@given(table_formats(), st.booleans(), st.booleans())
def test_scan_is_independent_of_text_dialect(write, save, has_heading, descends):
    rows = [["2theta", "counts"]] * has_heading + np.column_stack([AXIS, PATTERNS[0]])[
        :: 1 - 2 * descends
    ].tolist()
    pattern = aml.read_pattern(write("scan.xy", *save(format_csv(rows))))
    np.testing.assert_array_equal([pattern.axis, pattern.intensity], [AXIS, PATTERNS[0]])


@pytest.mark.parametrize("form", ["%g %g", "%g,%g", "%9.3f %9.3f", "%g;%g"])
def test_long_scan_is_read_and_invalid_cell_is_reported(write, form):
    rows = np.column_stack([np.arange(1500) / 8 + 5, np.arange(1500) % 37])
    lines = [form % tuple(row) for row in rows]
    pattern = aml.read_pattern(write("long.xy", "\n".join(lines)))
    np.testing.assert_allclose(np.column_stack([pattern.axis, pattern.intensity]), rows, atol=1e-3)
    lines[700] = form % (92.5, np.nan)
    assert np.isnan(aml.read_pattern(write("long.xy", "\n".join(lines))).intensity[700])
    lines[700] = lines[700].replace("nan", "oops")
    with pytest.raises(InputError, match=r"Line 701 .*oops"):
        aml.read_pattern(write("long.xy", "\n".join(lines)))


def test_pyfai_and_fit2d_files(shared):
    pattern = aml.read_pattern(shared / "instrument-files/CeO2_Pilatus1M.xy")
    assert (pattern.axis[0], pattern.wavelength) == pytest.approx((0.0102, 0.4066), abs=1e-4)
    with pytest.raises(InputError, match="cut short: it declares 1455"):
        aml.read_pattern(shared / "instrument-files/pattern_001.chi")
