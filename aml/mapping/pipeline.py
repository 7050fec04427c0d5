"""The one path from scans to a phase map, for a campaign and for a fully measured library.

A `ScanSet` compares the scans with a kernel, a `MappingMethod` turns the comparisons into
probabilities at every site, and `compute_phase_map` assembles the map.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from aml.core.arrays import Bools, Floats, Ints
from aml.core.library import Sites
from aml.core.phase_map import PhaseMap, create_blank_map
from aml.diffraction.signal_extraction import Signal
from aml.diffraction.similarity import ScanMatch
from aml.mapping.clustering import Clusters, form_clusters
from aml.mapping.fractions import Fractions
from aml.mapping.sampling import find_nearest_clustered_scans
from aml.mapping.scans import Scans
from aml.mapping.space import Space
from aml.mapping.uncertainty import Belief
from aml.store.facts import PriorState


class ScanSet(Protocol):
    """The good scans, with a row for each measured site, and the kernel that compares them."""

    space: Space

    def select_sample(self) -> Ints:
        """Return the rows to cluster: all of them, unless that would take too long."""

    def compare_rows(self, rows: Ints) -> tuple[Floats, Scans]:
        """Return the Gram matrix of `rows`, corrected for a back end's noise, and their scans."""

    def compare_with_sample(self, rows: Ints, sample: Scans) -> Iterator[tuple[Ints, Floats]]:
        """Yield blocks of `rows`, each with its similarities to the `sample`."""

    def match_peaks(self, row: int, signals: list[Signal]) -> list[ScanMatch]:
        """Compare the peaks of the scan in `row` with each of `signals`."""

    def compute_exact_gram(self, x: Floats, y: Floats | None = None) -> Floats:
        """Evaluate the kernel locally and without noise."""


@dataclass(frozen=True, eq=False, kw_only=True)
class MapInput:
    """What is known of the sites. `measured` have a good scan, and `failed` gave none."""

    sites: Sites
    space: Space
    measured: Ints
    failed: Ints
    allowed: Ints  # the sites that are not excluded
    phase_count: int | None
    threshold: float
    seed: int = 0
    prior: PriorState | None = None
    corrections: Mapping[int, int] = field(default_factory=dict)  # the user's region, by site
    previous_labels: Ints | None = None  # of the last map, whose region numbers are kept
    fit_fractions: Callable[[], Fractions | None] = lambda: None  # of crystal phases

    @cached_property
    def is_measured(self) -> Bools:
        return np.isin(np.arange(len(self.sites)), self.measured)

    @cached_property
    def is_allowed(self) -> Bools:
        return np.isin(np.arange(len(self.sites)), self.allowed)

    @cached_property
    def unknown(self) -> Bools:
        """The allowed sites in a part of the library where every scan has failed."""
        return self.space.find_unknown_sites(self.measured, self.failed) & self.is_allowed

    @cached_property
    def remaining(self) -> Ints:
        """The allowed sites that have not been tried."""
        return np.setdiff1d(self.allowed, [*self.measured, *self.failed])

    @property
    def reserved_numbers(self) -> set[int]:
        """Region numbers that the user's corrections hold, and that a new cluster must not take."""
        return set() if self.phase_count else set(self.corrections.values())

    def expand_probabilities(self, probabilities: Floats | float, numbers: Ints) -> Floats:
        """Put column k in column `numbers[k]`, and make each corrected site certain."""
        column_count = max(int(numbers.max()) + 1, self.phase_count or 0)
        expanded = np.zeros((len(self.sites), column_count))
        expanded[:, numbers] = probabilities
        for site, region in self.corrections.items():
            expanded[site] = np.arange(column_count) == region
        return expanded

    def create_belief(self, probabilities: Floats, misplaced: float) -> Belief:
        """Return a belief with no spatial model of its error, so that every site is in doubt."""
        ones = np.ones(len(self.sites))
        return Belief(
            space=self.space,
            measured=self.measured,
            unexplained=self.failed,
            probabilities=probabilities,
            deviation=ones,
            regroup_probability=ones,
            misplaced=misplaced,
            regrouped=1.0,
            threshold=self.threshold,
            unknown=self.unknown,
        )


class Estimate(NamedTuple):
    belief: Belief
    uncertainty: float
    is_converged: bool  # over the sites that are not unknown


class MappingMethod(ABC):
    """How compared scans become probabilities, and what that implies for a run."""

    title = ""  # follows the kernel's name in titles
    min_phase_count = 1
    # True if sites are chosen by the entropy of the probabilities alone, and a run stops when the
    # method's own uncertainty is low. It then takes no prior, objective or stage speed.
    is_plain_classifier = False

    @abstractmethod
    def estimate(self, inputs: MapInput, scans: ScanSet) -> Estimate:
        """Called only if at least one site is measured."""

    def estimate_memory_bytes(self, phase_count: int, measured_count: int) -> int:
        """Return the memory that it needs beyond that of the default method."""
        return 0

    def describe_limits(self, phase_count: int | None) -> str | None:
        """Return what a user must know to read its maps, if anything."""
        return None


def compute_phase_map(
    inputs: MapInput, scans: ScanSet, method: MappingMethod
) -> tuple[PhaseMap, Belief]:
    unknown = inputs.unknown
    if not len(inputs.measured):
        blank = replace(create_blank_map(len(inputs.sites), inputs.phase_count), unknown=unknown)
        return blank, replace(inputs.create_belief(blank.probabilities, 1.0), threshold=0.0)
    belief, uncertainty, is_converged = method.estimate(inputs, scans)
    phase_map = PhaseMap(
        belief.probabilities.argmax(axis=1),
        belief.probabilities,
        inputs.is_measured,
        uncertainty,
        is_converged and not unknown.any(),
        unknown,
    )
    return phase_map, belief


def cluster_scans(inputs: MapInput, scans: ScanSet) -> Clusters:
    """Cluster a sample of the scans, and give each other scan the row of its nearest in it.

    Only a sampled scan can be unexplained, since a campaign's sample includes the outliers.
    """
    rows, count = scans.select_sample(), len(inputs.measured)
    gram, sample = scans.compare_rows(rows)
    clusters = form_clusters(
        gram, sample, scans.space, inputs.phase_count, scans.compute_exact_gram
    )
    nearest, unexplained = np.zeros(count, dtype=np.int64), np.zeros(count, dtype=bool)
    nearest[rows], unexplained[rows] = np.arange(len(rows)), clusters.unexplained

    def find_nearest(block: Ints, similarities: Floats) -> Ints:
        return find_nearest_clustered_scans(
            similarities,
            scans.space.points[inputs.measured[block]],
            sample,
            clusters.distances.argmin(axis=1),
            lambda index, sample_rows: scans.match_peaks(
                block[index], [sample.signals[row] for row in sample_rows]
            ),
        )

    if len(others := np.setdiff1d(np.arange(count), rows)):
        for block, similarities in scans.compare_with_sample(others, sample):
            nearest[block] = find_nearest(block, similarities)
    return Clusters(clusters.distances[nearest], unexplained, clusters.unsettled[nearest])
