import pytest

from aml.readers.tables.headings import parse_basis, parse_element_heading

NICKEL_HEADINGS = {
    "atomic": "Layer 1 Ni Atomic %|Ni-At.%|Ni (at%)|at% Ni|At%Ni|Niat%|Ni_at_pct|Ni [norm. at.%]"
    "|Ni K Atomic %|NiK At%|Ni Kα1 at.%|Ni K series (Atom %)|Nickel (mol%)|Ni atomic fraction"
    "|NI AT%|Ni_atomic_percent|Ni %at|Atomic % Ni|Ni_at|Ni (a/o)|Ni at. %|Ni mol/mol",
    "weight": "Ni Wt%|Ni wt.%|Ni mass %|Ni [norm. wt.%]|Ni-Wt.%|Weight% Ni|Ni (Mass percent)"
    "|NiK Wt %|Ni mass fraction|Ni [Gew.-%]|Ni_wt|Ni w%|Ni (%wt)|Ni-KA mass%"
    "|Ni (m/m%)|Ni m/m%|Ni % m/m|Ni (%m/m)|Ni %(m/m)|Ni_m/m_%|NI (M/M%)|Ni (m/m)|Ni m%|Ni %m"
    "|Ni (% w/w)|Ni w/w%|Ni wt/wt|Ni wt% (m/m)|Ni % by weight|Ni (percent by mass)|Ni (g/100 g)"
    "|Ni [Ma.-%]|Ni M.-%|Ni Massen-%|Ni Gewichtsprozent|Ni (% massique)|Ni mas.%|Ni w.t.%"
    "|Ni %mass|Ni mass-%|Ni (g/g)|Ni w-%|m/m% Ni",
    None: "Ni|ni|Ni K|NiK|NiKa|Ni-Kα|Ni_L|Ni [%]|Ni%|x_Ni|xNi|x(Ni)|Ni Concentration|Ni content"
    "|nickel|Ni (EDS)|Ni 1 [%]|Ni1 (%)|Ni M%|Ni M %",
}


@pytest.mark.parametrize(
    ("heading", "basis"),
    [(one, basis) for basis, text in NICKEL_HEADINGS.items() for one in text.split("|")],
)
def test_element_and_basis_are_parsed(heading, basis):
    parsed = parse_element_heading(heading)
    assert (parsed.element, parsed.basis, parsed.is_unambiguous) == ("Ni", basis, True)


@pytest.mark.parametrize(
    ("heading", "element"),
    [("K K", "K"), ("OK", "O"), ("O K", "O"), ("W %", "W"), ("W wt%", "W"), ("In L", "In")]
    + [(f"{symbol} at%", symbol) for symbol in ("Al", "Tl", "Sm", "Ca", "C", "Y", "Co")],
)
def test_symbol_is_not_parsed_as_xray_line_or_unit(heading, element):
    assert parse_element_heading(heading).element == element


@pytest.mark.parametrize(
    "heading",
    [
        "Ni Wt% Sigma",
        "Ni Error1s",
        "Ni +/-",
        "Ni (σ)",
        "Ni_err",
        "Ni-Int(c/s)",
        "Ni (cps)",
        "Ni net",
        "Ni k ratio",
        "In stats.",
        "Total",
        "Lyr #1(um)",
        "Layer 1 Thickness (nm)",
        "H (GPa)",
        "Ta (K)",
        "Co (W)",
        "Tc",
        "Ra",
        "Y (mm)",
        "at%",
        "ok",
        "Ms",
        "T_K",
        "c/a",
        "NiO wt%",
        "Ni/Ti ratio",
        "Ni Apparent Concentration",
    ],
)
def test_other_headings_are_not_unambiguous_elements(heading):
    parsed = parse_element_heading(heading)
    assert parsed is None or not parsed.is_unambiguous


@pytest.mark.parametrize(
    ("text", "basis"),
    [
        ("All results in weight%", "weight"),
        ("Atomic percent (%)", "atomic"),
        ("wt%", "weight"),
        ("Sputtered from Fe-30 wt% Ni", None),
        ("at", None),
    ],
)
def test_basis_is_parsed_only_from_title_without_other_text(text, basis):
    assert parse_basis(text) == basis
