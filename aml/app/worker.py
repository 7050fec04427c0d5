"""The main loop of a worker process. `aml.app.task_runner` is the app's end of its pipes.

Each message is a pickled `(kind, task_id, payload)`. The worker receives "task", "background_task",
"return" and "raise" (the outcome of a callback), and "exit". It sends "callback", "log", and
"return" or "raise" (the outcome of a task).
"""

import logging
import multiprocessing
import os
import pickle
import signal
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from logging.handlers import QueueHandler
from queue import SimpleQueue
from threading import Lock, Thread
from typing import IO, Any

from aml.core.errors import AmlError

type Message = tuple[str, int, Any]


class UnexpectedTaskError(Exception):
    """A task raised an exception that is not for the user. The message is its traceback."""


class Channel:
    """One process's end of the two pipes. Any thread may send, but only one may receive."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer, self._write_lock = reader, writer, Lock()

    def send(self, kind: str, task_id: int = 0, payload: object = None) -> None:
        """Drop the message if the other process has exited, which `receive` reports."""
        content = pickle.dumps((kind, task_id, payload))
        with self._write_lock, suppress(OSError, ValueError):
            self._writer.write(content)
            self._writer.flush()

    def receive(self) -> Message | None:
        """Return the next message, or None once the other process has exited."""
        try:
            return pickle.load(self._reader)
        except EOFError, OSError, pickle.UnpicklingError:
            return None

    def close(self) -> None:
        with self._write_lock, suppress(OSError), self._reader:
            self._writer.close()


class _LogForwarder(QueueHandler):
    def __init__(self, channel: Channel) -> None:
        super().__init__(SimpleQueue())
        self._channel = channel

    def enqueue(self, record: logging.LogRecord) -> None:
        self._channel.send("log", payload=record)


class _TaskServer:
    """Runs tasks in order on the main thread, and background tasks in order on a second thread."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._tasks: SimpleQueue[tuple[int, bytes] | None] = SimpleQueue()
        self._background_executor = ThreadPoolExecutor(1, "aml-background")
        self._callback_replies: dict[int, SimpleQueue[tuple[str, Any]]] = {}

    def serve_tasks(self) -> None:
        Thread(target=self._receive_messages, daemon=True).start()
        while task := self._tasks.get():
            self._run_task(*task)

    def _receive_messages(self) -> None:
        try:
            while message := self._channel.receive():
                match message:
                    case "task", task_id, payload:
                        self._tasks.put((task_id, payload))
                    case "background_task", task_id, payload:
                        self._background_executor.submit(self._run_task, task_id, payload)
                    case "exit", _, _:
                        self._tasks.put(None)
                    case kind, task_id, payload:
                        self._callback_replies[task_id].put((kind, payload))
        finally:
            _terminate_process_group()

    def _run_task(self, task_id: int, payload: bytes) -> None:
        """The task is unpickled here, so that its imports do not block `_receive_messages`."""
        self._callback_replies[task_id] = SimpleQueue()
        try:
            task, callback_names = pickle.loads(payload)
            callbacks = {name: partial(self._call_app, task_id, name) for name in callback_names}
            self._channel.send("return", task_id, task(**callbacks))
        except (AmlError, OSError) as error:
            self._channel.send("raise", task_id, AmlError(t"{error}"))
        except Exception:
            self._channel.send("raise", task_id, UnexpectedTaskError(traceback.format_exc()))
        finally:
            del self._callback_replies[task_id]

    def _call_app(self, task_id: int, name: str, *arguments: object) -> Any:
        self._channel.send("callback", task_id, (name, arguments))
        kind, value = self._callback_replies[task_id].get()
        if kind == "raise":
            raise value
        return value


def _terminate_process_group() -> None:
    """Exit at once, together with every child process, because the app has exited."""
    for child in multiprocessing.active_children():
        child.terminate()
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGTERM)
    os._exit(1)


def main() -> None:
    # The pipes move off stdin and stdout, so that neither a print nor a child can corrupt them.
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    logging.getLogger("aml").addHandler(_LogForwarder(channel))
    logging.getLogger("aml").propagate = False
    _TaskServer(channel).serve_tasks()
