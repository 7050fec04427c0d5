"""Charts and kernel matrices as Matplotlib figures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from aml.core.arrays import Floats
from aml.plots.colours import LIGHT, NEUTRAL_COLOUR, SEQUENTIAL_COLOURMAP, Theme, get_colour
from aml.plots.matplotlib_renderer.figures import create_figure, style_axes
from aml.plots.matplotlib_renderer.fonts import replace_missing_glyphs
from aml.plots.specifications.chart import Chart, Series, compute_log_ticks
from aml.plots.text import escape_matplotlib_text, fit_text

_DASHES = {"line": "-", "dotted": ":"}
_MAX_NAME_WIDTH = 40  # letters in a line of a name


def draw_chart(chart: Chart, theme: Theme = LIGHT) -> Figure:
    rows, columns = chart.shape
    figure = create_figure(max(8, 5.2 * columns), 3.4 * rows + 1.2, chart.title, theme)
    legend: dict[str, Any] = {}
    for index, panel in enumerate(chart.panels, 1):
        axes = style_axes(
            figure.add_subplot(rows, columns, index), panel.x_title, panel.y_title, panel.title
        )
        for series in panel.series:
            legend.setdefault(
                escape_matplotlib_text(fit_text(series.name, _MAX_NAME_WIDTH, 2)),
                _draw_series(axes, series),
            )
        if all(np.asarray(series.x).dtype.kind == "i" for series in panel.series):
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        for name in panel.log:
            axes.set(**{f"{name}scale": "log"})
            ticks, scale = (
                compute_log_ticks(*panel.compute_log_extent(name)),
                getattr(axes, f"{name}axis"),
            )
            scale.set_ticks([*ticks], [*ticks.values()])
            scale.set_ticks([], minor=True)
        if panel.horizontal_line is not None:
            axes.axhline(panel.horizontal_line, color=NEUTRAL_COLOUR, linewidth=1.2, zorder=1)
        if panel.vertical_line is not None:
            axes.axvline(panel.vertical_line, color=NEUTRAL_COLOUR, linewidth=1.2, zorder=1)
        if panel.y_range:
            axes.set_ylim(panel.y_range)
    legend.pop("", None)
    if legend:
        figure.legend(
            legend.values(),
            list(legend),
            loc="outside lower center",
            ncols=4,
            frameon=False,
            labelcolor=theme.foreground,
        )
    return figure


def _draw_series(axes: Axes, series: Series) -> Any:
    colour_code, y = get_colour(series.colour), np.asarray(series.y)
    if series.style == "dots":
        bars = (
            None
            if series.low is None
            else np.abs([y - np.asarray(series.low), np.asarray(series.high) - y])
        )
        x = [
            replace_missing_glyphs(escape_matplotlib_text(value))
            if isinstance(value, str)
            else value
            for value in series.x
        ]
        if x and isinstance(x[0], str):
            axes.tick_params(axis="x", labelrotation=20)
        return axes.errorbar(x, y, bars, fmt="o", color=colour_code, markersize=4, capsize=2)
    if series.low is not None:
        axes.fill_between(
            series.x, series.low, series.high, color=colour_code, alpha=0.16, linewidth=0
        )
    width = 1.0 if series.style == "dotted" else 1.7
    return axes.plot(series.x, y, _DASHES[series.style], color=colour_code, linewidth=width)[0]


def draw_matrices(matrices: dict[str, Floats], title: str) -> Figure:
    """Side by side, in linear colour above and logarithmic colour below."""
    figure = create_figure(2.4 * len(matrices) + 1, 5.4, title)
    rows = figure.subplots(2, len(matrices), sharex=True, sharey=True, squeeze=False)
    for row, scale, label in zip(
        rows, (Normalize(0, 1), LogNorm(1e-4, 1)), ("Linear", "Logarithmic"), strict=True
    ):
        for axes, gram in zip(row, matrices.values(), strict=True):
            image = axes.imshow(
                gram.clip(1e-4), cmap=SEQUENTIAL_COLOURMAP, norm=scale, interpolation="nearest"
            )
            axes.locator_params(integer=True, nbins=4)
        figure.colorbar(image, ax=row, shrink=0.85, label=label)
        row[0].set_ylabel("Pattern")
    for axes, name in zip(rows[0], matrices, strict=True):
        axes.set_title(escape_matplotlib_text(name), fontsize=10)
    return figure
