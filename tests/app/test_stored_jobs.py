"""Maps and studies in both storage formats. `fixtures/README.md` describes the archives."""

import io
import json
import os
import pickle
import re
import shutil
import sys
from dataclasses import replace
from html import unescape
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from helpers import wait_until
from streamlit.testing.v1 import AppTest

import aml
from aml.app import format_1
from aml.app.job_directory import Job
from aml.app.jobs import list_jobs, matches_request
from aml.app.map_job import decode_map_request, encode_map_request
from aml.app.map_page import _zip_directory
from aml.app.result_files import read_result, write_result
from aml.app.stored_map import read_map, write_map
from aml.app.stored_report import decode_report, encode_report
from aml.core.errors import StoreError
from aml.plots.specifications.chart import Chart, Panel, Series
from aml.reports.report import Report

MAP = "fe-co-ni-map-1"
STUDY_PAGES = {
    "films-diagnose-study-1": "diagnostics",
    "films-train-study-1": "diagnostics",
    "films-double-descent-study-1": "diagnostics",
    "fe-co-ni-regress-study-1": "diagnostics",
    "simulated-library-compare-1": "compare",
    "simulated-library-few-shot-1": "few_shot",
}


@pytest.fixture
def extract_runs(tmp_path, monkeypatch):
    """Extracts a fixture as the runs directory, with an empty cache directory."""
    runs_directory = tmp_path / "runs"
    monkeypatch.setattr(sys, "argv", ["app", f"--runs={runs_directory}"])
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty-cache"))

    def extract(format_version):
        archive = Path(__file__).with_name("fixtures") / f"format_{format_version}.zip"
        shutil.unpack_archive(archive, runs_directory)
        return runs_directory

    yield extract
    for file in runs_directory.rglob(".job.json"):
        Job(file.parent).cancel()


def open_page(name, **query):
    page = AppTest.from_string(
        f"from aml.app.{name}_page import show_page\nshow_page()", default_timeout=120
    )
    page.query_params.update({"library": "Your own files"} | query)
    return page.run()


def get_text(page):
    assert not page.exception
    elements = *page.markdown, *page.caption, *page.info, *page.warning, *page.error
    return re.sub(r"\\(.)", r"\1", "\n".join(element.value for element in elements))


def read_findings(directory):
    return (directory / "verdict.txt").read_text("utf-8").strip().split("\n\n")[1:]


def count_images(page):
    return len(page.get("image"))


def wait_for_recomputation(directory):
    job = list_jobs(parent=directory / ".recomputed")[0]
    wait_until(lambda: job.state != "running", 300)
    return job


class DirectoryCreator:
    """Creates `path` if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("format_version", [1, 2])
def test_every_stored_job_is_listed(extract_runs, format_version):
    extract_runs(format_version)
    found = {job.name: (job.state, job.get_format_version()) for job in list_jobs()}
    assert found == dict.fromkeys([MAP, *STUDY_PAGES], ("done", format_version))


@pytest.mark.slow
@pytest.mark.parametrize("format_version", [1, 2])
@pytest.mark.parametrize("name", STUDY_PAGES)
def test_study_opens_with_all_findings_tables_and_figures(extract_runs, format_version, name):
    directory = extract_runs(format_version) / name
    (directory / ".result").write_bytes(pickle.dumps(DirectoryCreator(directory / "unpickled")))
    page = open_page(STUDY_PAGES[name], job=name)
    assert not page.error and not (directory / "unpickled").exists()
    assert [line for line in read_findings(directory) if line not in get_text(page)] == []
    tables = {tab.label: tab.dataframe[0].value for tab in page.tabs}
    csv_files = [*directory.glob("*.csv")]
    assert len(tables) == len(csv_files) > 0
    for file in csv_files:
        actual, expected = tables[file.stem.replace("_", " ").capitalize()], pd.read_csv(file)
        assert (list(actual), len(actual)) == (list(expected), len(expected))
        numbers = expected.select_dtypes("number").dropna(axis="columns", how="all")
        np.testing.assert_allclose(actual[[*numbers]].astype(float), numbers, rtol=1e-6)
    png_buttons = [b for b in (*page.button, *page.get("download_button")) if b.label == "PNG"]
    assert len(png_buttons) == len([*directory.glob("*.png")]) > 0
    if format_version == 1:
        assert count_images(page) == len(png_buttons)
        assert "can be recomputed from the saved inputs" in get_text(page)
    labels = [button.label.replace("\\", "") for button in page.get("download_button")]
    assert ("encoding.json" in labels) == ("train" in name)


@pytest.mark.slow
def test_format_1_map_opens_and_recomputes_its_views_without_changing_its_files(extract_runs):
    directory = extract_runs(1) / MAP
    original_files = {file: file.read_bytes() for file in directory.rglob("[!.]*.*")}
    page = open_page("map", job=MAP, site="27")
    assert "are being recomputed from the saved inputs" in get_text(page)
    list_items = re.findall("<li>([^<]*)</li>", (directory / "report.html").read_text("utf-8"))
    expected_lines = [*read_findings(directory), *map(unescape, list_items)]
    assert [line for line in expected_lines if line not in get_text(page)] == []
    assert count_images(page) == len([*directory.glob("*.png")])
    assert [len(table.value) for table in page.dataframe] == [2, 2]  # regions and phases

    assert wait_for_recomputation(directory).state == "done"
    text = get_text(page.run())
    assert "were recomputed from the saved inputs" in text and "Site A27" in text
    assert "Fraction of alpha" in page.selectbox(f"{MAP}-colour").options
    assert "regions differ" not in text
    assert len(list_jobs("map")) == 1
    assert {file: file.read_bytes() for file in original_files} == original_files
    assert not any(
        ".recomputed" in n for n in ZipFile(io.BytesIO(_zip_directory(directory))).namelist()
    )


@pytest.mark.slow
def test_format_1_map_without_its_inputs_still_shows_the_saved_result(extract_runs):
    runs_directory = extract_runs(1)
    shutil.rmtree(runs_directory / "uploads")
    page = open_page("map", job=MAP)
    assert wait_for_recomputation(runs_directory / MAP).state == "failed"
    assert read_findings(runs_directory / MAP)[-1] in get_text(page.run())
    assert "sites.csv" in get_text(page) and page.error and count_images(page) > 0


@pytest.mark.slow
def test_format_1_study_recomputes_its_charts_on_request(extract_runs):
    directory = extract_runs(1) / "fe-co-ni-regress-study-1"
    page = open_page("diagnostics", job=directory.name)
    next(button for button in page.button if button.label.startswith("Recompute")).click().run()
    recomputed = wait_for_recomputation(directory)
    assert "were recomputed from the saved inputs" in get_text(page.run())
    assert "PDF" in [button.label for button in page.button]
    actual, expected = (pd.read_csv(d / "scores.csv") for d in (recomputed.directory, directory))
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-3)


@pytest.mark.parametrize("name", [MAP, *STUDY_PAGES])
def test_format_1_request_has_the_keys_of_format_2(extract_runs, name):
    request = format_1.read_request(job := Job(extract_runs(1) / name))
    assert matches_request(job, request) and not matches_request(job, request | {"seeds": 99})
    expected = json.loads(Job(extract_runs(2) / name).metadata["key"])
    assert request.keys() == expected.keys()
    assert request.get("problem", {}).keys() == expected.get("problem", {}).keys()


@pytest.mark.parametrize("format_version", [1, 2])
def test_stored_map_request_is_encoded_again_with_the_same_key(extract_runs, format_version):
    job = Job(extract_runs(format_version) / MAP)
    stored = format_1.read_request(job) if format_version == 1 else json.loads(job.metadata["key"])
    encoded = encode_map_request(decode_map_request(stored))
    assert matches_request(job, encoded | {"input_state": stored["input_state"]})


def test_format_1_key_is_not_evaluated(extract_runs, tmp_path):
    job = Job(extract_runs(1) / "simulated-library-compare-1")
    job.update_metadata(key=f"__import__('os').mkdir({str(tmp_path / 'evaluated')!r})")
    with pytest.raises(StoreError, match="corrupt"):
        format_1.read_request(job)
    assert not (tmp_path / "evaluated").exists()


@pytest.mark.slow
def test_format_2_map_is_interactive_without_inputs_or_refitting(extract_runs, monkeypatch):
    directory = extract_runs(2) / MAP
    monkeypatch.delattr("aml.campaign.property_maps.map_property")
    page = open_page("map", job=MAP, site="27")
    text = get_text(page)
    assert [line for line in read_findings(directory) if line not in text] == []
    assert "Site A27" in text and "kerr 3" in text and "recomputed" not in text
    colourings = page.selectbox(f"{MAP}-colour").options
    assert {"Uncertainty of kerr", "Crystal phases", "Fraction of beta"} < set(colourings)
    for colouring in colourings:
        assert not page.selectbox(f"{MAP}-colour").select(colouring).run().exception
    stored_map, table = read_map(directory), pd.read_csv(directory / "properties.csv")
    np.testing.assert_array_equal(stored_map.result.phase_map.known_labels, table["phase"])
    prediction = stored_map.result.property_maps["kerr"]
    np.testing.assert_allclose(prediction.mean, table["kerr predicted"], rtol=1e-6)


@pytest.mark.parametrize("name", [MAP, *STUDY_PAGES])
def test_format_2_contains_no_python_names(extract_runs, name):
    directory = extract_runs(2) / name
    text = (directory / ".job.json").read_text() + (directory / ".result.json").read_text()
    assert not re.search(r"aml\.\w|(Source|Order|Path)\(|np\.", text)
    assert not (directory / ".result").exists()


@pytest.mark.parametrize(
    ("name", "page"), [(MAP, "map"), ("simulated-library-compare-1", "compare")]
)
def test_newer_format_version_raises_a_clear_error(extract_runs, name, page):
    Job(extract_runs(2) / name).update_metadata(format_version=3)
    [error] = open_page(page, job=name).exception  # `show_app` displays it as a message
    assert "format version 3, but this aml reads versions 1 to 2. Upgrade aml" in error.message


@pytest.mark.parametrize(
    ("format_version", "file_name", "read"),
    [
        (1, "report.html", format_1.read_report),
        (2, ".result.json", read_map),
        (2, ".result.npz", read_map),
    ],
)
def test_truncated_file_raises_a_store_error(extract_runs, format_version, file_name, read):
    file = extract_runs(format_version) / MAP / file_name
    os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(StoreError, match="missing or corrupt"):
        read(file.parent)


def test_pickled_array_is_not_loaded(extract_runs):
    directory = extract_runs(2) / MAP
    with (directory / ".result.npz").open("wb") as file:
        np.savez(file, array_0=np.array([DirectoryCreator(directory / "unpickled")]))
    with pytest.raises(StoreError, match="allow_pickle"):
        read_map(directory)
    assert not (directory / "unpickled").exists()


def test_report_round_trip_preserves_types_and_missing_values(tmp_path):
    table = pd.DataFrame(
        {"$array": ["007", None], "=θ": [np.inf, np.nan], "count": [1, 2], "flag": [True, False]}
    )
    series = Series("a", pd.Series(["rbf", "NA"]), [1.5, np.nan], colour="#123456", style="dots")
    chart = Chart("Chart", [Panel("", "x", "y", [series], "y", np.inf, np.int64(3), (0, 1))], 1)
    write_result(tmp_path, encode_report(Report("T", ["F"], {"$array": table}, {"c": chart})))
    report = decode_report(read_result(tmp_path))
    pd.testing.assert_frame_equal(report.tables["$array"], table)
    [pane] = report.charts["c"].panels
    assert replace(pane, series=[]) == replace(chart.panels[0], series=[])
    np.testing.assert_equal([pane.series[0].x, pane.series[0].y], [["rbf", "NA"], [1.5, np.nan]])


@pytest.mark.slow
@pytest.mark.parametrize("has_cif", [True, False])
def test_map_round_trip_preserves_each_sites_fit(tmp_path, shared, has_cif):
    library = aml.simulate_wafer(["bcc"], sites=6, elements=2, points=600, seed=101)
    library = replace(library, properties={})  # a property would load TensorFlow
    cif = aml.read_candidates(shared / "crystals/cod/Fe-Iron-alpha.cif")
    identification = aml.identify(library, cif if has_cif else None)
    result, report = aml.map_library(library), Report("", [], {}, {})
    write_map(tmp_path, library, result, identification, report, lambda done, total: None)
    actual, expected = read_map(tmp_path).identification.curves(4), identification.curves(4)
    assert list(actual.parts) == list(expected.parts) != []
    np.testing.assert_allclose(actual.fitted, expected.fitted, rtol=1e-5)
