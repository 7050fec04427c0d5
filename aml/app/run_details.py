"""The detail panels under a run's maps. All start closed, so that a step is drawn quickly."""

import streamlit as st

from aml.app.charts import show_panel
from aml.app.open_run import OpenRun
from aml.campaign.record import Record, Step
from aml.campaign.result import Result
from aml.core.library import format_axis_title
from aml.plots.specifications.chart import Panel, Series
from aml.plots.specifications.result_maps import build_region_categories
from aml.reports.maps import build_regions_table, build_steps_table


def show_details(run: OpenRun, step: Step | None) -> None:
    record, result = run.get_view(step)
    names = ("Learning curve", "Regions", "Steps")
    match st.segmented_control("More", names, key="details", label_visibility="collapsed"):
        case "Learning curve":
            show_panel(_build_learning_panel(run, record), "learning", 320)
        case "Regions":
            st.dataframe(build_regions_table(result), hide_index=True)
            show_panel(_build_patterns_panel(result), "patterns", 360)
        case "Steps":
            st.dataframe(build_steps_table(record, run.labels), hide_index=True)


def _build_learning_panel(run: OpenRun, record: Record) -> Panel:
    steps = record.steps
    scan_counts = [step.scanned for step in steps]
    series = [Series("Uncertainty", scan_counts, [step.uncertainty for step in steps], colour=7)]
    if scores := [*filter(None, map(run.get_scores, steps))]:
        series += [
            Series("FMI against the labels", scan_counts, [s.fmi for s in scores], colour=10),
            Series("Adjusted Rand index (0 is chance)", scan_counts, [s.ari for s in scores]),
        ]
    min_score = min([0, *(score.ari for score in scores)])
    return Panel("", f"Sites {run.measured_label}", "Score", series, y_range=(min_score, 1.02))


def _build_patterns_panel(result: Result) -> Panel:
    region_patterns = [(region, region.pattern) for region in result.regions if region.pattern]
    categories = build_region_categories(result).entries
    series = [
        Series(
            region.name,
            pattern.axis,
            result.preparation.scale_for_display(pattern.intensity) - 1.05 * index,
            colour=categories[region.number].colour,
        )
        for index, (region, pattern) in enumerate(region_patterns)
        if result.preparation
    ]
    return Panel(
        "A typical pattern of each region",
        format_axis_title(region_patterns[0][1].unit, region_patterns[0][1].wavelength)
        if region_patterns
        else format_axis_title(),
        "",
        series,
    )
