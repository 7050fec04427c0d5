"""Compare kernels by kernel ridge regression, with the same tuning budget for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import mode
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from threadpoolctl import threadpool_limits

from aml.core.arrays import Floats, Ints, check_integer
from aml.core.errors import InputError, TooLargeError
from aml.kernels.base import Kernel
from aml.kernels.classical import RBF, Linear
from aml.kernels.quantum import FidelityKernel, ProjectedKernel
from aml.quantum.feature_maps import FEATURE_MAPS, FeatureMap
from aml.quantum.states import check_state_memory, compute_exact_fidelities
from aml.studies import Progress, ignore_progress
from aml.studies.confidence_intervals import (
    Interval,
    compute_percentile_interval,
    draw_bootstrap_counts,
)
from aml.studies.kernel_metrics import get_off_diagonal
from aml.studies.kernel_ridge import FOLD_COUNT, predict_rows, select_gram_and_ridge
from aml.studies.problem import Problem

# Multiples of the bandwidth at which the median kernel entry is 0.5.
_WIDTH_FACTORS = np.geomspace(1 / 8, 2 * np.sqrt(2), 8)
_GAMMA_FACTORS = (0.1, 1.0)  # of the median γ; with every second width, they give eight settings
# From a nearly constant kernel to several full rotations of every angle.
_CANDIDATE_BANDWIDTHS = 2.0 ** np.arange(-12, 4, 0.5)
_TARGET_MEDIAN_ENTRY = 0.5  # distinguishes rows while retaining their similarity
_MEDIAN_SAMPLE_ROWS = 12  # 66 pairs estimate the median well enough to center a grid
_SCORE_COLUMNS = [
    *("kernel", "score", "low", "high"),
    *("minus_rbf", "minus_rbf_low", "minus_rbf_high"),
    *("settings_tried", "setting"),
]


class KernelSetting(NamedTuple):
    kernel: Kernel
    inputs: Floats

    def format_parameters(self) -> str:
        parameters = []
        if circuit := getattr(self.kernel, "feature_map", None):
            parameters += [
                f"{circuit.qubits} qubits",
                f"reps {circuit.reps}",
                f"bandwidth {circuit.bandwidth:.3g}",
            ]
        if gamma := getattr(self.kernel, "gamma", None):
            parameters.append(f"gamma {gamma:.3g}")
        return ", ".join(parameters)


@dataclass(frozen=True, eq=False)
class KernelComparison:
    """`table` has each kernel's test score, and its paired difference from the RBF's.

    `best_settings` has the setting selected most often for each kernel, and `skipped_kernels` the
    error message for each that was too large. `baseline_score` is the score of predicting the
    training mean or the majority class. `is_predictable` is true if the paired 95% interval shows
    any kernel to be better than that baseline.
    """

    problem: Problem
    metric: str
    table: pd.DataFrame
    test_indices: Ints
    predictions: dict[str, Floats]
    best_settings: dict[str, KernelSetting]
    skipped_kernels: dict[str, str]
    baseline_score: float
    is_predictable: bool


def estimate_median_bandwidth(feature_map: FeatureMap, inputs: Floats) -> float:
    """Return the smallest bandwidth, in steps of √2, with a median fidelity of at most 0.5."""
    rows = inputs[:: max(1, len(inputs) // _MEDIAN_SAMPLE_ROWS)]
    for bandwidth in _CANDIDATE_BANDWIDTHS:
        gram = compute_exact_fidelities(replace(feature_map, bandwidth=bandwidth), rows)
        if np.median(get_off_diagonal(gram)) <= _TARGET_MEDIAN_ENTRY:
            break
    return float(bandwidth)


def estimate_median_gamma(rows: Floats) -> float:
    """Return the γ at which the median of exp(−γ|x − y|²) over distinct rows is 0.5."""
    distances = pdist(rows, "sqeuclidean")
    if not distances.any():
        return 1.0
    return float(-np.log(_TARGET_MEDIAN_ENTRY) / np.median(distances[distances > 0]))


def build_default_grids(problem: Problem) -> tuple[dict[str, list[KernelSetting]], dict[str, str]]:
    """Return each kernel's settings, and the reason for each kernel that was skipped.

    A tunable kernel gets eight settings. They depend on the features, and not on the target.
    """
    gamma = estimate_median_gamma(problem.x)
    grids = {
        "rbf": [
            KernelSetting(RBF(gamma * width_factor**2), problem.x)
            for width_factor in _WIDTH_FACTORS
        ],
        "linear": [KernelSetting(Linear(), problem.x)],
    }
    skipped_kernels = {}
    for name in FEATURE_MAPS:
        try:
            circuit = problem.create_feature_map(name)
            check_state_memory(circuit, len(problem.x))
        except TooLargeError as error:
            skipped_kernels[name] = str(error)
            continue
        inputs = problem.build_inputs(circuit)
        median_bandwidth = estimate_median_bandwidth(circuit, inputs)
        circuits = [
            replace(circuit, bandwidth=median_bandwidth * width_factor)
            for width_factor in _WIDTH_FACTORS
        ]
        grids[name] = [
            KernelSetting(FidelityKernel(scaled_circuit), inputs) for scaled_circuit in circuits
        ]
        if name == "peters":
            grids["projected"] = [
                setting
                for scaled_circuit in circuits[1::2]
                for setting in _build_projected_settings(scaled_circuit, inputs)
            ]
    return grids, skipped_kernels


def _build_projected_settings(circuit: FeatureMap, inputs: Floats) -> list[KernelSetting]:
    """Double γ, since this kernel uses half the squared distance between Bloch vectors."""
    gamma = 2 * estimate_median_gamma(ProjectedKernel(circuit).features(inputs))
    return [
        KernelSetting(ProjectedKernel(circuit, gamma_factor * gamma), inputs)
        for gamma_factor in _GAMMA_FACTORS
    ]


def head_to_head(
    problem: Problem,
    grids: Mapping[str, Sequence[KernelSetting]] | None = None,
    *,
    test_rows: int | None = None,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> KernelComparison:
    """Score each kernel by nested cross-validation, or once on the last `test_rows` rows.

    The estimator is kernel ridge regression, ŷ = ȳ + k(K + λI)⁻¹(y − ȳ). Classes are one-hot
    encoded, and predicted by argmax. The setting and the ridge λ are selected on training rows
    only. Intervals come from a bootstrap of the test rows, with the same resamples for every
    kernel. `grids` must have the key "rbf".
    """
    grids, skipped_kernels = (grids, {}) if grids else build_default_grids(problem)
    if "rbf" not in grids:
        raise InputError(f"grids must have the reference kernel 'rbf'; its keys are {list(grids)}.")
    rng = np.random.default_rng(seed)
    row_indices = np.arange(len(problem.x))
    targets = problem.targets
    if (
        test_rows is not None
        and check_integer(test_rows, "test_rows") > len(row_indices) - FOLD_COUNT
    ):
        raise InputError(
            f"test_rows={test_rows} must leave at least {FOLD_COUNT} of the {len(row_indices)} rows"
            " for training."
        )
    folds = (
        np.array_split(rng.permutation(row_indices), FOLD_COUNT)
        if test_rows is None
        else [row_indices[-test_rows:]]
    )
    splits = [(np.setdiff1d(row_indices, test), test) for test in folds]
    test_indices, predictions, best_settings = np.concatenate(folds), {}, {}
    for completed_count, (name, grid) in enumerate(grids.items(), 1):
        predictions[name], best_settings[name] = _tune_and_predict(grid, targets, splits)
        progress(completed_count, len(grids))

    # Row 0 of `weights` gives the point estimate, and the other rows give bootstrap resamples.
    weights = np.vstack([np.ones(len(test_indices)), draw_bootstrap_counts(len(test_indices), rng)])
    compute_scores = partial(
        _compute_weighted_scores, problem, targets[test_indices], weights=weights
    )
    scores = {name: compute_scores(predicted) for name, predicted in predictions.items()}
    baseline_predictions = [
        np.tile(targets[train].mean(axis=0), (len(test), 1)) for train, test in splits
    ]
    baseline_scores = compute_scores(np.vstack(baseline_predictions))
    improvements = [
        kernel_scores - baseline_scores if problem.has_classes else baseline_scores - kernel_scores
        for kernel_scores in scores.values()
    ]
    table = pd.DataFrame(
        [
            (
                name,
                *_compute_score_interval(kernel_scores),
                *_compute_score_interval(kernel_scores - scores["rbf"]),
                len(grids[name]),
                best_settings[name].format_parameters(),
            )
            for name, kernel_scores in scores.items()
        ],
        columns=_SCORE_COLUMNS,
    ).sort_values("score", ascending=not problem.has_classes, ignore_index=True, kind="stable")
    return KernelComparison(
        problem,
        "accuracy" if problem.has_classes else "RMSE",
        table,
        test_indices,
        predictions,
        best_settings,
        skipped_kernels,
        float(baseline_scores[0]),
        any(_compute_score_interval(improvement).low > 0 for improvement in improvements),
    )


def _tune_and_predict(
    grid: Sequence[KernelSetting], targets: Floats, splits: list[tuple[Ints, Ints]]
) -> tuple[Floats, KernelSetting]:
    """Return the test predictions of all `splits`, and the most frequently selected setting."""
    grams, predictions, selected_indices = [kernel.gram(inputs) for kernel, inputs in grid], [], []
    with threadpool_limits(1):  # faster on matrices this small
        for train, test in splits:
            selected_index, ridge = select_gram_and_ridge(grams, targets, train)
            predictions.append(
                predict_rows(grams[selected_index], targets, train, test, np.array([ridge]))[0]
            )
            selected_indices.append(selected_index)
    return np.vstack(predictions), grid[mode(selected_indices)]


def _compute_score_interval(scores: Floats) -> Interval:
    return compute_percentile_interval(scores[0], scores[1:])


def _compute_weighted_scores(
    problem: Problem, targets: Floats, predicted: Floats, weights: Floats
) -> Floats:
    if problem.has_classes:
        return weights @ (targets.argmax(axis=1) == predicted.argmax(axis=1)) / len(targets)
    return np.sqrt(weights @ (targets - predicted)[:, 0] ** 2 / len(targets))
