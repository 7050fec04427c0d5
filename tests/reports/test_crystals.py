import json

import numpy as np
import pandas as pd
import pytest
from synthetic_identifications import (
    make_identification,
    make_overlapping_identification,
    make_random_sites,
)

from aml.reports.crystals import build_identification_report, save_identification


def test_library_report_plots_worst_and_median_fits():
    identification = make_identification({"p": [1, 1, 1, np.nan]}, make_random_sites("AB", 4))
    figure_factories = build_identification_report(identification).figure_factories
    assert [*figure_factories] == [
        "phase_diagram",
        "misfit",
        "crystal_1_p",
        "fit_worst",
        "fit_typical",
    ]
    assert "site 2 " in figure_factories["fit_worst"]().get_suptitle()
    assert "site 1 " in figure_factories["fit_typical"]().get_suptitle()


def test_fit_figures_are_limited_to_worst_scans():
    report = build_identification_report(make_identification({"p": np.ones(60)}))
    assert len(report.figure_factories) == 50 and "50 worst" in report.verdict[-1]
    assert (
        "fit_60_scan59.xy" in report.figure_factories
        and "fit_1_scan0.xy" not in report.figure_factories
    )


@pytest.mark.slow
def test_formulas_in_names_are_escaped(tmp_path):
    identification = make_identification({"=$x^$": [1, 1]}, names=("@a/b", "Ж" * 200))
    save_identification(identification, tmp_path)
    table = pd.read_csv(tmp_path / "fractions.csv")
    assert [*table] == ["scan", "'=$x^$"] and table["scan"][0] == "'@a/b"
    assert len([*tmp_path.glob("fit_*.png")]) == 2


@pytest.mark.slow
def test_second_save_deletes_stale_outputs_and_keeps_user_files(tmp_path):
    sites = make_random_sites("AB", 10)
    save_identification(
        make_overlapping_identification(sites, ["p"], weight_fractions={"p": np.ones(10)}), tmp_path
    )
    assert (tmp_path / "weight_fractions.csv").exists() and (tmp_path / "crystal_1_p.png").exists()
    (tmp_path / "fit_mine.png").write_text("mine")
    summary = save_identification(make_identification({}, sites), tmp_path)
    assert {file.name for file in tmp_path.glob("[!.]*")} == {
        *("fractions.csv", "strains.csv", "phases.csv", "fields.csv", "summary.json"),
        *("verdict.txt", "phase_diagram.png", "misfit.png", "fit_mine.png", "report.html"),
    }
    assert json.loads((tmp_path / "summary.json").read_text()) == summary
    assert summary["crystal_phases"] == [] and summary["median_misfit"] is None
