"""The report of a comparison of campaigns."""

import numpy as np
import pandas as pd

from aml.core.registry import format_backend_name
from aml.plots.specifications.chart import Chart, Panel, Series
from aml.reports.report import Report
from aml.reports.studies.descriptions import (
    CLASSICAL_KERNEL_DESCRIPTIONS,
    QUANTUM_KERNEL_DESCRIPTIONS,
    describe_kernels,
)
from aml.studies.campaign_comparison import Comparison
from aml.studies.confidence_intervals import (
    DIFFERENCE_RANGE,
    PROPORTION_RANGE,
    Interval,
    compute_mean_interval,
    format_significant,
)

_BOUND_COLUMNS = {"fmi": ("low", "high"), "ari": ("ari_low", "ari_high")}  # columns of the curves
_SCORE_AXIS_MARGIN = 0.05  # below the lowest mean score
_Configuration = tuple[str, str, str]  # method, kernel, acquisition


def comparison_report(comparison: Comparison) -> Report:
    curves, runs = comparison.curves, comparison.runs
    kernels = list(dict.fromkeys(curves["kernel"]))
    groups = curves.groupby(["method", "acquisition"], sort=False)
    panes = [
        Panel(
            "Published loop"
            if method == "published"
            else f"Default method, {acquisition} acquisition",
            "Sites measured",
            f"{score.upper()} of the whole map",
            [
                Series(
                    name,
                    curve["measured"],
                    curve[score],
                    curve[low],
                    curve[high],
                    kernels.index(name),
                )
                for name, curve in rows.groupby("kernel", sort=False)
            ],
            y_range=(curves[score].min() - _SCORE_AXIS_MARGIN, 1.01),
        )
        for score, (low, high) in _BOUND_COLUMNS.items()
        for (method, acquisition), rows in groups
    ]
    seed_count = runs["seed"].nunique()
    seed_description = (
        f"mean of {seed_count} seeds, with 95% intervals" if seed_count > 1 else "one seed"
    )
    title = (
        f"Maps of {comparison.title}, scored against {comparison.scored_against}:"
        f" {seed_description}"
    )
    chart = Chart(title, panes, max(2, len(groups)))
    return Report(
        title, _build_verdict(comparison), {"curves": curves, "runs": runs}, {"curves": chart}
    )


def _build_verdict(comparison: Comparison) -> list[str]:
    runs = comparison.runs
    configuration_columns = ["method", "kernel", "acquisition"]
    final_site_count = runs["measured"].max()
    final_scores = runs[runs["measured"] == final_site_count].pivot(
        index="seed", columns=configuration_columns
    )
    fmi, ari = final_scores["fmi"], final_scores["ari"]
    best, *others = fmi.mean().sort_values(ascending=False, kind="stable").index
    differences = {other: _compute_paired_difference(fmi, best, other) for other in others}
    conclusion = _describe_best_configuration(best, differences, fmi[best].mean())
    verdict = [
        f"At {final_site_count} sites of {comparison.title}, {conclusion}.",
        f"Against {comparison.scored_against}, {_format_configuration(best)} has a"
        " Fowlkes-Mallows index (FMI) of"
        f" {compute_mean_interval(fmi[best].to_numpy(), PROPORTION_RANGE)} and an adjusted Rand"
        " index (ARI) of"
        f" {compute_mean_interval(ari[best].to_numpy(), DIFFERENCE_RANGE)}. Both are 1 for a"
        " perfect map.",
    ]
    for other, difference in differences.items():
        relation = "is lower" if difference.low > 0 else "cannot be told from it"
        verdict.append(
            f"The {_format_configuration(other).removeprefix('the ')} {relation}: the gap in FMI,"
            f" paired by seed, is {difference}. In ARI it is"
            f" {_compute_paired_difference(ari, best, other)}."
        )
    if comparison.phase_count is None and "published" in set(runs["method"]):
        verdict.append(
            "As published, that loop is told the number of phases. None was given, so the default"
            " method counted them for it."
        )
    kernels = [
        name
        for name in QUANTUM_KERNEL_DESCRIPTIONS | CLASSICAL_KERNEL_DESCRIPTIONS
        if format_backend_name(name) in set(runs["kernel"])
    ]
    return [*verdict, describe_kernels(kernels, "patterns")]


def _describe_best_configuration(
    best: _Configuration, differences: dict[_Configuration, Interval], score: float
) -> str:
    """Name `best` only if its paired difference from every other configuration is significant."""
    tied = [other for other, difference in differences.items() if not difference.low > 0]
    if not differences:
        fmi = format_significant(score, 2)
        return f"{_format_configuration(best)} gives a map with an FMI of {fmi}"
    if not tied:
        return f"{_format_configuration(best)} gives the best map"
    if np.isnan(differences[tied[0]].low):
        return "one seed cannot show which gives the best map"
    if len(tied) == len(differences):
        subject = (
            "neither choice"
            if len(differences) == 1
            else f"none of the {len(differences) + 1} choices"
        )
        return f"{subject} clearly gives the best map"
    tied_description = _format_configuration(tied[0]) if len(tied) == 1 else f"{len(tied)} others"
    return (
        f"{_format_configuration(best)} scores highest, but cannot be told from {tied_description}"
    )


def _compute_paired_difference(
    scores: pd.DataFrame, best: _Configuration, other: _Configuration
) -> Interval:
    return compute_mean_interval((scores[best] - scores[other]).to_numpy(), DIFFERENCE_RANGE)


def _format_configuration(configuration: _Configuration) -> str:
    method, kernel, acquisition = configuration
    qualifier = (
        "in the published loop" if method == "published" else f"with {acquisition} acquisition"
    )
    return f"the {kernel} kernel {qualifier}"
