"""The uncertainty of a phase map, in the form that acquisition and stopping use."""

from dataclasses import dataclass

import numpy as np

from aml.core.arrays import Bools, Floats, Ints
from aml.mapping.space import Space

INITIAL_SPREAD_COUNT = 6  # sites that are spread over the library before the map guides the choice


@dataclass(frozen=True)
class Belief:
    """The latest map's probabilities and error estimates."""

    space: Space
    measured: Ints
    unexplained: Ints  # sites whose scan failed, or is not explained by the regions
    probabilities: Floats
    deviation: Floats
    regroup_probability: (
        Floats  # for each site, the probability that its region will be split off or merged away
    )
    misplaced: float  # the fraction of the sites that is expected to be across a boundary
    regrouped: float  # the fraction that is expected to be split off or merged away
    threshold: float
    unknown: Bools
    presence: Floats | None = None  # with candidates: each phase's probability at each site
    misnamed: float = 0.0  # and the fraction of the sites that is expected to be in another field

    def find_unsearched_patches(self, taken: Ints) -> Bools:
        return self.space.find_unsearched_patches(
            np.setdiff1d(taken, self.unexplained), self.unexplained
        )

    def compute_uncertainty(self, taken: Ints) -> float:
        """The largest expected error, or twice the probability of having missed a small region.

        It omits the unknown sites, since more scans cannot resolve those.
        """
        missed = 2 * float(
            (self.find_unsearched_patches(taken) & ~self.unknown[self.space.sample]).mean()
        )
        return min(1.0, max(self.misplaced, self.regrouped, self.misnamed, missed))
