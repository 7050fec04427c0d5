import numpy as np
import pytest

import aml
from aml.core.errors import TooLargeError
from aml.quantum.states import CachingExactBackend, compute_exact_fidelities, prepare_states


@pytest.mark.slow
def test_threaded_and_partial_tile_entries_match_full_gram(rng):
    angles = rng.uniform(0, 0.3, (171, 150))
    full_gram = aml.fidelity_matrix(angles)
    np.testing.assert_allclose(
        aml.fidelity_matrix(angles[150:], angles[:37]), full_gram[150:, :37], atol=1e-12
    )
    circuit = aml.make_feature_map(inputs=150)
    paired = prepare_states(circuit, angles).compute_paired_fidelities(
        prepare_states(circuit, angles[::-1])
    )
    np.testing.assert_allclose(paired, np.diag(full_gram[::-1]), atol=1e-12)


@pytest.mark.parametrize("options", [{"feature_map": "zz"}, {"feature_map": "hea", "reps": 14}])
def test_oversized_states_raise_error_with_memory_estimate(options):
    with pytest.raises(TooLargeError, match=r"would need .* GB"):
        aml.fidelity_matrix(np.ones((3, 40)), **options)


@pytest.mark.parametrize("name", ["peters", "zz"])
def test_cached_states_match_rebuilt_states_as_rows_change(name, rng):
    circuit, backend = aml.make_feature_map(name, inputs=6), CachingExactBackend()
    rows = rng.uniform(0, 1, (7, 6))
    for x_indices, y_indices in (([0], [1, 2]), ([3], [2, 0, 1]), ([4, 3], [5, 3]), ([6, 0], None)):
        x, y = rows[x_indices], y_indices and rows[y_indices]
        expected = compute_exact_fidelities(circuit, x, y)
        np.testing.assert_allclose(backend.compute_fidelities(circuit, x, y), expected, atol=1e-12)
