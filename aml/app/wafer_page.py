"""The first page: what was read from a wafer's files, before anything is mapped."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from aml.app.charts import get_page_theme, show_figure, show_map
from aml.app.jobs import close_job
from aml.app.navigation import make_page
from aml.app.selection import get_selected_site, select_site, show_site_id_input
from aml.app.source_widgets import (
    OWN_FILES,
    choose_source,
    lacks_wavelength,
    open_library,
    read_source,
)
from aml.app.uploads import get_upload_store, strip_upload_paths
from aml.app.widgets import escape_markdown, format_bullet_list, show_csv_button
from aml.core.formatting import format_list
from aml.core.library import Library, Sites
from aml.datasets.source import Source
from aml.diffraction.library_preparation import flag_sites
from aml.plots.plotly_renderer.patterns import render_heat_map, render_scan
from aml.plots.specifications.heat_map import HeatMap, build_library_heat_map
from aml.plots.specifications.layout import list_views
from aml.plots.specifications.result_maps import build_labels_map
from aml.plots.specifications.scan_plot import build_scan_plot
from aml.plots.specifications.site_map import Categories, Marks, SiteMap, Values
from aml.readers.site_matching import NoSitesError
from aml.readers.tables.sites import read_site_table
from aml.reports.read_summary import format_read_summary

_FIGURE_HEIGHT_PIXELS = 430
_FLAG_DESCRIPTIONS = {
    "missing": "no scan was matched to it",
    "dead": "the scan has no signal, as if the beam was off",
    "saturated": "much of the scan is clipped at its highest count",
    "short": "the scan covers too little of the axis",
}
_INSTRUCTIONS = """
Give your files in the sidebar. They stay on this computer.

1. **Compositions**: a table with a row for each site and a column for each element. An id, x, y and
   any measured properties are optional.
2. **Patterns**: a scan for each site, a folder or a zip of them, or one file with the whole map.
   Detector images need their `.poni` file.
"""


class _LibraryChecks(NamedTuple):
    flags: dict[int, str]
    heat_map: HeatMap


_checks_by_library: WeakKeyDictionary[Library, _LibraryChecks] = WeakKeyDictionary()


def show_page() -> None:
    with st.sidebar:
        source = choose_source(brief=True)
    if source is None:
        st.subheader("Check a wafer's files", anchor=False)
        st.markdown(_INSTRUCTIONS)
        _show_site_table()
        return
    try:
        library, warnings = read_source(source)
    except NoSitesError:
        st.info(
            "These scans have no stage positions, so they need a table of the sites. To map them"
            " without one, pair them by order, under **Columns, pairing and images**."
        )
        return
    if library not in _checks_by_library:
        with st.spinner("Checking the scans…"):
            flags = flag_sites(library, np.arange(len(library.sites)))
            _checks_by_library[library] = _LibraryChecks(flags, build_library_heat_map(library))
    checks, site_count = _checks_by_library[library], len(library.sites)
    good_count = site_count - len(checks.flags)
    heading = f"{library.title}: {site_count:,} sites, {good_count:,} with a good scan"
    st.subheader(escape_markdown(heading), anchor=False)
    _show_next_steps(is_own=bool(source.patterns))
    _show_read_summary(library, checks.flags, warnings)
    _show_figures(library, checks)
    _show_tables(library, checks.flags)
    if library.credit:
        st.caption(escape_markdown(f"Data: {library.credit}."))


def _show_next_steps(*, is_own: bool) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Map it whole", type="primary"):
            close_job("map")
            st.switch_page(make_page("map"))
        if st.button("Run a campaign", help="See how few scans would have been enough."):
            st.switch_page(make_page("campaign"))
        if not is_own:
            st.button("Use your own files", on_click=open_library, args=[OWN_FILES])


def _show_site_table() -> None:
    store = get_upload_store()
    if table := store.get_path("compositions"):
        site_table = read_site_table(table, Source(over=store.get_text("over")).columns)
        lines = [f"{table.name} has {len(site_table.sites):,} sites.", *site_table.notes]
        st.info(escape_markdown(" ".join([*lines, "Now add their patterns."])))
        _show_sites(
            site_table.sites, "Sites", None, Marks(), st.columns(len(list_views(site_table.sites)))
        )


def _show_read_summary(library: Library, flags: dict[int, str], warnings: list[str]) -> None:
    with st.container(border=True):
        st.markdown(format_bullet_list(format_read_summary(library)))
    messages = [*map(strip_upload_paths, warnings)]
    for flag in sorted(set(flags.values()) - {"missing"}):
        sites = format_list([library.sites.names[site] for site in flags if flags[site] == flag])
        messages.append(f"A map leaves out {sites}: {_FLAG_DESCRIPTIONS.get(flag, flag)} ({flag}).")
    if library.files and lacks_wavelength(library):
        missing_value = "the unit of the axis" if library.unit is None else "the wavelength"
        messages.append(
            f"The files do not give {missing_value}. Crystal phases need it, so set it in the "
            "sidebar."
        )
    if messages:
        st.warning(format_bullet_list(messages))


def _show_figures(library: Library, checks: _LibraryChecks) -> None:
    sites = library.sites
    colourings: dict[str, Categories | Values | None] = {"Sites": None}
    if library.labels is not None:
        title = "Another program's labels" if library.solved_by else "Known phases"
        colourings = {title: build_labels_map(sites, library.labels).colouring} | colourings
    colourings |= {name: Values(values, name) for name, values in library.properties.items()}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox("Colour by", colourings, key="wafer-colour", width=340)
        show_site_id_input(sites, "wafer-id")
    site = get_selected_site(sites)
    marks = Marks(bad=[*checks.flags], selected=[] if site is None else [site])
    *containers, last_column = st.columns(len(list_views(sites)) + 1)
    _show_sites(sites, name, colourings[name], marks, containers)
    with last_column:
        heat_map_figure = render_heat_map(
            checks.heat_map, _FIGURE_HEIGHT_PIXELS, get_page_theme(), site
        )
        show_figure(heat_map_figure, "wafer-heat", select_site)
    with st.container(border=True):
        if site is None:
            st.caption("Click a site or a row of patterns to see its scan. Drag to zoom.")
            return
        file = library.files[site] if library.files else ""
        flag = checks.flags.get(site)
        details = [file and f"from {file}", flag and _FLAG_DESCRIPTIONS.get(flag, flag)]
        details += [f"{name} {value:.4g}" for name, value in library.properties_at(site).items()]
        description = escape_markdown("; ".join(filter(None, details)))
        st.markdown(f"**Site {escape_markdown(sites.describe(site))}** {description}")
        if not library.is_unmeasured(site):
            plot = build_scan_plot(library.pattern(site), "Its scan")
            show_figure(render_scan(plot, 280, get_page_theme()), "wafer-scan")


def _show_sites(
    sites: Sites,
    name: str,
    colouring: Categories | Values | None,
    marks: Marks,
    containers: Sequence[DeltaGenerator],
) -> None:
    for container, view in zip(containers, list_views(sites), strict=True):
        title = f"{name}, {'on the wafer' if view == 'wafer' else 'by composition'}"
        with container:
            site_map = SiteMap(sites, title, colouring, marks, view)
            show_map(site_map, f"wafer-{view}", _FIGURE_HEIGHT_PIXELS, select_site)


def _show_tables(library: Library, flags: dict[int, str]) -> None:
    site_columns = library.sites.columns()
    table = pd.DataFrame(
        site_columns | {n: v for n, v in library.properties.items() if n not in site_columns}
    )
    added = {"flag": [flags.get(site, "") for site in range(len(table))], "file": library.files}
    for name, column in added.items():
        if len(column):
            table.insert(
                2 if "id" in site_columns else 1, f"{name} " if name in table else name, column
            )
    flagged_sites = table.iloc[[*flags]].copy()
    flagged_sites.insert(
        0,
        "why",
        [_FLAG_DESCRIPTIONS.get(flag, flag) for flag in flags.values()],
        allow_duplicates=True,
    )
    skipped_files = pd.DataFrame(library.passed_over.items(), columns=["file", "why"])
    tables = {
        "Sites and their files" if library.files else "Sites": ("sites", table),
        f"Bad or missing scans ({len(flagged_sites):,})": ("bad_scans", flagged_sites),
        f"Passed over ({len(skipped_files):,})": ("passed_over", skipped_files),
    }
    for tab, (name, rows) in zip(st.tabs([*tables]), tables.values(), strict=True):
        with tab:
            if len(rows):
                st.dataframe(rows, hide_index=True, placeholder="")
                show_csv_button(name, rows.copy)
            else:
                st.caption("None.")
