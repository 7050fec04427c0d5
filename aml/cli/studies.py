"""`aml benchmark` and `aml compare`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from aml.cli import options
from aml.cli.reporting import TerminalObserver, format_repeat_command, print_findings
from aml.cli.terminal import print_line, show_progress_bar
from aml.core.errors import InputError, Parameter
from aml.core.registry import ACQUISITION_NAMES, KERNEL_NAMES, get_backend_spec
from aml.workflows.common import create_output_directory, load_source

if TYPE_CHECKING:
    from aml.reports.report import Report


def save_study(report: Report, directory: Path, command: str) -> None:
    """Print the findings, and save `report` with the `command` that repeats it."""
    from aml.reports.output_files import resolve_output_path
    from aml.reports.report import PAGE_FILE_NAME

    print_findings(report)
    replace(report, command=command).save(directory)
    verdict, page = (
        resolve_output_path(directory / name).name for name in ("verdict.txt", PAGE_FILE_NAME)
    )
    print_line(f"Wrote {verdict}, {page}, the tables and the figures to {directory}.")


def _split_names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def run_benchmark(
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
    all_sites: Annotated[
        bool, Option("--all-sites", help="All of Fe-Ga-Pd, not the paper's 20 patterns.")
    ] = False,
    controls: Annotated[
        bool, Option("--controls", help="Add the identity, the noise's ridge and equal tuning.")
    ] = False,
    prepared: Annotated[
        bool, Option("--prepared", help="Prepare patterns as a campaign does.")
    ] = False,
    matrix: Annotated[
        list[Path] | None, Option(help="Add your own kernel matrix. Repeatable.", metavar="FILE")
    ] = None,
    subsets: Annotated[int, Option(help="Random training subsets a size.", min=1)] = 20,
    backend: options.Backend = None,
    feature_map: options.FeatureMap = None,
    qubits: options.Qubits = None,
    reps: options.Reps = None,
    bandwidth: options.Bandwidth = None,
    encoding: options.EncodingFile = None,
    shots: options.Shots = None,
    max_cost: options.MaxCost = None,
    dry_run: options.DryRun = False,
    seed: options.Seed = None,
    out: options.OutputDirectory = None,
) -> None:
    """Run the paper's few-shot study of quantum and classical kernels."""
    from aml.datasets.source import Source
    from aml.quantum.backends import DEFAULT_SHOTS
    from aml.reports.studies.few_shot import few_shot_report
    from aml.store.run_directories import STORE_FILE_NAME
    from aml.studies.few_shot import build_study_sample, few_shot_study
    from aml.studies.few_shot_kernels import read_kernel_matrix

    source = Source.parse_options(
        library, compositions, patterns, labels, unit, wavelength, over, poni, match
    ).resolve_library()
    loaded_library = load_source(source, TerminalObserver())
    settings = options.parse_overrides(
        backend=backend,
        feature_map=feature_map,
        qubits=qubits,
        reps=reps,
        bandwidth=bandwidth,
        encoding=encoding,
        shots=shots,
        seed=seed,
    ).to_keywords()
    if dry_run:
        from aml.quantum.ionq.prices import estimate_cost

        circuit_fields = {"feature_map", "qubits", "reps", "bandwidth"}
        circuit = {name: value for name, value in settings.items() if name in circuit_fields}
        sample = build_study_sample(
            loaded_library, all_sites, prepared, settings.get("weights"), seed or 0, circuit
        )
        entry_count = len(sample.sites) * (len(sample.sites) - 1) // 2
        estimate = estimate_cost(sample.feature_map, entry_count, shots or DEFAULT_SHOTS)
        for line in estimate.format_lines(backend or "exact"):
            print_line(line)
        return
    if get_backend_spec(backend or "exact").is_hardware and out is None:
        raise InputError(
            t"A paid study needs {Parameter('out')}: running it again with the same directory"
            t" reuses the entries that were paid for."
        )
    matrices = {file.stem: read_kernel_matrix(file) for file in matrix or ()}
    if len(matrices) < len(matrix or ()):
        raise InputError(
            t"Each {Parameter('matrix')} is named after its file, so the names must differ."
        )
    directory = create_output_directory(out, "benchmark")
    store = directory / STORE_FILE_NAME if get_backend_spec(backend or "exact").is_remote else None
    with show_progress_bar("Fitting classifiers") as progress:
        study = few_shot_study(
            loaded_library,
            all_sites=all_sites,
            controls=controls,
            prepared=prepared,
            matrices=matrices,
            subsets=subsets,
            max_cost=max_cost,
            store=store,
            progress=progress,
            **settings,
        )
    save_study(few_shot_report(study), directory, format_repeat_command(context, source.library))


def compare_campaigns(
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
    exclude_range: options.ExcludeRange = None,
    kernels: Annotated[
        str, Option(help=f"Any of {', '.join(KERNEL_NAMES)} and aria.")
    ] = "quantum,rbf,cosine",
    acquisitions: Annotated[
        str | None, Option(help=f"Any of {', '.join(ACQUISITION_NAMES)} (entropy,random).")
    ] = None,
    method: Annotated[
        str, Option(help="Any of default and published (the source paper's loop).")
    ] = "default",
    seeds: Annotated[int, Option(help="How many seeds, from 0.", min=1)] = 5,
    budget: Annotated[int, Option(help="Sites to measure in each campaign.", min=1)] = 40,
    batch: Annotated[int, Option(help="Sites to ask for at a time.", min=1)] = 1,
    phases: options.Phases = None,
    feature_map: options.FeatureMap = None,
    encoding: options.EncodingFile = None,
    workers: Annotated[
        int | None, Option(help="Local processes; by default, all cores.", min=1)
    ] = None,
    scheduler: Annotated[
        str | None, Option(help="A Dask scheduler to use instead.", metavar="ADDRESS")
    ] = None,
    out: options.OutputDirectory = None,
) -> None:
    """Plot learning curves of methods × kernels × acquisitions × seeds."""
    from aml.datasets.source import Source
    from aml.reports.studies.campaign_comparison import comparison_report
    from aml.studies.campaign_comparison import compare

    source = Source.parse_options(
        library, compositions, patterns, labels, unit, wavelength, over, poni, match
    ).resolve_library()
    loaded_library = load_source(source, TerminalObserver())
    settings = options.parse_overrides(
        exclude_range=exclude_range, phases=phases, feature_map=feature_map, encoding=encoding
    ).to_keywords()
    settings["method"] = _split_names(method)
    directory = create_output_directory(out, "compare")
    with show_progress_bar("Running campaigns") as progress:
        comparison = compare(
            loaded_library,
            _split_names(kernels),
            None if acquisitions is None else _split_names(acquisitions),
            seeds,
            budget=budget,
            batch=batch,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
            **settings,
        )
    save_study(
        comparison_report(comparison), directory, format_repeat_command(context, source.library)
    )
