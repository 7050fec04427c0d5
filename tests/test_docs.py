"""Run the manual's examples, and check its references and links."""

import csv
import json
import re
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from helpers import IS_CI, ROOT, make_course_data
from known_crystals import CRYSTALS, TERNARY, format_cif, make_ternary_library
from library_files import write_library
from sklearn.metrics import adjusted_rand_score
from typer.main import get_command

import aml
from aml.campaign.settings import Settings
from aml.cli.main import commands

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need user input, an API key or minutes of CPU time, so their arguments are only parsed.
PARSED_ONLY = re.compile(r"^aml (app|jobs)|--(max-cost|controls|all-sites|evaluate)")
# Examples with these options need an instrument or CIFs. The pages listed have a dedicated test.
PAGES_BY_OPTION = {"--watch": ["live-campaign.md", "planning.md"], "--candidates": ["own-wafer.md"]}
# Appended to `--watch` examples. The defaults wait 1 s for each file and 1 h for a missing scan.
SHORT_TIMEOUTS = ("--settle", 0.02, "--site-timeout", 20)
POLL_INTERVAL_SECONDS = 0.01
SITE_IDS = [f"{row}{column}" for row in "ABCDEFGHIJKL" for column in range(1, 11)]
ONLY_IN_CI = ("aml diagnose", "aml regress")  # on all of Fe-Ga-Pd; other tests use small tables


def find_code_blocks(page):
    return re.findall(r"^```(bash|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def find_command_lines(code):
    return re.findall(r"(?:^|bin/)(aml .*)", code, re.MULTILINE)


def find_commands_with_option(page, option):
    blocks = [code for language, code in find_code_blocks(page) if language == "bash"]
    lines = [line for code in blocks for line in find_command_lines(code)]
    return [line for line in lines if option in line.split()]


def run_example(cli, line, *extra_arguments):
    status, _, errors = cli(*shlex.split(line)[1:], *extra_arguments)
    assert status == 0, f"{line}: {errors}"


def parse_arguments(arguments):
    command = get_command(commands)
    while hasattr(command, "commands"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    command.make_context("aml", arguments)


def walk_commands(command):
    yield command
    for member in getattr(command, "commands", {}).values():
        yield from walk_commands(member)


@pytest.fixture
def example_files(library, tmp_path):
    """Write the input files that the examples name."""
    table = pd.DataFrame(100 * library.compositions, columns=["Fe", "Ga", "Pd"])
    table.assign(id=SITE_IDS, x=table["Fe"], y=table["Ga"]).to_csv(
        tmp_path / "sites.csv", index=False
    )
    pd.DataFrame({"id": SITE_IDS, "phase": library.labels}).to_csv(
        tmp_path / "labels.csv", index=False
    )
    (tmp_path / "scans").mkdir()
    for name, pattern in zip(SITE_IDS, library.patterns, strict=True):
        np.savetxt(tmp_path / "scans" / f"{name}.xy", np.column_stack([library.axis, pattern]))
    x, y = make_course_data()
    features = pd.DataFrame(x, columns=list("abcd")).assign(hardness=y)
    features.to_csv(tmp_path / "features.csv", index=False)


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(find_code_blocks, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, shared, example_files, cli):
    namespace = {}
    for language, code in find_code_blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for line in find_command_lines(code):
            if PARSED_ONLY.search(line) or (line in ONLY_IN_CI and not IS_CI):
                parse_arguments(shlex.split(line)[1:])
            elif PAGES_BY_OPTION.keys().isdisjoint(line.split()):
                run_example(cli, line)


@pytest.mark.parametrize("option", PAGES_BY_OPTION)
def test_every_page_with_watch_or_candidates_example_has_dedicated_test(option):
    page_names = [page.name for page in PAGES if find_commands_with_option(page, option)]
    assert page_names == PAGES_BY_OPTION[option]


@contextmanager
def simulate_instrument(request_file, scan_directory, watched_directory):
    """In a thread, copy the scan of each new row of `request_file` to `watched_directory`."""
    stop_event, served_requests = threading.Event(), set()

    def serve_requests():
        while not stop_event.wait(POLL_INTERVAL_SECONDS):
            lines = request_file.read_text().splitlines() if request_file.exists() else []
            requests = {(row["id"], row["attempt"]) for row in csv.DictReader(lines)}
            for site_id, _ in requests - served_requests:
                # Rename a complete copy: this thread can be descheduled for longer than --settle.
                copy = (scan_directory / f"{site_id}.xy").copy(scan_directory / ".copy")
                copy.replace(watched_directory / f"{site_id}.xy")
            served_requests.update(requests)

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(serve_requests)
        try:
            yield
        finally:
            stop_event.set()
            future.result()


def check_run_output(run_directory, watched_directory, true_labels):
    """Assert that the map uses exactly the scans in `watched_directory`, and is accurate."""
    table = pd.read_csv(run_directory / "phase_map.csv")
    assert set(table["id"][table["measured"]]) == {f.stem for f in watched_directory.glob("*.xy")}
    assert adjusted_rand_score(true_labels, table["phase"]) > 0.7
    return table


@pytest.mark.slow
def test_live_campaign_example_converges_and_resumes(example_files, library, cli, tmp_path):
    start_line, resume_line = find_commands_with_option(ROOT / "docs/live-campaign.md", "--watch")
    run_directory, scan_directory = tmp_path / "runs/tonight", tmp_path / "scans"
    (watched_directory := tmp_path / "incoming").mkdir()
    with simulate_instrument(run_directory / "next_sites.csv", scan_directory, watched_directory):
        run_example(cli, start_line, *SHORT_TIMEOUTS)
        table = check_run_output(run_directory, watched_directory, library.labels)
        assert json.loads((run_directory / "summary.json").read_text())["stopped"] == "converged"
        assert table["measured"].mean() < 0.5

        late_site_id = table["id"][~table["measured"]].iloc[0]
        (scan_directory / f"{late_site_id}.xy").copy_into(watched_directory)
        run_example(cli, resume_line, *SHORT_TIMEOUTS)
        check_run_output(run_directory, watched_directory, library.labels)


@pytest.mark.slow
def test_planning_example_imports_planned_scans(example_files, library, cli, tmp_path):
    page, watched_directory = ROOT / "docs/planning.md", tmp_path / "scans"
    plan_line = find_commands_with_option(page, "plan")[0]
    [run_line] = find_commands_with_option(page, "--watch")
    run_example(cli, plan_line)
    planned_ids = set(pd.read_csv(tmp_path / "night/plan.csv")["id"])
    for site_id in set(SITE_IDS) - planned_ids:
        (watched_directory / f"{site_id}.xy").unlink()
    run_example(cli, run_line, *SHORT_TIMEOUTS)
    table = check_run_output(tmp_path / "runs/wafer", watched_directory, library.labels)
    assert table["measured"].sum() == 30 and table["flag"].isna().all()


@pytest.mark.slow
def test_candidates_example_identifies_simulated_phases(shared, cli, tmp_path):
    [line] = find_commands_with_option(ROOT / "docs/own-wafer.md", "--candidates")
    write_library(crystal_library := make_ternary_library(12), tmp_path)
    (tmp_path / "cifs").mkdir()
    for name in CRYSTALS:  # the three phases of `TERNARY`, and three absent ones
        (tmp_path / "cifs" / f"{name}.cif").write_text(format_cif(name))
    run_example(cli, line)

    output_directory = tmp_path / "phases"
    assert set(pd.read_csv(output_directory / "phases.csv")["phase"]) == set(TERNARY)
    fractions = pd.read_csv(output_directory / "fractions.csv")[[*TERNARY]].to_numpy()
    np.testing.assert_array_equal(fractions.argmax(1), crystal_library.compositions.argmax(1))
    lattices = pd.read_csv(output_directory / "lattices.csv")
    unstrained_a = [CRYSTALS[name][1] for name in lattices["phase"]]
    np.testing.assert_allclose(lattices["a"], unstrained_a, rtol=0.01)  # the maximum strain
    for name in ("report.html", "phase_diagram.png", "fit_worst.png"):
        assert (output_directory / name).exists()


def test_command_reference_lists_exactly_the_options():
    flags = {
        flag
        for command in walk_commands(get_command(commands))
        for option in command.params
        for flag in (*option.opts, *option.secondary_opts)
        if flag.startswith("--")
    }
    text = (ROOT / "docs/commands.md").read_text()
    assert set(re.findall(r"--[a-z][a-z-]*", text)) == flags | {"--help"}


def test_api_reference_lists_every_name_and_setting():
    documented_names = set(re.findall(r"`(\w+)", (ROOT / "docs/api.md").read_text()))
    assert {*aml.__all__, *(field.name for field in fields(Settings))} - documented_names == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
