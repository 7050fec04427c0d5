"""Heat maps and scans as Plotly figures."""

import numpy as np
import plotly.graph_objects as go
from plotly.colors import get_colorscale

from aml.plots.colours import LIGHT, SEQUENTIAL_COLOURMAP, Theme, format_rgba
from aml.plots.plotly_renderer.charts import MAX_NAME_WIDTH, Spec, build_axis, build_figure
from aml.plots.specifications.heat_map import COLUMN_COUNT, Band, HeatMap
from aml.plots.specifications.scan_plot import ScanPlot
from aml.plots.text import escape_plotly_text, fit_text

_LINE_WIDTHS = {"line": 1.4, "thin": 1, "dashed": 1, "filled": 1}


def render_heat_map(
    heat_map: HeatMap, height: int = 480, theme: Theme = LIGHT, selected_site: int | None = None
) -> go.Figure:
    """A click anywhere in a row gives its point in the strip of regions, which has the site."""
    (low, high), rows = heat_map.span, len(heat_map.image)
    step = (high - low) / COLUMN_COUNT
    scale = [
        [(1 + 254 * at) / 255, colour_code]
        for at, colour_code in get_colorscale(SEQUENTIAL_COLOURMAP)
    ]
    image = {"type": "heatmap", "z": heat_map.image, "x0": low + step / 2, "dx": step, "y0": 0.5}
    image |= {"zmin": 0, "zmax": 255, "colorscale": [[0, format_rgba(theme.background, 0)], *scale]}
    image |= {"showscale": False, "hoverinfo": "skip"}
    full_width = {"xref": "paper", "x0": 0, "x1": 1, "type": "rect"}
    shapes = [
        full_width
        | {"x0": -0.025, "x1": -0.005, "y0": start, "y1": stop}
        | {"fillcolor": category.colour, "line": {"width": 0}}
        for category, start, stop in heat_map.bands
        if category.name
    ]
    shapes += [
        full_width
        | {
            "type": "line",
            "y0": start,
            "y1": start,
            "line": {"color": theme.background, "width": 1},
        }
        for _, start, _ in heat_map.bands[1:]
    ]
    shapes += [
        full_width | {"y0": row, "y1": row + 1, "line": {"color": "#FF4B4B", "width": 1}}
        for row, members in enumerate(heat_map.members)
        if selected_site in members
    ]
    names = {
        "tickvals": [(band.start + band.stop) / 2 for band in heat_map.bands],
        "ticktext": [escape_plotly_text(band.category.tag) for band in heat_map.bands],
        "ticklabelstandoff": 18,
    }
    layout = {
        "xaxis": build_axis(heat_map.x_title, range=[low, high], showgrid=False),
        "yaxis": build_axis(heat_map.y_title, range=[rows, 0], showgrid=False, **names),
        "shapes": shapes,
        "showlegend": False,
        "hovermode": "y",
        "hoverdistance": -1,
    }
    traces = [image, _build_row_trace(heat_map)] if rows else []
    return build_figure(traces, layout, heat_map.title, height, theme)


def _build_row_trace(heat_map: HeatMap) -> Spec:
    """Invisible points that receive clicks, because Plotly cannot select in a heat map."""

    def describe_row(band: Band, row: int) -> str:
        first, *others = heat_map.members[row]
        suffix = f", and {len(others)} more" if others else ""
        name = (
            f"<br>{escape_plotly_text(fit_text(band.category.name, MAX_NAME_WIDTH))}"
            if band.category.name
            else ""
        )
        site = escape_plotly_text(fit_text(heat_map.sites.describe(first), 2 * MAX_NAME_WIDTH))
        return f"Site {site}{suffix}{name}"

    return {
        "type": "scatter",
        "mode": "markers",
        "x": np.full(len(heat_map.image), heat_map.span[0], np.float32),
        "y": np.arange(len(heat_map.image), dtype=np.float32) + 0.5,
        "marker": {"color": "rgba(0, 0, 0, 0)", "size": 1},
        "customdata": [[int(members[0])] for members in heat_map.members],
        "text": [
            describe_row(band, row)
            for band in heat_map.bands
            for row in range(band.start, band.stop)
        ],
        "hovertemplate": "%{text}<extra></extra>",
    }


def render_scan(scan: ScanPlot, height: int = 380, theme: Theme = LIGHT) -> go.Figure:
    traces: list[Spec] = []
    top, x = 1.0, scan.axis.astype(np.float32)
    layout: Spec = {
        "xaxis": build_axis(scan.x_title, anchor="free", position=0, range=[x[0], x[-1]])
    }
    for number, strip in enumerate(scan.strips, 1):
        suffix, bottom = str(number) if number > 1 else "", max(0, top - strip.height_fraction)
        layout[f"yaxis{suffix}"] = build_axis(strip.title, domain=[bottom, top - 0.03], anchor="x")
        top = bottom
        for curve in strip.curves:
            colour_code, dash = (
                curve.colour or theme.foreground,
                "dash" if curve.style == "dashed" else "solid",
            )
            trace: Spec = {
                "type": "scatter",
                "mode": "lines",
                "x": x,
                "y": curve.y.astype(np.float32),
            }
            trace |= {
                "name": escape_plotly_text(fit_text(curve.name, MAX_NAME_WIDTH)),
                "showlegend": bool(curve.name),
            }
            trace |= {
                "line": {"color": colour_code, "width": _LINE_WIDTHS[curve.style], "dash": dash}
            }
            fill = {"fill": "tozeroy", "fillcolor": format_rgba(colour_code, 0.3)}
            traces.append(
                trace | {"yaxis": f"y{suffix}"} | (fill if curve.style == "filled" else {})
            )
    if len(scan.peaks):
        positions, heights = scan.peaks.T.tolist()
        peaks = {"type": "scatter", "mode": "text", "x": positions, "y": heights, "name": "Peak"}
        peaks |= {
            "text": [f"{position:.4g}<br>▾" for position in positions],
            "textposition": "top center",
        }
        traces.append(peaks | {"showlegend": False, "cliponaxis": False, "textfont": {"size": 10}})
    layout["legend"] = {"font": {"size": 11}}
    return build_figure(traces, layout, scan.title, height, theme)
