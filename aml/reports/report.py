"""The findings, tables and figures of a run, a map, an identification or a study."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from aml.core.arrays import check_choice
from aml.plots.specifications.chart import Chart
from aml.reports.output_files import encode_csv, remove_files, resolve_output_path, write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_FORMATS = ("png", "svg", "pdf")
PAGE_FILE_NAME = "report.html"
_DPI = 150
_MAX_EMBEDDED_FIGURES = 24  # keeps the page small enough for an email attachment


def parse_figure_formats(names: str | Sequence[str]) -> tuple[str, ...]:
    """Parse a sequence or a string such as `svg,pdf`. PNG is always included, for the page."""
    names = names.split(",") if isinstance(names, str) else names
    requested = {
        check_choice(name.strip().lower(), "figure format", FIGURE_FORMATS) for name in names
    }
    return tuple(
        file_format for file_format in FIGURE_FORMATS if file_format in {"png", *requested}
    )


@dataclass(frozen=True, eq=False)
class Report:
    """The content of an output directory and of its `report.html`.

    `tables`, `charts` and `captions` are keyed by file stem, and `files` by file name.
    `figure_factories` maps a file stem to a function that draws a figure other than a chart.
    The page shows, in order: `cautions`, `verdict`, `summary_tables` (tables by heading),
    the figures, and `sections` (lines by heading). `save` deletes earlier outputs that match
    `optional_file_globs` and that it did not rewrite.
    """

    title: str
    verdict: list[str]
    tables: dict[str, pd.DataFrame]
    charts: dict[str, Chart]
    figure_factories: dict[str, Callable[[], Figure]] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    cautions: list[str] = field(default_factory=list)
    summary_tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    captions: dict[str, str] = field(default_factory=dict)
    sections: dict[str, list[str]] = field(default_factory=dict)
    command: str = ""
    optional_file_globs: tuple[str, ...] = ()

    def html(self) -> str:
        """Return a self-contained page: its figures are embedded, and it makes no requests."""
        from aml.plots.matplotlib_renderer.figures import render_figure

        embedded = list(self._collect_figure_factories().items())[:_MAX_EMBEDDED_FIGURES]
        return self._render_page({name: render_figure(draw(), dpi=_DPI) for name, draw in embedded})

    def save(self, out: str | Path, figures: str | Sequence[str] = FIGURE_FORMATS) -> None:
        """Write the tables, each figure as PNG and in `figures`, and `report.html`."""
        from aml.plots.matplotlib_renderer.figures import render_figure

        out, formats, images = Path(out), parse_figure_formats(figures), dict[str, bytes]()
        written_paths, factories = self.save_tables(out), self._collect_figure_factories()
        for name, draw in factories.items():
            figure = draw()
            rendered = {"png": render_figure(figure, "png", _DPI)}
            figure.set_layout_engine("none")  # layout is slow; other formats reuse the PNG's
            rendered |= {
                file_format: render_figure(figure, file_format, _DPI)
                for file_format in formats
                if file_format not in rendered
            }
            written_paths |= {
                write_file(out / f"{name}.{file_format}", rendered[file_format])
                for file_format in formats
            }
            if len(images) < _MAX_EMBEDDED_FIGURES:
                images[name] = rendered["png"]
        write_file(out / PAGE_FILE_NAME, self._render_page(images))
        previous_paths = {
            resolve_output_path(out / f"{name}.{file_format}")
            for name in factories
            for file_format in FIGURE_FORMATS
        }
        previous_paths |= {
            file for pattern in self.optional_file_globs for file in out.glob(pattern)
        }
        remove_files(previous_paths - written_paths)

    def save_tables(self, output_directory: Path) -> set[Path]:
        """Write the CSV tables and text files, and return their paths."""
        verdict = "\n\n".join([self.title, *self.cautions, *self.verdict]) + "\n"
        contents: dict[str, str | bytes] = {"verdict.txt": verdict, **self.files}
        contents |= {f"{name}.csv": encode_csv(table) for name, table in self.tables.items()}
        return {write_file(output_directory / name, content) for name, content in contents.items()}

    def _collect_figure_factories(self) -> dict[str, Callable[[], Figure]]:
        from aml.plots.matplotlib_renderer.charts import draw_chart

        charts = {name: partial(draw_chart, chart) for name, chart in self.charts.items()}
        return {**charts, **self.figure_factories}

    def _render_page(self, images: Mapping[str, bytes]) -> str:
        from aml.reports.html_page import render_page

        titles = {name: chart.title for name, chart in self.charts.items()}
        return render_page(
            title=self.title,
            cautions=self.cautions,
            verdict=self.verdict,
            summary_tables=self.summary_tables,
            images=images,
            captions=titles | self.captions,
            omitted_figure_count=len(self.charts) + len(self.figure_factories) - len(images),
            sections=self.sections,
            tables=self.tables,
            command=self.command,
        )
