"""Download buttons that keep working while pages rerun.

Streamlit deletes a deferred download once two scripts or fragments have ended, in any session. A
running campaign ends up to ten a second, so the browser's request can return 404. A file that is
generated on a click is therefore kept in the session, and sent over the session's connection until
the browser acknowledges it.
"""

import mimetypes
from base64 import b64encode
from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import uuid4

import streamlit as st
from streamlit.components.v2 import component

_REQUESTED_KEY, _GENERATED_KEY = "requested-download", "generated-download"
_SCRIPT = Path(__file__).with_name("downloads.js").read_text("utf-8")


def download_button(
    label: str, name: str, content: bytes | str | Path | Callable[[], bytes | str], **options: Any
) -> None:
    """Offer a file called `name`. A callable is called on a click, by `send_download`."""
    options.setdefault("key", name)
    if callable(content):
        request = {_REQUESTED_KEY: (name, content)}
        st.button(label, on_click=st.session_state.update, args=[request], **options)
    elif isinstance(content, Path) and not content.is_file():
        st.button(label, disabled=True, help="The file was moved or deleted.", **options)
    else:
        data = content.read_bytes() if isinstance(content, Path) else content
        st.download_button(label, data, name, _guess_mime_type(name), on_click="ignore", **options)


def send_download() -> None:
    """Generate the requested file, if any, and send it. Call this on every run of the script."""
    state = st.session_state
    if request := state.get(_REQUESTED_KEY):
        name, generate = request
        try:
            content = generate()
        except Exception:  # a rerun is not an Exception, so an interrupted request is retried
            del state[_REQUESTED_KEY]
            raise
        encoded = b64encode(content.encode() if isinstance(content, str) else content).decode()
        file = {"id": uuid4().hex, "name": name, "mime": _guess_mime_type(name), "content": encoded}
        state.update({_GENERATED_KEY: file, _REQUESTED_KEY: None})
    if file := state.get(_GENERATED_KEY, {}):
        component("aml_download", js=_SCRIPT)(
            key="download", data=file, height=0, on_saved_change=_release_download
        )


def _release_download() -> None:
    state = st.session_state
    if (file := state.get(_GENERATED_KEY)) and file["id"] == state["download"].get("saved"):
        del state[_GENERATED_KEY]


def _guess_mime_type(name: str) -> str:
    return mimetypes.guess_type(name)[0] or "application/octet-stream"
