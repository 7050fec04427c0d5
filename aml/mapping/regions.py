"""Each region's typical pattern and main peaks, and the scans that are mixtures of two regions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from aml.core.arrays import Floats
from aml.core.library import Pattern
from aml.core.phase_map import PhaseMap
from aml.diffraction.masks import mask_invalid_points
from aml.diffraction.peak_fitting import fit_peaks
from aml.diffraction.preparation import Preparation, linearize_patterns
from aml.diffraction.similarity import SAME_PHASE_MISMATCH, ScanComparator
from aml.mapping.region_rules.separation import unmix

_MAIN_PEAK_COUNT = 5  # listed for a region: enough for a database search
_MIN_RELATIVE_PEAK_HEIGHT = 0.1  # of the tallest: texture makes a lower peak a poor fingerprint
_MIN_MIXTURE_FRACTION = (
    0.15  # of a mixture's intensity, under which texture could be mistaken for it
)


@dataclass(frozen=True)
class Region:
    """`site` is the measured site most typical of the region, or None if it has none."""

    number: int
    name: str
    sites: int
    site: int | None
    pattern: Pattern | None
    peaks: tuple[float, ...]  # positions on the axis, tallest first


@dataclass(frozen=True)
class Mixture:
    """A pattern that two regions explain far better than one. Fractions are of the intensity."""

    site: int
    regions: tuple[int, int]
    fractions: tuple[float, float]


def describe_regions(
    phase_map: PhaseMap,
    prepared: dict[int, Floats],
    pattern_at: Callable[[int], Pattern],
    preparation: Preparation,
    names: dict[int, str],
) -> list[Region]:
    """`prepared` has the measured sites' prepared patterns, and `names` each region's name."""
    regions = []
    for number in phase_map.regions:
        inside = (phase_map.labels == number) & ~phase_map.unknown
        members = np.flatnonzero(inside & phase_map.measured)
        site, pattern, peaks = None, None, []
        if len(members):
            rows = np.array([prepared[member] for member in members.tolist()])
            site = int(members[(rows @ (phase_map.confidence[members] ** 2 @ rows)).argmax()])
            pattern = pattern_at(site)
            usable = mask_invalid_points(
                np.where(preparation.get_included_mask(pattern.axis), pattern.intensity, np.nan)
            )
            fitted_peaks = fit_peaks(
                pattern.axis, usable, _MAIN_PEAK_COUNT + len(preparation.excluded)
            )
            peaks = [
                p for p in fitted_peaks if preparation.get_included_mask(np.array([p.position]))[0]
            ][:_MAIN_PEAK_COUNT]
        main = tuple(
            peak.position
            for peak in peaks
            if peak.height > _MIN_RELATIVE_PEAK_HEIGHT * peaks[0].height
        )
        regions.append(Region(number, names[number], int(inside.sum()), site, pattern, main))
    return regions


def find_mixtures(
    prepared: dict[int, Floats],
    regions: list[Region],
    pattern_at: Callable[[int], Pattern],
    preparation: Preparation,
) -> list[Mixture]:
    """A peak midway between two regions' is no mixture, if strain alone can put it there."""
    representatives = [
        (region.number, prepared[region.site]) for region in regions if region.site is not None
    ]
    if len(representatives) < 2:
        return []
    pure = linearize_patterns(np.array([row for _, row in representatives]))
    typical = [region.pattern for region in regions if region.pattern]
    signals = [preparation.extract_signal(pattern.intensity) for pattern in typical]
    mixtures = []
    for site, pattern in zip(
        prepared, linearize_patterns(np.array([*prepared.values()])), strict=True
    ):
        pair = np.argsort(-unmix(pattern, pure)[0])[:2]
        weights, misfit = unmix(pattern, pure[pair])
        areas = weights * pure[pair].sum(axis=1)
        fractions = areas / (areas.sum() or 1)
        if fractions.min() >= _MIN_MIXTURE_FRACTION and misfit < 0.5 * (1 - (pure @ pattern).max()):
            signal, similarity = (
                preparation.extract_signal(pattern_at(site).intensity),
                ScanComparator(typical[0].unit),
            )
            if any(
                similarity.match_scans(signals[k], signal).mismatch < SAME_PHASE_MISMATCH
                for k in pair
            ):
                continue
            larger, smaller = np.argsort(-fractions)
            numbers = representatives[pair[larger]][0], representatives[pair[smaller]][0]
            mixtures.append(
                Mixture(site, numbers, (float(fractions[larger]), float(fractions[smaller])))
            )
    return mixtures
