"""Choose sites for a stage that takes time to move, and order them into a short route.

It accepts the scores of any acquisition function, if they are proportional to a scan's utility.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from aml.core.arrays import Floats, Ints

# Maps the sites already in a batch to the available sites and their scores.
Scorer = Callable[[list[int]], tuple[Ints, Floats]]

# The lookahead if moves took all the time. Where they take half, 3 sites halve the distance; 6 save
# little more and cost 10% more scans, because the map that chose them is soon outdated.
_MAX_LOOKAHEAD_SITES = 6
# Of the first site's score per unit time. A lookahead site with a lower rate must not delay it.
_MIN_RELATIVE_SCORE_RATE = 0.5
_MAX_SITE_LEG_PAIRS = 50_000  # (site, route leg) pairs evaluated for one choice
_TIE_DECIMALS = 8  # rounding makes equal scores tie despite platform-dependent floating-point error


@dataclass(frozen=True, eq=False)
class Stage:
    """A stage that moves in straight lines between the sites' `coordinates`, at `speed`.

    `exposure` is in seconds per site. If `speed` is None, moves take no time. A method's `start` is
    the index of the current site, or None before the first scan.
    """

    exposure: float
    speed: float | None = None
    coordinates: Floats | None = None

    def compute_leg_lengths(self, start: int | None, route: Sequence[int]) -> Floats:
        """Return the distance to each site of `route` from the previous one."""
        if self.coordinates is None or not len(route):
            return np.zeros(len(route))
        waypoints = self.coordinates[[route[0] if start is None else start, *route]]
        return np.linalg.norm(np.diff(waypoints, axis=0), axis=1)

    def compute_finish_seconds(self, start: int | None, route: Sequence[int]) -> Floats:
        """Return the elapsed time at the end of each scan of `route`."""
        move_seconds = (
            self.compute_leg_lengths(start, route) / self.speed
            if self.speed
            else np.zeros(len(route))
        )
        return np.cumsum(self.exposure + move_seconds)

    @cached_property
    def rms_move_seconds(self) -> float:
        """The root-mean-square duration of a move between two random sites, in seconds."""
        if self.coordinates is None or not self.speed:
            return 0.0
        return float(np.sqrt(2 * self.coordinates.var(axis=0).sum()) / self.speed)


def _select_best_site(sites: Ints, scores: Floats) -> int:
    return int(sites[scores.round(_TIE_DECIMALS).argmax()])


def choose_route(
    scorer: Scorer, stage: Stage | None, start: int | None, count: int, max_seconds: float = np.inf
) -> list[int]:
    """Return at most `count` sites that can be measured within `max_seconds`, in visiting order.

    Each inserted site has the highest score per added time. For a small `count`, more sites are
    planned than returned, so that nearby high-scoring sites are measured before a long move.
    """
    planned_count = (
        max(count, _compute_lookahead(stage)) if stage and max_seconds == np.inf else count
    )
    route: list[int] = []
    batch: list[int] = []  # the same sites, in selection order
    min_rate = 0.0
    while count and len(batch) < planned_count:
        sites, scores = scorer(batch)
        if not len(sites):
            break
        if stage and stage.rms_move_seconds:
            site, insertion_index, rate = _find_best_insertion(stage, start, route, sites, scores)
            if not batch:
                min_rate = _MIN_RELATIVE_SCORE_RATE * max(rate, 0)
            elif len(batch) >= count and rate <= min_rate:
                break
        else:
            site, insertion_index = _select_best_site(sites, scores), len(route)
        extended_route = [*route[:insertion_index], site, *route[insertion_index:]]
        if stage and stage.compute_finish_seconds(start, extended_route)[-1] > max_seconds:
            extended_route = shorten_route(stage, start, extended_route)
            if stage.compute_finish_seconds(start, extended_route)[-1] > max_seconds:
                break
        route = extended_route
        batch.append(site)
    return (shorten_route(stage, start, route) if stage else route)[:count]


def _compute_lookahead(stage: Stage) -> int:
    """Return the number of sites to plan: at least 1, rising with the time fraction of moves."""
    move_fraction = stage.rms_move_seconds / (stage.rms_move_seconds + stage.exposure)
    return max(1, round(_MAX_LOOKAHEAD_SITES * move_fraction))


def _find_best_insertion(
    stage: Stage, start: int | None, route: list[int], sites: Ints, scores: Floats
) -> tuple[int, int, float]:
    """Return the site with the best score per added time, its index in `route`, and that rate."""
    assert stage.coordinates is not None and stage.speed
    waypoints = route if start is None else [start, *route]
    if not waypoints:
        return _select_best_site(sites, scores), 0, float(scores.max())
    max_score = scores.max()  # if it is not positive, the nearest site with this score is chosen
    utilities = scores.clip(0) / max_score if max_score > 0 else (scores == max_score).astype(float)
    max_site_count = max(1, _MAX_SITE_LEG_PAIRS // len(waypoints))
    top_indices = np.argsort(-utilities.round(_TIE_DECIMALS), kind="stable")[:max_site_count]
    distances = cdist(stage.coordinates[sites[top_indices]], stage.coordinates[waypoints])
    insertion_costs = (
        distances[:, :-1] + distances[:, 1:] - stage.compute_leg_lengths(None, waypoints)[1:]
    )
    prepend_costs = distances[:, :1] if start is None else distances[:, :0]
    detours = np.hstack([prepend_costs, insertion_costs, distances[:, -1:]])
    detours = detours / (stage.speed * stage.exposure)
    added_exposures = 1 + detours.min(axis=1)
    row = (utilities[top_indices] / added_exposures).round(_TIE_DECIMALS).argmax()
    insertion_index = detours[row].round(_TIE_DECIMALS).argmin()
    return (
        int(sites[top_indices[row]]),
        int(insertion_index),
        float(scores[top_indices[row]] / added_exposures[row]),
    )


def shorten_route(stage: Stage, start: int | None, route: list[int]) -> list[int]:
    """Reverse segments of `route` until no reversal shortens it (2-opt)."""
    if stage.coordinates is None or not stage.rms_move_seconds or len(route) < 2:
        return route
    waypoints = np.array([route[0] if start is None else start, *route])
    positions = stage.coordinates[waypoints] @ np.array([1, 1j])
    min_saving = 10.0**-_TIE_DECIMALS * np.abs(np.diff(positions)).sum()
    is_converged = False
    while not is_converged:
        is_converged = True
        for first in range(1, len(waypoints) - 1):
            # Reversing first..last changes only the legs into and out of that segment.
            tail, previous = positions[first:], positions[first - 1]
            savings = np.append(np.abs(np.diff(tail)) - np.abs(tail[1:] - tail[0]), 0)
            if first > 1 or start is not None:
                savings += abs(tail[0] - previous) - np.abs(tail - previous)
            if savings.max() > min_saving:
                last = first + int((savings >= savings.max() - min_saving).argmax())
                for array in (waypoints, positions):
                    array[first : last + 1] = array[first : last + 1][::-1]
                is_converged = False
    return waypoints[1:].tolist()
