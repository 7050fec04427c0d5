"""A campaign's speed and memory: `python campaign_speed.py [part ...]`, by default every part.

Each part runs in a separate process, to isolate its peak memory. A step selects a site, stores its
scan on disk and updates the map. Large runs are filled in batches, and then timed step by step.
"""

import argparse
import resource
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from common import load_fe_ga_pd, measure_median_seconds, print_metric, run_step, time_call
from sklearn.metrics import adjusted_rand_score

import aml
from aml.campaign.memory_estimate import MemoryEstimate

ROUND_COUNT = 4  # aml and the baseline alternate, so that background load affects both


@contextmanager
def open_campaign(library, measured_count=0, **settings):
    """Yield a stored campaign with `measured_count` sites, measured in batches of doubling size."""
    with (
        TemporaryDirectory() as directory,
        aml.Campaign(library.sites, library.axis, store=directory, **settings) as campaign,
    ):
        while remaining_count := measured_count - len(campaign.record.journal.attempt_counts):
            for site in campaign.ask(
                min(remaining_count, max(20, measured_count - remaining_count))
            ):
                campaign.tell(site, library.patterns[site])
        campaign.phase_map()
        yield campaign


def time_steps(campaign, library, step_count):
    return [time_call(lambda: run_step(campaign, library))[0] for _ in range(step_count)]


def get_resident_gb():
    return psutil.Process().memory_info().rss / 2**30


def get_peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def time_gpflow_step(library, sites):
    from baselines import run_gpflow_step

    return time_call(lambda: run_gpflow_step(library, sites, 5, 0))[0]


def benchmark_startup():
    for name, arguments in {
        "import aml": ["-c", "import aml"],
        "aml --help": ["-m", "aml", "-h"],
    }.items():
        command = partial(
            subprocess.run, [sys.executable, *arguments], capture_output=True, check=True
        )
        print_metric(f"{name} (s)", measure_median_seconds(command), 0.5, at_most=True)


def benchmark_against_gpflow():
    """Compare median step times from 5 to 60 measured sites of Fe-Ga-Pd."""
    library = load_fe_ga_pd()
    published_campaign = aml.Campaign(
        library.sites, library.axis, method="published", kernel="cosine", phases=5
    )
    aml.run_campaign(published_campaign, aml.ReplayedLibrary(library), budget=60, early_stop=False)
    variants = {
        "quantum": {"phases": 5},
        "quantum, phases auto": {},
        "aria": {"phases": 5, "backend": "aria"},
        "cosine": {"phases": 5, "kernel": "cosine"},
    }
    gpflow_times, aml_times = [], {name: [] for name in variants}
    for round_index in range(ROUND_COUNT):
        gpflow_times += [
            time_gpflow_step(library, published_campaign.measured[:n])
            for n in range(5 + round_index, 61, ROUND_COUNT)
        ]
        for name, settings in variants.items():
            with open_campaign(library, seed=round_index, **settings) as campaign:
                aml_times[name] += time_steps(campaign, library, 60)[4:]
    print_metric(
        "The published loop in plain GPflow, median step (s)", baseline := np.median(gpflow_times)
    )
    for name, times in aml_times.items():
        seconds = np.median(times)
        print_metric(f"{name}: {1000 * seconds:.0f} ms; speed-up", baseline / seconds, 20)


def benchmark_large_campaign(measured_count, target_seconds):
    library = aml.simulate_library(10_000, points=2_000, seed=9)
    with open_campaign(library, measured_count - 10) as campaign:
        times = time_steps(campaign, library, 10)
        score = adjusted_rand_score(library.labels, campaign.phase_map().labels)
    label = f"10,000 sites, {measured_count:,} measured"
    print_metric(f"{label}: median step (s)", np.median(times), target_seconds, at_most=True)
    print_metric(f"{label}: slowest of ten steps (s)", max(times))
    print_metric(f"{label}: ARI", score)
    print_metric(f"{label}: peak memory (GB)", get_peak_gb())
    gpflow_times = [time_gpflow_step(load_fe_ga_pd(), np.arange(0, 270, 9)) for _ in range(3)]
    print_metric("On this machine, a plain GPflow step at 30 sites (s)", np.median(gpflow_times))


def benchmark_memory():
    """The peak memory includes the library's 0.75 GB of patterns."""
    library = aml.simulate_library(100_000, points=1_000, seed=9)
    with open_campaign(library, 985) as campaign:
        time_steps(campaign, library, 5)
        initial_gb, times = get_resident_gb(), time_steps(campaign, library, 10)
        growth_gb = get_resident_gb() - initial_gb
    label = "100,000 sites, 1,000 measured"
    print_metric(f"{label}: peak memory (GB)", get_peak_gb(), 3, at_most=True)
    print_metric(f"{label}: growth over the last ten steps (MB)", 1024 * growth_gb)
    print_metric(f"{label}: median step (s)", np.median(times))


def benchmark_size_limits():
    """Run a property search on a library with the maximum numbers of sites and intensities."""
    library = aml.simulate_library(100_000, points=2_500, seed=9)
    values = np.sin(5 * library.compositions[:, 0]) + library.labels
    with open_campaign(library, maximise="value") as campaign:
        for site in np.random.default_rng(0).choice(100_000, 4_990, replace=False).tolist():
            campaign.tell(site, library.patterns[site], {"value": values[site]})
        campaign.ask(10)
        campaign.best()
        estimated_gb = (
            MemoryEstimate.from_record(campaign.record, is_replay=True).estimate_bytes(5_000)
            / 2**30
        )
    label = "100,000 sites of 2,500 points, 5,000 measured, in a search"
    print_metric(f"{label}: peak memory (GB)", get_peak_gb(), 8, at_most=True)
    print_metric(f"{label}: foreseen at the start (GB)", estimated_gb)


PARTS = {
    "start": benchmark_startup,
    "step": benchmark_against_gpflow,
    "1000": partial(benchmark_large_campaign, 1_000, 0.5),
    "5000": partial(benchmark_large_campaign, 5_000, 3),
    "memory": benchmark_memory,
    "limits": benchmark_size_limits,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}; the parts are {', '.join(PARTS)}")
    if len(parts) == 1:
        PARTS[parts[0]]()
    else:
        for part in parts:
            subprocess.run([sys.executable, __file__, part], check=True)
