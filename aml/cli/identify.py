"""`aml identify`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context

from aml.cli import options
from aml.cli.reporting import TerminalObserver, format_repeat_command, print_findings
from aml.cli.terminal import print_line


def _declare_role_option(help_text: str) -> Any:
    return options.declare_option("Candidates", f"{help_text} Repeatable.", metavar="NAME")


def identify_phases(
    context: Context,
    scan: Annotated[list[Path] | None, Argument(help="Scan files, instead of a library.")] = None,
    candidates: Annotated[
        Path | None,
        options.declare_option("Candidates", "A directory of CIFs or stick files.", metavar="DIR"),
    ] = None,
    force: Annotated[
        list[str] | None, _declare_role_option("A candidate that is known to be there.")
    ] = None,
    forbid: Annotated[list[str] | None, _declare_role_option("A candidate to leave out.")] = None,
    substrate: Annotated[
        list[str] | None, _declare_role_option("A candidate to fit but not count.")
    ] = None,
    library: options.LibraryName = None,
    compositions: options.Compositions = None,
    patterns: options.Patterns = None,
    unit: options.Unit = None,
    wavelength: options.Wavelength = None,
    over: options.Over = None,
    poni: options.Poni = None,
    match: options.Match = None,
    exclude_range: options.ExcludeRange = None,
    figures: options.Figures = "png",
    out: options.OutputDirectory = None,
) -> None:
    """Name the crystal phases, with their fractions and lattices."""
    from aml.datasets.source import Source
    from aml.reports.output_files import resolve_output_path
    from aml.reports.report import PAGE_FILE_NAME
    from aml.workflows.identify_phases import execute_identification
    from aml.workflows.requests import IdentifyRequest

    request = IdentifyRequest(
        source=Source.parse_options(
            library, compositions, patterns, None, unit, wavelength, over, poni, match
        ),
        scan_files=tuple(scan or ()),
        candidates=candidates,
        force=tuple(force or ()),
        forbid=tuple(forbid or ()),
        substrate=tuple(substrate or ()),
        exclude_ranges=options.parse_ranges(exclude_range),
        figure_formats=figures,
        output_directory=out,
    )
    command = format_repeat_command(context, request.source.library)
    report, directory = execute_identification(request, TerminalObserver(), command=command)
    print_findings(report)
    page_name = resolve_output_path(directory / PAGE_FILE_NAME).name
    print_line(f"Wrote {page_name}, the tables and the figures to {directory}.")
