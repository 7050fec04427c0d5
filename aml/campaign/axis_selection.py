"""Keep a run's axis equal to the range that most of its scans cover."""

import logging

import numpy as np

from aml.campaign.kernel_cache import count_max_entries
from aml.campaign.record import Record
from aml.core.axes import compute_range_gaps, describe_range_mismatch, find_common_span, get_spans
from aml.core.formatting import format_list
from aml.core.library import Pattern
from aml.store.journal import Event

log = logging.getLogger(__name__)


def update_axis(
    record: Record, *, allow_cost: bool = False, undone_action: Event | None = None
) -> None:
    """Change the axis to the range that most scans cover, unless it was given.

    A run that has paid for kernel entries only warns, unless `allow_cost`. `undone_action` is the
    event that was just undone or redone.
    """
    journal, previous_reference = record.journal, record.journal.axis_pattern
    is_paid = (
        record.settings.backend_spec.is_hardware and record.store.ledger.get_committed_cost() > 0
    )
    substrate_scan_ids = record.facts.preparation.get("scans", ())
    if not is_paid and any(
        s in journal.withdrawn or s in journal.invalid_scan_ids for s in substrate_scan_ids
    ):
        record.delete_preparation()  # substrate detection used a scan that is no longer valid
    new_reference = None if record.given_axis is not None else _find_better_reference(record)
    if new_reference is not None and is_paid and not allow_cost:
        _warn_of_axis_change_cost(record, new_reference)
    elif new_reference is not None:
        record.delete_preparation()
        record.append("axis", None, new_reference)
        if (
            previous_reference is not None
            and compute_range_gaps(new_reference.axis, previous_reference.axis).any()
        ):
            log.warning(
                "The run's axis is now %g to %g, the range that most scans cover.",
                *new_reference.axis[[0, -1]],
            )
            warn_of_range_mismatches(record, journal.scans)
        return
    if undone_action and journal.revision > undone_action.id:
        # Start a new revision: the map of the latest one predates the undo or redo.
        record.append("axis", None, previous_reference)


def _find_better_reference(record: Record) -> Pattern | None:
    """Return the scan whose axis the run should adopt, or None to keep the current axis."""
    widest_by_site: dict[int | None, Pattern] = {}  # each site has one vote
    for event in record.journal.scans:
        scan = event.pattern
        assert scan is not None
        widest = widest_by_site.get(event.site)
        if widest is None or np.ptp(scan.axis) > np.ptp(widest.axis):
            widest_by_site[event.site] = scan
    if not (scans := list(widest_by_site.values())):
        return None
    spans = get_spans([scan.axis for scan in scans])
    common_span = find_common_span(spans)
    closest_scan = scans[np.abs(spans - common_span).sum(axis=1).argmin()]
    if (reference := record.journal.axis_pattern) is None:
        return closest_scan
    axes_in_use = (event.pattern.axis for event in record.journal.scans if event.pattern)
    is_in_use = any(np.array_equal(reference.axis, axis) for axis in axes_in_use)
    if is_in_use and not compute_range_gaps(reference.axis, common_span).any():
        return None
    return None if np.array_equal(closest_scan.axis, reference.axis) else closest_scan


def _warn_of_axis_change_cost(record: Record, new_reference: Pattern) -> None:
    from aml.quantum.ionq.prices import estimate_cost

    settings, axis = record.settings, record.axis
    assert axis is not None
    if compute_range_gaps(new_reference.axis, axis).any():
        entry_count = count_max_entries(len(record.journal.attempt_counts), bool(settings.frugal))
        log.warning(
            "Most scans span %g to %g, but the run keeps its axis, %g to %g, on which its entries "
            "were paid for. To pay for them again, up to $%s at list prices, resume with "
            "--change-axis or call change_axis().",
            *new_reference.axis[[0, -1]],
            *axis[[0, -1]],
            f"{estimate_cost(settings.circuit, entry_count, settings.shots).dollars:,.2f}",
        )


def warn_of_range_mismatches(record: Record, scans: list[Event]) -> None:
    names_by_mismatch: dict[str, list[str]] = {}
    for scan in scans:
        assert scan.pattern is not None and scan.site is not None and record.axis is not None
        if mismatch := describe_range_mismatch(scan.pattern.axis, record.axis):
            names_by_mismatch.setdefault(mismatch, []).append(record.sites.names[scan.site])
    for mismatch, names in names_by_mismatch.items():
        log.warning(
            "The scan of %s %s %s", "each of" if names[1:] else "site", format_list(names), mismatch
        )
