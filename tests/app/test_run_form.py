import json
import subprocess
import sys
import time
from io import BytesIO
from zipfile import ZipFile

import known_crystals
import numpy as np
import pandas as pd
import pytest
from helpers import read_stored_scans, wait_until
from library_files import write_library
from run_page import SCRIPT, open_own_files, write_scan, write_table

import aml
from aml.campaign.settings import Settings
from aml.datasets.source import Source
from aml.studies.trained_encoding import Encoding

pytestmark = pytest.mark.slow


def test_app_run_matches_command_and_is_named_after_system(page, source, cli):
    open_own_files(page, source).set("number_input", "Budget", 9)
    page.set("number_input", "Exposure", 60.0).press("Step")
    assert "1 of 40 sites measured" in page.text and "up to 8 min left" in page.text
    page.press("Run").wait_until_idle()
    assert page.app.query_params["run"] in ("fe-co-ni-1", ["fe-co-ni-1"])
    page.app.session_state["downloads"] = True
    assert cli(*page.draw().app.code[0].value.split()[1:], "--out", "again")[0] == 0
    app_directory, command_directory = page.runs / "fe-co-ni-1", page.runs.parent / "again"
    assert [s.site for s in read_stored_scans(app_directory)] == [
        s.site for s in read_stored_scans(command_directory)
    ]
    assert json.loads((app_directory / "summary.json").read_text())["stopped"] == "budget"
    assert "Fe-Co-Ni" in (report := page.downloads["report.html"]()) and "budget is spent" in report
    tables = ZipFile(BytesIO(page.downloads["all_tables.zip"]()))
    assert pd.read_csv(tables.open("properties.csv"))["kerr measured"].count() == 9


def test_published_method_runs_with_trained_encoding(page, source, tmp_path, cli):
    weights = tuple(np.linspace(0.5, 1.5, (circuit := Settings().circuit).inputs).tolist())
    Encoding(circuit.qubits, circuit.bandwidth, weights).save(file := tmp_path / "encoding.json")
    open_own_files(page, source).set("number_input", "Budget", 4).set("selectbox", "Phases", 3)
    page.app.text_input("encoding-path").set_value(str(file))
    assert "is for the quantum kernel" in page.app.run().exception[0].message
    page.app.selectbox("kernel").set_value("quantum")
    page.set("selectbox", "Method", "published").press("Run").wait_until_idle()
    with aml.Record.open(run_directory := page.runs / "fe-co-ni-1") as record:
        assert (record.settings.method, record.settings.weights) == ("published", weights)
        assert len(record.steps) and record.settings.describe_method_limits() in page.text
    page.app.session_state["downloads"] = True
    assert cli(*page.draw().app.code[0].value.split()[1:], "--out", "again")[0] == 0
    assert [s.site for s in read_stored_scans(run_directory)] == [
        s.site for s in read_stored_scans(tmp_path / "again")
    ]


def test_watched_run_requests_ids_and_continues_without_page(page, small, tmp_path):
    write_scan(small, 3, watched_directory := tmp_path / "incoming")
    page.open(scans="Watch a folder", budget=3, kernel="cosine")
    page.app.text_input("compositions-path").set_value(str(write_table(small, tmp_path / "t.csv")))
    page.set("text_input", "Folder to watch", str(watched_directory))
    assert page.get_widget("button", "Watch").disabled
    page.set("checkbox", "Start from the scans", True).press("Watch", wait=False)
    run_directory = page.runs / "fe-co-ni-1"

    def read_requested_sites():
        file = run_directory / "next_sites.csv"
        return file.exists() and pd.read_csv(file)["site"].tolist()

    [site] = wait_until(read_requested_sites)
    page.wait_for_text(f"Measure next: S{site}\n")
    write_scan(small, site, watched_directory)
    wait_until(lambda: len(read_stored_scans(run_directory)) == 2)
    [site] = wait_until(lambda: read_requested_sites() != [site] and read_requested_sites())
    page.open(run=run_directory.name).press("Pause").wait_for_text("is not being watched")
    assert not read_requested_sites()
    write_scan(small, site, watched_directory)
    page.press("Watch").wait_for_text("the budget is spent")
    assert len(read_stored_scans(run_directory)) == 3

    page.press("Undo").press("Watch", wait=False).wait_for_text(f"Left S{site}.xy out")
    page.press("Pause").set("multiselect", "Files that are left out", [f"S{site}.xy"])
    page.press("Watch").wait_for_text("3 of 40 sites measured")


def test_property_search_shows_best_site(page, source):
    open_own_files(page, source).set("selectbox", "Seek", "maximise").press("Run")
    page.wait_for_text("The highest kerr measured is 1, at site S17")
    assert page.count_markers("Best") == 1
    page.set("selectbox", "Colour by", "Property kerr")
    assert max(page.figures["run-composition"].data[1].marker.color) == pytest.approx(1)
    page.set("selectbox", "Colour by", "Uncertainty of kerr")
    assert "deviation of kerr" in page.figures["run-composition"].data[1].hovertemplate


def test_candidates_add_fraction_colourings_and_fit(page, tmp_path):
    table, scans = write_library(library := known_crystals.make_ternary_library(12), tmp_path)
    (cifs := tmp_path / "cifs").mkdir()
    for name in known_crystals.TERNARY:
        (cifs / f"{name}.cif").write_text(known_crystals.format_cif(name))
    open_own_files(page, Source.from_options(compositions=table, patterns=scans))
    page.set("number_input", "Budget", 6).set("text_input", "Wavelength", "Cu")
    page.app.text_input("candidates-path").set_value(str(cifs))
    page.draw().press("Run").wait_for_text("the budget is spent")
    wait_until(lambda: "Fitting" not in page.draw().text or time.sleep(0.2), 90)
    options = page.get_widget("selectbox", "Colour by").options
    assert any(option.startswith(("a ", "Lattice")) for option in options), options
    measured = [scan.site for scan in read_stored_scans(page.runs / "ce-ti-co-1")]
    richest = max(measured, key=lambda site: library.compositions[site, 0])
    name = known_crystals.TERNARY[0]
    [fraction] = [o for o in options if o.startswith("Fraction") and o.endswith(name)]
    page.set("selectbox", "Colour by", fraction).set("text_input", "Go to a site", str(richest))
    trace = page.figures["run-composition"].data[1]
    assert trace.marker.color[trace.customdata[:, 0].tolist().index(richest)] > 0.5
    assert "fit" in page.figures["run-scan"].layout.title.text


def test_rejected_request_leaves_no_run_directory(page, source, tmp_path):
    (prior := tmp_path / "prior.csv").write_text("nothing,useful\n")
    open_own_files(page, source).app.text_input("prior-path").set_value(str(prior))
    page.draw().get_widget("button", "Run").click()
    assert "prior.csv" in page.app.run().exception[0].message
    assert not list(page.runs.glob("fe-co-ni-*"))


FIRST_STEPS_SCRIPT = f"""
import sys
from streamlit.testing.v1 import AppTest
from aml.app import run_worker
app = AppTest.from_string({SCRIPT!r}, default_timeout=90)
app.query_params["library"] = "Simulated"
for _ in range(5):
    next(button for button in app.run().button if button.label == "Step").click().run()
    assert all(worker.wait(60) for worker in run_worker._workers.values())
print(app.run().main.markdown[0].value, "tensorflow" in sys.modules, flush=True)
import os; os._exit(0)
"""


def test_app_process_steps_without_importing_tensorflow(tmp_path):
    process = subprocess.run(
        [sys.executable, "-c", FIRST_STEPS_SCRIPT], cwd=tmp_path, capture_output=True
    )
    assert process.stdout.startswith(b"**5** of 300") and process.stdout.endswith(b"False\n"), (
        process.stderr
    )
