"""Start the app and drive it in Chromium."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

from playwright.sync_api import sync_playwright

# Runs in the page: click Step, and resolve once the map has drawn one more measured site.
_STEP_SCRIPT = """() => new Promise((resolve, reject) => {
    setTimeout(reject, 120000, 'No step was drawn within 120 s.');
    const countSites = () => document.querySelector('.st-key-run-composition .js-plotly-plot')
        ?._fullData?.find(trace => ['Measured', 'Sampled'].includes(trace.name))?.x.length ?? 0;
    const initialCount = countSites(), startTime = performance.now();
    [...document.querySelectorAll('button')].find(b => b.innerText == 'Step').click();
    const poll = () => requestAnimationFrame(countSites() > initialCount
        ? () => resolve((performance.now() - startTime) / 1000) : poll);
    poll();
})"""


@contextmanager
def open_app(working_directory, python=sys.executable):
    """Start the app in `working_directory`, and yield a blank browser page and the app's URL."""
    with socket.create_server(("127.0.0.1", 0)) as port_socket:
        port = port_socket.getsockname()[1]
    command = [python, "-m", "aml", "app", "--no-browser", "--port", str(port)]
    if data_directory := os.environ.get("AML_DATA_DIR"):  # may be a relative path
        os.environ["AML_DATA_DIR"] = os.path.abspath(data_directory)
    server = subprocess.Popen(
        command, cwd=working_directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        while server.poll() is None:
            with suppress(OSError), socket.create_connection(("localhost", port)):
                break
            time.sleep(0.1)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.set_default_timeout(180_000)
            yield page, f"http://localhost:{port}"
    finally:
        server.terminate()


def measure_step_seconds(page):
    seconds = page.evaluate(_STEP_SCRIPT)
    time.sleep(1.2)  # simulates the user's delay between clicks
    return seconds
