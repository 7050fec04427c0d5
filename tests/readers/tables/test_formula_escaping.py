"""Ids survive a round trip through aml's CSV files, and formulas stay text."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

import aml
from aml.readers.property_files import PropertyReader
from aml.readers.tables.examples import read_examples
from aml.readers.tables.labels import read_labels
from aml.readers.tables.prior import read_prior
from aml.reports.output_files import encode_csv

SIGNED_IDS = ["-2_4", "2_4", "+3_1", "-5_-5", "-5_5", "-2.5_4", "-5mm", "A1", "-7", "-1,-2"]
FORMULAS = ["=cmd|'/c calc'!A0", "-2+3+cmd|x!A0", "@SUM(1)", '+HYPERLINK("a")', "-2+3", "=B1"]
IDS = (*SIGNED_IDS, *FORMULAS, "'=B1", "'a", "#S3")
LABELS = [f"p{index}" for index in range(len(IDS))]
FRACTIONS = np.linspace(0, 1, len(IDS))
SITES = aml.Sites(np.c_[FRACTIONS, 1 - FRACTIONS], ("Fe", "Co"), IDS)


def write_and_read_cells(cells):
    text = encode_csv(pd.DataFrame({"id": cells})).decode()
    return [row["id"] for row in csv.DictReader(io.StringIO(text))]


def test_signed_ids_are_written_unchanged():
    assert write_and_read_cells(SIGNED_IDS) == SIGNED_IDS


def test_formulas_are_written_as_text():
    formulas = [*FORMULAS, " =1", "\t@x", "-A1", "-A1!B2", "-2_4|x"]
    assert write_and_read_cells(formulas) == [f"'{formula}" for formula in formulas]


@pytest.mark.parametrize("has_row_counter", [False, True])
def test_every_reader_recovers_written_ids(write, has_row_counter):
    def write_table(**columns):
        table = pd.DataFrame({"site": range(len(IDS)), "id": IDS} | columns)[::-1]
        return write("t.csv", encode_csv(table.iloc[:, 0 if has_row_counter else 1 :]).decode())

    assert aml.read_sites(write_table(Fe=FRACTIONS, Co=1 - FRACTIONS))[0].ids == IDS[::-1]
    path = write_table(phase=LABELS)
    assert read_labels(path, SITES).tolist() == LABELS
    assert read_prior(path, SITES).labels == LABELS
    assert read_examples(path, SITES).examples == dict(enumerate(LABELS))
    values = PropertyReader(SITES).read(write_table(Hc=np.arange(len(IDS)) ** 2)).values
    assert values == {index: {"Hc": index**2} for index in range(len(IDS))}


def test_escaped_signed_id_keeps_its_sign(write):
    assert read_examples(write("t.csv", "id,phase\n'-2_4,bcc\n"), SITES).examples == {0: "bcc"}


def test_commented_out_row_of_known_site_is_skipped(write):
    path = write("t.csv", "id,Hc\n#S3,1\n#A1,2\n2_4,3\n")
    assert PropertyReader(SITES).read(path) == ({len(IDS) - 1: {"Hc": 1}, 1: {"Hc": 3}}, [])
