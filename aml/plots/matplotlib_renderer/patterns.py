"""Heat maps and scans as Matplotlib figures. Lengths are in inches."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aml.plots.colours import LIGHT, SEQUENTIAL_COLOURMAP, Theme
from aml.plots.matplotlib_renderer.figures import add_axes_at, create_figure, get_theme, style_axes
from aml.plots.specifications.heat_map import HeatMap
from aml.plots.specifications.scan_plot import Curve, ScanPlot
from aml.plots.text import escape_matplotlib_text, fit_text

_LINE_WIDTHS = {"line": 1.1, "thin": 0.7, "dashed": 0.8}
_MAX_NAME_WIDTH = 32  # letters in a line of a name


def draw_heat_map(heat_map: HeatMap, title: str = "", theme: Theme = LIGHT) -> Figure:
    figure = create_figure(10, 6, title, theme, has_manual_layout=True)
    draw_heat_map_on_axes(add_axes_at(figure, 0.5, 0.9, 7, 4.5), heat_map)
    return figure


def draw_heat_map_on_axes(axes: Axes, heat_map: HeatMap) -> None:
    """Regions are named on the right, where `axes` must have free space."""
    theme, rows = get_theme(axes), len(heat_map.image)
    style_axes(axes, heat_map.x_title, heat_map.y_title, heat_map.title).grid(False)
    axes.set_yticks([])
    if not rows:
        return
    image, extent = np.ma.masked_equal(heat_map.image, 0), (*heat_map.span, rows, 0)
    axes.imshow(
        image,
        SEQUENTIAL_COLOURMAP,
        vmin=1,
        vmax=255,
        aspect="auto",
        extent=extent,
        interpolation="none",
    )
    label_transform, line_height = axes.get_yaxis_transform(), rows / 32
    named = [band for band in heat_map.bands if band.category.name]
    label_y = -line_height / 2
    for index, (category, start, stop) in enumerate(named):
        strip: dict[str, Any] = {
            "color": category.colour,
            "lw": 0,
            "transform": label_transform,
            "clip_on": False,
        }
        axes.fill_between([1.005, 1.025], start, stop, **strip)
        if start:
            axes.axhline(start, color=theme.background, lw=0.8)
        # Names of thin bands are kept a line apart.
        label_y = min(
            max((start + stop) / 2, label_y + line_height),
            rows - (len(named) - index - 0.5) * line_height,
        )
        name = escape_matplotlib_text(fit_text(category.name, 0.85 * _MAX_NAME_WIDTH))
        axes.text(
            1.035,
            label_y,
            name,
            transform=label_transform,
            va="center",
            size=9,
            color=theme.foreground,
        )


def draw_scan(scan: ScanPlot, theme: Theme = LIGHT) -> Figure:
    legend_count = sum(bool(curve.name) for strip in scan.strips for curve in strip.curves)
    height = max(2.6 + 1.4 * len(scan.strips), 1 + 0.36 * legend_count)
    figure = create_figure(
        11.4 if legend_count else 8.5, height, scan.title, theme, has_manual_layout=True
    )
    top, handles = 0.6, []
    for strip in scan.strips:
        strip_height = strip.height_fraction * (height - 1.1)
        axes = style_axes(add_axes_at(figure, 1, top, 7.3, strip_height - 0.12), "", strip.title)
        axes.tick_params(labelbottom=strip is scan.strips[-1])
        axes.set_xlim(scan.axis[0], scan.axis[-1])
        axes.yaxis.set_label_coords(-0.1, 0.5)
        handles += [(_draw_curve(axes, scan, curve), curve.name) for curve in strip.curves]
        top += strip_height
    axes.set_xlabel(scan.x_title)
    first = figure.axes[0]
    for x, y in scan.peaks:
        text_style: dict[str, Any] = {
            "ha": "center",
            "size": 8,
            "color": theme.foreground,
            "textcoords": "offset points",
        }
        first.annotate(f"{x:.4g}\n▾", (x, y), (0, 3), **text_style)
    first.margins(y=0.12 if len(scan.peaks) else 0.05)
    if legend_count:
        figure.legend(
            [handle for handle, name in handles if name],
            [
                escape_matplotlib_text(fit_text(name, _MAX_NAME_WIDTH, 2))
                for _, name in handles
                if name
            ],
            loc="center left",
            bbox_to_anchor=(8.35 / 11.4, 0.5),
            labelcolor=theme.foreground,
            frameon=False,
            fontsize=9,
        )
    return figure


def _draw_curve(axes: Axes, scan: ScanPlot, curve: Curve) -> Artist:
    colour_code = curve.colour or get_theme(axes).foreground
    if curve.style == "filled":
        return axes.fill_between(scan.axis, curve.y, fc=(colour_code, 0.3), ec=colour_code, lw=0.7)
    dashes = "--" if curve.style == "dashed" else "-"
    return axes.plot(scan.axis, curve.y, dashes, color=colour_code, lw=_LINE_WIDTHS[curve.style])[0]
