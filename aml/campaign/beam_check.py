"""Distinguish a lost beam from an amorphous region, by measuring sites again.

A scan with no clear peak is *empty*, at any intensity level. Two measurements verify such scans:

- A *reference* site, whose scan has clear peaks, is measured after consecutive empty scans. If it
  is empty too, the beam is off, and every scan since the last one with peaks is invalid.
- The beam may return before that, so an empty site is itself measured again, directly after a scan
  with peaks. If it is still empty it is amorphous, and similar scans need no repeat of their own.

Every decision is a function of the journal, so a resumed run makes the same ones.
"""

from collections import Counter
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from aml.campaign.record import Record
from aml.core.arrays import Floats
from aml.core.library import Pattern
from aml.diffraction.masks import mask_gaps_and_spikes
from aml.diffraction.preparation import Preparation
from aml.diffraction.quality import ScanFlag
from aml.diffraction.signal_extraction import Signal
from aml.store.journal import CheckOutcome, Event

# In σ. Noise reaches the peak finder's 5σ in one scan of a thousand, and more often at low counts.
# A peak of 9σ is not noise, and is found again when its site is repeated.
_CLEAR_PEAK_SIGMAS = 9
_FAINT_PEAK_SIGMAS = 5  # enough where the position is known, as at a reference site
_RECOVERED_PEAK_SIGMAS = 16  # noise cannot raise an empty scan's peak this far in a repeat
_BASELINE_QUANTILES = (0.1, 0.6)  # of a signal; peaks occupy the points above them
_BASELINE_SIGMAS = 1.53  # between those quantiles of normal noise
_ROUNDING_NOISE = 12**-0.5  # of the step between stored values: σ of a uniform distribution
_MAX_UNVERIFIED_STREAK = 2  # consecutive empty scans that trigger a reference measurement
_MAX_AMORPHOUS_STREAK = 5  # the same, if all are similar to verified amorphous scans
_MAX_INCONCLUSIVE_REPEATS = 2  # per site; one that cannot be repeated must not block the run
_PROFILE_BIN_COUNT = 16  # resolves a halo, and averages out the noise
_MAX_LEVEL_RATIO = 1.5  # between similar scans; covers variations in film thickness and flux
_MAX_SHAPE_DISTANCE = 0.08  # between unit profiles; about a halo of a quarter of the background
_PROFILE_NOISE_SIGMAS = 2  # added to both tolerances


class CheckResult(NamedTuple):
    outcome: CheckOutcome
    flag: ScanFlag | None  # of the check scan; with None, it replaces the site's scan in the map
    invalid_scan_ids: list[int]


class _ScanSummary(NamedTuple):
    peaks: Floats  # rows of position, height and width, tallest first
    peak_sigmas: float  # the largest ratio of a peak's height to the noise
    profile: Floats  # mean intensities in equal bins
    profile_noise: float  # the expected norm of the profile's noise

    @property
    def is_empty(self) -> bool:
        return self.peak_sigmas < _CLEAR_PEAK_SIGMAS

    def is_similar(self, other: _ScanSummary) -> bool:
        """Whether the profiles agree in level and in shape."""
        noise = _PROFILE_NOISE_SIGMAS * np.hypot(self.profile_noise, other.profile_noise)
        weak, strong = sorted([self.profile, other.profile], key=lambda row: row @ row)
        weak_norm, strong_norm = np.linalg.norm(weak), np.linalg.norm(strong)
        distance = np.linalg.norm(weak - strong * weak_norm / (strong_norm or 1))
        return bool(
            strong_norm <= _MAX_LEVEL_RATIO * weak_norm + noise
            and distance <= _MAX_SHAPE_DISTANCE * weak_norm + noise
        )

    def contains_peak(self, peak: Floats) -> bool:
        position, _, width = peak
        return bool((np.abs(self.peaks[:, 0] - position) < width).any())


class BeamMonitor:
    """Schedules and evaluates beam checks. It reads the record and never writes to it."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._summaries: dict[int, _ScanSummary] = {}  # by scan id
        self._similarities: dict[tuple[int, int], bool] = {}  # by pair of scan ids

    def find_check_site(self, *, is_stopping: bool = False) -> int | None:
        """The site to measure again now. With `is_stopping`, any unverified scan requires one."""
        trailing = self._get_trailing_scans()
        unverified = self._find_unverified_scans()
        if not trailing:
            return unverified[0].site if unverified else None
        streak = [scan for scan in trailing if self._is_usable(scan)]
        has_unverified_scan = not set(streak).isdisjoint(unverified)
        max_streak = _MAX_UNVERIFIED_STREAK if has_unverified_scan else _MAX_AMORPHOUS_STREAK
        if len(streak) >= max_streak or (is_stopping and (streak or unverified)):
            return self.find_reference_site()
        return None

    def find_reference_site(self) -> int | None:
        """The site with the clearest peak, among those that have failed the fewest checks."""
        journal, failure_counts = self._record.journal, self._count_failed_checks()
        ranks = {
            site: (failure_counts[site], -self._get_summary(scan).peak_sigmas)
            for site, scan in journal.good_scans.items()
            if self._is_measurable(site) and not self._get_summary(scan).is_empty
        }
        return min(ranks, key=ranks.__getitem__, default=None)

    @property
    def is_unverifiable(self) -> bool:
        """Whether most scans have no peak, even a faint one, and there is no reference site."""
        scans = self._record.journal.good_scans.values()
        peakless_count = sum(not len(self._get_summary(scan).peaks) for scan in scans)
        return 2 * peakless_count > len(scans) and self.find_reference_site() is None

    def evaluate_check(self, site: int, pattern: Pattern, flag: ScanFlag | None) -> CheckResult:
        """Compare `pattern`, whose quality flag is `flag`, with the good scan of `site`."""
        original_scan = self._record.journal.good_scans[site]
        original, repeat = self._get_summary(original_scan), self._summarize_pattern(pattern)
        if original.is_empty:
            if flag:
                return CheckResult("inconclusive", flag, [])
            is_similar = repeat.is_similar(original)
            if repeat.peak_sigmas >= (_RECOVERED_PEAK_SIGMAS if is_similar else _CLEAR_PEAK_SIGMAS):
                return CheckResult("recovered", None, [original_scan.id])
            return CheckResult("amorphous", "check" if is_similar and repeat.is_empty else None, [])
        if flag != "dead" and (not repeat.is_empty or repeat.contains_peak(original.peaks[0])):
            return CheckResult("beam_on", "check", [])
        if flag == "short":
            return CheckResult("inconclusive", flag, [])
        return CheckResult("beam_off", "dead", [scan.id for scan in self._get_trailing_scans()])

    def _get_trailing_scans(self) -> list[Event]:
        """The scans since the last one that showed the beam to be on."""
        scans = reversed(self._record.journal.scans)
        return list(takewhile(lambda scan: not self._shows_beam(scan), scans))[::-1]

    def _shows_beam(self, scan: Event) -> bool:
        return scan.check == "beam_on" or not (scan.flag or self._get_summary(scan).is_empty)

    def _is_usable(self, scan: Event) -> bool:
        return scan.flag in (None, "check")

    def _is_measurable(self, site: int) -> bool:
        return (
            site not in self._record.journal.skipped and site not in self._record.settings.exclude
        )

    def _find_unverified_scans(self) -> list[Event]:
        """The empty scans in the map that were not repeated, and match no verified scan."""
        journal, failure_counts = self._record.journal, self._count_failed_checks()
        checks = [scan for scan in journal.scans if scan.check]
        amorphous = [scan for scan in checks if scan.check == "amorphous" and self._is_usable(scan)]
        repeat_ids = {scan.site: scan.id for scan in amorphous}
        recovered_ids = {
            scan_id
            for scan in checks
            if scan.check == "recovered"
            for scan_id in scan.detail["invalidates"]
        }
        beam_off_scans = [
            s for s in journal.scans if s.check == "beam_off" or s.id in recovered_ids
        ]
        return [
            scan
            for site, scan in journal.good_scans.items()
            if self._get_summary(scan).is_empty
            and repeat_ids.get(site, 0) < scan.id
            and self._is_measurable(site)
            and failure_counts[site] < _MAX_INCONCLUSIVE_REPEATS
            and (self._matches_any(scan, beam_off_scans) or not self._matches_any(scan, amorphous))
        ]

    def _count_failed_checks(self) -> Counter[int | None]:
        """Count by site. Repeats that were later invalidated are not counted."""
        journal = self._record.journal
        failed_sites = [
            scan.site
            for scan in journal.scans
            if scan.check == "beam_off"
            or (scan.check == "inconclusive" and scan.id not in journal.invalid_scan_ids)
        ]
        return Counter([*failed_sites, *journal.missing_check_sites])

    def _matches_any(self, scan: Event, others: list[Event]) -> bool:
        for other in others:
            if (pair := (scan.id, other.id)) not in self._similarities:
                summary = self._get_summary(scan)
                self._similarities[pair] = summary.is_similar(self._get_summary(other))
            if self._similarities[pair]:
                return True
        return False

    def _get_summary(self, scan: Event) -> _ScanSummary:
        if scan.id not in self._summaries:
            assert scan.pattern is not None
            self._summaries[scan.id] = self._summarize_pattern(scan.pattern)
        return self._summaries[scan.id]

    def _summarize_pattern(self, pattern: Pattern) -> _ScanSummary:
        """Substrate peaks are included, since they too show that the beam is on."""
        preparation = Preparation(pattern.axis, self._record.settings.exclude_ranges)
        signal = preparation.extract_signal(pattern.intensity)
        values = mask_gaps_and_spikes(pattern.intensity)[
            preparation.get_included_mask(pattern.axis)
        ]
        values = values[np.isfinite(values)]
        sigmas = _compute_peak_sigmas(signal, values)
        bins = np.array_split(values, _PROFILE_BIN_COUNT)
        profile = np.array([part.mean() if len(part) else 0.0 for part in bins])
        profile_noise = signal.raw_noise * _PROFILE_BIN_COUNT / np.sqrt(max(len(values), 1))
        peaks = signal.peaks[sigmas >= _FAINT_PEAK_SIGMAS]
        return _ScanSummary(peaks, float(sigmas.max(initial=0)), profile, profile_noise)


def _compute_peak_sigmas(signal: Signal, intensities: Floats) -> Floats:
    """The height of each of `signal.peaks` over the noise.

    `signal.noise` assumes white noise. It is too low for sparse or rounded counts, and for the
    correlated noise of an integrated image, where a dark scan would seem to have peaks.
    """
    positions, heights, _ = signal.peaks.T
    if not len(heights):
        return heights
    low, high = np.quantile(signal.values[signal.is_valid], _BASELINE_QUANTILES)
    step = np.diff(np.unique(intensities)).min(initial=np.inf)
    min_noise = max((high - low) / _BASELINE_SIGMAS, _ROUNDING_NOISE * step)
    return heights / np.interp(positions, signal.axis, signal.noise).clip(min_noise)
