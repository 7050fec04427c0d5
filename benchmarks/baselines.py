"""Baselines: plain GPflow for speed, and farthest-point sampling with k-means for quality."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from aml.core.arrays import normalize_rows
from aml.mapping.published_method import (
    LENGTH_SCALE,
    compute_plane_coordinates,
    compute_spectral_clusters,
)


def run_gpflow_step(library, measured_sites, phase_count, seed):
    """Run one step of the published loop with a new GPflow model; return class probabilities."""
    from aml.gp.runtime import gpflow

    coordinates, unit_patterns = (
        compute_plane_coordinates(library.sites),
        normalize_rows(library.patterns[measured_sites]),
    )
    clusters = compute_spectral_clusters(unit_patterns @ unit_patterns.T, phase_count, seed)
    link = gpflow.likelihoods.RobustMax(phase_count)
    model = gpflow.models.VGP(
        (coordinates[measured_sites], clusters[:, None].astype(float)),
        gpflow.kernels.Matern32(lengthscales=LENGTH_SCALE),
        gpflow.likelihoods.MultiClass(phase_count, invlink=link),
        num_latent_gps=phase_count,
    )
    gpflow.set_trainable(model.kernel, False)
    gpflow.set_trainable(link.epsilon, True)
    gpflow.optimizers.Scipy().minimize(model.training_loss, model.trainable_variables)
    return model.predict_y(coordinates)[0].numpy()


def map_with_farthest_points(library, phase_count, seed, budget):
    """Label every site by farthest-point sampling, k-means and nearest-neighbour extrapolation."""
    points = library.compositions
    measured_sites = [int(np.random.default_rng(seed).integers(len(points)))]
    while len(measured_sites) < budget:
        measured_sites.append(int(cdist(points, points[measured_sites]).min(axis=1).argmax()))
    clusters = KMeans(phase_count, n_init=10, random_state=seed).fit_predict(
        normalize_rows(library.patterns[measured_sites])
    )
    return clusters[cdist(points, points[measured_sites]).argmin(axis=1)]


def predict_with_gpflow_vgp(gram, subset, labels):
    """Predict every pattern's class with a newly compiled GPflow VGP trained on `subset`."""
    from aml.gp.runtime import gpflow, tf

    class PrecomputedKernel(gpflow.kernels.Kernel):
        def K(self, X, X2=None):
            rows, columns = (tf.cast(x[:, 0], tf.int32) for x in (X, X if X2 is None else X2))
            return tf.gather(tf.gather(gram, rows), columns, axis=1)

        def K_diag(self, X):
            return tf.gather(np.diag(gram), tf.cast(X[:, 0], tf.int32))

    class_count = int(labels.max()) + 1
    likelihood = (
        gpflow.likelihoods.Bernoulli()
        if class_count == 2
        else gpflow.likelihoods.MultiClass(class_count)
    )
    data = subset[:, None].astype(float), labels[subset, None].astype(float)
    model = gpflow.models.VGP(
        data, PrecomputedKernel(), likelihood, num_latent_gps=1 if class_count == 2 else class_count
    )
    gpflow.optimizers.Scipy().minimize(model.training_loss, model.trainable_variables)
    probabilities = model.predict_y(np.arange(len(gram), dtype=float)[:, None])[0].numpy()
    return (
        (probabilities[:, 0] > 0.5).astype(int)
        if class_count == 2
        else probabilities.argmax(axis=1)
    )
