"""The form that builds a `MapRequest`."""

from itertools import count
from pathlib import Path
from typing import Any

import streamlit as st

from aml.app.source_widgets import (
    choose_candidates,
    choose_encoding,
    choose_examples,
    compute_file_signature,
)
from aml.app.uploads import get_upload_store, show_persistent_selectbox
from aml.app.widgets import URL_BINDING_OPTIONS, escape_markdown
from aml.core.library import Library, format_axis_title
from aml.core.registry import KERNEL_NAMES
from aml.datasets.source import Source
from aml.readers.tables.examples import read_examples
from aml.structures.candidates import read_candidates
from aml.workflows.requests import IdentifyRequest, MapRequest, SettingOverrides

_SESSION_WIDGET_OPTIONS: dict[str, Any] = {"persist_state": "session"}
_ROLE_LABELS = {
    "force": "Known to be there",
    "forbid": "Known to be absent",
    "substrate": "The substrate's, to fit but not count",
}


def choose_map_request(source: Source, library: Library) -> MapRequest:
    upload_store, widget_key = get_upload_store(), library.sites.fingerprint[:12]
    candidates, should_identify, roles = _choose_crystals()
    settings = _choose_objective(library, widget_key)
    with st.expander("Regions", expanded=bool(upload_store.get_path("examples"))):
        examples = _choose_examples(library)
        phases = st.selectbox(
            "Number of regions",
            ("auto", *range(1, 13)),
            key="phases",
            disabled=bool(examples),
            **URL_BINDING_OPTIONS,
        )
    if not examples:
        settings["phases"] = phases
    with st.expander("Leave out"):
        site_ids = library.sites.names
        settings["exclude"] = st.multiselect(
            "Sites",
            range(len(site_ids)),
            None,
            site_ids.__getitem__,
            key=f"out-{widget_key}",
            help="They do not shape the regions, but their crystal phases are still fitted.",
            **_SESSION_WIDGET_OPTIONS,
        )
        settings["exclude_ranges"] = _choose_ranges(library, widget_key)
    with st.expander("Kernel", expanded=bool(upload_store.get_path("encoding"))):
        settings["kernel"] = st.selectbox(
            "Kernel", KERNEL_NAMES, key="kernel", **URL_BINDING_OPTIONS
        )
        encoding = choose_encoding() if settings["kernel"] == "quantum" else None
        overrides = SettingOverrides(settings, encoding=encoding)  # an error shows beside the file
    identification = None
    if should_identify:
        identification = IdentifyRequest(
            source=source,
            candidates=candidates,
            force=tuple(roles.get("force", ())),
            forbid=tuple(roles.get("forbid", ())),
            substrate=tuple(roles.get("substrate", ())),
            exclude_ranges=settings["exclude_ranges"],
        )
    return MapRequest(
        source=source,
        overrides=overrides,
        example_files=tuple(examples),
        identification=identification,
    )


def _choose_examples(library: Library) -> list[Path]:
    """The files are read immediately, so that an error shows beside their input."""
    if files := choose_examples():
        example_count = len(read_examples(files, library.sites).examples)
        st.caption(f"The other sites will be classified from these {example_count:,} examples.")
    return files


def _choose_crystals() -> tuple[Path | None, bool, dict[str, list[str]]]:
    """Return the candidates' path, whether to identify phases, and candidate names by role."""
    if (candidates := choose_candidates()) is None:
        hint = "Find the component patterns from the scans alone."
        return (
            None,
            st.checkbox("Unmix without candidates", key="unmix", help=hint, **URL_BINDING_OPTIONS),
            {},
        )
    names, skipped_lines = _read_candidate_names(
        candidates, file_signature := compute_file_signature(candidates)
    )
    with st.expander(f"{len(names):,} usable, {len(skipped_lines):,} passed over"):
        for line in skipped_lines:
            st.caption(escape_markdown(line))
        roles = {
            role: st.multiselect(
                label, names, key=f"{role}-{file_signature}", **_SESSION_WIDGET_OPTIONS
            )
            for role, label in _ROLE_LABELS.items()
        }
    return candidates, True, roles


@st.cache_data(show_spinner="Reading the candidates…", max_entries=4, hash_funcs={Path: str})
def _read_candidate_names(path: Path, file_signature: int) -> tuple[list[str], list[str]]:
    candidates = read_candidates(path)
    return [candidate.name for candidate in candidates], candidates.passed_over


def _choose_objective(library: Library, widget_key: str) -> dict[str, Any]:
    objectives = {
        f"{extreme} {name}": {setting: name}
        for name in library.properties
        for extreme, setting in (("Highest", "maximise"), ("Lowest", "minimise"))
    }
    if not objectives:
        return {}
    titles = {"": "No property"} | {title: title for title in objectives}
    return dict(
        objectives.get(
            show_persistent_selectbox("Find the best site", f"aim-{widget_key}", titles), {}
        )
    )


def _choose_ranges(library: Library, widget_key: str) -> list[tuple[float, float]]:
    """Show a pair of inputs for each excluded range, and an empty pair to add another."""
    st.caption(f"Ranges of {format_axis_title(library.unit)}, such as a substrate's peak")
    ranges = []
    for row in count():
        low, high = (
            column.number_input(
                label,
                value=None,
                key=f"{label}-{row}-{widget_key}",
                format="%g",
                **_SESSION_WIDGET_OPTIONS,
            )
            for column, label in zip(st.columns(2), ("From", "To"), strict=True)
        )
        if low is None or high is None:
            break
        ranges.append((low, high))
    return ranges
