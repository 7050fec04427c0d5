"""The queue of one run's actions, which outlives reruns, page changes and closed tabs.

An action runs tasks of `aml.app.run_tasks` in the worker process that holds the run open.
"""

import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from threading import Condition, Thread

from aml.app import run_tasks
from aml.app.run_tasks import PausedError
from aml.app.task_runner import WorkerExitedError, WorkerProcess, worker_pool
from aml.campaign.stopping import Stop
from aml.core.errors import AmlError
from aml.reports.maps import Labels

Action = Callable[[WorkerProcess], Stop | None]
_KEEP_OPEN_SECONDS = 5.0  # the run stays locked for another step; then a command can open it
_PAGE_TIMEOUT_SECONDS = 4.0  # a replay assumes that a page is closed after this long with no poll
_DRAW_DELAY_SECONDS = 0.5  # after a step, so that loading TensorFlow does not slow its drawing
_MAX_WARNING_COUNT = 20
log = logging.getLogger(__name__)


class RunWorker:
    """Runs one action at a time. `stop_reason` and `error` are the outcome of the last one."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.labels: Labels = None
        self.stop_reason: Stop | None = None
        self.error: AmlError | None = None
        self.warnings: deque[str] = deque(maxlen=_MAX_WARNING_COUNT)
        self.is_running = False  # in a continuous action (Run or Watch), and not paused
        self.holds_run = False
        self.process: WorkerProcess | None = None  # while it holds the run or saves its files
        self._process_user_count = 0
        self._actions: deque[Action] = deque()
        self._condition = Condition()
        self._save_executor = ThreadPoolExecutor(1, "aml-save")
        self._displayed_revision, self._displayed_time = 0, -_PAGE_TIMEOUT_SECONDS
        self._awaited_revision: int | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._actions)

    @property
    def is_idle(self) -> bool:
        """Whether the run is closed and its files are written."""
        return not self.holds_run and self.process is None

    def submit_action(self, action: Action, *, is_continuous: bool = False) -> None:
        with self._condition:
            if self.is_running:  # started from another tab
                return
            self.stop_reason, self.error, self.is_running = None, None, is_continuous
            self._actions.append(action)
            if not self.holds_run:
                self.holds_run = True
                Thread(target=self._open_and_serve_run, name="aml-run", daemon=True).start()
            self._condition.notify_all()

    def pause(self) -> None:
        with self._condition:
            self.is_running = False
            self._condition.notify_all()

    def wait(self, timeout_seconds: float) -> bool:
        """Block until no action is left or a replay awaits display. Return False on timeout."""
        with self._condition:
            return self._condition.wait_for(
                lambda: (
                    not self._actions or (self._awaited_revision or 0) > self._displayed_revision
                ),
                timeout_seconds,
            )

    def mark_displayed(self, revision: int) -> None:
        """Record that a browser displays the run up to the event `revision`."""
        with self._condition:
            self._displayed_revision, self._displayed_time = revision, time.monotonic()
            self._condition.notify_all()

    def wait_until_displayed(self, revision: int) -> None:
        """Block an action until `revision` is displayed, unless no page is polling."""
        with self._condition:
            self._awaited_revision = revision
            self._condition.notify_all()
            while self.is_running and self._displayed_revision < revision:
                deadline = self._displayed_time + _PAGE_TIMEOUT_SECONDS
                if (remaining_seconds := deadline - time.monotonic()) <= 0:
                    break
                self._condition.wait(remaining_seconds)
            self._awaited_revision = None
        self.sleep(0)

    def sleep(self, seconds: float, /) -> None:
        """Sleep in an action, but raise `PausedError` as soon as the run is paused."""
        with self._condition:
            if self._condition.wait_for(lambda: not self.is_running, seconds):
                raise PausedError

    def schedule_save(self) -> None:
        """Update the run's output files, without delaying the next action."""
        self._save_executor.submit(self._save_outputs, self._acquire_process(), self.stop_reason)

    def _acquire_process(self) -> WorkerProcess:
        with self._condition:
            if self.process is None or not self.process.is_alive:
                self.process = worker_pool.acquire_process()
            self._process_user_count += 1
            return self.process

    def _release_process(self) -> None:
        with self._condition:
            self._process_user_count -= 1
            if self.process and not self._process_user_count:
                worker_pool.release_process(self.process)
                self.process = None

    def _open_and_serve_run(self) -> None:
        try:
            with ExitStack() as cleanup:
                process = self._acquire_process()
                cleanup.callback(self._release_process)
                cleanup.callback(process.run_task, run_tasks.close_campaign)
                process.run_task(partial(run_tasks.open_campaign, self.directory))
                self._serve_actions(process)
        except Exception as error:
            self._record_failure(error)
        with self._condition:
            if self._actions:  # submitted while the run was being closed
                Thread(target=self._open_and_serve_run, name="aml-run", daemon=True).start()
            self.holds_run = bool(self._actions)
            self._condition.notify_all()

    def _serve_actions(self, process: WorkerProcess) -> None:
        """Compute the map after a step is displayed, and save only when the queue is idle."""
        while self._actions:
            self._run_next_action(process)
            while not self._wait_for_action(_DRAW_DELAY_SECONDS):
                if process.run_task(run_tasks.preload_tensorflow):
                    break
            if not self._actions:
                process.run_task(run_tasks.compute_map)
            if not self._wait_for_action(0 if self.stop_reason else _KEEP_OPEN_SECONDS):
                self.schedule_save()

    def _run_next_action(self, process: WorkerProcess) -> None:
        stop_reason = self._actions[0](process)
        with self._condition:
            self._actions.popleft()
            self.stop_reason, self.is_running = stop_reason, self.is_running and bool(self._actions)
            self._condition.notify_all()

    def _wait_for_action(self, timeout_seconds: float) -> bool:
        with self._condition:
            return self._condition.wait_for(lambda: self.is_busy, timeout_seconds)

    def _save_outputs(self, process: WorkerProcess, stop_reason: Stop | None) -> None:
        try:
            task = partial(run_tasks.save_outputs, self.directory, stop_reason, self.labels)
            process.run_task(task, in_background=True)
        except Exception as error:
            self.warnings.append(f"The run's files are out of date. {to_user_error(error)}")
        finally:
            self._release_process()

    def _record_failure(self, error: Exception) -> None:
        with self._condition:
            self._actions.clear()
            self.error, self.is_running = to_user_error(error), False


def to_user_error(error: Exception) -> AmlError:
    """Return the error to show for a run. An unexpected exception is logged instead."""
    if isinstance(error, WorkerExitedError):
        return AmlError(t"{error} The scans are safe on disk, and the run can be resumed.")
    if isinstance(error, AmlError | OSError):
        return AmlError(t"{error}")
    log.error("A run failed.", exc_info=error)
    return AmlError(
        "Something went wrong. The scans are safe on disk, and the terminal has the details."
    )


_workers: dict[Path, RunWorker] = {}


def get_run_worker(directory: Path) -> RunWorker:
    return _workers.setdefault(directory.resolve(), RunWorker(directory.resolve()))
