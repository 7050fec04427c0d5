"""Run the app's tasks in worker processes, so that a crash in one cannot terminate the app.

    with WorkerProcess() as process:
        result = process.run_task(partial(function, argument), {"report": print})

A task is pickled, so it must be a module-level function or a `partial` of one, and must not call
Streamlit. A map or a study is one task in a new process. A campaign run is a sequence of tasks in a
process from `worker_pool`, which keeps TensorFlow loaded.
"""

import logging
import os
import pickle
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from queue import Empty, SimpleQueue
from subprocess import PIPE, Popen
from threading import Lock, Thread
from typing import Any, Self

from aml.app.worker import Channel
from aml.core.errors import AmlError

_CANCEL_POLL_SECONDS = 0.2


class WorkerExitedError(AmlError):
    """The worker process crashed, or was killed, before its task finished."""


class WorkerProcess:
    """It exits with the app. It leads a process group, so its children are terminated with it."""

    def __init__(self) -> None:
        self._process = Popen(
            [sys.executable, "-P", "-c", "from aml.app.worker import main; main()"],
            stdin=PIPE,
            stdout=PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},  # the app's own modules
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._channel = Channel(self._process.stdout, self._process.stdin)
        self._task_ids = count(1)
        self._inboxes: dict[int, SimpleQueue[tuple[str, Any]]] = {}
        self._receiver = Thread(target=self._receive_messages, daemon=True)
        self._receiver.start()
        self._reaper = Thread(target=self._reap_process, daemon=True)
        self._reaper.start()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        return self._receiver.is_alive()

    def run_task[T](
        self,
        task: Callable[..., T],
        callbacks: Mapping[str, Callable[..., Any]] | None = None,
        *,
        in_background: bool = False,
        is_cancelled: Callable[[], bool] = lambda: False,
    ) -> T:
        """Block until `task` has run in the worker, and return its result.

        The task gets `callbacks` as keyword arguments. They run in the calling thread, and an
        exception that one raises, such as a request to pause, is raised in the task. A task that is
        `in_background` does not delay the other tasks. The worker is killed once `is_cancelled`
        returns True. Raises `AmlError`, `WorkerExitedError` or `UnexpectedTaskError`.
        """
        callbacks, task_id = callbacks or {}, next(self._task_ids)
        payload = pickle.dumps((task, list(callbacks)))
        inbox = self._inboxes[task_id] = SimpleQueue()
        try:
            self._channel.send("background_task" if in_background else "task", task_id, payload)
            while self.is_alive or not inbox.empty():
                if is_cancelled():
                    self._process.kill()
                try:
                    kind, value = inbox.get(timeout=_CANCEL_POLL_SECONDS)
                except Empty:
                    continue
                if kind == "return":
                    return value
                if kind == "raise":
                    raise value
                name, arguments = value
                try:
                    self._channel.send("return", task_id, callbacks[name](*arguments))
                except Exception as error:
                    self._channel.send("raise", task_id, error)
        finally:
            del self._inboxes[task_id]
        raise WorkerExitedError(f"The worker process exited with code {self._process.wait()}.")

    def close(self) -> None:
        """Let the worker finish its tasks, and wait until it has exited."""
        self._channel.send("exit")
        self._reaper.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _receive_messages(self) -> None:
        try:
            while message := self._channel.receive():
                kind, task_id, payload = message
                if kind == "log":
                    logging.getLogger(payload.name).handle(payload)
                elif inbox := self._inboxes.get(task_id):
                    inbox.put((kind, payload))
        finally:
            self._channel.close()  # a worker that is still alive exits at the end of its input

    def _reap_process(self) -> None:
        self._process.wait()
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGTERM)


class WorkerPool:
    """Keeps at most one idle worker process, since each holds its own copy of TensorFlow."""

    def __init__(self) -> None:
        self._idle_process: WorkerProcess | None = None
        self._lock = Lock()

    def get_idle_process(self) -> WorkerProcess:
        """Return the process that `acquire_process` will return next, and start it if necessary."""
        with self._lock:
            self._idle_process = self._get_or_start_process()
            return self._idle_process

    def acquire_process(self) -> WorkerProcess:
        with self._lock:
            process, self._idle_process = self._get_or_start_process(), None
            return process

    def release_process(self, process: WorkerProcess) -> None:
        """Make `process` the idle one, if it is alive. Having run tasks, it is the best warmed."""
        if not process.is_alive:
            return
        with self._lock:
            surplus_process, self._idle_process = self._idle_process, process
        if surplus_process:
            Thread(target=surplus_process.close, daemon=True).start()

    def _get_or_start_process(self) -> WorkerProcess:
        process = self._idle_process
        return process if process and process.is_alive else WorkerProcess()


worker_pool = WorkerPool()
