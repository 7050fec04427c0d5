"""Read complete wafers in the formats that instruments write."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import aml

WAFERS_DIRECTORY = Path(__file__).parent / "wafers"
PEAKS = [33, 33, 37, 37]  # of the sites (0, 0), (5, 0), (0, 5) and (5, 5)
METHOD_BY_MAP_FILE = {
    "rigaku_pairs.txt": "id",
    "map.ras": "position",
    "map.xrdml": "position",
    "stack.npy": "order",
    "stack.npz": "order",
    "stack.mat": "order",
    "stack.nxs": "order",
}


def get_peak_positions(library):
    return library.axis[np.nanargmax(library.patterns, axis=1)].tolist()


def run_inspect(cli, *arguments):
    status, text, errors = cli("inspect", *arguments, "--out", "out")
    assert status == 0, errors
    return text, pd.read_csv("out/sites.csv", keep_default_na=False)


@pytest.mark.parametrize(("name", "match_method"), METHOD_BY_MAP_FILE.items())
def test_multi_scan_file_matches_every_site(name, match_method):
    library = aml.read_library(WAFERS_DIRECTORY / "sites4.csv", WAFERS_DIRECTORY / name)
    assert (get_peak_positions(library), library.matched_by) == (PEAKS, match_method)
    assert library.unit == (None if name == "stack.npy" else "2theta")


@pytest.mark.slow
@pytest.mark.parametrize("name", METHOD_BY_MAP_FILE)
def test_inspect_reports_match_method_of_multi_scan_file(cli, name):
    text, table = run_inspect(
        cli,
        "--compositions",
        WAFERS_DIRECTORY / "sites4.csv",
        "--patterns",
        WAFERS_DIRECTORY / name,
    )
    assert f"Matched to sites by {METHOD_BY_MAP_FILE[name]}" in text
    assert "21 points from 30 to 40" in text
    assert [file[: len(name) + 3] for file in table["file"]] == [f"{name} #{n}" for n in "1234"]


@pytest.mark.parametrize("name", ["map.ras", "map.xrdml", "rigaku_pairs.txt"])
def test_stage_positions_match_reordered_table_or_replace_it(tmp_path, name):
    (table := tmp_path / "sorted.csv").write_text("x,y\n0,0\n0,5\n5,0\n5,5\n")
    assert get_peak_positions(aml.read_library(table, WAFERS_DIRECTORY / name)) == [33, 37, 33, 37]
    library_without_table = aml.read_library(None, WAFERS_DIRECTORY / name)
    assert library_without_table.sites.coordinates.tolist() == [[0, 0], [5, 0], [0, 5], [5, 5]]
    assert get_peak_positions(library_without_table) == PEAKS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "files"), [("sorted", [3, 4, 1, 2]), ("ids", [1, 2, 3, 4])], ids=["x and y", "ids"]
)
def test_rigaku_names_match_by_id_or_position(cli, table, files):
    sites = WAFERS_DIRECTORY / f"rigaku_names_{table}.csv"
    _, output_table = run_inspect(
        cli, "--compositions", sites, "--patterns", WAFERS_DIRECTORY / "rigaku_names"
    )
    assert [int(name.split("_")[2]) for name in output_table["file"]] == files


@pytest.mark.parametrize("directory", ["anodes_csv", "anodes_eva"])
def test_copper_and_cobalt_scans_are_converted_to_q(directory):
    library = aml.read_library(
        WAFERS_DIRECTORY / "sites2.csv", WAFERS_DIRECTORY / directory, unit="2theta"
    )
    assert (library.unit, library.wavelength) == ("q_A", None)
    low, high = (4 * np.pi * np.sin(np.radians(t)) / w for t, w in ((15, 1.5406), (20, 1.789)))
    np.testing.assert_allclose(library.axis[[0, -1]], [low, high], atol=0.035)
    assert not any(library.has_short_scan(site) for site in (0, 1))


@pytest.mark.slow
def test_inspect_shows_every_scan_of_a_file_with_no_table(cli):
    assert len(run_inspect(cli, WAFERS_DIRECTORY / "two_measurements.xrdml")[1]) == 2
    text, table = run_inspect(cli, WAFERS_DIRECTORY / "stack.npz")
    assert (len(table), "over scan" in text) == (4, True)
    assert "--compositions" in cli("map", "--patterns", WAFERS_DIRECTORY / "stack.npz")[2]


@pytest.mark.slow
def test_map_needs_no_table_if_scans_have_positions(cli):
    arguments = (
        "--patterns",
        WAFERS_DIRECTORY / "map.ras",
        "--kernel",
        "cosine",
        "--phases",
        2,
        "--out",
        "out",
    )
    status, text, _ = cli("map", *arguments)
    output_table = pd.read_csv("out/phase_map.csv")
    assert (status, "Wavelength: 1.5406" in text) == (0, True)
    assert output_table.groupby("phase")["y"].agg(tuple).sort_values().tolist() == [(0, 0), (5, 5)]


@pytest.mark.slow
def test_aborted_map_flags_missing_sites(cli):
    arguments = (
        "--compositions",
        WAFERS_DIRECTORY / "sites4.csv",
        "--patterns",
        WAFERS_DIRECTORY / "aborted_map",
    )
    status, text, _ = cli("map", *arguments, "--kernel", "cosine", "--out", "out")
    output_table = pd.read_csv("out/phase_map.csv", keep_default_na=False)
    assert (status, output_table["flag"].tolist()) == (0, ["", "", "", "missing"])
    assert output_table["phase"].min() >= 0
    assert "No scan for 1 of the 4 sites: 4." in text


@pytest.mark.slow
def test_resumed_run_keeps_over_and_match_options(cli):
    Path("sites.csv").write_text("x,y,T,hardness\n0,0,300,1\n5,0,400,2\n0,5,500,3\n5,5,600,4\n")
    shutil.copytree(WAFERS_DIRECTORY / "aborted_map", "scans")
    arguments = ("--compositions", "sites.csv", "--patterns", "scans", "--kernel", "cosine")
    assert "--match order" in cli("run", *arguments)[2]
    choices = ("--over", "T", "--match", "order", "--budget", 2, "--out", "out")
    assert cli("run", *arguments, *choices)[0] == 0
    assert cli("run", "--resume", "--out", "out", "--budget", 4, "--no-early-stop")[0] == 0
    summary = json.loads(Path("out/summary.json").read_text())
    assert "--over T --match order" in summary["command"]
    assert (summary["measured"], list(summary["flags"])) == (3, ["3"])
    with aml.Record.open("out") as record:
        assert record.sites.elements == ("T",)
        np.testing.assert_array_equal(record.properties["hardness"], [1, 2, 3, 4])  # scan or none
