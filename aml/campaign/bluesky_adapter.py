"""Adapt a campaign to the structural optimizer protocols of bluesky-adaptive 1.0."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, MutableMapping, MutableSequence, Sequence
from numbers import Real
from typing import Any

import numpy as np

from aml.campaign.campaign import Campaign
from aml.campaign.driver import Driver
from aml.campaign.intake import check_storable_properties
from aml.campaign.stopping import Stop
from aml.core.arrays import to_finite_array
from aml.core.errors import InputError
from aml.core.library import Pattern
from aml.instruments.protocol import Reading

_ID_KEY = "_id"
_BASELINE_ID = "baseline"
# The maximum distance from a position to its site, over the distance to the next nearest site. It
# tolerates a motor's readback error, and rejects a scan taken between two sites.
_MAX_SITE_DISTANCE_RATIO = 0.1
_MAX_OUTCOMES_WITHOUT_PATTERN = 2  # per suggestion: its properties, and one correction
_MIN_ARRAY_LENGTH = 2  # Bluesky describes a shorter array as a scalar
_ARRAY_TYPES = (list, tuple, np.ndarray, Pattern)
log = logging.getLogger(__name__)


def _parse_scalar(value: Any) -> float | None:
    """Return `value` as a float if it is one number. Streams often wrap one in an array."""
    if getattr(value, "size", None) == 1:
        value = np.asarray(value).item()
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else None


class BlueskyOptimizer:
    """Suggests motor positions, and ingests outcomes such as `{"_id": …, "pattern": intensities}`.

    `motors` names the actuators that take each site's coordinates, or its composition columns if
    it has none. A suggestion's id is the site's row number. Give the campaign a `store`.
    An outcome's other numbers are properties, or only those under `property_keys` if it is given.
    """

    def __init__(
        self,
        campaign: Campaign,
        motors: Sequence[str] = ("x", "y"),
        *,
        pattern_key: str = "pattern",
        property_keys: Sequence[str] | None = None,
        budget: int | None = None,
    ) -> None:
        sites = campaign.sites
        self.campaign, self._motors, self._pattern_key = campaign, tuple(motors), pattern_key
        self._driver = Driver(campaign, budget)
        self._property_keys = [property_keys] if isinstance(property_keys, str) else property_keys
        self._suggested_sites: set[int] = set()  # those with no outcome yet
        self._is_pause_reported = False  # by `should_stop`, which ends a plan
        self._may_probe = False  # `suggest` has raised an error for the pause, which ends a queue
        self._stream_defaults: dict[str, Any] = {}  # the fill value of each key of the stream
        self._patternless_outcome_counts: Counter[int] = Counter()  # by suggested site
        self._positions = sites.compositions if sites.coordinates is None else sites.coordinates
        if len(self._motors) != self._positions.shape[1]:
            raise InputError(
                f"motors={self._motors} must have one name for each of the sites' "
                f"{self._positions.shape[1]} coordinates."
            )

    def suggest(self, num_points: int | None = None) -> list[dict[str, Any]]:
        """Suggest pending sites first: those with a flagged scan or with no outcome.

        If `should_stop` has reported a pause, this call is a new plan's, and ends the pause. The
        queue server never calls `should_stop`, so there the pause raises `InputError`. The next
        call suggests only a site that was already visited, and a good scan of it ends the pause.
        """
        if self._is_pause_reported:
            self._driver.resume()
        may_probe, self._may_probe, self._is_pause_reported = self._may_probe, False, False
        if self._driver.is_paused and may_probe:
            self._suggested_sites = {site := self._driver.request_probe_site()}
            return [self._build_suggestion(site)]
        if self._driver.is_paused:
            self._may_probe = True
            raise InputError(f"Paused, because {Stop.PAUSED.value}. Run the plan again to resume.")
        sites = self._driver.request_sites(num_points or 1, early_stop=False)
        if isinstance(sites, Stop):
            raise InputError(f"There is no site to suggest, because {sites.value}.")
        sites = sites[: num_points or 1]
        self._suggested_sites = set(sites)
        return [self._build_suggestion(site) for site in sites]

    def register_suggestions(
        self, suggestions: Sequence[Mapping[str, Any]]
    ) -> list[dict[str, Any]]:
        """Set the id of each manual point to the row of the site at its position.

        A point that is at no site raises `InputError`, before any motor moves.
        """
        registered: dict[int, dict[str, Any]] = {}
        for number, point in enumerate(suggestions, 1):
            if (site := self._find_site(point, trust_suggested_id=False)) is None:
                raise InputError(f"Point {number}, {dict(point)}, is at no site of the library.")
            if site in registered:
                name = self.campaign.sites.names[site]
                raise InputError(f"Point {number} repeats site {name}. Give each site once.")
            registered[site] = self._get_position(site) | dict(point) | {_ID_KEY: site}
        self._suggested_sites.update(registered)
        return list(registered.values())

    def ingest(self, points: Sequence[Mapping[str, Any]]) -> None:
        """Store outcomes in any order, at once, since a stopped plan skips `checkpoint`.

        An outcome belongs to the site at its motor positions, or else to the site of its id.
        Invalid outcomes raise `InputError` after the others are stored. An outcome with properties
        and no pattern is accepted at any time, and leaves its site pending.
        """
        error_messages = []
        for number, point in enumerate(points, 1):
            site = self._find_site(point)
            is_from_plan = site in self._suggested_sites and _ID_KEY in point
            if site is None and point.get(_ID_KEY) == _BASELINE_ID:
                log.warning("The baseline is at no site of the library, so it is not mapped.")
            elif site is None:
                error_messages.append(
                    f"Outcome {number} has neither a site's row number as its {_ID_KEY!r}, nor a "
                    f"site's position under {', '.join(map(repr, self._motors))}."
                )
            elif error_message := self._store_outcome(site, point):
                error_messages.append(f"Outcome {number} has {error_message}.")
            if is_from_plan:
                self._conform_to_stream(points, number - 1)
        if error_messages:
            raise InputError(" ".join([*error_messages, "Any other outcomes are stored."]))

    def register_failures(self, suggestions: Sequence[Mapping[str, Any]]) -> None:
        """Bluesky calls this when a plan is aborted or fails. The sites are suggested again.

        When `suggest` raises an error, the queue server reports the last batch, though it was
        ingested. Those sites have not failed.
        """
        sites = (site for site in map(self._find_site, suggestions) if site is not None)
        if failed_sites := [site for site in sites if site in self._suggested_sites]:
            self._driver.record_batch_failure(failed_sites)

    def should_stop(self) -> tuple[bool, str | None]:
        stop = self._driver.decide_stop()
        self._is_pause_reported = stop is Stop.PAUSED
        if stop is Stop.PAUSED:
            log.warning("Paused, because %s. Run the plan again to resume.", stop.value)
        return stop is not None, stop.value if stop else None

    def checkpoint(self) -> None:
        """Store the map, unless it is still deferred. `ingest` has already stored the scans."""
        if not self._driver.is_in_initial_design:
            self.campaign.phase_map()

    def get_best_points(self) -> list[tuple[int, dict[str, Any], dict[str, Any]]]:
        """Return the best measured site for the objective, if it has a value yet.

        With no objective, return the most typical site of each region.
        """
        if self.campaign.settings.objective:
            try:
                best = self.campaign.best()
            except InputError as error:
                log.warning("%s", error)
                return []
            site = best.measured_site
            return [(site, self._get_position(site), {best.name: best.measured_value})]
        typical_sites = [(r.site, r.number) for r in self.campaign.regions() if r.site is not None]
        return [
            (site, self._get_position(site), {"region": region_number})
            for site, region_number in typical_sites
        ]

    def _store_outcome(self, site: int, point: Mapping[str, Any]) -> str | None:
        """Store the valid parts of an outcome, and return a description of any invalid part."""
        values, error_message = self._extract_properties(point)
        was_suggested = site in self._suggested_sites
        self._suggested_sites.discard(site)
        if self._pattern_key in point:
            self._patternless_outcome_counts.pop(site, None)
            try:
                self._driver.store_event(Reading(site, point[self._pattern_key], properties=values))
            except InputError as error:
                log.warning("Skipped site %s: %s", self.campaign.sites.names[site], error)
                self._driver.store_event(Reading(site, None, properties=values))
            return error_message
        self._driver.store_event(Reading(site, None, properties=values, only_properties=True))
        self._patternless_outcome_counts[site] += was_suggested
        other_values = [point[key] for key in point if key not in (_ID_KEY, *self._motors)]
        has_numbers = any(_parse_scalar(value) is not None for value in other_values)
        has_array = any(
            isinstance(value, _ARRAY_TYPES) and _parse_scalar(value) is None
            for value in other_values
        )
        # A plan that never returns a pattern would be suggested the same site indefinitely.
        if (
            not has_numbers
            or has_array
            or self._patternless_outcome_counts[site] > _MAX_OUTCOMES_WITHOUT_PATTERN
        ):
            return f"no {self._pattern_key!r}"
        return error_message

    def _conform_to_stream(self, points: Sequence[Mapping[str, Any]], index: int) -> None:
        """Replace `points[index]` by an outcome that Bluesky can emit as an event.

        After `ingest`, a plan writes the same outcomes to one stream. Its keys are fixed by the
        first event, and its values must be numbers, strings or arrays.
        """
        point = points[index]
        if not self._stream_defaults:
            keys = [*point, *(self._property_keys or ()), self._pattern_key]
            self._stream_defaults = {
                k: "" if isinstance(point.get(k), str) else np.nan for k in keys
            }
        if isinstance(pattern := point.get(self._pattern_key), Pattern):
            pattern = pattern.intensity
        elif pattern is None:
            axis = self.campaign.record.axis
            pattern = np.full(_MIN_ARRAY_LENGTH if axis is None else len(axis), np.nan)
        event = {
            key: default if point.get(key) is None else point[key]
            for key, default in self._stream_defaults.items()
        } | {self._pattern_key: pattern}
        if isinstance(points, MutableSequence):
            points[index] = event
        elif isinstance(point, MutableMapping):
            point.clear()
            point.update(event)

    def _extract_properties(self, point: Mapping[str, Any]) -> tuple[dict[str, float], str | None]:
        """Return the valid properties, and a description of the first invalid one."""
        keys = self._property_keys
        if keys is None:
            other_keys = (key for key in point if key not in (self._pattern_key, *self._motors))
            keys = [
                k
                for k in other_keys
                if not str(k).startswith("_") and _parse_scalar(point[k]) is not None
            ]
        values: dict[str, float] = {}
        error_message = None
        for key in (key for key in keys if key in point):
            value = point[key] if (number := _parse_scalar(point[key])) is None else number
            try:
                values = check_storable_properties(self.campaign.record, values | {key: value})
            except InputError as error:
                reason = str(error).rstrip(".")
                error_message = error_message or f"a value that was not stored ({reason})"
        # Without `property_keys`, the value may not have been intended as a property.
        if error_message and self._property_keys is None:
            log.warning("An outcome has %s.", error_message)
            return values, None
        return values, error_message

    def _find_site(
        self, point: Mapping[str, Any], *, trust_suggested_id: bool = True
    ) -> int | None:
        """Find the site by position first, since a manual point's id may be any label.

        With `trust_suggested_id`, a suggested site's id counts if the position is at no site.
        """
        row = self._parse_row(point.get(_ID_KEY))
        try:
            position = to_finite_array(
                [point.get(motor, math.nan) for motor in self._motors], "position", 1
            )
        except InputError:
            return row
        distances = np.linalg.norm(self._positions - position, axis=1)
        nearest = int(distances.argmin())
        second_distance = np.delete(distances, nearest).min(initial=np.inf)
        if distances[nearest] < _MAX_SITE_DISTANCE_RATIO * second_distance:
            return nearest
        if row is None or (trust_suggested_id and row in self._suggested_sites):
            return row
        return row if distances[row] == 0 else None  # several sites share this position

    def _parse_row(self, point_id: Any) -> int | None:
        try:
            row = float(point_id)
        except TypeError, ValueError:
            return None
        return int(row) if row.is_integer() and 0 <= row < len(self._positions) else None

    def _get_position(self, site: int) -> dict[str, Any]:
        return dict(zip(self._motors, self._positions[site].tolist(), strict=True))

    def _build_suggestion(self, site: int) -> dict[str, Any]:
        return {_ID_KEY: site} | self._get_position(site)
