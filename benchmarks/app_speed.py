"""The app's startup time and step latency, at 278 sites and at 10,000.

    python benchmarks/app_speed.py [--sizes small large]

A step is timed in Chromium, from the click until the map has one more site. The large library is
simulated, and writing its files takes most of the time.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from browser import measure_step_seconds, open_app
from common import measure_median_seconds, print_metric, time_call, write_library

import aml
from aml.datasets.source import Source
from aml.mapping.uncertainty import INITIAL_SPREAD_COUNT
from aml.store.plan import Plan
from aml.workflows.run_setup import start_run

STEP_COUNT = 30
LARGE_LIBRARY_OPTIONS = {"sites": 10_000, "points": 4_000, "seed": 9}
INITIAL_MEASURED_COUNT = 20  # sites of the large library measured before the app starts


def print_step_times(page, site_count, target_seconds):
    durations = [measure_step_seconds(page) for _ in range(STEP_COUNT)]
    print_metric(
        f"A step at {site_count:,} sites: median (s)",
        np.median(durations),
        target_seconds,
        at_most=True,
    )
    print_metric(f"A step at {site_count:,} sites: slowest of {STEP_COUNT} (s)", max(durations))


def benchmark_small_library(directory):
    with open_app(directory) as (page, url):

        def open_page():
            page.goto(f"{url}/campaign?library=Fe-Ga-Pd")
            page.locator(".st-key-preview .point").first.wait_for()

        print_metric(
            "Opening a newly started app, until its map is drawn (s)", time_call(open_page)[0]
        )
        print_metric(
            "The first step, clicked at once (s)", measure_step_seconds(page), 1, at_most=True
        )
        initial_durations = [measure_step_seconds(page) for _ in range(INITIAL_SPREAD_COUNT)]
        print_metric(
            f"The next {INITIAL_SPREAD_COUNT}, while TensorFlow loads: slowest (s)",
            max(initial_durations),
        )
        print_step_times(page, 278, 0.25)


def benchmark_large_library(directory):
    table, scan_directory = write_library(aml.simulate_library(**LARGE_LIBRARY_OPTIONS), directory)
    source = Source.from_options(
        compositions=table, patterns=scan_directory, labels=directory / "labels.csv"
    )
    library, plan = source.load(), Plan(early_stop=False)
    with start_run(directory / "runs/large", source, library, {}, plan) as campaign:
        aml.run_campaign(
            campaign, aml.ReplayedLibrary(library), budget=INITIAL_MEASURED_COUNT, early_stop=False
        )
    with open_app(directory) as (page, url):

        def open_page():
            page.goto(f"{url}/campaign?run=large")
            page.locator(".st-key-run-composition .legend").wait_for()

        print_metric("Opening the large run in a newly started app (s)", time_call(open_page)[0])
        print_metric("Its first step, which waits for TensorFlow (s)", measure_step_seconds(page))
        print_step_times(page, LARGE_LIBRARY_OPTIONS["sites"], 0.5)


if __name__ == "__main__":
    benchmarks_by_size = {"small": benchmark_small_library, "large": benchmark_large_library}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sizes", nargs="+", choices=benchmarks_by_size, default=[*benchmarks_by_size]
    )
    selected_sizes = parser.parse_args().sizes
    numbers = np.random.default_rng(0).random(10**5).tolist()
    print_metric(
        "The machine: sorting 100,000 Python floats (s)",
        measure_median_seconds(lambda: sorted(numbers)),
    )
    for name in selected_sizes:
        with TemporaryDirectory() as temporary_directory:
            benchmarks_by_size[name](Path(temporary_directory))
