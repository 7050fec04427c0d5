"""Summaries, figures and tables for `aml inspect`."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from aml.core.arrays import Floats
from aml.core.formatting import format_list
from aml.core.library import Library, Pattern, Sites, format_system_name
from aml.diffraction.quality import flag_scan, flag_sites
from aml.plots.library import plot_library, plot_pattern, plot_sites
from aml.readers.tables.sites import SiteTable
from aml.reports.read_summary import format_axis, format_read_summary


class Inspection(NamedTuple):
    lines: list[str]
    figure: Figure
    table: pd.DataFrame | None = None


def _format_site_lines(sites: Sites, name: str) -> list[str]:
    ranges = zip(
        sites.elements, sites.compositions.min(axis=0), sites.compositions.max(axis=0), strict=True
    )
    return [
        (
            f"{name}: {len(sites):,} sites,"
            f" {'with' if sites.coordinates is not None else 'without'} coordinates."
        ),
        "Columns: "
        + ", ".join(f"{element} {low:.3g} to {high:.3g}" for element, low, high in ranges)
        + ".",
        (
            f"Ids{'' if sites.ids else ' (row numbers, as the table has none)'}:"
            f" {format_list(sites.names)}."
        ),
    ]


def inspect_pattern(pattern: Pattern, name: str) -> Inspection:
    lines = [f"{name}: {format_axis(pattern.axis, pattern.unit, pattern.wavelength)}"]
    masked = np.isnan(pattern.intensity)
    if not masked.all():
        lines.append(f"Strongest at {pattern.axis[np.nanargmax(pattern.intensity)]:.5g}.")
    if masked.any():
        lines.append(f"Masked points: {masked.sum():,}.")
    if flag := flag_scan(pattern.intensity, axis=pattern.axis):
        lines.append(f"The scan looks {flag}.")
    return Inspection(lines, plot_pattern(pattern, name))


def inspect_sites(table: SiteTable, name: str) -> Inspection:
    sites = table.sites
    return Inspection(
        [*_format_site_lines(sites, name), *table.notes],
        plot_sites(sites, format_system_name(sites)),
        pd.DataFrame(_merge_columns(sites, table.properties)),
    )


def _merge_columns(sites: Sites, properties: dict[str, Floats]) -> dict[str, object]:
    site_columns = sites.columns()
    return {
        **site_columns,
        **{name: values for name, values in properties.items() if name not in site_columns},
    }


def inspect_library(library: Library) -> Inspection:
    names = library.sites.names
    flag_by_site = flag_sites(library, np.arange(len(names)))
    flags = [flag_by_site.get(site, "") for site in range(len(names))]
    table = pd.DataFrame(_merge_columns(library.sites, library.properties)).assign(flag=flags)
    lines = [*_format_site_lines(library.sites, library.title), *format_read_summary(library)]
    if (masked := np.isnan(library.patterns).sum(axis=1) % len(library.axis)).any():
        lines.append(
            f"Scans with masked points: {(masked > 0).sum():,}, with up to {masked.max():,} each."
        )
    if library.files:
        table["file"] = library.files
    if library.labels is not None:
        table["label"] = library.labels
        lines.append(f"Labels: {format_list(np.unique(library.labels).tolist(), 10)}.")
    if flagged_sites := [
        f"{site} ({flag})" for site, flag in zip(names, flags, strict=True) if flag
    ]:
        lines.append(f"Scans that a map would leave out: {format_list(flagged_sites)}.")
    return Inspection(lines, plot_library(library), table)
