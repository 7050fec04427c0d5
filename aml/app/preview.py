"""The preview of a library's sites, known phases and example patterns."""

import numpy as np
import streamlit as st

from aml.app.charts import show_map, show_panel
from aml.app.widgets import escape_markdown
from aml.core.arrays import scale_to_unit_range
from aml.core.library import Library, format_axis_title
from aml.plots.specifications.chart import Panel, Series
from aml.plots.specifications.result_maps import build_labels_map
from aml.plots.specifications.site_map import SiteMap


def show_preview(library: Library) -> None:
    left, right = st.columns(2)
    with left:
        _show_labels_map(library, "preview", 500)
    scanned_sites = np.flatnonzero(~np.isnan(library.patterns).all(axis=1))
    example_sites = scanned_sites[:: (len(scanned_sites) - 1) // 6 + 1 or 1]
    if library.labels is not None:
        example_sites = scanned_sites[
            np.unique(library.labels[scanned_sites], return_index=True)[1]
        ]
    scaled_patterns = scale_to_unit_range(library.patterns[example_sites], axis=1)
    series = [
        Series(f"Site {library.sites.names[site]}", library.axis, row - 1.1 * i, colour=i)
        for i, (site, row) in enumerate(zip(example_sites, scaled_patterns, strict=True))
    ]
    with right:
        show_panel(
            Panel(
                "Some of its diffraction patterns",
                format_axis_title(library.unit, library.wavelength),
                "",
                series,
            ),
            "preview-patterns",
            500,
        )
    if library.credit:
        st.caption(escape_markdown(f"Data: {library.credit}."))


def _show_labels_map(library: Library, key: str, height: int) -> None:
    if library.labels is None:
        show_map(SiteMap(library.sites, "Sites"), key, height)
    else:
        show_map(
            build_labels_map(library.sites, library.labels, get_labels_title(library)), key, height
        )


def get_labels_title(library: Library) -> str:
    if library.solved_by:
        return "Another program's solution"
    return (
        "The experts' map"
        if library.credit and library.origin == "measured"
        else "The known phases"
    )
