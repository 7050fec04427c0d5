"""Correct a fidelity matrix for the depolarising noise of a quantum device."""

import numpy as np

from aml.core.arrays import Floats

_MIN_SHRINKAGE = 1e-3  # about 1 shot in 1,024; below it, measured entries are only noise


def estimate_shrinkage(measured: Floats, exact: Floats, qubits: int) -> float:
    """Return the least-squares f in measured = f·exact + (1 − f)/2ⁿ, ignoring NaN entries."""
    # Identical rows are never submitted to a device.
    is_measured = ~np.isnan(measured) & (exact < 1 - 1e-9)
    exact_signal, measured_signal = (
        exact[is_measured] - 0.5**qubits,
        measured[is_measured] - 0.5**qubits,
    )
    if not exact_signal.any():
        return 1.0
    return float(
        np.clip(exact_signal @ measured_signal / (exact_signal @ exact_signal), _MIN_SHRINKAGE, 1.0)
    )


def correct_shrinkage(measured: Floats, shrinkage: float, qubits: int) -> Floats:
    """Invert the noise model of `estimate_shrinkage`, capping the entries at 1."""
    return np.minimum((measured - (1 - shrinkage) * 0.5**qubits) / shrinkage, 1.0)


def project_to_semidefinite(gram: Floats) -> Floats:
    """Return the nearest positive semidefinite matrix, by zeroing negative eigenvalues."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    return (eigenvectors * eigenvalues.clip(0)) @ eigenvectors.T
