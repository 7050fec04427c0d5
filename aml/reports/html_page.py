"""Render `report.html` from its template.

All text is escaped and figures are PNG images, so user input cannot become markup.
"""

import platform
from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from aml.reports.output_files import encode_csv, resolve_output_path, write_file

_PACKAGES = ("aml", "numpy", "scipy", "scikit-learn", "gpflow", "tensorflow", "qiskit", "gemmi")
_MAX_DISPLAYED_ROWS = 30  # per displayed table: about one printed page
_MAX_EMBEDDED_CELLS = 20_000  # per table embedded as a CSV download: about 200 kB
_HIDDEN_NOTICE_TAG = b'<p class="caution" id="outdated" hidden>'


def render_page(
    *,
    summary_tables: Mapping[str, pd.DataFrame],
    tables: Mapping[str, pd.DataFrame],
    **context: Any,
) -> str:
    """If `summary_tables` is empty, display the `tables` of at most `_MAX_DISPLAYED_ROWS` rows."""
    short_tables = {
        format_heading(name): table
        for name, table in tables.items()
        if len(table) <= _MAX_DISPLAYED_ROWS
    }
    embedded_files = {
        name: encode_csv(table)
        for name, table in tables.items()
        if table.size <= _MAX_EMBEDDED_CELLS
    }
    versions = [f"{name} {version(name)}" for name in _PACKAGES]
    text = _load_template().render(
        summary_tables={
            name: table for name, table in (summary_tables or short_tables).items() if len(table)
        },
        tables=tables,
        embedded_files=embedded_files,
        versions=[*versions, f"Python {platform.python_version()}"],
        **context,
    )
    return text.encode(errors="replace").decode()  # a file name can contain lone surrogates


def mark_outdated(path: Path) -> None:
    """Unhide the notice that the run has changed since the page at `path` was written."""
    if (saved_path := resolve_output_path(path)).exists() and _HIDDEN_NOTICE_TAG in (
        content := saved_path.read_bytes()
    ):
        write_file(
            path, content.replace(_HIDDEN_NOTICE_TAG, _HIDDEN_NOTICE_TAG.replace(b" hidden", b""))
        )


def format_heading(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


def _format_cell(value: Any) -> str:
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    return f"{value:.4g}" if pd.api.types.is_float(value) else str(value)


@cache
def _load_template() -> Template:
    environment = Environment(
        loader=PackageLoader("aml.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda content: b64encode(content).decode(),
        "cell": _format_cell,
        "heading": format_heading,
    }
    return environment.get_template("page.html")
