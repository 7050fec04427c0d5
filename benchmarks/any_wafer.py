"""Accuracy and calibration of the default campaign on hard, public and random libraries.

`python benchmarks/any_wafer.py [cases] [public] [drawn]` runs those parts, by default all.
"""

import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import print_metric
from joblib import Parallel, delayed
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

import aml
from aml.studies.confidence_intervals import compute_mean_interval

CASES_DIRECTORY = Path(__file__).parents[2] / "shared" / "cases"
UNCERTAINTY_TOLERANCE = 0.02  # allowed excess of the misassigned fraction over the uncertainty
MAX_SITES = 150  # the budget; a campaign that reaches it may not have converged


class Outcome(NamedTuple):
    measured_count: int
    is_converged: bool
    uncertainty: float
    misassigned_fraction: float
    has_correct_region_count: bool
    labels: np.ndarray

    @property
    def is_correct(self):
        return self.has_correct_region_count and self.misassigned_fraction <= 0.08

    @property
    def is_within_uncertainty(self):
        return self.misassigned_fraction <= self.uncertainty + UNCERTAINTY_TOLERANCE

    @property
    def is_falsely_converged(self):
        return self.is_converged and self.misassigned_fraction > 0.1


def evaluate_map(phase_map, true_labels):
    table = contingency_matrix(true_labels, phase_map.labels)
    matched_count = table[linear_sum_assignment(table, maximize=True)].sum()
    misassigned_fraction = 1 - matched_count / len(true_labels)
    measured_count, is_square = int(phase_map.measured.sum()), table.shape[0] == table.shape[1]
    return Outcome(
        measured_count,
        phase_map.converged,
        phase_map.uncertainty,
        misassigned_fraction,
        is_square,
        phase_map.labels,
    )


def evaluate_campaign(library, seed, true_labels=None):
    with aml.Campaign(library.sites, library.axis, seed=seed, unit=library.unit) as campaign:
        aml.run_campaign(campaign, aml.ReplayedLibrary(library), budget=MAX_SITES)
        return evaluate_map(
            campaign.phase_map(), library.labels if true_labels is None else true_labels
        )


def evaluate_complete_map(library):
    return evaluate_map(aml.map_library(library).phase_map, library.labels)


@cache
def load_hard_cases():
    sys.path.insert(0, str(CASES_DIRECTORY))
    from hard_libraries import CASES as cases

    return cases


def build_hard_case(name, seed):
    compositions, axis, patterns, labels = load_hard_cases()[name](seed)
    return aml.Library(name, aml.Sites(compositions), axis, patterns, labels, origin="simulated")


def print_count(label, outcomes, attribute, target=None, **options):
    total = sum(getattr(outcome, attribute) for outcome in outcomes)
    print_metric(f"{label}, of {len(outcomes)}", total, target, **options)


def benchmark_hard_cases(parallel):
    keys = [(name, seed) for name in load_hard_cases() for seed in range(5)]
    outcomes = parallel(delayed(evaluate_campaign)(build_hard_case(*key), key[1]) for key in keys)
    for key, outcome in zip(keys, outcomes, strict=True):
        if not (outcome.is_correct and outcome.is_within_uncertainty):
            print(f"  {key}: {outcome[:5]}")
    print_count("Hard cases: runs that are right", outcomes, "is_correct", 152)
    print_count("  sure with over 10% misplaced", outcomes, "is_falsely_converged", 0, at_most=True)
    print_count("  within the claim", outcomes, "is_within_uncertainty", 144)
    print_metric("  median sites", np.median([outcome.measured_count for outcome in outcomes]))
    map_outcomes = parallel(
        delayed(evaluate_complete_map)(build_hard_case(name, 0)) for name in load_hard_cases()
    )
    print_count("  whole maps that are right", map_outcomes, "is_correct", 32)


def benchmark_public_libraries(parallel):
    print("| Library | Sure | Median sites | Misplaced | Claimed | Within the claim | ARI |")
    for name in ("fe-ga-pd", "fe-co-ni", "ge-sb-te", "bi-cu-v", "al-li-fe"):
        library = aml.load_library(name)
        complete_labels = aml.map_library(library).phase_map.labels
        has_true_labels = library.labels is not None and not library.solved_by
        true_labels = library.labels if has_true_labels else complete_labels
        outcomes = parallel(
            delayed(evaluate_campaign)(library, seed, true_labels) for seed in range(10)
        )
        measured_counts, converged, uncertainties, misassigned_fractions, _, label_arrays = zip(
            *outcomes, strict=True
        )
        reference_labels = complete_labels if library.labels is None else library.labels
        mean_ari = compute_mean_interval(
            np.array([adjusted_rand_score(reference_labels, labels) for labels in label_arrays])
        )
        calibrated_count = sum(outcome.is_within_uncertainty for outcome in outcomes)
        print(
            f"| {library.title} | {sum(converged)} | {np.median(measured_counts):g} |"
            f" {np.mean(misassigned_fractions):.3f} | {np.mean(uncertainties):.3f} |"
            f" {calibrated_count} | {mean_ari:.2f} |",
            flush=True,
        )
        if name == "ge-sb-te":
            print_metric(
                "  sites 25 and 45 apart",
                sum(labels[25] != labels[45] for labels in label_arrays),
                10,
            )
        if name == "fe-co-ni":
            correct_count = sum(
                np.ptp(labels[[594, 463, 229, 66]]) == 0 and labels[914] != labels[66]
                for labels in label_arrays
            )
            print_metric("  fcc one region, and bcc another", correct_count, 10)

    ramp = np.load(CASES_DIRECTORY / "batio3-ramp.npz")
    kelvin, patterns = ramp["temperature"].astype(float), ramp["patterns"].astype(float)
    axis = np.arange(patterns.shape[1], dtype=float)
    library = aml.Library("BaTiO₃", aml.Sites(kelvin[:, None], ("T",)), axis, patterns)
    is_boundary = np.diff(aml.map_library(library).phase_map.labels) != 0
    print("BaTiO₃'s boundaries (K):", (kelvin[1:] + kelvin[:-1])[is_boundary] / 2)


def benchmark_random_wafers(parallel):
    wafers = [aml.draw_wafer(seed) for seed in range(40)]
    outcomes = parallel(
        delayed(evaluate_campaign)(wafer, seed) for seed, wafer in enumerate(wafers)
    )
    print_count("Drawn wafers: runs that are right", outcomes, "is_correct")
    print_count("  sure", outcomes, "is_converged")
    print_count("  sure with over 10% misplaced", outcomes, "is_falsely_converged")
    print_count("  within the claim", outcomes, "is_within_uncertainty")
    print_metric("  median sites", np.median([outcome.measured_count for outcome in outcomes]))
    print_count(
        "  whole maps that are right",
        parallel(map(delayed(evaluate_complete_map), wafers)),
        "is_correct",
    )


if __name__ == "__main__":
    parts = {
        "cases": benchmark_hard_cases,
        "public": benchmark_public_libraries,
        "drawn": benchmark_random_wafers,
    }
    with Parallel(-1) as pool:
        for part in sys.argv[1:] or parts:
            parts[part](pool)
