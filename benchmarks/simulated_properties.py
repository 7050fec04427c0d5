"""Simulated libraries with a property whose noiseless values are known."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

import aml

KINDS = ("small region", "boundary", "ignores regions")
RELATIVE_NOISE = 0.02  # of the smooth part's standard deviation


def _sample_matern_process(points, rng):
    """Sample a standardised Matérn 5/2 process with a length scale of 0.5 to 1.5 library radii."""
    r = np.sqrt(5) * cdist(points, points) / rng.uniform(0.5, 1.5)
    covariance = (1 + r + r**2 / 3) * np.exp(-r) + 1e-8 * np.eye(len(points))
    sample = np.linalg.cholesky(covariance) @ rng.normal(size=len(points))
    return (sample - sample.mean()) / sample.std()


def simulate_property_library(kind, seed):
    """Return a library with the property "merit", and the indices of its best sites.

    "small region": each region has an offset, and a region with 4% of the sites has the maximum.
    "boundary": each region has an offset, and the best sites lie along one boundary.
    The best sites are within 1% of the range from the best noiseless value.
    """
    library = aml.simulate_library(400, seed=seed, rare=0.04 if kind == "small region" else 0)
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    points = library.compositions - library.compositions.mean(axis=0)
    points /= np.sqrt(points.var(axis=0).sum())
    true_values, labels = _sample_matern_process(points, rng), library.labels
    if kind != "ignores regions":
        true_values += rng.normal(size=labels.max() + 1)[labels]
    if kind == "small region":
        in_small_region = labels == labels.max()
        true_values[in_small_region] += (
            true_values[~in_small_region].max()
            + rng.uniform(0.5, 2)
            - true_values[in_small_region].max()
        )
    if kind == "boundary":
        region_distances = np.column_stack(
            [cdist(points, points[labels == k]).min(1) for k in set(labels)]
        )
        first, second = np.sort(region_distances.argsort(axis=1)[:, :2], axis=1)[
            rng.integers(len(points))
        ]
        ridge = np.exp(-((region_distances[:, [first, second]].max(axis=1) / 0.2) ** 2))
        ridge /= ridge.max()
        true_values += ridge * (
            true_values.max() + rng.uniform(0.5, 2) - true_values[ridge > 0.7].mean()
        )
    merit = 10 + true_values + RELATIVE_NOISE * rng.normal(size=len(true_values))
    best_sites = np.flatnonzero(true_values >= true_values.max() - 0.01 * np.ptp(true_values))
    return replace(library, properties={"merit": merit}), best_sites
