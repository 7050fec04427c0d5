"""Measurements to reach an optimal site, compared with a plain GP and gpCAM; interval coverage.

    python benchmarks/properties.py [search | maps] [--gpcam PYTHON] [--seeds FIRST:END]

PYTHON is the interpreter of an environment with gpcam 8.1.
"""

import argparse
import json
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
from common import format_interval, print_metric
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import norm
from simulated_properties import KINDS, simulate_property_library

import aml
from aml.mapping.space import Space
from aml.studies.confidence_intervals import compute_mean_interval

LIBRARY_BY_PROPERTY = {"magnetisation": "fe-ga-pd", "kerr": "fe-co-ni", "coercivity": "fe-co-ni"}
BUDGETS = {"coercivity": 50}  # default 100; an unfinished search counts as its budget
TARGET_COUNTS = {"magnetisation": 9.5, "kerr": 9, "coercivity": 25}
TARGET_RATIOS = dict(zip(KINDS, (0.5, 0.5, 1.1), strict=True))
load_cached_library = cache(aml.load_library)


def load_case(kind, seed):
    """Return the library, its property's name, and the indices of its best sites."""
    if kind in KINDS:
        library, best_sites = simulate_property_library(kind, seed)
        return library, "merit", best_sites
    values = (library := load_cached_library(LIBRARY_BY_PROPERTY[kind])).properties[kind]
    threshold = np.sort(values)[-9] if kind == "coercivity" else 0.99 * values.max()
    return library, kind, np.flatnonzero(values >= threshold)


def measure_next_site(campaign, library):
    [site] = campaign.ask(1)
    campaign.tell(site, library.patterns[site], library.properties_at(site))


def count_aml_measurements(library, name, best_sites, seed, budget):
    campaign = aml.Campaign(library.sites, library.axis, seed=seed, maximise=name)
    while not np.isin(campaign.measured, best_sites).any() and len(campaign.measured) < budget:
        measure_next_site(campaign, library)
    return len(campaign.measured)


def choose_initial_sites(library, seed):
    """Return aml's coordinates and five space-filling sites, which both baselines start from."""
    points = Space(library.sites, np.arange(len(library.sites))).points
    return points, aml.Campaign(library.sites, seed=seed).ask(5)


def count_plain_gp_measurements(points, values, best_sites, sites, budget):
    """Search by expected improvement of a Matérn 5/2 GP, averaged over length scales and noise."""
    while not np.isin(sites, best_sites).any() and len(sites) < budget:
        y = (values[sites] - values[sites].mean()) / (values[sites].std() or 1)
        distances, evidence, improvements = np.sqrt(5) * cdist(points, points[sites]), [], []
        for r in (distances / length for length in (0.25, 0.5, 1, 2, 4)):
            cross_covariance = (1 + r + r**2 / 3) * np.exp(-r)
            for noise in (1e-3, 3e-2):
                inverse = np.linalg.inv(cross_covariance[sites] + noise * np.eye(len(y)))
                amplitude = y @ inverse @ y / len(y) + 1e-12
                evidence.append((np.linalg.slogdet(inverse)[1] - len(y) * np.log(amplitude)) / 2)
                deviation = np.sqrt(
                    amplitude
                    * (1 - (cross_covariance @ inverse * cross_covariance).sum(1)).clip(1e-9)
                )
                z = (cross_covariance @ inverse @ y - y.max()) / deviation
                improvements.append(deviation * (z * norm.cdf(z) + norm.pdf(z)))
        scores = softmax(evidence) @ improvements
        scores[sites] = -1
        sites = [*sites, int(scores.argmax())]
    return next((count for count, site in enumerate(sites, 1) if site in best_sites), budget)


def format_counts(counts):
    mean = compute_mean_interval(np.array(counts, dtype=float))
    return f"{mean.value:.1f} ± {mean.high - mean.value:.1f} ({np.median(counts):g})"


def benchmark_search(seeds, gpcam_python):
    print("| Property | aml: mean (median) | Plain GP | gpCAM |")
    for kind in (*LIBRARY_BY_PROPERTY, *KINDS):
        aml_counts, plain_gp_counts, jobs, budget = [], [], [], BUDGETS.get(kind, 100)
        for seed in seeds:
            library, name, best_sites = load_case(kind, seed)
            values = library.properties[name]
            points, initial_sites = choose_initial_sites(library, seed)
            aml_counts.append(count_aml_measurements(library, name, best_sites, seed, budget))
            plain_gp_counts.append(
                count_plain_gp_measurements(points, values, best_sites, initial_sites, budget)
            )
            arrays = {
                "points": points.tolist(),
                "values": values.tolist(),
                "best_sites": best_sites.tolist(),
            }
            jobs.append(arrays | {"initial_sites": initial_sites, "budget": budget, "seed": seed})
        gpcam_text = "not run"
        if gpcam_python and kind in LIBRARY_BY_PROPERTY:
            script = [gpcam_python, Path(__file__).with_name("gpcam_search.py")]
            gpcam_text = format_counts(
                json.loads(subprocess.check_output(script, input=json.dumps(jobs).encode()))
            )
        cells = (kind, format_counts(aml_counts), format_counts(plain_gp_counts), gpcam_text)
        print(f"| {' | '.join(cells)} |")
        if kind in TARGET_COUNTS:
            print_metric(
                "  mean measurements", np.mean(aml_counts), TARGET_COUNTS[kind], at_most=True
            )
        else:
            print_metric(
                "  ratio to the plain GP",
                np.mean(aml_counts) / np.mean(plain_gp_counts),
                TARGET_RATIOS[kind],
                at_most=True,
            )


def benchmark_interval_coverage(seeds):
    """Measure coverage in phase-mapping campaigns that receive property values with each scan."""
    print("| Property | Unmeasured sites within their 90% intervals, at 20 sites | at 40 |")
    for kind in (*LIBRARY_BY_PROPERTY, *KINDS):
        coverages = []
        for seed in seeds:
            library, name, _ = load_case(kind, seed)
            campaign = aml.Campaign(library.sites, library.axis, seed=seed)
            values = library.properties[name]
            for _ in range(2):
                for _ in range(4):
                    for site in campaign.ask(5):
                        campaign.tell(site, library.patterns[site], library.properties_at(site))
                property_map = campaign.result().property_maps[name]
                is_within = (property_map.low <= values) & (values <= property_map.high)
                coverages.append(is_within[np.isnan(property_map.measured)].mean())
        intervals = (compute_mean_interval(np.array(coverages[part::2])) for part in range(2))
        print(f"| {kind} | {' | '.join(map(format_interval, intervals))} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("part", nargs="?", choices=["search", "maps"])
    parser.add_argument("--gpcam")
    parser.add_argument("--seeds", default="0:30")
    options = parser.parse_args()
    selected_seeds = range(*map(int, options.seeds.split(":")))
    if options.part != "maps":
        benchmark_search(selected_seeds, options.gpcam)
    if options.part != "search":
        benchmark_interval_coverage(selected_seeds)
