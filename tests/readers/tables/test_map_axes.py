import numpy as np
import pytest

from aml.core.errors import InputError
from aml.readers.tables.sites import read_site_table

SERIES = "Fe,Co,T (K)\n80,20,300\n40,60,300\n80,20,600\n40,60,600\n"
EDS_WITH_SUBSTRATE = "Spectrum,O K,Si K,Ni K,Ti K\nS1,10,70,15,5\nS2,5,85,4,6\n"


@pytest.mark.parametrize("name", ["z", "hardness", "exposure", "H", "Tc", "Ra", "H (GPa)"])
def test_property_is_not_map_axis_by_default(write, name):
    text = f"id,x,y,{name}\n1,0,0,3\n2,5,0,\n3,0,5,4.5\n"
    table = read_site_table(write("s.csv", text))
    assert table.sites.elements == ("x", "y")
    np.testing.assert_array_equal(table.properties[name], [3, np.nan, 4.5])


def test_correlated_properties_summing_to_100_are_not_fractions(write):
    text = "x,y,hardness,modulus\n0,0,5,92\n1,0,6,94\n0,1,7,96\n"
    assert read_site_table(write("s.csv", text)).sites.elements == ("x", "y")


def test_xyz_summing_to_1_are_fractions(write):
    sites = read_site_table(write("s.csv", "x,y,z\n0.2,0.3,0.5\n0.6,0.3,0.1\n")).sites
    assert (sites.elements, sites.coordinates) == (("x", "y", "z"), None)


@pytest.mark.parametrize(
    ("text", "over", "names", "first"),
    [
        (SERIES, ["Fe", "Co", "T"], ("Fe", "Co", "T"), [0.8, 0.2, 300]),
        (SERIES, ["t (k)", "co"], ("T", "Co"), [300, 0.2]),
        (SERIES, ["Fe", "Co"], ("Fe", "Co"), [0.8, 0.2]),
        ("id,temperature\n1,150\n2,155\n", ["temperature"], ("temperature",), [150]),
        ("X (mm),Y (mm),Y,Ba\n1,2,30,70\n3,4,40,60\n", ["x", "y"], ("x", "y"), [1, 2]),
        ("X (mm),Y (mm),Y,Ba\n1,2,30,70\n3,4,40,60\n", ["Y", "Ba"], ("Y", "Ba"), [0.3, 0.7]),
        (EDS_WITH_SUBSTRATE, ["Ni", "Ti"], ("Ni", "Ti"), [0.75, 0.25]),
        (
            EDS_WITH_SUBSTRATE,
            ["O", "Si", "Ni", "Ti"],
            ("O", "Si", "Ni", "Ti"),
            [0.1, 0.7, 0.15, 0.05],
        ),
        (
            "Fe,Co,Ni,T\n20,30,50,9\n10,10,80,8\n",
            ["Fe", "Co", "T"],
            ("Fe", "Co", "T"),
            [0.2, 0.3, 9],
        ),
        ("Mg,Zn,Al\n1,4,1\n2,5,1\n", ["Mg", "Zn"], ("Mg", "Zn"), [0.01, 0.04]),
        ("Ni K,Ni L,Ti K\n60,58,40\n30,33,70\n", ["Ni K", "Ti"], ("Ni", "Ti"), [0.6, 0.4]),
        ("Ni,Ti\n900,300\n500,900\n", ["Ni", "Ti"], ("Ni", "Ti"), [900, 300]),
        (
            "Si wt%,Ni wt%,Ti wt%\n89.344,5.8693,4.7867\n80,5,15\n",
            ["Ni", "Ti"],
            ("Ni", "Ti"),
            [0.5, 0.5],
        ),
    ],
)
def test_over_selects_columns(write, text, over, names, first):
    sites = read_site_table(write("s.csv", text), over).sites
    assert sites.elements == names
    np.testing.assert_allclose(sites.compositions[0], first, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "over", "message"),
    [
        (SERIES, None, "--over Fe,Co,T to map over it, or --over Fe,Co not to"),
        ("x,y,anneal\n0,0,300\n0,0,400\n", None, "--over anneal to"),
        ("id,temperature\n1,150\n2,155\n", None, "temperature, name them with --over"),
        (EDS_WITH_SUBSTRATE, None, "substrate, give --over Ni,Ti; .* --over O,Si,Ni,Ti"),
        (SERIES, ["Fe", "Ni"], "no column 'Ni' .* Fe, Co, T"),
        (SERIES, ["Fe", "fe"], "twice"),
        ("Fe,Co,T\n80,20,300\n40,60,hot\n", ["T"], "Line 3 .* 'hot'"),
    ],
)
def test_error_names_the_fix(write, text, over, message):
    with pytest.raises(InputError, match=message):
        read_site_table(write("s.csv", text), over)


def test_notes_list_every_column(write):
    text = "id,Si,Fe at%,Co at%,Hc (Oe),remark\na,100,80,20,5,ok\nb,100,40,60,,cracked\n"
    assert read_site_table(write("s.csv", text)).notes == [
        "Mapped over Fe, Co, in atomic per cent.",
        "Kept as properties: Hc (Oe).",
        "Hc (Oe) has no number at 1 of 2 sites.",
        "Left out Si: the substrate.",
        "Left out remark: not numbers.",
    ]
