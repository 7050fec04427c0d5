"""The notices above a run's maps: errors, the stop reason, pending sites and excluded files."""

import streamlit as st

from aml.app.error_messages import format_error
from aml.app.open_run import OpenRun, get_next_sites
from aml.app.run_worker import RunWorker
from aml.app.widgets import escape_markdown
from aml.campaign.record import Record
from aml.campaign.stopping import Stop
from aml.core.formatting import format_list
from aml.instruments.file_versions import parse_source

_ADVICE_BY_STOP_REASON = {
    Stop.BUDGET: "Raise the budget in the sidebar to go on.",
    Stop.PAUSED: "Check the instrument, and press Watch.",
    Stop.UNVERIFIED: "Check the beam with a crystalline sample before you use this map.",
} | dict.fromkeys(
    (Stop.CONVERGED, Stop.FOUND, Stop.SETTLED, Stop.UNKNOWN),
    "To go on, untick “Stop when it is sure” in the sidebar.",
)


def show_notices(run: OpenRun, worker: RunWorker, *, is_locked: bool) -> None:
    record, watched_directory = run.record, run.watched_directory
    if error := worker.error or run.source_error:
        st.error(format_error(error))
    if is_locked:
        st.info("Another process holds this run, so it is read-only here and follows it live.")
    elif record.settings.backend_spec.is_remote:
        st.info("The app never sends jobs to IonQ, so this run is read-only here.")
    elif record.notes.source is None:
        st.info("This run gets its patterns from a program, so it cannot be stepped here.")
    elif (reason := worker.stop_reason) and reason is not Stop.INTERRUPTED:
        st.info(f"Stopped because {reason.value}. {_ADVICE_BY_STOP_REASON.get(reason, '')}")
    elif watched_directory and not worker.is_running:
        st.warning(
            escape_markdown(
                f"{watched_directory} is not being watched. Watch takes in what came meanwhile."
            )
        )
    if not run.library and (is_locked or worker.is_running):
        _show_pending_sites(run)
    if watched_directory:
        _choose_admitted_files(run, worker)
    if worker.warnings:
        with st.container(height=110 if len(worker.warnings) > 2 else "content", border=True):
            for warning in reversed(tuple(worker.warnings)):
                st.caption(escape_markdown(warning))


def _show_pending_sites(run: OpenRun) -> None:
    sites = run.record.sites
    pending_sites = get_next_sites(run.record, is_live=True)
    ids = format_list([sites.names[site] for site in pending_sites], 50)
    with st.container(border=True, key="wanted", gap=None):
        st.markdown(
            f"#### Measure next: {escape_markdown(ids)}" if pending_sites else "Choosing sites…"
        )
        caption = (
            format_list([sites.describe(site) for site in pending_sites], 5) + "."
            if pending_sites
            else ""
        )
        if run.record.journal.check_site in pending_sites:
            caption += " Recent scans have no peak, so this site is repeated to check the beam."
        elif repeated_ids := [
            sites.names[site] for site in pending_sites if site in run.record.journal.attempt_counts
        ]:
            caption += (
                f" The last scan of {format_list(repeated_ids)} was bad, so it is asked for again."
            )
        if directory := run.watched_directory:
            example = sites.names[pending_sites[0] if pending_sites else 0]
            caption += f" Save each scan in {directory}, named by its id, such as {example}.xy."
        st.caption(escape_markdown(caption.strip()))


def _get_admit_key(run: OpenRun) -> str:
    """The key includes the revision, so that a later undo clears the selection."""
    return f"admit-{run.directory.name}-{run.record.journal.revision}"


def get_admitted_files(run: OpenRun) -> list[str]:
    """Return the excluded files that the user has selected for use."""
    return st.session_state.get(_get_admit_key(run), [])


def _has_undone_file_data(record: Record) -> bool:
    """Whether the newest scan from a file, or a value from a property table, is undone."""
    journal = record.journal
    newest_scans = {e.detail["source"]: e for e in record.events if e.kind == "tell"}
    return any(
        newest_scans.get(source) is event
        or journal.find_undone_values(dict(event.property_rows), source)
        for event in journal.undone.values()
        if (source := event.detail.get("source"))
    )


def _choose_admitted_files(run: OpenRun, worker: RunWorker) -> None:
    journal = run.record.journal
    undone_sources = (
        parse_source(event.detail["source"])
        for event in run.record.events
        if event.kind == "tell"
        and event.id in journal.undone
        and event.site not in journal.good_scans
    )
    reason_by_file = {name: "its scan was undone" for name, _ in filter(None, undone_sources)}
    if directory_state := run.record.facts.watched_directory:
        reason_by_file |= directory_state["held"]
    if reason_by_file or _has_undone_file_data(run.record):
        st.multiselect(
            "Files that are left out. To use any, pause, choose them here, and press Watch",
            reason_by_file,
            format_func=lambda name: (
                f"{name}: {reason_by_file[name]}" if name in reason_by_file else name
            ),
            key=_get_admit_key(run),
            help="It is --admit in a command. The name of a table can be typed.",
            disabled=worker.is_running,
            accept_new_options=True,
        )
