"""Synthetic `Identification` objects for tests of reports and plots."""

import numpy as np

from aml.core.library import Pattern, Sites
from aml.phases.result import UNIDENTIFIED, Curves, Identification, Phase

AXIS = np.linspace(20, 80, 300)


def make_random_sites(elements, site_count=60):
    compositions = np.random.default_rng(0).dirichlet(np.ones(len(elements)), site_count)
    return Sites(compositions, tuple(elements))


def make_identification(fractions, sites=None, *, cell=(3.0, 3.0, 5.0), names=None, **fields):
    """Each phase has one peak, and `cell` strained by 0.01 × fraction. Misfit rises with index."""
    fractions = {name: np.array(fraction, float) for name, fraction in fractions.items()}
    scan_count = len(sites or names or next(iter(fractions.values())))
    phases = []
    for name, fraction in fractions.items():
        strain = np.where(fraction > 0, fraction / 100, np.nan)
        cells = None if cell is None else np.outer(1 + strain, cell)
        if name != UNIDENTIFIED:
            phases.append(Phase(name, strain, cells, None if cell is None else cells / 1000))

    def build_curves(row):
        parts = {
            name: 100 * fraction[row] * np.exp(-((AXIS - 25 - 5 * index) ** 2))
            for index, (name, fraction) in enumerate(fractions.items())
        }
        background = 400 / AXIS
        counts = background + sum(parts.values()) + np.sin(AXIS)
        return Curves(Pattern(AXIS, counts, "2theta", 1.5406), background, parts)

    names = names or (sites.names if sites else tuple(f"scan{row}.xy" for row in range(scan_count)))
    total = sum(fractions.values()) if fractions else np.full(scan_count, np.nan)
    misfit = total * np.linspace(0.01, 0.2, scan_count)
    return Identification(
        "Wafer $1$", names, sites, phases, fractions, misfit, build_curves, **fields
    )


def make_overlapping_identification(sites, names, **fields):
    """Centre each phase on one site, so that the phases overlap in many fields."""
    compositions = sites.compositions
    distances = np.linalg.norm(compositions[:, None] - compositions[: len(names)], axis=2)
    weights = (1.7 * distances.min(axis=1, keepdims=True) + 1e-9 - distances).clip(0)
    return make_identification(
        dict(zip(names, weights.T / weights.sum(axis=1), strict=True)), sites, **fields
    )
