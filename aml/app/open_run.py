"""The app's read-only view of a stored run: its record, and cached values derived from it."""

from dataclasses import dataclass, replace
from pathlib import Path
from threading import RLock, Thread

import numpy as np
import streamlit as st

from aml.app.run_worker import to_user_error
from aml.app.source_widgets import load_source_library
from aml.campaign.record import Record, Step
from aml.campaign.result import Result, build_result
from aml.campaign.site_selection import get_pending_sites
from aml.core.errors import AmlError
from aml.core.library import Library
from aml.mapping.scores import Scores, score_map
from aml.phases.result import Identification
from aml.plots.specifications.result_maps import get_computed_origin
from aml.readers.tables.labels import read_labels
from aml.readers.tables.sites import read_site_table
from aml.reports.maps import Labels
from aml.store.run_directories import STORE_FILE_NAME
from aml.workflows.run_setup import check_same_data


@dataclass(frozen=True, eq=False)
class IdentificationOutcome:
    """The crystal phases identified from `scan_count` scans, or the error that prevented it."""

    revision: int
    scan_count: int
    identification: Identification | None
    error_message: str = ""


class OpenRun:
    """Shared by all tabs, so hold `lock` while using it. `version` counts the changes read."""

    def __init__(self, directory: Path) -> None:
        self.directory, self.record, self.lock = directory, Record.open(directory), RLock()
        self.version = 0
        self.library: Library | None = None
        self.labels: Labels = None
        self.source_error: Exception | None = None  # why its data cannot be loaded
        self.identification_outcome: IdentificationOutcome | None = None
        self._identification_thread: Thread | None = None
        self._cached_view: tuple[object, Record, Result] | None = None
        self._scores_by_revision: dict[int, Scores] = {}
        self._loaded_source: object = ()

    @property
    def watched_directory(self) -> str | None:
        source = self.record.notes.source
        return source.watch if source else None

    @property
    def measured_label(self) -> str:
        """The word for a site with a scan: "sampled" if the patterns are computed."""
        return "sampled" if get_computed_origin(self.record.notes.title) else "measured"

    def refresh(self) -> None:
        self.version += self.record.refresh()

    def load_source(self) -> None:
        """Load `library` and `labels` when the run's source changes, or after an error."""
        if (source := self.record.notes.source) is None:
            return
        if source == self._loaded_source and not self.source_error:
            return
        self._loaded_source, self.source_error = source, None
        try:
            if source.watch:
                table = read_site_table(str(source.compositions), source.columns)
                check_same_data(self.record, table.sites)
                labels = source.labels
                self.labels = read_labels(labels, table.sites) if labels else table.labels
            else:
                check_same_data(self.record, library := load_source_library(source))
                self.library, self.labels = library, library.labels
        except (AmlError, OSError) as error:
            self.source_error = error

    def get_view(self, step: Step | None) -> tuple[Record, Result]:
        """Return the run at `step`, or its current state if `step` is None."""
        if self._cached_view is None or self._cached_view[0] != (self.version, step):
            record = self.record.create_view(step) if step else self.record
            self._cached_view = (self.version, step), record, _build_result_with_all_scans(record)
        return self._cached_view[1:]

    def get_scores(self, step: Step) -> Scores | None:
        if self.labels is not None and step.revision not in self._scores_by_revision:
            self._scores_by_revision[step.revision] = score_map(
                self.labels, self.record.read_labels(step)
            )
        return self._scores_by_revision.get(step.revision)

    @property
    def is_identifying(self) -> bool:
        return self._identification_thread is not None and self._identification_thread.is_alive()

    def start_identification(self) -> None:
        """Update `identification_outcome` in the background, since that takes seconds."""
        journal = self.record.journal
        outcome = self.identification_outcome
        is_current = outcome is not None and outcome.revision == journal.revision
        if (
            self.record.facts.candidates
            and journal.good_scans
            and not (is_current or self.is_identifying)
        ):
            self._identification_thread = Thread(
                target=self._identify_phases,
                args=[journal.revision, len(journal.good_scans)],
                daemon=True,
            )
            self._identification_thread.start()

    def _identify_phases(self, revision: int, scan_count: int) -> None:
        """This runs in the app, because `Identification.curves` cannot be pickled."""
        from aml.campaign.crystal_phases import identify_run_phases

        try:
            with Record.open(self.directory) as record:
                outcome = IdentificationOutcome(revision, scan_count, identify_run_phases(record))
        except Exception as error:
            outcome = IdentificationOutcome(revision, scan_count, None, str(to_user_error(error)))
        self.identification_outcome = outcome


def _build_result_with_all_scans(record: Record) -> Result:
    """Include the scans that are newer than the latest map. With no map there are no regions."""
    phase_map = record.map_at()
    result = build_result(record, replace(phase_map, measured=np.ones_like(phase_map.measured)))
    if record.steps:
        return result
    return replace(result, preparation=None)


def get_next_sites(record: Record, *, is_live: bool) -> list[int]:
    """Return the sites requested from the instrument, or else the sites that the user queued."""
    journal, budget = record.journal, record.plan.budget or len(record.sites)
    chosen = journal.chosen if len(journal.attempt_counts) < budget else []
    return get_pending_sites(journal, budget, is_live=is_live) or [*chosen]


@st.cache_resource(show_spinner=False, max_entries=8)
def _open_cached_run(directory: Path, inode: int) -> OpenRun:
    return OpenRun(directory)


def get_open_run(directory: Path) -> OpenRun:
    """The inode is in the cache key, because a deleted run's name can be used again."""
    return _open_cached_run(directory.resolve(), (directory / STORE_FILE_NAME).stat().st_ino)
