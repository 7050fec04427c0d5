"""The handlers of the campaign page's buttons. Each submits an action to the run's worker."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from threading import Lock, Thread
from typing import Any

from aml import gp
from aml.app import run_tasks
from aml.app.run_worker import RunWorker
from aml.app.task_runner import WorkerExitedError, WorkerProcess, worker_pool
from aml.campaign.campaign import Campaign
from aml.campaign.settings import Settings
from aml.campaign.stopping import Stop
from aml.core.library import Library
from aml.instruments.replay import ReplayedLibrary
from aml.reports.output_files import remove_files
from aml.store.plan import Plan

_CLICK_TIMEOUT_SECONDS = 1.0  # a click waits for its action, so that one rerun shows the outcome
_WARM_UP_DELAY_SECONDS = 3.0  # a user who has not clicked by then is reading the page


def schedule_warm_up(settings: Settings, process: WorkerProcess | None = None) -> None:
    """Prepare `process`, by default the idle worker process, while the user reads the page."""
    _start_warm_up_thread(process or worker_pool.get_idle_process(), settings)


@lru_cache
def _start_warm_up_thread(process: WorkerProcess, settings: Settings) -> None:
    """TensorFlow loads after a delay, so that it does not slow down an immediate click."""

    def warm_up() -> None:
        with suppress(WorkerExitedError):
            process.run_task(run_tasks.import_modules)
            time.sleep(_WARM_UP_DELAY_SECONDS)
            process.run_task(partial(run_tasks.start_warm_up, settings))
        if settings.objective:  # the page itself predicts the best site
            gp.start_preload()

    Thread(target=warm_up, daemon=True).start()


def create_click_handler(action: Callable[..., None], *arguments: object) -> Callable[[], None]:
    """Return a handler that calls `action` at most once.

    The browser sends a click twice if the page's timer fires at the same time.
    """
    first_call_lock = Lock()

    def handle_click() -> None:
        if first_call_lock.acquire(blocking=False):
            action(*arguments)

    return handle_click


def measure_one_site(worker: RunWorker, library: Library, plan: Plan) -> None:
    """Measure one site, even if the map has converged."""
    task = partial(run_tasks.measure_site, plan)
    worker.submit_action(lambda process: process.run_task(task, _create_library_callbacks(library)))
    worker.wait(_CLICK_TIMEOUT_SECONDS)


def start_replay(worker: RunWorker, library: Library, plan: Plan) -> None:
    task = partial(run_tasks.replay_library, plan)
    callbacks = _create_library_callbacks(library) | {
        "wait_until_displayed": worker.wait_until_displayed
    }
    worker.submit_action(lambda process: process.run_task(task, callbacks), is_continuous=True)
    worker.wait(_CLICK_TIMEOUT_SECONDS)


def start_watching(worker: RunWorker, plan: Plan, admitted_files: list[str]) -> None:
    def run_action(process: WorkerProcess) -> Stop:
        worker.warnings.clear()
        task = partial(run_tasks.watch_directory, plan, worker.directory, admitted_files)
        try:
            return process.run_task(task, {"warn": worker.warnings.append, "sleep": worker.sleep})
        finally:
            remove_files(worker.directory.glob("next_sites*.csv"))

    worker.submit_action(run_action, is_continuous=True)


def pause_run(worker: RunWorker) -> None:
    worker.pause()
    worker.wait(_CLICK_TIMEOUT_SECONDS)


def edit_run(worker: RunWorker, edit: Callable[[Campaign], object]) -> None:
    """Apply `edit`, which must be picklable, and update the map and the run's files."""

    def run_action(process: WorkerProcess) -> None:
        process.run_task(partial(run_tasks.apply_edit, edit))
        worker.schedule_save()

    worker.submit_action(run_action)
    worker.wait(_CLICK_TIMEOUT_SECONDS)


def _create_library_callbacks(library: Library) -> dict[str, Callable[..., Any]]:
    instrument = ReplayedLibrary(library)
    return {"get_pattern": instrument.measure, "get_properties": instrument.properties_at}
