"""Validate, flag and store a run's scans and properties, and undo or redo them."""

import logging
from collections.abc import Mapping
from itertools import islice
from numbers import Real
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from aml.campaign.axis_selection import update_axis, warn_of_range_mismatches
from aml.campaign.beam_check import BeamMonitor
from aml.campaign.record import Record
from aml.core import limits
from aml.core.arrays import Floats, check_integer, to_nan_masked_array
from aml.core.axes import (
    check_pattern,
    compute_range_gaps,
    convert_to_reference_scale,
    covers_span,
    overlaps_axis,
)
from aml.core.beam import apply_beam
from aml.core.errors import InputError
from aml.core.formatting import format_list
from aml.core.library import Pattern
from aml.core.property_names import normalize_property_name
from aml.diffraction.preparation import Preparation
from aml.diffraction.quality import ScanFlag, estimate_beam_level, flag_scan
from aml.instruments.protocol import Reading
from aml.store.journal import Event

_BEAM_LEVEL_SCAN_COUNT = 15  # recent scans that set the expected intensity, which drifts
_SITE_TABLE_SOURCE = "the table of sites"  # stored as the source of its properties
log = logging.getLogger(__name__)


def check_site_index(record: Record, site: int) -> int:
    if check_integer(site, "site", 0) >= len(record.sites):
        raise InputError(f"There is no site {site}: the indices are 0 to {len(record.sites) - 1}.")
    return int(site)


def check_properties(properties: Mapping[str, float] | None) -> dict[str, float]:
    """Validate `properties`, and drop the missing values (None and NaN)."""
    if not isinstance(properties, Mapping | None):
        raise InputError(
            f'properties must be a mapping like {{"kerr": 0.8}}, not {type(properties).__name__}.'
        )
    given_values = {name: value for name, value in (properties or {}).items() if value is not None}
    names_by_key: dict[str, str] = {}
    for name, value in given_values.items():
        if not isinstance(name, str) or not normalize_property_name(name):
            raise InputError(f"A property name must be a non-empty string, not {name!r}.")
        if not isinstance(value, Real) or np.isinf(float(value)):
            raise InputError(f"The property {name} must be one finite number, not {value!r}.")
        if (first_name := names_by_key.setdefault(normalize_property_name(name), name)) != name:
            raise InputError(
                f"{first_name!r} and {name!r} normalize to one property name. Rename one of them."
            )
    values = {" ".join(name.split()): float(value) for name, value in given_values.items()}
    return {name: value for name, value in values.items() if not np.isnan(value)}


def check_storable_properties(
    record: Record, properties: Mapping[str, float] | None
) -> dict[str, float]:
    """Like `check_properties`, but also enforce the limit on the run's number of properties."""
    values = check_properties(properties)
    record.journal.properties.check_property_limit(values)
    return values


def store_site_table_properties(record: Record, properties: Mapping[str, Floats]) -> None:
    """Store the properties of a live run's site table, as arrays with NaN for missing values.

    Call this at every start. Only changes are stored, and an emptied cell removes its value.
    """
    rows = {
        site: check_properties({name: column[site] for name, column in properties.items()})
        for site in range(len(record.sites) if properties else 0)
    }
    values = record.journal.properties.add_removals(_SITE_TABLE_SOURCE, rows)
    undone_values = record.journal.find_undone_values(values, _SITE_TABLE_SOURCE)
    if record.add_properties(values, _SITE_TABLE_SOURCE) and undone_values:
        log.warning(
            "The change to %s at %s was undone, but it comes from the table of sites, so it was "
            "applied again. Edit the table to remove it.",
            format_list([*dict.fromkeys(name for row in undone_values.values() for name in row)]),
            format_list([record.sites.names[site] for site in undone_values]),
        )


def check_scan(record: Record, pattern: ArrayLike | Pattern) -> Pattern:
    """Validate `pattern`, and convert it to the run's unit and wavelength."""
    axis = record.axis
    if not isinstance(pattern, Pattern):
        if axis is None:
            raise InputError("The run has no axis yet, so its first pattern must be a Pattern.")
        input_axis = axis if record.given_axis is None else record.given_axis
        pattern = Pattern(input_axis, to_nan_masked_array(pattern, "pattern", 1))
    scan = check_pattern(pattern)
    if (source := record.notes.source) and not source.patterns:  # files were checked on reading
        apply_beam(scan, "this pattern", source.unit, source.wavelength)
    reference = Pattern(scan.axis, scan.intensity, record.unit, record.wavelength)
    scan = convert_to_reference_scale(reference, "the run", scan, "this pattern")
    # Only a given axis rejects a scan; an axis inferred from scans may itself be the outlier.
    if axis is not None and record.given_axis is not None and not overlaps_axis(scan.axis, axis):
        raise InputError(
            f"The pattern spans {scan.axis[0]:g} to {scan.axis[-1]:g}, but the run's axis "
            f"spans {axis[0]:g} to {axis[-1]:g}. Is it in another unit?"
        )
    Preparation(scan.axis, record.settings.exclude_ranges)  # validates the ranges for this axis
    return scan


def store_measurement(
    record: Record,
    site: int,
    pattern: ArrayLike | Pattern | None,
    properties: Mapping[str, float] | None,
    source: str | None,
) -> ScanFlag | None:
    values = check_storable_properties(record, properties)
    if pattern is None and properties is None:
        raise InputError('tell() needs a pattern, or properties such as {"kerr": 0.8}, or both.')
    if pattern is None:
        record.add_properties({site: values}, source)
        return None
    with record.batch_writes():
        return _store_scan(record, site, check_scan(record, pattern), values, source)


def store_missing_scan(
    record: Record, site: int, properties: Mapping[str, float] | None, source: str | None
) -> None:
    """Skip a site that returned no scan, unless it was a beam check, and store its properties."""
    site, values = check_site_index(record, site), check_storable_properties(record, properties)
    property_detail = {"properties": values} if values else {}
    reason_detail = {"is_check": True} if site == record.journal.check_site else {"missing": True}
    record.append("skip", site, None, source=source, **reason_detail, **property_detail)


def store_check_scan(record: Record, monitor: BeamMonitor, reading: Reading) -> Event:
    """Store the scan of `journal.check_site`, even if it is identical to the site's good scan."""
    assert reading.pattern is not None
    values = check_storable_properties(record, reading.properties)
    scan, site = check_scan(record, reading.pattern), int(reading.site)
    is_short = record.axis is not None and not covers_span(scan.axis, record.axis)
    result = monitor.evaluate_check(
        site, scan, "short" if is_short else _compute_scan_flag(record, scan)
    )
    detail = {"flag": result.flag, "check": result.outcome, "invalidates": result.invalid_scan_ids}
    property_detail = {"properties": values} if values else {}
    with record.batch_writes():
        record.append("tell", site, scan, source=reading.source, **detail, **property_detail)
        stored_scan = record.events[-1]
        update_axis(record)
    return stored_scan


def _store_scan(
    record: Record, site: int, scan: Pattern, properties: dict[str, float], source: str | None
) -> ScanFlag | None:
    good_scans = record.journal.good_scans
    # A file (with a `source`) may duplicate any earlier scan of the site. A scan with no `source`
    # is a duplicate only of the current good scan, and otherwise replaces it.
    site_scans = list(record.journal.scans_by_site.get(site, ()))
    earlier_scans = site_scans if source else [good_scans[site]] if site in good_scans else []
    # A copy of a check scan must not replace the site's good scan.
    earlier_scans = [
        event for event in earlier_scans if not event.flag or (event.check and site in good_scans)
    ]
    if any(_is_duplicate_scan(event, site, scan) for event in earlier_scans):
        record.add_properties({site: properties}, source)
        return None
    limits.check_limit(
        len(good_scans) + (site not in good_scans), limits.MAX_MEASURED_SITES, "measured sites"
    )
    if source and (withdrawn_scan := _find_withdrawn_duplicate(record, site, scan)):
        scan_id = withdrawn_scan.id
        record.append("restore", site, scan=scan_id)
        record.add_properties({site: properties}, source)
    else:
        scan_id = len(record.events) + 1
        property_detail = {"properties": properties} if properties else {}
        flag = _compute_scan_flag(record, scan)
        record.append("tell", site, scan, flag=flag, source=source, **property_detail)
    axis, reference = record.axis, record.journal.axis_pattern
    matches_axis = reference is not None and not compute_range_gaps(scan.axis, reference.axis).any()
    # `update_axis` reads every scan, so skip it if a new site only confirms the current axis.
    if site_scans or not matches_axis or len(record.journal.scans) == 1:
        update_axis(record)
    stored_scan = next(event for event in reversed(record.journal.scans) if event.id == scan_id)
    if axis is not None and np.array_equal(axis, cast(np.ndarray, record.axis)):
        warn_of_range_mismatches(record, [stored_scan])
    return cast(ScanFlag | None, stored_scan.flag)


def undo_last_action(record: Record) -> str:
    if (action := record.journal.get_undo_target()) is None:
        raise InputError("There is nothing to undo.")
    record.append("undo", event=action.id)
    update_axis(record, undone_action=action)
    return action.kind


def redo_last_action(record: Record) -> str:
    if (action := record.journal.get_redo_target()) is None:
        raise InputError("There is nothing to redo.")
    record.append("redo", event=action.id)
    update_axis(record, undone_action=action)
    return action.kind


def _find_withdrawn_duplicate(record: Record, site: int, scan: Pattern) -> Event | None:
    """Return the first withdrawn scan that equals `scan` and was not invalidated by a check."""
    journal = record.journal
    valid_ids = (
        scan_id for scan_id in journal.withdrawn if scan_id not in journal.invalid_scan_ids
    )
    events = (record.events[scan_id - 1] for scan_id in valid_ids)
    return next((event for event in events if _is_duplicate_scan(event, site, scan)), None)


def _is_duplicate_scan(event: Event, site: int, scan: Pattern) -> bool:
    assert event.pattern is not None
    return (
        event.site == site
        and np.array_equal(event.pattern.axis, scan.axis)
        and np.array_equal(event.pattern.intensity, scan.intensity, equal_nan=True)
    )


def _compute_scan_flag(record: Record, scan: Pattern) -> ScanFlag | None:
    """Compute the flag on the scan's own axis, since the run's axis may change."""

    def select_included_points(pattern: Pattern) -> tuple[Floats, Floats]:
        preparation = Preparation(pattern.axis, record.settings.exclude_ranges)
        is_included = preparation.get_included_mask(pattern.axis)
        return pattern.axis[is_included], pattern.intensity[is_included]

    if record.given_axis is not None and not covers_span(scan.axis, np.sort(record.given_axis)):
        return "short"
    recent_scans = islice(reversed(record.journal.good_scans.values()), _BEAM_LEVEL_SCAN_COUNT)
    levels = [
        estimate_beam_level(select_included_points(event.pattern)[1])
        for event in recent_scans
        if event.pattern
    ]
    median_level = float(np.median(levels)) if levels else None
    axis, intensity = select_included_points(scan)
    return flag_scan(intensity, median_level, axis)
