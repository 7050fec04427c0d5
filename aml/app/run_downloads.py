"""A run's report, tables and figures. Each is generated on a click."""

from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import streamlit as st

from aml.app.downloads import download_button
from aml.app.open_run import OpenRun
from aml.app.preview import get_labels_title
from aml.app.run_worker import get_run_worker
from aml.app.widgets import show_figure_buttons
from aml.campaign.record import Record, Step
from aml.campaign.result import build_result
from aml.core.library import Library
from aml.reports.maps import build_map_table, build_regions_table, build_steps_table
from aml.reports.output_files import encode_csv
from aml.reports.report import Report
from aml.reports.runs import build_run_report, format_repeat_command


def show_downloads(run: OpenRun, step: Step | None) -> None:
    """The files describe `step`, or the run's state at the click if `step` is None."""
    if (menu := st.popover("Download", key="downloads", on_change="rerun")).open:
        with menu:
            _show_download_buttons(run, step)


def _show_download_buttons(run: OpenRun, step: Step | None) -> None:
    labels, stop_reason = run.labels, None if step else get_run_worker(run.directory).stop_reason

    def generate_from_record(generate: Callable[[Record], Any]) -> Any:
        with Record.open(run.directory) as record:
            return generate(record.create_view(step) if step else record)

    generators: dict[str, Callable[[Record], bytes | str]] = {
        "report.html": lambda record: build_run_report(record, stop_reason, labels).html(),
        "phase_map.csv": lambda record: encode_csv(build_map_table(build_result(record))),
        "regions.csv": lambda record: encode_csv(build_regions_table(build_result(record))),
        "steps.csv": lambda record: encode_csv(build_steps_table(record, labels)),
        "all_tables.zip": lambda record: _zip_tables(build_run_report(record, stop_reason, labels)),
    }
    record = run.record
    if record.steps:
        if step:
            st.caption("These are of the earlier step that is shown.")
        with st.container(horizontal=True):
            for name, generate in generators.items():
                download_button(name, name, partial(generate_from_record, generate))
        show_figure_buttons("phase_map", partial(generate_from_record, _draw_map), "Map")
        if run.library and labels is not None:
            show_figure_buttons("labels", partial(_draw_labels, run.library), "Labels")
    else:
        st.caption("The report and the tables come with the first map.")
    if record.notes.source:
        has_manual_edits = any(
            event.kind in ("choose", "correct") for event in record.journal.active_events
        )
        qualifier = ", but for your own choices" if has_manual_edits else ""
        st.caption(f"The command that repeats this run{qualifier}:")
        st.code(format_repeat_command(record), language="bash", wrap_lines=True)


def _zip_tables(report: Report) -> bytes:
    with ZipFile(content := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, table in report.tables.items():
            archive.writestr(f"{name}.csv", encode_csv(table))
    return content.getvalue()


def _draw_map(record: Record) -> Any:
    from aml.plots.maps import plot_map

    return plot_map(build_result(record))


def _draw_labels(library: Library) -> Any:
    from aml.plots.maps import plot_labels

    assert library.labels is not None
    title = f"{library.title}: {get_labels_title(library).lower()}"
    return plot_labels(library.sites, library.labels, title)
