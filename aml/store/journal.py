"""A run's event log, and the state that results from replaying it."""

from bisect import insort
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal

from aml.core.axes import covers_span
from aml.core.library import Pattern
from aml.core.property_names import normalize_property_name
from aml.store.properties import PropertyIndex, PropertyValues

EventKind = Literal[
    "ask",
    "tell",
    "skip",
    "choose",
    "correct",
    "name",
    "undo",
    "redo",
    "withdraw",
    "restore",
    "axis",
    "properties",
]
# The first two apply to a reference site, and the next two to a site whose scan had no peak.
CheckOutcome = Literal["beam_on", "beam_off", "amorphous", "recovered", "inconclusive"]
_MAP_CHANGING_KINDS = ("tell", "skip", "correct", "withdraw", "restore")
_AUTOMATIC_KINDS = ("ask", "axis")  # not user actions, so never undone


@dataclass(frozen=True, eq=False)
class Event:
    id: int
    kind: EventKind
    site: int | None
    detail: dict[str, Any]
    pattern: Pattern | None = None

    @property
    def flag(self) -> str | None:
        """The reason why the scan is excluded from the map, or None."""
        return self.detail.get("flag")

    @property
    def check(self) -> CheckOutcome | None:
        """The outcome, if this scan repeated a measured site in order to check the beam."""
        return self.detail.get("check")

    @property
    def property_rows(self) -> list[tuple[int, dict[str, float | None]]]:
        """The site and the property values of each row in this event."""
        if self.site is not None and "properties" in self.detail:
            return [(self.site, self.detail["properties"])]
        return list(self.detail.get("rows", ()))


@dataclass
class Journal:
    """The state derived from a run's append-only event log.

    An `undo` event deactivates an event, which stays in the store. A `redo` reactivates it, unless
    another action came between them.

    `withdraw` excludes a scan, and `restore` includes it again. `axis` holds the scan that defines
    the run's axis from then on; a scan that does not cover it is flagged "short". A `properties`
    event holds values without a scan, for any number of sites, and does not change the map.

    An `ask` or `skip` with `is_check` requests a beam check, or records that its scan is missing.
    The check's `tell` lists the ids of the scans that it `invalidates`. Those are flagged "dead".
    """

    active_events: list[Event] = field(default_factory=list)  # not undone, oldest first
    scans: list[Event] = field(default_factory=list)  # in use, including flagged and repeated
    good_scans: dict[int, Event] = field(default_factory=dict)  # each site's newest unflagged scan
    scans_by_site: dict[int, list[Event]] = field(default_factory=dict)  # `scans`, by site
    beam: dict[str, Any] = field(default_factory=dict)  # the first unit and wavelength in `scans`
    attempt_counts: dict[int, int] = field(default_factory=dict)  # the number of attempts, by site
    withdrawn: dict[int, str] = field(default_factory=dict)  # the reason, by scan id
    axis_pattern: Pattern | None = None  # the scan that defines the axis
    skipped: set[int] = field(default_factory=set)
    missing: set[int] = field(default_factory=set)  # skipped because no scan arrived
    pending: list[int] = field(default_factory=list)
    chosen: list[int] = field(default_factory=list)
    check_site: int | None = None  # requested for a beam check, and not yet measured
    missing_check_sites: list[int] = field(default_factory=list)
    invalid_scan_ids: set[int] = field(default_factory=set)  # taken while the beam was off
    revision: int = 0  # id of the last event that changed the map
    properties: PropertyIndex = field(default_factory=PropertyIndex)
    property_revision: int = 0  # id of the last event that changed the properties
    undone: dict[int, Event] = field(default_factory=dict)  # by id, in the order of undoing
    _redo_count: int = 0  # how many of the last `undone` events can be redone
    _property_event_ids: set[int] = field(default_factory=set)  # events with property values
    _corrections: dict[int, int] = field(default_factory=dict)
    _valid_scan_counts: Counter[int] = field(default_factory=Counter)  # excludes invalid scans

    @property
    def corrections(self) -> dict[int, int]:
        return {
            site: region for site, region in self._corrections.items() if site in self.good_scans
        }

    @property
    def sites_to_repeat(self) -> list[int]:
        """The sites with no good scan and at most one bad one, not counting invalid scans."""
        candidates = (site for site in self.attempt_counts if self._valid_scan_counts[site] <= 1)
        return [
            site for site in candidates if site not in self.good_scans and site not in self.skipped
        ]

    def apply_events(self, events: list[Event]) -> Journal:
        """Apply `events` in place and return self, or return a new journal after undo or redo."""
        if not any(event.kind in ("undo", "redo") for event in events):
            return self._apply_in_place(events)
        active_events, undone, redo_count = (
            list(self.active_events),
            dict(self.undone),
            self._redo_count,
        )
        last_reset_id = 0  # an undo or redo cancels the earlier `ask` events
        for event in events:
            if event.kind == "undo":
                event_id = event.detail["event"]
                index = next(
                    i
                    for i in reversed(range(len(active_events)))
                    if active_events[i].id == event_id
                )
                undone[event_id] = active_events.pop(index)
                redo_count = redo_count + 1
                last_reset_id = event.id
            elif event.kind == "redo":
                insort(active_events, undone.pop(event.detail["event"]), key=lambda other: other.id)
                redo_count, last_reset_id = redo_count - 1, event.id
            else:
                active_events.append(event)
                redo_count = redo_count if event.kind in _AUTOMATIC_KINDS else 0
        rebuilt = Journal()._apply_in_place(
            e for e in active_events if e.kind != "ask" or e.id > last_reset_id
        )
        rebuilt.undone, rebuilt._redo_count = undone, redo_count
        return rebuilt

    def replay_until(self, revision: int) -> Journal:
        """Return the state just before the first map-changing event after `revision`."""
        events, has_axis = [], False
        for event in self.active_events:
            changes_map = event.kind in _MAP_CHANGING_KINDS or (event.kind == "axis" and has_axis)
            if changes_map and event.id > revision:
                break
            events.append(event)
            has_axis = has_axis or event.kind == "axis"
        # A store that was migrated has its first axis as a late event.
        axis_events = (event for event in self.active_events if event.kind == "axis")
        return Journal()._apply_in_place(events if has_axis else [*events, *islice(axis_events, 1)])

    def get_undo_target(self) -> Event | None:
        """Return the event that an undo would deactivate, if any."""
        return next(
            (event for event in reversed(self.active_events) if event.kind not in _AUTOMATIC_KINDS),
            None,
        )

    def get_redo_target(self) -> Event | None:
        """Return the event that a redo would reactivate, if any."""
        return next(reversed(self.undone.values())) if self._redo_count else None

    def find_undone_values(self, values: PropertyValues, source: str) -> PropertyValues:
        """Return the `values` that equal the latest ones from `source`, if those were undone."""
        if not self.undone:
            return {}
        latest: dict[tuple[int, str], tuple[bool, float | None]] = {}
        for event in sorted(
            [*self.active_events, *self.undone.values()], key=lambda event: event.id
        ):
            for site, row in event.property_rows if event.detail.get("source") == source else ():
                for name, value in row.items():
                    latest[site, normalize_property_name(name)] = event.id in self.undone, value
        rows = {
            site: {
                n: v
                for n, v in row.items()
                if latest.get((site, normalize_property_name(n))) == (True, v)
            }
            for site, row in values.items()
        }
        return {site: row for site, row in rows.items() if row}

    def _apply_in_place(self, events: Iterable[Event]) -> Journal:
        """Rebuild the scan and property indices at most once, so a long run opens quickly."""
        kinds, properties_changed, invalid_count = set(), False, len(self.invalid_scan_ids)
        for event in events:
            self._apply_event(event)
            kinds.add(event.kind)
            if (
                event.kind in ("withdraw", "restore")
                and event.detail["scan"] in self._property_event_ids
            ):
                self.property_revision, properties_changed = event.id, True
        if kinds & {"withdraw", "restore", "axis"} or len(self.invalid_scan_ids) > invalid_count:
            self._rebuild_scan_index()
        if properties_changed:
            self.properties = PropertyIndex()
            for event in self.active_events:
                if event.id not in self.withdrawn:
                    self._add_properties(event)
        return self

    def _apply_event(self, event: Event) -> None:
        self.active_events.append(event)
        site = -1 if event.site is None else event.site
        if event.kind not in _AUTOMATIC_KINDS:
            self._redo_count = 0
        if event.kind in _MAP_CHANGING_KINDS:
            self.revision = event.id
        if event.kind in ("tell", "skip", "restore"):
            self.pending = _exclude_site(self.pending, site)
            self.chosen = _exclude_site(self.chosen, site)
            self.check_site = None if site == self.check_site else self.check_site
        match event.kind:
            case "ask" if event.detail.get("is_check"):
                [self.check_site] = event.detail["sites"]
            case "skip" if event.detail.get("is_check"):
                self.missing_check_sites.append(site)
            case "ask":
                self.pending += event.detail["sites"]
                self.chosen = [other for other in self.chosen if other not in self.pending]
            case "tell":
                self.invalid_scan_ids.update(event.detail.get("invalidates", ()))
                self._index_scan(event)
            case "withdraw":
                self.withdrawn[event.detail["scan"]] = event.detail["reason"]
            case "restore":
                del self.withdrawn[event.detail["scan"]]
            case "axis":
                self.revision = self.revision if self.axis_pattern is None else event.id
                self.axis_pattern = event.pattern
            case "skip":
                self.skipped.add(site)
                if event.detail.get("missing"):
                    self.missing.add(site)
            case "choose":
                self.chosen = [site, *_exclude_site(self.chosen, site)]
            case "correct":
                self._corrections[site] = event.detail["region"]
        if self._add_properties(event):
            self.property_revision = event.id
            self._property_event_ids.add(event.id)

    def _add_properties(self, event: Event) -> bool:
        for site, values in (rows := event.property_rows):
            self.properties.add(site, values, event.detail.get("source"))
        return bool(rows)

    def _update_flag(self, scan: Event) -> Event:
        assert scan.pattern is not None
        if scan.id in self.invalid_scan_ids:
            return replace(scan, detail=scan.detail | {"flag": "dead"})
        if self.axis_pattern is None or covers_span(scan.pattern.axis, self.axis_pattern.axis):
            return scan
        return replace(scan, detail=scan.detail | {"flag": "short"})

    def _index_scan(self, scan: Event) -> None:
        self.scans.append(scan := self._update_flag(scan))
        assert scan.site is not None
        self.scans_by_site.setdefault(scan.site, []).append(scan)
        self.beam = {n: self.beam.get(n) or scan.detail[n] for n in ("unit", "wavelength")}
        self.attempt_counts[scan.site] = self.attempt_counts.get(scan.site, 0) + 1
        self._valid_scan_counts[scan.site] += scan.id not in self.invalid_scan_ids
        if not scan.flag:
            self.good_scans[scan.site] = scan

    def _rebuild_scan_index(self) -> None:
        self.scans, self.scans_by_site, self.beam, self.good_scans, self.attempt_counts = (
            [],
            {},
            {},
            {},
            {},
        )
        self._valid_scan_counts = Counter()
        scan_events = [event for event in self.active_events if event.kind == "tell"]
        for scan in scan_events:
            if scan.id not in self.withdrawn:
                self._index_scan(scan)
        for scan in scan_events:  # a bad scan that its repeat overwrote is still an attempt
            is_replaced = self.withdrawn.get(scan.id) == "replaced"
            if is_replaced and scan.site in self.attempt_counts and self._update_flag(scan).flag:
                self.attempt_counts[scan.site] += 1
                self._valid_scan_counts[scan.site] += scan.id not in self.invalid_scan_ids


def _exclude_site(sites: list[int], site: int) -> list[int]:
    """Return a copy without `site`, since a caller may be iterating over `sites`."""
    remaining = sites.copy()
    while site in remaining:
        remaining.remove(site)
    return remaining


def describe_action(action: Event, site_names: Sequence[str]) -> str:
    """Return a noun phrase for `action` that can follow "Undo" or "Redo"."""
    detail = action.detail
    site_text = "" if action.site is None else f"site {site_names[action.site]}"
    match action.kind:
        case "tell" | "skip" if action.check or detail.get("is_check"):
            return f"the beam check at {site_text}"
        case "tell":
            scan_text = f"the {action.flag} scan" if action.flag else "the scan"
            return f"{scan_text} of {site_text}" + (
                " and its properties" if "properties" in detail else ""
            )
        case "skip":
            return f"the skipping of {site_text}"
        case "choose":
            return f"the choice of {site_text} as the next"
        case "correct":
            return f"the move of {site_text} to region {detail['region']}"
        case "name":
            return f"the name “{detail['name']}”"
        case "withdraw":
            return f"the withdrawal of the scan of {site_text}"
        case "restore":
            return f"the return of the scan of {site_text}"
        case "properties":
            names = dict.fromkeys(name for _, values in detail["rows"] for name in values)
            sites_text = site_text or f"{len(detail['rows']):,} sites"
            return f"the values of {', '.join(names)} at {sites_text}"
    raise ValueError(f"action.kind={action.kind!r} is not an undoable action.")
