"""Identify the crystal phases of a library or of scan files, and save the report."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aml.core.library import Library, Pattern
from aml.phases.identification import identify
from aml.phases.result import Identification
from aml.readers import scans as scan_reader
from aml.readers.library import format_skipped_files
from aml.reports import provenance
from aml.reports.crystals import build_identification_report
from aml.reports.read_summary import format_axis
from aml.reports.report import Report
from aml.structures.candidates import Candidate, read_candidates
from aml.workflows.common import Observer, create_output_directory, load_source
from aml.workflows.requests import IdentifyRequest


class IdentifyOutcome(NamedTuple):
    report: Report
    output_directory: Path


def execute_identification(
    request: IdentifyRequest, observer: Observer, *, command: str = ""
) -> IdentifyOutcome:
    """`command` is shown in the report as the way to repeat it."""
    scans: Library | list[tuple[str, Pattern]]
    scans = _read_scans(request) if request.scan_files else load_source(request.source, observer)
    candidates = read_request_candidates(request)
    directory = create_output_directory(request.output_directory, "identify")
    identification = fit_phases(request, scans, candidates, observer)
    sections = _describe_inputs(request, scans, candidates)
    report = build_identification_report(identification, command=command, sections=sections)
    report.save(directory, request.figure_formats)
    return IdentifyOutcome(report, directory)


def read_request_candidates(request: IdentifyRequest) -> Sequence[Candidate] | None:
    return read_candidates(request.candidates) if request.candidates else None


def fit_phases(
    request: IdentifyRequest,
    scans: Library | list[tuple[str, Pattern]],
    candidates: Sequence[Candidate] | None,
    observer: Observer,
) -> Identification:
    """`scans` is the request's library, or the name and pattern of each of its scans."""
    names = title = None
    if isinstance(scans, list):
        names, files = [name for name, _ in scans], request.scan_files
        title = files[0].name if len(files) == 1 else f"{len(scans)} scans"
    observer.report_stage("Choosing the crystal phases")
    with observer.track_progress("Fitting scans") as progress:
        return identify(
            [pattern for _, pattern in scans] if isinstance(scans, list) else scans,
            candidates,
            force=request.force,
            forbid=request.forbid,
            substrate=request.substrate,
            exclude_ranges=request.exclude_ranges,
            names=names,
            title=title,
            progress=progress,
        )


def _read_scans(request: IdentifyRequest) -> list[tuple[str, Pattern]]:
    """Return every scan of each file, with a name that distinguishes it from the others."""
    source, files = request.source, request.scan_files
    has_unique_names = len({file.name for file in files}) == len(files)
    poni = Path(source.poni) if source.poni else None
    named_patterns = []
    for file in files:
        scans = scan_reader.read_scans(
            file, unit=source.unit, wavelength=source.wavelength, poni=poni
        )
        file_name = file.name if has_unique_names else str(file)
        for number, scan in enumerate(scans, 1):
            name = file_name if len(scans) == 1 else f"{file_name} #{number} {scan.name or ''}"
            named_patterns.append((name.strip(), scan.pattern))
    return named_patterns


def _describe_inputs(
    request: IdentifyRequest,
    scans: Library | list[tuple[str, Pattern]],
    candidates: Sequence[Candidate] | None,
) -> dict[str, list[str]]:
    """Return the report's sections on what was read and what was omitted."""
    omitted_lines = provenance.format_excluded_ranges(request.exclude_ranges)
    if isinstance(scans, list):
        read_lines = [
            f"{name}: {format_axis(pattern.axis, pattern.unit, pattern.wavelength)}"
            for name, pattern in scans
        ]
    else:
        read_lines = provenance.format_library_lines(scans)
        omitted_lines += format_skipped_files(scans.passed_over)
    read_lines.append(
        "No candidates were given, so the phases were learnt from the scans alone."
        if candidates is None
        else f"Candidates to choose from: {len(candidates):,}."
    )
    return {provenance.INPUTS_HEADING: read_lines, provenance.OMISSIONS_HEADING: omitted_lines}
