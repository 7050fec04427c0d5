"""Maps and studies as jobs: tasks that outlive reruns, changes of page and reloads.

    job = choose_job("compare", "Finished comparisons")
    if st.button("Compare"):
        job = open_job(start_job("compare", title, partial(run_study, "compare", request)))
    if job and show_job(job):
        study = load_job_result(job, read_study)

A job's function runs in a worker process of `aml.app.task_runner`. It gets the job's directory,
where it writes its result, and a progress callback.
"""

import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any

import streamlit as st

from aml.app.error_messages import format_error
from aml.app.job_directory import (
    FORMAT_VERSION,
    METADATA_FILE,
    Job,
    JobFunction,
    encode_request,
    run_job_function,
)
from aml.app.task_runner import WorkerExitedError, WorkerProcess
from aml.app.widgets import escape_markdown, get_runs_directory
from aml.core.errors import AmlError, StoreError
from aml.store.run_directories import create_numbered_directory

_MAX_NAME_LENGTH = 50  # characters of up to 4 bytes, where a directory's name may have 255
# A job's file has only the text of its error. These also have the parameters, to name controls.
_errors: dict[Job, AmlError] = {}
log = logging.getLogger(__name__)


def start_job(
    kind: str,
    title: str,
    work: JobFunction,
    *,
    name: str = "",
    request: dict[str, Any] | None = None,
    parent: Path | None = None,
) -> Job:
    """The job's directory is named after `name`, such as the system, and `kind`.

    It is created in `parent`, by default the runs directory. `request` is for `matches_request`.
    """
    key = encode_request(request or {})
    stem = re.sub(r"\W+", "-", f"{name[:_MAX_NAME_LENGTH]} {kind}".lower()).strip("-")
    job = Job(create_numbered_directory(parent or get_runs_directory().resolve(), stem))
    (lock := job.lock).acquire()
    job.update_metadata(
        format_version=FORMAT_VERSION, kind=kind, title=title, key=key, started=time.time()
    )

    def supervise_worker() -> None:
        try:
            with suppress(OSError):
                _run_job(job, work)
        finally:
            lock.release()

    Thread(target=supervise_worker, daemon=True).start()
    return job


def _run_job(job: Job, work: JobFunction) -> None:
    """The process is not reused, so that it can be killed to cancel, and its memory is freed."""
    with WorkerProcess() as process:
        try:
            process.run_task(
                partial(run_job_function, work, job), is_cancelled=lambda: job.is_cancelled
            )
        except WorkerExitedError:
            return  # with no outcome, its state is "cancelled" or "interrupted"
        except AmlError as error:
            _errors[job] = error.with_traceback(None)
            job.update_metadata(outcome="failed", error=str(error))
        except Exception:
            log.exception("%s failed.", job.name)
            job.update_metadata(
                outcome="failed", error="Something went wrong. The terminal has the details."
            )
        else:
            job.update_metadata(outcome="done")


def list_jobs(kind: str | None = None, *, parent: Path | None = None) -> list[Job]:
    """Return all jobs, newest first. `parent` is the runs directory by default."""
    start_times = {}
    for file in (parent or get_runs_directory().resolve()).glob(f"*/{METADATA_FILE}"):
        job = Job(file.parent)
        try:
            if kind in (None, (metadata := job.metadata)["kind"]):
                start_times[job] = float(metadata["started"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            log.warning("Skipped the unreadable job file %s: %s", file, error)
    return sorted(start_times, key=start_times.__getitem__, reverse=True)


def matches_request(job: Job, request: dict[str, Any]) -> bool:
    """Whether `job` was started with the same inputs and settings as `request`."""
    try:
        if job.get_format_version() > 1:
            return job.metadata["key"] == encode_request(request)
        from aml.app.format_1 import read_request

        return encode_request(read_request(job)) == encode_request(request)
    except StoreError:
        return False


def open_job(job: Job) -> Job:
    """Make `job` the one that `choose_job` returns."""
    _set_open_job(job.metadata["kind"], job.name)
    return job


def close_job(kind: str) -> None:
    _set_open_job(kind, None)


def _set_open_job(kind: str, name: str | None) -> None:
    st.session_state[f"open-{kind}"] = name
    if not name:
        st.query_params.pop("job", None)
    elif st.query_params.get("job") != name:
        st.query_params["job"] = name


def choose_job(kind: str, label: str) -> Job | None:
    """Show a select box of jobs, and return the open one, which persists across reloads."""
    jobs = {job.name: job for job in list_jobs(kind)}
    requested_names = st.query_params.get("job"), st.session_state.get(f"open-{kind}")
    name = next((name for name in requested_names if name in jobs), None)
    _set_open_job(kind, name)
    if jobs:
        st.session_state[key := f"jobs-{kind}"] = name
        st.selectbox(
            label,
            jobs,
            None,
            {name: _format_job_label(job) for name, job in jobs.items()}.__getitem__,
            key=key,
            on_change=lambda: _set_open_job(kind, st.session_state[key]),
        )
    return jobs[name] if name else None


def _format_job_label(job: Job) -> str:
    """The label omits the state, because Streamlit identifies an option by its label."""
    return f"{job.name}, {datetime.fromtimestamp(job.metadata['started']):%d %b %H:%M}"


def show_job(job: Job) -> bool:
    """Return whether `job` is done. If not, show its progress and Cancel, or why it stopped."""
    state = job.state
    if state == "running":
        _show_progress(job)
    elif state == "failed":
        st.error(format_error(_errors.get(job) or AmlError(job.metadata["error"])))
    elif state == "cancelled":
        st.info(escape_markdown(f"{job.title} was cancelled."))
    elif state == "interrupted":
        st.warning(
            escape_markdown(f"{job.title} did not finish: the app or its worker was stopped.")
        )
    return state == "done"


@st.fragment(run_every=0.5)
def _show_progress(job: Job) -> None:
    if job.state != "running":
        st.rerun()
    metadata = job.metadata
    done, total = metadata.get("done", 0), metadata.get("total", 0)
    text = metadata.get("stage", "Working") + (f": {done:,} of {total:,}" if total else "…")
    st.progress(min(done / total, 1.0) if total else 0.0, escape_markdown(text))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Cancel", key=f"cancel-{job.name}", on_click=job.cancel)
        st.caption("It goes on if you leave this page.")


def load_job_result[T](job: Job, read: Callable[[Path], T]) -> T:
    """Return `read` of a finished job's directory. The result is cached between reruns."""
    return _load_cached_result(str(job.directory), job.metadata["started"], read.__name__, read)


@st.cache_resource(show_spinner="Opening…", max_entries=4)
def _load_cached_result(
    directory: str, start_time: float, reader_name: str, _read: Callable[[Path], Any]
) -> Any:
    """Streamlit omits a parameter with a leading underscore from the cache key."""
    return _read(Path(directory))
