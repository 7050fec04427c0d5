import importlib
from functools import partial
from pathlib import Path

import pytest
from run_page import CampaignPage, write_scan, write_table

import aml
from aml.app import actions, charts, linked_views, run_downloads, run_worker, site_scan
from aml.app.task_runner import worker_pool
from aml.datasets.source import Source

# Figures and the warm-up campaign take seconds, and have their own tests. No task needs a socket.
WORKER_PATCHES = """
from unittest.mock import patch
patch("aml.reports.report.Report._collect_figure_factories", lambda report: {}).start()
patch("aml.campaign.driver.warm_up").start()
patch("socket.socket.connect", side_effect=AssertionError("A task opened a connection.")).start()
"""


@pytest.fixture
def tasks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return importlib.import_module("job_tasks")


@pytest.fixture
def page(tmp_path, monkeypatch):
    """Every test of a session uses the same worker process, which loads TensorFlow once."""
    worker_pool.get_idle_process().run_task(partial(exec, WORKER_PATCHES, {}))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run_worker, "_KEEP_OPEN_SECONDS", 0.1)
    monkeypatch.setattr(actions, "_start_warm_up_thread", lambda process, settings: None)
    monkeypatch.setattr(run_worker, "_PAGE_TIMEOUT_SECONDS", 0.0)
    monkeypatch.setattr(run_worker, "_workers", {})
    monkeypatch.setattr("aml.reports.report.Report._collect_figure_factories", lambda report: {})
    page, show_figure = CampaignPage(tmp_path / "runs"), charts.show_figure

    def show(figure, key, on_click=None):
        page.figures[key] = figure
        show_figure(figure, key, on_click)

    for module in (charts, linked_views, site_scan):
        monkeypatch.setattr(module, "show_figure", show)
    monkeypatch.setattr(
        run_downloads, "download_button", lambda _, name, make: page.downloads.update({name: make})
    )
    yield page
    for worker in run_worker._workers.values():
        worker.pause()
    page.wait_until_idle()


@pytest.fixture(scope="session")
def small():
    return aml.simulate_library(40, phases=3, points=300, seed=101)


@pytest.fixture(scope="session")
def source(small, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wafer")
    for site in range(len(small.sites)):
        write_scan(small, site, directory / "scans")
    kerr = 1 - ((small.compositions - small.compositions[17]) ** 2).sum(axis=1)
    table = write_table(small, directory / "sites.csv", kerr=kerr, phase=small.labels)
    return Source.from_options(compositions=table, patterns=directory / "scans")
