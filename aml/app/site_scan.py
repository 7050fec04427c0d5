"""Show one site's region, and its scan with the fit and peaks."""

from collections.abc import Callable

import numpy as np
import streamlit as st

from aml.app.charts import get_page_theme, show_figure
from aml.campaign.result import Result
from aml.core.library import Pattern
from aml.diffraction.preparation import Preparation
from aml.phases.result import Identification
from aml.plots.plotly_renderer.patterns import render_scan
from aml.plots.specifications.result_maps import build_region_categories
from aml.plots.specifications.scan_plot import build_fit_plot, build_scan_plot

_MAX_LABELLED_PEAKS = 8  # more labels would obscure the scan
_LABEL_WIDTH_FRACTION = 0.04  # of the axis range


def describe_site_region(result: Result, site: int) -> str:
    phase_map = result.phase_map
    if not (names := result.region_names):
        return "no region yet"
    if phase_map.unknown[site]:
        return "unknown, with no usable scan near it"
    return f"{names[phase_map.labels[site]]}, confidence {phase_map.confidence[site]:.2f}"


def format_measured_properties(result: Result, site: int) -> str:
    known = ((name, values[site]) for name, values in result.properties.items())
    return ", ".join(f"{name} {value:.4g}" for name, value in known if np.isfinite(value))


def show_scan(
    result: Result,
    identification: Identification | None,
    site: int,
    get_excluded_scan: Callable[[int], Pattern | None],
    key: str,
) -> None:
    if not result.phase_map.measured[site]:
        flag = result.flags.get(site)
        if flag and (pattern := get_excluded_scan(site)):
            plot = build_scan_plot(pattern, f"Its scan is {flag}, and is left out of the map")
            show_figure(render_scan(plot, 280, get_page_theme()), key)
        else:
            st.caption(
                f"It has no scan in the map: it is {flag}." if flag else "It is not measured."
            )
        return
    pattern = result.pattern_at(site)
    peaks = (
        (result.preparation or Preparation(pattern.axis)).extract_signal(pattern.intensity).peaks
    )
    label_positions = _select_label_positions(
        peaks[:, 0].tolist(), _LABEL_WIDTH_FRACTION * float(np.ptp(pattern.axis))
    )
    if identification is not None and np.isfinite(identification.misfit[site]):
        title = f"Its scan and fit, with a misfit of {identification.misfit[site]:.1%}"
        plot, height = build_fit_plot(identification, site, title, label_positions), 460
    else:
        regions = build_region_categories(result)
        colour = regions.entries[regions.labels[site]].colour
        plot, height = (
            build_scan_plot(
                pattern, "Its scan" + _describe_mixture(result, site), label_positions, colour
            ),
            280,
        )
    show_figure(render_scan(plot, height, get_page_theme()), key)
    peak_list = ", ".join(
        f"{position:.4g} ({height / peaks[0, 1]:.0%})" for position, height, _ in peaks
    )
    st.caption(
        f"Peaks, tallest first: {peak_list}." if peak_list else "No peak stands above the noise."
    )


def _select_label_positions(positions: list[float], min_gap: float) -> list[float]:
    """Return the first positions that are over `min_gap` from every earlier selected one."""
    selected: list[float] = []
    for position in positions:
        if all(abs(position - other) > min_gap for other in selected):
            selected.append(position)
    return selected[:_MAX_LABELLED_PEAKS]


def _describe_mixture(result: Result, site: int) -> str:
    site_mixture = next((mixture for mixture in result.mixtures if mixture.site == site), None)
    if site_mixture is None:
        return ""
    fractions = zip(site_mixture.regions, site_mixture.fractions, strict=True)
    return ": a mixture of " + " and ".join(
        f"region {n} ({fraction:.0%})" for n, fraction in fractions
    )
