"""The report of a few-shot study."""

from functools import partial

import numpy as np
import pandas as pd

from aml.core.library import Sites
from aml.core.registry import format_backend_name
from aml.plots.maps import plot_labels
from aml.plots.matplotlib_renderer.charts import draw_matrices
from aml.plots.specifications.chart import Chart, Panel, Series
from aml.reports.maps import build_site_table
from aml.reports.report import Report
from aml.reports.studies.descriptions import describe_kernels, describe_relation, join_names
from aml.studies.confidence_intervals import Interval
from aml.studies.few_shot import FewShotStudy
from aml.studies.few_shot_tables import TUNED_SUFFIX

_SIZE_AXIS_TITLE = "Training patterns"
_TASK_TITLES = {"expert": "the library's labels", "engineered": "engineered labels"}
_CLASSICAL_KERNELS = ("rbf", "cosine")
_CONTROL_KERNELS = ("rbf+ridge", "cosine+ridge", "identity")
_RATIO_AXIS_MARGIN = 0.15  # beyond the bands, and beyond a ratio of 1
_MAX_PLOTTED_RATIO = 3  # with few correct predictions, Katz's upper bound diverges
_KERNEL_TITLES = {
    "quantum-aria": "quantum-aria (emulated)",
    "ionq-record": "ionq-record (cloud simulator)",
}


def _format_kernel_title(kernel: str) -> str:
    base = kernel.removesuffix(TUNED_SUFFIX)
    return _KERNEL_TITLES.get(base, format_backend_name(base)) + kernel[len(base) :]


def few_shot_report(study: FewShotStudy) -> Report:
    library, binary_labels = study.library, (study.engineered > 0).astype(int)
    title = f"Few-shot study of {len(study.sites)} patterns of {library.title}"
    color_order = [*study.matrices, *_CONTROL_KERNELS]
    charts = {
        "ratios": _build_ratio_chart(study.ratios, ["rbf", "cosine"], color_order),
        "accuracy": _build_accuracy_chart(
            study.accuracy, list(study.matrices), color_order, f"{title}: accuracy"
        ),
    }
    if "identity" in set(study.accuracy["kernel"]):
        tuned_kernels, control_kernels = (
            [name + TUNED_SUFFIX for name in study.matrices],
            [study.reference, *_CONTROL_KERNELS],
        )
        charts["accuracy_tuned"] = _build_accuracy_chart(
            study.accuracy, tuned_kernels, color_order, "Every kernel tuned, with 12 settings each"
        )
        charts["ratios_tuned"] = _build_ratio_chart(
            study.ratios, ["rbf" + TUNED_SUFFIX, "cosine" + TUNED_SUFFIX], color_order
        )
        charts["accuracy_controls"] = _build_accuracy_chart(
            study.accuracy,
            control_kernels,
            color_order,
            "Controls: the noise's ridge, and the identity",
        )
        charts["ratios_controls"] = _build_ratio_chart(
            study.ratios, ["rbf+ridge", "cosine+ridge"], color_order
        )
    engineered = build_site_table(library.sites, study.sites.tolist()).assign(
        continuous=study.engineered, binary=binary_labels
    )
    sites = Sites(library.compositions[study.sites], library.elements)
    return Report(
        title,
        _build_verdict(study),
        {
            "complexity": study.complexity,
            "accuracy": study.accuracy.query("size > 0"),
            "ratios": study.ratios.query("size > 0"),
            "ratios_pooled": study.ratios.query("size == 0").drop(columns="size"),
            "engineered_labels": engineered,
        },
        charts,
        {
            "kernel_matrices": partial(
                draw_matrices,
                {_format_kernel_title(name): gram for name, gram in study.matrices.items()},
                f"Kernel matrices of {library.title}: all quantum but rbf and cosine",
            ),
            "engineered_labels": partial(
                plot_labels,
                sites,
                binary_labels,
                f"Labels engineered to favour {_format_kernel_title(study.reference)} over cosine",
            ),
        },
    )


def _build_accuracy_chart(
    table: pd.DataFrame, kernels: list[str], color_order: list[str], title: str
) -> Chart:
    panes = []
    for labels, rows in table[(table["size"] > 0) & table["kernel"].isin(kernels)].groupby(
        "labels", sort=False
    ):
        series = [
            Series(
                _format_kernel_title(name),
                curve["size"],
                curve["accuracy"],
                curve["low"],
                curve["high"],
                color_order.index(name.removesuffix(TUNED_SUFFIX)),
            )
            for name, curve in rows.groupby("kernel", sort=False)
        ]
        panes.append(
            Panel(
                _TASK_TITLES[labels].capitalize(),
                _SIZE_AXIS_TITLE,
                "Accuracy",
                series,
                y_range=(0, 1.02),
            )
        )
    return Chart(title, panes)


def _build_ratio_chart(table: pd.DataFrame, classical: list[str], color_order: list[str]) -> Chart:
    panes = []
    plotted_rows = table[(table["size"] > 0) & table["against"].isin(classical)]
    # A finite value outside the axis range lets the band be drawn.
    plotted_rows = plotted_rows.replace(np.inf, 10 * _MAX_PLOTTED_RATIO)
    for (labels, against), rows in plotted_rows.groupby(["labels", "against"], sort=False):
        series = []
        for name, curve in rows.groupby("kernel", sort=False):
            color_index = color_order.index(name.removesuffix(TUNED_SUFFIX))
            series.append(
                Series(
                    _format_kernel_title(name),
                    curve["size"],
                    curve["ratio"],
                    curve["katz_low"],
                    curve["katz_high"],
                    color_index,
                )
            )
            series += [
                Series("", curve["size"], curve[bound], colour=color_index, style="dotted")
                for bound in ("paired_low", "paired_high")
            ]
        low, high = rows["katz_low"].min(), min(rows["katz_high"].max(), _MAX_PLOTTED_RATIO)
        y_range = (min(low, 1) - _RATIO_AXIS_MARGIN, max(high, 1) + _RATIO_AXIS_MARGIN)
        panes.append(
            Panel(
                f"Quantum ÷ {against}, on {_TASK_TITLES[labels]}",
                _SIZE_AXIS_TITLE,
                "Accuracy ratio",
                series,
                horizontal_line=1,
                y_range=y_range,
            )
        )
    return Chart(
        f"Accuracy ratios against {join_names(classical)}, with 95% Katz bands (shaded) and paired"
        " intervals (dotted)",
        panes,
    )


def _build_verdict(study: FewShotStudy) -> list[str]:
    pooled = study.ratios.query("size == 0").set_index(["labels", "kernel", "against"])
    table, reference = study.complexity.set_index("kernel"), study.reference

    def describe_ratio(labels: str, quantum: str, classical: str) -> str:
        row = pooled.loc[labels, quantum, classical]
        ratio = Interval(row["ratio"], row["paired_low"], row["paired_high"])
        return (
            f"{describe_relation(ratio, 1)} {classical} (accuracy ratio {ratio.format_against(1)})"
        )

    def describe_classical_ratios(labels: str, quantum: str, suffix: str = "") -> str:
        return f"{_format_kernel_title(quantum)} is " + " and ".join(
            describe_ratio(labels, quantum, name + suffix) for name in _CLASSICAL_KERNELS
        )

    expert_ratios = pooled.loc["expert"].reset_index()
    untuned_ratios = expert_ratios[expert_ratios["against"].isin(_CLASSICAL_KERNELS)]
    better_kernels = [
        name for name, rows in untuned_ratios.groupby("kernel") if (rows["paired_low"] > 1).all()
    ]
    complexities, geometric_differences = table["model_complexity"], table[f"g_to_{reference}"]
    target = f"the phase labels of {study.library.name}"
    lines = [
        f"Yes: {join_names(map(_format_kernel_title, better_kernels))} learned {target} from few"
        " patterns better than both classical kernels."
        if better_kernels
        else f"No: no quantum kernel learned {target} from few patterns better than both classical"
        " kernels.",
        *(
            f"{describe_classical_ratios('expert', name)}."
            for name in untuned_ratios["kernel"].unique()
        ),
        "The ratios pool all training sizes, and brackets hold paired 95% intervals.",
        (
            f"The geometric difference g of {reference} is {geometric_differences['rbf']:.1f} from"
            f" rbf and {geometric_differences['cosine']:.1f} from cosine. Near √N ="
            f" {np.sqrt(len(study.sites)):.1f} or above, there is room for some labels to"
            " favour it."
        ),
        (
            f"The model complexity s, which is lower for an easier task, is"
            f" {complexities[reference]:.1f} for {reference}, {complexities['quantum-exact']:.1f}"
            f" without noise, {complexities['rbf']:.1f} for rbf and"
            f" {complexities['cosine']:.1f} for cosine."
        ),
    ]
    if "engineered" in pooled.index:
        lines.append(
            f"On labels engineered to favour it, {_format_kernel_title(reference)} is"
            f" {describe_ratio('engineered', reference, 'cosine')}. Those labels are made from the"
            " kernels, and say nothing of this material."
        )
    if "identity" in complexities:
        tuned_ratios = describe_classical_ratios(
            "expert", "quantum-exact" + TUNED_SUFFIX, TUNED_SUFFIX
        )
        lines += [
            (
                f"With the noise's ridge, rbf has complexity {complexities['rbf+ridge']:.1f} and"
                f" cosine {complexities['cosine+ridge']:.1f}; the identity, which learns"
                f" nothing, has {complexities['identity']:.1f}."
            ),
            f"With equal tuning, {tuned_ratios}.",
        ]
    glossary = describe_kernels(study.matrices, "patterns")
    return [*lines, *study.notes, *study.library.simulation_note.values(), glossary]
