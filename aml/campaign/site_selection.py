"""Select a run's next sites: pending ones first, then the best by acquisition score."""

import numpy as np

from aml.acquisition.batch_coverage import BatchCoverage
from aml.acquisition.choice import Choice
from aml.acquisition.property_search import INITIAL_SITE_COUNT, score_expected_improvement
from aml.acquisition.routing import choose_route
from aml.acquisition.scoring import ACQUISITIONS, score_classifier_entropy
from aml.acquisition.search_constraint import get_anchor_site
from aml.campaign.map_cache import MapCache
from aml.campaign.memory_estimate import MemoryEstimate
from aml.campaign.record import Record
from aml.core.arrays import Floats, Ints
from aml.core.errors import InputError
from aml.mapping.uncertainty import INITIAL_SPREAD_COUNT
from aml.store.journal import Journal


def get_last_site(journal: Journal) -> int | None:
    """Return the site of the newest scan, which is the stage's position."""
    return journal.scans[-1].site if journal.scans else None


def get_pending_sites(journal: Journal, budget: int, *, is_live: bool) -> list[int]:
    """Return a requested beam check, or else the retries and then the rest of the batch.

    Each flagged scan is retried once. Sites chosen by the user come first in the batch.
    """
    if is_live and journal.check_site in journal.good_scans:
        return [journal.check_site]
    repeat_sites = journal.sites_to_repeat if is_live else []
    if len(journal.good_scans) >= budget:  # any flagged scan is then unrequested, and not needed
        repeat_sites = []
    batch_sites = dict.fromkeys([*journal.chosen, *journal.pending] if journal.pending else [])
    remaining_budget = max(budget - len(journal.attempt_counts), 0)
    return (
        repeat_sites + [site for site in batch_sites if site not in repeat_sites][:remaining_budget]
    )


def get_pending_anchor(record: Record) -> list[int]:
    """Return the site that `within` names, as a list, until it has been requested."""
    site, journal = get_anchor_site(record.settings.within, record.sites), record.journal
    unavailable = (
        journal.attempt_counts,
        journal.skipped,
        journal.pending,
        record.settings.exclude,
    )
    return [] if site is None or any(site in sites for sites in unavailable) else [site]


def is_in_initial_design(record: Record) -> bool:
    """Whether the next site belongs to the space-filling initial design, which needs no map.

    False if the map would fail for lack of a unit or wavelength, so that the error is raised early.
    """
    journal, settings = record.journal, record.settings
    if record.facts.candidates and journal.good_scans and not _is_beam_known(record):
        return False
    taken_sites = {*journal.attempt_counts, *journal.skipped}
    if len(taken_sites | set(settings.exclude)) == len(record.sites):
        return False
    return (
        _is_below_initial_site_count(record, list(taken_sites))
        if settings.objective
        else len(taken_sites) < INITIAL_SPREAD_COUNT
    )


def _is_beam_known(record: Record) -> bool:
    from aml.structures.beam_geometry import BeamGeometry

    try:
        BeamGeometry.from_axis(record.unit, record.wavelength)
    except InputError:
        return False
    return True


def _is_below_initial_site_count(record: Record, taken_sites: list[int]) -> bool:
    """Whether too few sites are taken or have a property value for a search to begin."""
    if len(taken_sites) >= INITIAL_SITE_COUNT:
        return False
    sites_with_values = [
        np.flatnonzero(np.isfinite(values)) for values in record.properties.values()
    ]
    return len(np.unique(np.concatenate([taken_sites, *sites_with_values]))) < INITIAL_SITE_COUNT


def select_next_sites(
    record: Record,
    map_cache: MapCache,
    priority_sites: list[int],
    count: int,
    hours: float | None = None,
) -> list[int]:
    """Return `priority_sites` and then new sites: at most `count` in all, within `hours`."""
    journal, settings = record.journal, record.settings
    stage, available_seconds = settings.build_stage(record.sites), np.inf
    sites = priority_sites[:count]
    # These were already sent to the instrument.
    queued_sites = [site for site in journal.pending if site not in priority_sites]
    start_site = queued_sites[-1] if queued_sites else get_last_site(journal)
    if hours is not None:
        if stage is None:
            raise InputError("To fit sites into hours, give the exposure, in seconds per site.")
        available_seconds = 3600 * hours * (1 + 1e-12)  # rounding must not drop an exact fit
        remaining_seconds = available_seconds - stage.compute_finish_seconds(start_site, sites)
        if (remaining_seconds < 0).any():
            return sites[: (remaining_seconds >= 0).sum()]
        available_seconds = remaining_seconds.min(initial=available_seconds)
    pending = list(dict.fromkeys([*journal.pending, *sites]))
    visited_sites = [*journal.attempt_counts, *journal.skipped]
    MemoryEstimate.from_record(record, is_replay=False).check_measured_count(
        len(journal.attempt_counts) + 1
    )
    spread = BatchCoverage()

    def score_free_sites(batch: list[int]) -> tuple[Ints, Floats]:
        pending_sites = np.array([*pending, *batch], dtype=np.int64)
        taken_sites = np.union1d(np.array(visited_sites, dtype=np.int64), pending_sites)
        is_free = np.ones(len(record.sites), dtype=bool)
        is_free[taken_sites] = is_free[list(settings.exclude)] = False
        if not len(free_sites := np.flatnonzero(is_free)):
            return free_sites, np.zeros(0)
        choice = Choice(
            map_cache.space,
            taken_sites,
            pending_sites,
            settings.seed,
            lambda: map_cache.get_map_and_belief()[1],
            spread,
        )
        if settings.objective and settings.acquisition == "entropy":
            is_initial = _is_below_initial_site_count(record, taken_sites.tolist())
            search = None if is_initial else map_cache.get_search()
            return free_sites, score_expected_improvement(choice, search)[free_sites]
        if settings.mapping_method.is_plain_classifier:
            return free_sites, score_classifier_entropy(choice, settings.fixed_phase_count)[
                free_sites
            ]
        return free_sites, ACQUISITIONS[settings.acquisition](choice)[free_sites]

    start_site = sites[-1] if sites else start_site
    return sites + choose_route(
        score_free_sites, stage, start_site, count - len(sites), available_seconds
    )
