"""Search for the site with the highest or lowest value of a property."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import beta, stdtr

from aml.acquisition.choice import Choice
from aml.acquisition.functions import entropy, space_filling
from aml.acquisition.region_growth import redirect_scores
from aml.core.arrays import Bools, Floats, Ints
from aml.core.phase_map import PhaseMap
from aml.mapping.property_map import PropertyMap
from aml.mapping.uncertainty import Belief

INITIAL_SITE_COUNT = 4  # space-filling sites measured before the property guides the search
_NEW_REGION_GAIN = 0.15  # expected gain from an undiscovered region, in standard deviations
_MIN_RELATIVE_GAIN = 0.005  # of the measured range; less is below typical repeatability
_MAX_UNVISITED_FRACTION = 0.1  # of the patches; each could contain an undiscovered region
_INSIDE_THRESHOLD = 0.5  # probability above which a site is within the region or phase
# Minimum probabilities of being inside, for an outside site next to a measured inside one:
_MIN_FRONTIER_PROBABILITY = 0.1  # to be scored, since a scan there locates the boundary
_MIN_COVERAGE_PROBABILITY = 0.25  # to count as an unvisited patch, where the region may continue
_MAX_MISASSIGNED_FRACTION = 0.08  # of the region's size: the boundary error at which to stop
_BOUNDARY_GAIN = 0.02  # standard deviations per unit misassignment probability; a minor term
_TIE_BREAK_WEIGHT = 1e-6  # standard deviations: below any useful gain, above the scores' rounding


@dataclass(frozen=True)
class Best:
    """The best measured site, and the best predicted one with its 90% interval and region.

    The prediction is None with fewer than three values. `gain` is the maximum expected
    improvement from one more site, and `map_uncertainty` is the phase map's.
    """

    name: str
    is_maximum: bool
    measured_site: int
    measured_value: float
    map_uncertainty: float
    site: int | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None
    region: int | None = None
    gain: float | None = None


@dataclass(frozen=True, eq=False)
class PropertySearch:
    """The state of a search. `sign` is 1 for a maximum and −1 for a minimum.

    `inside_probabilities` is each site's probability of satisfying the `within` constraint.
    `find_neighbours` extends a mask of sites by the sites next to them, and is None for an
    unconstrained search.
    """

    name: str
    sign: int
    property_map: PropertyMap
    inside_probabilities: Floats
    find_neighbours: Callable[[Bools], Bools] | None = None

    @cached_property
    def _is_inside(self) -> Bools:
        return self.inside_probabilities > _INSIDE_THRESHOLD

    @cached_property
    def _measured_inside_indices(self) -> Ints:
        return np.flatnonzero(np.isfinite(self.property_map.measured) & self._is_inside)

    @cached_property
    def _candidate_weights(self) -> Floats:
        """`inside_probabilities`, but 0 unless a site is predicted inside or on the boundary.

        Weighting by probability alone treats value and membership as independent. A better region
        nearby then attracts most scans, because its large improvement offsets a small probability.
        """
        if self.find_neighbours is None:
            return self.inside_probabilities
        has_value = np.isfinite(self.property_map.measured)
        is_frontier = self.find_neighbours(self._is_inside & has_value)
        is_frontier &= self.inside_probabilities >= _MIN_FRONTIER_PROBABILITY
        return self.inside_probabilities * (self._is_inside | is_frontier)

    @cached_property
    def coverage_weights(self) -> Floats:
        """The weight of each site's patch in the exploration bonus and the stopping rule."""
        return self._candidate_weights * (self.inside_probabilities >= _MIN_COVERAGE_PROBABILITY)

    def compute_misassignment(self, taken: Ints) -> Floats:
        """Return each site's probability of being on the wrong side of the constraint's boundary.

        It is 0 at the `taken` sites, at sites too improbable to be worth a scan, and at outside
        sites that are not next to a measured inside site.
        """
        if self.find_neighbours is None:
            return np.zeros(len(self.inside_probabilities))
        probabilities = np.minimum(self.inside_probabilities, 1 - self.inside_probabilities)
        probabilities[taken] = 0
        is_candidate = self._candidate_weights > 0
        return probabilities * (is_candidate & (probabilities >= _MIN_FRONTIER_PROBABILITY))

    @property
    def has_begun(self) -> bool:
        return self.property_map.samples is not None and len(self._measured_inside_indices) > 0

    def _compute_improvement(self, *, with_noise: bool) -> Floats:
        """E max(f − best, 0) in standard deviations of the values, averaged over hypotheses.

        For Student's t with ν degrees of freedom and z = (mean − best) / s, it is
        s · (z · T(z) + (ν + z²) / (ν − 1) · t(z)).
        """
        samples, standardised = self.property_map.samples, self.property_map.standardised
        assert samples is not None and standardised is not None
        best = (self.sign * standardised[self._measured_inside_indices]).max()
        scale = np.sqrt(samples.variances + with_noise * samples.noise_variances)
        z, nu = (self.sign * samples.means - best) / scale, samples.degrees_of_freedom
        density = (1 + z**2 / nu) ** -((nu + 1) / 2) / beta(0.5, nu / 2)
        tail = (nu + z**2) / (nu - 1) * density / np.sqrt(nu)
        gain = samples.weights @ (scale * (z * stdtr(nu, z) + tail))
        return np.where(np.isfinite(standardised), 0, gain.clip(0) * self._candidate_weights)

    @cached_property
    def expected_improvement(self) -> Floats:
        return self._compute_improvement(with_noise=True)

    @cached_property
    def _relative_gain(self) -> float:
        """The maximum expected improvement, as a fraction of the measured range.

        It excludes measurement noise, which cannot improve the true value.
        """
        standardised = self.property_map.standardised
        assert standardised is not None
        value_range = np.nanmax(standardised) - np.nanmin(standardised)
        return float(self._compute_improvement(with_noise=False).max() / value_range)

    def is_done(self, belief: Belief) -> bool:
        """Whether the gain, unvisited patches and boundary error are all below their limits."""
        sample, taken = belief.space.sample, np.union1d(belief.measured, belief.unexplained)
        unvisited = belief.find_unsearched_patches(taken) & ~belief.unknown[sample]
        weights = self.coverage_weights[sample]
        unvisited_fraction = unvisited @ weights / max(weights.sum(), 1)
        misassigned_count = self.compute_misassignment(taken) @ ~belief.unknown
        return bool(
            unvisited_fraction < _MAX_UNVISITED_FRACTION
            and misassigned_count <= _MAX_MISASSIGNED_FRACTION * self._is_inside.sum()
            and self._relative_gain < _MIN_RELATIVE_GAIN
        )

    def find_best(self, phase_map: PhaseMap) -> Best | None:
        """Return the best sites, or None if no site within the constraint has a value."""
        if not len(indices := self._measured_inside_indices):
            return None
        property_map = self.property_map
        best_measured_site = int(indices[(self.sign * property_map.measured[indices]).argmax()])
        measured_fields = (
            self.name,
            self.sign > 0,
            best_measured_site,
            float(property_map.measured[best_measured_site]),
        )
        if not self.has_begun:
            return Best(*measured_fields, phase_map.uncertainty)
        site = int(np.where(self._is_inside, self.sign * property_map.mean, -np.inf).argmax())
        value_range = np.nanmax(property_map.measured) - np.nanmin(property_map.measured)
        return Best(
            *measured_fields,
            phase_map.uncertainty,
            site,
            float(property_map.mean[site]),
            float(property_map.low[site]),
            float(property_map.high[site]),
            int(phase_map.labels[site]) if phase_map.regions else None,
            float(self._relative_gain * value_range),
        )


def score_expected_improvement(choice: Choice, search: PropertySearch | None) -> Floats:
    """Score each site by expected improvement, plus an exploration bonus for unvisited patches.

    Until the property has values within the constraint, the score is the phase map's entropy.
    The score is reduced near sites with pending values, which spreads out a batch.
    A constrained search also scores the uncertain boundary, and approaches its targets in steps.
    """
    if search is None or not search.has_begun:
        return entropy.score_sites(choice)
    measured_indices = np.flatnonzero(np.isfinite(search.property_map.measured))
    if len(np.union1d(measured_indices, choice.taken)) < INITIAL_SITE_COUNT:
        return space_filling.score_sites(choice)
    belief, space = choice.get_belief(), choice.space
    scores = search.expected_improvement
    taken_without_value = np.setdiff1d(choice.taken, [*measured_indices, *choice.pending])
    pending_without_value = np.setdiff1d(choice.pending, measured_indices, assume_unique=True)
    if len(pending_indices := np.concatenate([taken_without_value, pending_without_value])):
        scores = scores * choice.coverage.compute_variance_ratios(
            space, measured_indices, pending_indices
        )
    unvisited = space.compute_search_value(belief.find_unsearched_patches(choice.taken))
    scores = scores + _NEW_REGION_GAIN * unvisited * search.coverage_weights
    if search.find_neighbours is not None:
        scores = scores + _BOUNDARY_GAIN * search.compute_misassignment(choice.taken)
        scores = redirect_scores(
            np.where(belief.unknown, 0, scores),
            choice,
            search.inside_probabilities,
            search.find_neighbours,
        )
        # Once every other term is 0, take the site that is most probably inside.
        scores = scores + _TIE_BREAK_WEIGHT * search.inside_probabilities
    return np.where(belief.unknown, 0, scores)
