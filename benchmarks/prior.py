"""Effect of correct and incorrect priors on accuracy and stopping, paired by seed with no prior."""

import os
from pathlib import Path

import numpy as np
from campaign_quality import compute_calibration_error, compute_fmi_scores
from common import format_interval, load_fe_ga_pd, print_metric, run_step
from joblib import Parallel, delayed
from scipy.spatial import KDTree

import aml
from aml.mapping.space import Space
from aml.studies.confidence_intervals import compute_mean_interval

SEEDS = range(30)
BUDGETS = [10, 20, 40]
ROTATION = np.array([[1, 3**0.5], [-(3**0.5), 1]]) / 2  # 60°
SHIFT = 0.25 / 2**0.5  # a quarter of the library's radius, along the diagonal


def build_priors(library, seed):
    dft = np.loadtxt(Path(os.environ["AML_DATA_DIR"]) / "fe-ga-pd" / "FeGaPd_DFT_regions.txt")
    labels = np.unique(library.labels, return_inverse=True)[1]
    points = Space(library.sites, np.arange(len(labels))).points
    is_kept = labels != np.bincount(labels).argmin()
    return {
        "None": None,
        "DFT": dft,
        "DFT, shuffled": np.random.default_rng(seed).permutation(dft),
        "The labels": labels,
        "The labels, turned": labels[KDTree(points).query(points @ ROTATION)[1]],
        "The labels, shifted": labels[KDTree(points).query(points + SHIFT)[1]],
        "The labels, less a region": labels[is_kept][KDTree(points[is_kept]).query(points)[1]],
    }


def evaluate_prior(library, name, seed):
    """Return FMI at each budget and at convergence, sites used, and calibration error at 10."""
    prior = build_priors(library, seed)[name]
    campaign = aml.Campaign(library.sites, library.axis, seed=seed, prior=prior)
    maps, converged_map = [], None
    while converged_map is None or len(maps) < max(BUDGETS):
        maps.append(run_step(campaign, library))
        if converged_map is None and maps[-1].converged:
            converged_map = maps[-1]
    scored_maps = [*(maps[budget - 1] for budget in BUDGETS), converged_map]
    return [
        *compute_fmi_scores(library, scored_maps),
        converged_map.measured.sum(),
        compute_calibration_error(library.labels, scored_maps[0]),
    ]


def main(parallel):
    library, metrics = load_fe_ga_pd(), {}
    print("| Prior | FMI at 10 | 20 | 40 | At the stop | Sites then | Calibration error at 10 |")
    for name in build_priors(library, 0):
        metrics[name] = np.array(
            parallel(delayed(evaluate_prior)(library, name, seed) for seed in SEEDS)
        )
        change = metrics[name] - (0 if name == "None" else metrics["None"])
        format_spec = ".3f" if name == "None" else "+.3f"
        cells = [
            format_interval(interval, format_spec)
            for interval in map(compute_mean_interval, change.T)
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print_metric("FMI at 10 sites with the DFT prior", metrics["DFT"][:, 0].mean(), 0.75)
    loss = (metrics["None"] - metrics["DFT, shuffled"])[:, 2].mean()
    print_metric("Loss at 40 sites with a shuffled prior", loss, 0.02, at_most=True)


if __name__ == "__main__":
    with Parallel(-1) as parallel:
        main(parallel)
