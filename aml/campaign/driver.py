"""Run a campaign on an instrument: request sites, store readings, retry, pause and stop."""

import logging
from collections import Counter

from aml.campaign.beam_check import BeamMonitor
from aml.campaign.campaign import Campaign
from aml.campaign.intake import store_check_scan, store_missing_scan
from aml.campaign.memory_estimate import MemoryEstimate
from aml.campaign.preloading import warm_up
from aml.campaign.site_selection import get_pending_sites, is_in_initial_design
from aml.campaign.stopping import Stop, find_stop_reason
from aml.core.arrays import check_integer
from aml.instruments.protocol import (
    Instrument,
    InstrumentEvent,
    MapUpdateRequest,
    PropertyUpdate,
    Reading,
    StateUpdate,
    Withdrawal,
    measure_site,
)

# Pause after this many consecutive failed scans; one site and its retry explain only 2.
_MAX_FAILED_SCAN_STREAK = 3
# Request a site alone after this many batch failures; the first may have been a user's abort.
_FAILURES_BEFORE_ISOLATION = 2
log = logging.getLogger(__name__)


class Driver:
    """Requests sites, stores the instrument's readings, and decides when to stop.

    `budget` is the maximum number of sites in the whole run. Retries, beam checks and pauses apply
    only if `is_live`, since a replayed scan never changes. A live run loads TensorFlow during its
    first exposures, and computes no map until site selection needs one. `defer_map` defers a
    replay's map in the same way.
    """

    def __init__(
        self,
        campaign: Campaign,
        budget: int | None = None,
        *,
        is_live: bool = True,
        defer_map: bool = False,
    ) -> None:
        self.campaign, self._is_live = campaign, is_live
        self._budget = len(campaign.sites) if budget is None else check_integer(budget, "budget")
        self._failed_scan_streak = 0
        self._last_failed_site = 0
        self._defers_map = is_live or defer_map
        self._beam_monitor = BeamMonitor(campaign.record)
        self._requested_budget = budget
        self._check_memory()
        if is_live:
            warm_up(campaign.settings)

    def request_sites(self, batch: int = 1, *, early_stop: bool = True) -> list[int] | Stop:
        """Return the pending sites, or else up to `batch` new sites, or else the reason to stop."""
        self._check_memory()  # a live run's point count is unknown until its first scan
        if stop := self.decide_stop(early_stop=early_stop):
            return stop
        pending_sites, failure_counts = self._get_pending_sites(), self._count_site_failures()
        isolated_sites = [
            site for site in pending_sites if failure_counts[site] >= _FAILURES_BEFORE_ISOLATION
        ]
        return (
            isolated_sites[:1]
            or pending_sites
            or self.campaign.ask(min(batch, self._get_remaining_budget()))
        )

    def measure_next_site(
        self, instrument: Instrument, *, batch: int = 1, early_stop: bool = True
    ) -> Stop | None:
        """Measure one site even if the map has converged, and then request the next ones.

        Returns the reason if no site could be measured. `early_stop` applies to the request.
        """
        if isinstance(sites := self.request_sites(batch, early_stop=False), Stop):
            return sites
        self.store_event(measure_site(instrument, sites[0]))
        if not self.is_in_initial_design:
            self.campaign.phase_map()
        self.request_sites(batch, early_stop=early_stop)
        return None

    def store_event(self, event: InstrumentEvent, *, was_requested: bool = True) -> str | None:
        """Store an instrument's event. For a `Reading`, return its flag, "missing" or None."""
        match event:
            case Reading():
                return self._store_reading(event, was_requested=was_requested)
            case Withdrawal(scan, reason):
                self.campaign.withdraw(scan, reason)
            case PropertyUpdate(values, source):
                self.campaign.record.add_properties(values, source)
            case StateUpdate(name, value):
                self.campaign.record.facts.set_instrument_state(name, value)
            case MapUpdateRequest():
                self.campaign.phase_map()
        return None

    def _store_reading(self, reading: Reading, *, was_requested: bool) -> str | None:
        """Store `reading`, and count a flagged or missing scan towards a pause.

        Scans that existed before the first request are no evidence of the beam's current state, and
        are not counted. Nor is a reading with only properties, whose site stays pending.
        """
        if reading.only_properties:
            return self.campaign.tell(
                reading.site, None, reading.properties or {}, source=reading.source
            )
        record = self.campaign.record
        flag: str | None = "missing"
        if reading.pattern is None:
            store_missing_scan(record, reading.site, reading.properties, reading.source)
        elif (
            reading.site == record.journal.check_site and reading.site in record.journal.good_scans
        ):
            scan = store_check_scan(record, self._beam_monitor, reading)
            flag = scan.flag
            if scan.check == "beam_off":
                self._failed_scan_streak = _MAX_FAILED_SCAN_STREAK
                self._last_failed_site = reading.site
                return flag
        else:
            flag = self.campaign.tell(
                reading.site, reading.pattern, reading.properties, source=reading.source
            )
        if flag not in (None, "check") and self._is_live and was_requested:
            self._failed_scan_streak += 1
            self._last_failed_site = reading.site
        else:
            self._failed_scan_streak = 0
        return flag

    def record_batch_failure(self, sites: list[int]) -> None:
        """Record that the batch `sites` was aborted or failed. Its sites stay pending.

        Sites that fail twice are then requested one at a time, and skipped if they fail alone.
        """
        failure_counts = self._count_site_failures()
        if len(sites) == 1 and failure_counts[sites[0]] >= _FAILURES_BEFORE_ISOLATION:
            log.warning(
                "Skipped site %s, which keeps failing.", self.campaign.sites.names[sites[0]]
            )
            self.campaign.skip(sites[0])
        self.campaign.record.facts.failed_sites = [*failure_counts.elements(), *sites]

    def decide_stop(self, *, early_stop: bool = True) -> Stop | None:
        """Return the reason to stop, or else None after requesting any beam check that is due.

        While sites are pending or a scan with no peak is unverified, only a pause stops the run.
        """
        if self.is_paused:
            return Stop.PAUSED
        if self._get_pending_sites() or self.is_in_initial_design:
            return None
        stop = find_stop_reason(self.campaign, self._get_remaining_budget(), early_stop=early_stop)
        if not self._is_live:
            return stop
        if (site := self._beam_monitor.find_check_site(is_stopping=stop is not None)) is not None:
            self._request_check(site)
            return None
        if stop not in (None, Stop.FOUND) and self._beam_monitor.is_unverifiable:
            return Stop.UNVERIFIED
        return stop

    def request_probe_site(self) -> int:
        """Return a visited site to measure during a pause. A good scan of it ends the pause."""
        if (site := self._beam_monitor.find_reference_site()) is None:
            return self._last_failed_site
        self._request_check(site)
        return site

    def _request_check(self, site: int) -> None:
        self.campaign.record.append("ask", sites=[site], is_check=True)

    @property
    def is_in_initial_design(self) -> bool:
        """Whether the map is deferred, and the next site is chosen without one."""
        return (
            self._defers_map
            and self._get_remaining_budget() > 0
            and is_in_initial_design(self.campaign.record)
        )

    @property
    def is_paused(self) -> bool:
        return self._failed_scan_streak >= _MAX_FAILED_SCAN_STREAK

    def resume(self) -> None:
        """End the pause, if there is one."""
        if self.is_paused:
            self._failed_scan_streak = 0

    def _check_memory(self) -> None:
        estimate = MemoryEstimate.from_record(self.campaign.record, is_replay=not self._is_live)
        estimate.check_budget(self._requested_budget)

    def _get_remaining_budget(self) -> int:
        return max(self._budget - len(self.campaign.record.journal.attempt_counts), 0)

    def _get_pending_sites(self) -> list[int]:
        return get_pending_sites(self.campaign.record.journal, self._budget, is_live=self._is_live)

    def _count_site_failures(self) -> Counter[int]:
        return Counter(self.campaign.record.facts.failed_sites)
