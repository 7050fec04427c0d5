"""Methods for a fully measured library, which needs no extrapolation."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax

from aml.core.arrays import Bools, Floats
from aml.mapping.extrapolation import DISTANCE_TEMPERATURE
from aml.mapping.pipeline import Estimate, MapInput, MappingMethod, ScanSet, cluster_scans


class ClusteringMethod(MappingMethod):
    """Each scan's probabilities come from its distances to the clusters."""

    def estimate(self, inputs: MapInput, scans: ScanSet) -> Estimate:
        distances = cluster_scans(inputs, scans).distances
        probabilities = _fill_unmeasured(inputs, softmax(-distances / DISTANCE_TEMPERATURE, axis=1))
        uncertainty = _compute_mean_error(inputs, probabilities, inputs.unknown)
        return Estimate(inputs.create_belief(probabilities, uncertainty), uncertainty, True)


@dataclass(frozen=True, eq=False)
class ClassificationMethod(MappingMethod):
    """Each scan's `probabilities` are given. `is_unlike` marks the sites that match no example."""

    probabilities: Floats
    is_unlike: Bools

    def estimate(self, inputs: MapInput, scans: ScanSet) -> Estimate:
        probabilities = _fill_unmeasured(inputs, self.probabilities)
        uncertainty = _compute_mean_error(inputs, probabilities, inputs.unknown | self.is_unlike)
        is_converged = not self.is_unlike.any() and uncertainty < inputs.threshold
        return Estimate(inputs.create_belief(probabilities, uncertainty), uncertainty, is_converged)


def _fill_unmeasured(inputs: MapInput, scan_probabilities: Floats) -> Floats:
    """Give a site with no good scan the mean of its nearest scan's row and a uniform one."""
    points, measured, is_missing = inputs.space.points, inputs.measured, ~inputs.is_measured
    nearest = KDTree(points[measured]).query(points)[1]
    nearest[measured] = np.arange(len(measured))
    probabilities = scan_probabilities[nearest]
    probabilities[is_missing] = (probabilities[is_missing] + 1 / probabilities.shape[1]) / 2
    return probabilities


def _compute_mean_error(inputs: MapInput, probabilities: Floats, is_unassigned: Bools) -> float:
    return float(np.where(is_unassigned, 1, 1 - probabilities.max(axis=1))[inputs.allowed].mean())
