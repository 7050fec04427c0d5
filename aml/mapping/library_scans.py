"""The scans of a fully measured library as a `ScanSet`."""

from collections.abc import Iterator

import numpy as np

from aml.core.arrays import Floats, Ints
from aml.core.library import Library
from aml.core.progress import track_progress
from aml.diffraction.library_preparation import PreparedLibrary
from aml.diffraction.signal_extraction import Signal
from aml.diffraction.similarity import ScanComparator, ScanMatch
from aml.kernels.pattern_kernel import PatternKernel
from aml.mapping.scans import Scans
from aml.mapping.space import Space

_BLOCK_SIZE = 2_000  # scans that are compared with the sample at a time


class LibraryScans:
    def __init__(
        self, library: Library, prepared: PreparedLibrary, kernel: PatternKernel, *, is_noisy: bool
    ) -> None:
        self._library, self._kernel, self._is_noisy = library, kernel, is_noisy
        self._preparation, self._sites, self._prepared, _ = prepared
        self._likeness = ScanComparator(library.unit)
        self.space = Space(library.sites, self._sites)

    def select_sample(self) -> Ints:
        """Shuffled, so that the first rows are spread over the library as a campaign's are."""
        return np.random.default_rng(0).permutation(np.searchsorted(self._sites, self.space.sample))

    def compare_rows(self, rows: Ints) -> tuple[Floats, Scans]:
        signals = [self._extract_signal(row) for row in track_progress(rows, "Finding peaks")]
        scans = self.space.build_scans(
            self._sites[rows], self._prepared[rows], signals, self._likeness
        )
        gram = self._kernel.gram(scans.prepared)
        if self._is_noisy:
            gram, _ = self._kernel.correct_noise(gram, scans.prepared)
        return gram, scans

    def compare_with_sample(self, rows: Ints, sample: Scans) -> Iterator[tuple[Ints, Floats]]:
        blocks = np.split(rows, range(_BLOCK_SIZE, len(rows), _BLOCK_SIZE))
        for block in track_progress(blocks, "Placing the other scans"):
            yield block, self._kernel.gram(self._prepared[block], sample.prepared)

    def match_peaks(self, row: int, signals: list[Signal]) -> list[ScanMatch]:
        """Nothing is cached, since a large library's signals would fill the memory."""
        signal, likeness = self._extract_signal(row), self._likeness.copy_without_cache()
        return [likeness.match_scans(other, signal) for other in signals]

    def compute_exact_gram(self, x: Floats, y: Floats | None = None) -> Floats:
        return self._kernel.with_exact_backend().gram(x, y)

    def _extract_signal(self, row: int) -> Signal:
        return self._preparation.extract_signal(self._library.patterns[self._sites[row]])
