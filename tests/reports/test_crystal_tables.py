from dataclasses import replace

import numpy as np
import pytest
from synthetic_identifications import make_identification

from aml.core.library import Sites
from aml.phases.result import Phase
from aml.reports.crystal_tables import build_crystal_tables
from aml.reports.crystal_verdict import format_crystal_verdict

SITES = Sites(np.eye(3), ("Fe", "Co", "Ni"), ("A1", "A2", "A3"))
FRACTIONS = {"bcc": [1, 0.25, 0], "fcc": [0, 0.75, 1]}


def test_fraction_columns_follow_site_columns():
    tables = build_crystal_tables(make_identification(FRACTIONS, SITES))
    assert [*tables["fractions"]] == ["site", "id", "Fe", "Co", "Ni", "bcc", "fcc"]
    assert tables["fractions"]["fcc"].tolist() == [0, 0.75, 1]
    assert tables["fields"]["field"].tolist() == ["bcc", "bcc + fcc", "fcc"]
    assert "weight_fractions" not in tables


def test_element_columns_are_prefixed_on_phase_name_collision():
    table = build_crystal_tables(make_identification({"Fe": [0, 1, 0], "site": [1, 0, 1]}, SITES))[
        "fractions"
    ]
    assert [*table] == ["site", "id", "site_Fe", "site_Co", "site_Ni", "Fe", "site (phase)"]
    assert table[["site_Fe", "Fe", "site"]].values.tolist() == [[1, 0, 0], [0, 1, 1], [0, 0, 2]]


def test_lattice_table_has_one_row_per_site_and_present_phase():
    table = build_crystal_tables(
        make_identification(FRACTIONS, replace(SITES, elements=("a", "b", "c")))
    )["lattices"]
    assert table.columns.is_unique
    assert (table["id"] + table["phase"]).tolist() == ["A1bcc", "A2bcc", "A2fcc", "A3fcc"]
    assert table["c"].tolist() == pytest.approx([5.05, 5.0125, 5.0375, 5.05])
    assert table["c_error"].tolist() == pytest.approx(table["c"] / 1000)
    assert "lattices" not in build_crystal_tables(make_identification(FRACTIONS, SITES, cell=None))


def test_substrate_and_twins_are_reported():
    identification = make_identification(
        FRACTIONS | {"unidentified": [0, 0, 0.005]}, SITES, notes=["A note."]
    )
    silicon = Phase("Si", np.array([0, np.nan, 0]), is_substrate=True)
    identification = replace(
        identification, phases=[replace(identification.phases[0], twins=("p", "q")), silicon]
    )
    table = build_crystal_tables(identification)["phases"].set_index("phase")
    assert table.loc["bcc", ["scans", "mean_fraction", "max_at"]].tolist() == [2, 0.625, "A1"]
    assert table["twins"].tolist() == ["p; q", ""]
    _, first, second, *_, last = format_crystal_verdict(identification)
    assert "2 of 3 sites" in first and "a = 3.0075 to 3.0300 Å, c = 5.0125 to 5.0500 Å" in first
    assert first.endswith("fit as well.") and last == "A note."
    assert second == "Phase 2, Si: the substrate, seen in 2 of 3 sites."


def test_scan_with_unidentified_peaks_reports_signal_fractions():
    fractions = {"bcc": [1, 0.6, np.nan], "unidentified": [0, 0.4, np.nan]}
    verdict = format_crystal_verdict(
        make_identification(fractions, weight_fractions={"bcc": np.ones(3)})
    )
    assert "scan0.xy, by mass: 100.0% bcc." in verdict
    assert "scan1.xy, by signal: 60.0% bcc, 40.0% unidentified." in verdict
    assert verdict[-1].startswith("No fractions for 1 of 3 scans") and "scan2.xy" in verdict[-1]
