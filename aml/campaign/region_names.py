"""Match the user's region names to the regions of a map.

A name is bound to the region's sites at the time of naming, not to a number or a single site. On a
later map it goes to the region with most of the sites that were then measured in it. If two named
regions merge, the name with the higher Jaccard overlap is shown, and the other returns if they
split again.
"""

from dataclasses import dataclass

import numpy as np

from aml.campaign.record import Record
from aml.core.arrays import Bools, Ints
from aml.core.phase_map import PhaseMap
from aml.store.journal import Event


@dataclass(frozen=True, eq=False)
class _NamedRegion:
    """A region as it was when it was named."""

    event: Event
    number: int
    site_mask: Bools
    measured_sites: Ints


def resolve_region_names(record: Record, phase_map: PhaseMap) -> dict[int, str]:
    """Return the names by region number in `phase_map`."""
    live_events, steps = record.journal.active_events, record.steps
    corrections = [event for event in live_events if event.kind == "correct"]
    named_regions: list[_NamedRegion] = []
    for event in (event for event in live_events if event.kind == "name"):
        if not (earlier_steps := [step for step in steps if step.revision < event.id]):
            continue
        map_at_naming = record.map_at(earlier_steps[-1])
        number = int(map_at_naming.labels[event.site])
        site_mask = map_at_naming.known_labels == number
        matches_at_naming = _match_named_regions(
            named_regions, map_at_naming, [other for other in corrections if other.id < event.id]
        )
        renamed_region = matches_at_naming.get(number)
        named_regions = [region for region in named_regions if region is not renamed_region]
        named_regions.append(
            _NamedRegion(
                event, number, site_mask, np.flatnonzero(site_mask & map_at_naming.measured)
            )
        )
    matches = _match_named_regions(named_regions, phase_map, corrections)
    return {number: region.event.detail["name"] for number, region in matches.items()}


def _match_named_regions(
    named_regions: list[_NamedRegion], phase_map: PhaseMap, corrections: list[Event]
) -> dict[int, _NamedRegion]:
    labels, candidates = phase_map.labels, []
    for region in named_regions:
        corrected_sites = [event.site for event in corrections if event.id > region.event.id]
        voting_sites = region.measured_sites[phase_map.measured[region.measured_sites]]
        voting_sites = np.setdiff1d(voting_sites, np.array(corrected_sites))
        vote_counts, overlap_counts, region_sizes = (
            np.bincount(labels[sites], minlength=labels.max() + 1)
            for sites in (voting_sites, region.site_mask, ~phase_map.unknown)
        )
        number = int(np.lexsort((overlap_counts, vote_counts))[-1])
        # A region with no remaining scans matches only if it keeps its location and number.
        if region_sizes[number] and (len(voting_sites) or number == region.number):
            jaccard_index = overlap_counts[number] / np.sum(region.site_mask | (labels == number))
            candidates.append((jaccard_index, region.event.id, number, region))
    return {
        number: region
        for *_, number, region in sorted(candidates, key=lambda candidate: candidate[:2])
    }
