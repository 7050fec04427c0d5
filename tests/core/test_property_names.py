import pytest

from aml.core.errors import InputError
from aml.core.property_names import find_property

NAMES = ["magnetisation", "Kerr angle [mrad]", "Ms (10 K)", "Ms (300 K) (emu)", "Hc (Oe)", "gap"]


@pytest.mark.parametrize(
    ("query", "expected_index"),
    [
        ("Magnetization", 0),
        ("kerr_angle", 1),
        ("kerr angle (mrad)", 1),
        ("ms(10K)", 2),
        ("Ms (300 K)", 3),
        ("HC", 4),
        ("gap (eV)", 5),
    ],
)
def test_lookup_ignores_case_spacing_spelling_and_unit(query, expected_index):
    assert find_property(query, NAMES) == NAMES[expected_index]


@pytest.mark.parametrize("query", ["Ms", "Ms (77 K)", "Hc (mT)", "gap (4 K)", "kerr", ""])
def test_ambiguous_or_unknown_name_raises_error_listing_choices(query):
    with pytest.raises(InputError, match=r"Ms \(10 K\).*Ms \(300 K\)"):
        find_property(query, NAMES)


def test_exact_match_takes_precedence():
    assert find_property("Hc", ["Hc (Oe)", "hc", "Hc"]) == "Hc"
