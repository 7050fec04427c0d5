"""Timing, printing and data helpers for the benchmark scripts."""

import os
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np

import aml

_SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
if _SHARED_DATA.is_dir():
    os.environ.setdefault("AML_DATA_DIR", str(_SHARED_DATA))


def import_test_module(module_name):
    """Import ground-truth cases from tests/. Tests never import benchmarks."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    return import_module(module_name)


def time_call(function):
    start_time = time.perf_counter()
    result = function()
    return time.perf_counter() - start_time, result


def measure_median_seconds(function, repeat_count=5):
    """Time `function`, after one untimed call that compiles code and fills caches."""
    function()
    return float(np.median([time_call(function)[0] for _ in range(repeat_count)]))


def print_metric(label, value, target=None, *, at_most=False):
    verdict = ""
    if target is not None:
        is_met = value <= target if at_most else value >= target
        verdict = f"  {'met' if is_met else 'MISSED'} ({'≤' if at_most else '≥'} {target:,g})"
    print(f"{label}: {value:,.{0 if abs(value) >= 1000 else 3}f}{verdict}", flush=True)


def format_interval(interval, format_spec=".3f"):
    return f"{interval.value:{format_spec}} ± {interval.high - interval.value:.3f}"


def run_step(campaign, library):
    """Select one site, store its scan and return the updated map."""
    for site in campaign.ask(1):
        campaign.tell(site, library.patterns[site])
    return campaign.phase_map()


def load_fe_ga_pd():
    return aml.load_library("fe-ga-pd")


def write_library(library, directory):
    """Write sites.csv, scans/*.xy and any labels.csv. Return the paths of sites.csv and scans."""
    (scan_directory := directory / "scans").mkdir(parents=True)
    table = np.column_stack([np.arange(len(library.sites)), library.compositions])
    np.savetxt(
        directory / "sites.csv",
        table,
        "%.6g",
        ",",
        header=",".join(["id", *library.elements]),
        comments="",
    )
    angles = [f"{angle:.4f} " for angle in library.axis]
    for site, pattern in enumerate(library.patterns):
        rows = map("{}{:g}\n".format, angles, pattern.tolist(), strict=True)
        (scan_directory / f"scan_{site}.xy").write_text("# 2theta intensity\n" + "".join(rows))
    if library.labels is not None:
        np.savetxt(directory / "labels.csv", library.labels, "%d", header="phase", comments="")
    return directory / "sites.csv", scan_directory
