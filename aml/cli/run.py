"""`aml run`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from aml.cli import options
from aml.cli.options import declare_option


def run_campaign(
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
    method: Annotated[
        str | None,
        Option(help="default, or published: the source paper's loop.", metavar="NAME"),
    ] = None,
    kernel: options.Kernel = None,
    backend: options.Backend = None,
    feature_map: options.FeatureMap = None,
    qubits: options.Qubits = None,
    reps: options.Reps = None,
    bandwidth: options.Bandwidth = None,
    encoding: options.EncodingFile = None,
    shots: options.Shots = None,
    phases: options.Phases = None,
    budget: Annotated[int | None, Option(help="The most sites to measure.", min=1)] = None,
    batch: Annotated[int | None, Option(help="Sites to ask for at a time (1).", min=1)] = None,
    acquisition: options.Acquisition = None,
    threshold: Annotated[float | None, Option(help="The uncertainty to stop under (0.04).")] = None,
    early_stop: Annotated[
        bool | None,
        Option("--early-stop/--no-early-stop", help="Stop when the map is sure (the default)."),
    ] = None,
    candidates: Annotated[
        Path | None,
        Option(help="CIFs or stick patterns, to name the crystal phases.", metavar="DIR"),
    ] = None,
    prior: Annotated[
        Path | None, Option(help="Computed or earlier regions, as soft evidence.", metavar="FILE")
    ] = None,
    maximise: options.Maximise = None,
    minimise: options.Minimise = None,
    within: options.Within = None,
    exposure: options.Exposure = None,
    stage_speed: options.StageSpeed = None,
    seed: options.Seed = None,
    out: options.OutputDirectory = None,
    resume: Annotated[
        bool, Option("--resume", help="Resume the run in --out, or else the latest.")
    ] = False,
    watch: Annotated[
        Path | None,
        declare_option(
            "Live instrument", "The directory that the instrument writes scans to.", metavar="DIR"
        ),
    ] = None,
    import_existing: Annotated[
        bool,
        declare_option(
            "Live instrument", "Start from the scans already there.", "--import-existing"
        ),
    ] = False,
    admit: Annotated[
        list[str] | None,
        declare_option(
            "Live instrument", "Use a file that is held aside. Repeatable.", metavar="NAME"
        ),
    ] = None,
    max_hours: Annotated[
        float | None, declare_option("Live instrument", "Stop after this long.")
    ] = None,
    site_timeout: Annotated[
        float | None,
        declare_option(
            "Live instrument", "Skip a site whose scan takes longer (3,600).", metavar="SECONDS"
        ),
    ] = None,
    settle: Annotated[
        float | None,
        declare_option(
            "Live instrument", "Read a file once it is this long unchanged (1).", metavar="SECONDS"
        ),
    ] = None,
    max_cost: options.MaxCost = None,
    dry_run: Annotated[
        bool,
        declare_option(
            "Time", "Show the sites and hours, or a paid run's cost, and stop.", "--dry-run"
        ),
    ] = False,
    change_axis: Annotated[
        bool,
        declare_option(
            "IonQ", "Take the range that most scans cover, and pay again.", "--change-axis"
        ),
    ] = False,
    frugal: Annotated[
        bool | None,
        declare_option(
            "IonQ",
            "Compare with 7 landmarks only (the default on paid back ends).",
            "--frugal/--no-frugal",
        ),
    ] = None,
) -> None:
    """Measure, cluster, extrapolate and decide until the map is sure."""
    from aml.cli.live import print_run_outcome, start_progress_reporter
    from aml.cli.plan import print_dry_run
    from aml.datasets.source import Source
    from aml.store.plan import Plan
    from aml.workflows.requests import RunRequest
    from aml.workflows.run_campaign import execute_run

    request = RunRequest(
        source=Source.parse_options(
            library, compositions, patterns, labels, unit, wavelength, over, poni, match, watch
        ),
        overrides=options.parse_overrides(
            exclude=exclude,
            exclude_range=exclude_range,
            method=method,
            kernel=kernel,
            backend=backend,
            feature_map=feature_map,
            qubits=qubits,
            reps=reps,
            bandwidth=bandwidth,
            encoding=encoding,
            shots=shots,
            phases=phases,
            acquisition=acquisition,
            threshold=threshold,
            maximise=maximise,
            minimise=minimise,
            within=within,
            exposure=exposure,
            stage_speed=stage_speed,
            seed=seed,
            frugal=frugal,
        ),
        plan=Plan(
            budget=budget,
            batch=batch,
            early_stop=early_stop,
            site_timeout=site_timeout,
            settle=settle,
            max_cost=max_cost,
            candidates=str(candidates) if candidates else None,
            prior=str(prior) if prior else None,
        ),
        output_directory=out,
        resume=resume,
        dry_run=dry_run,
        import_existing=import_existing,
        admitted_files=tuple(admit or ()),
        max_hours=max_hours,
        change_axis=change_axis,
    )
    if dry_run:
        print_dry_run(request)
    else:
        raise Exit(print_run_outcome(execute_run(request, start_progress_reporter)))
