"""Figures of diffraction patterns."""

from matplotlib.figure import Figure

from aml.campaign.result import Result
from aml.core.library import format_axis_title
from aml.phases.result import Identification
from aml.plots.colours import NEUTRAL_COLOUR
from aml.plots.matplotlib_renderer.figures import add_axes_at, create_figure, style_axes
from aml.plots.matplotlib_renderer.patterns import draw_heat_map, draw_scan
from aml.plots.specifications.result_maps import build_region_categories, build_region_heat_map
from aml.plots.specifications.scan_plot import build_fit_plot
from aml.plots.text import escape_matplotlib_text, fit_text


def plot_regions(result: Result) -> Figure:
    """Each region's representative pattern, with its main peaks marked."""
    region_patterns = [(region, region.pattern) for region in result.regions if region.pattern]
    height, categories = 0.9 * max(len(region_patterns), 1), build_region_categories(result).entries
    title = f"{result.title}: a typical pattern of each phase region"
    figure = create_figure(9, height + 1.2, title, has_manual_layout=True)
    x_title = (
        format_axis_title(region_patterns[0][1].unit, region_patterns[0][1].wavelength)
        if region_patterns
        else format_axis_title()
    )
    axes = style_axes(add_axes_at(figure, 0.4, 0.6, 6.7, height), x_title, "Intensity, scaled")
    for level, (region, pattern) in enumerate(region_patterns):
        assert result.preparation is not None
        category, baseline = categories[region.number], -1.25 * level
        curve = baseline + result.preparation.scale_for_display(pattern.intensity)
        axes.plot(pattern.axis, curve, color=category.colour, linewidth=0.9)
        axes.plot(
            region.peaks, [baseline + 1.08] * len(region.peaks), "v", color=category.colour, ms=4
        )
        name, label_transform = (
            escape_matplotlib_text(fit_text(category.name, 22, 3)),
            axes.get_yaxis_transform(),
        )
        axes.text(1.01, baseline + 0.4, name, transform=label_transform, va="center", size=9)
    for low, high in result.preparation.excluded if result.preparation else ():
        axes.axvspan(low, high, color=NEUTRAL_COLOUR, alpha=0.2, linewidth=0)
    axes.set_yticks([])
    return figure


def plot_heat_map(result: Result) -> Figure:
    return draw_heat_map(build_region_heat_map(result), result.title)


def plot_fit(identification: Identification, row: int, title: str) -> Figure:
    return draw_scan(build_fit_plot(identification, row, title))
