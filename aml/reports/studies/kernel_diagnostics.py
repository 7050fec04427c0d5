"""The report of a diagnosis."""

from typing import Any

import pandas as pd

from aml.plots.specifications.chart import Chart, Panel, Series
from aml.quantum.ionq.prices import PRICE_LIST
from aml.reports.report import Report
from aml.reports.studies.descriptions import tabulate_column_usage
from aml.reports.studies.kernel_comparison import (
    build_closing_lines,
    build_score_chart,
    describe_baselines,
    describe_quantum_advantage,
    describe_rbf_difference,
    is_better_than_rbf,
)
from aml.studies.kernel_diagnostics import Diagnosis

_RBF_EQUIVALENT_CORRELATION = 0.95  # the RBF then explains 90% of the entries' variance
_ENTANGLEMENT_TOLERANCE = 1e-9  # rounding error of a product state's Meyer-Wallach measure
_CONCENTRATION_SLOPE_THRESHOLD = -0.3  # log₂ per qubit; 10 more qubits need 64 times the shots
_MIN_SPREAD_STANDARD_ERRORS = 3  # a smaller spread of entries is dominated by shot noise
_MIN_EIGENVALUE_FRACTION = 1e-8  # of the trace; smaller values are below every candidate ridge


def diagnosis_report(diagnosis: Diagnosis) -> Report:
    comparison, problem = diagnosis.comparison, diagnosis.comparison.problem
    color_indices = {name: index for index, name in enumerate(comparison.best_settings)}
    by_kernel = diagnosis.concentration.groupby("kernel", sort=False)
    concentration_panes = [_build_concentration_pane(name, rows) for name, rows in by_kernel]
    spectrum_series = [
        Series(
            name,
            group["rank"],
            group["eigenvalue"].clip(_MIN_EIGENVALUE_FRACTION / 10),
            colour=color_indices[name],
        )
        for name, group in diagnosis.spectra.groupby("kernel", sort=False)
    ]
    sensitivity_series = [
        Series(
            name,
            group["feature"],
            group["infidelity"] / (group["infidelity"].max() or 1),
            colour=color_indices[name],
            style="dots" if problem.axis is None else "line",
        )
        for name, group in diagnosis.sensitivity.groupby("kernel", sort=False)
    ]
    return Report(
        f"Is a quantum kernel worth running on {problem.title}?",
        _build_verdict(diagnosis),
        {
            "ranking": diagnosis.ranking,
            "scores": comparison.table,
            "concentration": diagnosis.concentration,
            "spectra": diagnosis.spectra,
            "sensitivity": diagnosis.sensitivity,
        }
        | tabulate_column_usage(problem),
        {
            "scores": build_score_chart(comparison),
            "concentration": Chart(
                f"{problem.title}: do the quantum kernels' entries grow alike as qubits are added?"
                " A slope of −1 halves their spread with each qubit",
                concentration_panes,
            ),
            "structure": Chart(
                f"{problem.title}: each kernel at its best setting",
                [
                    Panel(
                        "Spectrum",
                        "Rank of the eigenvalue",
                        "Share of the trace",
                        spectrum_series,
                        log="xy",
                        y_range=(_MIN_EIGENVALUE_FRACTION, 1),
                    ),
                    Panel(
                        "Sensitivity to each input",
                        problem.axis_title,
                        "Infidelity, relative to the largest",
                        sensitivity_series,
                        y_range=(0, 1.05),
                    ),
                ],
            ),
        },
    )


def _build_concentration_pane(name: str, rows: pd.DataFrame) -> Panel:
    series, slopes = [], []
    for index, (bandwidth, curve) in enumerate(rows.groupby("bandwidth")):
        label = f"{bandwidth / rows['bandwidth'].min():g} × the best bandwidth"
        series.append(Series(label, curve["qubits"], curve["deviation"], colour=index))
        slopes.append(f"{curve['slope'].iloc[0]:+.2f}")
    return Panel(
        f"{name}: slopes {', '.join(slopes)}",
        "Qubits",
        "Standard deviation of entries",
        series,
        log="y",
    )


def _build_verdict(diagnosis: Diagnosis) -> list[str]:
    comparison, ranking = diagnosis.comparison, diagnosis.ranking
    linear = comparison.table.set_index("kernel", drop=False).loc["linear"]
    lines = [
        describe_quantum_advantage(comparison),
        describe_baselines(comparison),
        describe_rbf_difference(comparison, linear),
    ]
    score_deficits = (ranking["score"] - comparison.table["score"].iloc[0]).abs()
    if not score_deficits.is_monotonic_increasing:
        lines.append(
            "Quantum kernels within a standard error of the best one are ranked by their shots in"
            " all, the fewest first."
        )
    lines += [
        f"Rank {rank}: {describe_rbf_difference(comparison, row)}"
        f" {_explain_kernel_score(diagnosis, row)}"
        for rank, (_, row) in enumerate(ranking.iterrows(), 1)
    ]
    lines.append(
        f"Shots are for a standard error of {diagnosis.precision:g} an entry, and costs are"
        f" {PRICE_LIST}, which have a minimum charge for each circuit. The scores are noiseless,"
        " and were computed on this computer: at these sizes, a quantum kernel needs no hardware."
    )
    return lines + build_closing_lines(comparison)


def _explain_kernel_score(diagnosis: Diagnosis, row: Any) -> str:
    reasons = []
    if pd.notna(correlation := row["rbf_correlation"]):
        is_rbf_equivalent = correlation >= _RBF_EQUIVALENT_CORRELATION and not is_better_than_rbf(
            diagnosis.comparison, row
        )
        ending = ", so it is a classical kernel in disguise." if is_rbf_equivalent else "."
        reasons.append(f"Its entries correlate at {correlation:.2f} with the RBF's{ending}")
    if row["entanglement"] < _ENTANGLEMENT_TOLERANCE:
        reasons.append("It has no entanglement.")
    if row["concentration_slope"] < _CONCENTRATION_SLOPE_THRESHOLD:
        reasons.append(
            "It concentrates: each added qubit takes"
            f" {1 - 2 ** row['concentration_slope']:.0%} off the spread of its entries."
        )
    if row["entry_spread"] < _MIN_SPREAD_STANDARD_ERRORS * diagnosis.precision:
        reasons.append("Its entries differ by little more than the shot noise.")
    reasons.append(
        f"Hardware would need {row['circuits']:,} circuits of {row['shots']:,} shots:"
        f" ${row['dollars']:,.0f}."
    )
    return " ".join(reasons)
