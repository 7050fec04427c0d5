import numpy as np
import pytest
from reference_vgp import fit_vgp, predict_probabilities

import aml


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 4])
def test_batched_solver_matches_gpflow_elbo_and_probabilities(classes, rng):
    from aml.gp.batched_classifier import fit_classifiers, predict_class_probabilities
    from aml.gp.runtime import gpflow

    labels = np.arange(40) % classes
    x = np.eye(classes)[labels] + 0.4 * rng.normal(size=(40, classes))
    kernel = aml.FidelityKernel(aml.make_feature_map("product", qubits=classes, bandwidth=1))
    x = np.resize(x.T, (kernel.feature_map.inputs, 40)).T
    gram, training = kernel(x), slice(12)
    fits = fit_classifiers(gram[None, training, training], labels[None, training], classes)
    actual = predict_class_probabilities(fits, gram[None, :, training], np.ones((1, 40)))[0]

    likelihoods = gpflow.likelihoods
    likelihood, latent_count = (
        (likelihoods.Bernoulli(), 1) if classes == 2 else (likelihoods.MultiClass(4), 4)
    )
    model = fit_vgp(
        x[training], labels[training], aml.GPflowKernel(kernel), likelihood, latent_count
    )
    assert fits.elbo[0] == pytest.approx(float(model.elbo()), abs=0.01)
    np.testing.assert_allclose(actual, predict_probabilities(model, x), atol=0.01)
    assert np.ptp(actual) > 0.4
