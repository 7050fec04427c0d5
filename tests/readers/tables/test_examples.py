import numpy as np
import pytest

from aml.core.errors import InputError
from aml.core.library import Sites
from aml.readers.tables.examples import read_examples

POSITIONS = np.arange(12.0)[:, None]
LETTERED_SITES = Sites(POSITIONS, ids=tuple(f"A{n}" for n in range(1, 13)))
NUMBERED_SITES = Sites(POSITIONS, ids=tuple(map(str, range(1, 13))))


@pytest.mark.parametrize(
    "text",
    [
        "A3,bcc Fe\nA11,fcc\n",
        "id,phase\na03,bcc Fe\nA11,fcc\nA5,\nA6,?\n",
        "My labels, 3 May\n\nSample;Structure\nA3;bcc Fe\nA11;fcc\n\nChecked twice\n",
        "A3 bcc Fe\nA11 fcc\n",
        "class\tnotes\tsite\nbcc Fe\tsharp\tA3\nfcc\t\tA11\n",
        "site,id,Fe,phase\n2,A3,0.5,bcc Fe\n10,A11,0.25,fcc\n",
        "2,bcc Fe\n10,fcc\n",
    ],
)
def test_example_layouts_give_same_labels(write, text):
    assert read_examples(write("few.csv", text), LETTERED_SITES).examples == {
        2: "bcc Fe",
        10: "fcc",
    }


def test_number_is_id_unless_heading_is_row(write):
    examples, notes = read_examples(write("a.csv", "site,phase\n3,0\n7,1\n"), NUMBERED_SITES)
    assert examples == {2: "0", 6: "1"} and "read as ids" in notes[0]
    examples, notes = read_examples(write("b.csv", "row,phase\n3,0\n7,1\n"), NUMBERED_SITES)
    assert examples == {3: "0", 7: "1"} and "counted from 0" in notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("13,bcc\n2,fcc\n", "Line 1 .* '13'"),
        ("0,bcc\n2,fcc\n", "use the heading `row`"),
        ("id,phase\n2,bcc\n02,fcc\n", "already 'bcc'"),
        ("id,phase\n2,\n", "gives no site a class"),
        ("1,0.5,bcc\n2,0.6,fcc\n", "more than two columns"),
        ("id,phase,region_name\n1,0,bcc\n2,1,fcc\n", "columns: phase, region_name"),
    ],
)
def test_ambiguous_examples_raise(write, text, cause):
    with pytest.raises(InputError, match=cause):
        read_examples(write("few.csv", text), NUMBERED_SITES)
