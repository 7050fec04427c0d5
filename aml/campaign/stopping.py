"""The reasons for which a run stops, and the criteria that depend on its map and budget."""

from enum import Enum

from aml.campaign.campaign import Campaign


class Stop(Enum):
    CONVERGED = "the map is sure: its uncertainty fell under the threshold"
    FOUND = "little is left to gain"
    SETTLED = (
        "the classifier's own doubt fell under the threshold. It takes its clusters on trust, so "
        "the map may be further from right than that"
    )
    UNKNOWN = "part of the library gives no usable scan and is unknown; the rest is mapped"
    BUDGET = "the budget is spent"
    EXHAUSTED = "no site is left to measure"
    TIME = "the time limit was reached"
    COST = "the cost limit was reached"
    PAUSED = "consecutive scans were empty, bad or missing, so the beam may be lost"
    UNVERIFIED = "no site shows a clear peak, so the library is amorphous or the beam is off"
    INTERRUPTED = "it was interrupted"
    FAILED = "of an error"


# The reasons after which resuming would measure nothing.
FINISHED_REASONS = (Stop.CONVERGED, Stop.FOUND, Stop.SETTLED, Stop.UNKNOWN, Stop.EXHAUSTED)


def find_stop_reason(campaign: Campaign, remaining_budget: int, *, early_stop: bool) -> Stop | None:
    """Compute the map, and return the first stopping criterion that it meets, if any."""
    journal, settings, converged = campaign.record.journal, campaign.settings, campaign.converged
    if len({*journal.attempt_counts, *journal.skipped, *settings.exclude}) == len(campaign.sites):
        return Stop.EXHAUSTED
    if early_stop:
        if converged:
            return Stop.FOUND if campaign.is_searching else Stop.CONVERGED
        if not campaign.is_searching and campaign.is_converged_where_known:
            return Stop.UNKNOWN
        is_certain = campaign.phase_map().uncertainty < settings.threshold
        if settings.mapping_method.is_plain_classifier and is_certain:
            return Stop.SETTLED
    return None if remaining_budget else Stop.BUDGET
