"""Plan a fixed list of sites, for a library or for the next round of a stored run."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from aml.campaign.campaign import Campaign
from aml.campaign.record import Record
from aml.campaign.settings import OBJECTIVE_SETTINGS, normalize_setting_names
from aml.campaign.site_plan import SitePlan
from aml.campaign.site_selection import get_last_site
from aml.core import limits
from aml.core.arrays import check_integer, check_positive
from aml.core.errors import InputError, Parameter
from aml.core.library import Library, Sites
from aml.core.property_names import find_property
from aml.datasets.source import Source
from aml.readers.tables.sites import read_site_table
from aml.store.run_directories import resolve_store_path
from aml.workflows.common import Observer, create_output_directory
from aml.workflows.requests import PlanRequest, RunRequest
from aml.workflows.run_setup import check_same_settings

DEFAULT_PREVIEW_SITE_COUNT = 60  # what a dry run assumes without a budget

# A stored run's kernel entries and region numbers depend on these, so a plan cannot change them.
_FIXED_SETTINGS = (
    *("kernel", "backend", "feature_map", "qubits", "reps", "bandwidth", "weights", "shots"),
    *("frugal", "exclude_ranges", "phases"),
)


class PlanOutcome(NamedTuple):
    """`run_directory` and `run_source` are those of the stored run, if there is one."""

    site_plan: SitePlan
    path: Path
    run_directory: Path | None
    run_source: Source | None


class RunPreview(NamedTuple):
    site_plan: SitePlan
    has_budget: bool


def execute_plan(request: PlanRequest, observer: Observer) -> PlanOutcome:
    """Plan the sites, and write `plan.csv`, by default in the stored run's directory if any."""
    from aml.reports.plan import save_plan

    run_directory = run_source = None
    if request.run_directory:
        with Record.open(request.run_directory) as record:
            keywords = request.overrides.to_keywords(record.sites)
            site_plan = plan_sites(record, request.budget, hours=request.hours, **keywords)
            run_directory, run_source = (
                resolve_store_path(request.run_directory).parent,
                record.notes.source,
            )
    else:
        sites = _load_sites(request.source, observer)
        keywords = request.overrides.to_keywords(sites)
        site_plan = plan_sites(sites, request.budget, hours=request.hours, **keywords)
    _check_not_empty(site_plan, request.hours)
    directory = create_output_directory(request.output_directory or run_directory, "plan")
    return PlanOutcome(site_plan, save_plan(site_plan, directory), run_directory, run_source)


def preview_run(request: RunRequest, observer: Observer) -> RunPreview:
    """Plan the sites of a dry run. Nothing is measured, submitted or written."""
    if request.resume:
        return _preview_stored_run(request)
    sites, budget = _load_sites(request.source, observer), request.plan.budget
    keywords = request.overrides.to_keywords(sites)
    hours = request.max_hours if keywords.get("exposure") else None
    site_plan = plan_sites(sites, budget or DEFAULT_PREVIEW_SITE_COUNT, hours=hours, **keywords)
    _check_not_empty(site_plan, hours)
    return RunPreview(site_plan, bool(budget))


def _preview_stored_run(request: RunRequest) -> RunPreview:
    assert request.output_directory is not None
    with Record.open(request.output_directory) as record:
        if record.settings.backend_spec.is_remote:
            raise InputError(
                t"{Parameter('dry_run')} prices a new run. `aml jobs list` shows what a stored one"
                t" has cost, and `aml plan --run DIR` its next sites."
            )
        check_same_settings(record, request.overrides.to_keywords(record.sites))
        budget, scanned_count = (
            request.plan.budget or record.plan.budget,
            len(record.journal.attempt_counts),
        )
        if budget and budget <= scanned_count:
            raise InputError(
                t"The run has {scanned_count} sites already, so give a larger"
                t" {Parameter('budget')} than {budget}."
            )
        hours = request.max_hours if record.settings.exposure else None
        site_count = budget - scanned_count if budget else DEFAULT_PREVIEW_SITE_COUNT
        site_plan = plan_sites(record, site_count, hours=hours)
    _check_not_empty(site_plan, hours)
    return RunPreview(site_plan, bool(budget))


def _load_sites(source: Source, observer: Observer) -> Sites:
    """Scans are read only if `source` names them, since their positions may define the sites."""
    if source.compositions and not source.patterns:
        source.check_single_origin()
        table = read_site_table(source.compositions, source.columns)
        for note in table.notes:
            observer.report_note(note)
        return table.sites
    library = source.resolve_library().load()
    observer.report_note(f"The sites are those of {library.title}.")
    return library.sites


def _check_not_empty(site_plan: SitePlan, hours: float | None) -> None:
    if not site_plan.order:
        alternative = "" if hours is None else f", or the next does not fit in {hours:g} hours"
        raise InputError(f"There is nothing to plan: no site is left to measure{alternative}.")


def plan_sites(
    source: ArrayLike | Sites | Library | Record | str | Path,
    budget: int | None = None,
    *,
    hours: float | None = None,
    **settings: Any,
) -> SitePlan:
    """Plan at most `budget` sites that fit in `hours`, for compositions or for a stored run.

    A stored run is only read, and no circuit is sent. `settings` are those of `Campaign`. They
    replace a stored run's own for this plan, except that `exclude` adds to it.
    """
    if budget is None and hours is None:
        raise InputError("A plan needs a budget of sites, or a number of hours.")
    if isinstance(source, str | Path):
        with Record.open(source) as stored:
            return plan_sites(stored, budget, hours=hours, **settings)
    settings, objective = normalize_setting_names(settings), {}
    if isinstance(source, Record):
        objective = {name: settings.pop(name) for name in OBJECTIVE_SETTINGS if name in settings}
    record = (
        _copy_record(source, settings)
        if isinstance(source, Record)
        else _create_record(source, settings)
    )
    with record:
        journal, stage = record.journal, record.settings.build_stage(record.sites)
        site_count = len(record.sites) if budget is None else check_integer(budget, "budget")
        max_site_count = min(site_count, len(record.sites) - len(journal.attempt_counts))
        if stage and hours is not None:
            max_site_count = int(
                min(max_site_count, 3600 * check_positive(hours, "hours") / stage.exposure)
            )
        if stage or hours is None:
            limits.check_limit(
                len(journal.attempt_counts) + max_site_count,
                limits.MAX_MEASURED_SITES,
                "measured sites",
            )
        campaign = Campaign.create_offline(record)
        if objective:
            campaign.seek(**objective)
        if (property_name := campaign.settings.objective) and record.properties:
            find_property(property_name, record.properties)
        run_source = record.notes.source
        if run_source is None or run_source.watch:  # replaying a bad scan would give the same scan
            for site in reversed(journal.sites_to_repeat):
                record.append("choose", site)
        order = campaign.ask(site_count, hours=hours)
        start_site = get_last_site(journal)
        return SitePlan(
            record.sites,
            order,
            stage.compute_finish_seconds(start_site, order) / 3600 if stage else None,
            float(stage.compute_leg_lengths(start_site, order).sum())
            if stage and stage.speed
            else None,
            len(journal.attempt_counts.keys() - set(order)),
        )


def _create_record(source: ArrayLike | Sites | Library, settings: dict[str, Any]) -> Record:
    sites = source.sites if isinstance(source, Library) else source
    return Campaign(sites, store=None, **settings).record


def _copy_record(stored: Record, changes: dict[str, Any]) -> Record:
    """Return an in-memory copy of `stored`, with `changes` applied to its settings."""
    exclude = (*stored.settings.exclude, *changes.get("exclude", ()))
    check_same_settings(
        stored, {name: changes[name] for name in _FIXED_SETTINGS if name in changes}
    )
    settings = replace(replace(stored.settings, **changes), exclude=exclude)
    copy = Record(stored.store.copy())
    usable_scan_ids = {scan.id for scan in copy.journal.scans if not scan.flag}
    if settings.backend_spec.is_remote and usable_scan_ids - copy.store.read_kernel_rows().keys():
        # Measured entries are shrunk by noise, so they cannot be completed with exact ones.
        settings = replace(settings, backend="exact", frugal=False)
        copy.delete_preparation()
    copy.update_settings(settings)
    return copy
