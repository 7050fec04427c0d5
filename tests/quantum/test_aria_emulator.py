import numpy as np
import pytest

import aml
from aml.quantum import aria_emulator
from aml.studies import paper_setup


def test_expected_fidelities_match_ionq_record(paper_angles):
    """In-sample: the emulator's one multiplier was fitted to this record."""
    expected = aria_emulator.compute_expected_fidelities(aml.make_feature_map(), paper_angles)
    residuals = (expected - paper_setup.load_ionq_record())[np.triu_indices(20, 1)]
    assert np.sqrt(np.mean(residuals**2)) < 0.008


def test_success_probability_decreases_with_circuit_size():
    probabilities = [
        aria_emulator.compute_success_probability(aml.make_feature_map(qubits=qubits, reps=reps))
        for qubits, reps in [(5, 1), (25, 1), (25, 2)]
    ]
    assert 1 > probabilities[0] > probabilities[1] > probabilities[2] > 0


@pytest.mark.slow
def test_shots_are_binomial_and_seeded_by_pair(rng):
    angles = rng.uniform(0, 0.2, (120, 150))
    noisy = aml.fidelity_matrix(angles, backend="aria", seed=3)
    np.testing.assert_array_equal(
        aml.fidelity_matrix(angles[[90, 4]], backend="aria", seed=3)[0, 1], noisy[4, 90]
    )
    perturbed_angles = np.nextafter(angles[:10], 1)
    np.testing.assert_array_equal(
        aml.fidelity_matrix(perturbed_angles, backend="aria", seed=3), noisy[:10, :10]
    )
    assert (noisy != aml.fidelity_matrix(angles, backend="aria", seed=4)).mean() > 0.9
    mean = aria_emulator.compute_expected_fidelities(aml.make_feature_map(), angles)
    z_scores = ((noisy - mean) / np.sqrt(mean * (1 - mean) / 1024))[np.triu_indices(120, 1)]
    assert abs(z_scores.mean()) < 0.05
    assert abs(z_scores.std() - 1) < 0.04
