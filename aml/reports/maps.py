"""Tables, summary, report and output files of a phase map."""

import json
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aml.campaign.record import Record
from aml.campaign.result import Result
from aml.core.library import AXIS_TITLES, Library, Pattern, Sites
from aml.core.phase_map import NO_REGION
from aml.core.registry import format_backend_name
from aml.mapping.scores import Scores, score_map
from aml.readers.library import format_skipped_files
from aml.reports.classification import build_class_tables, summarise_classes
from aml.reports.findings import (
    build_region_summary_table,
    format_map_cautions,
    format_map_lines,
    format_uncertainty_lines,
)
from aml.reports.method_description import describe_mapping_method
from aml.reports.output_files import remove_files, resolve_output_directory, write_file
from aml.reports.properties import (
    build_property_tables,
    format_property_lines,
    summarise_properties,
)
from aml.reports.provenance import (
    INPUTS_HEADING,
    METHOD_HEADING,
    NO_OMISSIONS,
    OMISSIONS_HEADING,
    format_library_lines,
    format_omissions,
)
from aml.reports.read_summary import format_axis
from aml.reports.report import Report
from aml.store.plan import Notes

Labels = NDArray[np.generic] | None


def build_site_table(sites: Sites, site_indices: list[int]) -> pd.DataFrame:
    return pd.DataFrame(sites.columns()).iloc[site_indices].reset_index(drop=True)


def build_map_table(result: Result) -> pd.DataFrame:
    phase_map, site_indices = result.phase_map, range(len(result.sites))
    region_names = {region.number: region.name for region in result.regions} | {
        NO_REGION: "unknown"
    }
    mixtures = {
        mixture.site: " + ".join(
            f"{fraction:.2f} of {region_number}"
            for region_number, fraction in zip(mixture.regions, mixture.fractions, strict=True)
        )
        for mixture in result.mixtures
    }
    return build_site_table(result.sites, list(site_indices)).assign(
        phase=phase_map.known_labels,
        confidence=phase_map.confidence,
        measured=phase_map.measured,
        region_name=[region_names.get(label, "") for label in phase_map.known_labels],
        mixture=[mixtures.get(site, "") for site in site_indices],
        flag=[result.flags.get(site, "") for site in site_indices],
    )


def _get_axis_metadata(result: Result) -> dict[str, Any]:
    """Return the unit and wavelength of the axis; each is None if unknown."""
    pattern = next((region.pattern for region in result.regions if region.pattern), None)
    return {"unit": pattern and pattern.unit, "wavelength": pattern and pattern.wavelength}


def build_regions_table(result: Result) -> pd.DataFrame:
    site_names, axis_metadata = result.sites.names, _get_axis_metadata(result)
    decimals = 3 if axis_metadata["unit"] == "q_A" else 2  # the same resolution as in nm⁻¹
    rows = [
        (
            region.number,
            region.name,
            region.sites,
            "" if region.site is None else site_names[region.site],
            " ".join(f"{position:.{decimals}f}" for position in region.peaks),
        )
        for region in result.regions
    ]
    columns = ["region", "name", "sites", "typical_site", "main_peaks"]
    return pd.DataFrame(rows, columns=columns).assign(**axis_metadata)


def build_steps_table(record: Record, labels: Labels = None) -> pd.DataFrame:
    """Build one row per scan, with the metrics of the first map that included it."""
    steps, rows, scanned_sites = record.steps, [], set()
    revisions = [step.revision for step in steps]
    for scan in record.journal.scans:
        scanned_sites.add(scan.site)
        row = {
            "measured": len(scanned_sites),
            "site": scan.site,
            "uncertainty": np.nan,
            "seconds": np.nan,
        }
        if (index := bisect_left(revisions, scan.id)) < len(steps):
            row |= {"uncertainty": steps[index].uncertainty, "seconds": steps[index].seconds}
            if labels is not None:
                row |= score_map(labels, record.read_labels(steps[index]))._asdict()
        rows.append(row | {"flag": scan.flag or ""})
    columns = [
        "measured",
        "site",
        "uncertainty",
        "seconds",
        *(() if labels is None else Scores._fields),
        "flag",
    ]
    table = pd.DataFrame(rows, columns=columns)
    site_columns = build_site_table(record.sites, table["site"].tolist())
    return table.join(site_columns[[name for name in ("id", "x", "y") if name in site_columns]])


def summarise_result(result: Result, labels: Labels = None) -> dict[str, Any]:
    phase_map, settings, site_names = result.phase_map, result.settings, result.sites.names
    summary = {
        "library": result.title,
        "kernel": settings.kernel,
        "backend": format_backend_name(settings.backend),
        "sites": len(result.sites),
        "measured": int(phase_map.measured.sum()),
        "unknown_sites": int(phase_map.unknown.sum()),
        "converged": phase_map.converged,
        "uncertainty": phase_map.uncertainty,
        **_get_axis_metadata(result),
        "phase_regions": build_regions_table(result)
        .drop(columns=[*_get_axis_metadata(result)])
        .to_dict("records"),
        "mixtures": [
            asdict(mixture) | {"id": site_names[mixture.site]} for mixture in result.mixtures
        ],
        "flags": {site_names[site]: flag for site, flag in result.flags.items()},
        "excluded_ranges": result.preparation.excluded if result.preparation else (),
        "settings": asdict(settings),
        **summarise_properties(result),
        **summarise_classes(result),
    }
    if labels is not None and phase_map.regions:
        summary |= score_map(labels, phase_map.labels)._asdict()
    return summary


def _format_xy_file(title: str, pattern: Pattern) -> str:
    """Format two columns, with a header that gives `read_pattern` the unit and wavelength."""
    header_lines = [title]
    if pattern.wavelength:
        header_lines.append(f"Wavelength: {pattern.wavelength:.6f} Å")
    header_lines.append(f"{AXIS_TITLES[pattern.unit] if pattern.unit else 'axis'}, intensity")
    rows = (f"{x:.8g} {y:.8g}\n" for x, y in zip(pattern.axis, pattern.intensity, strict=True))
    return "".join(f"# {line}\n" for line in header_lines) + "".join(rows)


def build_result_report(
    result: Result,
    labels: Labels = None,
    *,
    crystal_report: Report | None = None,
    sections: Mapping[str, list[str]] | None = None,
    **extra_summary: Any,
) -> Report:
    """Merge `extra_summary` into the summary. `crystal_report` and `sections` come from a run."""
    from aml.reports.map_figures import OPTIONAL_FILE_GLOBS, build_map_figures

    summary, library = summarise_result(result, labels) | extra_summary, _get_library(result)
    crystal_report, run_sections = crystal_report or Report("", [], {}, {}), sections or {}
    figure_factories, captions = build_map_figures(result, crystal_report.figure_factories)
    input_lines = format_library_lines(library) if library else _format_axis_lines(result)
    omission_lines = format_omissions(summary) + format_skipped_files(
        library.passed_over if library else {}
    )
    method_lines = describe_mapping_method(result, summary, is_complete_library=library is not None)
    phase_lines, property_lines = (
        format_map_lines(result, summary) + crystal_report.verdict,
        format_property_lines(summary),
    )
    mixture = (
        property_lines + phase_lines if "sought" in summary else phase_lines + property_lines
    )  # the objective comes first
    tables = {"phase_map": build_map_table(result), "regions": build_regions_table(result)}
    return Report(
        f"Phase map of {result.title}" if result.title != Notes.title else result.title,
        [*mixture, *format_uncertainty_lines(result, summary)],
        tables | build_class_tables(result) | build_property_tables(result) | crystal_report.tables,
        {},
        figure_factories,
        {"summary.json": json.dumps(summary, indent=2, ensure_ascii=False) + "\n"},
        cautions=format_map_cautions(result),
        summary_tables={"Regions": build_region_summary_table(result)}
        | crystal_report.summary_tables,
        captions=captions | crystal_report.captions,
        sections={
            INPUTS_HEADING: run_sections.get(INPUTS_HEADING, input_lines),
            OMISSIONS_HEADING: omission_lines + run_sections.get(OMISSIONS_HEADING, [])
            or NO_OMISSIONS,
            METHOD_HEADING: method_lines
            + crystal_report.sections.get(METHOD_HEADING, [])
            + run_sections.get(METHOD_HEADING, []),
        },
        command=summary.get("command", ""),
        optional_file_globs=OPTIONAL_FILE_GLOBS + crystal_report.optional_file_globs,
    )


def _get_library(result: Result) -> Library | None:
    """Return the `Library` that supplies the patterns, or None if a run's `Record` does."""
    owner = getattr(result.pattern_at, "__self__", None)
    return owner if isinstance(owner, Library) else None


def _format_axis_lines(result: Result) -> list[str]:
    patterns = [region.pattern for region in result.regions if region.pattern][:1]
    return [
        f"Patterns: {format_axis(pattern.axis, pattern.unit, pattern.wavelength)}"
        for pattern in patterns
    ]


def save_region_patterns(result: Result, output_directory: Path) -> None:
    """Write each region's typical pattern to `regions/region_N.xy`, and delete stale files."""
    regions_directory, written_paths = resolve_output_directory(output_directory / "regions"), set()
    for region in result.regions:
        if (pattern := region.pattern) is not None:
            site = result.sites.describe(region.site or 0)
            text = _format_xy_file(
                f"Phase region {region.number} of {result.title}, at site {site}", pattern
            )
            written_paths.add(write_file(regions_directory / f"region_{region.number}.xy", text))
    remove_files(set(regions_directory.glob("region_*.xy")) - written_paths)


def save_result(
    result: Result,
    out: str | Path,
    labels: Labels = None,
    *,
    figures: str | Sequence[str] = "png",
    **extra_summary: Any,
) -> dict[str, Any]:
    """Write the map's tables, figures, report and summary to `out`, and return the summary.

    `figures` lists the figure formats. `extra_summary` is merged into the summary, and the report
    shows its `command` entry as the command that reproduces the map.
    """
    report = build_result_report(result, labels, **extra_summary)
    save_region_patterns(result, Path(out))
    report.save(out, figures)
    return summarise_result(result, labels) | extra_summary
