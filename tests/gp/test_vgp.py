import numpy as np
import pytest
from gp_trace_counter import record_traces
from reference_vgp import fit_vgp, predict_probabilities

import aml

pytestmark = pytest.mark.slow


def test_reused_model_matches_new_vgp_and_is_traced_once(rng, monkeypatch):
    from aml.gp.runtime import gpflow
    from aml.gp.vgp import get_matern_classifier

    x = rng.random((60, 2))
    labels = np.digitize(x[:, 0], [0.3, 0.7])
    x[1], labels[1] = x[0], (labels[0] + 1) % 3  # one wrong label, so that ε has an optimum
    traces, trace_counts = record_traces(monkeypatch.setattr), []
    get_matern_classifier.cache_clear()  # another test may have traced this model
    for size in (9, 25, 14):
        actual = get_matern_classifier(3, 0.2).fit_predict(x[:size], labels[:size], x)
        trace_counts.append(len(traces))
    assert 0 < trace_counts[0] == trace_counts[-1]  # each further graph would leak memory
    link = gpflow.likelihoods.RobustMax(3)
    gpflow.set_trainable(link.epsilon, True)
    kernel = gpflow.kernels.Matern32(lengthscales=0.2)
    model = fit_vgp(x[:14], labels[:14], kernel, gpflow.likelihoods.MultiClass(3, link), 3)
    np.testing.assert_allclose(actual, predict_probabilities(model, x), atol=0.01)


def test_precomputed_gram_matches_gpflow_kernel(rng):
    from aml.gp.runtime import gpflow
    from aml.gp.vgp import classify_from_gram

    x, labels, kernel = rng.normal(size=(90, 2)), np.arange(9) % 3, aml.RBF()
    classify_from_gram(np.eye(3), np.ones((1, 3)), labels[:3])  # must not affect the next fit
    actual = classify_from_gram(kernel(x[:9]), kernel(x, x[:9]), labels)
    model = fit_vgp(x[:9], labels, gpflow.kernels.RBF(), gpflow.likelihoods.MultiClass(3), 3)
    np.testing.assert_allclose(actual, predict_probabilities(model, x), atol=0.01)
