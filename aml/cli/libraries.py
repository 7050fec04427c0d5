"""`aml map`, `aml inspect` and `aml fetch`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from aml.cli import options
from aml.cli.reporting import TerminalObserver, format_repeat_command
from aml.cli.terminal import print_line


def map_library(
    context: Context,
    library: options.LibraryName = None,
    compositions: options.Compositions = None,
    patterns: options.Patterns = None,
    labels: options.Labels = None,
    unit: options.Unit = None,
    wavelength: options.Wavelength = None,
    over: options.Over = None,
    poni: options.Poni = None,
    match: options.Match = None,
    exclude: options.Exclude = None,
    exclude_range: options.ExcludeRange = None,
    kernel: options.Kernel = None,
    backend: options.Backend = None,
    feature_map: options.FeatureMap = None,
    encoding: options.EncodingFile = None,
    phases: options.Phases = None,
    examples: Annotated[
        list[Path] | None,
        Option(help="Labelled sites, to classify the rest from. Repeatable.", metavar="FILE"),
    ] = None,
    maximise: options.Maximise = None,
    minimise: options.Minimise = None,
    seed: options.Seed = None,
    figures: options.Figures = "png",
    out: options.OutputDirectory = None,
) -> None:
    """Map a fully measured library in one go."""
    from aml.campaign.result import Classified
    from aml.cli.live import print_summary
    from aml.datasets.source import Source
    from aml.reports.classification import format_example_lines
    from aml.workflows.map_library import execute_map
    from aml.workflows.requests import MapRequest

    request = MapRequest(
        source=Source.parse_options(
            library, compositions, patterns, labels, unit, wavelength, over, poni, match
        ),
        overrides=options.parse_overrides(
            exclude=exclude,
            exclude_range=exclude_range,
            kernel=kernel,
            backend=backend,
            feature_map=feature_map,
            encoding=encoding,
            phases=phases,
            maximise=maximise,
            minimise=minimise,
            seed=seed,
        ),
        example_files=tuple(examples or ()),
        figure_formats=figures,
        output_directory=out,
    )
    command = format_repeat_command(context, request.source.library)
    outcome = execute_map(request, TerminalObserver(), command=command)
    print_summary(outcome.summary, outcome.output_directory)
    if isinstance(outcome.result, Classified):
        for line in format_example_lines(outcome.result):
            print_line(line)


def inspect_files(
    scan: Annotated[
        Path | None, Argument(help="A file or directory of scans, with no table.")
    ] = None,
    library: options.LibraryName = None,
    compositions: options.Compositions = None,
    patterns: options.Patterns = None,
    labels: options.Labels = None,
    unit: options.Unit = None,
    wavelength: options.Wavelength = None,
    over: options.Over = None,
    poni: options.Poni = None,
    match: options.Match = None,
    out: options.OutputDirectory = None,
) -> None:
    """Say what is read from your files, and draw it."""
    from aml.datasets.source import Source
    from aml.plots.matplotlib_renderer.figures import render_figure
    from aml.reports.output_files import encode_csv, write_file
    from aml.workflows.common import create_output_directory
    from aml.workflows.inspect_source import inspect_source

    source = Source.parse_options(
        library, compositions, patterns, labels, unit, wavelength, over, poni, match
    )
    inspection = inspect_source(source, scan)
    for line in inspection.lines:
        print_line(line)
    directory = create_output_directory(out, "inspect")
    figure_path = write_file(directory / "inspect.png", render_figure(inspection.figure, dpi=150))
    if inspection.table is None:
        print_line(f"Wrote {figure_path}.")
    else:
        table_path = write_file(directory / "sites.csv", encode_csv(inspection.table))
        print_line(f"Wrote {figure_path} and {table_path.name}.")


def fetch_datasets(
    names: Annotated[
        list[str] | None,
        Argument(help="fe-ga-pd, fe-co-ni, bi-cu-v, ge-sb-te, al-li-fe or ionq; by default all."),
    ] = None,
) -> None:
    """Download the public data ahead of time."""
    from aml.core.arrays import check_choice
    from aml.datasets import downloads

    registry = downloads.load_registry()
    for name in [check_choice(name.lower(), "data set", registry) for name in names or registry]:
        directory = downloads.fetch_collection(name)[0].parent
        print_line(f"{name} is in {directory}. Credit: {registry[name]['credit']}.")
