"""Tasks for the tests of jobs and the task runner. A worker imports this module by name."""

import multiprocessing
import os
import time

from joblib import Parallel, delayed

from aml.core.errors import InputError, Parameter


def write_sum(directory, progress):
    progress(2, 2, "Adding")
    (directory / "sum.txt").write_text("3")


def raise_input_error(*_):
    raise InputError(t"No scans in {Parameter('patterns')}.")


def look_up_key(*, look_up):
    try:
        return look_up("key")
    except KeyError:
        return "missing"


def _write_pid_and_sleep(directory):
    (directory / f"{os.getpid()}.pid").touch()
    time.sleep(300)


def sleep_in_joblib_workers(directory, progress):
    progress(os.getpid(), os.getpid())
    Parallel(2)(delayed(_write_pid_and_sleep)(directory) for _ in range(2))


def sleep_in_multiprocessing_pool(directory, progress):
    progress(os.getpid(), os.getpid())
    with multiprocessing.Pool(2) as pool:
        pool.map(_write_pid_and_sleep, [directory] * 2)
