"""The report of a kernel comparison."""

from typing import Any

import numpy as np
import pandas as pd

from aml.kernels.quantum import FidelityKernel, ProjectedKernel
from aml.plots.specifications.chart import Chart, Panel, Series
from aml.reports.report import Report
from aml.reports.studies.descriptions import (
    BETTER_RELATION,
    describe_kernels,
    describe_problem,
    describe_relation,
    join_names,
    tabulate_column_usage,
)
from aml.studies.confidence_intervals import Interval, format_significant
from aml.studies.kernel_comparison import KernelComparison

_COLOR_INDICES = {"Quantum": 0, "Classical": 1}
_METRIC_TITLES = {"RMSE": "root mean square error (RMSE)", "accuracy": "accuracy"}


def contest_report(contest: KernelComparison) -> Report:
    problem = contest.problem
    if not contest.is_predictable:
        conclusion = f"No kernel predicts {problem.target} clearly better than a blind guess."
    elif better_kernels := _list_kernels_better_than_rbf(contest):
        names = join_names(better_kernels)
        conclusion = f"{names} predicted {problem.target} better than a tuned classical RBF."
    else:
        conclusion = (
            f"No kernel predicts {problem.target} clearly better than a tuned classical RBF."
        )
    other_rows = [row for _, row in contest.table.iterrows() if row["kernel"] != "rbf"]
    return Report(
        f"Kernel ridge regression on {problem.title}",
        [
            conclusion,
            *(describe_rbf_difference(contest, row) for row in other_rows),
            describe_baselines(contest),
            *build_closing_lines(contest),
        ],
        {"scores": contest.table, "predictions": _tabulate_predictions(contest)}
        | tabulate_column_usage(problem),
        {"scores": build_score_chart(contest)},
    )


def describe_quantum_advantage(comparison: KernelComparison) -> str:
    """State in one sentence whether a quantum kernel is worth running."""
    table, target = comparison.table, comparison.problem.target
    if not comparison.is_predictable:
        return f"No: no kernel, quantum or classical, clearly beats a blind guess at {target}."
    if not (
        better_kernels := [
            name
            for name in _list_kernels_better_than_rbf(comparison)
            if _is_quantum(comparison, name)
        ]
    ):
        return f"No: no quantum kernel beats a tuned classical RBF at predicting {target}."
    if not _is_quantum(comparison, best_kernel := table["kernel"].iloc[0]):
        return (
            f"No: the classical {best_kernel} kernel predicts {target} as well as any quantum one."
        )
    return (
        f"Perhaps: {join_names(better_kernels)} predicted {target} better than a tuned classical"
        " RBF, which needs confirming on new data, since several kernels were tried."
    )


def is_better_than_rbf(comparison: KernelComparison, row: Any) -> bool:
    return _describe_rbf_relation(comparison, row) == BETTER_RELATION


def describe_rbf_difference(comparison: KernelComparison, row: Any) -> str:
    kind = "quantum" if _is_quantum(comparison, row["kernel"]) else "classical"
    return (
        f"{row['kernel']} ({kind}) has {comparison.metric} {format_significant(row['score'])},"
        f" {_describe_rbf_relation(comparison, row)} rbf (difference {_get_rbf_difference(row):+})."
    )


def describe_baselines(comparison: KernelComparison) -> str:
    problem, test_row_count = comparison.problem, len(comparison.test_indices)
    rbf = comparison.table.set_index("kernel").loc["rbf"]
    test_description = f"{test_row_count} held-out rows"
    if test_row_count < len(problem.x):
        test_description = f"the last {test_row_count} of the {len(problem.x)} rows that were used"
    return (
        f"A tuned classical RBF has {_METRIC_TITLES[comparison.metric]}"
        f" {Interval(rbf['score'], rbf['low'], rbf['high'])} on {test_description}. A blind guess,"
        f" of the {'commonest class' if problem.has_classes else 'mean'}, has"
        f" {format_significant(comparison.baseline_score)}. Brackets hold 95% intervals."
    )


def build_closing_lines(comparison: KernelComparison) -> list[str]:
    return [
        *(f"{name} was not tried. {reason}" for name, reason in comparison.skipped_kernels.items()),
        *describe_problem(comparison.problem),
        *filter(None, [describe_kernels([*comparison.best_settings, *comparison.skipped_kernels])]),
    ]


def build_score_chart(comparison: KernelComparison) -> Chart:
    table, metric = comparison.table, comparison.metric
    kinds = [
        "Quantum" if _is_quantum(comparison, name) else "Classical" for name in table["kernel"]
    ]

    def build_dot_series(value: str, low: str, high: str) -> list[Series]:
        return [
            Series(
                kind,
                group["kernel"],
                group[value],
                group[low],
                group[high],
                _COLOR_INDICES[kind],
                "dots",
            )
            for kind, group in table.groupby(np.array(kinds), sort=False)
        ]

    direction = "higher" if comparison.problem.has_classes else "lower"
    difference_series = build_dot_series("minus_rbf", "minus_rbf_low", "minus_rbf_high")
    return Chart(
        f"{comparison.problem.title}: held-out {metric}, with 95% bootstrap intervals",
        [
            Panel(
                f"Score ({direction} is better)",
                "",
                metric,
                build_dot_series("score", "low", "high"),
            ),
            Panel(
                "Paired difference from rbf",
                "",
                f"{metric} minus rbf's",
                difference_series,
                horizontal_line=0,
            ),
        ],
    )


def _is_quantum(comparison: KernelComparison, name: str) -> bool:
    return isinstance(comparison.best_settings[name].kernel, FidelityKernel | ProjectedKernel)


def _get_rbf_difference(row: Any) -> Interval:
    return Interval(row["minus_rbf"], row["minus_rbf_low"], row["minus_rbf_high"])


def _describe_rbf_relation(comparison: KernelComparison, row: Any) -> str:
    return describe_relation(
        _get_rbf_difference(row), higher_is_better=comparison.problem.has_classes
    )


def _list_kernels_better_than_rbf(comparison: KernelComparison) -> list[str]:
    return [
        row["kernel"]
        for _, row in comparison.table.iterrows()
        if is_better_than_rbf(comparison, row)
    ]


def _tabulate_predictions(comparison: KernelComparison) -> pd.DataFrame:
    problem, classes = comparison.problem, np.unique(comparison.problem.y)
    predictions = {
        name: classes[values.argmax(axis=1)] if problem.has_classes else values[:, 0]
        for name, values in comparison.predictions.items()
    }
    rows = problem.rows.iloc[comparison.test_indices]
    return rows.assign(target=problem.y[comparison.test_indices], **predictions).sort_values("row")
