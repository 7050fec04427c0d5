import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Event

import psutil
import pytest
from helpers import wait_until
from run_page import is_alive

from aml.app.task_runner import WorkerExitedError, WorkerPool, WorkerProcess
from aml.app.worker import UnexpectedTaskError
from aml.core.errors import AmlError, Parameter


@pytest.fixture
def process(tasks):
    with WorkerProcess() as process:
        yield process


def test_tasks_share_a_process_that_survives_errors_and_prints(process, tasks):
    with pytest.raises(AmlError) as raised:
        process.run_task(tasks.raise_input_error)
    assert raised.value.parameters == [Parameter("patterns")]
    with pytest.raises(UnexpectedTaskError, match="ZeroDivisionError"):
        process.run_task(partial(divmod, 1, 0))
    process.run_task(partial(print, "not a message", flush=True))
    assert process.run_task(os.getpid) == process.pid != os.getpid()


def test_worker_warning_is_logged_in_the_app(process, caplog):
    process.run_task(partial(logging.getLogger("aml.example").warning, "%d bad scans", 2))
    assert caplog.record_tuples == [("aml.example", logging.WARNING, "2 bad scans")]


def test_callback_returns_or_raises_in_the_task(process, tasks):
    assert process.run_task(tasks.look_up_key, {"look_up": {"key": 3}.__getitem__}) == 3
    assert process.run_task(tasks.look_up_key, {"look_up": {}.__getitem__}) == "missing"


def test_background_task_does_not_delay_other_tasks(process, tasks):
    started, released = Event(), Event()
    callbacks = {"look_up": lambda key: started.set() or released.wait(30)}
    with ThreadPoolExecutor() as executor:
        future = executor.submit(process.run_task, tasks.look_up_key, callbacks, in_background=True)
        assert started.wait(30) and process.run_task(os.getpid) == process.pid
        released.set()
    assert future.result() is True


def test_pool_reuses_a_live_process_and_replaces_a_dead_one():
    pool = WorkerPool()
    first, surplus = pool.acquire_process(), pool.get_idle_process()
    pool.release_process(first)
    wait_until(lambda: not surplus.is_alive)
    assert pool.get_idle_process() is first
    with pytest.raises(WorkerExitedError, match="code -9"):
        first.run_task(partial(signal.raise_signal, signal.SIGKILL))
    with pool.acquire_process() as replacement:
        assert replacement.run_task(os.getpid) != first.pid


APP_SCRIPT = """
import pathlib, functools, job_tasks
from aml.app.task_runner import WorkerProcess
task = functools.partial(job_tasks.sleep_in_joblib_workers, pathlib.Path.cwd(), max)
WorkerProcess().run_task(task)
"""


@pytest.mark.slow
def test_killed_app_leaves_no_process(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    with subprocess.Popen([sys.executable, "-c", APP_SCRIPT], cwd=tmp_path, env=environment) as app:
        try:
            wait_until(lambda: len([*tmp_path.glob("*.pid")]) == 2)
            descendants = psutil.Process(app.pid).children(recursive=True)
        finally:
            app.kill()
    assert len(descendants) >= 3
    wait_until(lambda: not any(map(is_alive, descendants)), 20)
