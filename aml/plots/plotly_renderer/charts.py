"""Charts as Plotly figures, and what all Plotly figures share."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from aml.plots.colours import GRID_COLOUR, LIGHT, NEUTRAL_COLOUR, Theme, format_rgba, get_colour
from aml.plots.specifications.chart import Panel, Series, compute_log_ticks
from aml.plots.text import escape_plotly_text, fit_text

Spec = dict[str, Any]
# Plotly's settings in the browser. A drag zooms in, and a double click out.
PLOTLY_CONFIG: Spec = {
    "displaylogo": False,
    "modeBarButtons": [["zoom2d", "pan2d", "resetScale2d"]],
}
MAX_NAME_WIDTH = 30  # letters of a name in a legend
_DASHES = {"line": "solid", "dotted": "dot"}
_MAX_UNIT_TICK_SPAN = 10  # on a shorter integer axis, Plotly may put ticks at halves


def build_figure(
    traces: list[Spec], layout: Spec, title: str, height: int, theme: Theme
) -> go.Figure:
    """The figure is transparent, so it takes the background of the page."""
    defaults = {
        "title": {"text": escape_plotly_text(fit_text(title, 90)), "font": {"size": 14}, "x": 0.01},
        "margin": {"l": 10, "r": 10, "t": 36, "b": 10},
        "legend": {"orientation": "h", "y": 0, "yref": "container", "yanchor": "bottom"},
        "height": height,
        "font": {"color": theme.foreground},
        "paper_bgcolor": format_rgba(theme.background, 0),
        "plot_bgcolor": format_rgba(theme.background, 0),
        "hoverlabel": {"bgcolor": theme.background, "font": {"color": theme.foreground}},
        "modebar": {
            "bgcolor": format_rgba(theme.background, 0),
            "color": NEUTRAL_COLOUR,
            "activecolor": theme.foreground,
        },
        "template": {"layout": {}},
    }
    # Plotly's validation of every property would take longer than a campaign's step.
    return go.Figure({"data": traces, "layout": defaults | layout}, _validate=False)


def build_axis(title: str, **options: Any) -> Spec:
    defaults = {
        "gridcolor": GRID_COLOUR,
        "zeroline": False,
        "automargin": True,
        "exponentformat": "power",
    }
    return defaults | {"title": {"text": escape_plotly_text(fit_text(title, 50))}} | options


def render_panel(panel: Panel, height: int = 380, theme: Theme = LIGHT) -> go.Figure:
    lines = []
    if panel.horizontal_line is not None:
        lines.append(
            {
                "xref": "paper",
                "x0": 0,
                "x1": 1,
                "y0": panel.horizontal_line,
                "y1": panel.horizontal_line,
            }
        )
    if panel.vertical_line is not None:
        lines.append(
            {
                "yref": "paper",
                "y0": 0,
                "y1": 1,
                "x0": panel.vertical_line,
                "x1": panel.vertical_line,
            }
        )
    layout: Spec = {
        "shapes": [
            line | {"type": "line", "line": {"color": NEUTRAL_COLOUR, "width": 1.5}}
            for line in lines
        ],
        "xaxis": build_axis(panel.x_title),
        "yaxis": build_axis(panel.y_title, showticklabels=bool(panel.y_title)),
    }
    x_arrays = [np.asarray(series.x) for series in panel.series]
    is_integer = x_arrays and all(x.dtype.kind == "i" and x.size for x in x_arrays)
    if (
        is_integer
        and not panel.log.startswith("x")
        and np.ptp(np.hstack(x_arrays)) < _MAX_UNIT_TICK_SPAN
    ):
        layout["xaxis"]["dtick"] = 1
    for name in panel.log:
        ticks = compute_log_ticks(*panel.compute_log_extent(name))
        layout[f"{name}axis"] |= {
            "type": "log",
            "tickvals": [*ticks],
            "ticktext": [*ticks.values()],
        }
    if panel.y_range:
        layout["yaxis"]["range"] = list(
            np.log10(panel.y_range) if "y" in panel.log else panel.y_range
        )
    traces = [trace for series in panel.series for trace in _build_traces(series)]
    return build_figure(traces, layout, panel.title, height, theme)


def _build_traces(series: Series) -> list[Spec]:
    x = np.asarray(series.x)
    y = np.asarray(series.y, dtype=float)
    colour_code = get_colour(series.colour)
    x_values = x if x.dtype.kind in "iuf" else [escape_plotly_text(str(name)) for name in x]
    common = {"type": "scatter", "x": x_values, "legendgroup": str(series.colour)}
    trace = common | {
        "y": y,
        "name": escape_plotly_text(fit_text(series.name, 2 * MAX_NAME_WIDTH)),
        "showlegend": bool(series.name),
    }
    low = np.asarray(series.low, dtype=float)
    high = np.asarray(series.high, dtype=float)
    if series.style == "dots" or len(x) == 1:
        bars = {} if series.low is None else {"error_y": {"array": high - y, "arrayminus": y - low}}
        return [trace | bars | {"mode": "markers", "marker": {"color": colour_code, "size": 7}}]
    width = 1 if series.style == "dotted" or len(x) > 300 else 2
    line = trace | {
        "mode": "lines",
        "line": {"color": colour_code, "dash": _DASHES[series.style], "width": width},
    }
    if series.low is None:
        return [line]
    edge = common | {
        "mode": "lines",
        "line": {"width": 0},
        "showlegend": False,
        "hoverinfo": "skip",
    }
    return [
        edge | {"y": low},
        edge | {"y": high, "fill": "tonexty", "fillcolor": format_rgba(colour_code, 0.18)},
        line,
    ]
