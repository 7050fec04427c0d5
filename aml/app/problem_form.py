"""Widgets that select the features and the target of a kernel study."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import streamlit as st

from aml.app.report_view import show_persistent_widget
from aml.app.source_widgets import choose_source, compute_file_signature, load_source_library
from aml.app.upload_store import list_upload_stores
from aml.app.uploads import get_upload_store, get_uploads_directory, show_file_input
from aml.core import limits
from aml.core.errors import InputError
from aml.datasets.source import Source
from aml.readers.tables.features import FeatureTable, is_class_column
from aml.reports.studies.descriptions import describe_problem
from aml.studies.problem import LABELS_TARGET, Problem, list_library_targets

_TARGET_KINDS = ("Classes", "Numbers")
_MAX_LISTED_STORES = 30  # the most recent stores, whose tables are listed


@dataclass(frozen=True)
class ProblemSelection:
    """`notes` describe how the data is used. `request` defines the problem for the worker."""

    name: str
    target: str
    row_count: int
    notes: list[str]
    request: dict[str, Any]


def choose_problem(*, numeric: bool) -> ProblemSelection | str:
    """Show the sidebar widgets. Return the selection, or a message naming the missing input."""
    with st.sidebar:
        if show_persistent_widget(
            st.toggle, "A table of features", key="use_table", help="Instead of a wafer."
        ):
            table = show_file_input("Table", "table", "One row a sample, with named columns.")
            if table is None:
                _show_previous_tables()
                return "Upload a table in the sidebar."
            return _choose_table_problem(table, numeric)
        source = choose_source(brief=True, collapsed=True)
        return (
            _choose_library_problem(source, numeric)
            if source
            else "Give a wafer's files in the sidebar."
        )


def _show_previous_tables() -> None:
    """List previously uploaded tables, since a new tab or a restart begins with no files."""
    previous_tables = {
        f"{name}, {datetime.fromtimestamp(file.stat().st_mtime):%d %b %H:%M:%S}": {name: file}
        for store in list_upload_stores(get_uploads_directory())[:_MAX_LISTED_STORES]
        for name, file in store.list_files("table").items()
    }
    if previous_tables:
        st.selectbox(
            "Tables from before",
            previous_tables,
            None,
            key="earlier-table",
            on_change=lambda: get_upload_store().set_files(
                "table", previous_tables[st.session_state["earlier-table"]]
            ),
        )


def _choose_library_problem(source: Source, numeric: bool) -> ProblemSelection:
    library = load_source_library(source)
    if not (names := list_library_targets(library, numeric=numeric)):
        raise InputError(
            f"{library.name} has no numeric property{'' if numeric else ' and no labels'}. Choose"
            " another library, or a table of features."
        )
    target = show_persistent_widget(st.selectbox, "Target", names, key="property")
    has_classes = None if numeric or target == LABELS_TARGET else _choose_target_kind(target, False)
    request = {
        "source": source.to_options(),
        "fingerprint": library.fingerprint,
        "target": target,
        "has_classes": has_classes,
    }
    return ProblemSelection(library.name, target, len(library.sites), [], request)


def _choose_table_problem(path: Path, numeric: bool) -> ProblemSelection | str:
    table = _read_feature_table(path, file_signature := compute_file_signature(path))
    names, default_target = list(table.columns), table.find_default_target(numeric=numeric)
    index = None if default_target is None else names.index(default_target)
    target = show_persistent_widget(st.selectbox, "Target", names, index, key="target")
    if target is None:
        return "Choose the target, the column to predict, in the sidebar."
    column = table.columns[target]
    is_likely_categorical = is_class_column(column) and (column.is_label or not numeric)
    has_classes = not column.has_numbers or _choose_target_kind(target, is_likely_categorical)
    if numeric and has_classes:
        return f"This tool needs numbers, and {target} is taken as classes. See the sidebar."
    problem = _load_problem(path, file_signature, target, has_classes)
    request = {
        "table": str(path),
        "fingerprint": path.stat().st_mtime_ns,
        "target": target,
        "has_classes": has_classes,
    }
    return ProblemSelection(
        path.stem, target, problem.available_row_count, describe_problem(problem), request
    )


def _choose_target_kind(target: str, is_likely_categorical: bool) -> bool:
    """Return whether the user marks `target` as categorical."""
    chosen = show_persistent_widget(
        st.radio,
        "It holds",
        _TARGET_KINDS,
        0 if is_likely_categorical else 1,
        key=f"kind of {target}",
        horizontal=True,
        help=f"Classes are up to {limits.MAX_PHASES} names or codes with no order, such as phases.",
    )
    return chosen == _TARGET_KINDS[0]


@st.cache_resource(show_spinner="Reading the table…", max_entries=2)
def _read_feature_table(path: Path, file_signature: int) -> FeatureTable:
    return FeatureTable.read(path)


@st.cache_resource(show_spinner="Reading the table…", max_entries=4)
def _load_problem(path: Path, file_signature: int, target: str, has_classes: bool) -> Problem:
    return Problem.from_table(path, target, has_classes=has_classes)
