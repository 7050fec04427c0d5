"""Kernel ridge regression with a centred target."""

import numpy as np
from numpy.typing import ArrayLike

from aml.core.arrays import Floats, Ints, check_positive, to_finite_array
from aml.core.errors import InputError
from aml.studies.complexity import validate_gram

# For a kernel with a unit diagonal, these range from interpolation to predicting the mean.
CANDIDATE_RIDGES = np.logspace(-8, 2, 41)
FOLD_COUNT = 5  # a fit on 80% of the rows scores about as well as one on all of them


def compute_ridge_path(
    training_gram: Floats, cross_gram: Floats, targets: Floats, ridges: Floats
) -> Floats:
    """Return ȳ + cross_gram·(K + λI)⁻¹(y − ȳ) for each λ, with shape ridges×test rows×columns.

    All `ridges` share one eigendecomposition; scikit-learn's KernelRidge solves once for each.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(training_gram)
    mean = targets.mean(axis=0)
    weights = (
        eigenvectors.T @ (targets - mean) / (eigenvalues.clip(0) + ridges[:, None])[:, :, None]
    )
    return mean + cross_gram @ eigenvectors @ weights


def kernel_ridge(training: ArrayLike, cross: ArrayLike, y: ArrayLike, ridge: float) -> Floats:
    """Return ȳ + cross·(K + λI)⁻¹(y − ȳ). K is `training`, and `cross` is test×training rows."""
    gram = validate_gram(training)
    cross_gram = to_finite_array(cross, "test matrix", 2)
    target = to_finite_array(y, "target", 1)
    if not len(gram) == cross_gram.shape[1] == len(target):
        raise InputError(
            f"training has {len(gram)} rows, cross has {cross_gram.shape[1]} columns and y has"
            f" {len(target)} values; the three must be equal."
        )
    ridges = np.array([check_positive(ridge, "ridge")])
    return compute_ridge_path(gram, cross_gram, target[:, None], ridges).ravel()


def predict_rows(gram: Floats, targets: Floats, train: Ints, test: Ints, ridges: Floats) -> Floats:
    return compute_ridge_path(
        gram[np.ix_(train, train)], gram[np.ix_(test, train)], targets[train], ridges
    )


def select_gram_and_ridge(grams: list[Floats], targets: Floats, train: Ints) -> tuple[int, float]:
    """Return the index in `grams` and the ridge of least error on interleaved folds of `train`."""
    errors = np.zeros((len(grams), len(CANDIDATE_RIDGES)))
    for fold in range(FOLD_COUNT):
        validation_indices, fit_indices = (
            train[fold::FOLD_COUNT],
            np.delete(train, slice(fold, None, FOLD_COUNT)),
        )
        for index, gram in enumerate(grams):
            residuals = (
                predict_rows(gram, targets, fit_indices, validation_indices, CANDIDATE_RIDGES)
                - targets[validation_indices]
            )
            errors[index] += (residuals**2).sum(axis=(1, 2))
    gram_index, ridge_index = np.unravel_index(errors.argmin(), errors.shape)
    return int(gram_index), float(CANDIDATE_RIDGES[ridge_index])
