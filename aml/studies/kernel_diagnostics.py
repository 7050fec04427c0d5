"""Assess whether a quantum kernel is worth running on a problem."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from aml.core.arrays import Floats, check_positive
from aml.kernels.quantum import FidelityKernel, ProjectedKernel
from aml.quantum.feature_maps import FeatureMap
from aml.quantum.ionq.prices import estimate_cost
from aml.quantum.states import prepare_states
from aml.studies import Progress, ignore_progress
from aml.studies import kernel_metrics as metrics
from aml.studies.kernel_comparison import KernelComparison, head_to_head
from aml.studies.kernel_metrics import add_shot_noise, compute_required_shots, compute_ridge_floor
from aml.studies.problem import Problem

_CONCENTRATION_PAIR_COUNT = 200  # row pairs; estimates the entries' deviation within about 5%
_QUBIT_GRID_SIZE = 7  # qubit counts at which concentration is measured
_BANDWIDTH_FACTORS = (1, 4, 16)  # of the best bandwidth, to show the onset of concentration
_SENSITIVITY_SAMPLE_ROWS = 10  # each row costs one state preparation for each input
_MEASUREMENT_BASIS_COUNT = 3  # a projected kernel measures each row in X, Y and Z, and no pairs
_INTERVAL_WIDTH_STANDARD_ERRORS = 2 * 1.96  # of a 95% interval


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """`ranking` has a row for each quantum kernel, best first, at its best setting."""

    comparison: KernelComparison
    precision: float
    ranking: pd.DataFrame
    concentration: pd.DataFrame
    spectra: pd.DataFrame
    sensitivity: pd.DataFrame


def diagnose(
    problem: Problem,
    *,
    precision: float = 0.01,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Diagnosis:
    """Score and rank the quantum kernels. `precision` is the target standard error of an entry."""
    check_positive(precision, "precision")
    # Scoring is reported as the first half of the progress, and the metrics as the second.
    comparison = head_to_head(
        problem, seed=seed, progress=lambda completed, total: progress(completed, 2 * total)
    )
    rng, rows, concentration_tables, sensitivity_tables = np.random.default_rng(seed), [], [], []
    grams = {
        name: kernel.gram(inputs) for name, (kernel, inputs) in comparison.best_settings.items()
    }
    for completed_count, (name, (kernel, inputs)) in enumerate(
        comparison.best_settings.items(), len(grams)
    ):
        progress(completed_count, 2 * len(grams))
        if not isinstance(kernel, FidelityKernel | ProjectedKernel):
            continue
        gram, circuit = grams[name], kernel.feature_map
        row = {
            "kernel": name,
            "rbf_correlation": metrics.compute_entry_correlation(gram, grams["rbf"]),
            "alignment": metrics.compute_alignment(gram, problem.targets),
            "effective_dimension": metrics.compute_effective_dimension(gram),
            "entanglement": metrics.compute_meyer_wallach(
                prepare_states(circuit, inputs).compute_bloch_vectors()
            ),
        }
        if isinstance(kernel, ProjectedKernel):
            price = estimate_cost(
                circuit,
                _MEASUREMENT_BASIS_COUNT * len(gram),
                math.ceil(precision**-2),
                state_preparation_only=True,
            )
            rows.append(
                row | {"circuits": price.circuits, "shots": price.shots, "dollars": price.dollars}
            )
            continue
        concentration_tables.append(
            concentration_table := _tabulate_concentration(problem, circuit, rng)
        )
        row["concentration_slope"] = concentration_table["slope"].iloc[0]
        row["expressibility"] = metrics.compute_expressibility(
            metrics.get_off_diagonal(gram), circuit.qubits
        )
        rows.append(row | _compute_shot_budget(circuit, gram, precision, rng))
        sensitivity_tables.append(_tabulate_sensitivity(problem, circuit, inputs))
    spectra = pd.concat(
        pd.DataFrame(
            {
                "kernel": name,
                "rank": np.arange(len(gram)) + 1,
                "eigenvalue": metrics.compute_spectrum(gram) / np.trace(gram),
            }
        )
        for name, gram in grams.items()
    )
    progress(2 * len(grams), 2 * len(grams))
    ranking = _rank_kernels(comparison, pd.DataFrame(rows))
    return Diagnosis(
        comparison,
        precision,
        ranking,
        pd.concat(concentration_tables),
        spectra,
        pd.concat(sensitivity_tables),
    )


def _compute_shot_budget(
    circuit: FeatureMap, gram: Floats, precision: float, rng: np.random.Generator
) -> dict[str, Any]:
    entries = metrics.get_off_diagonal(gram)
    price = estimate_cost(circuit, len(entries), compute_required_shots(entries, precision))
    return {
        "circuits": price.circuits,
        "shots": price.shots,
        "swap_test_shots": compute_required_shots(entries, precision, "swap"),
        "dollars": price.dollars,
        "entry_spread": float(entries.std()),
        "least_noisy_eigenvalue": metrics.compute_spectrum(add_shot_noise(gram, price.shots, rng))[
            -1
        ],
        "ridge_floor": compute_ridge_floor(gram, price.shots),
    }


def _tabulate_concentration(
    problem: Problem, circuit: FeatureMap, rng: np.random.Generator
) -> pd.DataFrame:
    """Tabulate the entries' mean and standard deviation by qubit count, at three bandwidths."""
    row_count = len(problem.x)
    first_indices = rng.integers(row_count, size=_CONCENTRATION_PAIR_COUNT)
    # A nonzero offset ensures that no row is paired with itself.
    second_indices = (
        first_indices + rng.integers(1, row_count, size=_CONCENTRATION_PAIR_COUNT)
    ) % row_count
    rows = []
    min_qubits = min(2, circuit.qubits - 1)  # a slope needs at least two qubit counts
    for qubits in np.unique(
        np.linspace(min_qubits, circuit.qubits, _QUBIT_GRID_SIZE).round().astype(int)
    ):
        resized_circuit = problem.create_feature_map(circuit.name, int(qubits))
        inputs = problem.build_inputs(resized_circuit)
        for bandwidth in circuit.bandwidth * np.array(_BANDWIDTH_FACTORS):
            mean_and_std = metrics.compute_concentration(
                resized_circuit, inputs[first_indices], inputs[second_indices], bandwidth
            )
            rows.append((circuit.name, qubits, bandwidth, *mean_and_std))
    table = pd.DataFrame(rows, columns=["kernel", "qubits", "bandwidth", "mean", "deviation"])
    slopes = {
        bandwidth: metrics.fit_concentration_slope(curve["qubits"], curve["deviation"])
        for bandwidth, curve in table.groupby("bandwidth")
    }
    return table.assign(slope=table["bandwidth"].map(slopes))


def _tabulate_sensitivity(problem: Problem, circuit: FeatureMap, inputs: Floats) -> pd.DataFrame:
    sampled_inputs = inputs[:: max(1, len(inputs) // _SENSITIVITY_SAMPLE_ROWS)]
    if problem.axis is None:  # perturb all the inputs of one column together
        column_masks = np.arange(len(problem.features))[:, None] == problem.get_input_columns(
            circuit
        )
        infidelities = metrics.compute_sensitivity(
            circuit, sampled_inputs, directions=column_masks.astype(float)
        )
        return pd.DataFrame(
            {"kernel": circuit.name, "feature": problem.features, "infidelity": infidelities}
        )
    infidelities = metrics.compute_sensitivity(circuit, sampled_inputs)
    axis_positions = np.interp(
        (np.arange(circuit.inputs) + 0.5) / circuit.inputs,
        np.linspace(0, 1, len(problem.axis)),
        problem.axis,
    )
    return pd.DataFrame(
        {
            "kernel": circuit.name,
            "feature": axis_positions,
            "infidelity": infidelities[circuit.get_bin_order().argsort()],
        }
    )


def _rank_kernels(comparison: KernelComparison, kernel_metrics: pd.DataFrame) -> pd.DataFrame:
    """Sort by score, and by total shots among kernels within one standard error of the best."""
    table = comparison.table.merge(kernel_metrics, on="kernel")
    best_row = table.iloc[0]
    standard_error = (best_row["high"] - best_row["low"]) / _INTERVAL_WIDTH_STANDARD_ERRORS
    is_close = (table["score"] - best_row["score"]).abs() <= standard_error
    total_shots = np.where(is_close, table["circuits"] * table["shots"], np.inf)
    return table.iloc[np.argsort(total_shots, kind="stable")].reset_index(drop=True)
