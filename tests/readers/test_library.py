import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_formats import AXIS, PATTERNS, SITES, format_csv

import aml
from aml.core.errors import InputError


@given(
    st.text('0123456789.,;\t \n"#-eFGaid', max_size=80)
    | st.binary(max_size=60).map(lambda raw: raw.decode("latin-1"))
)
def test_arbitrary_text_is_read_or_raises_input_error(write, text):
    file, sites = write("any.csv", text), write("sites.csv", SITES)
    for read in (
        lambda: aml.read_sites(file)[0].compositions,
        lambda: aml.read_pattern(file).intensity,
        lambda: aml.read_library(sites, file).patterns,
    ):
        try:
            assert np.isfinite(read()).all()
        except InputError as error:
            assert "\n" not in str(error)


def write_scan_directory(write, names, axes=(AXIS,) * 3, heading=("",) * 3):
    for name, axis, top, pattern in zip(names, axes, heading, PATTERNS, strict=False):
        path = write(
            f"scans/{name}",
            top + format_csv(zip(axis, np.interp(axis, AXIS, pattern), strict=True)),
        )
    return path.parent


@pytest.mark.parametrize(
    ("names", "how"),
    [
        (["w2_a01.xy", "w2_A2.XY", "w2_A10.csv"], "id"),
        (["s1.xy", "s2.xy", "s10.xy"], "id"),
        (["s8.xy", "s9.xy", "s10.xy"], "natural order"),
    ],
)
def test_files_are_matched_and_resampled(write, names, how):
    directory = write_scan_directory(write, names, [AXIS, np.linspace(30, 40, 41), AXIS])
    library = aml.read_library(write("scans/sites.csv", SITES), directory)
    assert (library.matched_by, list(library.files)) == (how, names)
    np.testing.assert_allclose(library.patterns[:, ::2], PATTERNS)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"names": ["7.xy", "8.xy"]}, "2 scan files.* 3 sites"),
        ({"names": ["A1.xy", "A2.xy", "A3.xy"]}, "Without a file: A10.*A3.xy"),
        ({"axes": [AXIS, AXIS / 10, AXIS]}, "A2.xy spans 3 to 4, but A1.xy spans 30 to 40"),
        ({"heading": ["# 2th_deg\n", "# q_nm^-1\n", ""]}, r"A2.xy is q \(nm.*A1.xy is 2θ"),
    ],
)
def test_mismatch_error_names_both_inputs(write, options, words):
    with pytest.raises(InputError, match=words):
        aml.read_library(
            write("sites.csv", SITES),
            write_scan_directory(write, **{"names": ["A1.xy", "A2.xy", "A10.xy"]} | options),
        )


@pytest.mark.parametrize("odd", [0, 7])
@pytest.mark.parametrize("part", [slice(240), slice(100, None), slice(140, 160)])
def test_short_scan_is_reported_and_does_not_crop_others(library, tmp_path, caplog, odd, part):
    for site in range(12):
        points = part if site == odd else slice(None)
        rows = np.column_stack([library.axis, library.patterns[site]])[points]
        np.savetxt(tmp_path / f"s{site}.xy", rows, header="2theta\nWavelength: 0.9763")
    np.savetxt(tmp_path / "sites.csv", library.compositions[:12], header="Fe Ga Pd", comments="")
    result_library = aml.read_library(tmp_path / "sites.csv", tmp_path)
    np.testing.assert_array_equal(
        np.delete(result_library.patterns, odd, 0), np.delete(library.patterns[:12], odd, 0)
    )
    np.testing.assert_array_equal(
        result_library.pattern(odd).intensity, library.patterns[odd, part]
    )
    assert f"s{odd}.xy spans" in caplog.text
    assert result_library.wavelength == 0.9763
    result = aml.map_library(result_library, kernel="cosine")
    assert (result.flags, result.phase_map.measured.sum()) == ({odd: "short"}, 11)
