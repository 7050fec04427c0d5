"""The few-shot study's outcomes, and its tables of accuracy, ratios and complexity."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from aml.core.arrays import Floats, Ints
from aml.studies.complexity import geometric_difference, model_complexity
from aml.studies.confidence_intervals import CrossedBootstrap, compute_katz_interval
from aml.studies.few_shot_kernels import PatternSample, StudyKernel
from aml.studies.subset_classification import (
    build_test_mask,
    predict_classes,
    select_by_marginal_likelihood,
)

TUNED_SUFFIX = " tuned"


class ClassificationOutcomes(NamedTuple):
    """Subsets×patterns 0/1 masks of the test patterns and of each kernel's correct predictions."""

    test_mask: Floats
    correct_masks: dict[str, Floats]


def evaluate_kernels(
    kernels: dict[str, StudyKernel], grids: dict[str, Floats], subsets: Ints, labels: Ints
) -> ClassificationOutcomes:
    """Classify with all `kernels` on all `subsets` in one batch, and then with each of `grids`."""
    grams = np.array([kernel.gram for kernel in kernels.values()])
    gram_indices = np.repeat(np.arange(len(grams)), len(subsets))
    untuned_predictions = predict_classes(
        grams, gram_indices, np.tile(subsets, (len(grams), 1)), labels
    )
    predictions = np.split(untuned_predictions, len(grams))
    predictions += [
        predict_classes(grid, select_by_marginal_likelihood(grid, subsets, labels), subsets, labels)
        for grid in grids.values()
    ]
    test_mask = build_test_mask(subsets, len(labels))
    correct_masks = {
        name: (test_mask & (predicted_labels == labels)).astype(float)
        for name, predicted_labels in zip([*kernels, *grids], predictions, strict=True)
    }
    return ClassificationOutcomes(test_mask.astype(float), correct_masks)


def pool_outcomes(parts: list[ClassificationOutcomes]) -> ClassificationOutcomes:
    correct_masks = {
        name: np.vstack([part.correct_masks[name] for part in parts])
        for name in parts[0].correct_masks
    }
    return ClassificationOutcomes(np.vstack([part.test_mask for part in parts]), correct_masks)


def list_kernel_pairs(
    kernels: dict[str, StudyKernel], grids: dict[str, Floats]
) -> list[tuple[str, str]]:
    """Pair each quantum kernel with each classical one; tuned kernels pair only with tuned ones."""
    quantum_names = [name for name, kernel in kernels.items() if kernel.is_quantum]
    pairs = list(product(quantum_names, [name for name in kernels if name not in quantum_names]))
    return pairs + [
        (q + TUNED_SUFFIX, c + TUNED_SUFFIX) for q, c in pairs if c + TUNED_SUFFIX in grids
    ]


def summarize_outcomes(
    outcomes: ClassificationOutcomes, pairs: list[tuple[str, str]], seed: int
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return an accuracy row for each kernel, and an accuracy ratio row for each of `pairs`."""
    subset_count, pattern_count = outcomes.test_mask.shape
    bootstrap = CrossedBootstrap(subset_count, pattern_count, seed)
    totals = {name: bootstrap.compute_totals(mask) for name, mask in outcomes.correct_masks.items()}
    test_totals = bootstrap.compute_totals(outcomes.test_mask)
    scores, comparisons = [], []
    for name, correct_totals in totals.items():
        accuracy, low, high = bootstrap.compute_ratio_interval(correct_totals, test_totals)
        scores.append(
            {
                "kernel": name,
                "correct": int(correct_totals[0]),
                "tested": int(test_totals[0]),
                "accuracy": accuracy,
                "low": low,
                "high": high,
            }
        )
    for quantum, classical in pairs:
        katz = compute_katz_interval(
            int(totals[quantum][0]), int(totals[classical][0]), int(test_totals[0])
        )
        paired = bootstrap.compute_ratio_interval(totals[quantum], totals[classical])
        comparisons.append(
            {
                "kernel": quantum,
                "against": classical,
                "ratio": katz.value,
                "katz_low": katz.low,
                "katz_high": katz.high,
                "paired_low": paired.low,
                "paired_high": paired.high,
            }
        )
    return scores, comparisons


def tabulate_complexity(
    kernels: dict[str, StudyKernel], sample: PatternSample, ridge: float
) -> pd.DataFrame:
    """Tabulate each kernel's s and √(s/N), and g and g²·s_Q for each classical-quantum pair."""
    grams = {name: kernel.gram for name, kernel in kernels.items()}
    labels = sample.labels
    one_vs_rest = {
        name: model_complexity(gram, labels, ridge=ridge) for name, gram in grams.items()
    }
    quantum_names, rows = [name for name, kernel in kernels.items() if kernel.is_quantum], []
    for name, gram in grams.items():
        row = {
            "kernel": name,
            "model_complexity": model_complexity(gram, labels, ridge=ridge, form="paper"),
            "one_vs_rest": one_vs_rest[name],
            "error_bound": np.sqrt(one_vs_rest[name] / len(labels)),
        }
        if name not in quantum_names:
            for quantum in quantum_names:
                g = geometric_difference(gram, grams[quantum], ridge=ridge)
                row |= {f"g_to_{quantum}": g, f"bound_from_{quantum}": g**2 * one_vs_rest[quantum]}
        rows.append(row)
    return pd.DataFrame(rows).assign(ridge=ridge)
