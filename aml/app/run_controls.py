"""The controls of a stored run, and the polling that keeps its page up to date."""

from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from aml import gp
from aml.app import actions
from aml.app.campaign_view import get_replayed_step, show_run
from aml.app.objective_form import choose_objective
from aml.app.open_run import OpenRun, get_open_run
from aml.app.run_downloads import show_downloads
from aml.app.run_notices import get_admitted_files, show_notices
from aml.app.run_worker import RunWorker, get_run_worker
from aml.app.selection import switch_to_run
from aml.app.widgets import escape_markdown
from aml.campaign.campaign import Campaign
from aml.store.locking import has_writer
from aml.store.plan import Plan
from aml.store.run_directories import STORE_FILE_NAME

_REPLAY_POLL_SECONDS, _IDLE_POLL_SECONDS = 0.1, 1.0


def start_first_action(directory: Path, *, keep_running: bool) -> None:
    """Perform the Watch, Run or Step click that created the run in `directory`."""
    run, worker = get_open_run(directory), get_run_worker(directory)
    with run.lock:
        run.load_source()
    worker.labels = run.labels
    worker.mark_displayed(0)
    if run.library is None:
        actions.start_watching(worker, Plan(), [])
    else:
        action = actions.start_replay if keep_running else actions.measure_one_site
        action(worker, run.library, Plan())


def show_stored_run(directory: Path, sidebar: Any) -> None:
    run, worker = get_open_run(directory), get_run_worker(directory)
    with run.lock:
        displayed_state = _poll_state(run, worker)
        run.load_source()
        worker.labels, is_locked = run.labels, displayed_state[1]
        is_writable = not is_locked and not run.record.settings.backend_spec.is_remote
        with sidebar:
            plan = _choose_plan(run, can_edit=is_writable and not worker.is_running)
            _choose_objective(run, worker, can_edit=is_writable and not worker.is_running)
            st.button("New run", help="This one is kept.", on_click=switch_to_run, args=[None])
        can_act = is_writable and not worker.is_running and get_replayed_step(run) is None
        with st.container(horizontal=True, vertical_alignment="center"):
            st.subheader(escape_markdown(run.record.notes.title), anchor=False, width="content")
            _show_buttons(run, worker, plan, can_act=can_act)
        with st.container():
            show_notices(run, worker, is_locked=is_locked)
        is_replaying = worker.is_running and not run.watched_directory
        if not is_replaying:
            run.start_identification()
        show_run(run, worker, can_edit=can_act, is_replaying=is_replaying)
        if can_act and run.record.notes.source:
            actions.schedule_warm_up(run.record.settings, worker.process)
        revision = run.record.journal.revision
    is_action_pending = worker.is_busy and not worker.is_running
    is_first_call = [True]  # the script's own call, as opposed to the browser's timer
    poll_seconds = _IDLE_POLL_SECONDS / 2 if is_action_pending else _IDLE_POLL_SECONDS

    @st.fragment(run_every=_REPLAY_POLL_SECONDS if is_replaying else poll_seconds)
    def poll_run() -> None:
        if is_first_call:
            is_first_call.clear()
            return
        if is_replaying:
            worker.mark_displayed(revision)
        if is_replaying or is_action_pending:
            worker.wait(_IDLE_POLL_SECONDS)
        with run.lock:
            has_changed = _poll_state(run, worker) != displayed_state
        if has_changed:
            st.rerun()

    poll_run()


def _poll_state(run: OpenRun, worker: RunWorker) -> tuple[Any, ...]:
    """Refresh `run`, and return the values whose change requires a rerun of the page."""
    worker_state = worker.is_running, worker.is_busy, worker.error, tuple(worker.warnings)
    is_locked = not worker.holds_run and has_writer(run.directory / STORE_FILE_NAME)
    run.refresh()
    return run.version, is_locked, worker_state, run.identification_outcome, gp.is_loaded()


def _choose_plan(run: OpenRun, *, can_edit: bool) -> Plan:
    record = run.record
    st.markdown(
        f"**{escape_markdown(run.directory.name)}**  \n"
        f"{escape_markdown(record.settings.kernel_title)}"
    )
    stored_budget = record.plan.budget or len(record.sites)
    stored_early_stop = record.plan.early_stop is not False
    key = f"{run.directory.name}-{stored_budget}-{stored_early_stop}"
    budget = st.number_input(
        "Budget (sites)", 1, value=stored_budget, key=f"budget-{key}", disabled=not can_edit
    )
    early_stop = st.checkbox(
        "Stop when it is sure", stored_early_stop, key=f"stops-{key}", disabled=not can_edit
    )
    return Plan(
        budget=None if budget == stored_budget else budget,
        early_stop=None if early_stop == stored_early_stop else early_stop,
    )


def _choose_objective(run: OpenRun, worker: RunWorker, *, can_edit: bool) -> None:
    record, key = run.record, f"{run.directory.name}-{run.record.settings.within}"
    if not (expander := st.expander("Seek a property", key="seeking", on_change="rerun")).open:
        return
    regions = run.get_view(None)[1].regions
    constraint_labels = {
        f"site {record.sites.names[r.site]}": r.name for r in regions if r.site is not None
    }
    constraint_labels |= {entry["name"]: entry["name"] for entry in record.facts.candidates}
    properties = run.library.properties if run.library else record.properties
    with expander:
        objective = choose_objective(
            key, properties, constraint_labels, record.settings, is_live=not run.library
        )
        st.button(
            "Apply",
            disabled=not can_edit,
            on_click=actions.edit_run,
            args=[worker, partial(Campaign.seek, **objective)],
        )


def _show_buttons(run: OpenRun, worker: RunWorker, plan: Plan, *, can_act: bool) -> None:
    def show_button(label: str, is_enabled: object, *call: Any, **options: Any) -> None:
        st.button(
            label, disabled=not is_enabled, on_click=actions.create_click_handler(*call), **options
        )

    can_measure = can_act and not run.source_error
    primary_options = {"key": "go", "type": "primary"}
    if worker.is_running:
        show_button("Pause", True, actions.pause_run, worker, **primary_options)
    elif run.watched_directory:
        show_button(
            "Watch",
            can_measure,
            actions.start_watching,
            worker,
            plan,
            get_admitted_files(run),
            **primary_options,
        )
    else:
        show_button(
            "Run",
            can_measure and run.library,
            actions.start_replay,
            worker,
            run.library,
            plan,
            **primary_options,
        )
    if not run.watched_directory:
        can_step = can_measure and run.library
        show_button(
            "Step", can_step, actions.measure_one_site, worker, run.library, plan, key="step"
        )
    undo_description, redo_description = run.record.describe_undo(), run.record.describe_redo()
    show_button(
        "Undo", can_act and undo_description, actions.edit_run, worker, Campaign.undo, key="undo"
    )
    show_button(
        "Redo", can_act and redo_description, actions.edit_run, worker, Campaign.redo, key="redo"
    )
    show_downloads(run, get_replayed_step(run))
    captions = [f"Undo takes back {undo_description}."] if undo_description else []
    captions += [f"Redo puts back {redo_description}."] if redo_description else []
    st.caption(escape_markdown(" ".join(captions) if can_act else ""))
