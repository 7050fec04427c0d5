"""Widgets and Markdown helpers that several pages use."""

import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import streamlit as st

from aml.app.downloads import download_button
from aml.store.run_directories import RUNS_DIRECTORY

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

# These options store a widget's value in the URL, so that it survives a reload.
URL_BINDING_OPTIONS: dict[str, Any] = {"bind": "query-params"}
_FIGURE_FORMATS = ("png", "svg", "pdf")


def get_runs_directory() -> Path:
    """Return the directory that `aml app --runs DIR` passes to the script, or the default."""
    directories = (
        Path(argument.removeprefix("--runs="))
        for argument in sys.argv
        if argument.startswith("--runs=")
    )
    return next(directories, RUNS_DIRECTORY)


def escape_markdown(text: object) -> str:
    """Escape all ASCII punctuation, so that Markdown renders `text` literally."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", str(text))


def format_bullet_list(lines: Iterable[object]) -> str:
    """Return a Markdown list of the escaped `lines`."""
    return "\n".join(f"- {escape_markdown(line)}" for line in lines)


def show_csv_button(
    name: str, table: Callable[[], pd.DataFrame], label: str = "Download CSV"
) -> None:
    from aml.reports.output_files import encode_csv

    download_button(label, f"{name}.csv", lambda: encode_csv(table()))


def show_images(directory: Path, captions: dict[str, str]) -> None:
    """Show the PNG file with each stem in `captions`, and offer it in every saved format."""
    for stem, caption in captions.items():
        if (image := directory / f"{stem}.png").is_file():
            st.image(image, escape_markdown(caption) or None)
        with st.container(horizontal=True):
            for file in (directory / f"{stem}.{file_format}" for file_format in _FIGURE_FORMATS):
                if file.is_file():
                    label = file.suffix[1:].upper()
                    download_button(label, file.name, file, key=f"saved-{file.name}")


def show_figure_buttons(name: str, draw: Callable[[], Figure], label: str = "") -> None:
    """Show a download button per format. `draw` is called only when one is pressed."""

    def make_renderer(file_format: str) -> Callable[[], bytes]:
        def content() -> bytes:
            from aml.plots.matplotlib_renderer.figures import render_figure

            return render_figure(draw(), file_format, dpi=300)

        return content

    with st.container(horizontal=True):
        for file_format in _FIGURE_FORMATS:
            download_button(
                f"{label} {file_format.upper()}".strip(),
                f"{name}.{file_format}",
                make_renderer(file_format),
            )
