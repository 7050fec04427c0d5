from pathlib import Path

import numpy as np
import pytest

from aml.core.errors import InputError
from aml.readers.tables.sites import read_site_table

TABLES = Path(__file__).parent / "files"
FILM = np.array([[60, 30, 10], [50, 35, 15], [40, 40, 20], [30, 45, 25]]) / 100
MASSES = FILM * [58.6934, 47.867, 63.546]  # IUPAC's atomic weights of Ni, Ti and Cu
WEIGHTS = 100 * MASSES / MASSES.sum(axis=1, keepdims=True)


def format_rows(*blocks, separator=","):
    values = np.column_stack(blocks)
    lines = (separator.join([f"S{n}", *(f"{v:.3f}" for v in row)]) for n, row in enumerate(values))
    return "\n".join(lines) + "\n"


def assert_film_composition(table):
    assert table.sites.elements == ("Ni", "Ti", "Cu")
    np.testing.assert_allclose(table.sites.compositions, FILM, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "properties"),
    [
        ("eds_layers", ["Layer 1 Thickness (nm)"]),
        ("substrate_column", []),
        ("xrf_summary_trimmed", ["Lyr #1(um)"]),
        (
            "xrf_summary",
            ["Lyr #1(um)", "Ni-Int(c/s)", "Err(c/s)", "Ti-Int(c/s)", "Err(c/s) (column 12)"],
        ),
    ],
)
def test_an_export_gives_the_film_without_its_substrate(name, properties):
    table = read_site_table(TABLES / f"{name}.csv")
    assert_film_composition(table)
    assert list(table.properties) == properties
    assert any("Si" in note and "substrate" in note for note in table.notes)
    if properties:
        assert table.sites.coordinates.tolist() == [[0, 0], [5, 0], [0, 5], [5, 5]]


@pytest.mark.parametrize(
    "text",
    [
        "id,Ni wt%,Ti wt%,Cu wt%\n" + format_rows(WEIGHTS),
        "id,Ni (m/m%),Ti (m/m%),Cu (m/m%)\n" + format_rows(WEIGHTS),
        "id,Ni,Ti,Cu\n,% m/m,% m/m,% m/m\n" + format_rows(WEIGHTS),
        "All results in % by mass\nid,Ni,Ti,Cu\n" + format_rows(WEIGHTS),
        "id,Ni,Ti,Cu\n,wt%,wt%,wt%\n" + format_rows(WEIGHTS),
        "Result Type,Weight %\n\nSpectrum Label,Ni,Ti,Cu\n" + format_rows(WEIGHTS),
        "Spectrum,Ni,Ti,Cu\n" + format_rows(WEIGHTS) + "\nMean,1,2,3\n\nAll results in weight%\n",
        "Mass percent (%)\nSpectrum\tNi\tTi\tCu\n"
        + format_rows(WEIGHTS, separator="\t")
        + "Mean value:\t1\t2\t3\nSigma:\t1\t2\t3\nSigma mean:\t1\t2\t3\n",
        "id,NiK Wt%,TiK Wt%,CuK Wt%,Total\n"
        + format_rows(WEIGHTS * [[0.7], [0.8], [1], [1.2]], [70, 80, 100, 120]),
    ],
)
def test_weights_become_atomic_fractions(write, text):
    assert_film_composition(table := read_site_table(write("s.csv", text)))
    assert "converted from weight" in table.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "id,Ni Wt%,Ti Wt%,Cu Wt%,Ni At%,Ti At%,Cu At%\n" + format_rows(WEIGHTS, 100 * FILM),
        ",Weight %,,,Atomic %,,\nid,Ni,Ti,Cu,Ni,Ti,Cu\n" + format_rows(WEIGHTS, 100 * FILM),
        "id,Ni,Ti,Cu,Ni,Ti,Cu\n,wt%,wt%,wt%,at%,at%,at%\n" + format_rows(WEIGHTS, 100 * FILM),
        "id,Ni [wt.%],Ti [wt.%],Cu [wt.%],Ni [norm. wt.%],Ti [norm. wt.%],Cu [norm. wt.%]\n"
        + format_rows(WEIGHTS / 3, WEIGHTS),
        "id,Ni,Ti,Cu,Ni at%,Ti at%,Cu at%\n" + format_rows(9e3 * FILM, 100 * FILM),
        "id,Ni,Ti,Cu,Ni sigma,Ti sigma,Cu sigma,Total\n" + format_rows(100 * FILM, FILM, [100] * 4),
        "id,Ni,Ti,Cu,Tc,H\n" + format_rows(100 * FILM, [300, 350, 340, 400], [21, 25, 22, 28]),
        "id,Ni,Ti,Cu,a,c\n" + format_rows(100 * FILM, [3.5] * 4, [2.8, 2.9, 2.9, 3]),
        "id,Ni,Ti,Cu\n" + format_rows(FILM).replace("S0", "*S0").replace("S2", "**S2**"),
        "id,Ni 1 [%],Ti 1 [%],Cu 1 [%]\n"
        + format_rows(100 * FILM)
        + "C.O.V. (%),1,1,1\nRange,1,1,1\nNumber of readings,4,4,4\nMin. reading,1,1,1\n",
        "id,Si,Ni,Ti,Cu\n" + format_rows([1] * 4, FILM),
        "id,Si,O,Ni,Ti,Cu\n" + format_rows([33.3] * 4, [66.7] * 4, 100 * FILM),
        "id,Layer 1 Ni at%,Layer 1 Ti at%,Layer 1 Cu at%,Layer 2 Ti at%,Substrate Si at%\n"
        + format_rows(100 * FILM, [100] * 4, [100] * 4),
        "id,Ni,Ti,Cu\n" + format_rows(100 * FILM) + "\nStatistics,Ni,Ti,Cu\nMax,1,2,3\nMin,1,2,3\n"
        "Average,1,2,3\nStandard Deviation,1,2,3\n",
    ],
)
def test_fractions_are_found_among_similar_columns(write, text):
    assert_film_composition(read_site_table(write("s.csv", text)))


def test_a_short_export_is_found_among_its_titles_and_notes(write):
    text = (
        "Project: wafer\nSite: left half\nSpectrum\tIn stats.\tO\tTi\tNi\tTotal\t\n\n"
        "Spectrum 1\tYes\t\t40.0\t60.0\t100.0\nSpectrum 2\tYes\t5.0\t45.0\t50.0\t100.0\n\n"
        "Mean\t\t2.5\t42.5\t55.0\t100.0\n\nAll results in atomic%\n"
    )
    sites = read_site_table(write("s.txt", text)).sites
    assert sites.compositions.tolist() == [[0, 0.4, 0.6], [0.05, 0.45, 0.5]]


def test_compound_columns_summing_to_1_are_fractions(write):
    table = read_site_table(
        write("s.csv", "id,NiO,TiO2,CuO,gap\n" + format_rows(FILM, [2, 3, 3.5, 1]))
    )
    assert (table.sites.elements, [*table.properties]) == (("NiO", "TiO2", "CuO"), ["gap"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A,B,C\n20,30,51\n10,10,78\n", [[0.2, 0.3, 0.51], [0.1, 0.1, 0.78]]),
        ("Fe,Co,rest\n20,30,50\n10,10,80\n", [[0.2, 0.3, 0.5], [0.1, 0.1, 0.8]]),
        ("Fe,Ti,O\n20,20,60\n10,28,62\n", [[0.2, 0.2, 0.6], [0.1, 0.28, 0.62]]),
        ("Si,Ge,Sn\n70,20,10\n60,10,30\n", [[0.7, 0.2, 0.1], [0.6, 0.1, 0.3]]),
        ("x,y,Mg,Zn\n0,0,1,4\n0,1,2,5\n", [[0.01, 0.04], [0.02, 0.05]]),
    ],
)
def test_fractions_are_not_renormalised(write, text, expected):
    assert read_site_table(write("s.csv", text)).sites.compositions.tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,Ni,Ti,Cu\n" + format_rows(FILM * [[900], [800], [950], [700]]), "--over Ni,Ti,Cu"),
        ("Spectrum,Element,Wt%,At%\n1,Ni,60,55\n1,Ti,40,45\n", "row for each element"),
        ("Spectrum Label,S1,S2\nNi,60,40\nTi,40,60\nTotal,100,100\n", "row for each element"),
        ("id,Ni K,Ni L,Ti K\n" + format_rows(FILM), "Ni K and Ni L .* --over"),
        ("id,Ni at%,Ti wt%,Cu wt%\n" + format_rows(FILM), "by weight and others by atoms"),
        (
            "id,Layer 1 Ni,Layer 1 Ti,Layer 1 Cu,Layer 2 Ni,Layer 2 Fe,Layer 2 Co\n"
            + format_rows(FILM, FILM),
            '2 layers.* --over "Layer 1 Ni,Layer 1 Ti,Layer 1 Cu"',
        ),
    ],
)
def test_ambiguous_composition_raises(write, text, message):
    with pytest.raises(InputError, match=message):
        read_site_table(write("s.csv", text))


NOISE = np.array([[1.01], [0.995], [0.99], [1.008]])
SMALL_VALUES = [2.4, 2.6, 2.5, 2.7]


@pytest.mark.parametrize("symbol", [*"HBVKPSIWY", "Br"])
@pytest.mark.parametrize("scale", [0.1, 1, 3])
def test_symbol_outside_exact_total_is_property(write, symbol, scale):
    text = f"id,Ni,Ti,{symbol},Cu\n" + format_rows(
        100 * FILM[:, :2], np.multiply(SMALL_VALUES, scale), 100 * FILM[:, 2]
    )
    assert_film_composition(table := read_site_table(write("s.csv", text)))
    assert [*table.properties] == [symbol]


@pytest.mark.parametrize("symbol", "HBVKPSIWY")
@pytest.mark.parametrize("noise", [1, NOISE])
def test_symbol_that_completes_total_is_element(write, symbol, noise):
    major = (100 - np.c_[SMALL_VALUES]) * [[0.2, 0.8], [0.4, 0.6], [0.5, 0.5], [0.7, 0.3]]
    text = f"id,Fe,Co,{symbol}\n" + format_rows(np.c_[major, SMALL_VALUES] * noise)
    assert read_site_table(write("s.csv", text)).sites.elements == ("Fe", "Co", symbol)


@pytest.mark.parametrize(
    ("text", "elements"),
    [
        (
            "id,Fe,H,B,K,V,Co\n" + format_rows(100 * FILM[:, 0], 7 * FILM, 100 * FILM[:, 1:]),
            "Fe V Co",
        ),
        ("id,Fe at%,Co at%,Ni at%,H\n" + format_rows(100 * FILM * NOISE, SMALL_VALUES), "Fe Co Ni"),
        ("id,Fe,Co,Ni,V\n" + format_rows(100 * FILM * NOISE, [20, 25, 30, 22]), "Fe Co Ni"),
        ("id,Mg at%,Zn at%,H\n" + format_rows(10 * FILM), "Mg Zn"),
        ("id,Mg,Zn,S\n" + format_rows(FILM * [10, 10, -90]), "Mg Zn"),
    ],
)
def test_units_and_ranges_identify_properties(write, text, elements):
    assert read_site_table(write("s.csv", text)).sites.elements == tuple(elements.split())


@pytest.mark.parametrize(
    ("text", "symbol"),
    [
        ("id,Fe,Co,Ni,B\n" + format_rows(100 * FILM * NOISE, SMALL_VALUES), "B"),
        ("id,Fe,Co,Ni,H\n" + format_rows(100 * FILM * NOISE, [0.2] * 4), "H"),
        ("id,Fe,Co,Ni,V\n" + format_rows(FILM / 2, [12, 15, 11, 20]), "V"),
        ("id,Fe,Co,Ni,H\n" + format_rows(10 * FILM, SMALL_VALUES), "H"),
    ],
)
def test_ambiguous_symbol_is_refused_until_over_is_given(write, text, symbol):
    path = write("s.csv", text)
    with pytest.raises(InputError, match=f"--over Fe,Co,Ni,{symbol} for an .* --over Fe,Co,Ni for"):
        read_site_table(path)
    assert [*read_site_table(path, ["Fe", "Co", "Ni"]).properties] == [symbol]
    assert read_site_table(path, ["Fe", "Co", "Ni", symbol]).sites.elements[-1] == symbol


@pytest.mark.parametrize(
    ("text", "elements", "coordinates"),
    [
        ("x,Y,Ba,Cu\n0,10,40,50\n5,17,33,50\n10,25,20,55", "Y Ba Cu", None),
        ("X,Y,Zr,Hf\n0,1,49,50\n5,2,30,68\n10,3,20,77", "Y Zr Hf", None),
        ("Ba,Cu,Y,X,Y\n40,50,10,1,2\n33,50,17,5,2\n20,55,25,5,4", "Ba Cu Y", [1, 2]),
        ("X,Y,Fe,Co\n1,2,10,90\n0,1,30,70\n1,0,50,50", "Fe Co", [1, 2]),
        ("x,Y,Fe,Co\n1,2,10,90\n0,1,30,70\n1,0,50,50", "Fe Co", [1, 2]),
        ("X,Y,Fe,Co\n1,2,10,88\n0,1,30,67\n1,3,50,49", "Fe Co", [1, 2]),
        ("X,Y,Mg,Zn\n1,2,1,4\n0,1,2,5\n1,0,3,5", "Mg Zn", [1, 2]),
    ],
)
def test_totals_separate_yttrium_from_coordinate(write, text, elements, coordinates):
    sites = read_site_table(write("s.csv", text)).sites
    assert sites.elements == tuple(elements.split())
    assert (None if sites.coordinates is None else sites.coordinates[0].tolist()) == coordinates


def test_ambiguous_y_beside_lower_case_x_is_refused(write):
    with pytest.raises(InputError, match=r"yttrium or a coordinate.* `Y \(at%\)`"):
        read_site_table(write("s.csv", "x,Y,Mg\n0,1,4\n5,2,5\n10,3,7\n"))


def test_unrecognised_unit_is_reported(write):
    table = read_site_table(write("s.csv", "Al (vol%),Pt (vol%)\n50,50\n40,60\n"))
    assert "'Al (vol%)' is not recognised" in table.notes[0]


@pytest.mark.parametrize("names", ["Ti,V,Cr", "Fe,Co,V", "Y,Ba,Cu", "Al,N,Sc"])
@pytest.mark.parametrize("total", [0.05, 6, 45])
def test_partial_composition_keeps_one_letter_element_with_note(write, names, total):
    table = read_site_table(write("s.csv", f"id,{names}\n" + format_rows(total * FILM)))
    assert table.sites.elements == tuple(names.split(","))
    assert any("may also name a property" in note for note in table.notes)


@pytest.mark.parametrize("total", [10, 100])
@pytest.mark.parametrize("cell", ["", "n/a"])
def test_one_letter_column_without_numbers_is_excluded(write, total, cell):
    rows = "".join(f"{total * share},{cell},{total * (1 - share)}\n" for share in (0.25, 0.5, 0.75))
    table = read_site_table(write("s.csv", "Fe,H,Co\n" + rows))
    assert table.sites.elements == ("Fe", "Co")
    assert any("H" in note.replace(":", " ").replace(".", " ").split() for note in table.notes)
