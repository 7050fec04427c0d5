import json
import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from library_files import write_library

import aml


@pytest.mark.slow
def test_script_runs_offline_and_reports_simulated_data(tmp_path):
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("AML_DATA_DIR", "TF_CPP_MIN_LOG_LEVEL")
    }
    command = [
        sys.executable,
        ROOT / "scripts/run_campaign.py",
        "--kernel",
        "quantum",
        "--backend",
        "aria",
    ]
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert all(
        expected_text in process.stdout
        for expected_text in ("simulated", "aml fetch", "emulated", "map is sure")
    )
    out = tmp_path / "runs/simulated-1"
    summary = json.loads((out / "summary.json").read_text())
    table = pd.read_csv(out / "phase_map.csv")
    assert "simulated" in summary["note"]
    assert (out / "phase_map.pdf").read_bytes().startswith(b"%PDF")
    assert "Region 0" in (out / "phase_map.svg").read_text()
    assert list(table)[:7] == ["site", "A", "B", "C", "phase", "confidence", "measured"]
    steps = pd.read_csv(out / "steps.csv")
    assert list(steps)[:5] == ["measured", "site", "uncertainty", "seconds", "fmi"]
    assert len(steps) == table["measured"].sum() == summary["measured"]
    assert steps["uncertainty"].iloc[-1] < 0.04 <= steps["uncertainty"][:-1].min()
    region = summary["phase_regions"][0]
    exported = aml.read_pattern(out / f"regions/region_{region['region']}.xy")
    np.testing.assert_array_equal(
        exported.intensity, aml.load_library("simulated").patterns[int(region["typical_site"])]
    )


def test_version_matches_pyproject(cli):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert cli("--version")[:2] == (0, f"aml {project['version']}\n")


def test_help_imports_neither_numpy_nor_tensorflow():
    code = (
        "import sys, aml.cli.main as m; m.main(['--help']); sys.exit('numpy' in sys.modules or"
        " 'tensorflow' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("command_line", "expected_text"),
    [
        ("run --kernel magic", "Choose from: quantum"),
        ("run --backend magic", "Unknown back end"),
        ("run --kernel rbf --backend aria", "for the quantum kernel"),
        ("run --phases 0", "at least 1"),
        ("run --phases few", "auto"),
        ("run --budget 0", "--budget"),
        ("run --budgt 3", "--budget"),
        ("run --threshold nan", "threshold"),
        ("run --qubits 5000", "limit"),
        ("run --feature-map zz --qubits 40", "GB"),
        ("run --library moon", "fe-ga-pd"),
        ("run --exclude 9999", "9999"),
        ("run --exclude-range 0:999", "leave nothing"),
        ("run --compositions a.csv", "--patterns"),
        ("run --resume", "no run"),
        ("run --out /dev/null/run", "/dev/null"),
        ("map --compositions a.csv --patterns b.csv", "no file"),
        ("regress --library simulated", "no numeric property"),
        ("jobs list nowhere", "no run"),
    ],
)
def test_invalid_option_prints_one_error_line_and_creates_no_store(
    cli, command_line, expected_text
):
    status, _, error = cli(*command_line.split())
    assert status in (1, 2)
    assert len(error.splitlines()) == 1
    assert expected_text in error
    assert not list(Path().rglob("*.sqlite"))


@pytest.fixture
def user_file_arguments(library, tmp_path):
    table, scans = write_library(library, tmp_path)
    return "--compositions", table, "--patterns", scans


@pytest.mark.slow
def test_resume_keeps_settings_and_rejects_conflicts(cli, user_file_arguments):
    assert (
        cli(
            "run",
            *user_file_arguments,
            "--kernel",
            "rbf",
            "--budget",
            7,
            "--exclude",
            "0-3,9",
            "--exclude-range",
            "30:31",
        )[0]
        == 0
    )
    before = Path("runs/a-b-c-1/phase_map.csv").read_text()
    assert "never overwritten" in cli("run", *user_file_arguments, "--out", "runs/a-b-c-1")[2]
    assert "never overwritten" in cli("map", *user_file_arguments, "--out", "runs/a-b-c-1")[2]
    assert "kernel rbf, not cosine" in cli("run", "--resume", "--kernel", "cosine")[2]
    assert "other data" in cli("run", "--resume", "--library", "simulated")[2]
    assert Path("runs/a-b-c-1/phase_map.csv").read_text() == before
    assert cli("run", "--resume", "--budget", 10, "--kernel", "rbf")[0] == 0
    command = json.loads(Path("runs/a-b-c-1/summary.json").read_text())["command"]
    assert cli(*shlex.split(command)[1:])[0] == 0
    first, second = (pd.read_csv(f"runs/a-b-c-{n}/phase_map.csv") for n in (1, 2))
    pd.testing.assert_frame_equal(first, second)
    assert (first["measured"].sum(), list(first.index[first["flag"] == "excluded"])) == (
        10,
        [0, 1, 2, 3, 9],
    )


@pytest.mark.slow
def test_map_and_inspect_read_user_files(cli, user_file_arguments):
    assert cli("map", *user_file_arguments, "--labels", "labels.csv", "--out", "map")[0] == 0
    assert json.loads(Path("map/summary.json").read_text())["fmi"] > 0.9
    assert "2 ← scan_2.xy" in cli("inspect", *user_file_arguments, "--out", "seen")[1]
    assert pd.read_csv("seen/sites.csv")["file"][10] == "scan_10.xy"
    assert "300 points from 25 to 65" in cli("inspect", "scans/scan_0.xy")[1]


@pytest.mark.slow
def test_user_text_is_escaped_in_tables_and_figures(library, tmp_path):
    ids = ("=1+1", *map(str, range(1, 120)))
    campaign = aml.Campaign(
        aml.Sites(library.compositions, ("$\\bad{$", "@B", "C"), ids), library.axis
    )
    for site in range(10):
        campaign.tell(site, library.patterns[site])
    campaign.name_region(0, "+cmd $\\nope$")
    aml.save_result(campaign.result(), tmp_path)
    table = pd.read_csv(tmp_path / "phase_map.csv")
    assert table["id"][0] == "'=1+1"
    assert "'@B" in table
    assert "'+cmd $\\nope$" in set(table["region_name"])
