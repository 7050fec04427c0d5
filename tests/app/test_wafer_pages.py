import io
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from helpers import AXIS, ROOT, add_poisson_noise, make_peaks, skip_unless_ci, wait_until
from playwright.sync_api import expect, sync_playwright
from streamlit.testing.v1 import AppTest

from aml.app.jobs import list_jobs

OWN_FILES_QUERY = {"library": "Your own files"}
PEAK_POSITIONS = {"alpha": (28, 41, 52), "beta": (33, 37, 57)}
TRUE_PHASES = np.array(["alpha"] * 8 + ["beta"] * 8)
SITES = pd.DataFrame({"id": f"A{n}", "Fe": n / 15, "Ga": 1 - n / 15} for n in range(16))
TABLE = SITES.assign(kerr=SITES.index**2).to_csv(index=False)
MISSING_SITE, DEAD_SITE = 3, 12


def encode_columns(heading, *values):
    return (heading + "\n" + "".join(f"{a},{b}\n" for a, b in zip(*values, strict=True))).encode()


SCAN_FILES = {
    f"w_A{n}.csv": encode_columns(
        "2theta,counts",
        AXIS,
        add_poisson_noise((30 + make_peaks(*PEAK_POSITIONS[p])) * (n != DEAD_SITE), n),
    )
    for n, p in enumerate(TRUE_PHASES)
    if n != MISSING_SITE
}
STICK_FILES = {
    f"{name}.csv": encode_columns("2theta,intensity", lines, [100] * 3)
    for name, lines in (PEAK_POSITIONS | {"absent": (25, 45, 48)}).items()
}


def zip_files(files):
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(f"wafer/{name}", content)
    return buffer.getvalue()


@pytest.fixture(autouse=True)
def runs_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["app", f"--runs={tmp_path / 'runs'}"])
    return tmp_path / "runs"


@pytest.fixture
def scan_directory(tmp_path):
    (scans := tmp_path / "scans").mkdir()
    for name, content in SCAN_FILES.items():
        (scans / name).write_bytes(content)
    SITES.to_csv(tmp_path / "sites.csv", index=False)  # a property would load TensorFlow
    return scans


def open_wafer_page(**query_params):
    """Open a new session, as after a reload or a restart."""
    app = AppTest.from_file(ROOT / "aml/app/main.py", default_timeout=60)
    app.query_params.update(query_params)
    return app.run()


def open_map_page(**query_params):
    app = AppTest.from_string(
        "from aml.app.map_page import show_page; show_page()", default_timeout=60
    )
    app.query_params.update(query_params)
    return app.run()


def find_widget(widgets, label):
    return next(widget for widget in widgets if widget.label == label)


def upload_files(app, label, files):
    uploader = find_widget(app.file_uploader, label)
    for name, content in files.items():
        uploader.upload(name, content)
    return app.run()


def upload_wafer(app, scans=SCAN_FILES):
    return upload_files(
        upload_files(app, "Compositions", {"sites.csv": TABLE.encode()}), "Patterns", scans
    )


def get_text(app):
    assert not app.exception
    elements = (*app.subheader, *app.markdown, *app.caption, *app.info, *app.warning, *app.error)
    return re.sub(r"\\(.)", r"\1", "\n".join(element.value for element in elements))


def run_map_job(app):
    find_widget(app.button, "Map it").click().run()
    job = list_jobs("map")[0]
    wait_until(lambda: job.state != "running")
    app.run()
    return job.directory


@pytest.mark.slow
@pytest.mark.parametrize("pack", [dict, lambda files: {"scans.zip": zip_files(files)}])
def test_wafer_page_lists_matched_files_and_flagged_scans(pack):
    app = upload_wafer(
        open_wafer_page(**OWN_FILES_QUERY), pack(SCAN_FILES | {"*notes*.docx": b"x"})
    )
    assert "Fe-Ga: 16 sites, 14 with a good scan" in get_text(app)
    sites, flagged, unused = (table.value for table in app.dataframe)
    assert list(sites["file"]) == [f"w_A{n}.csv" * (n != MISSING_SITE) for n in range(16)]
    assert list(sites["kerr"]) == [n * n for n in range(16)]
    assert dict(zip(flagged["id"], flagged["flag"], strict=True)) == {
        "A3": "missing",
        "A12": "dead",
    }
    assert "notes" in unused["file"][0]


@pytest.mark.slow
def test_invalid_labels_can_be_removed_after_reload_keeping_other_uploads(runs_directory):
    app = upload_files(
        upload_wafer(open_wafer_page(**OWN_FILES_QUERY)),
        "Labels (optional)",
        {"**l**.csv": b"phase\n1\n"},
    )
    app.text_input("wavelength").input("Cu").run()
    app = open_wafer_page(**app.query_params)
    assert app.error and str(runs_directory) not in get_text(app)
    app.button("remove-labels").click().run()
    assert not app.error and "Wavelength: 1.54" in get_text(app)
    app.selectbox("drop-patterns").select("w_A0.csv").run()
    assert "13 with a good scan" in get_text(app)


@pytest.mark.slow
def test_new_tab_starts_empty_and_can_reopen_uploads():
    name = upload_wafer(open_wafer_page(**OWN_FILES_QUERY)).query_params["files"]
    app = open_wafer_page(**OWN_FILES_QUERY)
    assert "Using" not in get_text(app)
    assert "14 with a good scan" in get_text(app.selectbox("earlier").select(name).run())
    assert "Using" not in get_text(find_widget(app.button, "Start another wafer").click().run())


@pytest.mark.slow
def test_local_path_is_reread_when_a_file_changes(scan_directory):
    app = open_wafer_page(**OWN_FILES_QUERY)
    app.text_input("compositions-path").input(f'"{scan_directory.parent / "sites.csv"}"').run()
    assert "sites.csv has 16 sites" in get_text(app)
    assert "14 with a good" in get_text(
        app.text_input("patterns-path").input(str(scan_directory)).run()
    )
    (scan_directory / f"w_A{DEAD_SITE}.csv").write_bytes(SCAN_FILES["w_A13.csv"])
    assert "15 with a good" in get_text(app.run())


@pytest.mark.slow
def test_map_identifies_phases_reopens_and_is_reproduced_by_its_commands(cli):
    app = upload_files(
        upload_wafer(open_map_page(**OWN_FILES_QUERY)),
        "Candidates",
        {"all.zip": zip_files(STICK_FILES)},
    )
    find_widget(app.selectbox, "Find the best site").select("Highest kerr").run()
    app.text_input("wavelength").input("Cu").run()
    examples = {"a.csv": b"id,phase\nA0,*low*\nA6,*low*\n", "b.csv": b"id,phase\nA14,high\n"}
    out = run_map_job(upload_files(app, "Labelled examples", examples))
    assert "classified by 3 labelled examples" in get_text(app)
    usable_sites = np.setdiff1d(range(16), [MISSING_SITE, DEAD_SITE])
    table, fractions = pd.read_csv(out / "phase_map.csv"), pd.read_csv(out / "fractions.csv")
    assert list(table["region_name"]) == ["*low*"] * 8 + ["high"] * 8
    assert list(fractions[[*PEAK_POSITIONS]].iloc[usable_sites].idxmax(axis=1)) == list(
        TRUE_PHASES[usable_sites]
    )
    assert "absent" not in fractions and "alpha" in (out / "report.html").read_text()

    app = open_map_page()
    app.selectbox("jobs-map").select(out.name).run()
    assert "The highest kerr measured is 225, at site A15" in get_text(app)
    app.query_params["site"] = "9"
    assert "Site A9" in get_text(app.run()) and "alpha" in get_text(app)

    command = pd.read_json(out / "summary.json", typ="series")["command"]
    for line, file in zip(command.splitlines(), ("phase_map.csv", "fractions.csv"), strict=True):
        assert cli(*shlex.split(line)[1:], "--out", repeat_directory := out.parent / file)[0] == 0
        assert (repeat_directory / file).read_bytes() == (out / file).read_bytes()


@pytest.mark.slow
def test_map_survives_failed_identification_and_is_reused_until_a_file_changes(scan_directory):
    app = open_map_page(**OWN_FILES_QUERY)
    app.text_input("compositions-path").input(str(scan_directory.parent / "sites.csv")).run()
    app.text_input("patterns-path").input(str(scan_directory)).run()
    run_map_job(upload_files(app, "Candidates", STICK_FILES))
    assert "were not identified" in get_text(app) and "2 phase regions" in get_text(app)
    files = app.query_params["files"]
    assert "2 phase regions" in get_text(open_map_page(files=files))
    (scan_directory / f"w_A{DEAD_SITE}.csv").write_bytes(SCAN_FILES["w_A13.csv"])
    assert "map all 16 sites" in get_text(open_map_page(files=files))


@pytest.mark.slow
def test_error_with_parameter_names_its_control():
    app = upload_wafer(
        open_wafer_page(**OWN_FILES_QUERY),
        {"w_A1.csv": SCAN_FILES["w_A1.csv"], "b.csv": SCAN_FILES["w_A2.csv"]},
    )
    assert "**Pair scans with sites by**" in get_text(app) and "--match" not in get_text(app)
    assert "1 with a good scan" in get_text(app.selectbox("match").select("id").run())


@contextmanager
def serve_app(working_directory, port):
    def is_listening():
        with suppress(OSError), socket.create_connection(("localhost", port)):
            return True

    command = [sys.executable, "-m", "aml", "app", "--no-browser", f"--port={port}"]
    with subprocess.Popen(command, cwd=working_directory) as server:
        try:
            wait_until(is_listening)
            yield
        finally:
            server.kill()


@pytest.mark.slow
def test_uploads_and_jobs_persist_across_navigation_reload_and_restart(scan_directory):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        skip_unless_ci("needs Chromium on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def click_element(name, role="button"):
        page.get_by_role(role, name=name, exact=True).click()

    def expect_text(text):
        expect(page.get_by_text(text).first).to_be_visible(timeout=90_000)

    with sync_playwright() as playwright:
        page, hosts = playwright.chromium.launch(executable_path=chromium).new_page(), set()
        page.set_default_timeout(90_000)
        page.on(
            "request", lambda request: hosts.update(re.findall(r"^https?://([^:/]+)", request.url))
        )
        with serve_app(scan_directory.parent, port):
            page.goto(f"http://localhost:{port}/?library=Your+own+files")
            page.set_input_files(
                ".st-key-upload-compositions input", scan_directory.parent / "sites.csv"
            )
            expect_text("Now add their patterns")
            page.locator(".st-key-more-patterns button").first.click()
            page.set_input_files(".st-key-folder-patterns input", scan_directory)
            expect_text("14 with a good scan")
            page.keyboard.press("Escape")
            click_element("Map it whole")
            click_element("Map it")
            expect_text("It goes on if you leave")
            click_element("Wafer", "link")
            expect_text("14 with a good scan")
            page.reload()
            expect_text("14 with a good scan")
            page.go_back()
            expect_text("The library has 2 phase regions")
            address = page.url
        page.goto("about:blank")
        with serve_app(scan_directory.parent, port):
            page.goto(address)
            with page.expect_download() as report:
                click_element("Report (HTML)")
            assert "2 phase regions" in report.value.path().read_text()
            with page.expect_download() as archive:
                click_element("Everything (zip)")
            assert archive.value.suggested_filename == "fe-ga-map-1.zip"
            assert ZipFile(archive.value.path()).read("report.html") == (
                report.value.path().read_bytes()
            )
            click_element("Wafer", "link")
            expect_text("14 with a good scan")
    assert hosts == {"localhost"}


@pytest.mark.slow
def test_downloads_work_while_a_campaign_reruns_the_page(tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        skip_unless_ci("needs Chromium on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    with sync_playwright() as playwright, serve_app(tmp_path, port):
        page, downloads = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.set_default_timeout(180_000)
        page.on("download", lambda download: downloads.append(download.suggested_filename))
        page.goto(f"http://localhost:{port}/campaign?library=Simulated&budget=200&kernel=cosine")
        page.get_by_role("button", name="Run", exact=True).click()
        page.get_by_role("button", name="Download", exact=True).click()
        for name in ("phase_map.csv", "phase_map.csv", "steps.csv"):
            with page.expect_download() as download:
                page.get_by_role("button", name=name, exact=True).click()
            assert "site" in pd.read_csv(download.value.path())
        expect(page.get_by_role("button", name="Pause")).to_be_visible()
        assert downloads == ["phase_map.csv", "phase_map.csv", "steps.csv"]
