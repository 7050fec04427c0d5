"""The single-site and batch instrument interfaces, and the events that instruments yield."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

from numpy.typing import ArrayLike

from aml.core.library import Pattern, Sites
from aml.store.journal import Event, Journal
from aml.store.properties import PropertyValues


class Instrument(Protocol):
    def measure(self, site: int) -> Pattern | ArrayLike | None:
        """Return the pattern at row `site` of the composition table, or None on failure."""


class Reading(NamedTuple):
    """The result for one site. If `pattern` is None, the site is skipped.

    `properties` are stored in either case. With `only_properties`, the reading does not affect the
    site's scan, which may arrive earlier or later.
    """

    site: int
    pattern: Pattern | ArrayLike | None
    source: str | None = None
    properties: Mapping[str, float] | None = None
    only_properties: bool = False


@runtime_checkable
class MeasuresProperties(Protocol):
    def properties_at(self, site: int) -> Mapping[str, float]:
        """Return the property values, by name, of the site that was just measured."""


class Withdrawal(NamedTuple):
    """A request to exclude a stored scan from the run."""

    scan: Event
    reason: str


class PropertyUpdate(NamedTuple):
    """Values for any number of sites. None removes the value that `source` gave."""

    values: PropertyValues
    source: str


class StateUpdate(NamedTuple):
    """JSON data that `record.get_instrument_state(name)` returns, also after a resume."""

    name: str
    value: Any


class MapUpdateRequest:
    """Requests a new map: the scans in use changed, and the next reading may take long."""


type InstrumentEvent = Reading | Withdrawal | PropertyUpdate | StateUpdate | MapUpdateRequest


class RecordView(Protocol):
    journal: Journal
    events: list[Event]
    sites: Sites

    def get_instrument_state(self, name: str) -> Any: ...


class RunView(Protocol):
    """The read-only part of a campaign that an instrument may access."""

    @property
    def record(self) -> RecordView: ...
    @property
    def is_mapped(self) -> bool: ...
    def check(self, pattern: Pattern) -> Pattern: ...


class BatchInstrument(ABC):
    """An instrument that accepts a batch, and may return sites in any order or unrequested ones.

    It only yields events. The driver stores each one before it requests the next.
    """

    is_live = True  # False if a repeated scan cannot differ
    is_idle = True  # whether the last `drain_events` found that the run may end

    def attach_run(self, run: RunView) -> None:
        """Called once, before any events are requested."""
        self._run = run

    @abstractmethod
    def measure_sites(self, sites: list[int], deadline: float) -> Iterator[InstrumentEvent]:
        """Yield events until each site has a `Reading` or `time.monotonic()` passes `deadline`."""

    def drain_events(self, deadline: float, *, is_sure: bool) -> Iterator[InstrumentEvent]:
        """Yield remaining events before the run ends. It continues unless `is_idle` is true."""
        return iter(())


class SequentialAdapter(BatchInstrument):
    """Adapts a single-site `Instrument` to the batch interface."""

    def __init__(self, instrument: Instrument) -> None:
        self._instrument = instrument
        self.is_live = getattr(instrument, "is_live", True)

    def measure_sites(self, sites: list[int], deadline: float) -> Iterator[Reading]:
        for site in sites:
            if time.monotonic() < deadline:
                yield measure_site(self._instrument, site)


def to_batch_instrument(instrument: Instrument | BatchInstrument) -> BatchInstrument:
    return instrument if isinstance(instrument, BatchInstrument) else SequentialAdapter(instrument)


def measure_site(instrument: Instrument, site: int) -> Reading:
    pattern = instrument.measure(site)
    if isinstance(instrument, MeasuresProperties):
        return Reading(site, pattern, properties=instrument.properties_at(site))
    return Reading(site, pattern)
