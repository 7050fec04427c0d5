"""A fixed list of sites, and the instrument time that a run has left."""

from dataclasses import dataclass

import numpy as np

from aml.campaign.record import Record
from aml.core.arrays import Floats
from aml.core.formatting import format_duration
from aml.core.library import Sites


@dataclass(frozen=True, eq=False)
class SitePlan:
    """`order` lists the rows of `sites` to visit, in addition to the run's `attempt_counts` sites.

    `hours` is the cumulative time at each, if the exposure is known. `distance` is the stage's
    total travel, if its speed is known.
    """

    sites: Sites
    order: list[int]
    hours: Floats | None
    distance: float | None
    scanned: int


@dataclass(frozen=True)
class TimeLeft:
    """The instrument's time for the `sites` that a run may still measure.

    With `is_bound`, the run stops sooner if its map converges.
    """

    sites: int
    seconds: float
    is_bound: bool

    def __str__(self) -> str:
        return f"{'up to' if self.is_bound else 'about'} {format_duration(self.seconds)} left"


def time_left(record: Record, budget: int | None = None) -> TimeLeft | None:
    """Estimate the time to reach `budget`, or return None without an exposure.

    `budget` defaults to the run's own, or else to every site. Each move is assumed to take the mean
    time of those so far. Retries and map computation are not counted.
    """
    journal, settings, plan = record.journal, record.settings, record.plan
    if (stage := settings.build_stage(record.sites)) is None:
        return None
    unavailable_sites = {*journal.attempt_counts, *journal.skipped, *settings.exclude}
    remaining_budget = (budget or plan.budget or len(record.sites)) - len(journal.attempt_counts)
    site_count = max(0, min(remaining_budget, len(record.sites) - len(unavailable_sites)))
    may_stop_early = plan.early_stop is not False
    is_converged = not settings.objective and record.steps and record.steps[-1].converged
    if may_stop_early and is_converged and not journal.pending:
        site_count = 0
    move_seconds, visited = stage.rms_move_seconds, list(journal.attempt_counts)
    if stage.speed and len(visited) > 1:
        move_seconds = float(np.mean(stage.compute_leg_lengths(None, visited)[1:])) / stage.speed
    return TimeLeft(
        site_count, site_count * (stage.exposure + move_seconds), may_stop_early and site_count > 0
    )
