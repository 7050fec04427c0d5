"""Map quality: FMI, calibration, stopping, batches, small phases and frugal mode."""

import numpy as np
from baselines import map_with_farthest_points
from common import format_interval, load_fe_ga_pd, print_metric
from joblib import Parallel, delayed
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import fowlkes_mallows_score
from sklearn.metrics.cluster import contingency_matrix

import aml
from aml.studies.confidence_intervals import compute_mean_interval

SEEDS = range(20)
FMI_TARGETS = {20: 0.78, 25: 0.80, 40: 0.86, 60: 0.90}
VARIANTS = {
    "published loop, cosine": {"method": "published", "kernel": "cosine"},
    "quantum": {},
    "aria (emulated)": {"backend": "aria"},
    "rbf": {"kernel": "rbf"},
    "cosine": {"kernel": "cosine"},
    "quantum, phases auto": {"phases": "auto"},
    "quantum, batches of 5": {"batch": 5},
    "aria (emulated), frugal": {"backend": "aria", "frugal": True},
    "quantum, random sites": {"acquisition": "random"},
    "quantum, space-filling sites": {"acquisition": "space-filling"},
}


def compute_maps_at_budgets(library, budgets, batch=1, **settings):
    """Return the map at each budget. A budget of None applies the default stopping rule."""
    campaign = aml.Campaign(library.sites, library.axis, **settings)
    instrument = aml.ReplayedLibrary(library)
    maps = []
    for budget in budgets:
        aml.run_campaign(
            campaign, instrument, budget=budget, batch=batch, early_stop=budget is None
        )
        maps.append(campaign.phase_map())
    return maps


def compute_fmi_scores(library, maps):
    return np.array([fowlkes_mallows_score(library.labels, phase_map.labels) for phase_map in maps])


def compute_calibration_error(labels, phase_map):
    """Return the expected calibration error over 10 bins, with regions matched 1:1 to phases."""
    regions = np.unique(phase_map.labels, return_inverse=True)[1]
    phase_by_region = dict(
        zip(*linear_sum_assignment(contingency_matrix(regions, labels), maximize=True), strict=True)
    )
    is_correct = np.array([phase_by_region.get(region) for region in regions]) == labels
    bins = np.minimum((10 * phase_map.confidence).astype(int), 9)
    return np.abs(np.bincount(bins, is_correct - phase_map.confidence)).sum() / len(labels)


def is_small_phase_found(library, phase_map):
    """Return whether one region has a precision and recall of at least 0.5 for the small phase."""
    in_small_phase = library.labels == library.labels.max()
    in_region = phase_map.labels == np.bincount(phase_map.labels[in_small_phase]).argmax()
    return min(in_region[in_small_phase].mean(), in_small_phase[in_region].mean()) >= 0.5


def print_row(name, columns):
    intervals = [compute_mean_interval(values) for values in columns]
    print(f"| {name} | {' | '.join(map(format_interval, intervals))} |", flush=True)
    return [interval.value for interval in intervals]


def print_fmi_table(parallel, library, phase_count, budgets, variants):
    print(f"\n| {library.title}, sites measured | {' | '.join(map(str, budgets))} |")
    means, maps = {}, {}
    for name, settings in variants.items():
        maps[name] = parallel(
            delayed(compute_maps_at_budgets)(
                library, budgets, **{"phases": phase_count, "seed": seed} | settings
            )
            for seed in SEEDS
        )
        scores = [compute_fmi_scores(library, column) for column in zip(*maps[name], strict=True)]
        means[name] = dict(zip(budgets, print_row(name, scores), strict=True))
    print()
    baseline_scores = [
        [
            fowlkes_mallows_score(
                library.labels, map_with_farthest_points(library, phase_count, seed, budget)
            )
            for seed in SEEDS
        ]
        for budget in budgets
    ]
    print_row("For scale: an even spread and k-means", np.array(baseline_scores))
    return means, maps


def main(parallel):
    library = load_fe_ga_pd()
    means, maps = print_fmi_table(parallel, library, 5, list(FMI_TARGETS), VARIANTS)
    exact_means = means["quantum"]
    for budget, target in FMI_TARGETS.items():
        print_metric(f"At {budget}: quantum", exact_means[budget], target)
        print_metric(
            "  best classical", max(means[name][budget] for name in ("rbf", "cosine")), target
        )
        print_metric(
            "  loss on aria",
            exact_means[budget] - means["aria (emulated)"][budget],
            0.03,
            at_most=True,
        )
    for budget in (40, 60):
        print_metric(
            f"Loss with phases auto at {budget}",
            exact_means[budget] - means["quantum, phases auto"][budget],
            0.05,
            at_most=True,
        )
    print_metric(
        "Loss with batches of 5 at 40",
        exact_means[40] - means["quantum, batches of 5"][40],
        0.03,
        at_most=True,
    )
    print_metric(
        "Loss in frugal mode at 40",
        means["aria (emulated)"][40] - means["aria (emulated), frugal"][40],
        0.03,
        at_most=True,
    )
    for name in ("quantum", "quantum, phases auto"):
        print_metric(
            f"Calibration error at 40, {name}",
            np.mean([compute_calibration_error(library.labels, m[2]) for m in maps[name]]),
            0.1,
            at_most=True,
        )

    final_maps = [
        m[0]
        for m in parallel(
            delayed(compute_maps_at_budgets)(library, [None], seed=seed) for seed in SEEDS
        )
    ]
    print_metric(
        "Default stop: median sites",
        np.median([m.measured.sum() for m in final_maps]),
        65,
        at_most=True,
    )
    print_metric(
        "  runs with FMI of at least 0.80",
        (compute_fmi_scores(library, final_maps) >= 0.8).sum(),
        18,
    )
    print_row("  FMI", [compute_fmi_scores(library, final_maps)])

    selected_variants = {
        name: VARIANTS[name] for name in ("quantum", "cosine", "quantum, phases auto")
    }
    means, _ = print_fmi_table(parallel, aml.load_library("al-li-fe"), 6, [40], selected_variants)
    print_metric("Al-Li-Fe at 40", means["quantum"][40], 0.6)

    rare_phase_libraries = [aml.simulate_library(rare=0.04, seed=seed) for seed in range(50)]
    rare_phase_maps = parallel(
        delayed(compute_maps_at_budgets)(simulated, [None], seed=seed)
        for seed, simulated in enumerate(rare_phase_libraries)
    )
    print_metric(
        "\nShare of 50 simulated libraries whose 4% phase is found",
        np.mean(
            [
                is_small_phase_found(simulated, m[0])
                for simulated, m in zip(rare_phase_libraries, rare_phase_maps, strict=True)
            ]
        ),
        0.9,
    )
    single_phase_maps = parallel(
        delayed(compute_maps_at_budgets)(
            aml.simulate_library(phases=1, seed=seed), [None], seed=seed
        )
        for seed in SEEDS
    )
    print_metric(
        "Of 20 single-phase libraries, those given one region",
        sum(len(m[0].regions) == 1 for m in single_phase_maps),
        20,
    )


if __name__ == "__main__":
    with Parallel(-1) as parallel:
        main(parallel)
