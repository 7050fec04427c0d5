"""Run a campaign on an instrument until it stops."""

import logging
import time
from collections.abc import Callable

from aml.campaign.campaign import Campaign
from aml.campaign.driver import Driver
from aml.campaign.stopping import FINISHED_REASONS, Stop
from aml.core.arrays import check_integer, check_positive
from aml.core.errors import CostLimitError
from aml.core.phase_map import PhaseMap
from aml.instruments.protocol import (
    BatchInstrument,
    Instrument,
    InstrumentEvent,
    Reading,
    to_batch_instrument,
)

log = logging.getLogger(__name__)


def run_campaign(
    campaign: Campaign,
    instrument: Instrument | BatchInstrument,
    *,
    budget: int | None = None,
    batch: int = 1,
    early_stop: bool = True,
    max_hours: float | None = None,
    on_reading: Callable[[Reading, str | None], None] = lambda reading, flag: None,
    on_map: Callable[[PhaseMap], None] = lambda phase_map: None,
) -> Stop:
    """Measure `batch` sites at a time, and at most `budget` in the whole run.

    `on_reading` is called with each stored reading and its flag, "missing" or None. `on_map` is
    called with each new map. Site selection depends only on the store, so a resumed run selects the
    same sites as an uninterrupted one.
    """
    station = to_batch_instrument(instrument)
    driver = Driver(campaign, budget, is_live=station.is_live)
    check_integer(batch, "batch")
    time_limit_hours = float("inf") if max_hours is None else check_positive(max_hours, "max_hours")
    deadline = time.monotonic() + 3600 * time_limit_hours
    station.attach_run(campaign)
    sites: list[int] = []  # for an empty request, a station yields the scans that it already has

    def handle_event(event: InstrumentEvent) -> None:
        if not isinstance(event, Reading):
            driver.store_event(event)
        elif event.site not in campaign.settings.exclude:
            on_reading(event, driver.store_event(event, was_requested=bool(sites)))

    try:
        while True:
            for event in station.measure_sites(sites, deadline):
                handle_event(event)
                if driver.is_paused:
                    campaign.phase_map()
                    return Stop.PAUSED
            sites_or_stop = driver.request_sites(batch, early_stop=early_stop)
            if campaign.is_mapped:
                on_map(campaign.phase_map())
            if isinstance(sites_or_stop, Stop):
                for event in station.drain_events(
                    deadline, is_sure=sites_or_stop in FINISHED_REASONS
                ):
                    handle_event(event)
                if station.is_idle:
                    return sites_or_stop
                sites_or_stop = []
            if time.monotonic() >= deadline:
                campaign.phase_map()
                return Stop.TIME
            sites = sites_or_stop
    except CostLimitError as error:
        log.warning("%s", error)
        return Stop.COST
