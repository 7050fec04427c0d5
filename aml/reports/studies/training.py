"""The report of a trained encoding."""

import numpy as np
import pandas as pd

from aml.plots.specifications.chart import Chart, Panel, Series
from aml.reports.report import Report
from aml.reports.studies.descriptions import (
    describe_kernels,
    describe_problem,
    describe_relation,
    join_names,
    tabulate_column_usage,
)
from aml.studies.confidence_intervals import Interval, format_significant
from aml.studies.problem import Problem
from aml.studies.trained_encoding import Encoding
from aml.studies.training import TRAINED_SUFFIX


def training_report(
    problem: Problem, encoding: Encoding, evaluation: pd.DataFrame | None
) -> Report:
    series = _build_weight_series(problem, encoding)
    top_feature = series.x[np.argmax(series.y)]
    if problem.axis is not None:
        top_feature = f"the pattern near {format_significant(top_feature)} in {problem.axis_title}"
    verdict = [
        f"To predict {problem.target}, training gives the most weight to {top_feature}.",
        f"The peters circuit was trained on {encoding.trained_on}. Its bandwidth is"
        f" {format_significant(encoding.bandwidth)}, and the weights run from"
        f" {series.y.min():.2f} to {series.y.max():.2f}, where 1 is untrained.",
    ]
    tables = {"weights": pd.DataFrame({"feature": series.x, "weight": series.y})}
    pane = Panel("", problem.axis_title, "Weight", [series], horizontal_line=1)
    charts = {"weights": Chart(f"The peters circuit, trained on {encoding.trained_on}", [pane])}
    if evaluation is None:
        verdict.append("Whether that predicts new rows any better was not tested.")
    else:
        verdict = [*_describe_evaluation(problem, evaluation), *verdict]
        tables["evaluation"] = evaluation
        charts["evaluation"] = _build_evaluation_chart(problem, evaluation)
    if encoding.is_for_a_table:
        verdict.append("These weights are for this table's columns, so a campaign cannot use them.")
    kernels = ["peters"] if evaluation is None else ["quantum", "rbf", "cosine"]
    return Report(
        f"A trained encoding for {problem.title}",
        [*verdict, *describe_problem(problem), describe_kernels(kernels)],
        tables | tabulate_column_usage(problem),
        charts,
        files={"encoding.json": encoding.to_json()},
    )


def _build_weight_series(problem: Problem, encoding: Encoding) -> Series:
    weights = np.array(encoding.weights)
    circuit = problem.create_feature_map("peters")
    if problem.axis is not None:
        return Series("", problem.axis, weights[circuit.get_bin_order().argsort()])
    columns, first_inputs = np.unique(problem.get_input_columns(circuit), return_index=True)
    return Series("", problem.features, weights[first_inputs[columns >= 0]], style="dots")


def _describe_evaluation(problem: Problem, evaluation: pd.DataFrame) -> list[str]:
    lines = [_describe_conclusion(problem.target, evaluation)]
    for _, row in evaluation[evaluation["kernel"].str.endswith(TRAINED_SUFFIX)].iterrows():
        difference = Interval(
            row["minus_cosine"], row["minus_cosine_low"], row["minus_cosine_high"]
        )
        lines.append(
            f"With {row['size']} training rows, the trained"
            f" {row['kernel'].removesuffix(TRAINED_SUFFIX)} kernel has held-out accuracy"
            f" {row['accuracy']:.3f}, {describe_relation(difference)} cosine (paired difference"
            f" {difference:+})."
        )
    return lines


def _describe_conclusion(target: str, evaluation: pd.DataFrame) -> str:
    """Compare with cosine. A gain is no quantum advantage if the trained RBF has it too."""
    better_rows = evaluation[evaluation["minus_cosine_low"] > 0]
    quantum_sizes, rbf_sizes = (
        set(better_rows["size"][better_rows["kernel"] == name + TRAINED_SUFFIX])
        for name in ("quantum", "rbf")
    )
    if not quantum_sizes:
        return (
            "The trained quantum kernel does not beat the classical cosine kernel at predicting"
            f" {target}."
        )
    ending = (
        ", but so does a classical RBF with the same training."
        if quantum_sizes <= rbf_sizes
        else "."
    )
    return (
        f"With {join_names(map(str, sorted(quantum_sizes)))} training rows, the trained quantum"
        f" kernel predicts {target} better than the classical cosine kernel{ending}"
    )


def _build_evaluation_chart(problem: Problem, evaluation: pd.DataFrame) -> Chart:
    panes = []
    for size, rows in evaluation[evaluation["kernel"] != "cosine"].groupby("size"):
        difference, low, high = (rows[f"minus_cosine{suffix}"] for suffix in ("", "_low", "_high"))
        series = Series("", rows["kernel"], difference, low, high, style="dots")
        panes.append(
            Panel(
                f"{size} training rows", "", "Accuracy minus cosine's", [series], horizontal_line=0
            )
        )
    return Chart(f"{problem.title}: held-out accuracy, with paired 95% intervals", panes)
