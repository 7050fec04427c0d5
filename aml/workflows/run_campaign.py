"""Create or reopen a stored run, drive it, and save its outputs however it ends."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from aml.campaign.campaign import Campaign
from aml.campaign.intake import store_site_table_properties
from aml.campaign.record import Record
from aml.campaign.run_loop import run_campaign
from aml.campaign.settings import OBJECTIVE_SETTINGS, Settings
from aml.campaign.stopping import Stop
from aml.core.errors import AmlError, InputError, Parameter
from aml.core.formatting import format_list
from aml.core.library import Library
from aml.core.phase_map import PhaseMap
from aml.core.property_names import find_property
from aml.datasets.source import Source
from aml.instruments.protocol import Reading
from aml.instruments.replay import ReplayedLibrary
from aml.instruments.watched_directory import WatchedFolder
from aml.quantum.backends import check_backend_access
from aml.readers.tables.labels import read_labels
from aml.readers.tables.sites import SiteTable, read_site_table
from aml.reports import runs
from aml.reports.maps import Labels
from aml.reports.output_files import remove_files
from aml.reports.watched_directory import create_directory_watcher, find_existing_scans
from aml.store.plan import Plan
from aml.store.run_directories import RUNS_DIRECTORY, STORE_FILE_NAME, create_numbered_directory
from aml.workflows.requests import RunRequest
from aml.workflows.run_setup import check_same_beam, check_same_data, check_same_settings, start_run


@dataclass(frozen=True)
class RunInputs:
    """What a run reads from its source: a library to replay, or the site table of a live run."""

    source: Source
    data: Library | SiteTable
    labels: Labels = None

    @classmethod
    def load(cls, source: Source) -> Self:
        if not source.watch:
            library = source.load()
            return cls(source, library, library.labels)
        table = read_site_table(str(source.compositions), source.columns)
        labels = read_labels(source.labels, table.sites) if source.labels else table.labels
        return cls(source, table, labels)

    @property
    def library(self) -> Library | None:
        return self.data if isinstance(self.data, Library) else None


class RunObserver(Protocol):
    """Receives the events of a running campaign."""

    def report_reading(self, reading: Reading, flag: str | None) -> None: ...
    def report_map(self, phase_map: PhaseMap) -> None: ...
    def report_watch_start(self, directory: str) -> None: ...
    def report_pending_sites(self, sites: list[int]) -> None: ...
    def report_note(self, text: str) -> None: ...
    def report_warning(self, text: str) -> None: ...
    def report_summary(self, summary: dict[str, Any], directory: Path) -> None: ...


class RunOutcome(NamedTuple):
    stop: Stop
    output_directory: Path


def execute_run(
    request: RunRequest, create_observer: Callable[[Campaign, RunInputs, Path], RunObserver]
) -> RunOutcome:
    """`create_observer` is called with the open campaign, its inputs and its directory.

    This installs signal handlers, so it must be called from the main thread.
    """
    if request.resume:
        campaign, inputs = _resume_run(request)
    else:
        inputs = RunInputs.load(request.source)
        campaign = create_run(request, inputs)
    with campaign:
        if request.change_axis:
            campaign.change_axis()
        directory = get_run_directory(campaign)
        observer = create_observer(campaign, inputs, directory)
        return RunOutcome(_drive_and_save(request, campaign, inputs, observer), directory)


def create_run(
    request: RunRequest, inputs: RunInputs, runs_directory: Path = RUNS_DIRECTORY
) -> Campaign:
    """Check `request` against its inputs, and store a new run. The caller closes the campaign.

    Without an output directory, the run gets a new one in `runs_directory`.
    """
    source, plan, library = request.source, request.plan, inputs.library
    sites, directory = inputs.data.sites, request.output_directory
    keywords, settings = request.overrides.to_keywords(sites), request.overrides.build_settings()
    settings.build_stage(sites)
    _check_backend(settings, plan)
    if plan.candidates and library:
        from aml.structures.beam_geometry import BeamGeometry

        BeamGeometry.from_axis(library.unit, library.wavelength)
    if source.watch:
        has_store = directory and (directory / STORE_FILE_NAME).exists()  # `start_run` reports that
        must_be_empty = not (has_store or request.import_existing)
        check_watched_directory(source, directory, plan.prior, must_be_empty=must_be_empty)
    directory = directory or create_numbered_directory(runs_directory, source.name)
    with ExitStack() as on_failure:
        if not request.output_directory:
            on_failure.callback(_remove_if_empty, directory)
        campaign = start_run(directory, source, library or sites, keywords, plan)
        on_failure.enter_context(campaign)
        _store_table_properties(campaign, inputs)
        on_failure.pop_all()
    return campaign


def get_run_directory(campaign: Campaign) -> Path:
    assert campaign.record.store.path is not None
    return campaign.record.store.path.parent


def check_watched_directory(
    source: Source, output_directory: Path | None, prior: str | None = None, *, must_be_empty: bool
) -> None:
    directory = Path(str(source.watch))
    if not directory.is_dir():
        raise InputError(f"There is no directory {directory} to watch.")
    if output_directory and output_directory.resolve() == directory:
        raise InputError(t"{Parameter('out')} must not be the watched directory itself.")
    if must_be_empty and (files := find_existing_scans(source, prior)):
        raise InputError(
            t"{directory} already has scans ({format_list([file.name for file in files], 3)}). Add"
            t" {Parameter('import_existing')} to start from them, or watch an empty directory."
        )


def _remove_if_empty(directory: Path) -> None:
    if not any(directory.iterdir()):
        directory.rmdir()


def _check_backend(settings: Settings, plan: Plan) -> None:
    check_backend_access(settings.backend, plan.max_cost, settings.circuit.qubits)


def _store_table_properties(campaign: Campaign, inputs: RunInputs) -> None:
    """A replayed library's properties are not stored, since each is revealed with its scan."""
    store_site_table_properties(campaign.record, {} if inputs.library else inputs.data.properties)


def _resume_run(request: RunRequest) -> tuple[Campaign, RunInputs]:
    assert request.output_directory is not None
    with ExitStack() as on_failure:
        campaign = on_failure.enter_context(
            Campaign.open(request.output_directory / STORE_FILE_NAME)
        )
        record = campaign.record
        check_same_beam(record, request.source.unit, request.source.wavelength)
        source = _merge_sources(record.notes.source, request.source)
        inputs = RunInputs.load(source)
        check_same_data(record, inputs.library or inputs.data.sites)
        keywords = request.overrides.to_keywords(inputs.data.sites)
        check_same_settings(record, keywords)
        if source.watch:
            check_watched_directory(source, request.output_directory, must_be_empty=False)
        plan = record.plan.apply_overrides(request.plan)
        _check_backend(record.settings, plan)
        _update_objective(campaign, keywords, inputs.library)
        with record.store.transaction():
            record.notes, record.plan = replace(record.notes, source=source), plan
        campaign.max_cost = plan.max_cost
        _store_table_properties(campaign, inputs)
        on_failure.pop_all()
    return campaign, inputs


def _merge_sources(stored: Source | None, given: Source) -> Source:
    """Return a resumed run's source. Given paths replace stored ones, since files may move."""
    if given.library:
        source = given.resolve_library(can_watch=True)
    elif given_paths := given.get_paths():
        paths: dict[str, Any] = (stored.get_paths() if stored else {}) | given_paths
        source = Source(**paths).resolve_library(can_watch=True)
    elif stored:
        source = stored
    else:
        raise InputError(
            t"A program started this run, so name its data with {Parameter('library')} or your"
            t" files."
        )
    original = stored or given
    return replace(
        source,
        unit=original.unit,
        wavelength=original.wavelength,
        over=given.over or original.over,
        match=given.match or original.match,
    )


def _update_objective(
    campaign: Campaign, keywords: dict[str, Any], library: Library | None
) -> None:
    """`within` alone keeps the current property."""
    if not (objective := {name: keywords[name] for name in OBJECTIVE_SETTINGS if name in keywords}):
        return
    if not (property_name := objective.get("maximise") or objective.get("minimise")):
        settings = campaign.settings
        objective |= {"maximise": settings.maximise, "minimise": settings.minimise}
    elif library:
        find_property(property_name, library.properties)
    campaign.seek(**objective)


@contextmanager
def _convert_signals_to_interrupt() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on SIGINT or SIGTERM, even if an import converts the exception."""
    received_signals = []

    def handle_signal(number: int, frame: object) -> None:
        received_signals.append(number)
        raise KeyboardInterrupt

    previous_handlers = {
        number: signal.signal(number, handle_signal) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    except Exception:
        if received_signals:
            raise KeyboardInterrupt from None
        raise
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _create_instrument(
    request: RunRequest, campaign: Campaign, inputs: RunInputs, observer: RunObserver
) -> ReplayedLibrary | WatchedFolder:
    if inputs.library:
        return ReplayedLibrary(inputs.library)
    observer.report_watch_start(str(inputs.source.watch))
    return create_directory_watcher(
        campaign.record,
        get_run_directory(campaign),
        observer.report_pending_sites,
        warn=observer.report_warning,
        on_info=observer.report_note,
        admit=list(request.admitted_files),
    )


def _drive_and_save(
    request: RunRequest, campaign: Campaign, inputs: RunInputs, observer: RunObserver
) -> Stop:
    record, directory, failure = campaign.record, get_run_directory(campaign), None
    try:
        with _convert_signals_to_interrupt():
            stop = run_campaign(
                campaign,
                _create_instrument(request, campaign, inputs, observer),
                max_hours=request.max_hours,
                on_reading=observer.report_reading,
                on_map=observer.report_map,
                **record.plan.get_given_options("budget", "batch", "early_stop"),
            )
    except KeyboardInterrupt:
        stop = Stop.INTERRUPTED
    except AmlError as error:
        stop, failure = Stop.FAILED, error
    remove_files(directory.glob("next_sites*.csv"))
    try:
        stored_record = Record(record.store)
        summary = runs.save_run(stored_record, directory, stop, inputs.labels)
        observer.report_summary(summary, directory)
        if (unmapped_count := len(stored_record.journal.good_scans) - summary["measured"]) > 0:
            observer.report_warning(
                "Scans that are stored, but not on this map until the run goes on:"
                f" {unmapped_count}."
            )
    finally:
        if failure:  # it is more informative than an error from saving
            raise failure
    return stop
