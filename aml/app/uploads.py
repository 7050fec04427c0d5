"""File input widgets: upload files, type a path, or remove either."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import streamlit as st

from aml.app.upload_store import (
    STORE_NAME_PATTERN,
    UploadStore,
    rename_clashing_archives,
    sanitize_upload_names,
)
from aml.app.widgets import escape_markdown, get_runs_directory
from aml.core.errors import AmlError
from aml.core.formatting import format_list

_QUERY_PARAMETER = "files"  # holds the store's name in the URL and the session state


def get_uploads_directory() -> Path:
    return get_runs_directory().resolve() / "uploads"


def get_upload_store() -> UploadStore:
    """Return this tab's store. Session state keeps it across pages, and the URL across reloads."""
    name = st.session_state.get(_QUERY_PARAMETER) or st.query_params.get(_QUERY_PARAMETER, "")
    root = get_uploads_directory()
    store = (
        UploadStore(root, name) if STORE_NAME_PATTERN.fullmatch(name) else UploadStore.create(root)
    )
    st.session_state[_QUERY_PARAMETER] = store.name
    if store.index_path.exists() and st.query_params.get(_QUERY_PARAMETER) != store.name:
        st.query_params[_QUERY_PARAMETER] = store.name
    return store


def open_upload_store(name: str | None) -> None:
    """Switch to the store `name`, or to a new one if it is None. No files are deleted."""
    st.session_state[_QUERY_PARAMETER] = name
    st.query_params.pop(_QUERY_PARAMETER, None)


def strip_upload_paths(message: object) -> str:
    """Remove the upload directory from the paths in `message`."""
    return re.sub(rf"{re.escape(str(get_uploads_directory()))}.\w+.(\w+[/\\])?", "", str(message))


def show_persistent_text_input(label: str, slot: str, **options: Any) -> str:
    """Show a text input whose value is saved in the upload store."""
    return st.text_input(label, **_bind_widget_to_slot(slot), **options).strip()


def show_persistent_selectbox(
    label: str, slot: str, titles: Mapping[str, str], **options: Any
) -> str:
    """Show a selectbox whose value is saved in the upload store. The default is ""."""
    return st.selectbox(
        label, [*titles], format_func=titles.__getitem__, **_bind_widget_to_slot(slot), **options
    )


def _bind_widget_to_slot(slot: str) -> dict[str, Any]:
    store = get_upload_store()
    st.session_state[slot] = store.get_text(slot)
    return {"key": slot, "on_change": lambda: store.set_text(slot, st.session_state[slot])}


def show_file_input(label: str, key: str, hint: str, *, multiple: bool = False) -> Path | None:
    """Return the typed path, the only uploaded file, or the directory of several."""
    store = get_upload_store()
    files, typed_path = store.list_files(key), store.get_typed_path(key)
    container = st.container(gap=None)
    with container.container(key=f"upload-{key}", gap="xxsmall"):
        _show_uploader(label, key, hint, multiple)
        if problem := st.session_state.pop(f"{key}-problem", None):
            st.warning(escape_markdown(problem))
        if typed_path or files:
            summary = format_list([*files], 1) if len(files) < 2 else f"{len(files):,} files"
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                st.caption(escape_markdown(f"Using {typed_path or summary}"), width="stretch")
                st.button(
                    "Remove", f"remove-{key}", on_click=_clear_slot, args=[key], type="tertiary"
                )
    label = "Or a folder, or a path" if multiple else "Or a path"
    with container.popover(label, type="tertiary", key=f"more-{key}"):
        if multiple:
            with st.container(key=f"folder-{key}"):
                _show_uploader("Upload a whole folder", key, None, "directory")
        show_persistent_text_input(
            "A path on this computer",
            f"{key}-path",
            help="It is read where it lies, in place of any upload.",
        )
        if len(files) > 1:
            st.selectbox(
                "Remove one file",
                [*files],
                None,
                key=f"drop-{key}",
                on_change=_remove_selected_file,
                args=[key],
            )
    return store.get_path(key)


def _show_uploader(label: str, slot: str, hint: str | None, multiple: Any) -> None:
    """Move uploads into the store, and reset the widget by changing its key."""
    state = st.session_state
    key = f"new-{slot}-{multiple}-{state.get(f'{slot}-turn', 0)}"

    def store_uploads() -> None:
        if not (uploads := state[key]):
            return
        store, state[f"{slot}-turn"] = get_upload_store(), state.get(f"{slot}-turn", 0) + 1
        stored_files = store.list_files(slot) if multiple is True else {}
        try:
            new_files = sanitize_upload_names(
                (file.name, file.getvalue()) for file in (uploads if multiple else [uploads])
            )
            new_files = rename_clashing_archives(new_files, stored_files)
            store.set_files(slot, {**stored_files, **new_files})
            store.set_text(f"{slot}-path", "")
        except (AmlError, OSError) as error:
            state[f"{slot}-problem"] = f"Nothing was added. {strip_upload_paths(error)}"
            return
        if stored_files.keys() & new_files.keys() and (
            retained_names := [name for name in stored_files if name not in new_files]
        ):
            state[f"{slot}-problem"] = (
                "Files of the same names were replaced. Still here from before: "
                f"{format_list(retained_names)}."
            )

    st.file_uploader(
        label, accept_multiple_files=multiple, key=key, help=hint, on_change=store_uploads
    )


def _clear_slot(slot: str) -> None:
    store = get_upload_store()
    store.set_text(slot, "")
    store.set_text(f"{slot}-path", "")


def _remove_selected_file(slot: str) -> None:
    store, removed_name = get_upload_store(), st.session_state[f"drop-{slot}"]
    store.set_files(
        slot, {name: file for name, file in store.list_files(slot).items() if name != removed_name}
    )
    st.session_state[f"drop-{slot}"] = None
