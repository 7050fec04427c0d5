"""Map a fully measured library, optionally identify its crystal phases, and save the report."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from aml.campaign.complete_library import map_library
from aml.campaign.result import Result
from aml.core.errors import InputError
from aml.core.library import Library, Sites
from aml.readers.tables.examples import read_examples
from aml.reports.maps import build_result_report, save_region_patterns
from aml.reports.report import Report
from aml.workflows.common import Observer, create_output_directory, format_command, load_source
from aml.workflows.requests import IdentifyRequest, MapRequest

if TYPE_CHECKING:
    from aml.phases.result import Identification


class MapOutcome(NamedTuple):
    library: Library
    result: Result
    identification: Identification | None
    report: Report
    summary: dict[str, Any]  # the contents of summary.json
    output_directory: Path


def execute_map(
    request: MapRequest,
    observer: Observer,
    *,
    command: str | None = None,
    notes_in_report: bool = False,
) -> MapOutcome:
    """`command` is shown in the report as the way to repeat it. It defaults to the request's own.

    `notes_in_report` adds the notes on the labelled examples to the report's warnings.
    """
    library = load_source(request.source, observer)
    keywords = request.overrides.to_keywords(library.sites)
    observer.report_stage("Finding the regions")
    examples, notes = read_examples(request.example_files, library.sites)
    for note in notes:
        observer.report_note(note)
    result = map_library(library, examples=examples or None, **keywords)
    warnings = [*notes] if notes_in_report else []
    identification = crystal_report = None
    if request.identification:
        try:
            identification, crystal_report = _identify(request.identification, library, observer)
        except InputError as error:  # the map is still useful without them
            warnings.append(f"The crystal phases were not identified. {error}")
    observer.report_stage("Writing the report")
    directory = create_output_directory(request.output_directory, "map")
    command = command or _format_commands(request, library.sites)
    metadata: dict[str, Any] = {"command": command, **library.simulation_note}
    report = build_result_report(result, library.labels, crystal_report=crystal_report, **metadata)
    report.cautions.extend(warnings)
    save_region_patterns(result, directory)
    report.save(directory, request.figure_formats)
    summary = json.loads(report.files["summary.json"])
    return MapOutcome(library, result, identification, report, summary, directory)


def _identify(
    request: IdentifyRequest, library: Library, observer: Observer
) -> tuple[Identification, Report]:
    from aml.reports.crystals import build_identification_report
    from aml.workflows.identify_phases import fit_phases, read_request_candidates

    identification = fit_phases(request, library, read_request_candidates(request), observer)
    return identification, build_identification_report(identification)


def _format_commands(request: MapRequest, sites: Sites) -> str:
    """Return the `aml map` command and, on a second line, the `aml identify` command if any."""
    source_options, settings = request.source.to_options(), dict(request.overrides.values)
    ranges = [f"{low:g}:{high:g}" for low, high in settings.pop("exclude_ranges", ())]
    excluded_rows = request.overrides.to_keywords(sites).get("exclude", ())
    settings["exclude"] = ",".join(sites.names[row] for row in excluded_rows) or None
    map_options = {
        **source_options,
        **settings,
        "exclude_range": ranges,
        "encoding": request.overrides.encoding,
        "examples": request.example_files,
    }
    commands = [format_command("map", map_options)]
    if identification := request.identification:
        identify_options = {
            **source_options,
            "labels": None,
            "exclude_range": ranges,
            "force": identification.force,
            "forbid": identification.forbid,
            "substrate": identification.substrate,
            "candidates": identification.candidates,
        }
        commands.append(format_command("identify", identify_options))
    return "\n".join(commands)
