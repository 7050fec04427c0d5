"""A run's kernel entries, cached in its store so that no remote entry is requested twice.

A local run recomputes them if later scans change the detected substrate ranges. Once it has more
scans than the clustering sample, it computes only the entries that a map needs, and stores no more.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aml.campaign.record import Record
from aml.core.arrays import Floats
from aml.diffraction.format_1_encoding import encode_format_1
from aml.diffraction.preparation import Preparation
from aml.diffraction.signal_extraction import Signal
from aml.diffraction.similarity import ScanComparator, ScanMatch
from aml.diffraction.substrate import find_substrate_ranges
from aml.kernels.pattern_kernel import PatternKernel
from aml.mapping.space import MAX_SAMPLE_SIZE
from aml.mapping.uncertainty import INITIAL_SPREAD_COUNT
from aml.quantum.backends import ExactBackend
from aml.quantum.states import CachingExactBackend
from aml.store.journal import Event
from aml.store.run_store import KernelRow

MAX_LANDMARK_COUNT = 7  # 40 sites then need at most 252 of their 780 entries
_MIN_LANDMARK_DISTANCE = 0.25  # cosine distance from a new landmark to every existing one
_LANDMARK_RIDGE = 1.2  # limits the amplification of the landmarks' shot noise
# The scan counts at which substrate peaks are detected again.
_SUBSTRATE_DETECTION_SCAN_COUNTS = (INITIAL_SPREAD_COUNT, 12, 20, 32, 50)


def count_max_entries(site_count: int, frugal: bool) -> int:
    """Return the maximum number of kernel entries for `site_count` measured sites."""
    full_row_count = min(site_count, MAX_LANDMARK_COUNT) if frugal else site_count
    partial_row_count = site_count - full_row_count
    return full_row_count * (full_row_count - 1) // 2 + full_row_count * partial_row_count


class ScanComparison(NamedTuple):
    prepared: Floats
    gram: Floats
    signals: list[Signal]
    peak_matcher: ScanComparator


class KernelCache:
    def __init__(self, record: Record, kernel: PatternKernel) -> None:
        if isinstance(kernel.backend, ExactBackend):
            kernel = replace(kernel, backend=CachingExactBackend())
        self._record, self._kernel = record, kernel
        self._rows = record.store.read_kernel_rows()
        self.shrinkage: float | None = None
        self._reset_preparation()

    @property
    def exact_kernel(self) -> PatternKernel:
        return self._kernel.with_exact_backend()

    def prepare_scans(self, scans: list[Event]) -> Floats:
        """Update the stored rows, and return the prepared patterns of all the good `scans`."""
        record = self._record
        if not record.facts.preparation:
            self._rows = {}
        self._update_substrate_ranges(scans)
        if not self._preparation or not self._preparation.is_equivalent(record.build_preparation()):
            self._reset_preparation()
        if not record.facts.preparation:  # the encoding is not final, so store and submit nothing
            return self._encode_scans(scans)
        self._add_missing_rows(self._get_cacheable_scans())
        return self._get_prepared([scan.id for scan in scans])

    def compare_scans(self, scans: list[Event], prepared: Floats) -> ScanComparison:
        """Compare a subset of the scans last passed to `prepare_scans`, with noise correction."""
        if not self._record.facts.preparation:
            gram = self.exact_kernel.gram(prepared)
        elif self._is_computed_on_demand(len(self._rows)):
            gram = self._correct_noise(
                self._incremental_gram.compute_gram(scans, prepared), prepared
            )
        else:
            gram = self._load_gram([scan.id for scan in scans])
        return ScanComparison(prepared, gram, [*map(self._get_signal, scans)], self._peak_matcher)

    def match_peaks(self, scan: Event, others: list[Signal]) -> list[ScanMatch]:
        return [self._peak_matcher.match_scans(other, self._get_signal(scan)) for other in others]

    def _get_cacheable_scans(self) -> list[Event]:
        """Withdrawn scans keep their rows, since they may be landmarks or be restored."""
        journal = self._record.journal
        scan_ids = {scan.id for scan in journal.scans if not scan.flag} | set(self._rows)
        return [event for event in journal.active_events if event.id in scan_ids]

    def _is_computed_on_demand(self, row_count: int) -> bool:
        settings = self._record.settings
        return row_count > MAX_SAMPLE_SIZE and not (
            settings.frugal or settings.backend_spec.is_remote
        )

    def _load_gram(self, requested_ids: list[int]) -> Floats:
        scan_ids = [scan.id for scan in self._get_cacheable_scans()]
        if len(scan_ids) > MAX_SAMPLE_SIZE:
            scan_ids = sorted({*requested_ids, *(n for n in scan_ids if self._rows[n].is_landmark)})
        gram = self._correct_noise(self._assemble_gram(scan_ids), self._get_prepared(scan_ids))
        if np.isnan(gram).any():
            gram = _approximate_from_landmarks(gram)
        indices = np.searchsorted(scan_ids, requested_ids)
        return gram[np.ix_(indices, indices)]

    def _correct_noise(self, gram: Floats, prepared: Floats) -> Floats:
        if self._record.settings.backend_spec.is_noisy:
            gram, self.shrinkage = self._kernel.correct_noise(gram, prepared)
        return gram

    def _update_substrate_ranges(self, scans: list[Event]) -> None:
        """Detect substrate peaks in the first scans. A remote run does this only once."""
        record, preparation_state = self._record, self._record.facts.preparation
        scan_count = max(
            (count for count in _SUBSTRATE_DETECTION_SCAN_COUNTS if count <= len(scans)), default=0
        )
        is_remote = record.settings.backend_spec.is_remote
        if not scan_count or (
            preparation_state and (is_remote or len(preparation_state["scans"]) >= scan_count)
        ):
            return
        assert record.axis is not None
        base_preparation = Preparation(record.axis, record.settings.exclude_ranges)
        is_base_current = self._preparation is not None and self._preparation.is_equivalent(
            base_preparation
        )
        signals = [
            self._get_signal(s)
            if is_base_current
            else base_preparation.extract_signal(record.resample_intensity(s))
            for s in scans[:scan_count]
        ]
        substrate = [*map(list, find_substrate_ranges(base_preparation, signals))]
        if preparation_state and preparation_state["substrate"] != substrate:
            record.delete_preparation()
            self._rows = {}
        record.facts.preparation = {
            "substrate": substrate,
            "scans": [s.id for s in scans[:scan_count]],
        }

    def _reset_preparation(self) -> None:
        record = self._record
        self._preparation = None if record.axis is None else record.build_preparation()
        self._signals: dict[int, Signal] = {}
        self._peak_matcher = ScanComparator(record.unit)
        self._incremental_gram = _IncrementalGram(self._kernel)

    def _get_signal(self, scan: Event) -> Signal:
        if scan.id not in self._signals:
            assert self._preparation is not None
            self._signals[scan.id] = self._preparation.extract_signal(
                self._record.resample_intensity(scan)
            )
        return self._signals[scan.id]

    def _encode_scans(self, scans: list[Event]) -> Floats:
        assert self._preparation is not None
        if "encoding" in self._record.facts.preparation:  # a remote run of store format 1
            intensities = map(self._record.resample_intensity, scans)
            return np.array([encode_format_1(self._preparation, row) for row in intensities])
        return np.array([self._preparation.encode(self._get_signal(scan)) for scan in scans])

    def _add_missing_rows(self, scans: list[Event]) -> None:
        cached_ids = [scan.id for scan in scans if scan.id in self._rows]
        new_scans = [scan for scan in scans if scan.id not in self._rows]
        if not new_scans:
            return
        encoded = self._encode_scans(new_scans)
        if self._record.settings.frugal:
            for scan, prepared in zip(new_scans, encoded, strict=True):
                self._store_rows({scan.id: self._compute_frugal_row(prepared, cached_ids)})
                cached_ids.append(scan.id)
            return
        if self._is_computed_on_demand(len(self._rows) + len(new_scans)):
            empty_rows = (
                KernelRow(prepared, np.zeros(0), np.zeros(0), False) for prepared in encoded
            )
            self._store_rows(
                {scan.id: row for scan, row in zip(new_scans, empty_rows, strict=True)}
            )
            return
        values = self._kernel.gram(encoded) if len(new_scans) > 1 else np.ones((1, 1))
        if cached_ids:
            values = np.hstack([self._kernel.gram(encoded, self._get_prepared(cached_ids)), values])
        partner_ids = np.array(cached_ids + [scan.id for scan in new_scans])
        self._store_rows(
            {
                scan.id: KernelRow(
                    prepared, partner_ids[:partner_count], row[:partner_count], False
                )
                for partner_count, (scan, prepared, row) in enumerate(
                    zip(new_scans, encoded, values, strict=True), len(cached_ids)
                )
            }
        )

    def _compute_frugal_row(self, prepared: Floats, cached_ids: list[int]) -> KernelRow:
        """Compare with the landmarks only. A pattern far from all of them may become one."""
        if not cached_ids:
            return KernelRow(prepared, np.zeros(0), np.zeros(0), True)
        landmark_ids = [scan_id for scan_id in cached_ids if self._rows[scan_id].is_landmark]
        is_dissimilar = (
            1 - (self._get_prepared(landmark_ids) @ prepared).max() > _MIN_LANDMARK_DISTANCE
        )
        is_landmark = bool(is_dissimilar and len(landmark_ids) < MAX_LANDMARK_COUNT)
        partner_ids = cached_ids if is_landmark else landmark_ids
        values = self._kernel.gram(prepared[None], self._get_prepared(partner_ids))[0]
        return KernelRow(prepared, np.array(partner_ids), values, is_landmark)

    def _get_prepared(self, scan_ids: list[int]) -> Floats:
        return np.array([self._rows[scan_id].prepared for scan_id in scan_ids])

    def _store_rows(self, rows: dict[int, KernelRow]) -> None:
        self._record.store.write_kernel_rows(rows)
        self._rows |= rows

    def _assemble_gram(self, sorted_scan_ids: list[int]) -> Floats:
        """Return the stored entries, with NaN for those that were not computed."""
        scan_ids = np.array(sorted_scan_ids)
        gram = np.full((len(sorted_scan_ids), len(sorted_scan_ids)), np.nan)
        np.fill_diagonal(gram, 1.0)
        for index, row in enumerate(map(self._rows.__getitem__, sorted_scan_ids)):
            indices = scan_ids.searchsorted(row.partners) % len(scan_ids)
            is_present = scan_ids[indices] == row.partners  # a partner may have been undone
            columns = indices[is_present]
            gram[index, columns] = gram[columns, index] = row.values[is_present]
        return gram


class _IncrementalGram:
    """Caches the last Gram matrix, so that the next needs only the entries of new scans."""

    def __init__(self, kernel: PatternKernel) -> None:
        self._kernel, self._gram = kernel, np.zeros((0, 0))
        self._indices_by_scan_id: dict[int, int] = {}

    def compute_gram(self, scans: list[Event], prepared: Floats) -> Floats:
        indices = np.array([self._indices_by_scan_id.get(scan.id, -1) for scan in scans])
        old_rows, new_rows = np.flatnonzero(indices >= 0), np.flatnonzero(indices < 0)
        gram = np.ones((len(scans), len(scans)))
        gram[np.ix_(old_rows, old_rows)] = self._gram[np.ix_(indices[old_rows], indices[old_rows])]
        if len(new_rows) > 1:
            gram[np.ix_(new_rows, new_rows)] = self._kernel.gram(prepared[new_rows])
        if len(new_rows) and len(old_rows):
            cross_gram = self._kernel.gram(prepared[new_rows], prepared[old_rows])
            gram[np.ix_(new_rows, old_rows)] = cross_gram
            gram[np.ix_(old_rows, new_rows)] = cross_gram.T
        self._gram = gram
        self._indices_by_scan_id = {scan.id: index for index, scan in enumerate(scans)}
        return gram


def _approximate_from_landmarks(gram: Floats) -> Floats:
    """Nyström's approximation K ≈ C·(W + λI)⁻¹·Cᵀ, from the complete columns C and their rows W."""
    is_landmark = ~np.isnan(gram).any(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(gram[np.ix_(is_landmark, is_landmark)])
    features = gram[:, is_landmark] @ eigenvectors / np.sqrt(eigenvalues.clip(0) + _LANDMARK_RIDGE)
    return features @ features.T


def get_prepared_patterns(record: Record, scans: dict[int, Event]) -> dict[int, Floats]:
    """Return prepared patterns by site.

    The cache is keyed by preparation, because a record shares it with views of earlier steps.
    """
    if not scans:
        return {}
    preparation = record.build_preparation()
    patterns_by_scan_id = record.prepared_cache.setdefault(
        (preparation.axis.tobytes(), preparation.excluded), {}
    )
    for scan in scans.values():
        if scan.id not in patterns_by_scan_id:
            prepared = (
                record.store.read_prepared_pattern(scan.id)
                if record.matches_stored_preparation
                else None
            )
            if prepared is None:
                prepared = preparation.encode(record.resample_intensity(scan))
            patterns_by_scan_id[scan.id] = prepared
    return {site: patterns_by_scan_id[scan.id] for site, scan in scans.items()}
