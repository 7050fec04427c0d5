"""Steps that the workflows share: progress events, output directories and repeat commands."""

import shlex
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from aml.core.errors import Parameter
from aml.store.run_directories import create_numbered_directory

if TYPE_CHECKING:
    from aml.core.library import Library
    from aml.datasets.source import Source

_RESULTS_DIRECTORY = Path("results")


class Observer:
    """Receives the events of a workflow. This base class ignores them."""

    def report_stage(self, title: str) -> None:
        """Called when a stage of unknown length starts."""

    def report_library(self, library: Library) -> None:
        """Called when a library has been read from the user's files."""

    def report_note(self, text: str) -> None:
        """Called with a remark on the inputs."""

    def track_progress(self, title: str) -> AbstractContextManager[Callable[[int, int], None]]:
        """Return a context whose callback takes the completed count and the total count."""
        return nullcontext(lambda completed_count, total_count: None)


def load_source(source: Source, observer: Observer) -> Library:
    observer.report_stage("Reading the files")
    library = source.load()
    if source.patterns:
        observer.report_library(library)
    return library


def create_output_directory(directory: Path | None, command_name: str) -> Path:
    """Create `directory`, by default `results/COMMAND-N`. Raises `OSError` if it is read-only."""
    directory = directory or create_numbered_directory(_RESULTS_DIRECTORY, command_name)
    directory.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=directory):
        return directory


def format_command(command_name: str, options: Mapping[str, object]) -> str:
    """Return the shell command `aml COMMAND` with `options`, in their order.

    None and False are omitted, True is a flag, and a list or tuple repeats its option. A `Path` is
    made absolute. The key "" holds the positional arguments.
    """
    arguments = ["aml", command_name]
    for name, values in options.items():
        flag = [str(Parameter(name))] if name else []
        for value in values if isinstance(values, list | tuple) else [values]:
            if value is True:
                arguments += flag
            elif value is not None and value is not False:
                arguments += [*flag, str(value.resolve() if isinstance(value, Path) else value)]
    return shlex.join(arguments)
