"""Reports in the app's storage format 2.

Every key is a string literal, so that renaming a class or a field does not change the format.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from aml.app.result_files import read_result, translate_read_errors, write_result
from aml.plots.specifications.chart import Chart, Panel, Series
from aml.reports.output_files import write_file
from aml.reports.report import FIGURE_FORMATS, Report

_DOWNLOAD_DPI = 300  # the usual minimum for print


class StoredReport(NamedTuple):
    """`images` has a caption, by file stem, for each figure that is stored only as image files."""

    report: Report
    images: dict[str, str]


def write_study(directory: Path, report: Report) -> None:
    """Write the report's output files, and the data from which the app displays it."""
    from aml.plots.matplotlib_renderer.figures import render_figure

    report.save(directory, "png")
    for name, draw in report.figure_factories.items():
        figure = draw()
        for file_format in FIGURE_FORMATS:
            content = render_figure(figure, file_format, _DOWNLOAD_DPI)
            write_file(directory / f"{name}.{file_format}", content)
    write_result(directory, {"report": encode_report(report), "images": [*report.figure_factories]})


def read_study(directory: Path) -> StoredReport:
    with translate_read_errors(directory):
        document = read_result(directory)
        images = dict.fromkeys(document["images"], "")
        return StoredReport(decode_report(document["report"]), images)


def encode_report(report: Report) -> dict[str, Any]:
    """Users' names are never JSON keys: a mapping is a list of [name, value] pairs."""
    return {
        "title": report.title,
        "findings": report.verdict,
        "warnings": report.cautions,
        "sections": [*report.sections.items()],
        "summary_tables": [[name, _encode_table(t)] for name, t in report.summary_tables.items()],
        "tables": [[name, _encode_table(table)] for name, table in report.tables.items()],
        "charts": [[name, _encode_chart(chart)] for name, chart in report.charts.items()],
        "files": [*report.files.items()],
    }


def decode_report(data: dict[str, Any]) -> Report:
    tables = {name: _decode_table(table) for name, table in data["tables"]}
    charts = {name: _decode_chart(chart) for name, chart in data["charts"]}
    return replace(
        Report(data["title"], data["findings"], tables, charts),
        files=dict(data["files"]),
        cautions=data["warnings"],
        summary_tables={name: _decode_table(table) for name, table in data["summary_tables"]},
        sections=dict(data["sections"]),
    )


def _encode_table(table: pd.DataFrame) -> list[list[Any]]:
    return [[name, _encode_column(column)] for name, column in table.items()]


def _encode_column(column: pd.Series) -> Any:
    values = column.to_numpy()
    return column.to_numpy(object, na_value=None) if values.dtype == object else values


def _decode_table(columns: list[list[Any]]) -> pd.DataFrame:
    table = pd.DataFrame({index: values for index, (_, values) in enumerate(columns)})
    return table.set_axis([name for name, _ in columns], axis="columns")


def _encode_chart(chart: Chart) -> dict[str, Any]:
    panels = [
        {
            "title": pane.title,
            "x_title": pane.x_title,
            "y_title": pane.y_title,
            "series": [_encode_series(series) for series in pane.series],
            "log_axes": pane.log,
            "horizontal_line": pane.horizontal_line,
            "vertical_line": pane.vertical_line,
            "y_range": pane.y_range,
        }
        for pane in chart.panels
    ]
    return {"title": chart.title, "panels": panels, "column_count": chart.columns}


def _decode_chart(data: dict[str, Any]) -> Chart:
    panes = [
        Panel(
            panel["title"],
            panel["x_title"],
            panel["y_title"],
            [_decode_series(series) for series in panel["series"]],
            panel["log_axes"],
            panel["horizontal_line"],
            panel["vertical_line"],
            panel["y_range"] and tuple(panel["y_range"]),
        )
        for panel in data["panels"]
    ]
    return Chart(data["title"], panes, data["column_count"])


def _encode_series(series: Series) -> dict[str, Any]:
    return {
        "name": series.name,
        "x": np.asarray(series.x),
        "y": np.asarray(series.y),
        "low": None if series.low is None else np.asarray(series.low),
        "high": None if series.high is None else np.asarray(series.high),
        "colour": series.colour,
        "style": series.style,
    }


def _decode_series(data: dict[str, Any]) -> Series:
    return Series(
        data["name"], data["x"], data["y"], data["low"], data["high"], data["colour"], data["style"]
    )
