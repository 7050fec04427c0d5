import io

import pytest
from rich.console import Console

from aml.cli import terminal
from aml.core.progress import report_progress_to, track_progress


@pytest.mark.parametrize(
    ("is_terminal", "delay_seconds", "is_shown"),
    [(True, 0, True), (True, 60, False), (False, 0, False)],
)
def test_progress_bar_appears_only_after_delay_in_a_terminal(
    monkeypatch, is_terminal, delay_seconds, is_shown
):
    stream = io.StringIO()
    console = Console(file=stream, force_terminal=is_terminal, force_interactive=is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(terminal, "console", console)
    monkeypatch.setattr(terminal, "_PROGRESS_BAR_DELAY_SECONDS", delay_seconds)
    with report_progress_to(terminal.show_delayed_progress_bar):
        assert list(track_progress("abc", "Reading scans")) == ["a", "b", "c"]
    output = stream.getvalue()
    assert ("Reading scans" in output and "3/3" in output) if is_shown else not output
