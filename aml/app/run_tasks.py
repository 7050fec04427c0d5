"""The tasks that write a campaign run. They run in a worker process, which holds one run open.

Keyword-only parameters are callbacks into the app, which holds the library and the pause state.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from aml import gp
from aml.campaign.campaign import Campaign
from aml.campaign.driver import Driver
from aml.campaign.preloading import warm_up
from aml.campaign.record import Record
from aml.campaign.run_loop import run_campaign
from aml.campaign.settings import Settings
from aml.campaign.stopping import Stop
from aml.core.errors import InputError
from aml.core.library import Pattern
from aml.instruments.protocol import BatchInstrument, Instrument
from aml.reports import runs
from aml.reports.maps import Labels
from aml.reports.watched_directory import create_directory_watcher
from aml.store.plan import Plan

_campaign: Campaign | None = None


class PausedError(Exception):
    """Raised by a callback, at a point where a task can stop safely, after a click on Pause."""


@dataclass
class _RemoteLibrary:
    """A replayed library that stays in the app, so that it is never copied to the worker."""

    measure: Callable[[int], Pattern | None]
    properties_at: Callable[[int], dict[str, float]]
    is_live = False


@dataclass
class _PausableClock:
    sleep: Callable[[float], None]
    monotonic, time = staticmethod(time.monotonic), staticmethod(time.time)


def import_modules() -> None:
    """Do nothing more than unpickling this task does, which is to import this module."""


def start_warm_up(settings: Settings) -> None:
    warm_up(settings)


def preload_tensorflow() -> bool:
    """Start to load TensorFlow, if that has not started. Return whether it has finished."""
    return not gp.start_preload().is_alive()


def open_campaign(directory: Path) -> None:
    global _campaign
    _campaign = Campaign.open(directory)
    if _campaign.settings.backend_spec.is_remote:
        raise InputError("The app never sends jobs to IonQ. Resume this run in a terminal.")


def close_campaign() -> None:
    global _campaign
    campaign, _campaign = _campaign, None
    if campaign is not None:
        campaign.close()


def compute_map() -> None:
    _get_campaign().phase_map()


def apply_edit(edit: Callable[[Campaign], object]) -> None:
    edit(_get_campaign())
    compute_map()


def measure_site(
    plan: Plan,
    *,
    get_pattern: Callable[[int], Pattern | None],
    get_properties: Callable[[int], dict[str, float]],
) -> Stop | None:
    record = _get_campaign().record
    with record.batch_writes():  # a replayed scan can be measured again, so it needs no own commit
        return _create_replay_driver(plan).measure_next_site(
            _RemoteLibrary(get_pattern, get_properties),
            **record.plan.get_given_options("batch", "early_stop"),
        )


def replay_library(
    plan: Plan,
    *,
    get_pattern: Callable[[int], Pattern | None],
    get_properties: Callable[[int], dict[str, float]],
    wait_until_displayed: Callable[[int], None],
) -> Stop:
    """Measure a site only once the page shows the last, so a pause stops where the user sees it."""
    record, driver = _get_campaign().record, _create_replay_driver(plan)

    def measure(site: int) -> Pattern | None:
        wait_until_displayed(record.journal.revision)
        return get_pattern(site)

    instrument = _RemoteLibrary(measure, get_properties)
    try:
        while driver.is_in_initial_design and not gp.is_loaded():
            driver.measure_next_site(
                instrument, **record.plan.get_given_options("batch", "early_stop")
            )
        return _run_until_stopped(instrument)
    except PausedError:
        return Stop.INTERRUPTED


def watch_directory(
    plan: Plan,
    run_directory: Path,
    admitted_files: list[str],
    *,
    warn: Callable[[str], None],
    sleep: Callable[[float], None],
) -> Stop:
    _update_plan(plan)
    watcher = create_directory_watcher(
        _get_campaign().record,
        run_directory,
        warn=warn,
        on_info=warn,
        admit=admitted_files,
        clock=_PausableClock(sleep),
    )
    try:
        return _run_until_stopped(watcher)
    except PausedError:
        return Stop.INTERRUPTED


def save_outputs(directory: Path, stop_reason: Stop | None, labels: Labels) -> None:
    """Figures take seconds, so they are drawn only for a run that stopped by itself."""
    with Record.open(directory) as record:
        if stop_reason in (None, Stop.INTERRUPTED):
            runs.refresh_outputs(record, directory, labels)
        else:
            runs.save_run(record, directory, stop_reason, labels)


def _get_campaign() -> Campaign:
    assert _campaign is not None, "open_campaign must run first"
    return _campaign


def _run_until_stopped(instrument: Instrument | BatchInstrument) -> Stop:
    campaign = _get_campaign()
    options = campaign.record.plan.get_given_options("budget", "batch", "early_stop")
    return run_campaign(campaign, instrument, **options)


def _update_plan(changes: Plan) -> None:
    record = _get_campaign().record
    if (updated_plan := record.plan.apply_overrides(changes)) != record.plan:
        record.plan = updated_plan


def _create_replay_driver(plan: Plan) -> Driver:
    _update_plan(plan)
    campaign = _get_campaign()
    return Driver(
        campaign, campaign.record.plan.budget, is_live=False, defer_map=not gp.is_loaded()
    )
