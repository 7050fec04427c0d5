"""The page that maps a whole library and names its crystal phases, or opens an earlier map."""

import io
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import streamlit as st

from aml.app import format_1
from aml.app.downloads import download_button
from aml.app.job_directory import Job
from aml.app.jobs import (
    choose_job,
    list_jobs,
    load_job_result,
    matches_request,
    open_job,
    show_job,
    start_job,
)
from aml.app.linked_views import show_linked_views
from aml.app.map_form import choose_map_request
from aml.app.map_job import encode_map_request, run_map_job
from aml.app.navigation import display_errors
from aml.app.preview import show_preview
from aml.app.recomputation import show_recomputation
from aml.app.source_widgets import choose_source, compute_file_signature, load_source_library
from aml.app.stored_map import StoredMap, read_map
from aml.app.uploads import strip_upload_paths
from aml.app.widgets import escape_markdown, format_bullet_list, show_figure_buttons, show_images
from aml.core.library import Library
from aml.plots.maps import plot_map
from aml.reports.report import PAGE_FILE_NAME, Report
from aml.workflows.requests import MapRequest


def show_page() -> None:
    request = library = None
    job_list_container = st.sidebar.container()
    with display_errors(), st.sidebar:  # a bad file must not hide a finished map
        if source := choose_source(brief=True, collapsed=True):
            request = choose_map_request(source, library := load_source_library(source))
    with job_list_container:
        job = choose_job("map", "Open an earlier map")
    if request and not job:
        job_request = _build_job_request(request)
        for existing_job in list_jobs("map"):
            if matches_request(existing_job, job_request) and existing_job.state in (
                "running",
                "done",
            ):
                open_job(existing_job)
                st.rerun()
    if job:
        st.subheader(escape_markdown(job.title), anchor=False)
        _show_job(job, request, library)
    elif request and library:
        title = f"{library.title}: map all {len(library.sites):,} sites"
        st.subheader(escape_markdown(title), anchor=False)
        with st.container(horizontal=True, vertical_alignment="center"):
            _show_start_button("Map it", request, library)
            st.caption("To name the crystal phases too, add candidates in the sidebar.")
        show_preview(library)
    elif not library:
        st.info("Give a wafer's files in the sidebar.")


def _build_job_request(request: MapRequest) -> dict[str, Any]:
    """Two maps have equal requests if their settings are equal and no input file changed."""
    source, identification = request.source, request.identification
    input_state = compute_file_signature(
        source.compositions,
        source.patterns,
        source.labels,
        source.poni,
        identification.candidates if identification else None,
        request.overrides.encoding,
        *request.example_files,
    )
    return encode_map_request(request) | {"input_state": input_state}


def _show_start_button(label: str, request: MapRequest, library: Library) -> None:
    def start() -> None:
        title, job_request = f"Phase map of {library.title}", _build_job_request(request)
        work = partial(run_map_job, job_request)
        open_job(start_job("map", title, work, name=library.name, request=job_request))

    st.button(label, type="primary", on_click=start)


def _show_job(job: Job, request: MapRequest | None, library: Library | None) -> None:
    state = job.state
    if request and library and state != "running":
        is_same = matches_request(job, _build_job_request(request))
        if state != "done" or not is_same:
            with st.container(horizontal=True, vertical_alignment="center"):
                _show_start_button(
                    "Map it again" if is_same else escape_markdown(f"Map {library.title}"),
                    request,
                    library,
                )
                if not is_same:
                    st.caption("The sidebar has other files or choices than this map had.")
    format_version = job.get_format_version()
    if not show_job(job):
        return
    _show_downloads(job)
    if format_version == 1:
        _show_format_1_map(job)
    else:
        stored_map = load_job_result(job, read_map)
        _show_summary(stored_map.report)
        _show_views(stored_map, job.name)
        _show_findings(stored_map.report)


def _show_downloads(job: Job) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        download_button(
            "Report (HTML)", PAGE_FILE_NAME, job.directory / PAGE_FILE_NAME, type="primary"
        )
        download_button(
            "Everything (zip)", f"{job.name}.zip", partial(_zip_directory, job.directory)
        )
        with st.popover("One table"):
            for file in sorted(job.directory.glob("*.csv")):
                download_button(escape_markdown(file.name), file.name, file)
        st.caption(escape_markdown(f"Saved in {job.directory}"))


def _zip_directory(directory: Path) -> bytes:
    with ZipFile(buffer := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name in sorted(file.relative_to(directory) for file in directory.rglob("*")):
            if not any(part.startswith(".") for part in name.parts):
                archive.write(directory / name, name)
    return buffer.getvalue()


def _show_format_1_map(job: Job) -> None:
    report, images = load_job_result(job, format_1.read_report)
    _show_summary(report)
    with display_errors():  # missing inputs must not hide the saved findings
        if recomputed := show_recomputation(job, run_map_job, starts_automatically=True):
            stored_map = load_job_result(recomputed, read_map)
            labels, table = stored_map.result.phase_map.known_labels, report.tables.get("phase_map")
            if table is not None and not np.array_equal(labels, table["phase"]):
                st.warning("The recomputed regions differ from the saved ones in phase_map.csv.")
            _show_views(stored_map, job.name)
    _show_findings(report)
    st.markdown("##### Saved figures")
    show_images(job.directory, images)


def _show_summary(report: Report) -> None:
    for line in report.cautions:
        st.warning(escape_markdown(strip_upload_paths(line)))
    st.markdown(f"**{escape_markdown(report.verdict[0])}** All the findings are below the maps.")


def _show_views(stored_map: StoredMap, key: str) -> None:
    library, result = stored_map.library, stored_map.result
    show_linked_views(
        result,
        key,
        stored_map.identification,
        best_sites=stored_map.best_sites,
        get_excluded_scan=lambda site: (
            None if library.is_unmeasured(site) else library.pattern(site)
        ),
    )
    show_figure_buttons("phase_map", partial(plot_map, result), "Map")


def _show_findings(report: Report) -> None:
    tabs = iter(st.tabs(["Findings", *report.summary_tables, *report.sections]))
    next(tabs).markdown(format_bullet_list(report.verdict))
    for table in report.summary_tables.values():
        next(tabs).dataframe(table, hide_index=True, placeholder="")
    for lines in report.sections.values():
        next(tabs).markdown(format_bullet_list(lines))
