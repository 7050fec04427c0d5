"""The open run and the selected site, which are stored in the URL's query parameters."""

import streamlit as st

from aml.app.widgets import escape_markdown
from aml.core.library import Sites
from aml.readers.id_matching import normalize_id


def select_site(site: int) -> None:
    st.query_params["site"] = str(site)


def get_selected_site(sites: Sites) -> int | None:
    text = st.query_params.get("site", "")
    return int(text) if text.isdecimal() and int(text) < len(sites) else None


def show_site_id_input(sites: Sites, key: str) -> None:
    """Use a text input, since a select box would send thousands of ids at every step."""

    def handle_change() -> None:
        text = st.session_state[key].strip()
        normalized_matches = [
            site
            for site, name in enumerate(sites.names)
            if normalize_id(name) == normalize_id(text)
        ]
        matches = [
            site for site in normalized_matches if sites.names[site] == text
        ] or normalized_matches
        if len(matches) == 1:
            select_site(matches[0])
            st.session_state[key] = ""
        elif text:
            st.session_state[f"{key}-unknown"] = text

    placeholder = f"Its id, such as {sites.names[len(sites) // 2]}"
    st.text_input(
        "Go to a site", key=key, placeholder=placeholder, on_change=handle_change, width=240
    )
    if unknown_id := st.session_state.pop(f"{key}-unknown", None):
        st.markdown(f":red[No site has the id {escape_markdown(unknown_id)}.]")


def switch_to_run(name: str | None) -> None:
    """Open the run `name`, or the new-run form for None. An active run continues."""
    st.session_state["open-run"] = name
    for key in ("run", "site"):
        st.query_params.pop(key, None)
    if name:
        st.query_params["run"] = name


def get_open_run_name() -> str | None:
    """Read the URL, or else the session state, since a change of page clears the URL."""
    name = st.session_state["open-run"] = st.query_params.get(
        "run", st.session_state.get("open-run")
    )
    if name and "run" not in st.query_params:
        st.query_params["run"] = name
    return name
