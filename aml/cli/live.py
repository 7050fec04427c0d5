"""Print a running campaign's progress, its requests for scans, and the summary of a map."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from aml.campaign.campaign import Campaign
from aml.campaign.site_plan import time_left
from aml.campaign.stopping import FINISHED_REASONS, Stop
from aml.cli.reporting import TerminalObserver
from aml.cli.terminal import print_line, print_warning
from aml.core.formatting import format_list
from aml.core.library import SIMULATED_NOTE, Library
from aml.core.phase_map import PhaseMap
from aml.instruments.protocol import Reading
from aml.plots.specifications.result_maps import get_computed_origin
from aml.reports.output_files import resolve_output_path
from aml.reports.properties import format_property_lines
from aml.reports.report import PAGE_FILE_NAME
from aml.store.journal import Event
from aml.workflows.common import format_command

if TYPE_CHECKING:
    from aml.workflows.run_campaign import RunInputs, RunOutcome

_EXIT_CODES = {Stop.PAUSED: 3, Stop.INTERRUPTED: 130}
_LIMIT_OPTIONS = {Stop.BUDGET: {"budget": "N"}, Stop.COST: {"max_cost": "USD"}}


def start_progress_reporter(
    campaign: Campaign, inputs: RunInputs, directory: Path
) -> ProgressReporter:
    """Print the run's header and what was read, and return the observer of its events."""
    print_line(
        f"{campaign.record.notes.title}: {len(campaign.sites)} sites,"
        f" {campaign.settings.kernel_title}. Writing to {directory}.",
        "bold",
    )
    if method_limits := campaign.settings.describe_method_limits():
        print_line(method_limits)
    if inputs.source.library == "simulated":
        print_warning(SIMULATED_NOTE)
    if not isinstance(inputs.data, Library):
        for note in inputs.data.notes:
            print_line(note)
    elif inputs.source.patterns:
        TerminalObserver().report_library(inputs.data)
    print_line("Loading GPflow and choosing sites…", "dim")
    return ProgressReporter(campaign)


def print_run_outcome(outcome: RunOutcome) -> int:
    """Print the command that resumes an unfinished run, and return the exit status."""
    if outcome.stop not in FINISHED_REASONS:
        options = {"resume": True, "out": str(outcome.output_directory)}
        command = format_command("run", options | _LIMIT_OPTIONS.get(outcome.stop, {}))
        print_line(f"To go on: {command}")
    return _EXIT_CODES.get(outcome.stop, 0)


def _get_site_verb(title: str) -> str:
    """A computed library's patterns are not measurements."""
    return "sampled" if get_computed_origin(title) else "measured"


class ProgressReporter:
    """The `RunObserver` of `aml run`."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._new_sites: list[int] = []  # those with a usable scan since the last map

    def report_reading(self, reading: Reading, flag: str | None) -> None:
        if reading.only_properties:
            return
        location = self._campaign.sites.describe(reading.site)
        last_event = self._campaign.record.journal.get_undo_target()
        if flag and last_event and last_event.site == reading.site and last_event.check:
            self._report_check(last_event)
        elif flag == "missing" and reading.site in self._campaign.record.journal.good_scans:
            print_warning(
                f"No scan came for the beam check at site {location}."
                " Its earlier scan stays in use."
            )
        elif flag == "missing":
            source = self._campaign.record.notes.source
            late_note = " A late one will still be used." if source and source.watch else ""
            print_warning(f"No scan came for site {location}, so it is skipped.{late_note}")
        elif flag == "short":
            return  # the campaign has already logged a warning with the scan's range
        elif flag:
            print_warning(
                f"The scan of site {location} is {flag}. It is stored, and left out of the map."
            )
        else:
            self._new_sites.append(reading.site)

    def _report_check(self, scan: Event) -> None:
        assert scan.site is not None
        sites, journal = self._campaign.sites, self._campaign.record.journal
        name = sites.names[scan.site]
        if scan.check == "beam_off":
            print_warning(
                f"Beam check: site {name} has lost its peaks. Its earlier scan stays in use."
            )
            if pending := [sites.names[site] for site in journal.sites_to_repeat]:
                print_warning(
                    f"Left out of the map, and requested again on resuming: {format_list(pending)}"
                )
        elif scan.check == "inconclusive":
            print_warning(
                f"Beam check: the scan of site {name} is {scan.flag}, so it verifies nothing."
            )
        elif scan.check == "beam_on":
            print_line(f"Beam check: site {name} still has its peaks.")
        else:
            print_line(f"Beam check: site {name} again has no peak, so it is amorphous.")

    def report_map(self, phase_map: PhaseMap) -> None:
        sites, new_sites = self._campaign.sites, self._new_sites
        if new_sites:
            location = (
                f"site {sites.describe(new_sites[0])}"
                if len(new_sites) == 1
                else f"sites {format_list([sites.names[site] for site in new_sites])}"
            )
            verb = _get_site_verb(self._campaign.record.notes.title)
            parts = [
                f"{phase_map.measured.sum():>4} {verb}  {len(phase_map.regions):>2} regions",
                f"uncertainty {phase_map.uncertainty:.3f}",
            ]
            if self._campaign.is_searching:
                parts.append(f"best {self._campaign.best().measured_value:.4g}")
            if (remaining := time_left(self._campaign.record)) and remaining.sites:
                parts.append(str(remaining))
            print_line("  ".join([*parts, location]))
        self._new_sites = []

    def report_watch_start(self, directory: str) -> None:
        first_id = self._campaign.sites.names[0]
        print_line(f"Watching {directory}. Name each scan by its site's id, such as {first_id}.xy.")

    def report_pending_sites(self, sites: list[int]) -> None:
        if sites:
            is_check = self._campaign.record.journal.check_site in sites
            action = "Measure again, to check the beam" if is_check else "Measure next"
            descriptions = "; ".join(map(self._campaign.sites.describe, sites))
            print_line(f"{action}: {descriptions}", "bold cyan")

    def report_note(self, text: str) -> None:
        print_line(text)

    def report_warning(self, text: str) -> None:
        print_warning(text)

    def report_summary(self, summary: dict[str, Any], directory: Path) -> None:
        print_summary(summary, directory)


def print_summary(summary: dict[str, Any], directory: Path) -> None:
    print_line()
    if "stopped_because" in summary:
        print_line(f"Stopped because {summary['stopped_because']}.", "bold")
    score = ""
    if "fmi" in summary:
        score = f", FMI {summary['fmi']:.3f} and ARI {summary['ari']:.3f} against the labels"
    print_line(
        f"{summary['library']}: {summary['measured']} of {summary['sites']} sites"
        f" {_get_site_verb(summary['library'])}, uncertainty {summary['uncertainty']:.3f}{score}."
    )
    print_line(f"Phase regions: {len(summary['phase_regions'])}")
    for region in summary["phase_regions"]:
        print_line(
            f"  {region['name']}: {region['sites']} sites, main peaks at"
            f" {region['main_peaks'] or 'none'}"
        )
    for line in format_property_lines(summary):
        print_line(line)
    if unknown_count := summary["unknown_sites"]:
        print_warning(
            f"Unknown: {unknown_count} sites lie in a part of the library that gave no usable scan."
        )
    if summary["mixtures"]:
        print_line(f"Patterns that are mixtures of two regions: {len(summary['mixtures'])}")
    if flagged_sites := [
        f"{site} ({flag})" for site, flag in summary["flags"].items() if flag != "excluded"
    ]:
        print_warning(f"Left out of the map: {format_list(flagged_sites)}")
    if held_files := summary.get("held_aside"):
        print_warning(f"Files held aside, and not in the map: {format_list(list(held_files), 10)}")
    if summary["excluded_ranges"]:
        print_line(
            "Ignored, as the substrate's or by request: "
            + ", ".join(f"{low:.4g} to {high:.4g}" for low, high in summary["excluded_ranges"])
        )
    if "shrinkage" in summary:
        print_line(
            f"{summary['backend']} gave {summary['shrinkage']:.3f} of the exact kernel's entries,"
            " which was corrected."
        )
    if "dollars_spent_or_reserved" in summary:
        print_line(f"Spent or reserved: ${summary['dollars_spent_or_reserved']:,.2f}")
    if "note" in summary:
        print_warning(summary["note"])
    page_path = resolve_output_path(directory / PAGE_FILE_NAME)
    print_line(f"Wrote {page_path}, with the figures and tables beside it.")
