"""Widgets that select a public library or the user's files, and a map's optional inputs."""

import hashlib
import logging
import threading
from contextlib import suppress
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import streamlit as st

from aml.app.upload_store import list_upload_stores
from aml.app.uploads import (
    get_upload_store,
    get_uploads_directory,
    open_upload_store,
    show_file_input,
    show_persistent_selectbox,
    show_persistent_text_input,
)
from aml.app.widgets import escape_markdown
from aml.core import limits
from aml.core.beam import ANODE_WAVELENGTHS
from aml.core.errors import DataUnavailableError, InputError
from aml.core.library import AXIS_TITLES, SIMULATED_NOTE, Library
from aml.datasets.public_libraries import get_default_library_name
from aml.datasets.source import Source
from aml.readers.directory_listing import list_sorted_paths
from aml.readers.site_matching import MATCH_METHODS, NoSitesError
from aml.reports.read_summary import format_read_summary

OWN_FILES = "upload"
_LIBRARY_TITLES = {
    "fe-ga-pd": "Fe-Ga-Pd",
    "fe-co-ni": "Fe-Co-Ni",
    "bi-cu-v": "Bi-Cu-V",
    "ge-sb-te": "Ge-Sb-Te",
    "al-li-fe": "Al-Li-Fe (synthetic)",
    "simulated": "Simulated",
    OWN_FILES: "Your own files",
}
_UNIT_TITLES = {"": "As the files say"} | {
    unit: title for unit, title in AXIS_TITLES.items() if unit
}
_MATCH_TITLES = {"": "What the files offer"} | {
    method: method.capitalize() for method in MATCH_METHODS
}
_MAX_LISTED_STORES = 30


@st.cache_resource(show_spinner="Reading the library…", max_entries=4, hash_funcs={Source: repr})
def _load_source(source: Source, file_signature: int) -> tuple[Library, list[str]]:
    """Return the library and the warnings logged while reading it."""
    handler, thread_id = BufferingHandler(limits.MAX_FILES), threading.get_ident()
    handler.addFilter(
        lambda record: record.thread == thread_id and record.levelno >= logging.WARNING
    )
    logging.getLogger("aml").addHandler(handler)
    try:
        return source.load(), [record.getMessage() for record in handler.buffer]
    finally:
        logging.getLogger("aml").removeHandler(handler)


def compute_file_signature(*paths: str | Path | None) -> int:
    """Hash the path, mtime and size of every file in `paths`, recursively."""
    roots = [Path(path) for path in paths if path]
    nested_files = [
        directory / file for directory in roots for file in list_sorted_paths(directory, [])
    ]
    stats = {file: file.stat() for file in (*roots, *nested_files) if file.is_file()}
    signatures = [(file, stat.st_mtime_ns, stat.st_size) for file, stat in stats.items()]
    return int.from_bytes(hashlib.sha256(ascii(signatures).encode()).digest()[:8])


def read_source(source: Source) -> tuple[Library, list[str]]:
    return _load_source(
        source,
        compute_file_signature(source.compositions, source.patterns, source.labels, source.poni),
    )


def load_source_library(source: Source) -> Library:
    return read_source(source)[0]


_get_default_library_name = st.cache_resource(show_spinner="Finding the Fe-Ga-Pd library…")(
    get_default_library_name
)


def choose_source(*, brief: bool = False, collapsed: bool = False) -> Source | None:
    """Return the selected source, or None while the user's files are incomplete.

    `brief` omits the read summary. `collapsed` closes the file inputs once they have patterns.
    """
    name = _choose_library()
    if name == "simulated":
        st.caption(SIMULATED_NOTE)
    if name != OWN_FILES:
        return _choose_public(name)
    is_open = not get_upload_store().get_path("patterns")
    with st.expander("Your files", expanded=is_open) if collapsed else st.container():
        source = _choose_files()
    return source if brief or source is None else _show_read_summary(source)


def _choose_library() -> str:
    """Store the choice in the URL and the session, since Back may load a URL without it."""
    name_by_title = {title: name for name, title in _LIBRARY_TITLES.items()}
    name = name_by_title.get(
        st.query_params.get("library", ""), st.session_state.get("open-library")
    )
    if name := name or (get_upload_store().title and OWN_FILES):
        open_library(name)
    st.session_state["library"] = name or _get_default_library_name()
    return st.selectbox(
        "Library",
        _LIBRARY_TITLES,
        format_func=_LIBRARY_TITLES.__getitem__,
        key="library",
        on_change=lambda: open_library(st.session_state["library"]),
    )


def open_library(name: str) -> None:
    st.session_state["open-library"] = name
    if st.query_params.get("library") != _LIBRARY_TITLES[name]:
        st.query_params["library"] = _LIBRARY_TITLES[name]


def _choose_public(name: str) -> Source:
    with suppress(DataUnavailableError):  # the page reports it once its form is complete
        if lacks_wavelength(load_source_library(Source(name))):
            return Source.from_options(
                name, wavelength=_choose_wavelength(f"{name}-wavelength") or None
            )
    return Source(name)


def lacks_wavelength(library: Library) -> bool:
    return library.unit in (None, "2theta") and not library.wavelength


def _choose_files() -> Source | None:
    _choose_upload_store()
    compositions = _choose_table("Scans with stage positions need none.")
    patterns = show_file_input(
        "Patterns",
        "patterns",
        "A scan or detector image for each site, a zip of them, or one file with the whole map.",
        multiple=True,
    )
    options = _choose_read_options(can_match=True)
    with st.expander(
        "Known phases, to score a map", expanded=bool(get_upload_store().get_text("labels"))
    ):
        labels = show_file_input("Labels (optional)", "labels", "A known phase for each site.")
    if not patterns:
        return None
    return Source.from_options(
        compositions=compositions, patterns=patterns, labels=labels, **options
    )


def choose_watched() -> Source | None:
    """Return a site table with the directory to watch for scans, or None until both are set."""
    compositions = _choose_table("The sites that can be measured.")
    directory = show_persistent_text_input(
        "Folder to watch", "watch", help="Where the instrument saves its scans, on this computer."
    ).strip("\"'")
    options = _choose_read_options(can_match=False)
    if not (compositions and directory):
        return None
    return Source.from_options(
        compositions=compositions, watch=Path(directory).expanduser(), **options
    )


def choose_candidates() -> Path | None:
    """Return the argument for `read_candidates`."""
    hint = "A CIF or a stick pattern for each crystal phase that may be there, or a zip of them."
    return show_file_input("Candidates", "candidates", hint, multiple=True)


def choose_prior() -> Path | None:
    """Return the argument for `read_prior`."""
    return show_file_input(
        "Prior", "prior", "Regions that were computed or expected, to start from."
    )


def choose_encoding() -> Path | None:
    """Return the argument for `Encoding.load`."""
    return show_file_input("Trained encoding", "encoding", "The encoding.json that training wrote.")


def choose_examples() -> list[Path]:
    """Return the paths for `read_examples`."""
    hint = "A table with the ids of a few sites and their phases. Later tables add to it."
    path = show_file_input("Labelled examples", "examples", hint, multiple=True)
    if path and path.is_dir():
        return [path / file for file in list_sorted_paths(path, [])]
    return [path] if path else []


def _choose_table(extra_hint: str) -> Path | None:
    hint = f"A table of the sites: CSV, text or Excel. {extra_hint}"
    return show_file_input("Compositions", "compositions", hint)


def _choose_read_options(*, can_match: bool) -> dict[str, Any]:
    """Return the keyword arguments of `Source.of` for metadata that the files lack."""
    unit = show_persistent_selectbox("Unit of the axis", "unit", _UNIT_TITLES)
    wavelength = _choose_wavelength("wavelength")
    with st.expander("Columns, pairing and images"):
        over = show_persistent_text_input(
            "Map over",
            "over",
            placeholder="The elements",
            help="Columns of the table, between commas. It is --over in a command.",
        )
        hint = "For files that leave it in doubt. It is --match in a command."
        match = can_match and show_persistent_selectbox(
            "Pair scans with sites by", "match", _MATCH_TITLES, help=hint
        )
        poni = show_file_input("Calibration", "poni", "pyFAI's .poni file, for detector images.")
    options = {"unit": unit, "wavelength": wavelength, "over": over, "match": match, "poni": poni}
    return {name: value for name, value in options.items() if value}


def _choose_wavelength(slot: str) -> str:
    hint = f"For files that do not say: in Å, or an anode ({', '.join(ANODE_WAVELENGTHS)})."
    return show_persistent_text_input("Wavelength", slot, placeholder=_UNIT_TITLES[""], help=hint)


def _choose_upload_store() -> None:
    """A new tab starts empty, so that one wafer's scans are never added to another's."""
    current_store = get_upload_store()
    if current_store.title:
        st.button(
            "Start another wafer", on_click=open_upload_store, args=[None], help="This one is kept."
        )
        return
    titles = {
        store.name: store.title
        for store in list_upload_stores(get_uploads_directory())[:_MAX_LISTED_STORES]
    }
    if previous_titles := {name: title for name, title in titles.items() if title}:
        st.session_state["earlier"] = None
        st.selectbox(
            "Files from before",
            previous_titles,
            None,
            previous_titles.__getitem__,
            key="earlier",
            on_change=lambda: open_upload_store(st.session_state["earlier"]),
        )


def _show_read_summary(source: Source) -> Source | None:
    """Show the read summary. The page reports other input errors once its form is complete."""
    try:
        library, warnings = read_source(source)
    except NoSitesError:
        st.caption("These scans have no stage positions, so they need a table of the sites.")
        return None
    except InputError:
        return source
    with st.expander("What was read", expanded=True):
        for line in (*format_read_summary(library), *warnings):
            st.caption(escape_markdown(line))
    return source
