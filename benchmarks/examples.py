"""Classification of Fe-Ga-Pd from three examples per phase, and with one phase withheld."""

import numpy as np
from common import load_fe_ga_pd, print_metric

import aml
from aml.studies.confidence_intervals import PROPORTION_RANGE, compute_mean_interval

SEEDS = range(20)
KERNELS = {name: {"kernel": name} for name in ("quantum", "rbf", "cosine", "projected")}
KERNELS["aria (emulated)"] = {"backend": "aria"}


def classify_from_examples(library, phases, seed, **settings):
    """Return the result and the mask of held-out sites."""
    rng = np.random.default_rng(seed)
    examples = {
        int(site): phase
        for phase in phases
        for site in rng.choice(np.flatnonzero(library.labels == phase), 3, replace=False)
    }
    result = aml.map_library(library, examples=examples, seed=seed, **settings)
    return result, ~np.isin(np.arange(len(library.sites)), list(examples))


if __name__ == "__main__":
    library = load_fe_ga_pd()
    phases = np.unique(library.labels)
    for name, settings in KERNELS.items():
        accuracies, outlier_fractions = [], []
        for seed in SEEDS:
            result, is_held_out = classify_from_examples(library, phases, seed, **settings)
            predicted_labels = np.array(
                [int(result.names[label]) for label in result.phase_map.labels]
            )
            accuracies.append((predicted_labels == library.labels)[is_held_out].mean())
            outlier_fractions.append(result.unlike[is_held_out].mean())
        accuracy = compute_mean_interval(np.array(accuracies), PROPORTION_RANGE)
        print_metric(f"{name}: other sites right, {accuracy}", accuracy.value, 0.88)
    print_metric("Sites called unlike any example", np.mean(outlier_fractions))

    outlier_recalls, suggestion_hits = [], []
    for seed in SEEDS:
        withheld_phase = phases[seed % len(phases)]
        result, _ = classify_from_examples(library, np.setdiff1d(phases, withheld_phase), seed)
        outlier_recalls.append(result.unlike[library.labels == withheld_phase].mean())
        suggestion_hits.append(withheld_phase in library.labels[result.label_next[:3]])
    print_metric(
        "Sites of a phase with no example that are called unlike", np.mean(outlier_recalls)
    )
    print_metric("  draws with that phase among the first three to label", np.mean(suggestion_hits))
