"""Run the campaign and the app from an installed `aml`, outside the checkout.

    python .ci/check_install.py ENVIRONMENT_DIRECTORY

This script runs in the development environment, which has Playwright. It needs `../shared/data`.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "benchmarks"))

from browser import measure_step_seconds, open_app  # noqa: E402

MIN_FMI = 0.8  # the lowest score of 20 seeds in docs/benchmarks.md


def check_campaign(environment: Path, directory: Path) -> None:
    arguments = ["run", "--kernel", "quantum", "--backend", "aria", "--out", "run"]
    subprocess.run(
        [environment / "bin/aml", *arguments], cwd=directory, check=True, stdout=subprocess.DEVNULL
    )
    summary = json.loads((directory / "run/summary.json").read_text())
    assert summary["library"].startswith("Fe-Ga-Pd"), summary["library"]
    assert summary["fmi"] >= MIN_FMI, summary["fmi"]
    print(f"Campaign: FMI {summary['fmi']:.2f} from {summary['measured']} sites.")


def check_app(environment: Path, directory: Path) -> None:
    with open_app(directory, environment / "bin/python") as (page, url):
        page.goto(f"{url}/campaign?library=Fe-Ga-Pd")
        page.locator(".st-key-preview .point").first.wait_for()
        measure_step_seconds(page)
    print("App: opened, and measured a site.")


if __name__ == "__main__":
    os.environ |= {"AML_DATA_DIR": str(ROOT.parent / "shared/data"), "AML_OFFLINE": "1"}
    with TemporaryDirectory() as temporary:
        for check in (check_campaign, check_app):
            check(Path(sys.argv[1]).resolve(), Path(temporary))
