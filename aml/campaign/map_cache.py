"""A run's latest map, computed lazily after each change."""

import time
from collections.abc import Callable
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import ThreadpoolController

from aml.acquisition.property_search import PropertySearch
from aml.campaign.kernel_cache import KernelCache
from aml.campaign.property_maps import PropertyMaps
from aml.campaign.record import Record
from aml.campaign.run_scans import RunScans
from aml.core.phase_map import PhaseMap
from aml.mapping.pipeline import MapInput, compute_phase_map
from aml.mapping.space import Space
from aml.mapping.uncertainty import Belief
from aml.quantum.backends import make_backend

if TYPE_CHECKING:
    from aml.campaign.crystal_phases import CrystalPhaseTracker


class MapCache:
    """The back end is created for the first map, with the current result of `get_max_cost`."""

    def __init__(
        self, record: Record, backend: str, get_max_cost: Callable[[], float | None]
    ) -> None:
        record.settings.check_method(has_prior=bool(record.facts.prior))
        self._record, self._backend, self._get_max_cost = record, backend, get_max_cost
        self._latest: tuple[int, PhaseMap, Belief] | None = None
        self._search: tuple[object, PropertySearch | None] | None = None

    @property
    def is_mapped(self) -> bool:
        return self._latest is not None and self._latest[0] == self._record.journal.revision

    def get_map_and_belief(self) -> tuple[PhaseMap, Belief]:
        record = self._record
        revision = record.journal.revision
        if self._latest is None or not self.is_mapped:
            start_time = time.perf_counter()
            scans = RunScans(record.journal.good_scans, self._kernel_cache, self.space)
            with _get_threadpool_controller().limit(limits=1, user_api="blas"):
                phase_map, belief = compute_phase_map(
                    self._build_input(), scans, record.settings.mapping_method
                )
            if phase_map.measured.any():
                record.add_step(
                    phase_map, time.perf_counter() - start_time, self._kernel_cache.shrinkage
                )
            self._latest = revision, phase_map, belief
        return self._latest[1:]

    def _build_input(self) -> MapInput:
        record, journal, settings = self._record, self._record.journal, self._record.settings
        measured = np.array(list(journal.good_scans), dtype=np.int64)
        visited = np.array([*journal.attempt_counts, *journal.skipped], dtype=np.int64)
        earlier_steps = [step for step in record.steps if step.revision < journal.revision]
        return MapInput(
            sites=record.sites,
            space=self.space,
            measured=measured,
            failed=np.setdiff1d(visited, measured),
            allowed=settings.get_allowed_sites(len(record.sites)),
            phase_count=settings.fixed_phase_count,
            threshold=settings.threshold,
            seed=settings.seed,
            prior=record.facts.prior,
            corrections=journal.corrections,
            previous_labels=record.read_labels(earlier_steps[-1]) if earlier_steps else None,
            fit_fractions=self._phase_tracker.update_fractions
            if self._phase_tracker
            else lambda: None,
        )

    def get_search(self) -> PropertySearch | None:
        """Return the search for the run's objective, or None until its property has a value."""
        record = self._record
        if not record.settings.objective or not record.properties:
            return None
        cache_key = (record.journal.revision, record.journal.property_revision, record.settings)
        if self._search is None or self._search[0] != cache_key:
            phase_map, main_phases = self.get_map_and_belief()[0], record.facts.main_phases
            property_maps = PropertyMaps(
                record.properties, record.sites, record.settings, phase_map, main_phases
            )
            with _get_threadpool_controller().limit(limits=1, user_api="blas"):
                self._search = cache_key, property_maps.search
        return self._search[1]

    @cached_property
    def space(self) -> Space:
        sites = self._record.sites
        return Space(sites, self._record.settings.get_allowed_sites(len(sites)))

    @cached_property
    def _phase_tracker(self) -> CrystalPhaseTracker | None:
        if not self._record.facts.candidates:
            return None
        from aml.campaign.crystal_phases import CrystalPhaseTracker

        return CrystalPhaseTracker(self._record, self.space)

    @cached_property
    def _kernel_cache(self) -> KernelCache:
        record, settings = self._record, self._record.settings
        backend = make_backend(
            self._backend,
            shots=settings.shots,
            seed=settings.seed,
            max_cost=self._get_max_cost(),
            store=record.store,
        )
        return KernelCache(record, settings.build_pattern_kernel(backend))


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    """Used to limit BLAS to one thread: on small matrices, its idle threads slow TensorFlow."""
    return ThreadpoolController()
