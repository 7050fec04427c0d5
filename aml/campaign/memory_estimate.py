"""Estimate a run's peak memory, so that a run over the limit is rejected before it starts."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Self

from aml.campaign.record import Record
from aml.campaign.settings import Settings
from aml.core import limits
from aml.core.errors import TooLargeError
from aml.core.library import Sites
from aml.core.property_names import MAX_PROPERTIES
from aml.diffraction.signal_extraction import MAX_SIGNAL_POINTS
from aml.kernels.pattern_kernel import CLASSICAL_KERNELS
from aml.mapping.space import MAX_SAMPLE_SIZE
from aml.mapping.tiles import MAX_UNTILED_POINTS
from aml.quantum.states import check_state_memory, estimate_state_bytes

# `benchmarks/campaign_speed.py limits` compares the estimate with a run's measured peak.
_BASE_BYTES = 3 * 2**29  # TensorFlow, Numba, cached comparisons and the regressions' blocks
_BYTES_PER_SCAN_POINT = 16  # the stored intensity and its axis value
_BYTES_PER_SIGNAL_POINT = 50  # 6 float arrays and 2 boolean arrays
_BYTES_PER_SITE = (
    8 * MAX_UNTILED_POINTS + 8 * 12 * limits.MAX_PHASES
)  # a batch's variances; 12 map copies
_BYTES_PER_SITE_COLUMN = 8 * 11 * 3  # 3 copies of the 11 views of a composition
_BYTES_PER_SITE_PROPERTY = 8 * 30  # means and variances of 12 hypotheses; the map's 6 arrays
_BYTES_PER_PROPERTY_VALUE = 400  # a value and its source, in nested dictionaries


@dataclass(frozen=True)
class MemoryEstimate:
    """The quantities that determine a run's memory. A replay also holds its whole library.

    `point_count` is 0 until the axis is known. `property_value_count` is the number of property
    values stored so far.
    """

    settings: Settings
    sites: Sites
    point_count: int
    is_replay: bool
    property_value_count: int = 0

    @classmethod
    def from_record(cls, record: Record, *, is_replay: bool) -> Self:
        point_count = 0 if (axis := record.axis) is None else len(axis)
        return cls(
            record.settings, record.sites, point_count, is_replay, record.property_value_count
        )

    def estimate_bytes(self, measured_count: int) -> int:
        """Assumes `measured_count` scans, and the maximum numbers of regions and properties."""
        settings, point_count = self.settings, self.point_count
        signal_bytes = _BYTES_PER_SIGNAL_POINT * min(point_count, MAX_SIGNAL_POINTS)
        scan_bytes = _BYTES_PER_SCAN_POINT * point_count + signal_bytes
        site_bytes = (
            _BYTES_PER_SITE
            + _BYTES_PER_SITE_PROPERTY * MAX_PROPERTIES
            + 8 * point_count * self.is_replay
        )
        site_bytes += _BYTES_PER_SITE_COLUMN * self.sites.compositions.shape[1]
        value_count = max(self.property_value_count, measured_count * MAX_PROPERTIES)
        total_bytes = (
            _BASE_BYTES
            + measured_count * scan_bytes
            + len(self.sites) * site_bytes
            + value_count * _BYTES_PER_PROPERTY_VALUE
        )
        if settings.kernel not in CLASSICAL_KERNELS:
            total_bytes += min(
                estimate_state_bytes(settings.circuit, min(measured_count, MAX_SAMPLE_SIZE)),
                limits.MAX_STATE_BYTES,
            )
        phase_count = settings.fixed_phase_count or limits.MAX_PHASES
        return total_bytes + settings.mapping_method.estimate_memory_bytes(
            phase_count, measured_count
        )

    def check_budget(self, budget: int | None) -> None:
        """Raise `TooLargeError` if `budget` sites (by default, all) could exceed the limit."""
        settings, allowed_count = self.settings, len(self.sites) - len(self.settings.exclude)
        max_measured_count = min(budget or allowed_count, allowed_count, limits.MAX_MEASURED_SITES)
        if budget and settings.kernel not in CLASSICAL_KERNELS:
            check_state_memory(settings.circuit, min(max_measured_count, MAX_SAMPLE_SIZE))
        self.check_measured_count(max_measured_count)

    def check_measured_count(self, measured_count: int) -> None:
        if (total_bytes := self.estimate_bytes(measured_count)) <= limits.MAX_RUN_BYTES:
            return
        max_budget = bisect_right(
            range(1, measured_count), limits.MAX_RUN_BYTES, key=self.estimate_bytes
        )
        advice = f"Set a budget of {max_budget:,} or less, or use" if max_budget else "Use"
        raise TooLargeError(
            f"Measuring {measured_count:,} of these {len(self.sites):,} sites could need "
            f"{total_bytes / 2**30:.1f} GB of memory; the limit is "
            f"{limits.MAX_RUN_BYTES // 2**30} GB. "
            f"{advice} fewer sites, points, properties or qubits."
        )
