import json
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import IS_CI, read_stored_scans, start_command, wait_until
from outages import OutageInstrument

import aml
from aml.campaign.driver import Driver
from aml.cli.live import ProgressReporter, print_summary
from aml.core.errors import StoreError
from aml.instruments.protocol import Reading

# A fake diffractometer that reads next_sites.csv and writes each scan in two halves.
DIFFRACTOMETER_SCRIPT = """
import csv, pathlib, sys, time
import numpy as np
directory = pathlib.Path(sys.argv[1])
saved = np.load(directory / "library.npz")
while True:
    time.sleep(0.02)
    try:
        text = (directory / "run/next_sites.csv").read_text()
    except FileNotFoundError:
        continue
    for row in csv.DictReader(text.splitlines()):
        if not (scan := directory / f"scans/wafer_{row['id']}.xy").exists():
            pattern = saved["patterns"][int(row["site"])]
            lines = [f"{x} {y}\\n" for x, y in zip(saved["axis"], pattern)]
            with scan.open("w") as file:
                file.writelines(lines[:150])
                file.flush()
                time.sleep(0.08)
                file.writelines(lines[150:])
"""


@pytest.fixture
def wafer(library, tmp_path):
    """Return the arguments of a live run, and a function that saves a scan."""
    table = pd.DataFrame(library.compositions, columns=library.elements)
    table.assign(
        id=[f"P{site}" for site in range(120)], x=np.arange(120) % 11, y=np.arange(120) // 11
    ).to_csv(tmp_path / "sites.csv", index=False)
    (tmp_path / "scans").mkdir()

    def save_scan(name, intensity):
        np.savetxt(
            tmp_path / "scans" / name, np.column_stack([library.axis[: len(intensity)], intensity])
        )

    return [
        "run",
        "--compositions",
        tmp_path / "sites.csv",
        "--watch",
        tmp_path / "scans",
        "--out",
        tmp_path / "run",
        "--kernel",
        "cosine",
        "--settle",
        0.15,
    ], save_scan


def test_interrupt_before_first_map_reports_unmapped_scans(cli, library, wafer, monkeypatch):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    for site in (3, 40):
        wafer[1](f"P{site}.xy", library.patterns[site])
    monkeypatch.setattr("aml.campaign.driver.Driver.request_sites", raise_interrupt)
    status, *streams = cli(*wafer[0], "--import-existing")
    assert status == 130
    assert "not on this map until the run goes on: 2." in " ".join("".join(streams).split())


@pytest.mark.slow
def test_repeatedly_killed_run_stores_each_pattern_once(library, wafer, tmp_path):
    start_count, budget = (20, 70) if IS_CI else (5, 24)
    options = [*wafer[0], "--batch", 2, "--budget", budget, "--no-early-stop"]
    np.savez(tmp_path / "library.npz", axis=library.axis, patterns=library.patterns)
    diffractometer = subprocess.Popen([sys.executable, "-c", DIFFRACTOMETER_SCRIPT, tmp_path])
    generator = random.Random(0)
    try:
        for start_index in range(start_count):
            before = len(read_stored_scans(tmp_path / "run"))
            process = start_command(*options, *["--resume"] * (start_index > 0))
            if start_index % 4 != 3:  # every fourth is killed while it starts
                wait_until(lambda before=before: len(read_stored_scans(tmp_path / "run")) > before)
                with pytest.raises(StoreError, match="Another process"):
                    (
                        aml.Campaign.open(tmp_path / "run")
                        if start_index == 0
                        else aml.Campaign(library.sites, store=tmp_path / "run")
                    )
            time.sleep(generator.uniform(0, 0.6))
            assert process.is_alive()
            process.kill()
            process.join()
        (process := start_command(*options, "--resume")).join(200)
    finally:
        diffractometer.kill()
    scans = read_stored_scans(tmp_path / "run")
    assert process.exitcode == 0
    assert (
        len(scans)
        == len({scan.site for scan in scans})
        == len(list((tmp_path / "scans").iterdir()))
        == budget
    )
    for scan in scans:
        np.testing.assert_array_equal(scan.pattern.intensity, library.patterns[scan.site])


@pytest.mark.slow
def test_existing_files_require_import_option_and_invalid_ones_are_reported(library, wafer, cli):
    options, save_scan = wafer
    for site in range(8):
        save_scan(f"P{site}.xy", library.patterns[site])
    save_scan("P3 (1).xy", library.patterns[3])
    save_scan("P8.xy", library.patterns[8, :100])
    save_scan("standard.xy", library.patterns[9])
    Path("scans/P9.xy").write_text("the detector crashed")
    assert "--import-existing" in cli(*options)[2]
    status, output, _ = cli(*options, "--import-existing", "--budget", 8)
    assert status == 0
    assert [(scan.site, scan.flag) for scan in read_stored_scans("run")] == [
        *((site, None) for site in range(8)),
        (8, "short"),
    ]
    assert all(name in output for name in ("standard.xy", "P8 (short)", "P9.xy"))
    assert {"id", "x", "y"} <= set(pd.read_csv("run/phase_map.csv")) & set(
        pd.read_csv("run/steps.csv")
    )


@pytest.mark.slow
def test_timeout_pauses_run_and_late_scan_is_used(library, wafer, cli):
    options, save_scan = wafer
    assert cli(*options, "--site-timeout", 0.1)[0] == 3
    late_site = int(next(iter(json.loads(Path("run/summary.json").read_text())["flags"]))[1:])
    save_scan(f"P{late_site}.xy", library.patterns[late_site])
    status, output, _ = cli(
        "run", "--resume", "--out", "run", "--site-timeout", 100, "--max-hours", 0.0004
    )
    assert (status, [scan.site for scan in read_stored_scans("run")]) == (0, [late_site])
    assert "time limit" in output


@pytest.mark.slow
def test_unrecognized_file_is_reported_and_can_be_admitted(library, wafer, cli):
    options, save_scan = wafer
    for name, site in {"P0": 0, "P1": 1, "P2": 2, "P2_bkg": 50, "P3_again_slowly": 3}.items():
        save_scan(f"{name}.xy", library.patterns[site])
    output = cli(*options, "--import-existing", "--budget", 3)[1]
    held_files = json.loads(Path("run/summary.json").read_text())["held_aside"]
    assert set(held_files) == {"P2_bkg.xy", "P3_again_slowly.xy"}
    assert "--admit P2_bkg.xy" in " ".join(output.split())
    for extra_arguments in (["--admit", "P3_again_slowly.xy"], []):
        assert cli("run", "--resume", "--out", "run", *extra_arguments)[0] == 0
        assert [scan.site for scan in read_stored_scans("run")] == [0, 1, 2, 3]
        assert list(json.loads(Path("run/summary.json").read_text())["held_aside"]) == ["P2_bkg.xy"]


def test_failed_beam_check_names_the_reference_and_the_flagged_sites(library, capsys):
    campaign = aml.Campaign(library.sites, library.axis)
    instrument, reporter = OutageInstrument(library, range(1, 9)), ProgressReporter(campaign)
    for site in (5, 6, 7):
        campaign.tell(site, instrument.measure(site))
    driver = Driver(campaign)
    reading = Reading(site := driver.request_probe_site(), instrument.measure(site))
    reporter.report_reading(reading, driver.store_event(reading))
    output = " ".join("".join(capsys.readouterr()).split())
    assert "site 5 has lost its peaks" in output
    assert "requested again on resuming: 6" in output


@pytest.mark.parametrize(
    ("title", "expected_verb"), [("Fe-Ga", "measured"), ("Simulated library", "sampled")]
)
def test_summary_says_sampled_for_a_simulated_library(capsys, tmp_path, title, expected_verb):
    summary = {"library": title, "measured": 6, "sites": 9, "uncertainty": 0.1, "flags": {}}
    summary |= dict.fromkeys(("phase_regions", "mixtures", "excluded_ranges"), ())
    print_summary(summary | {"unknown_sites": 0}, tmp_path)
    assert f"{title}: 6 of 9 sites {expected_verb}," in capsys.readouterr().out
