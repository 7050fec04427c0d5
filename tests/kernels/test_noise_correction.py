import numpy as np
import pytest

import aml
from aml.kernels.noise_correction import (
    correct_shrinkage,
    estimate_shrinkage,
    project_to_semidefinite,
)


def test_shrinkage_correction_and_projection_recover_exact_gram(rng):
    angles = rng.uniform(0, 0.2, (40, 150))
    exact = aml.fidelity_matrix(angles)
    noisy = aml.fidelity_matrix(angles, backend="aria")
    shrinkage = estimate_shrinkage(noisy, exact, 25)
    assert shrinkage == pytest.approx(0.344, abs=0.004)
    corrected = correct_shrinkage(noisy, shrinkage, 25)
    assert np.abs(corrected - exact).mean() < 0.04
    assert (
        np.linalg.eigvalsh(corrected)[0]
        < 0
        < np.linalg.eigvalsh(project_to_semidefinite(corrected))[0] + 1e-12
    )
