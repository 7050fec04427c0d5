"""Show Plotly figures in the page's light or dark theme."""

from collections.abc import Callable
from pathlib import Path

import plotly
import plotly.graph_objects as go
import streamlit as st
from streamlit.components.v1 import declare_component
from streamlit.components.v2 import component

from aml.plots.colours import DARK, LIGHT, Theme
from aml.plots.plotly_renderer.charts import PLOTLY_CONFIG, render_panel
from aml.plots.plotly_renderer.maps import render_site_map
from aml.plots.specifications.chart import Chart, Panel
from aml.plots.specifications.site_map import SiteMap

OnClick = Callable[[int], None] | None
# `st.plotly_chart` recreates its chart whenever the figure changes, which resets the zoom.
_chart_component = component(
    "aml_chart", js=Path(__file__).with_name("chart.js").read_text("utf-8"), isolate_styles=False
)


def get_page_theme() -> Theme:
    return DARK if st.context.theme.type == "dark" else LIGHT


def show_figure(figure: go.Figure, key: str, on_click: OnClick = None) -> None:
    """`on_click` receives the index of the site that is clicked in a map or a heat map."""

    def handle_click() -> None:
        if on_click and (site := st.session_state[key].get("site")) is not None:
            on_click(int(site))

    figure.layout["uirevision"] = key  # preserves the zoom across reruns
    data = {
        "figure": figure.to_json(validate=False),
        "config": PLOTLY_CONFIG,
        "library": _get_plotly_script_url(),
    }
    data["is_clickable"] = on_click is not None
    _chart_component(
        key=key, data=data, height=figure.layout["height"], on_site_change=handle_click
    )


def _get_plotly_script_url() -> str:
    """Return the URL of the bundled plotly.min.js, which Streamlit serves as a component."""
    directory = Path(plotly.__file__).with_name("package_data")
    return f"component/{declare_component('plotly', path=directory).name}/plotly.min.js"


def show_map(site_map: SiteMap, key: str, height: int, on_click: OnClick = None) -> None:
    show_figure(render_site_map(site_map, height, get_page_theme()), key, on_click)


def show_panel(panel: Panel, key: str, height: int = 380) -> None:
    show_figure(render_panel(panel, height, get_page_theme()), key)


def show_chart(chart: Chart, key: str) -> None:
    column_count = min(chart.shape[1], 2)
    for start in range(0, len(chart.panels), column_count):
        for index, (container, panel) in enumerate(
            zip(st.columns(column_count), chart.panels[start:], strict=False), start
        ):
            with container:
                show_panel(panel, f"{key}-{index}")
