import time

import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import make_library_with_dead_corner, read_stored_scans, wait_until
from run_page import create_stored_run, write_table

import aml
from aml.app import actions, run_worker
from aml.app.task_runner import WorkerPool, worker_pool
from aml.campaign.driver import Driver
from aml.datasets.source import Source
from aml.instruments.protocol import Reading
from aml.mapping.scores import score_map
from aml.store.plan import Plan
from aml.workflows.run_setup import start_run

pytestmark = pytest.mark.slow


def test_step_at_budget_shows_stop_reason(page, source):
    create_stored_run(page, source, 3, budget=3).close()
    page.open(run="run").press("Step")
    assert "the budget is spent. Raise the budget" in page.text
    page.set("number_input", "Budget", 4).press("Step")
    assert "4 of 40 sites measured" in page.text


def test_earlier_step_hides_later_events(page, source):
    with create_stored_run(page, source, 12) as run:
        run.name_region(0, "late name")
        run.tell(dead := run.ask(1)[0], np.zeros(300))
        run.phase_map()
        last_site = run.measured[-1]
    page.open(run="run", site=last_site)
    assert f"S{dead} (dead)" in page.text and "run-scan" in page.figures
    assert any("late name" in (t.name or "") for t in page.figures["run-composition"].data)
    page.set("slider", "Replay", 4)
    assert "4 of 40 sites" in page.text and "dead" not in page.text
    assert not any("late name" in (t.name or "") for t in page.figures["run-composition"].data)
    assert "run-scan" not in page.figures and page.count_markers("Measured") == 4
    assert page.get_widget("button", "Undo").disabled
    page.app.session_state["details"] = "Steps"
    assert len(page.draw().app.dataframe[0].value) == 4


def test_correction_updates_score_and_files_and_keeps_region_names(page, source, small):
    with create_stored_run(page, source, 14) as run:
        first, second = run.regions()[:2]
        run.name_region(first.number, "one")
        run.name_region(second.number, "<b>*two*</b>")
    before = page.open(run="run", site=first.site).text
    page.set("selectbox", "This site belongs to", second.number).press("Correct").wait_until_idle()
    table = pd.read_csv(page.runs / "run/phase_map.csv")
    assert table["phase"][first.site] == second.number
    names = table.groupby("phase")["region_name"].first()
    assert (names[first.number], names[second.number]) == ("one", "<b>*two*</b>")
    score = f"at most 1) {score_map(small.labels, table['phase'].to_numpy()).fmi:.2f}"
    assert score in page.text and score not in before
    assert r"\<b\>\*two\*" in "".join(each.value for each in page.app.markdown)


def test_undo_and_redo_describe_their_action(page, source):
    with create_stored_run(page, source, 3) as run:
        last = run.measured[-1]
    assert f"Undo takes back the scan of site S{last}" in page.open(run="run").text
    assert f"Redo puts back the scan of site S{last}" in page.press("Undo").text
    assert "2 of 40" in page.text
    assert "3 of 40" in page.press("Redo").text


def test_locked_run_is_read_only_and_follows_its_writer(page, small):
    with aml.Campaign(small.sites, small.axis, store=page.runs / "held") as run:
        driver = Driver(run)
        batch = driver.request_sites(5)
        for site in batch[:4]:
            driver.store_event(Reading(site, small.patterns[site]))
        page.open(run="held")
        assert "4 of 40 sites measured" in page.text and page.count_markers("Measured") == 4
        assert f"Measure next: {batch[4]}\n" in page.text
        assert "Another process holds" in page.text and page.get_widget("button", "Undo").disabled

        driver.store_event(Reading(batch[4], np.zeros(300)))
        assert driver.request_sites(5) == batch[4:]
        assert f"Measure next: {batch[4]}\n" in page.draw().text and page.count_markers("Next") == 1
        assert f"The last scan of {batch[4]} was bad" in page.text

        unrequested_site = min(set(range(40)) - set(batch))
        driver.store_event(
            Reading(unrequested_site, small.patterns[unrequested_site]), was_requested=False
        )
        assert page.draw().count_markers("Measured") == 5
    assert not page.draw().get_widget("button", "Undo").disabled


def test_area_without_usable_scans_is_shown_as_unknown(page, library):
    broken, dead = make_library_with_dead_corner(library)
    with aml.Campaign(library.sites, library.axis, store=page.runs / "dead") as campaign:
        for site in range(len(dead)):
            campaign.tell(site, broken.patterns[site])
        unknown = campaign.phase_map().unknown
    page.open(run="dead", site=unknown.argmax())
    assert f"{unknown.sum()} sites are unknown" in page.text and "is sure" not in page.text
    assert "unknown, with no usable scan near it" in page.text
    assert page.count_markers("Unknown") == unknown.sum()


def test_site_is_selected_by_id(page, source, small):
    with create_stored_run(page, source, 5) as run:
        site = run.measured[0]
    page.open(run="run").set("text_input", "Go to a site", f"s0{site}")
    assert f"Site S{site} (" in page.text and page.count_markers("Picked") == 1
    assert np.allclose(page.figures["run-scan"].data[0].y, small.patterns[site])
    assert "No site has the id Z9" in page.set("text_input", "Go to a site", "Z9").text


def test_run_stays_open_after_query_params_are_cleared(page, source):
    create_stored_run(page, source, 2).close()
    page.open(run="run").app.query_params.clear()
    assert "2 of 40" in page.draw().text and "run" in page.app.query_params
    assert "2 of 40" in page.set("selectbox", "Open a stored run", None).text  # a stale value
    assert "2 of 40" not in page.press("New run").text


def test_remote_backend_run_cannot_be_stepped(page, source):
    library, run_directory = source.load(), page.runs / "paid"
    start_run(
        run_directory, source, library, {"backend": "ionq:qpu.forte-1"}, Plan(max_cost=1e6)
    ).close()
    page.open(run="paid")
    assert all(page.get_widget("button", name).disabled for name in ("Run", "Step", "Undo", "Redo"))
    actions.measure_one_site(worker := run_worker.get_run_worker(run_directory), library, Plan())
    page.wait_until_idle()
    assert "never sends jobs" in str(worker.error) and not read_stored_scans(run_directory)


def test_replay_waits_for_open_page_and_continues_without_one(page, source, monkeypatch):
    create_stored_run(page, source, 7, budget=12, early_stop=False).close()
    monkeypatch.setattr(run_worker, "_PAGE_TIMEOUT_SECONDS", 60.0)
    worker = run_worker.get_run_worker(run_directory := page.runs / "run")
    worker.mark_displayed(read_stored_scans(run_directory)[-1].id)
    actions.start_replay(worker, source.load(), Plan())
    assert worker.wait(60) and len(read_stored_scans(run_directory)) == 8
    time.sleep(0.5)
    actions.pause_run(worker)
    page.wait_until_idle()
    assert len(read_stored_scans(run_directory)) == 8
    monkeypatch.setattr(run_worker, "_PAGE_TIMEOUT_SECONDS", 0.0)
    actions.start_replay(worker, source.load(), Plan())
    wait_until(lambda: len(read_stored_scans(run_directory)) == 12)


def test_steps_and_runs_reuse_one_worker_process(page, source):
    process = worker_pool.get_idle_process()
    create_stored_run(page, source, 2).close()
    page.open(run="run").press("Step").wait_until_idle()
    page.press("Step").wait_until_idle()
    assert "4 of 40 sites measured" in page.text and worker_pool.get_idle_process() is process


def test_undone_table_change_can_be_admitted_before_any_warning(page, small, tmp_path):
    (tmp_path / "incoming").mkdir()
    table = write_table(small, tmp_path / "sites.csv")
    source = Source.from_options(compositions=table, watch=tmp_path / "incoming")
    with start_run(page.runs / "run", source, small.sites, {"kernel": "cosine"}, Plan()) as run:
        run.record.add_properties({0: {"kerr": 1.0}}, "file kerr.csv")
    assert not page.open(run="run").app.multiselect
    assert page.press("Undo").get_widget("multiselect", "Files that are left out")
    assert not page.press("Redo").app.multiselect


def test_worker_crash_is_reported_and_loses_no_scan(page, source, monkeypatch):
    create_stored_run(page, source, 2, budget=12).close()
    monkeypatch.setattr(run_worker, "_PAGE_TIMEOUT_SECONDS", 60.0)
    monkeypatch.setattr(run_worker, "worker_pool", pool := WorkerPool())  # not the shared process
    worker = run_worker.get_run_worker(run_directory := page.runs / "run")
    worker.mark_displayed(read_stored_scans(run_directory)[-1].id)
    actions.start_replay(worker, source.load(), Plan())
    assert worker.wait(60)
    psutil.Process(worker.process.pid).kill()
    worker.pause()
    page.wait_until_idle()
    assert "exited with code -9. The scans are safe" in page.open(run="run").text
    assert len(read_stored_scans(run_directory)) == 3
    assert "4 of 40 sites measured" in page.press("Step").text and "exited" not in page.text
    psutil.Process((worker.process or pool.get_idle_process()).pid).kill()


def test_duplicate_click_runs_action_once():
    handle_click = actions.create_click_handler((calls := []).append, "step")
    handle_click(), handle_click()
    assert calls == ["step"]
