"""Predict a property at every site from its measured values and the phase map.

A property may be smooth or rough, noisy, anisotropic, discontinuous between regions or peaked on a
boundary. Each combination is a hypothesis h: a Gaussian process over
[view(composition) / length scale, region probabilities, boundary proximity]. The prediction is
their average by p(h | y) ∝ p(y | h) p(h), so the phase map is used only if the values support it.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import softmax, stdtrit

from aml.core.arrays import Floats, Ints, sample_indices
from aml.mapping.space import Space

MIN_VALUE_COUNT = 3  # two values cannot constrain the variance
INTERVAL_COVERAGE = 0.9  # of the prediction intervals

# Each hyperparameter value maps to its log prior odds.
_LENGTH_SCALE_LOG_PRIORS = {0.5: -0.15, 1.0: 0.0, 2.0: -0.05, 4.0: -0.3}  # in library radii
_NOISE_LOG_PRIORS = {1e-4: 0.0, 1e-2: 0.0, 0.3: -0.5}  # as fractions of the process variance
# Distances in length scales: between two regions, and from a boundary to a region's interior.
_STRUCTURE_LOG_PRIORS = {(0.0, 0.0): 0.0, (1.0, 0.0): -0.7, (0.0, 1.5): -1.0, (1.0, 1.5): -1.0}
_ANISOTROPY_LOG_PRIOR = -1.5  # per anisotropic view; their sum is near the isotropic prior
_BOUNDARY_WIDTH = 0.2  # library radii: two or three sites of a typical wafer
_MAX_HYPOTHESIS_SAMPLES = 12  # hypotheses sampled from the posterior
_MAX_EVIDENCE_SITES = 150  # for the marginal likelihood, which is cubic per hypothesis
_MAX_TRAINING_SITES = 1_500  # sites in one regression
_LOG_TRANSFORM_RATIO = 10  # maximum / median above which a positive property is log-transformed


class HypothesisSamples(NamedTuple):
    """H hypotheses, on the scale of `PropertyMap.scaled`."""

    weights: Floats  # H
    means: Floats  # H×N
    variances: Floats  # H×N, without the noise
    noise_variances: Floats  # H×1
    degrees_of_freedom: int


@dataclass(frozen=True, eq=False)
class PropertyMap:
    """`measured` is NaN at sites without a value. The other arrays are predictions.

    `low` to `high` is a 90% interval, noise included. All are NaN with fewer than three values.
    `structure_probability` is P(the property depends on the regions or their boundaries).
    """

    measured: Floats
    mean: Floats
    low: Floats
    high: Floats
    deviation: Floats
    structure_probability: float = float("nan")
    standardised: Floats | None = None  # `measured`, transformed and standardised
    samples: HypothesisSamples | None = None


def map_property(values: Floats, space: Space, probabilities: Floats) -> PropertyMap:
    """Fit `values` (N, NaN if unmeasured), given the phase map's `probabilities` (N×K)."""
    measured_indices = np.flatnonzero(np.isfinite(values))
    if len(measured_indices) < MIN_VALUE_COUNT or not np.ptp(values[measured_indices]):
        all_nan = np.full(len(values), np.nan)
        constant = (
            np.full(len(values), values[measured_indices[0]])
            if len(measured_indices) >= MIN_VALUE_COUNT
            else all_nan
        )
        return PropertyMap(values, constant, all_nan, all_nan, all_nan)
    minimum, median, maximum = np.quantile(values[measured_indices], [0, 0.5, 1])
    is_logarithmic = minimum > 0 and maximum > _LOG_TRANSFORM_RATIO * median
    standardised = np.log(values) if is_logarithmic else values
    centre, scale = standardised[measured_indices].mean(), standardised[measured_indices].std()
    standardised = (standardised - centre) / scale
    samples, structure_probability = _sample_hypotheses(
        standardised, measured_indices, space, probabilities
    )
    mean = samples.weights @ samples.means
    deviation = np.sqrt(
        samples.weights
        @ (samples.variances + samples.noise_variances + (samples.means - mean) ** 2)
    )
    half_width = deviation * stdtrit(samples.degrees_of_freedom, (1 + INTERVAL_COVERAGE) / 2)
    unscaled = centre + scale * np.array(
        [mean, mean - half_width, mean + half_width, mean + deviation]
    )
    prediction, low, high, plus_one_sigma = np.exp(unscaled) if is_logarithmic else unscaled
    return PropertyMap(
        values,
        prediction,
        low,
        high,
        plus_one_sigma - prediction,
        structure_probability,
        standardised,
        samples,
    )


def _sample_hypotheses(
    y: Floats, measured_indices: Ints, space: Space, probabilities: Floats
) -> tuple[HypothesisSamples, float]:
    from aml.gp import model_averaging

    views = space.views
    regions, proximity = (
        probabilities / np.sqrt(2),
        _compute_boundary_proximity(space, probabilities),
    )
    has_regions = np.ptp(probabilities.argmax(axis=1)) > 0
    structures = [pair for pair in _STRUCTURE_LOG_PRIORS if has_regions or not any(pair)]
    hypotheses = list(product(range(len(views)), _LENGTH_SCALE_LOG_PRIORS, structures))

    def build_inputs(index: int, rows: Ints | slice) -> Floats:
        view, length_scale, (region_distance, boundary_distance) = hypotheses[index]
        parts = [
            views[view, rows] / length_scale,
            region_distance * regions[rows],
            boundary_distance * proximity[rows],
        ]
        return np.column_stack(parts)

    evidence_indices, noises = (
        sample_indices(measured_indices, _MAX_EVIDENCE_SITES, seed=0),
        np.array(list(_NOISE_LOG_PRIORS)),
    )
    evidence = model_averaging.compute_log_evidence(
        np.array([build_inputs(index, evidence_indices) for index in range(len(hypotheses))]),
        noises,
        y[evidence_indices],
    )
    log_priors = [
        _ANISOTROPY_LOG_PRIOR * (view > 0)
        + _LENGTH_SCALE_LOG_PRIORS[length_scale]
        + _STRUCTURE_LOG_PRIORS[pair]
        for view, length_scale, pair in hypotheses
    ]
    posterior = softmax(evidence + np.add.outer(log_priors, list(_NOISE_LOG_PRIORS.values())))
    structure_probability = posterior[[any(pair) for *_, pair in hypotheses]].sum()

    training_indices = _select_training_sites(y, measured_indices)
    sample_count = int(
        np.clip(
            _MAX_HYPOTHESIS_SAMPLES * _MAX_EVIDENCE_SITES // len(training_indices),
            1,
            _MAX_HYPOTHESIS_SAMPLES,
        )
    )
    sampled_indices = np.searchsorted(
        posterior.cumsum(), (np.arange(sample_count) + 0.5) / sample_count
    )
    sampled_indices, multiplicities = np.unique(sampled_indices, return_counts=True)
    predictions = []
    for index, noise in zip(*np.unravel_index(sampled_indices, posterior.shape), strict=True):
        all_inputs = build_inputs(int(index), slice(None))
        predictions.append(
            model_averaging.predict_posterior(
                all_inputs[training_indices], noises[noise], y[training_indices], all_inputs
            )
        )
    means, variances, noise_levels = map(np.array, zip(*predictions, strict=True))
    samples = HypothesisSamples(
        multiplicities / sample_count,
        means,
        variances,
        noise_levels[:, None],
        len(training_indices),
    )
    return samples, float(structure_probability)


def _select_training_sites(y: Floats, measured_indices: Ints) -> Ints:
    """Return `measured_indices`, or a sample of it plus the extreme values if it is too large."""
    sorted_indices, extreme_count = (
        measured_indices[np.argsort(y[measured_indices])],
        _MAX_TRAINING_SITES // 20,
    )
    sample = sample_indices(measured_indices, _MAX_TRAINING_SITES, seed=0)
    return np.union1d(sample, [*sorted_indices[:extreme_count], *sorted_indices[-extreme_count:]])


def _compute_boundary_proximity(space: Space, probabilities: Floats) -> Floats:
    """Return 2 · P(two nearby sites are in different regions) per site: 1 on a boundary."""
    sample = space.sample
    squared_distances = cdist(space.points[sample], space.points[sample], "sqeuclidean")
    local_probabilities = (
        softmax(-squared_distances / _BOUNDARY_WIDTH**2, axis=1) @ probabilities[sample]
    )
    local_probabilities = local_probabilities[KDTree(space.points[sample]).query(space.points)[1]]
    return (2 * (1 - (local_probabilities**2).sum(axis=1))).clip(0, 1)
