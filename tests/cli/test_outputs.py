"""No command replaces or deletes a file that `aml` did not write."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import make_course_data

pytestmark = pytest.mark.slow

SIMULATED = ("--library", "simulated")
RUN = ("run", *SIMULATED, "--kernel", "cosine", "--budget", 6)
RESUME = ("run", "--resume", "--budget", 8)
INSPECT = ("inspect", *SIMULATED)
REGRESS = ("regress", "--table", "features.csv", "--test-rows", 10)
REPEATED_COMMANDS = {
    "run": (RUN, RESUME),
    "inspect": (INSPECT, INSPECT),
    "study": (REGRESS, REGRESS),
}


@pytest.fixture
def run_command(cli):
    x, y = make_course_data()
    pd.DataFrame(x[:30, :2], columns=["a", "b"]).assign(c=y[:30]).to_csv(
        "features.csv", index=False
    )

    def run(arguments):
        status, output, errors = cli(*arguments, "--out", "out")
        assert status == 0, errors
        return " ".join((output + errors).split())

    return run


def read_outputs():
    files = (file for file in Path("out").rglob("*.*") if "/." not in file.as_posix())
    return {file: file.read_bytes() for file in files if "sqlite" not in file.name}


def test_inspect_does_not_overwrite_input_table(cli, library):
    table = "site,Fe,Ga,note\nA1,20,80,cracked\nA2,40,60,\nA3,60,40,\n"
    Path("sites.csv").write_text(table)
    Path("scans").mkdir()
    for number in (1, 2, 3):
        np.savetxt(f"scans/A{number}.xy", np.column_stack([library.axis, library.patterns[number]]))
    for _ in range(2):
        status, output, errors = cli(
            "inspect", "--compositions", "sites.csv", "--patterns", "scans", "--out", "."
        )
        assert status == 0, errors
        assert "Wrote inspect.png and sites-aml.csv." in output
    assert Path("sites.csv").read_text() == table
    assert pd.read_csv("sites-aml.csv")["file"].tolist() == ["A1.xy", "A2.xy", "A3.xy"]


@pytest.mark.parametrize(("first", "second"), REPEATED_COMMANDS.values(), ids=REPEATED_COMMANDS)
def test_outputs_are_refreshed_until_the_user_edits_them(run_command, first, second):
    run_command(first)
    assert "is yours" not in run_command(second)
    for file in (edited := read_outputs()):
        file.write_text("mine")
    output = run_command(second)
    for file in edited:
        assert file.read_text() == "mine"
        assert file.with_stem(f"{file.stem}-aml").stat().st_size > len("mine")
        assert f"Wrote {file.stem}-aml{file.suffix} instead" in output


def test_outputs_without_manifest_are_kept(run_command):
    run_command(INSPECT)
    Path("out/.aml-written").unlink()
    before = read_outputs()
    run_command(INSPECT)
    assert {file: file.read_bytes() for file in before} == before
    assert read_outputs().keys() - before.keys() == {f.with_stem(f"{f.stem}-aml") for f in before}


def test_only_stale_regions_in_manifest_are_deleted(run_command):
    arguments = ("map", *SIMULATED, "--kernel", "cosine", "--phases")
    run_command((*arguments, 4))
    Path("out/regions/region_3.xy").write_text("mine")
    shutil.copy("out/regions/region_0.xy", "out/regions/region_best.xy")
    run_command((*arguments, 2))
    remaining = {file.stem for file in Path("out/regions").glob("*.xy")}
    assert remaining == {"region_0", "region_1", "region_3", "region_best"}


def test_file_named_regions_does_not_block_output(run_command):
    Path("out").mkdir()
    Path("out/regions").write_text("mine")
    run_command(RUN)
    assert Path("out/regions").read_text() == "mine"
    assert Path("out/regions-aml/region_0.xy").exists()


def test_run_keeps_user_files_and_reports_alternative_names(run_command):
    Path("out").mkdir()
    for name in (user_files := ("next_sites.csv", "phase_map.png", "report.html", "summary.json")):
        Path("out", name).write_text("mine")
    assert "Wrote out/report-aml.html, with the figures and tables" in run_command(RUN)
    assert {Path("out", name).read_text() for name in user_files} == {"mine"}
