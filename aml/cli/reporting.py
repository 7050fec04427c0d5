"""What the commands print about their inputs and reports, and the command that repeats a report."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from typer import Context

from aml.cli.terminal import print_line, show_progress_bar
from aml.workflows.common import Observer, format_command

if TYPE_CHECKING:
    from aml.core.library import Library
    from aml.reports.report import Report


class TerminalObserver(Observer):
    def report_library(self, library: Library) -> None:
        from aml.reports.read_summary import format_read_summary

        for line in format_read_summary(library):
            print_line(line)

    def report_note(self, text: str) -> None:
        print_line(text)

    def track_progress(self, title: str) -> AbstractContextManager[Callable[[int, int], None]]:
        return show_progress_bar(title)


def print_findings(report: Report) -> None:
    print_line(report.title, "bold")
    for line in report.verdict:
        print_line(f"- {line}")


def format_repeat_command(context: Context, library_name: str | None) -> str:
    """Return the command as it was typed, with absolute paths and without `--out`.

    `library_name` is the built-in library that was used, since the default depends on which data
    have been downloaded.
    """
    values = context.params | {"library": library_name, "out": None}
    options = {
        parameter.name if parameter.opts[0].startswith("--") else "": values[parameter.name]
        for parameter in context.command.params
        if parameter.name in values and values[parameter.name] != parameter.default
    }
    return format_command(str(context.info_name), options)
