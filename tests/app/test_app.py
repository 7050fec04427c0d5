import re
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

import pandas as pd
import pytest
from helpers import ROOT, read_stored_scans, skip_unless_ci, wait_until
from library_files import write_library
from playwright.sync_api import expect, sync_playwright

import aml
from aml.store.locking import has_writer

expect.set_options(timeout=45_000)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """Yield a function that opens a tab at a path, and the runs directory."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        skip_unless_ci("needs Chromium on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    directory, hosts = tmp_path_factory.mktemp("app"), set()
    command = [
        "-m",
        "streamlit",
        "run",
        ROOT / "apps/phasemap.py",
        f"--server.port={port}",
        "--server.headless=true",
    ]
    server = subprocess.Popen([sys.executable, *command], cwd=directory)

    def is_listening():
        with suppress(OSError), socket.create_connection(("localhost", port)):
            return True

    def open_tab(path):
        for context in browser.contexts:  # an earlier tab would keep polling the app
            context.close()
        page = browser.new_page(viewport={"width": 1440, "height": 1300})
        page.set_default_timeout(45_000)
        page.on(
            "request", lambda request: hosts.update(re.findall(r"^https?://([^:/]+)", request.url))
        )
        page.goto(f"http://localhost:{port}/{path}")
        return page

    try:
        wait_until(is_listening)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium)
            yield open_tab, directory / "runs"
    finally:
        server.kill()
    assert hosts == {"localhost"}


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


GET_SITE_POSITION_JS = """site => {
    const points = [...document.querySelectorAll('.st-key-run-composition .scatterlayer .point')];
    const box = points.find(point => point.__data__.data?.[0] === site)?.getBoundingClientRect();
    return box && [box.x + box.width / 2, box.y + box.height / 2];
}"""


GET_AXIS_WIDTH_JS = "plot => plot._fullLayout.xaxis.range[1] - plot._fullLayout.xaxis.range[0]"
GET_MEASURED_COUNT_JS = "() => Number(document.body.innerText.match(/(\\d+) of 300 sites/)?.[1])"
CLICK_PAUSE_JS = f"""() => {{
    [...document.querySelectorAll('button')].find(b => b.innerText == 'Pause').click();
    return ({GET_MEASURED_COUNT_JS})();
}}"""


def click_site(page, site):
    def try_once():
        page.locator(".st-key-run-composition .js-plotly-plot").scroll_into_view_if_needed()
        if position := page.evaluate(GET_SITE_POSITION_JS, site):
            page.mouse.click(*position, delay=80)
        page.wait_for_timeout(700)
        return f"site={site}" in page.url

    wait_until(try_once)


@pytest.mark.slow
def test_campaign_survives_pause_navigation_edits_and_reload(app):
    open_tab, runs = app
    page, run = open_tab("campaign?library=Simulated&budget=18"), runs / "simulated-1"
    click_button(page, "Run")
    page.wait_for_function(f"({GET_MEASURED_COUNT_JS})() >= 8", timeout=90_000)
    displayed_count = page.evaluate(CLICK_PAUSE_JS)
    expect(page.get_by_role("button", name="Step", exact=True)).to_be_enabled()
    assert (
        displayed_count <= len(read_stored_scans(run)) <= displayed_count + 1
    )  # one scan may have been in progress
    expect(page.get_by_text(f"{len(read_stored_scans(run))} of 300 sites sampled")).to_be_visible()

    click_button(page, "Run")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    page.get_by_role("link", name="Wafer").click()
    page.wait_for_url("**/?library=*")
    wait_until(lambda: len(read_stored_scans(run)) == 18)
    page.go_back()
    expect(page.get_by_text("18 of 300 sites sampled")).to_be_visible()
    page.get_by_role("link", name="Wafer").click()
    expect(page.get_by_text("18 of 300 sites sampled")).to_be_hidden()
    page.get_by_role("link", name="Campaign").first.click()
    expect(page.get_by_text("Stopped because the budget is spent")).to_be_visible()

    site = read_stored_scans(run)[8].site
    with aml.Record.open(run) as record:
        target_region = int(record.map_at().labels[site] == 0)
    plot = page.locator(".st-key-run-composition .js-plotly-plot")
    expect(plot).to_contain_text("Sampled")
    click_site(page, site)
    expect(page.locator(".st-key-run-scan")).to_contain_text("Its scan")
    wait_until(lambda: plot.evaluate("p => p.data.some(trace => trace.name == 'Picked')"))
    initial_width = plot.evaluate(GET_AXIS_WIDTH_JS)
    box = plot.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 40, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + 200, box["y"] + 200, steps=3)
    page.mouse.up()
    zoomed_width = wait_until(
        lambda: (width := plot.evaluate(GET_AXIS_WIDTH_JS)) < 0.8 * initial_width and width
    )
    page.get_by_role("combobox", name="This site belongs to").click()
    page.get_by_role("option", name=f"Region {target_region}").click()
    click_button(page, "Correct")
    expect(page.get_by_text(f"Region {target_region}, confidence 1.00")).to_be_visible()
    page.get_by_role("textbox", name=f"A name for region {target_region}").fill("<b>*bcc*</b>")
    click_button(page, "Name region")
    expect(page.get_by_text("<b>*bcc*</b>, confidence 1.00")).to_be_visible()
    expect(plot).to_contain_text("<b>*bcc*</b>")
    assert plot.evaluate(GET_AXIS_WIDTH_JS) == pytest.approx(zoomed_width)

    page.reload()
    expect(page.get_by_text("<b>*bcc*</b>, confidence 1.00")).to_be_visible()
    click_button(page, "Download")
    expect(page.get_by_text("aml run --library simulated --kernel quantum")).to_be_visible()
    with page.expect_download() as table:
        click_button(page, "phase_map.csv")
    assert pd.read_csv(table.value.path())["phase"][site] == target_region
    with page.expect_download() as figure:
        click_button(page, "Map PDF")
    assert figure.value.path().read_bytes().startswith(b"%PDF")
    page.keyboard.press("Escape")
    click_button(page, "Undo")
    expect(page.get_by_text(f"Region {target_region}, confidence 1.00")).to_be_visible()
    page.get_by_role("slider").press("Home")
    expect(page.get_by_text("This is an earlier step")).to_be_visible()


@pytest.mark.slow
def test_uploaded_library_is_validated_stepped_and_resumed_by_cli(app, cli, tmp_path):
    open_tab, runs = app
    table, scans = write_library(aml.simulate_library(9, phases=2, points=200), tmp_path)
    page, files = open_tab("campaign?library=Your+own+files"), sorted(scans.iterdir())
    page.locator(".st-key-upload-compositions input[type=file]").set_input_files(table)
    expect(page.get_by_text(f"Using {table.name}")).to_be_visible()
    page.locator(".st-key-upload-patterns input[type=file]").set_input_files(files[:8])
    expect(page.get_by_text("No scan for 1 of the 9 sites: 8")).to_be_visible()
    page.locator(".st-key-upload-patterns input[type=file]").set_input_files(files[8:])
    expect(page.get_by_text("No scan for")).to_be_hidden()
    expect(page.get_by_text("Matched to sites by id")).to_be_visible()
    click_button(page, "Step")
    expect(page.get_by_text("1 of 9 sites measured")).to_be_visible()
    wait_until(lambda: not has_writer(runs / "a-b-c-1/run.sqlite"))
    assert cli("run", "--resume", "--out", runs / "a-b-c-1", "--budget", 4)[0] == 0
    expect(page.get_by_text("4 of 9 sites measured")).to_be_visible()
