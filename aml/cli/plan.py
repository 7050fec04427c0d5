"""`aml plan`, and `aml run --dry-run`, which shows a plan or a cost estimate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from aml.cli import options
from aml.cli.reporting import TerminalObserver
from aml.cli.terminal import print_line, print_warning
from aml.workflows.common import format_command

if TYPE_CHECKING:
    from aml.campaign.settings import Settings
    from aml.campaign.site_plan import SitePlan
    from aml.workflows.plan_sites import PlanOutcome
    from aml.workflows.requests import RunRequest

_MAX_PRINTED_ROWS = 10  # of a plan that is also written to a file


def plan_sites(
    library: options.LibraryName = None,
    compositions: options.Compositions = None,
    over: options.Over = None,
    exclude: options.Exclude = None,
    run: Annotated[
        Path | None, Option(help="Plan the next round of this stored run.", metavar="DIR")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="The same, for the run in --out, or else the latest.")
    ] = False,
    budget: Annotated[int | None, Option(help="The most sites to list.", min=1)] = None,
    hours: Annotated[float | None, Option(help="List as many sites as fit in this time.")] = None,
    maximise: options.Maximise = None,
    minimise: options.Minimise = None,
    within: options.Within = None,
    exposure: options.Exposure = None,
    stage_speed: options.StageSpeed = None,
    acquisition: options.Acquisition = None,
    seed: options.Seed = None,
    out: options.OutputDirectory = None,
) -> None:
    """List the sites to measure, for an instrument that takes only a fixed list."""
    from aml.datasets.source import Source
    from aml.workflows.plan_sites import execute_plan
    from aml.workflows.requests import PlanRequest

    settings: dict[str, Any] = {
        "seed": seed,
        "acquisition": acquisition,
        "exclude": exclude,
        "exposure": exposure,
        "stage_speed": stage_speed,
        "maximise": maximise,
        "minimise": minimise,
        "within": within,
    }
    request = PlanRequest(
        source=Source.parse_options(library, compositions, over=over),
        overrides=options.parse_overrides(**settings),
        budget=budget,
        hours=hours,
        run_directory=run,
        resume=resume,
        output_directory=out,
    )
    outcome = execute_plan(request, TerminalObserver())
    site_plan = outcome.site_plan
    if outcome.run_directory:
        print_line(f"The next round of the run in {outcome.run_directory}, which is not changed.")
    _print_plan(site_plan, _MAX_PRINTED_ROWS)
    print_line(f"Wrote {outcome.path}.", "bold")
    first_id = site_plan.sites.names[site_plan.order[0]]
    print_line(f"Name each scan by its site's id, such as {first_id}.xy.")
    if outcome.run_directory:
        print_line(_format_resume_instructions(outcome))
        return
    run_options = {"compositions": str(compositions or "TABLE"), "over": over, **settings}
    command = format_command("run", run_options | _build_import_options(len(site_plan.order)))
    print_line(f"To map them from the directory SCANS: {command}")
    print_line("To plan the next round after that: aml plan --run RUN --budget N")


def _build_import_options(budget: int) -> dict[str, object]:
    """Return the options of `aml run` that map existing scans, with placeholders for paths."""
    return {"watch": "SCANS", "import_existing": True, "budget": budget, "out": "RUN"}


def _format_resume_instructions(outcome: PlanOutcome) -> str:
    if (source := outcome.run_source) is None:
        return "A program started this run, so give it the scans with Campaign.open and tell."
    budget = outcome.site_plan.scanned + len(outcome.site_plan.order)
    if source.watch:
        run_options = {"resume": True, "out": str(outcome.run_directory), "budget": budget}
        command = format_command("run", run_options)
        return f"Put them in {source.watch}, then map them with: {command}"
    table = source.compositions or "TABLE"
    command = format_command("run", {"compositions": table} | _build_import_options(budget))
    return (
        "This run replays a library, so it takes no new scans. With its scans and the new ones in"
        f" the directory SCANS: {command}"
    )


def _print_plan(site_plan: SitePlan, max_row_count: int) -> None:
    from aml.reports.plan import format_plan_summary

    for index, site in enumerate(site_plan.order[:max_row_count]):
        elapsed = "" if site_plan.hours is None else f"{site_plan.hours[index]:7.2f} h  "
        print_line(f"{index + 1:>4}  {elapsed}site {site_plan.sites.describe(site)}")
    if len(site_plan.order) > max_row_count:
        print_line(f"      and {len(site_plan.order) - max_row_count:,} more")
    print_line(format_plan_summary(site_plan))


def print_dry_run(request: RunRequest) -> None:
    """Print a local run's sites and hours, or a remote run's cost and, if known, its hours."""
    from aml.reports.plan import format_plan_summary
    from aml.workflows.plan_sites import DEFAULT_PREVIEW_SITE_COUNT, preview_run

    settings = None if request.resume else request.overrides.build_settings()
    if settings and settings.backend_spec.is_remote:
        _print_cost(settings, request.plan.budget)
        if settings.exposure is not None:
            print_line(format_plan_summary(preview_run(request, TerminalObserver()).site_plan))
            print_line("That is the instrument's time. Waiting for IonQ's queue comes on top.")
        return
    site_plan, has_budget = preview_run(request, TerminalObserver())
    _print_plan(site_plan, len(site_plan.order))
    if not has_budget:
        print_warning(
            f"There is no --budget, so this supposes {DEFAULT_PREVIEW_SITE_COUNT} sites at most."
        )
    for line in (
        "Dry run: nothing is measured or written, and this kernel is computed here for free.",
        "A run chooses anew after each scan, so its sites and travel will differ from this list.",
        "`aml plan` writes the list, for an instrument that takes only a fixed one.",
    ):
        print_line(line)


def _print_cost(settings: Settings, budget: int | None) -> None:
    from aml.campaign.kernel_cache import count_max_entries
    from aml.quantum.ionq.prices import estimate_cost
    from aml.workflows.plan_sites import DEFAULT_PREVIEW_SITE_COUNT

    site_count = budget or DEFAULT_PREVIEW_SITE_COUNT
    hint = "" if budget else " (set --budget)"
    mode = ", in frugal mode" if settings.frugal else ""
    print_line(f"For {site_count} measured sites{hint}{mode}:")
    entry_count = count_max_entries(site_count, bool(settings.frugal))
    estimate = estimate_cost(settings.circuit, entry_count, settings.shots)
    for line in estimate.format_lines(settings.backend):
        print_line(line)
