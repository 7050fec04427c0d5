"""Figures of a phase map, and their captions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from aml.campaign.result import Result
from aml.mapping.property_map import PropertyMap
from aml.plots.maps import plot_map, plot_values
from aml.plots.matplotlib_renderer.charts import draw_chart
from aml.plots.patterns import plot_heat_map, plot_regions
from aml.plots.specifications.chart import Chart, Panel, Series
from aml.plots.specifications.layout import list_views
from aml.plots.specifications.result_maps import build_marks
from aml.plots.specifications.site_map import Values
from aml.reports.output_files import make_file_stem
from aml.reports.properties import get_property_values

FigureFactories = dict[str, Callable[[], Figure]]

# Files that only some saves write. Stale copies are deleted.
OPTIONAL_FILE_GLOBS = (
    "wafer_map.*",
    "composition_map.*",
    "heat_map.*",
    "progress.*",
    "classes.csv",
    "label_next.csv",
    "properties.csv",
    "property_*",
)
PROGRESS_CAPTION = "The map's uncertainty as the scans came in. The grey line is the threshold."
_CAPTIONS = {
    "phase_map": "The phase regions, and the probability that each site is in the right one.",
    "wafer_map": "The same map on the wafer, to scale.",
    "composition_map": "The same map over composition, where regions may overlap.",
    "regions": "The most typical pattern of each region, with its main peaks marked.",
    "heat_map": (
        "All the patterns, sorted by region. In a good map, each band has lines of its own, which"
        " may drift with composition. Patterns on a boundary may have a neighbour's lines too."
    ),
}


def build_map_figures(
    result: Result, crystal_figures: FigureFactories
) -> tuple[FigureFactories, dict[str, str]]:
    """Return figure factories and captions by file stem.

    The page embeds a limited number of figures, so property figures other than the objective's
    come after `crystal_figures`.
    """
    figures: FigureFactories = {"phase_map": partial(plot_map, result)}
    for view in list_views(result.sites)[1:]:
        figures[f"{view}_map"] = partial(plot_map, result, view)
    figures["regions"] = partial(plot_regions, result)
    if result.regions:
        figures["heat_map"] = partial(plot_heat_map, result)
    captions, trailing_figures = dict(_CAPTIONS), dict(crystal_figures)
    for number, (name, property_map) in enumerate(result.property_maps.items(), 1):
        destination = figures if result.best and result.best.name == name else trailing_figures
        destination[stem := make_file_stem("property", number, name)] = partial(
            plot_property, result, name
        )
        captions[stem] = f"{name} at each site."
        if _has_predictions(property_map):
            captions[stem] = (
                f"{name}: its values where they are known and its predictions elsewhere, with the"
                " standard deviation of the prediction."
            )
    return figures | trailing_figures, captions


def _has_predictions(property_map: PropertyMap) -> bool:
    return bool((np.isnan(property_map.measured) & np.isfinite(property_map.deviation)).any())


def plot_property(result: Result, name: str) -> Figure:
    """Plot property `name`. Rings mark the sites with a value, with or without a scan."""
    property_map, best, values_by_title = (
        result.property_maps[name],
        result.best,
        {name: get_property_values(result, name)},
    )
    if _has_predictions(property_map):
        max_deviation = float(np.nanmax(property_map.deviation))
        values_by_title[f"Uncertainty of {name}"] = Values(
            property_map.deviation, "Standard deviation", span=(0, max_deviation)
        )
    marks = replace(
        build_marks(result), measured=np.flatnonzero(np.isfinite(property_map.measured)), bad=()
    )
    if best and best.name == name:
        marks = replace(marks, best=[best.measured_site])
    return plot_values(result.sites, values_by_title, result.title, marks)


def plot_progress(steps: pd.DataFrame, result: Result) -> Figure:
    mapped_steps = steps.dropna(subset="uncertainty")
    series = [Series("Uncertainty", mapped_steps["measured"], mapped_steps["uncertainty"])]
    if "fmi" in mapped_steps:
        series.append(
            Series(
                "FMI against the labels", mapped_steps["measured"], mapped_steps["fmi"], colour=1
            )
        )
    panel = Panel(
        "",
        "Sites scanned",
        "",
        series,
        horizontal_line=result.settings.threshold,
        y_range=(0, 1.02),
    )
    return draw_chart(Chart(f"{result.title}: how the map settled", [panel]))
