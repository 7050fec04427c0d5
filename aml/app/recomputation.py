"""Recompute the interactive views of a format-1 job. Its own output files are never modified."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from aml.app import format_1
from aml.app.job_directory import Job
from aml.app.jobs import list_jobs, show_job, start_job

_SUBDIRECTORY = ".recomputed"


def show_recomputation(
    job: Job, task_function: Callable[..., None], *, starts_automatically: bool
) -> Job | None:
    """Show the state of the recomputation, and return its job once that is done.

    `task_function` takes the request, the output directory and a progress callback.
    """
    parent = job.directory / _SUBDIRECTORY

    def start_recomputation() -> Job:
        request: dict[str, Any] = format_1.read_request(job)
        task = partial(task_function, request)
        return start_job(job.metadata["kind"], "The recomputation", task, parent=parent)

    latest_job = next(iter(list_jobs(parent=parent)), None)
    if latest_job is None and starts_automatically:
        latest_job = start_recomputation()
    state = latest_job.state if latest_job else None
    tense = {"done": "were", "running": "are being"}.get(state or "", "can be")
    st.info(
        "An earlier version of aml saved this result. Its findings, tables and figures are shown"
        f" as saved. The interactive views {tense} recomputed from the saved inputs, and may"
        " differ if those files or the method have changed."
    )
    if latest_job and show_job(latest_job):
        return latest_job
    if state != "running" and st.button("Recompute the interactive views"):
        start_recomputation()
        st.rerun()
    return None
