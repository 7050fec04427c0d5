"""Huang et al.'s geometric difference and model complexity, and labels engineered from them."""

import numpy as np
from numpy.typing import ArrayLike

from aml.core.arrays import Floats, check_choice, to_finite_array
from aml.core.errors import InputError

_MAX_CONDITION_NUMBER = 1e8  # an inverse then retains half of a float's 16 digits
_SYMMETRY_TOLERANCE = 1e-6  # the rounding error of entries saved with six decimals


def validate_gram(values: ArrayLike, name: str = "kernel matrix") -> Floats:
    """Return `values` as an exactly symmetric matrix, or raise `InputError` with its `name`."""
    gram = to_finite_array(values, name, 2)
    if gram.shape[0] != gram.shape[1] or not np.allclose(gram, gram.T, atol=_SYMMETRY_TOLERANCE):
        raise InputError(f"The {name} must be square and symmetric; its shape is {gram.shape}.")
    return (gram + gram.T) / 2


def is_invertible(gram: Floats) -> bool:
    eigenvalues = np.linalg.eigvalsh(gram)
    return bool(eigenvalues[0] > eigenvalues[-1] / _MAX_CONDITION_NUMBER)


def _compute_matrix_power(values: ArrayLike, exponent: float, ridge: float) -> Floats:
    """Return (K + ridge·I)^exponent, by eigendecomposition."""
    gram = validate_gram(values)
    eigenvalues, eigenvectors = np.linalg.eigh(gram + ridge * np.eye(len(gram)))
    tolerance = eigenvalues[-1] / _MAX_CONDITION_NUMBER
    if eigenvalues[0] < -tolerance or (exponent < 0 and eigenvalues[0] <= tolerance):
        defect = "indefinite" if eigenvalues[0] < -tolerance else "singular"
        raise InputError(
            f"The kernel matrix is {defect} (its eigenvalues range from {eigenvalues[0]:.2g} to "
            f"{eigenvalues[-1]:.2g}). Set ridge above {abs(eigenvalues[0]) + tolerance:.2g}."
        )
    return (eigenvectors * eigenvalues.clip(0) ** exponent) @ eigenvectors.T


def model_complexity(
    gram: ArrayLike, labels: ArrayLike, *, ridge: float = 0.0, form: str = "one-vs-rest"
) -> float:
    """Return s = Σ over classes of yᵀK⁻¹y with y = ±1, which satisfies s_C ≤ g²·s_Q.

    `form="paper"` sums K⁻¹ with weight +1 for pairs in the same class and −1 for other pairs. With
    more than two classes, that sum can be negative and can violate the bound.
    """
    inverse, classes = _compute_matrix_power(gram, -1, ridge), np.asarray(labels)
    if classes.shape != (len(inverse),):
        raise InputError(f"labels has shape {classes.shape}, but gram has {len(inverse)} rows.")
    if check_choice(form, "form", ("one-vs-rest", "paper")) == "paper":
        return float((inverse * np.where(classes[:, None] == classes, 1, -1)).sum())
    signs = np.where(classes[:, None] == np.unique(classes), 1, -1)
    return float((signs * (inverse @ signs)).sum())


def _compute_leading_direction(
    classical: ArrayLike, quantum: ArrayLike, ridge: float
) -> tuple[float, Floats]:
    """Return g², the largest eigenvalue of √K_Q·K_C⁻¹·√K_Q, and √K_Q·v for its eigenvector v."""
    quantum_root, classical_inverse = (
        _compute_matrix_power(quantum, 0.5, ridge),
        _compute_matrix_power(classical, -1, ridge),
    )
    if quantum_root.shape != classical_inverse.shape:
        raise InputError(
            f"classical has {len(classical_inverse)} rows, but quantum has {len(quantum_root)}."
        )
    eigenvalues, eigenvectors = np.linalg.eigh(quantum_root @ classical_inverse @ quantum_root)
    return float(eigenvalues[-1]), quantum_root @ eigenvectors[:, -1]


def geometric_difference(classical: ArrayLike, quantum: ArrayLike, *, ridge: float = 0.0) -> float:
    """Return g = √‖√K_Q·K_C⁻¹·√K_Q‖ in the spectral norm, with `ridge` added to both diagonals.

    For any labels s_C ≤ g²·s_Q, so a small g rules out a quantum advantage in sample efficiency.
    """
    return float(np.sqrt(_compute_leading_direction(classical, quantum, ridge)[0]))


def engineered_labels(classical: ArrayLike, quantum: ArrayLike, *, ridge: float = 0.0) -> Floats:
    """Return y = √K_Q·v for the leading eigenvector v of √K_Q·K_C⁻¹·√K_Q, so that s_C = g²·s_Q.

    The signs of y are the binary labels. The sign of v is arbitrary, so y[0] is made positive.
    """
    labels = _compute_leading_direction(classical, quantum, ridge)[1]
    return labels if labels[0] > 0 else -labels
