import numpy as np
from helpers import make_course_data
from sklearn.kernel_ridge import KernelRidge

import aml

X, Y = make_course_data()


def test_kernel_ridge_matches_scikit_learn_on_centered_target():
    gram, mean = aml.RBF()(X), Y[:40].mean()
    expected = mean + KernelRidge(0.01, kernel="rbf", gamma=0.5).fit(X[:40], Y[:40] - mean).predict(
        X[40:]
    )
    np.testing.assert_allclose(
        aml.kernel_ridge(gram[:40, :40], gram[40:, :40], Y[:40], 0.01), expected
    )
