"""The entry point of the `aml` command: it registers the subcommands and reports errors."""

import io
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from aml.cli import diagnostics, libraries, studies
from aml.cli.identify import identify_phases
from aml.cli.jobs import jobs_app
from aml.cli.plan import plan_sites
from aml.cli.run import run_campaign
from aml.cli.terminal import TerminalLogHandler, print_error, show_delayed_progress_bar
from aml.core.errors import AmlError
from aml.core.progress import report_progress_to
from aml.store.run_directories import RUNS_DIRECTORY

commands = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        typer.echo(f"aml {version('aml')}")
        raise typer.Exit


@commands.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Map the phases of a materials library while measuring as little of it as possible."""


def serve_app(
    port: Annotated[int, typer.Option(help="The port on localhost.", min=1, max=65535)] = 8501,
    runs: Annotated[
        Path, typer.Option(help="The directory of runs.", metavar="DIR")
    ] = RUNS_DIRECTORY,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
) -> None:
    """Check and map a wafer, run a campaign, and judge the kernels, in a browser."""
    from streamlit.web.cli import main as streamlit

    script = Path(__file__).parents[1] / "app" / "main.py"
    flags = [f"--server.port={port}", *([] if browser else ["--server.headless=true"])]
    streamlit(["run", str(script), *flags, "--", f"--runs={runs}"])


_HELP_PANELS: dict[str, dict[str, Callable[..., None]]] = {
    "Map a library": {
        "run": run_campaign,
        "plan": plan_sites,
        "map": libraries.map_library,
        "identify": identify_phases,
        "inspect": libraries.inspect_files,
        "app": serve_app,
        "fetch": libraries.fetch_datasets,
    },
    "Judge kernels": {
        "compare": studies.compare_campaigns,
        "benchmark": studies.run_benchmark,
        "diagnose": diagnostics.diagnose_kernels,
        "train": diagnostics.train_feature_map,
        "regress": diagnostics.compare_regressions,
        "descent": diagnostics.show_double_descent,
    },
}
for panel_title, panel_commands in _HELP_PANELS.items():
    for command_name, command in panel_commands.items():
        commands.command(command_name, rich_help_panel=panel_title)(command)
commands.add_typer(jobs_app, name="jobs", rich_help_panel="Map a library")


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status. A user error is printed as one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    logger = logging.getLogger("aml")
    logger.handlers, logger.propagate = [TerminalLogHandler()], False
    logger.setLevel(logging.INFO)
    if arguments is None:
        arguments = sys.argv[1:]
    try:
        with report_progress_to(show_delayed_progress_bar):
            return commands(arguments or ["--help"], prog_name="aml", standalone_mode=False) or 0
    except typer.TyperException as error:
        if message := getattr(error, "format_message", error.__str__)():
            print_error(message)
        return 2
    except AmlError as error:
        print_error(str(error))
    except OSError as error:
        print_error(f"Cannot use {error.filename or 'a file'}: {error.strerror or error}.")
    except KeyboardInterrupt, typer.Abort:
        return 130
    return 1
