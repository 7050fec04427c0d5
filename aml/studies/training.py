"""Fit a weight for each feature, and the bandwidth, by centred kernel-target alignment."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize

from aml.core import limits
from aml.core.arrays import Floats, Ints, check_integer
from aml.core.errors import InputError
from aml.kernels.classical import RBF, Cosine
from aml.quantum.feature_maps import Peters
from aml.quantum.gradient import compute_fidelity_gradient
from aml.quantum.states import compute_exact_fidelities
from aml.studies import Progress, ignore_progress
from aml.studies.confidence_intervals import CrossedBootstrap
from aml.studies.kernel_comparison import estimate_median_bandwidth, estimate_median_gamma
from aml.studies.kernel_metrics import center_gram
from aml.studies.problem import Problem
from aml.studies.subset_classification import build_test_mask, draw_subsets, predict_classes
from aml.studies.trained_encoding import TABLE_SOURCE_PREFIX, Encoding

TRAINED_SUFFIX = " trained"  # of a trained kernel's name in an evaluation
_MAX_ITERATIONS = 20  # of L-BFGS; each differentiates the whole Gram matrix
_ALIGNMENT_TOLERANCE = 1e-4  # a smaller gain does not change test accuracy
_PARAMETER_BOUND = 2.0  # limits the bandwidth's change to a factor of e², about 7
_WEIGHT_PENALTY = 20.0  # divided by the row count; weaker penalties overfit ten patterns
_BANDWIDTH_PENALTY = 1.0  # weaker, because a single parameter cannot overfit much
_SMOOTHING_SIGMA_BINS = 3.0  # a peak spans several bins, whose weights should vary together


@dataclass(frozen=True)
class TrainableKernel:
    """A kernel of scaled rows, and the gradient of Σ weightsᵢⱼ·Kᵢⱼ with respect to those rows."""

    gram: Callable[[Floats], Floats]
    gradient: Callable[[Floats, Floats], Floats]
    bandwidth: float
    feature_indices: Ints  # the bin or column index of each input, or −1 if it is unused


def create_quantum_model(circuit: Peters) -> TrainableKernel:
    return TrainableKernel(
        lambda angles: compute_exact_fidelities(circuit, angles),
        lambda angles, weights: compute_fidelity_gradient(circuit, angles, weights),
        circuit.default_bandwidth,
        circuit.get_bin_order(),
    )


def create_rbf_model(input_count: int) -> TrainableKernel:
    def compute_gradient(rows: Floats, weights: Floats) -> Floats:
        weighted_gram = weights * RBF().gram(rows)
        return 2 * (weighted_gram @ rows - weighted_gram.sum(axis=1, keepdims=True) * rows)

    return TrainableKernel(RBF().gram, compute_gradient, 1.0, np.arange(input_count))


class AlignmentObjective:
    """Negative alignment, plus an L2 penalty towards the untrained kernel that decays as 1/N.

    It is −⟨K̃, Ỹ⟩/(‖K̃‖·‖Ỹ‖) + (a·θ₀² + b·Σθⱼ²)/N, where K̃ and Ỹ are the centered Gram matrix and
    yyᵀ, a is `_BANDWIDTH_PENALTY` and b is `_WEIGHT_PENALTY`. θ₀ is the log of the bandwidth's
    scale factor, and θⱼ is the log-weight of a bin or column before smoothing.
    """

    def __init__(
        self, model: TrainableKernel, x: Floats, targets: Floats, is_pattern: bool
    ) -> None:
        self._model, self._x = model, x
        deviations = targets - targets.mean(axis=0)
        target_gram = deviations @ deviations.T
        self._target_gram = target_gram / (np.linalg.norm(target_gram) or 1)
        feature_count = model.feature_indices.max() + 1
        smoothing_matrix = np.eye(feature_count)
        if is_pattern:
            smoothing_matrix = gaussian_filter1d(smoothing_matrix, _SMOOTHING_SIGMA_BINS, axis=0)
        # Maps parameters to the inputs' log-weights. The factor √feature_count makes Σθⱼ² a mean.
        self._log_weight_matrix = np.sqrt(feature_count) * smoothing_matrix[model.feature_indices]
        self._log_weight_matrix[model.feature_indices < 0] = 0

    def decode_parameters(self, parameters: Floats) -> tuple[float, Floats]:
        """Return the bandwidth, and a weight for each input."""
        bandwidth = self._model.bandwidth * float(np.exp(parameters[0]))
        return bandwidth, np.exp(self._log_weight_matrix @ parameters[1:])

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        bandwidth, weights = self.decode_parameters(parameters)
        rows = bandwidth * weights * self._x
        gram = center_gram(self._model.gram(rows))
        norm = np.linalg.norm(gram) or 1
        alignment = (gram * self._target_gram).sum() / norm
        # The derivative of the alignment with respect to each Gram matrix entry.
        entry_gradient = (self._target_gram - alignment * gram / norm) / norm
        log_weight_gradient = (self._model.gradient(rows, entry_gradient) * rows).sum(axis=0)
        penalty_terms = np.append(
            _BANDWIDTH_PENALTY * parameters[0], _WEIGHT_PENALTY * parameters[1:]
        ) / len(rows)
        alignment_gradient = np.append(
            log_weight_gradient.sum(), log_weight_gradient @ self._log_weight_matrix
        )
        return float(penalty_terms @ parameters - alignment), 2 * penalty_terms - alignment_gradient

    def fit(self, progress: Progress = ignore_progress) -> tuple[float, Floats]:
        initial_parameters, iterations = np.zeros(self._log_weight_matrix.shape[1] + 1), count(1)
        solution = minimize(
            self,
            initial_parameters,
            jac=True,
            method="L-BFGS-B",
            bounds=[(-_PARAMETER_BOUND, _PARAMETER_BOUND)] * len(initial_parameters),
            callback=lambda _: progress(next(iterations), _MAX_ITERATIONS),
            options={
                "maxfun": 2 * _MAX_ITERATIONS,
                "maxiter": _MAX_ITERATIONS,
                "ftol": _ALIGNMENT_TOLERANCE,
            },
        )
        progress(_MAX_ITERATIONS, _MAX_ITERATIONS)
        return self.decode_parameters(solution.x)


def _create_models(problem: Problem) -> dict[str, tuple[TrainableKernel, Floats]]:
    circuit = problem.create_feature_map("peters")
    assert isinstance(circuit, Peters)
    inputs = problem.build_inputs(circuit)
    quantum, rbf = create_quantum_model(circuit), create_rbf_model(problem.x.shape[1])
    if problem.axis is None:  # the default bandwidths suit only unit-length patterns
        bandwidth, columns = (
            estimate_median_bandwidth(circuit, inputs),
            problem.get_input_columns(circuit),
        )
        quantum = replace(quantum, bandwidth=bandwidth, feature_indices=columns)
        rbf = replace(rbf, bandwidth=np.sqrt(estimate_median_gamma(problem.x) / RBF().gamma))
    return {"quantum": (quantum, inputs), "rbf": (rbf, problem.x)}


def train_encoding(
    problem: Problem,
    rows: Ints | None = None,
    *,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Encoding:
    """Train the Peters map on `rows` of `problem`: by default all, or a sample of 100."""
    if rows is None:
        rows = np.random.default_rng(seed).permutation(len(problem.x))[: limits.MAX_TRAINING_ROWS]
    limits.check_limit(len(rows), limits.MAX_TRAINING_ROWS, "training rows")
    model, inputs = _create_models(problem)["quantum"]
    bandwidth, weights = AlignmentObjective(
        model, inputs[rows], problem.targets[rows], problem.axis is not None
    ).fit(progress)
    source = problem.title if problem.axis is not None else TABLE_SOURCE_PREFIX + problem.title
    qubits = problem.create_feature_map("peters").qubits
    return Encoding(qubits, bandwidth, tuple(weights), f"{len(rows)} rows of {source}")


def evaluate_training(
    problem: Problem,
    sizes: tuple[int, ...] = (10, 15),
    subsets: int = 20,
    *,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> pd.DataFrame:
    """Return a GP classifier's test accuracy, with each encoding trained only on its own subset."""
    if not problem.has_classes:
        raise InputError(
            f"The evaluation requires a categorical target, but {problem.target} is numeric."
        )
    limits.check_limit(check_integer(subsets, "subsets"), limits.MAX_SUBSETS, "subsets")
    max_size = min(len(problem.x) - 1, limits.MAX_TRAINING_ROWS)
    if not all(2 <= size <= max_size for size in sizes):
        raise InputError(
            f"sizes={sizes} must be from 2 to {max_size} for a problem with {len(problem.x)} rows."
        )
    models, labels, rows = _create_models(problem), problem.targets.argmax(axis=1), []
    untrained = {"cosine": [Cosine().gram(problem.x)]} | {
        name: [model.gram(model.bandwidth * inputs)] for name, (model, inputs) in models.items()
    }
    for index, size in enumerate(sizes):
        training_subsets = draw_subsets(len(labels), size, subsets, seed)
        grams = dict(untrained)
        for completed_count, subset in enumerate(training_subsets, index * subsets + 1):
            for name, (model, inputs) in models.items():
                bandwidth, weights = AlignmentObjective(
                    model, inputs[subset], problem.targets[subset], problem.axis is not None
                ).fit()
                grams.setdefault(name + TRAINED_SUFFIX, []).append(
                    model.gram(bandwidth * weights * inputs)
                )
            progress(completed_count, len(sizes) * subsets)
        test_mask = build_test_mask(training_subsets, len(labels))
        bootstrap = CrossedBootstrap(len(training_subsets), len(labels), seed)
        test_totals, correct_totals = bootstrap.compute_totals(test_mask.astype(float)), {}
        for name, matrices in grams.items():
            # A trained kernel has one matrix for each subset; an untrained one has a single matrix.
            gram_indices = np.arange(len(training_subsets)) % len(matrices)
            predicted_labels = predict_classes(
                np.array(matrices), gram_indices, training_subsets, labels
            )
            correct_totals[name] = bootstrap.compute_totals(
                (test_mask & (predicted_labels == labels)).astype(float)
            )
            rows.append(
                (
                    size,
                    name,
                    *bootstrap.compute_ratio_interval(correct_totals[name], test_totals),
                    *bootstrap.compute_ratio_interval(
                        correct_totals[name] - correct_totals["cosine"], test_totals
                    ),
                )
            )
    return pd.DataFrame(
        rows,
        columns=[
            "size",
            "kernel",
            "accuracy",
            "low",
            "high",
            "minus_cosine",
            "minus_cosine_low",
            "minus_cosine_high",
        ],
    )
