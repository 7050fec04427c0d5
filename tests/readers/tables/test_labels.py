import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_formats import SITES, table_formats

import aml
from aml.readers.tables.labels import read_labels


@given(
    table_formats(),
    st.sampled_from(
        ["id,phase\nA10,fcc\nA1,bcc\nA2,BCC", "label\nbcc\nbcc\nfcc", "A2,bcc\nA1,bcc\nA10,fcc"]
    ),
)
def test_labels_are_independent_of_file_format(write, format_table, text):
    sites, _ = aml.read_sites(write("sites.csv", SITES))
    assert read_labels(write("labels.csv", *format_table(text)), sites).tolist() == [
        "bcc",
        "bcc",
        "fcc",
    ]


@pytest.mark.parametrize("heading", ["", "id,phase\n"])
def test_labels_with_spaces_are_matched_by_id(write, heading):
    sites, _ = aml.read_sites(write("sites.csv", SITES))
    path = write("labels.csv", f"{heading}A10,phase 2\nA1,phase 1\nA2,phase 1\n")
    assert read_labels(path, sites).tolist() == ["phase 1", "phase 1", "phase 2"]


def test_file_with_only_ids_raises(write):
    sites, _ = aml.read_sites(write("sites.csv", SITES))
    with pytest.raises(aml.AmlError, match="ids, but no labels"):
        read_labels(write("labels.csv", "id\nA2\nA10\nA1\n"), sites)


@pytest.mark.parametrize("heading", ["", "id phase\n"])
def test_title_with_numbers_above_space_separated_labels(write, heading):
    sites, _ = aml.read_sites(write("sites.csv", SITES))
    path = write("labels.txt", f"Wafer 12 of 2026\n\n{heading}A10 fcc\nA1 bcc\nA2 bcc\n")
    assert read_labels(path, sites).tolist() == ["bcc", "bcc", "fcc"]
