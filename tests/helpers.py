import multiprocessing
import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

import aml

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
IS_CI = bool(os.environ.get("AML_TESTS_NEED_EVERYTHING"))  # CI also runs the slowest checks
AXIS = np.linspace(20, 60, 1500)


def skip_unless_ci(reason):
    """Skip the test, or fail it in CI, where every dependency must be available."""
    (pytest.fail if IS_CI else pytest.skip)(reason)


def measure_sites(campaign, library, site_count, batch_size=1):
    """Measure `site_count` sites. The map is computed once per batch, so batches are faster."""
    for measured_count in range(0, site_count, batch_size):
        for site in campaign.ask(min(batch_size, site_count - measured_count)):
            campaign.tell(site, library.patterns[site])
        campaign.phase_map()
    return campaign


def make_campaign(library, site_count=0, batch_size=1, **options):
    return measure_sites(
        aml.Campaign(library.sites, library.axis, **options), library, site_count, batch_size
    )


def make_library_with_dead_corner(library):
    """Zero the patterns in the top quartile of the first element. Return the library and mask."""
    is_dead = library.compositions[:, 0] > np.quantile(library.compositions[:, 0], 0.75)
    return replace(library, patterns=library.patterns * ~is_dead[:, None]), is_dead


def make_peaks(*positions, height=500.0, axis=AXIS, sigma=0.15):
    """Sum Gaussian peaks. `height` is a scalar or has one value per peak."""
    profiles = np.exp(-0.5 * ((axis - np.array(positions)[:, None]) / sigma) ** 2)
    return np.broadcast_to(height, len(positions)) @ profiles


def add_poisson_noise(expected_counts, seed=0):
    return np.random.default_rng(seed).poisson(expected_counts).astype(float)


def compute_misassigned_fraction(true_labels, labels):
    """Return the fraction of misassigned sites under the optimal matching of regions to phases."""
    overlap = contingency_matrix(true_labels, labels)
    return 1 - overlap[linear_sum_assignment(overlap, maximize=True)].sum() / len(true_labels)


def make_course_data():
    """Generate the quantum kernel course's data set, whose published values the tests reproduce."""
    rng = np.random.default_rng(7)
    x = rng.uniform(0, 1, (60, 4))
    smooth = np.sin(np.pi * x[:, 0]) * np.cos(np.pi * x[:, 1]) + x[:, 2] ** 2 / 2 - 0.3 * x[:, 3]
    return x, smooth + 0.05 * rng.standard_normal(60)


def wait_until(condition, timeout_seconds=90):
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition is still false after {timeout_seconds} s"
        time.sleep(0.02)
    return value


def _run_command(arguments, environment):
    from aml.cli.main import main

    os.environ.update(environment)
    sys.exit(main(arguments))


def start_command(*arguments):
    """Start `aml` in a subprocess, from a fork server that has already imported TensorFlow."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["aml.gp.runtime", "aml.workflows.run_campaign", "aml.plots.patterns"]
    )
    process = context.Process(
        target=_run_command, args=([*map(str, arguments)], dict(os.environ)), daemon=True
    )
    process.start()
    return process


def read_stored_scans(run_directory):
    try:
        with aml.Record.open(run_directory) as record:
            return record.journal.scans
    except aml.AmlError:
        return []
