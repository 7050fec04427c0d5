"""The report of double descent."""

import pandas as pd

from aml.plots.specifications.chart import Chart, Panel, Series
from aml.reports.report import Report
from aml.reports.studies.descriptions import (
    describe_kernels,
    describe_problem,
    join_names,
    tabulate_column_usage,
)
from aml.studies.confidence_intervals import format_significant
from aml.studies.double_descent import DoubleDescentResult

_MIN_RIDGE_ERROR_RATIO = 1.5  # ridgeless over regularized error; less may be sampling error


def descent_report(descents: list[DoubleDescentResult]) -> Report:
    first = descents[0]
    verdict = [_describe_conclusion(descents), *map(_describe_error_curve, descents)]
    verdict.append(
        "Tested errors are medians, with quartiles, over random training sets. The predicted ones"
        " assume that no row is unusual, and can be far too low near the peak, or with few rows."
    )
    if first.problem is not None:
        verdict += describe_problem(first.problem)
        if first.problem.x.shape[1] > first.feature_map.inputs:
            verdict.append(
                f"The circuits take the first {first.feature_map.inputs} principal components of"
                f" all the features, which hold {first.explained_variance_ratio:.0%} of their"
                " variance."
            )
    verdict.append(describe_kernels(descent.feature_map.name for descent in descents))
    title = f"Double descent on {first.title}"
    curves = pd.concat(
        descent.curves.assign(feature_map=descent.feature_map.name) for descent in descents
    )
    return Report(
        title,
        verdict,
        {"descent": curves} | tabulate_column_usage(first.problem),
        {"descent": Chart(title, [*map(_build_pane, descents)])},
    )


def _describe_conclusion(descents: list[DoubleDescentResult]) -> str:
    problem, maps_by_regime = descents[0].problem, dict[tuple[int, str], list[str]]()
    for descent in descents:
        maps_by_regime.setdefault((descent.training_size, _describe_regime(descent)), []).append(
            descent.feature_map.name
        )
    clauses = [f"{regime} for {join_names(names)}" for (_, regime), names in maps_by_regime.items()]
    sizes = [f"{size:,}" for size, _ in maps_by_regime]
    if len(set(sizes)) == 1:
        statement = f"a training size of {sizes[0]} is {', and '.join(clauses)}"
    else:
        statement = ", and ".join(
            f"a training size of {size} is {clause}"
            for size, clause in zip(sizes, clauses, strict=True)
        )
    error_ratio = max(
        ridgeless_error / regularized_error
        for ridgeless_error, regularized_error in map(_get_errors_at_training_size, descents)
    )
    advice = ", but a ridge still lowers the error" if error_ratio > _MIN_RIDGE_ERROR_RATIO else ""
    if error_ratio > 1 and any(descent.is_near_peak for descent in descents):
        advice = ", so use a ridge"
    return (
        f"In predicting {problem.target if problem else 'a simulated target'}, {statement}{advice}."
    )


def _describe_regime(descent: DoubleDescentResult) -> str:
    if descent.peak_size is None:
        return "not near any peak of error that the tests show"
    if descent.training_size < descent.peak_size and not descent.is_near_peak:
        return "below the peak of error"
    if descent.is_still_rising:
        is_tested = descent.training_size <= descent.peak_size
        return (
            "where the error is rising" if is_tested else "too large to test, past a rising error"
        )
    return "near the peak of error" if descent.is_near_peak else "past the peak of error"


def _get_errors_at_training_size(descent: DoubleDescentResult) -> list[float]:
    """Return the ridgeless and regularized errors: measured if available, or else predicted."""
    rows = descent.curves[descent.curves["size"] == descent.training_size]
    return rows["median"].fillna(rows["predicted"]).tolist()


def _describe_error_curve(descent: DoubleDescentResult) -> str:
    max_tested_size = descent.ridgeless_errors.index[-1]
    if descent.peak_size is None:
        curve_description = f"has no peak up to {max_tested_size} training rows"
    elif descent.is_still_rising:
        curve_description = (
            f"is still rising at {max_tested_size} training rows, the most that could be tested"
        )
    else:
        curve_description = (
            f"peaks at {descent.peak_size} training rows (the kernel's rank is {descent.rank})"
        )
    is_tested = descent.training_size in descent.ridgeless_errors.index
    ridgeless_error, regularized_error = map(
        format_significant, _get_errors_at_training_size(descent)
    )
    return (
        f"With almost no ridge, the tested error of {descent.feature_map.name}"
        f" {curve_description}. At {descent.training_size:,} rows the"
        f" {'tested' if is_tested else 'predicted'} mean squared error is {ridgeless_error}, and"
        f" {regularized_error} with a ridge of {descent.ridge:.1g} times the training size."
    )


def _build_pane(descent: DoubleDescentResult) -> Panel:
    series = []
    for ridge, rows in descent.curves.groupby("ridge"):
        label, color_index = (
            ("with a ridge", 0) if ridge == descent.ridge else ("almost no ridge", 1)
        )
        measured_rows = rows.dropna()
        sizes, median, low, high = (measured_rows[name] for name in ("size", "median", "q1", "q3"))
        series += [
            Series(f"Predicted, {label}", rows["size"], rows["predicted"], colour=color_index),
            Series(f"Tested, {label}", sizes, median, low, high, color_index, "dots"),
        ]
    curve_description = (
        "still rising" if descent.is_still_rising else f"tested peak at {descent.peak_size}"
    )
    title = f"{descent.feature_map.name}, {descent.feature_map.qubits} qubits"
    return Panel(
        f"{title}: {'no peak' if descent.peak_size is None else curve_description}",
        f"Training rows (the line is at your {descent.training_size:,})",
        "Mean squared test error",
        series,
        log="xy",
        vertical_line=descent.training_size,
    )
