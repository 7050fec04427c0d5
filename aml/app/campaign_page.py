"""The campaign page: configure a new run, or open a stored one."""

import streamlit as st

from aml.app.run_controls import show_stored_run
from aml.app.run_form import show_run_form
from aml.app.selection import get_open_run_name, switch_to_run
from aml.app.widgets import escape_markdown, get_runs_directory
from aml.store.run_directories import list_run_directories


def show_page() -> None:
    directories = {
        directory.name: directory for directory in list_run_directories(get_runs_directory())
    }
    name = get_open_run_name()
    with st.sidebar:
        form = st.container()
        if directories:
            _choose_stored_run(sorted(directories, key=str.casefold), name)
    if name in directories:
        show_stored_run(directories[name], form)
        return
    if name:
        st.warning(escape_markdown(f"There is no run called {name} in {get_runs_directory()}."))
        switch_to_run(None)
    show_run_form(form)


def _choose_stored_run(names: list[str], open_name: str | None) -> None:
    """Each run has its own widget key, so that a stale browser event cannot close a new run."""
    key = f"stored-run-{open_name}"

    def handle_change() -> None:
        if name := st.session_state[key]:
            switch_to_run(name)

    index = names.index(open_name) if open_name in names else None
    st.selectbox("Open a stored run", names, index, key=key, on_change=handle_change)
