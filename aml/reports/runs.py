"""The report and output files of a run, and the command that reproduces it."""

import json
import logging
import shlex
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from aml.campaign.record import Record
from aml.campaign.result import Result, build_result
from aml.campaign.settings import Settings
from aml.campaign.stopping import Stop
from aml.core.errors import InputError
from aml.core.library import SIMULATED_NOTE
from aml.reports.maps import Labels, build_result_report, build_steps_table, save_region_patterns
from aml.reports.output_files import resolve_output_path
from aml.reports.provenance import (
    INPUTS_HEADING,
    METHOD_HEADING,
    OMISSIONS_HEADING,
    format_record_lines,
    format_steering_lines,
)
from aml.reports.report import FIGURE_FORMATS, PAGE_FILE_NAME, Report

log = logging.getLogger(__name__)


def format_repeat_command(record: Record) -> str:
    """Format the command that reproduces the run, except for its manual actions."""
    settings, source = record.settings, record.notes.source
    defaults = asdict(Settings(feature_map=settings.feature_map, backend=settings.backend))
    explicit_options = ("kernel", "backend", "phases", "seed")
    defaults["feature_map"] = "peters"
    options: dict[str, Any] = (source.to_options() if source else {}) | {
        name: value
        for name, value in asdict(settings).items()
        if name in explicit_options or value != defaults[name]
    }
    if options.pop("weights", None):
        options = {k: v for k, v in options.items() if k not in ("qubits", "reps", "bandwidth")}
    arguments = ["aml", "run"]
    for name, value in (options | record.plan.get_given_options()).items():
        flag = "--" + name.replace("_", "-")
        if name == "exclude_ranges":
            arguments += [
                argument
                for low, high in value
                for argument in ("--exclude-range", f"{low:g}:{high:g}")
            ]
        elif name == "exclude":
            arguments += [flag, ",".join(record.sites.names[site] for site in value)]
        elif isinstance(value, bool):
            arguments.append(flag if value else f"--no-{flag[2:]}")
        elif value is not None:
            arguments += [flag, str(value)]
    directory_state = record.facts.watched_directory
    for name in directory_state["admitted"] if directory_state else ():
        arguments += ["--admit", name]
    return shlex.join(arguments)


def build_run_report(record: Record, stop: Stop | None = None, labels: Labels = None) -> Report:
    """Build the report from the store alone, so that it works for running or crashed runs too."""
    return _assemble_report(
        record, build_result(record), labels, _summarise_run(record, stop), _identify_phases(record)
    )


def save_run(
    record: Record,
    output_directory: Path,
    stop: Stop | None,
    labels: Labels = None,
    *,
    figures: str | Sequence[str] = FIGURE_FORMATS,
) -> dict[str, Any]:
    """Write every output, and return the summary."""
    result = build_result(record)
    report = _assemble_report(
        record, result, labels, _summarise_run(record, stop), _identify_phases(record)
    )
    save_region_patterns(result, output_directory)
    report.save(output_directory, figures)
    return json.loads(report.files["summary.json"])


def refresh_outputs(
    record: Record, out: str | Path, labels: Labels = None, *, figures: bool = False
) -> None:
    """Update the output directory `out` after a change to the run, such as a correction.

    If `figures` is false, only the tables and summary are rewritten, which is fast, and
    `report.html` is marked as outdated. Crystal phases are then refitted only if the scans changed.
    """
    from aml.reports.html_page import mark_outdated

    out, result = Path(out), build_result(record)
    summary_path = resolve_output_path(out / "summary.json")
    previous_summary = json.loads(summary_path.read_bytes()) if summary_path.exists() else {}
    has_same_scans = previous_summary.get("measured") == result.phase_map.measured.sum()
    stop = (
        Stop.__members__.get(previous_summary.get("stopped", "").upper())
        if has_same_scans
        else None
    )
    if stop is Stop.CONVERGED and not result.phase_map.converged:
        stop = None
    if figures:
        save_run(record, out, stop, labels)
        return
    if has_same_scans and "identification" in previous_summary:
        identification_output = _IdentificationOutput(
            None, {"identification": previous_summary["identification"]}
        )
    else:
        identification_output = _identify_phases(record)
    save_region_patterns(result, out)
    _assemble_report(
        record, result, labels, _summarise_run(record, stop), identification_output
    ).save_tables(out)
    mark_outdated(out / PAGE_FILE_NAME)


class _IdentificationOutput(NamedTuple):
    report: Report | None
    summary: dict[str, Any]


def _identify_phases(record: Record) -> _IdentificationOutput:
    if not (record.facts.candidates and record.journal.good_scans):
        return _IdentificationOutput(None, {})
    from aml.campaign.crystal_phases import identify_run_phases
    from aml.reports.crystals import build_identification_report, summarise_identification

    try:
        identification = identify_run_phases(record)
    except InputError as error:  # the map is saved without an identification
        log.warning(line := f"The crystal phases were not named. {error}")
        return _IdentificationOutput(
            Report("", [line], {}, {}), {"identification": {"error": str(error)}}
        )
    return _IdentificationOutput(
        build_identification_report(identification),
        {"identification": summarise_identification(identification)},
    )


def _summarise_run(record: Record, stop: Stop | None) -> dict[str, Any]:
    """Return the summary entries that a run has in addition to those of its map."""
    summary: dict[str, Any] = {}
    if stop is not None:
        summary |= {"stopped": stop.name.lower(), "stopped_because": stop.value}
    summary |= {"unit": record.unit, "wavelength": record.wavelength}
    summary["command"] = format_repeat_command(record)
    if record.steps and record.steps[-1].shrinkage is not None:
        summary["shrinkage"] = record.steps[-1].shrinkage
    if (ledger := record.store.ledger).list_jobs():
        summary["dollars_spent_or_reserved"] = ledger.get_committed_cost()
    if directory_state := record.facts.watched_directory:
        summary["held_aside"] = directory_state["held"]
    if record.notes.is_simulated:
        summary["note"] = SIMULATED_NOTE
    return summary


def _assemble_report(
    record: Record,
    result: Result,
    labels: Labels,
    run_summary: dict[str, Any],
    identification_output: _IdentificationOutput,
) -> Report:
    from aml.reports.map_figures import PROGRESS_CAPTION, plot_progress

    sections = {
        INPUTS_HEADING: format_record_lines(record),
        METHOD_HEADING: format_steering_lines(record),
    }
    sections[OMISSIONS_HEADING] = list(record.notes.passed_over)
    if withdrawn_count := len(record.journal.withdrawn):
        sections[OMISSIONS_HEADING].append(
            f"Scans that were withdrawn or replaced: {withdrawn_count:,}."
        )
    report = build_result_report(
        result,
        labels,
        crystal_report=identification_output.report,
        sections=sections,
        **run_summary,
        **identification_output.summary,
    )
    steps = build_steps_table(record, labels)
    progress = {"progress": partial(plot_progress, steps, result)} if len(record.steps) > 1 else {}
    return replace(
        report,
        tables={"steps": steps} | report.tables,
        figure_factories=report.figure_factories | progress,
        captions=report.captions | {"progress": PROGRESS_CAPTION},
        # No command can reproduce a run whose scans were supplied through the Python API.
        command=report.command if record.notes.source else "",
    )
