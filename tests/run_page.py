"""A test driver for the campaign page, and builders of its input files and runs."""

import time
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
from helpers import measure_sites, wait_until
from streamlit.testing.v1 import AppTest

from aml.app import run_worker
from aml.store.plan import Plan
from aml.workflows.run_setup import start_run

SCRIPT = "from aml.app import campaign_page; campaign_page.show_page()"


class CampaignPage:
    """The campaign page, with the figures and the downloads of its last rerun."""

    def __init__(self, runs):
        self.runs, self.figures, self.downloads = runs, {}, {}

    def open(self, **query_params):
        self.app = AppTest.from_string(SCRIPT, default_timeout=90)
        self.app.query_params.update({name: str(value) for name, value in query_params.items()})
        return self.draw()

    def draw(self):
        self.figures.clear()
        assert not self.app.run().exception
        return self

    def get_widget(self, kind, label):
        return next(element for element in self.app.get(kind) if element.label.startswith(label))

    def set(self, kind, label, value):
        self.get_widget(kind, label).set_value(value)
        return self.draw()

    def press(self, label, *, wait=True):
        assert not self.get_widget("button", label).disabled
        self.get_widget("button", label).click()
        self.draw()
        if wait:
            wait_until(lambda: not any(w.is_busy for w in run_worker._workers.values()))
        return self.draw()

    @property
    def text(self):
        kinds = ("markdown", "caption", "info", "warning", "error")
        markdown = "\n".join(element.value for kind in kinds for element in self.app.get(kind))
        return markdown.replace("\\", "").replace("**", "")

    def wait_for_text(self, text):
        return wait_until(lambda: text in self.draw().text or time.sleep(0.2), 60)

    def count_markers(self, name):
        return sum(len(t.x) for t in self.figures["run-composition"].data if t.name == name)

    def wait_until_idle(self):
        wait_until(lambda: all(worker.is_idle for worker in run_worker._workers.values()))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def write_table(library, path, **columns):
    table = pd.DataFrame(library.compositions, columns=["Fe", "Co", "Ni"])
    table.assign(id=[f"S{n}" for n in range(len(table))], **columns).to_csv(path, index=False)
    return path


def write_scan(library, site, directory, scale=1):
    directory.mkdir(exist_ok=True)
    rows = np.column_stack([library.axis, scale * library.patterns[site]])
    np.savetxt(directory / f"S{site}.xy", rows, header="2theta intensity")


def create_stored_run(page, source, scan_count, **plan):
    library = source.load()
    run = start_run(page.runs / "run", source, library, {"kernel": "cosine"}, Plan(**plan))
    return measure_sites(run, library, scan_count)


def open_own_files(page, source):
    page.open(library="Your own files", kernel="cosine")
    page.app.text_input("compositions-path").set_value(source.compositions)
    page.app.text_input("patterns-path").set_value(source.patterns)
    return page.draw()
