"""The good scans of a run as a `ScanSet`, with their kernel entries from the run's cache."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from aml.campaign.kernel_cache import KernelCache
from aml.core.arrays import Floats, Ints
from aml.diffraction.signal_extraction import Signal
from aml.diffraction.similarity import ScanMatch
from aml.mapping.sampling import select_sample_rows
from aml.mapping.scans import Scans
from aml.mapping.space import Space
from aml.store.journal import Event


class RunScans:
    def __init__(self, scans_by_site: dict[int, Event], cache: KernelCache, space: Space) -> None:
        self._sites = np.array(list(scans_by_site), dtype=np.int64)
        self._events, self._cache, self.space = list(scans_by_site.values()), cache, space

    @cached_property
    def _prepared(self) -> Floats:
        return self._cache.prepare_scans(self._events)

    def select_sample(self) -> Ints:
        return select_sample_rows(self._sites, self._prepared, self.space)

    def compare_rows(self, rows: Ints) -> tuple[Floats, Scans]:
        events = [self._events[row] for row in rows]
        prepared, gram, signals, likeness = self._cache.compare_scans(events, self._prepared[rows])
        return gram, self.space.build_scans(self._sites[rows], prepared, signals, likeness)

    def compare_with_sample(self, rows: Ints, sample: Scans) -> Iterator[tuple[Ints, Floats]]:
        """By cosine, since a run computes and pays for kernel entries only within the sample."""
        yield rows, self._prepared[rows] @ sample.prepared.T

    def match_peaks(self, row: int, signals: list[Signal]) -> list[ScanMatch]:
        return self._cache.match_peaks(self._events[row], signals)

    def compute_exact_gram(self, x: Floats, y: Floats | None = None) -> Floats:
        return self._cache.exact_kernel.gram(x, y)
