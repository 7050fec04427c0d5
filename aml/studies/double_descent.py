"""Double descent: test risk against training size, measured and predicted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

from aml.core import limits
from aml.core.arrays import Floats, check_choice, check_integer, check_positive, scale_to_unit_range
from aml.core.errors import InputError
from aml.quantum.feature_maps import FeatureMap, make_feature_map
from aml.quantum.states import compute_exact_fidelities
from aml.studies import Progress, create_part_progress, ignore_progress
from aml.studies.confidence_intervals import compute_mean_interval
from aml.studies.problem import Problem

DESCENT_FEATURE_MAPS = ("hea", "product")
MAX_DESCENT_QUBITS = 4  # the peak is at the kernel's rank, up to 4ⁿ, and must be testable
_SIMULATED_ROW_COUNT = 4000  # leaves thousands of test rows at every training size
_INPUT_PERIOD = 2  # the input value that gives a rotation of 2π at bandwidth 1
_SIMULATED_NOISE_STD = 0.3  # the noiseless target has a standard deviation of about 1
_NEGLIGIBLE_RIDGE = 1e-9  # just enough to suppress rounding error, for a unit diagonal
_MIN_VARIANCE_FRACTION = 1e-9  # smaller components and eigenvalues count as zero
_CANDIDATE_RIDGES = np.logspace(-8, 0, 33)  # searched by `_select_ridge`
_SIZE_TO_RANK_RATIOS = np.geomspace(1 / 6, 6, 21)  # covers both sides of the peak
_MAX_TRAINING_FRACTION = 0.8  # the remaining rows are needed for testing
_NEAR_PEAK_RATIO = 2  # within this factor of the peak size, predicted excess risk exceeds noise
# Relative to the minimum error at smaller sizes. A lower ratio may be sampling error.
_MIN_PEAK_ERROR_RATIO = 1.5


def predict_excess_risk(
    eigenvalues: Floats,
    coefficients: Floats,
    noise_variance: float,
    training_size: int,
    ridge: float,
) -> float:
    """Return the deterministic equivalent of the excess test risk, for the ridge N·λ.

    With κ − λ = (κ/N)·Σ ξ/(ξ+κ) and γ = (1/N)·Σ ξ²/(ξ+κ)², it is [κ²·Σ β²/(ξ+κ)² + σ²·γ] / (1 − γ),
    where ξ is `eigenvalues`, β is `coefficients`, σ² is `noise_variance`, N is `training_size` and
    λ is `ridge`.
    """

    def compute_residual(log_kappa: float) -> float:
        kappa = np.exp(log_kappa)
        return float(
            1 - ridge / kappa - (eigenvalues / (eigenvalues + kappa)).sum() / training_size
        )

    # κ lies between λ and λ + Σξ/N. Widening that bracket by a factor of 2 ensures a sign change.
    bracket = np.log(
        [check_positive(ridge, "ridge") / 2, 2 * (ridge + eigenvalues.sum() / training_size)]
    )
    kappa = np.exp(brentq(compute_residual, *bracket, xtol=1e-13))
    gamma = ((eigenvalues / (eigenvalues + kappa)) ** 2).sum() / training_size
    bias = (kappa**2 * coefficients**2 / (eigenvalues + kappa) ** 2).sum()
    return float((bias + noise_variance * gamma) / (1 - gamma))


@dataclass(frozen=True, eq=False)
class DoubleDescentResult:
    """`curves` has the mean squared test error by size, with a negligible ridge and with `ridge`.

    A size that leaves too few test rows has only a prediction. Theory predicts the peak at `rank`,
    the rank of the kernel on the data. `explained_variance_ratio` is the fraction of the features'
    variance that the feature map's inputs retain.
    """

    title: str
    feature_map: FeatureMap
    curves: pd.DataFrame
    rank: int
    ridge: float
    training_size: int
    problem: Problem | None = None
    explained_variance_ratio: float = 1.0

    @property
    def ridgeless_errors(self) -> pd.Series[float]:
        """The median test error with a negligible ridge, indexed by training size."""
        return (
            self.curves[self.curves["ridge"] == _NEGLIGIBLE_RIDGE]
            .set_index("size")["median"]
            .dropna()
        )

    @property
    def peak_size(self) -> int | None:
        """The training size of the highest error after a significant rise, or None."""
        elevated_errors = self.ridgeless_errors[
            self.ridgeless_errors > _MIN_PEAK_ERROR_RATIO * self.ridgeless_errors.cummin()
        ]
        return int(elevated_errors.idxmax()) if len(elevated_errors) else None

    @property
    def is_still_rising(self) -> bool:
        """Whether the peak is at the largest training size that could be tested."""
        return bool(self.peak_size == self.ridgeless_errors.index[-1])

    @property
    def is_near_peak(self) -> bool:
        return (
            self.peak_size is not None
            and self.peak_size / _NEAR_PEAK_RATIO
            <= self.training_size
            <= _NEAR_PEAK_RATIO * self.peak_size
        )


def double_descent(
    problem: Problem | None = None,
    feature_map: str = "hea",
    *,
    qubits: int = 3,
    bandwidth: float = 1.0,
    size: int | None = None,
    repeats: int = 40,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> DoubleDescentResult:
    """Measure and predict the test error of ŷ = k(K + Nλ·I)⁻¹y on random sets of N training rows.

    If `problem` is None, the data are simulated: uniform inputs, and a noisy target in the span of
    the kernel. `size` is the training size to assess; it defaults to the problem's row count.
    """
    limits.check_limit(
        check_integer(qubits, "qubits"), MAX_DESCENT_QUBITS, "qubits for double descent"
    )
    check_integer(repeats, "repeats", 2)
    circuit = make_feature_map(
        check_choice(feature_map, "feature map", DESCENT_FEATURE_MAPS),
        qubits=qubits,
        bandwidth=bandwidth,
    )
    if problem is not None and problem.has_classes:
        raise InputError(
            f"Double descent requires a numeric target, but {problem.target} is categorical."
        )
    rng = np.random.default_rng(seed)
    if problem is None:
        x, explained_variance_ratio = (
            rng.uniform(0, _INPUT_PERIOD, (_SIMULATED_ROW_COUNT, circuit.inputs)),
            1.0,
        )
        basis, eigenvalues = _compute_eigenbasis(circuit, x)
        y = basis @ (np.sqrt(eigenvalues) * rng.normal(size=len(eigenvalues)))
        y += rng.normal(0, _SIMULATED_NOISE_STD, len(x))
    else:
        x, explained_variance_ratio = _reduce_features(problem, circuit.inputs)
        basis, eigenvalues = _compute_eigenbasis(circuit, x)
        y = problem.targets[:, 0] - problem.targets.mean()
    # The part of y outside the kernel's span acts as noise. Subtract its bias, σ²/N, from each β².
    rank, coefficients = len(eigenvalues), basis.T @ y / len(x)
    noise_variance = float(((y - basis @ coefficients) ** 2).sum() / max(len(x) - rank, 1))
    coefficients = np.sqrt((coefficients**2 - noise_variance / len(x)).clip(0))

    def predict_risk(training_size: int, ridge: float) -> float:
        return noise_variance + predict_excess_risk(
            eigenvalues, coefficients, noise_variance, training_size, ridge
        )

    if size is None:
        size = rank if problem is None else problem.available_row_count
    size, max_training_size = check_integer(size, "size"), int(_MAX_TRAINING_FRACTION * len(x))
    features, rows = basis * np.sqrt(eigenvalues), []
    ridges = (
        _NEGLIGIBLE_RIDGE,
        _select_ridge(features, y, min(rank, max_training_size), repeats, rng.spawn(1)[0]),
    )
    sizes = np.union1d(
        (rank * _SIZE_TO_RANK_RATIOS).round().clip(2, max_training_size).astype(int), [size]
    )
    for completed_count, training_size in enumerate(sizes, 1):
        risks = np.full((repeats, len(ridges)), np.nan)
        if training_size <= max_training_size:
            with threadpool_limits(1):  # faster on matrices this small
                risks = np.array(
                    [_measure_test_errors(features, y, training_size, ridges, rng) for _ in risks]
                )
        for ridge, ridge_risks in zip(ridges, risks.T, strict=True):
            mean = compute_mean_interval(ridge_risks, (0, np.inf))
            quartiles = np.percentile(ridge_risks, (25, 50, 75))
            rows.append(
                (ridge, training_size, predict_risk(training_size, ridge), *mean, *quartiles)
            )
        progress(completed_count, len(sizes))
    columns = ["ridge", "size", "predicted", "measured", "low", "high", "q1", "median", "q3"]
    title = "simulated data" if problem is None else problem.title
    curves = pd.DataFrame(rows, columns=columns)
    return DoubleDescentResult(
        title, circuit, curves, rank, ridges[1], size, problem, explained_variance_ratio
    )


def run_double_descents(
    problem: Problem | None, *, progress: Progress = ignore_progress, **options: Any
) -> list[DoubleDescentResult]:
    """Run `double_descent` with each of `DESCENT_FEATURE_MAPS`."""
    return [
        double_descent(
            problem,
            name,
            progress=create_part_progress(progress, index, len(DESCENT_FEATURE_MAPS)),
            **options,
        )
        for index, name in enumerate(DESCENT_FEATURE_MAPS)
    ]


def _reduce_features(problem: Problem, input_count: int) -> tuple[Floats, float]:
    """Return `input_count` inputs, and the fraction of the features' variance that they explain.

    The inputs are the leading principal components, or the columns if there are at most
    `input_count`. Each is rank-transformed to [0, 1], because the prediction assumes no outliers.
    """
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import scale

    x, explained_variance_ratio = problem.x, 1.0
    if x.shape[1] > input_count:
        pca = PCA(input_count, svd_solver="full")
        x = pca.fit_transform(scale(x) if problem.axis is None else x)
        explained_variance_ratio = float(pca.explained_variance_ratio_.sum())
        x = x[:, pca.explained_variance_ratio_ > _MIN_VARIANCE_FRACTION]
    ranks = scale_to_unit_range(rankdata(x, axis=0), axis=0)
    return ranks[:, np.arange(input_count) % ranks.shape[1]], explained_variance_ratio


def _compute_eigenbasis(circuit: FeatureMap, x: Floats) -> tuple[Floats, Floats]:
    """Return the kernel's eigenfunctions at `x`, with mean square 1, and its eigenvalues.

    The Nyström approximation is exact here, because the landmarks outnumber the kernel's rank.
    """
    landmarks = x[: limits.MAX_STUDY_ROWS]
    eigenvalues, eigenvectors = np.linalg.eigh(compute_exact_fidelities(circuit, landmarks))
    is_nonzero = eigenvalues > _MIN_VARIANCE_FRACTION * len(landmarks)
    features = (
        compute_exact_fidelities(circuit, x, landmarks)
        @ eigenvectors[:, is_nonzero]
        / np.sqrt(eigenvalues[is_nonzero])
    )
    basis, singular_values, _ = np.linalg.svd(features / np.sqrt(len(x)), full_matrices=False)
    return basis * np.sqrt(len(x)), singular_values**2


def _select_ridge(
    features: Floats, y: Floats, training_size: int, repeats: int, rng: np.random.Generator
) -> float:
    """Return the ridge with the lowest median test error at `training_size`.

    The predicted risk cannot be used: the noise estimate is zero if the rows do not outnumber the
    kernel's rank.
    """
    with threadpool_limits(1):
        risks = [
            _measure_test_errors(features, y, training_size, tuple(_CANDIDATE_RIDGES), rng)
            for _ in range(repeats)
        ]
    return float(_CANDIDATE_RIDGES[np.median(risks, axis=0).argmin()])


def _measure_test_errors(
    features: Floats,
    y: Floats,
    training_size: int,
    ridges: tuple[float, ...],
    rng: np.random.Generator,
) -> list[float]:
    """Return the mean squared test error for each of `ridges`, on one random training set."""
    train, test = np.split(rng.permutation(len(y)), [training_size])
    left_vectors, singular_values, right_vectors = np.linalg.svd(
        features[train], full_matrices=False
    )
    weights = (
        right_vectors.T
        @ (
            singular_values
            / (singular_values**2 + training_size * ridge)
            * (left_vectors.T @ y[train])
        )
        for ridge in ridges
    )
    return [float(np.mean((features[test] @ w - y[test]) ** 2)) for w in weights]
