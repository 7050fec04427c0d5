import numpy as np
import pytest
from helpers import make_course_data
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel
from sklearn.svm import SVC

import aml

X, Y = make_course_data()
ZZ_FEATURE_MAP = aml.make_feature_map("zz", inputs=4, bandwidth=0.1)
KERNELS = [
    aml.Cosine(),
    aml.RBF(2.0),
    aml.FidelityKernel(ZZ_FEATURE_MAP),
    aml.ProjectedKernel(ZZ_FEATURE_MAP),
]


@pytest.mark.parametrize("kernel", KERNELS)
def test_gram_matrix_is_symmetric_semidefinite_with_unit_diagonal(kernel):
    gram = kernel(X)
    np.testing.assert_allclose(np.diag(gram), 1)
    np.testing.assert_allclose(kernel(X[:7], X[7:]), gram[7:, :7].T, atol=1e-12)
    assert np.linalg.eigvalsh(gram)[0] > -1e-10


def test_classical_kernels_match_scikit_learn():
    np.testing.assert_allclose(aml.Cosine()(X), cosine_similarity(X))
    np.testing.assert_allclose(aml.RBF(2.0)(X), rbf_kernel(X, gamma=2.0))


@pytest.mark.parametrize("kernel", KERNELS)
def test_callable_kernel_matches_precomputed_in_scikit_learn(kernel):
    gram = kernel(X[:16])
    for model, y in ((SVC, Y[:12] > 0), (KernelRidge, Y[:12])):
        expected = model(kernel="precomputed").fit(gram[:12, :12], y).predict(gram[12:, :12])
        np.testing.assert_allclose(model(kernel=kernel).fit(X[:12], y).predict(X[12:16]), expected)


@pytest.mark.slow
def test_trained_gpflow_kernel_matches_closed_form_posterior():
    from aml.gp.runtime import gpflow

    model = gpflow.models.GPR((X[:40], Y[:40, None]), aml.GPflowKernel(KERNELS[2]))
    gpflow.optimizers.Scipy().minimize(model.training_loss, model.trainable_variables)
    gram = float(model.kernel.variance.numpy()) * KERNELS[2](X)
    noise = model.likelihood.variance.numpy()
    weights = np.linalg.solve(gram[:40, :40] + noise * np.eye(40), gram[:40, 40:])
    mean, variance = model.predict_f(X[40:])
    assert noise < 0.5
    np.testing.assert_allclose(mean[:, 0], Y[:40] @ weights, atol=1e-8)
    np.testing.assert_allclose(
        variance[:, 0], np.diag(gram[40:, 40:] - gram[40:, :40] @ weights), atol=1e-8
    )
