"""`aml diagnose`, `aml train`, `aml regress` and `aml descent`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from aml.cli import options
from aml.cli.reporting import TerminalObserver, format_repeat_command
from aml.cli.studies import save_study
from aml.cli.terminal import print_line, show_progress_bar
from aml.core.errors import InputError, Parameter
from aml.workflows.common import create_output_directory, load_source

if TYPE_CHECKING:
    from aml.datasets.source import Source
    from aml.studies.problem import Problem

Table = Annotated[
    Path | None,
    options.declare_option("Data", "A table of features, instead of a library.", metavar="FILE"),
]
Target = Annotated[
    str | None,
    options.declare_option(
        "Data", "The table's column, or the library's property, to predict.", metavar="NAME"
    ),
]


TargetKind = Annotated[
    str | None,
    options.declare_option(
        "Data", "What the target holds, if in doubt.", metavar="classes|numbers"
    ),
]


def _load_problem(
    source: Source,
    table: Path | None,
    target: str | None,
    target_kind: str | None,
    seed: int | None,
    *,
    is_numeric: bool = False,
) -> tuple[Problem, str | None]:
    """Return the problem, and the name of the built-in library that it comes from, if any."""
    from aml.core.arrays import check_choice
    from aml.studies.problem import Problem

    keywords: dict[str, Any] = {"has_classes": None, "numeric": is_numeric, "seed": seed or 0}
    if target_kind is not None:
        choices = ("numbers",) if is_numeric else ("classes", "numbers")
        keywords["has_classes"] = check_choice(target_kind, "kind of target", choices) == "classes"
    if not table:
        source = source.resolve_library()
        library = load_source(source, TerminalObserver())
        return Problem.from_library(library, target, **keywords), source.library
    if source.library or source.get_paths():
        raise InputError(t"Give {Parameter('table')} or a library, not both.")
    if source.to_options():
        raise InputError(
            t"{Parameter('over')}, {Parameter('match')}, {Parameter('unit')} and"
            t" {Parameter('wavelength')} are for patterns, and not for a {Parameter('table')}."
        )
    return Problem.from_table(table, target, **keywords), None


def diagnose_kernels(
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
    table: Table = None,
    target: Target = None,
    target_kind: TargetKind = None,
    precision: Annotated[
        float, Option(help="The standard error required of a kernel entry.")
    ] = 0.01,
    seed: options.Seed = None,
    out: options.OutputDirectory = None,
) -> None:
    """Say whether a quantum kernel is worth running on your data."""
    from aml.datasets.source import Source
    from aml.reports.studies.kernel_diagnostics import diagnosis_report
    from aml.studies.kernel_diagnostics import diagnose

    source = Source.parse_options(
        library, compositions, patterns, labels, unit, wavelength, over, poni, match
    )
    problem, library_name = _load_problem(source, table, target, target_kind, seed)
    directory = create_output_directory(out, "diagnose")
    with show_progress_bar("Scoring kernels") as progress:
        diagnosis = diagnose(problem, precision=precision, seed=seed or 0, progress=progress)
    save_study(diagnosis_report(diagnosis), directory, format_repeat_command(context, library_name))


def train_feature_map(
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
    table: Table = None,
    target: Target = None,
    target_kind: TargetKind = None,
    evaluate: Annotated[
        bool, Option("--evaluate", help="Also test training on 10 and 15 rows against cosine.")
    ] = False,
    seed: options.Seed = None,
    out: options.OutputDirectory = None,
) -> None:
    """Train the feature map's encoding on labelled data."""
    from aml.datasets.source import Source
    from aml.reports.output_files import resolve_output_path
    from aml.reports.studies.training import training_report
    from aml.studies.training import evaluate_training, train_encoding

    source = Source.parse_options(
        library, compositions, patterns, labels, unit, wavelength, over, poni, match
    )
    problem, library_name = _load_problem(source, table, target, target_kind, seed)
    directory = create_output_directory(out, "train")
    evaluation, encoding_path = None, directory / "encoding.json"
    if encoding_path.exists():
        raise InputError(
            t"{directory} already holds an encoding, which runs may rely on. Choose another"
            t" {Parameter('out')}."
        )
    if evaluate:
        with show_progress_bar("Training on subsets") as progress:
            evaluation = evaluate_training(problem, seed=seed or 0, progress=progress)
    with show_progress_bar("Training") as progress:
        encoding = train_encoding(problem, seed=seed or 0, progress=progress)
    save_study(
        training_report(problem, encoding, evaluation),
        directory,
        format_repeat_command(context, library_name),
    )
    if not encoding.is_for_a_table:
        print_line(
            f"To use it on patterns: aml run --encoding {resolve_output_path(encoding_path)}"
        )


def compare_regressions(
    context: Context,
    library: options.LibraryName = None,
    compositions: options.Compositions = None,
    patterns: options.Patterns = None,
    unit: options.Unit = None,
    wavelength: options.Wavelength = None,
    over: options.Over = None,
    poni: options.Poni = None,
    match: options.Match = None,
    table: Table = None,
    target: Target = None,
    target_kind: TargetKind = None,
    test_rows: Annotated[
        int | None, Option(help="Test on the last rows, instead of cross-validating.", min=1)
    ] = None,
    seed: options.Seed = None,
    out: options.OutputDirectory = None,
) -> None:
    """Compare kernels by ridge regression on a numeric target."""
    from aml.datasets.source import Source
    from aml.reports.studies.kernel_comparison import contest_report
    from aml.studies.kernel_comparison import head_to_head

    source = Source.parse_options(
        library, compositions, patterns, None, unit, wavelength, over, poni, match
    )
    problem, library_name = _load_problem(source, table, target, target_kind, seed, is_numeric=True)
    directory = create_output_directory(out, "regress")
    with show_progress_bar("Scoring kernels") as progress:
        contest = head_to_head(problem, test_rows=test_rows, seed=seed or 0, progress=progress)
    save_study(contest_report(contest), directory, format_repeat_command(context, library_name))


def show_double_descent(
    context: Context,
    library: options.LibraryName = None,
    compositions: options.Compositions = None,
    patterns: options.Patterns = None,
    unit: options.Unit = None,
    wavelength: options.Wavelength = None,
    over: options.Over = None,
    poni: options.Poni = None,
    match: options.Match = None,
    table: Table = None,
    target: Target = None,
    target_kind: TargetKind = None,
    qubits: Annotated[int, Option(help="Up to 4.", min=1)] = 3,
    size: Annotated[
        int | None, Option(help="Your training size; by default, all the rows.", min=1)
    ] = None,
    seed: options.Seed = None,
    out: options.OutputDirectory = None,
) -> None:
    """Show double descent, on your data or else on simulated data."""
    from aml.datasets.source import Source
    from aml.reports.studies.double_descent import descent_report
    from aml.studies.double_descent import run_double_descents

    source = Source.parse_options(
        library, compositions, patterns, None, unit, wavelength, over, poni, match
    )
    problem = library_name = None
    if source.to_options() or table or target or target_kind:
        problem, library_name = _load_problem(
            source, table, target, target_kind, seed, is_numeric=True
        )
    directory = create_output_directory(out, "descent")
    with show_progress_bar("Testing sizes") as progress:
        descents = run_double_descents(
            problem, qubits=qubits, size=size, seed=seed or 0, progress=progress
        )
    save_study(descent_report(descents), directory, format_repeat_command(context, library_name))
