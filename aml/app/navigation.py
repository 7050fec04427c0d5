"""The app's navigation: the mapping pages first, then the kernel studies."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import streamlit as st

from aml.app.downloads import send_download
from aml.app.error_messages import format_error
from aml.app.uploads import get_upload_store
from aml.core.errors import AmlError

_MAPPING_PAGE_TITLES = {"wafer": "Wafer", "map": "Map", "campaign": "Campaign"}
_STUDY_PAGE_TITLES = {
    "compare": "Compare",
    "few_shot": "Few-shot study",
    "diagnostics": "Diagnostics",
}
# Streamlit pushes a history entry whenever a query parameter changes. Back would then return to the
# same page, which sets the parameter again. Only a change of page should push an entry.
_HISTORY_SCRIPT = """<script>
history.pushState = (state, title, address) => {
  const isSamePage = new URL(address, location).pathname === location.pathname;
  History.prototype[isSamePage ? "replaceState" : "pushState"].call(history, state, title, address);
};
</script>"""
_STYLE = """<style>
.stMainBlockContainer {padding: 4rem 2rem 3rem}
.stElementContainer:has(> .stHtml > script), div:has(> .st-key-downloader) {display: none}
</style>"""
log = logging.getLogger(__name__)


def show_app() -> None:
    # If `keras` is imported, Streamlit clears TensorFlow's caches and collects garbage after every
    # script and fragment. With this variable, TensorFlow imports only `tf_keras`, as GPflow does.
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
    st.set_page_config(
        page_title="aml: phase mapping", page_icon="🔺", layout="wide", initial_sidebar_state=300
    )
    st.html(_STYLE + _HISTORY_SCRIPT, unsafe_allow_javascript=True)
    sections = {
        "": [*map(make_page, _MAPPING_PAGE_TITLES)],
        "Kernel studies": [*map(make_page, _STUDY_PAGE_TITLES)],
    }
    with display_errors(), st.container(key="downloader"):
        send_download()
    with display_errors():
        selected_page = st.navigation(sections, position="top")
        if "run" in st.query_params and not selected_page.url_path:
            st.switch_page(make_page("campaign"), query_params=st.query_params.to_dict())
        get_upload_store()
        selected_page.run()


def make_page(name: str) -> Any:
    """Return a `st.Page` that imports its module only when it is shown."""
    return st.Page(
        lambda: import_module(f"aml.app.{name}_page").show_page(),
        title=(_MAPPING_PAGE_TITLES | _STUDY_PAGE_TITLES)[name],
        url_path=name,
    )


@contextmanager
def display_errors() -> Iterator[None]:
    """Show an exception from the block as a message, and continue with the rest of the page."""
    try:
        yield
    except (AmlError, OSError) as error:
        st.error(format_error(error))
    except Exception:
        log.exception("A page failed.")
        st.error(
            "Something went wrong. Your runs are safe on disk, and the terminal has the traceback."
        )
