"""Detect substrate peaks from a sample of scans across the library."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from aml.core.arrays import Floats, normalize_rows
from aml.diffraction.preparation import Preparation, Ranges
from aml.diffraction.signal_extraction import Signal

_CANDIDATES_PER_SCAN = 4  # tallest peaks of each scan; a substrate shows up to three Bragg orders
# Sample height error shifts a substrate peak slightly, and film strain does not shift it.
_POSITION_TOLERANCE_FWHM = 1.0
_MAX_WIDTH_RATIO = 2.0  # of the same peak in two scans
_MIN_SCAN_FRACTION = 0.4  # on a bowed or offset wafer, the other scans lack the peak
_MIN_SCAN_COUNT = 3  # two scans may share a peak by chance
_ALL_SCANS_FRACTION = 0.95  # a peak in this fraction of the scans counts as present in all
_MOST_SCANS_FRACTION = 0.8  # in the remaining scans, a film peak may overlap it
_MAX_RELATIVE_WIDTH = 0.012  # FWHM over position of a single crystal, even on an area detector
_MAX_RELATIVE_SHIFT = 0.01  # shift over position, for a sample height error of ±0.5 mm
_MIN_FILM_SHIFT_FWHM = 0.1  # exceeds the position noise of a peak that is 10σ tall
# Film peak shift over substrate peak shift. Height error alone shifts one end of a scan up to 4
# times as much as the other.
_MIN_FILM_SHIFT_RATIO = 5
_SHARP_WIDTH_RATIO = 0.65  # single-crystal peak width over film peak width
_NARROW_WIDTH_RATIO = 0.85  # a lower ratio exceeds the variation among one film's peak widths
# Relative to the tallest film peak. Excluding a lower peak loses more information than it gains.
_MIN_HEIGHT_RATIO = 0.3
_TALL_HEIGHT_RATIO = 1  # relative to the tallest film peak
_DOMINANT_HEIGHT_RATIO = 10  # relative to the next tallest peak
_RELIABLE_SCAN_COUNT = 10  # with fewer scans, a film peak can pass the tests by chance
# A peak whose height ratio to the film varies by more than this factor is not a film peak.
_INDEPENDENT_HEIGHT_RANGE = 10
_FILM_PEAK_COUNT = 5  # this many of the tallest peaks distinguish one film from another
_MAX_UNRELATED_COSINE = 0.3  # cosine similarity of the peak patterns of two different phases
_STRAIN_TOLERANCE = 0.015  # relative shift within which peaks of two films match
# The ratios of q between Bragg orders, up to (004).
_ORDER_Q_RATIOS = np.array([m / n for m, n in permutations(range(1, 5), 2)])
_ORDER_RATIO_TOLERANCE = 0.005  # relative error of that ratio for a height error of 0.5 mm
# The median absolute deviation of the log height ratio of two Bragg orders. Variation in film
# thickness gives a film peak a larger one.
_MAX_ORDER_LOG_DEVIATION = 0.05
_MIN_EXCLUSION_RADIUS_FWHM = 2.5  # on each side; the tails beyond it count as background
_SATURATED_RADIUS_FWHM = 1.5  # smaller, because a saturated peak's FWHM is overestimated
_MAX_EXCLUDED_FRACTION = 0.25  # of the axis length


class _CandidatePeak(NamedTuple):
    """A tall peak that occurs at the same position in several scans."""

    peaks_by_scan: list[Floats | None]  # the matching row of each scan's `all_peaks`, or None
    observed_peaks: Floats  # the rows of `peaks_by_scan` that are not None
    is_saturated: bool  # in most scans, so the measured height and width are unreliable
    axis_midpoint: float

    @property
    def scan_fraction(self) -> float:
        return len(self.observed_peaks) / len(self.peaks_by_scan)

    @property
    def position(self) -> float:
        return float(np.median(self.observed_peaks[:, 0]))

    @property
    def width(self) -> float:
        return float(np.median(self.observed_peaks[:, 2]))

    @property
    def relative_position_std(self) -> float:
        """The standard deviation of the position, divided by the median position."""
        return float(self.observed_peaks[:, 0].std() / abs(self.position))

    @property
    def may_be_single_crystal(self) -> bool:
        """Whether the width and the range of positions are within a single crystal's limits."""
        position = abs(self.position)
        is_sharp = self.is_saturated or self.width < _MAX_RELATIVE_WIDTH * position
        max_relative_shift = _STRAIN_TOLERANCE if self.is_saturated else _MAX_RELATIVE_SHIFT
        max_shift = max_relative_shift * max(position, self.axis_midpoint)
        return bool(is_sharp and np.ptp(self.observed_peaks[:, 0]) < max_shift)


class _FilmComparison(NamedTuple):
    """One row for each scan that contains both the candidate peak and film peaks."""

    width_ratios: Floats  # candidate width over the narrowest of the three tallest film peaks
    height_ratios: Floats  # candidate height over that of the tallest film peak
    film_patterns: Floats  # the film peaks on the uniform grid, as unit vectors


def find_substrate_ranges(preparation: Preparation, signals: list[Signal]) -> Ranges:
    """Return the axis ranges to exclude, one around each stationary peak that is not the film's."""
    candidates = _find_candidate_peaks(signals)
    comparisons = [
        (candidate, _compare_with_film(candidate, candidates, signals, preparation))
        for candidate in candidates
    ]
    substrate_peaks = [
        candidate
        for candidate, comparison in comparisons
        if _is_substrate_peak(candidate, comparison, candidates)
    ]
    ranges: list[tuple[float, float]] = []
    for candidate, comparison in comparisons:
        # Use the upper quartile: the maximum occurs where the film is weak, or where the candidate
        # overlaps the film's main peak.
        height_ratio = (
            np.quantile(comparison.height_ratios, 0.75) if len(comparison.height_ratios) else 0.0
        )
        if not any(
            candidate is confirmed
            or (_is_bragg_order(candidate, confirmed) and height_ratio > _MIN_HEIGHT_RATIO)
            for confirmed in substrate_peaks
        ):
            continue
        # A Lorentzian falls to the film's height at √height_ratio half-widths.
        min_radius = (
            _SATURATED_RADIUS_FWHM if candidate.is_saturated else _MIN_EXCLUSION_RADIUS_FWHM
        )
        radius = candidate.width * max(min_radius, np.sqrt(height_ratio) / 2)
        low = float(candidate.observed_peaks[:, 0].min() - radius)
        high = float(candidate.observed_peaks[:, 0].max() + radius)
        if not any(start < candidate.position < end for start, end in ranges):
            ranges.append((low, high))
    excluded_length = sum(high - low for low, high in ranges)
    return (
        tuple(ranges) if excluded_length < _MAX_EXCLUDED_FRACTION * np.ptp(preparation.span) else ()
    )


def _find_candidate_peaks(signals: list[Signal]) -> list[_CandidatePeak]:
    """Return the tall peaks that recur across `signals`, by descending height."""
    reference_peaks: list[Floats] = []
    tallest_peaks = [peak for signal in signals for peak in signal.peaks[:_CANDIDATES_PER_SCAN]]
    for peak in sorted(tallest_peaks, key=lambda peak: -peak[1]):
        if not any(
            abs(peak[0] - other[0]) < _MIN_EXCLUSION_RADIUS_FWHM * other[2]
            for other in reference_peaks
        ):
            reference_peaks.append(peak)
    candidates = []
    for reference_peak in reference_peaks:
        peaks_by_scan = [_find_matching_peak(signal, reference_peak) for signal in signals]
        observed_peaks = np.array([peak for peak in peaks_by_scan if peak is not None])
        if len(observed_peaks) >= max(_MIN_SCAN_COUNT, _MIN_SCAN_FRACTION * len(signals)):
            saturated_count = sum(
                (np.abs(signal.saturated_positions - reference_peak[0]) < reference_peak[2]).any()
                for signal in signals
            )
            candidates.append(
                _CandidatePeak(
                    peaks_by_scan,
                    observed_peaks,
                    saturated_count > len(observed_peaks) / 2,
                    _get_axis_midpoint(signals[0]),
                )
            )
    return candidates


def _get_axis_midpoint(signal: Signal) -> float:
    """Return the position that scales the shift tolerance of low-angle peaks.

    A sample height error shifts a low-angle peak as far as one in the middle of the scan.
    """
    return float(abs(signal.axis[0] + signal.axis[-1]) / 2)


def _find_matching_peak(signal: Signal, reference_peak: Floats) -> Floats | None:
    """Return the peak of `signal` that matches `reference_peak` in position and width, or None."""
    peaks = signal.all_peaks
    tolerances = np.full(
        len(peaks),
        max(
            _POSITION_TOLERANCE_FWHM * reference_peak[2],
            _MAX_RELATIVE_SHIFT / 2 * max(abs(reference_peak[0]), _get_axis_midpoint(signal)),
        ),
    )
    if len(peaks) == 1 or (len(peaks) and peaks[0, 1] > _DOMINANT_HEIGHT_RATIO * peaks[1, 1]):
        # A dominant peak is unambiguous, so it gets a wider tolerance.
        tolerances[0] = max(tolerances[0], _STRAIN_TOLERANCE * reference_peak[0])
    has_similar_width = np.abs(np.log(peaks[:, 2] / reference_peak[2])) < np.log(_MAX_WIDTH_RATIO)
    # The apparent width of a saturated peak grows with its true height, so any width matches.
    if len(signal.saturated_positions):
        has_similar_width |= (
            np.abs(signal.saturated_positions[:, None] - peaks[:, 0]).min(axis=0) < peaks[:, 2] / 2
        )
    is_match = has_similar_width & (np.abs(peaks[:, 0] - reference_peak[0]) < tolerances)
    return next(iter(peaks[is_match]), None)


def _is_bragg_order(candidate: _CandidatePeak, other: _CandidatePeak) -> bool:
    """Return whether both peaks are orders of one reflection: q or sin θ in an integer ratio."""
    positions = np.array([candidate.position, other.position])
    sines = np.sin(np.radians(positions / 2))
    ratios = np.array([[positions[0] / positions[1]], [sines[0] / sines[1]]])
    has_similar_width = candidate.is_saturated or candidate.width < other.width / _SHARP_WIDTH_RATIO
    if not (
        candidate.may_be_single_crystal
        and has_similar_width
        and np.abs(ratios / _ORDER_Q_RATIOS - 1).min() < _ORDER_RATIO_TOLERANCE
    ):
        return False
    # A film peak can satisfy the ratio too, as Fe (110) does at 3/2 of silicon's spacing, so also
    # require proportional heights.
    pairs = zip(candidate.peaks_by_scan, other.peaks_by_scan, strict=True)
    log_height_ratios = np.log([a[1] / b[1] for a, b in pairs if a is not None and b is not None])
    if len(log_height_ratios) < _MOST_SCANS_FRACTION * len(other.observed_peaks):
        return False
    median_deviation = np.median(np.abs(log_height_ratios - np.median(log_height_ratios)))
    return bool(
        candidate.is_saturated or other.is_saturated or median_deviation < _MAX_ORDER_LOG_DEVIATION
    )


def _compare_with_film(
    candidate: _CandidatePeak,
    candidates: list[_CandidatePeak],
    signals: list[Signal],
    preparation: Preparation,
) -> _FilmComparison:
    """Compare `candidate` with each scan's film peaks, omitting its possible other Bragg orders."""
    related_candidates = [
        other
        for other in candidates
        if other is candidate
        or _is_bragg_order(other, candidate)
        or (
            other.scan_fraction >= _ALL_SCANS_FRACTION
            and other.width < candidate.width / _SHARP_WIDTH_RATIO
        )
    ]
    width_ratios, height_ratios, film_patterns = [], [], []
    for index, (candidate_peak, signal) in enumerate(
        zip(candidate.peaks_by_scan, signals, strict=True)
    ):
        if candidate_peak is None:
            continue
        film_peaks = signal.all_peaks
        for other in related_candidates:
            if (peak := other.peaks_by_scan[index]) is not None:
                radius = (
                    _SATURATED_RADIUS_FWHM if other.is_saturated else 2 * _MIN_EXCLUSION_RADIUS_FWHM
                )
                film_peaks = film_peaks[np.abs(film_peaks[:, 0] - peak[0]) > radius * peak[2]]
        if len(film_peaks := film_peaks[:_FILM_PEAK_COUNT]):
            width_ratios.append(candidate_peak[2] / film_peaks[:3, 2].min())
            height_ratios.append(candidate_peak[1] / film_peaks[0, 1])
            is_near_peak = (
                np.abs(preparation.get_bin_centers()[:, None] - film_peaks[:, 0])
                < _STRAIN_TOLERANCE * film_peaks[:, 0]
            )
            film_patterns.append(is_near_peak @ film_peaks[:, 1])
    return _FilmComparison(
        np.array(width_ratios), np.array(height_ratios), normalize_rows(np.array(film_patterns))
    )


def _is_substrate_peak(
    candidate: _CandidatePeak, comparison: _FilmComparison, candidates: list[_CandidatePeak]
) -> bool:
    """Classify `candidate`. Height is not sufficient: a textured film also has a dominant peak."""
    width_ratios, height_ratios, film_patterns = comparison
    if len(film_patterns) < max(2, len(candidate.observed_peaks) / 2):
        return False
    median_height_ratio = np.median(height_ratios)
    is_sharper = np.median(width_ratios) < _SHARP_WIDTH_RATIO
    if not (candidate.may_be_single_crystal or median_height_ratio > _DOMINANT_HEIGHT_RATIO):
        return False
    is_in_unrelated_films = (film_patterns @ film_patterns.T).min() < _MAX_UNRELATED_COSINE
    if len(film_patterns) < _RELIABLE_SCAN_COUNT:
        if median_height_ratio < _DOMINANT_HEIGHT_RATIO / 2:
            return False
        is_in_unrelated_films &= np.median(width_ratios) < _MAX_WIDTH_RATIO
    if candidate.scan_fraction < _MOST_SCANS_FRACTION:
        is_independent = (
            is_in_unrelated_films
            or height_ratios.max() > _INDEPENDENT_HEIGHT_RANGE * height_ratios.min()
        )
        return bool(is_sharper and is_independent and height_ratios.max() > _TALL_HEIGHT_RATIO)
    if is_sharper and height_ratios.max() > _TALL_HEIGHT_RATIO:
        return True
    if (
        median_height_ratio > _DOMINANT_HEIGHT_RATIO
        and candidate.may_be_single_crystal
        and _is_stationary_while_film_shifts(candidate, candidates)
    ):
        return True
    if candidate.scan_fraction < _ALL_SCANS_FRACTION:
        return bool(
            is_in_unrelated_films
            and candidate.may_be_single_crystal
            and median_height_ratio > _DOMINANT_HEIGHT_RATIO
        )
    is_unlike_film = candidate.is_saturated or np.median(width_ratios) < _NARROW_WIDTH_RATIO
    return bool(
        is_in_unrelated_films
        and median_height_ratio > (_MIN_HEIGHT_RATIO if is_unlike_film else _TALL_HEIGHT_RATIO)
    )


def _is_stationary_while_film_shifts(
    candidate: _CandidatePeak, candidates: list[_CandidatePeak]
) -> bool:
    """Return whether most other peaks shift between scans, as under strain, but not `candidate`."""
    others = [
        other
        for other in candidates
        if other is not candidate and not _is_bragg_order(other, candidate)
    ]
    has_shifted = [
        other.relative_position_std
        > max(
            _MIN_FILM_SHIFT_FWHM * other.width / abs(other.position),
            _MIN_FILM_SHIFT_RATIO * candidate.relative_position_std,
        )
        for other in others
    ]
    return sum(has_shifted) > len(has_shifted) / 2
