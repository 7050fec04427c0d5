"""Metrics of a kernel matrix, and of the states that a feature map prepares."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import xlogy

from aml.core.arrays import Floats, check_choice, check_positive
from aml.quantum.feature_maps import FeatureMap
from aml.quantum.states import prepare_states

_MIN_FIDELITY_STD = np.finfo(float).eps  # smaller deviations are rounding error
_HISTOGRAM_BIN_COUNT = 75  # the convention for expressibility, so that values are comparable
_PERTURBATION_STEP = 0.01  # of an input's range; the infidelity is quadratic for steps this small


def get_off_diagonal(gram: Floats) -> Floats:
    return gram[np.triu_indices(len(gram), 1)]


def compute_spectrum(gram: Floats) -> Floats:
    """Return the eigenvalues in descending order."""
    return np.linalg.eigvalsh(gram)[::-1]


def compute_effective_dimension(gram: Floats) -> float:
    """Return (Σξ)² / Σξ² of the eigenvalues ξ: 1 for a constant kernel, and N for the identity."""
    eigenvalues = compute_spectrum(gram).clip(0)
    return float(eigenvalues.sum() ** 2 / (eigenvalues**2).sum())


def center_gram(gram: Floats) -> Floats:
    """Return HKH with H = I − 11ᵀ/N, the kernel of the mean-subtracted features."""
    return gram - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True) + gram.mean()


def compute_alignment(gram: Floats, targets: Floats, *, center: bool = True) -> float:
    """Return ⟨K, yyᵀ⟩ / (‖K‖·‖yyᵀ‖) in the Frobenius norm, for y of one or several columns.

    Without centering, the kernel's mean entry dominates the result.
    """
    columns = np.reshape(targets, (len(gram), -1))
    if center:
        gram, columns = center_gram(gram), columns - columns.mean(axis=0)
    target_gram = columns @ columns.T
    return float(
        (gram * target_gram).sum() / (np.linalg.norm(gram) * np.linalg.norm(target_gram) or 1)
    )


def compute_entry_correlation(first_gram: Floats, second_gram: Floats) -> float:
    """Return the Pearson correlation of the off-diagonal entries; NaN if either set is constant."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.corrcoef(get_off_diagonal(first_gram), get_off_diagonal(second_gram))[0, 1])


def compute_expressibility(
    fidelities: Floats, qubits: int, bin_count: int = _HISTOGRAM_BIN_COUNT
) -> float:
    """Return the KL divergence, in nats, of `fidelities` from those of Haar-random states.

    It is Σ p·ln(p/q) over uniform bins, where p is the observed probability and q is Haar's. The
    Haar probability of a fidelity above F is (1 − F)^(2ⁿ − 1), which underflows outside log space.
    """
    counts, edges = np.histogram(np.clip(fidelities, 0, 1), bin_count, (0, 1))
    with np.errstate(divide="ignore"):
        log_survival = (2.0**qubits - 1) * np.log1p(-edges)
    log_haar = log_survival[:-1] + np.log(-np.expm1(np.diff(log_survival)))
    probabilities = counts / counts.sum()
    return float((xlogy(probabilities, probabilities) - probabilities * log_haar).sum())


def compute_meyer_wallach(bloch_vectors: Floats) -> float:
    """Return Q = 2·(1 − (1/n)·Σ Tr ρⱼ²) = 1 − (1/n)·Σ|rⱼ|², for Bloch vectors r of shape N×n×3.

    This is the mean of the N states' Q. Averaging the states first would give product states Q > 0.
    """
    return float(np.clip(1 - (bloch_vectors**2).sum(axis=-1).mean(), 0, 1))


def compute_sensitivity(
    feature_map: FeatureMap,
    x: Floats,
    step: float = _PERTURBATION_STEP,
    directions: Floats | None = None,
) -> Floats:
    """Return the mean over rows of 1 − |⟨φ(x)|φ(x + step·e)⟩|², for each e in `directions`.

    `directions` defaults to the unit vector of each input.
    """
    directions = np.eye(x.shape[1]) if directions is None else directions
    infidelity_sums = np.zeros(len(directions))
    for row in x:
        perturbed_states = prepare_states(feature_map, row + step * directions)
        infidelity_sums += (
            1 - prepare_states(feature_map, row[None]).compute_gram(perturbed_states)[0]
        )
    return (infidelity_sums / len(x)).clip(0)


def compute_concentration(
    feature_map: FeatureMap, first_inputs: Floats, second_inputs: Floats, bandwidth: float
) -> tuple[float, float]:
    """Return the mean and standard deviation of the fidelity between paired rows."""
    scaled_map = replace(feature_map, bandwidth=bandwidth)
    fidelities = prepare_states(scaled_map, first_inputs).compute_paired_fidelities(
        prepare_states(scaled_map, second_inputs)
    )
    return float(fidelities.mean()), float(fidelities.std(ddof=1))


def fit_concentration_slope(qubits: Floats, deviations: Floats) -> float:
    """Return the slope of log₂(`deviations`) against `qubits`. Haar-random states give −1."""
    return float(np.polyfit(qubits, np.log2(np.maximum(deviations, _MIN_FIDELITY_STD)), 1)[0])


def compute_required_shots(
    fidelity: float | Floats, precision: float, test: str = "inversion"
) -> int:
    """Return S = v/ε², the shots for each entry at the standard error ε = `precision`.

    The single-shot variance v is k(1 − k) in the inversion test and 1 − k² in the swap test,
    averaged over the values k of `fidelity`.
    """
    k = np.asarray(fidelity)
    is_swap = check_choice(test, "test", ("inversion", "swap")) == "swap"
    variance = float(np.mean(1 - k**2 if is_swap else k * (1 - k)))
    shots = variance / check_positive(precision, "precision") ** 2
    return max(1, math.ceil(round(shots, 6)))  # rounding stops float error from adding a shot


def compute_ridge_floor(gram: Floats, shots: int) -> float:
    """Return the shot noise norm 2·√(N·k(1 − k)/S) at the mean entry k; a lower ridge overfits."""
    mean = get_off_diagonal(gram).mean()
    return float(2 * np.sqrt(len(gram) * mean * (1 - mean) / shots))


def add_shot_noise(gram: Floats, shots: int, rng: np.random.Generator) -> Floats:
    upper_triangle = np.triu(rng.binomial(shots, gram.clip(0, 1)) / shots, 1)
    return upper_triangle + upper_triangle.T + np.eye(len(gram))
