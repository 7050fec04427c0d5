import sys

import pandas as pd
import pytest
from helpers import wait_until
from streamlit.testing.v1 import AppTest

from aml.app.jobs import list_jobs
from aml.app.stored_report import read_study
from aml.app.upload_store import UploadStore


@pytest.fixture(autouse=True)
def runs_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["app", f"--runs={tmp_path}"])
    yield
    for job in list_jobs():
        job.cancel()


@pytest.fixture
def upload_query(tmp_path, rng):
    """The query parameters of a session with an uploaded table."""
    table = pd.DataFrame(rng.random((60, 3)), columns=["Fe", "Ms (10 K)", "Ms (300 K)"])
    table = table.assign(phase=[1, 2, 3] * 20, operator=["AB", "CD"] * 30)
    store = UploadStore.create(tmp_path / "uploads")
    store.set_files("table", {"films.csv": table.to_csv(index=False).encode()})
    return {"files": store.name, "use_table": "true"}


def open_page(name, **query_parameters):
    """Open a page in a new session, as after a restart or a reload."""
    page = AppTest.from_string(
        f"from aml.app.{name}_page import show_page\nshow_page()", default_timeout=60
    )
    page.query_params.update(query_parameters)
    return page.run()


def get_page_text(page):
    assert not page.exception
    parts = *page.markdown, *page.caption, *page.info, *page.warning, *page.error
    return " ".join(part.value for part in parts).replace("\\", "")


def click_button(page, label):
    return next(button for button in page.button if button.label == label).click().run()


def test_table_columns_are_listed_as_categorical_or_numeric_targets(upload_query):
    page = open_page("diagnostics", **upload_query)
    target = page.selectbox("target")
    assert target.options == ["Fe", "Ms (10 K)", "Ms (300 K)", "phase", "operator"]
    assert "The target is phase, taken as 3 classes" in get_page_text(page)
    assert "Left out operator: not numbers" in get_page_text(page)
    assert "peters (the paper's circuit" in get_page_text(page)
    page.radio("tool").set_value("Regress").run()
    assert "Run" not in [button.label for button in page.button]
    page.selectbox("target").select("phase").run()
    page.radio("kind of phase").set_value("Numbers").run()
    assert "The target is phase, taken as numbers" in get_page_text(page)


def test_new_session_lists_previous_uploads(upload_query):
    page = open_page("diagnostics", use_table="true")
    page.selectbox("earlier-table").select_index(0).run()
    assert "The target is phase" in get_page_text(page)


@pytest.mark.slow
def test_finished_study_keeps_training_size_and_survives_restart(upload_query):
    page = open_page("diagnostics", tool="Double descent", **upload_query)
    page.selectbox("target").select("Ms (300 K)").run()
    click_button(page.number_input("size").set_value(25).run(), "Run")
    [job] = list_jobs("study")
    wait_until(lambda: job.state != "running")
    answer = "In predicting Ms (300 K), a training size of 25 is"
    assert answer in get_page_text(page.run())
    assert {
        pane.vertical_line for pane in read_study(job.directory).report.charts["descent"].panels
    } == {25}

    page = open_page("diagnostics", library="Simulated", tool="Regress")
    assert "has no numeric property" in get_page_text(page)
    page.selectbox("jobs-study").set_value(job.name).run()
    assert answer in get_page_text(page)
    offered = {button.proto.label for button in page.get("download_button")}
    assert offered == {"Report (HTML)", "Verdict (text)"}
    assert {"PDF", "Download CSV"} < {button.label for button in page.button}
    for file in ("report.html", "verdict.txt"):
        assert answer in (job.directory / file).read_text()


@pytest.mark.slow
def test_comparison_continues_after_leaving_page(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # so that only one process loads TensorFlow
    page = open_page("compare", library="Simulated", seeds="2", sites="4", kernels="cosine")
    assert "Fowlkes-Mallows" in get_page_text(page)
    page.multiselect("methods").select("published").run()
    assert "This runs 6 campaigns" in get_page_text(page)
    page.multiselect("methods").unselect("default").run()
    page.number_input("told_phases").set_value(3).run()
    assert "This runs 2 campaigns" in get_page_text(page)
    click_button(page, "Run the comparison")
    [job] = list_jobs("compare")
    assert "Run the study" in [
        button.label for button in open_page("few_shot", library="Simulated").button
    ]
    wait_until(lambda: job.state != "running", 240)
    said = get_page_text(open_page("compare", library="Simulated", job=job.name))
    assert "At 4 sites of" in said and "the cosine kernel in the published loop" in said
    assert "counted them" not in said


@pytest.mark.slow
def test_cancelled_study_is_reported_and_can_be_rerun():
    page = click_button(
        click_button(open_page("few_shot", library="Simulated"), "Run the study"), "Cancel"
    )
    assert "was cancelled" in get_page_text(page)
    assert "Run the study" in [button.label for button in page.button]
