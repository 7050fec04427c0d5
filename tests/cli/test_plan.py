import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import aml

TABLE_ARGUMENTS = ("--compositions", "my sites.csv")
STAGE_ARGUMENTS = ("--exposure", 60, "--stage-speed", 2)


@pytest.fixture
def table(library, cli):
    table = pd.DataFrame(100 * library.compositions, columns=["Fe", "Ga", "Pd"])
    table = table.assign(id=[f"S{n}" for n in range(120)], x=table["Fe"], y=table["Ga"])
    table.to_csv("my sites.csv", index=False)
    return table


def test_plan_from_table_fits_in_hours(cli, table):
    arguments = ("--hours", 0.5, "--exclude", "S0-S59", "--out", "night")
    assert cli("plan", *TABLE_ARGUMENTS, *STAGE_ARGUMENTS, *arguments)[0] == 0
    plan = pd.read_csv("night/plan.csv")
    assert list(plan) == ["order", "site", "id", "x", "y", "Fe", "Ga", "Pd", "hours"]
    assert plan["order"].tolist() == list(range(1, len(plan) + 1))
    assert plan["site"].min() >= 60
    coordinates = table.set_index("id").loc[plan["id"], ["x", "y"]].diff().fillna(0)
    seconds = (60 + np.hypot(coordinates["x"], coordinates["y"]) / 2).cumsum()
    assert plan["hours"].tolist() == pytest.approx((seconds / 3600).tolist(), abs=1e-6)
    assert 0.47 < plan["hours"].max() <= 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Give --budget N"),
        (("--hours", 1), "give the exposure"),
        (("--hours", 0.001, "--exposure", 60), "does not fit"),
        (("--hours", -1, "--exposure", 60), "above zero"),
        (("--budget", 3, *STAGE_ARGUMENTS), "columns x and y"),
        (("--budget", 3, "--run", "elsewhere"), "its own sites"),
    ],
)
def test_invalid_plan_writes_no_files(cli, arguments, message):
    status, _, errors = cli("plan", "--library", "simulated", *arguments)
    assert (status, list(Path().iterdir())) == (1, [])
    assert message in errors


@pytest.mark.parametrize(
    "arguments",
    [("--run", "runs/a"), ("--resume",), ("--resume", "--out", "runs/a"), ("--out", "runs/a")],
)
def test_stored_run_is_selected_by_run_resume_or_out(cli, library, arguments):
    with aml.Campaign(library.sites, store="runs/a", seed=4) as campaign:
        assert cli("plan", "--budget", 4, *arguments)[0] == 0
        assert pd.read_csv("runs/a/plan.csv")["site"].tolist() == campaign.ask(4)


@pytest.mark.parametrize("kernel", [(), ("--backend", "aria"), ("--kernel", "cosine")])
def test_local_dry_run_prints_sites_and_hours_without_cost(cli, table, kernel):
    status, output, _ = cli(
        "run", *TABLE_ARGUMENTS, *kernel, "--budget", 30, "--exposure", 60, "--dry-run"
    )
    assert (status, list(Path().iterdir())) == (0, [Path("my sites.csv")])
    assert len(re.findall(r"site S\d+", output)) == 30
    assert "0.50 hours" in output
    assert "$" not in output


def test_remote_dry_run_prints_cost_and_hours(cli, table):
    arguments = ("--backend", "ionq:qpu.forte-1", "--budget", 30, "--exposure", 60, "--dry-run")
    output = cli("run", *TABLE_ARGUMENTS, *arguments)[1]
    assert "Cost: $" in output
    assert "0.50 hours" in output


@pytest.mark.slow
def test_printed_commands_import_two_rounds(cli, table, library):
    def measure_and_map(output, plan):
        Path("SCANS").mkdir(exist_ok=True)
        for site in (sites := pd.read_csv(plan)["site"].tolist()):
            np.savetxt(f"SCANS/S{site}.xy", np.column_stack([library.axis, library.patterns[site]]))
        command = shlex.split(re.search(r": aml (run .*)", output)[1])
        status, _, errors = cli(*command, "--settle", 0.01, "--max-hours", 0.02)
        assert status == 0, errors
        return sites

    output = cli("plan", *TABLE_ARGUMENTS, *STAGE_ARGUMENTS, "--budget", 8, "--out", "night")[1]
    first = measure_and_map(output, "night/plan.csv")
    second = measure_and_map(cli("plan", "--run", "RUN", "--budget", 4)[1], "RUN/plan.csv")
    with aml.Record.open("RUN") as record:
        assert sorted(record.journal.good_scans) == sorted(first + second)
        assert record.settings.stage_speed == 2


def test_exclude_accepts_a_range_of_signed_ids(cli):
    Path("sites.csv").write_text("id,x,y\n-2_4,-2,4\n-1_4,-1,4\n1_4,1,4\n2_4,2,4\n2_-4,2,-4\n")
    arguments = ("--compositions", "sites.csv", "--exclude", "-2_4--1_4,2_-4", "--out", "out")
    assert cli("plan", *arguments, "--budget", 5)[0] == 0
    assert sorted(pd.read_csv("out/plan.csv")["site"]) == [2, 3]
