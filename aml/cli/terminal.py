"""Terminal output. Users' text is never interpreted as markup or control codes."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_error_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_PROGRESS_BAR_DELAY_SECONDS = 0.5  # a bar for shorter work would only flicker


def _strip_control_codes(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)


def print_line(text: str = "", style: str | None = None) -> None:
    console.print(_strip_control_codes(text), style=style)


def print_warning(text: str) -> None:
    print_line(text, "yellow")


def print_error(text: str) -> None:
    _error_console.print(f"Error: {_strip_control_codes(text)}", style="red")


class TerminalLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_warning(record.getMessage())


@contextmanager
def show_progress_bar(
    title: str, *, is_transient: bool = False
) -> Iterator[Callable[[int, int], None]]:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn(title, markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console, transient=is_transient) as bar:
        task = bar.add_task("", total=None)
        yield lambda completed_count, total: bar.update(
            task, completed=completed_count, total=total
        )


@contextmanager
def show_delayed_progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Show a transient bar after a delay, and only in an interactive terminal."""
    show_time = time.monotonic() + _PROGRESS_BAR_DELAY_SECONDS
    update_bar: Callable[[int, int], None] | None = None
    with ExitStack() as exit_stack:

        def report_progress(completed_count: int, total: int) -> None:
            nonlocal update_bar
            if update_bar is None and time.monotonic() >= show_time and console.is_interactive:
                update_bar = exit_stack.enter_context(show_progress_bar(title, is_transient=True))
            if update_bar:
                update_bar(completed_count, total)

        yield report_progress
