"""Report lines that list the inputs, the omitted data and the user's interventions."""

from collections.abc import Mapping
from typing import Any

from aml.campaign.record import Record
from aml.core.formatting import format_list
from aml.core.library import Library
from aml.datasets.downloads import load_registry
from aml.diffraction.preparation import Ranges
from aml.reports.findings import format_count
from aml.reports.read_summary import format_axis, format_read_summary

INPUTS_HEADING, OMISSIONS_HEADING, METHOD_HEADING = "What was read", "What was left out", "Method"
NO_OMISSIONS = ["Nothing."]
_MAX_LISTED_NAMES = 40  # per sentence; the tables list all names


def format_library_lines(library: Library) -> list[str]:
    lines = [f"{library.title}: {format_count(len(library.sites), 'site')}."]
    if library.credit:
        lines.append(f"Credit: {library.credit.rstrip('.')}.")
    return lines + format_read_summary(library)


def format_record_lines(record: Record) -> list[str]:
    journal, source = record.journal, record.notes.source
    lines = [
        f"{format_count(len(journal.scans), 'scan')} of"
        f" {format_count(len(journal.attempt_counts), 'site')}, among {len(record.sites):,} over"
        f" {format_list(record.sites.elements, _MAX_LISTED_NAMES)}."
    ]
    if source is None:
        lines.append("A program gave the scans to the run.")
    elif source.watch:
        lines.append(f"The scans were read from {source.watch} as they came.")
    else:
        pattern_source = source.patterns or f"the stored library, {record.notes.title}"
        lines.append(
            f"The run was a replay: each pattern that it asked for came from {pattern_source}."
        )
    if source and (dataset := load_registry().get(source.library or "")):
        lines.append(f"Credit: {dataset['credit'].rstrip('.')}.")
    if source and source.compositions:
        lines.append(f"The sites came from {source.compositions}.")
    lines += record.notes.remarks
    if record.axis is not None:
        lines.append(f"Patterns: {format_axis(record.axis, record.unit, record.wavelength)}")
    return lines


def format_steering_lines(record: Record) -> list[str]:
    """Describe the prior, candidates and manual actions that influenced the run."""
    names, lines = record.sites.names, []
    if record.facts.prior:
        lines.append(
            "A prior gave the regions that were expected, as evidence that scans overrule."
        )
    if candidates := record.facts.candidates:
        lines.append(
            f"Each scan was fitted with phases from {format_count(len(candidates), 'candidate')}."
            " Their fields steered the run, and named its regions."
        )
    chosen_sites = [
        event.site
        for event in record.journal.active_events
        if event.kind == "choose" and event.site is not None
    ]
    for verb_phrase, sites in (
        ("chose", chosen_sites),
        ("set the region of", record.journal.corrections),
    ):
        if distinct_names := [names[site] for site in dict.fromkeys(sites)]:
            lines.append(
                f"The user {verb_phrase} {format_count(len(distinct_names), 'site')}, which a"
                f" repeat would not do: {format_list(distinct_names, _MAX_LISTED_NAMES)}."
            )
    return lines


def format_excluded_ranges(ranges: Ranges) -> list[str]:
    spans = ", ".join(f"{low:.4g} to {high:.4g}" for low, high in ranges)
    return [f"Parts of the axis, as the substrate's or by request: {spans}."] if spans else []


def format_omissions(summary: Mapping[str, Any]) -> list[str]:
    site_names_by_flag: dict[str, list[str]] = {}
    for name, flag in summary["flags"].items():
        site_names_by_flag.setdefault(flag, []).append(name)
    lines = [
        f"Sites marked {flag}: {format_list(names, _MAX_LISTED_NAMES)}."
        for flag, names in site_names_by_flag.items()
    ]
    lines += format_excluded_ranges(summary["excluded_ranges"])
    if held_files := summary.get("held_aside"):
        lines.append(
            f"Files that were held aside: {format_list(list(held_files), _MAX_LISTED_NAMES)}."
        )
    return lines
