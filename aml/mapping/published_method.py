"""The loop of Adams et al. (arXiv:2306.10406): spectral clusters, a VGP, and plain entropy."""

import warnings

import numpy as np

from aml.core.arrays import Floats, Ints, scale_to_unit_range
from aml.core.library import Sites
from aml.mapping.clustering import form_clusters
from aml.mapping.pipeline import Estimate, MapInput, MappingMethod, ScanSet
from aml.mapping.region_numbering import match_region_numbers
from aml.mapping.uncertainty import INITIAL_SPREAD_COUNT

# As published.
LENGTH_SCALE = 0.2  # of the Matérn 3/2 kernel, where pure elements are 1 apart
_MIXTURE_STARTS = 10

_VGP_ENTRY_BYTES = 200  # per class and pair of scans: L-BFGS keeps about 40 triangular matrices


def compute_spectral_clusters(gram: Floats, count: int, seed: int) -> Ints:
    """A Gaussian mixture in the spectral embedding of the affinity exp(−d²/2), with d = 1 − k.

    The clusters are numbered from 0 without gaps. Equal patterns can leave fewer than `count`.
    """
    from sklearn.manifold import SpectralEmbedding
    from sklearn.mixture import GaussianMixture

    if count == 1 or len(gram) <= count:
        return np.arange(len(gram)) % count
    random_state = seed % 2**32  # scikit-learn takes no more
    embedding = SpectralEmbedding(
        min(count, len(gram) - 2), affinity="precomputed", random_state=random_state
    )
    mixture = GaussianMixture(
        count, covariance_type="diag", n_init=_MIXTURE_STARTS, random_state=random_state
    )
    with warnings.catch_warnings(action="ignore"):  # of few points, and of equal ones
        assignments = mixture.fit_predict(embedding.fit_transform(np.exp(-((1 - gram) ** 2) / 2)))
    return np.unique(assignments, return_inverse=True)[1]


def compute_plane_coordinates(sites: Sites) -> Floats:
    """Compositions with the pure elements 1 apart. Other columns each run from 0 to 1."""
    values = sites.compositions
    if sites.is_mixture:
        return values / values.sum(axis=1, keepdims=True) / np.sqrt(2)
    return scale_to_unit_range(values, 0)


class PublishedMethod(MappingMethod):
    """Its uncertainty is the fraction of the sites that the classifier expects to have wrong.

    That assumes that the clusters are right, so the map never converges while a site remains.
    """

    title = "published loop"
    min_phase_count = 2
    is_plain_classifier = True

    def estimate(self, inputs: MapInput, scans: ScanSet) -> Estimate:
        from aml.gp.vgp import get_matern_classifier

        measured, phase_count = inputs.measured, inputs.phase_count
        gram, sample = scans.compare_rows(np.arange(len(measured)))
        if phase_count is None:  # the published loop cannot count them
            clusters = form_clusters(gram, sample, inputs.space, None, scans.compute_exact_gram)
            phase_count = clusters.distances.shape[1]
        regions = _number_regions(inputs, compute_spectral_clusters(gram, phase_count, inputs.seed))
        numbers, classes = np.unique(regions, return_inverse=True)
        predicted: Floats | float = 1.0
        if len(numbers) > 1:
            plane, classifier = (
                compute_plane_coordinates(inputs.sites),
                get_matern_classifier(len(numbers), LENGTH_SCALE),
            )
            predicted = classifier.fit_predict(plane[measured], classes, plane)
        probabilities = inputs.expand_probabilities(predicted, numbers)
        inputs.fit_fractions()  # names the regions, though it does not enter the uncertainty

        error = np.where(inputs.unknown, 1, 1 - probabilities.max(axis=1))
        if len(numbers) == 1 or len(measured) < (inputs.phase_count or INITIAL_SPREAD_COUNT):
            error[~inputs.is_measured] = 1  # a classifier of too few classes is overconfident
        uncertainty = float(error[inputs.allowed].mean())
        belief = inputs.create_belief(probabilities, uncertainty)
        return Estimate(belief, uncertainty, not len(inputs.remaining))

    def estimate_memory_bytes(self, phase_count: int, measured_count: int) -> int:
        return _VGP_ENTRY_BYTES * phase_count * measured_count**2

    def describe_limits(self, phase_count: int | None) -> str:
        count_note = (
            f"It is told that there are {phase_count} phases, and finds as many, right or not."
            if phase_count
            else "As published it is told the number of phases. None is given, so the default "
            "method counts them at each step."
        )
        return (
            f"This is the published loop. {count_note} Its uncertainty is only its classifier's, "
            "so it never calls the map sure."
        )


def _number_regions(inputs: MapInput, clusters: Ints) -> Ints:
    """Return each scan's region: its cluster's number on the last map, or the user's correction."""
    previous = None if inputs.previous_labels is None else inputs.previous_labels[inputs.measured]
    count = int(clusters.max()) + 1
    regions = match_region_numbers(clusters, count, previous, inputs.reserved_numbers)[clusters]
    for site, region in inputs.corrections.items():
        regions[inputs.measured == site] = region
    return regions
