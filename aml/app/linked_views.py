"""A result's composition map, wafer map and pattern heat map, linked by the selected site."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import streamlit as st

from aml.app.charts import get_page_theme, show_figure, show_map
from aml.app.selection import get_selected_site, select_site, show_site_id_input
from aml.app.site_scan import describe_site_region, format_measured_properties, show_scan
from aml.app.widgets import escape_markdown
from aml.campaign.result import Result
from aml.core.library import Pattern
from aml.phases.result import Identification
from aml.plots.plotly_renderer.patterns import render_heat_map
from aml.plots.specifications.heat_map import HeatMap
from aml.plots.specifications.layout import list_views
from aml.plots.specifications.result_maps import (
    build_confidence_map,
    build_marks,
    build_region_categories,
    build_region_heat_map,
)
from aml.plots.specifications.site_map import Categories, SiteMap, Values
from aml.reports.properties import get_property_values

ColouringFactory = Callable[[], Categories | Values | None]
_FIGURE_HEIGHT_PIXELS = 450
_heat_maps: WeakKeyDictionary[Result, HeatMap] = WeakKeyDictionary()


def show_linked_views(
    result: Result,
    key: str,
    identification: Identification | None = None,
    requested_sites: Sequence[int] = (),
    *,
    best_sites: Sequence[int] = (),
    extra_colourings: Mapping[str, ColouringFactory] | None = None,
    show_extra_controls: Callable[[], None] = lambda: None,
    get_excluded_scan: Callable[[int], Pattern | None] = lambda site: None,
    show_site_controls: Callable[[int], None] | None = None,
) -> None:
    """Show the views. The heat map is cached per `result` object, so reuse it across reruns.

    `get_excluded_scan` returns a site's excluded scan. `show_site_controls` adds to its panel.
    """
    colourings = _build_colouring_factories(result, identification) | dict(extra_colourings or {})
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox("Colour by", colourings, key=f"{key}-colour", width=340)
        show_site_id_input(result.sites, f"{key}-id")
        show_extra_controls()
    site = get_selected_site(result.sites)
    selected_sites = [] if site is None else [site]
    marks = replace(
        build_marks(result), requested=requested_sites, best=best_sites, selected=selected_sites
    )
    colouring, views = colourings[name](), list_views(result.sites)
    *containers, last_column = st.columns(len(views) + 1)
    for container, view in zip(containers, views, strict=True):
        title = f"{name}, {'on the wafer' if view == 'wafer' else 'by composition'}"
        with container:
            site_map = SiteMap(result.sites, title, colouring, marks, view)
            show_map(site_map, f"{key}-{view}", _FIGURE_HEIGHT_PIXELS, select_site)
    with last_column:
        if result not in _heat_maps:
            _heat_maps[result] = build_region_heat_map(result)
        heat_map_figure = render_heat_map(
            _heat_maps[result], _FIGURE_HEIGHT_PIXELS, get_page_theme(), site
        )
        show_figure(heat_map_figure, f"{key}-heat", select_site)
    if isinstance(colouring, Categories) and colouring.legend_lines:
        st.caption(escape_markdown("; ".join(colouring.legend_lines)))

    with st.container(border=True):
        if site is None:
            st.caption("Click a site or a row of patterns to see its scan. Drag to zoom.")
            return
        description = describe_site_region(result, site)
        st.markdown(
            f"**Site {escape_markdown(result.sites.describe(site))}**: "
            f"{escape_markdown(description)}"
        )
        if property_text := format_measured_properties(result, site):
            st.caption(escape_markdown(property_text))
        left, *right = st.columns([2, 1] if show_site_controls else 1)
        with left:
            show_scan(result, identification, site, get_excluded_scan, f"{key}-scan")
        if show_site_controls:
            with right[0]:
                show_site_controls(site)


def _build_colouring_factories(
    result: Result, identification: Identification | None
) -> dict[str, ColouringFactory]:
    """Return a factory per colouring, so that only the selected one is computed."""
    colourings: dict[str, ColouringFactory] = {
        "Region": partial(build_region_categories, result),
        "Confidence": lambda: (
            build_confidence_map(result).colouring if result.region_names else None
        ),
    }
    for name in result.properties:
        colourings[f"Property {name}"] = partial(get_property_values, result, name)
        colourings[f"Uncertainty of {name}"] = partial(_build_deviation_colouring, result, name)
    if identification is not None:
        colourings |= _build_crystal_colouring_factories(result, identification)
    return colourings


def _build_deviation_colouring(result: Result, name: str) -> Values:
    return Values(result.property_maps[name].deviation, f"Standard deviation of {name}")


def _build_crystal_colouring_factories(
    result: Result, identification: Identification
) -> dict[str, ColouringFactory]:
    from aml.plots.fields import (
        build_field_categories,
        build_misfit_colourings,
        build_phase_colourings,
    )

    values = {
        f"{heading} of {phase.name}": colouring
        for phase in identification.phases
        if not phase.is_substrate
        for heading, colouring in build_phase_colourings(identification, phase).items()
    } | build_misfit_colourings(identification)
    return {"Crystal phases": partial(build_field_categories, identification, result.sites)} | {
        name: partial(values.get, name) for name in values
    }
