import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_formats import SITES, table_formats

import aml
from aml.core.errors import InputError
from aml.readers.tables.labels import read_labels
from aml.readers.tables.sites import read_site_table

FRACTIONS = [[0.8, 0.125, 0.075], [0.505, 0.245, 0.25], [0.4, 0.1, 0.5]]


@pytest.mark.slow
@given(table_formats(), st.sampled_from([str, str.upper, str.lower]))
def test_site_table_is_independent_of_file_format(write, format_table, case):
    heading, rest = SITES.split("\n", 1)
    sites, _ = aml.read_sites(write("sites.csv", *format_table(f"{case(heading)}\n{rest}")))
    assert (sites.elements, sites.ids) == (("Fe", "Ga", "Pd"), ("A1", "A2", "A10"))
    np.testing.assert_allclose(sites.compositions, FRACTIONS)
    np.testing.assert_allclose(sites.coordinates, [[-1.5, 0], [0, 0], [1.5, 2]])


@pytest.mark.parametrize(
    ("text", "elements", "first"),
    [
        ("Fe (at%) Ga (at%)\n80 20\n40 60\n", ("Fe", "Ga"), [0.8, 0.2]),
        ("Fe,Ga\nat%,at%\n80%,20%\n40%,60%\nTotal,80\n", ("Fe", "Ga"), [0.8, 0.2]),
        ("x,y,Y,Ba,thickness\n1,2,0.3,0.7,120\n2,2,0.4,0.6,130\n", ("Y", "Ba"), [0.3, 0.7]),
        ("A,B,C\n0.2,0.3,0.5\n0.1,0.1,0.8\n", ("A", "B", "C"), [0.2, 0.3, 0.5]),
        ("Site,X (mm),Y (mm)\n1,5,6\n2,7,8\n", ("x", "y"), [5, 6]),
        ("  Fe\t\t  Ga\n  8.2e-001  1.8e-001\n  0.5  0.5\n", ("Fe", "Ga"), [0.82, 0.18]),
    ],
)
def test_columns_are_recognised(write, text, elements, first):
    sites, _ = aml.read_sites(write("sites.txt", text))
    assert (sites.elements, len(sites)) == (elements, 2)
    np.testing.assert_allclose(sites.compositions[0], first)


def test_multiline_cell_stays_in_its_row(write):
    text = 'id,Fe,Ga,notes\r\nA1,60,40,"cracked,\r\n3"" wafer"\r\nA2,30,70,\r\nA3,10,90,"ok"\r\n'
    sites, _ = aml.read_sites(write("s.csv", text))
    assert sites.ids == ("A1", "A2", "A3")
    np.testing.assert_allclose(sites.compositions[:, 0], [0.6, 0.3, 0.1])


@pytest.mark.parametrize("note", ["cracked", "2"])
@pytest.mark.parametrize("noted", [(), (0,), (0, 1, 2), (9,), range(5, 10)])
def test_a_mostly_empty_last_column_changes_nothing(write, note, noted):
    def write_table(heading, row):
        rows = (f"A{i},{row(i)},{note * (i in noted)}\n" for i in range(10))
        return write("t.csv", f"id,{heading},notes\n{''.join(rows)}")

    sites, _ = aml.read_sites(write_table("Fe,Ga", lambda i: f"{10 + i},{90 - i}"))
    np.testing.assert_allclose(sites.compositions[:, 0], np.arange(10, 20) / 100)
    assert sites.elements == ("Fe", "Ga")
    assert (
        read_labels(write_table("phase", lambda i: "ab"[i % 2]), sites).tolist() == ["a", "b"] * 5
    )


@pytest.mark.parametrize(
    "text",
    [
        "Spectrum,In stats.,Fe,Ga\nS1,Yes,80,20\nS2,Yes,70,30\nS3,Yes,60,40\n\n"
        "Mean,,70,30\nStd. deviation,,10,10\nMax.,,80,40\nMin.,,60,20\n",
        "row,col,Fe,Ga\n1,1,80,20\n1,2,70,30\n2,1,60,40\n",
    ],
)
def test_statistics_are_not_sites_and_a_grids_rows_are_not_ids(write, text):
    sites, _ = aml.read_sites(write("s.csv", text))
    np.testing.assert_allclose(sites.compositions, [[0.8, 0.2], [0.7, 0.3], [0.6, 0.4]])


@pytest.mark.parametrize("absent", ["", "n.d.", "<LOD", "-"])
def test_undetected_element_is_zero_only_if_total_is_complete(write, absent):
    text = f"Fe,Ga,Pd\n50,45,5\n50,50,{absent}\n40,60,{absent}\n30,70,{absent}\n"
    sites, _ = aml.read_sites(write("s.csv", text))
    np.testing.assert_allclose(sites.compositions[:, 2], [0.05, 0, 0, 0])
    with pytest.raises(aml.AmlError, match=r"Line 3 .* where a number should be"):
        aml.read_sites(write("s.csv", text.replace("50,50", "50,46")))


def test_excel_with_a_title_a_margin_and_labels(write, tmp_path):
    table = pd.read_csv(write("sites.csv", SITES)).assign(Phase=["α", "β", "α"])
    with pd.ExcelWriter(tmp_path / "sites.xlsx") as book:
        table.to_excel(book, index=False, startrow=2, startcol=1)
        book.sheets["Sheet1"]["A1"] = "Wafer 3"
    sites, labels = aml.read_sites(tmp_path / "sites.xlsx")
    np.testing.assert_allclose(sites.compositions, FRACTIONS)
    assert labels.tolist() == ["α", "β", "α"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SITES.replace("80,", "n/a,"), "Line 2 .* 'n/a'"),
        (SITES.replace("50.5", "5.05"), "Line 3 .* sum to 100"),
        (SITES.replace("A10", "a1"), "repeats the id"),
        (SITES.split("\n", 1)[1], "heading row for its 6 columns"),
        ("", "empty"),
    ],
)
def test_invalid_table_raises_with_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        aml.read_sites(write("sites.csv", text))


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize(
    "ids", ["S1 S2 #S3 S4", "#S1 S2 S3 #S4", "#S1 #S2 #S3 #S4", "a #b c d", "1 2 #2b 3"]
)
def test_id_with_leading_hash_is_not_comment(write, ids, separator):
    rows = [f"{name},{10 * n},{100 - 10 * n}" for n, name in enumerate(ids.split(), 1)]
    lines = [
        "#anneal,300,2",
        "id,Fe,Co",
        *rows[:2],
        "# S9,5,95",
        "#cracked",
        *rows[2:],
        "#Mean,1,2",
    ]
    table = read_site_table(write("s.csv", "\n".join(lines).replace(",", separator)))
    assert table.sites.ids == tuple(ids.split())
    np.testing.assert_allclose(table.sites.compositions[:, 0], [0.1, 0.2, 0.3, 0.4])
    assert ("are read as sites" in table.notes[-1]) == (ids.count("#") < 4)


@pytest.mark.parametrize("comment", ["#0.5,0.5", "#thickness,100", "#checked, twice"])
def test_comment_in_table_without_ids_is_skipped(write, comment):
    sites, _ = aml.read_sites(write("s.csv", f"Fe,Co\n10,90\n{comment}\n30,70\n"))
    assert len(sites) == 2


def test_same_id_with_and_without_hash_is_refused(write):
    with pytest.raises(InputError, match=r"'#S2' and 'S2'.* space after the #"):
        aml.read_sites(write("s.csv", "id,Fe,Co\nS1,10,90\n#S2,20,80\nS2,30,70\n"))


def test_invalid_cell_is_reported_before_ambiguous_heading(write):
    text = "Fe,Co,H\n20,80,2.4\n40,6O,2.6\n60,40,2.5\n10,90,2.7\n"
    with pytest.raises(InputError, match=r"Line 3 .* '6O'"):
        aml.read_sites(write("s.csv", text))


def test_empty_file_logs_no_decoding_warning(write, caplog):
    with pytest.raises(InputError, match="empty"):
        aml.read_sites(write("s.csv", ""))
    assert not caplog.records
