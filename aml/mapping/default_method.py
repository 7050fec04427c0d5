"""A campaign's default method: cluster the scans, and extrapolate with GP regression."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from aml.core.arrays import Floats, Ints
from aml.mapping.clustering import DECISIVE_MARGIN
from aml.mapping.extrapolation import extrapolate_regions
from aml.mapping.pipeline import Estimate, MapInput, MappingMethod, ScanSet, cluster_scans
from aml.mapping.region_numbering import match_region_numbers


class DefaultMethod(MappingMethod):
    def estimate(self, inputs: MapInput, scans: ScanSet) -> Estimate:
        space, measured, remaining = inputs.space, inputs.measured, inputs.remaining
        distances, unexplained, unsettled = cluster_scans(inputs, scans)
        prior = space.build_prior_views(inputs.prior)
        fit = extrapolate_regions(distances, measured, space, prior)
        labels, region_count = fit.probabilities.argmax(axis=1), fit.probabilities.shape[1]
        numbers = match_region_numbers(
            labels, region_count, inputs.previous_labels, inputs.reserved_numbers
        )
        if inputs.corrections:
            distances, numbers = _apply_corrections(
                distances, numbers, measured, inputs.corrections
            )
            fit = extrapolate_regions(distances, measured, space, prior)

        allowed_count, measurable = len(inputs.allowed), remaining[~inputs.unknown[remaining]]
        unsettled = unsettled[KDTree(space.points[measured]).query(space.points)[1]]
        unsettled[~inputs.is_allowed] = 0
        misplaced = float(fit.reassignment[measurable].sum() / allowed_count)
        misplaced = max(misplaced, min(fit.unresolved, len(remaining) / allowed_count / 2))
        belief = replace(
            inputs.create_belief(
                inputs.expand_probabilities(fit.probabilities, numbers), misplaced
            ),
            unexplained=np.union1d(measured[unexplained], inputs.failed),
            deviation=fit.deviation,
            regroup_probability=unsettled,
            regrouped=float(unsettled.sum() / allowed_count) if len(remaining) else 0.0,
        )
        if fractions := inputs.fit_fractions():
            misnamed = float(fractions.error_probability[measurable].sum() / allowed_count)
            belief = replace(belief, presence=fractions.presence, misnamed=misnamed)
        uncertainty = belief.compute_uncertainty(np.union1d(measured, inputs.failed))
        return Estimate(
            belief,
            min(1.0, uncertainty + inputs.unknown.sum() / allowed_count),
            not len(remaining) or uncertainty < inputs.threshold,
        )


def _apply_corrections(
    distances: Floats, numbers: Ints, measured: Ints, corrections: Mapping[int, int]
) -> tuple[Floats, Ints]:
    """Give each corrected site a decisive margin for its region, so that its neighbours follow."""
    added = np.setdiff1d(list(corrections.values()), numbers)
    far = distances.min(axis=1, keepdims=True) + DECISIVE_MARGIN
    distances = np.hstack([distances, far.repeat(len(added), 1)])
    numbers = np.append(numbers, added)
    for site, region in corrections.items():
        row = distances[measured == site][0]
        separated = np.maximum(row, row.min() + DECISIVE_MARGIN)
        distances[measured == site] = np.where(numbers == region, row.min(), separated)
    return distances, numbers
