"""A seeded, simulated library whose true phase regions are known."""

import numpy as np
from scipy.special import softmax

from aml.core import limits
from aml.core.arrays import Floats, check_integer, check_positive
from aml.core.library import Library
from aml.simulation.region_layout import (
    check_library_size,
    draw_voronoi_cells,
    make_lettered_sites,
    sample_simplex,
)

_MIN_PHASE_FRACTION = 1e-3  # a smaller fraction adds less than one count, so it is not rendered


def simulate_library(
    sites: int = 300,
    elements: int = 3,
    phases: int = 5,
    points: int = 800,
    *,
    seed: int = 0,
    shift: float = 0.005,
    mixing: float = 0.03,
    counts: float = 600.0,
    background: float = 0.15,
    substrate: float = 0.0,
    rare: float = 0.0,
) -> Library:
    """Simulate a library of `phases` regions over a simplex of elements named A, B, C, ….

    `shift` is the typical relative change of peak positions across a phase's region, `mixing` the
    width of the mixed zone at a boundary (in composition), and `counts` the height of a phase's
    strongest peak. `background` and `substrate` are heights relative to that peak. If `rare` is
    above 0, the last phase is an enclosed region that covers that fraction of the sites.
    """
    check_library_size(sites, elements, points)
    limits.check_limit(
        check_integer(phases, "phases", 2 if rare else 1), limits.MAX_PHASES, "phases"
    )
    rng = np.random.default_rng(check_integer(seed, "seed", 0))
    compositions = sample_simplex(sites, elements, rng)
    scores = _draw_phase_scores(compositions, phases, rare, rng)
    fractions = softmax(scores / check_positive(mixing, "mixing") * 2, axis=1)
    axis = np.linspace(25.0, 65.0, points)

    patterns = np.zeros((sites, points))
    for fraction in fractions.T:
        is_present = fraction > _MIN_PHASE_FRACTION
        peaks = _draw_phase_patterns(axis, compositions[is_present], shift, rng)
        patterns[is_present] += fraction[is_present, None] * peaks
    thickness = np.exp(compositions @ rng.normal(0, 0.4, elements) + rng.normal(0, 0.1, sites))
    patterns *= thickness[:, None]
    patterns += background * (
        np.exp((axis[0] - axis) / 25) + 0.5 * _evaluate_gaussian(axis, rng.uniform(30, 45), 5.0)
    )
    patterns += substrate * _evaluate_gaussian(axis, 56.1, 0.1)
    for row in patterns:
        row[:] = rng.poisson(check_positive(counts, "counts") * row)
    labels = scores.argmax(axis=1)
    return Library(
        "Simulated library",
        make_lettered_sites(compositions),
        axis,
        patterns,
        labels,
        "2theta",
        "simulated",
    )


def _evaluate_gaussian(axis: Floats, centre: float | Floats, width: float) -> Floats:
    return np.exp(-0.5 * ((axis - centre) / width) ** 2)


def _draw_phase_scores(
    compositions: Floats, phase_count: int, rare_fraction: float, rng: np.random.Generator
) -> Floats:
    """Return N×K scores whose argmax is a site's phase: its cell in a warped Voronoi diagram."""
    warped, centres = draw_voronoi_cells(compositions, phase_count, rng)
    scores = -np.linalg.norm(warped[:, None] - centres, axis=-1)
    if rare_fraction:
        island_depth = scores[:, -1] - np.quantile(scores[:, -1], 1 - rare_fraction)
        scores[:, -1] = scores[:, :-1].max(axis=1) + 2 * island_depth
    return scores


def _draw_phase_patterns(
    axis: Floats, compositions: Floats, shift: float, rng: np.random.Generator
) -> Floats:
    """Return one phase's pattern at each composition, with random strain and texture."""
    peak_count, element_count = rng.integers(3, 8), compositions.shape[1]
    positions = rng.uniform(axis[0] + 2, axis[-1] - 2, peak_count)
    heights = np.append(1.0, rng.uniform(0.1, 0.8, peak_count - 1))
    width = rng.uniform(0.12, 0.3)
    strain = compositions @ rng.normal(0, 2 * shift, element_count)
    texture = np.exp(compositions @ rng.normal(0, 0.3, (element_count, peak_count)))
    patterns = np.zeros((len(compositions), len(axis)))
    for position, height in zip(positions, (heights * texture).T, strict=True):
        patterns += height[:, None] * _evaluate_gaussian(
            axis, position * (1 + strain[:, None]), width
        )
    return patterns
