"""Run a study in the background, list previous studies, and show its report."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import streamlit as st

from aml.app import format_1
from aml.app.charts import show_chart
from aml.app.downloads import download_button
from aml.app.job_directory import Job
from aml.app.jobs import choose_job, load_job_result, matches_request, open_job, show_job, start_job
from aml.app.navigation import display_errors
from aml.app.recomputation import show_recomputation
from aml.app.stored_report import read_study
from aml.app.study_job import run_study
from aml.app.widgets import (
    URL_BINDING_OPTIONS,
    escape_markdown,
    format_bullet_list,
    show_csv_button,
    show_figure_buttons,
    show_images,
)
from aml.plots.matplotlib_renderer.charts import draw_chart
from aml.reports.report import PAGE_FILE_NAME, Report


@dataclass(frozen=True)
class StudySelection:
    """The output of a page's form. `name` is the data set's, and `request` is for `run_study`."""

    name: str
    title: str
    description: str
    request: dict[str, Any]


def show_persistent_widget(
    widget: Callable[..., Any], *arguments: Any, key: str, **options: Any
) -> Any:
    """Show a widget whose value persists across a reload, a change of page, and Back.

    Streamlit stores the value in the URL, but resets it when Back loads a URL without it.
    """
    state = st.session_state
    saved_values = state.setdefault("lasting", {})
    if key in saved_values and key not in st.query_params:
        state[key] = saved_values[key]
    value = widget(
        *arguments,
        key=key,
        on_change=lambda: saved_values.update({key: state[key]}),
        **URL_BINDING_OPTIONS,
        **options,
    )
    if key in st.query_params:
        saved_values[key] = value
    return value


def show_study(
    kind: str, button_label: str, show_form: Callable[[], StudySelection | None]
) -> None:
    """`show_form` shows the page's widgets, and returns None until their values are complete."""
    study = None
    with st.sidebar:
        history_container = st.container()
    with display_errors():  # an invalid file must not hide a finished study
        study = show_form()
    with history_container:
        job = choose_job(kind, "Open an earlier study")
    is_same_request = bool(job and study and matches_request(job, study.request))
    if study and not (is_same_request and job and job.state in ("running", "done")):
        st.markdown(study.description)
        st.button(button_label, type="primary", on_click=_start_study, args=[kind, study])
    if job is None:
        return
    if not is_same_request:
        st.divider()
        st.caption("The study below has other data or choices than those now set.")
    if job.state != "done":
        st.markdown(f"##### {escape_markdown(job.title)}")
    format_version = job.get_format_version()
    if not show_job(job):
        return
    report, images = load_job_result(
        job, format_1.read_report if format_version == 1 else read_study
    )
    _show_findings(report, job)
    if format_version == 1:
        with display_errors():  # missing inputs must not hide the saved figures and tables
            # A study can occupy every core for minutes, so opening one does not start it.
            work = partial(run_study, kind)
            if recomputed := show_recomputation(job, work, starts_automatically=False):
                _show_charts(load_job_result(recomputed, read_study).report)
        st.markdown("##### Saved figures and tables")
    _show_charts(report)
    show_images(job.directory, images)
    _show_tables(report)


def _start_study(kind: str, study: StudySelection) -> None:
    work = partial(run_study, kind, study.request)
    open_job(start_job(kind, study.title, work, name=study.name, request=study.request))


def _show_findings(report: Report, job: Job) -> None:
    answer, *details = report.verdict
    st.markdown(f"##### {escape_markdown(report.title)}")
    with st.container(border=True):
        st.markdown(f"**{escape_markdown(answer)}**")
        st.markdown(format_bullet_list(details))
    with st.container(horizontal=True, vertical_alignment="center"):
        download_button(
            "Report (HTML)", PAGE_FILE_NAME, job.directory / PAGE_FILE_NAME, type="primary"
        )
        download_button("Verdict (text)", "verdict.txt", job.directory / "verdict.txt")
        for name, content in report.files.items():
            download_button(escape_markdown(name), name, content)
        st.caption(escape_markdown(f"Saved in {job.directory}"))


def _show_charts(report: Report) -> None:
    for name, chart in report.charts.items():
        if chart.title != report.title:
            st.markdown(f"##### {escape_markdown(chart.title)}")
        show_chart(chart, name)
        show_figure_buttons(name, partial(draw_chart, chart))


def _show_tables(report: Report) -> None:
    if not report.tables:
        return
    titles = [name.replace("_", " ").capitalize() for name in report.tables]
    for (name, table), tab in zip(report.tables.items(), st.tabs(titles), strict=True):
        column_config = dict.fromkeys(
            table.select_dtypes("float"), st.column_config.NumberColumn(format="%.4g")
        )
        with tab:
            st.dataframe(table, hide_index=True, placeholder="", column_config=column_config)
            show_csv_button(name, partial(report.tables.__getitem__, name))
