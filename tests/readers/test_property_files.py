import numpy as np
import pytest

from aml.core.errors import InputError
from aml.core.library import Sites
from aml.readers.property_files import PropertyReader
from aml.readers.tables.sites import read_site_table

COORDINATES = np.array([[0, 0], [5, 0], [0, 5], [5, 5.0]])
FRACTIONS = np.array([[0.1, 0.9], [0.2, 0.8], [0.3, 0.7], [0.4, 0.6]])
READER_WITH_IDS = PropertyReader(
    Sites(FRACTIONS, ("Fe", "Ni"), ("A1", "A2", "A3", "A4"), COORDINATES)
)
READER_WITHOUT_IDS = PropertyReader(Sites(FRACTIONS, ("Fe", "Ni"), None, COORDINATES))


@pytest.mark.parametrize(
    "text",
    [
        "id,Hc (Oe)\nA2,1.5\nA3,20\n",
        "MOKE, 3 May 2024\n\nSample;Hc (Oe)\na02;1,5\nA3;20\n",
        "id,Hc (Oe)\nA1,n/a\nA2,1.5\nA3,20\nA4,\n",
        "id,Hc (Oe)\nA2,1.5 ± 0.1\nA3,20 +/- 1\n",
        'id,Hc (Oe)\nA2,"1,5 ± 0,1"\nA3,20±1\n',
        "id;Hc (Oe)\nA2;1,5 ± 0,1\nA3;20,0(3)\n",
        "id,Hc (Oe)\nA2,<1.5\nA3,>20\n",
        "id,Hc\nA2,1.5 Oe\nA3,20 Oe\n",
        "id,Hc\n,Oe\nA2,1.5\nA3,20\n",
        "x,y,Hc\nmm,mm,Oe\n5.1,0,1.5\n0,4.9,20\n",
        "#,x,y,Hc (Oe)\n1,5,0,1.5\n2,0,5,20\n",
        ",id,Fe,Ni,Hc (Oe),who\n0,A2,20,80,1.5,me\n1,A3,30,70,20,me\n",
        "file\tHc (Oe)\nw_A2.xy\t1.5\nw_A3.xy\t20\n",
        "id,Hc (Oe)\nA2,15\nA3,20\nA2,1.5\nB9,4\n",
        "id,property,value,unit\nA2,Hc,1.5,Oe\nA3,Hc,20,Oe\n",
    ],
)
def test_table_layouts_give_same_values(write, text):
    result = READER_WITH_IDS.read(write("moke.csv", text))
    assert result.values == {1: {"Hc (Oe)": 1.5}, 2: {"Hc (Oe)": 20}}


@pytest.mark.parametrize(
    "text",
    [
        "Hc,Ms (10 K)\n1.5,20\n",
        "Hc;Ms (10 K)\n1,5;20",
        ",Hc,Ms (10 K)\n0,1.5,20\n",
        "id,Hc,Ms (10 K)\n2,1.5,20\n",
        "Hc = 1.5\nMs (10 K) = 20\n",
        "operator: me\nHc: 1,5\nMs (10 K): 20\n",
        "Hc,1.5\nMs (10 K),20\n",
        "property,value\nHc,1.5\nMs (10 K),20\n",
    ],
)
def test_single_site_file_is_read(write, text):
    assert READER_WITHOUT_IDS.read(write("2.csv", text)).values == {2: {"Hc": 1.5, "Ms (10 K)": 20}}


@pytest.mark.parametrize("points", [1, 3, 200])
@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("", "{x},{y}"),
        ("x,y", "{x},{y}"),
        ("x,y,e", "{x},{y},1"),
        ("2theta,counts", "{x},{y}"),
        ("point,2theta,counts", "{n},{x},{y}"),
        ("sample,2theta,counts", "2,{x},{y}"),
        ("x,y,tth,I", "0,5,{x},{y}"),
        ("Time per step,1\nAngle,Intensity", "{x},{y}"),
        ("Exposure,1", "{x},{y}"),
    ],
)
def test_complete_or_partial_scan_is_not_property_file(write, heading, row, points):
    rows = (row.format(n=n, x=20 + n / 10, y=100 + n % 7) for n in range(points))
    text = "\n".join([heading, *rows, ""])
    assert READER_WITHOUT_IDS.read(write("2.csv", text)) is None
    assert points < 200 or READER_WITHOUT_IDS.read(write("silicon.csv", text)) is None


def test_missing_value_is_not_property_name(write):
    assert READER_WITHOUT_IDS.read(write("2.csv", "Hc,kerr\nn/a,0.3\n")).values == {
        2: {"kerr": 0.3}
    }


def test_skipped_cells_and_rows_are_reported(write):
    text = "id,Hc,colour\nA1,1,red\nA2,l2,red\nA3,<3,red\nB7,4,red\n"
    notes = " ".join(READER_WITH_IDS.read(write("moke.csv", text)).notes)
    assert all(word in notes for word in ("'l2'", "<3", "colour", "no site of the run: 5"))
    with pytest.raises(InputError, match="ids such as A1"):
        READER_WITH_IDS.read(write("properties.csv", "id,Hc\nB1,1\nB2,2\n"))


def test_uncertainties_are_stripped_from_site_table(write):
    text = (
        "id,Fe,Ni,Ms (10 K),Ms (300 K),rare,a,A\n"
        "A1,60 ± 1,40 ± 1,3 ± 1,<0.1,n/a,1,2\n"
        "A2,30.5 ± 1.5,69.5 ± 1.5,4 ± 1,2,n/a,1,2\n"
        "A3,20+/-1,80+/-1,,1,7,1,2\n"
    )
    table = read_site_table(write("sites.csv", text))
    np.testing.assert_allclose(table.sites.compositions[:, 0], [0.6, 0.305, 0.2])
    expected = {"Ms (10 K)": [3, 4, np.nan], "Ms (300 K)": [0.1, 2, 1], "rare": [np.nan, np.nan, 7]}
    np.testing.assert_equal(table.properties, expected | {"a": [1] * 3, "A (column 8)": [2] * 3})
