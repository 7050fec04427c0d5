import numpy as np
import pytest

import aml
from aml.core.errors import InputError


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": np.ones((2, 7))}, r"peters.* 6 inputs.* 12 .* 7"),
        ({"x": [[0, 1, 2, 3, 4, 5], [0, 1, np.nan, 3, 4, 5]]}, r"NaN.*index \[1, 2\]"),
        ({"x": np.ones(6)}, r"shape is \(6,\)"),
        ({"x": []}, "is empty"),
        ({"x": [["a"] * 6]}, "only numbers"),
        ({"y": np.ones((2, 12))}, "takes 6 inputs, not 12"),
        ({"backend": "magic"}, "Unknown back end 'magic'"),
        ({"feature_map": "magic"}, "Unknown feature map 'magic'"),
        ({"shots": 0}, "shots must be .* at least 1, not 0"),
        ({"bandwidth": -1}, "bandwidth must be .* not -1"),
    ],
)
def test_invalid_argument_raises_an_error_that_names_the_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        aml.fidelity_matrix(**{"x": np.ones((2, 6))} | arguments)


def test_aria_entries_are_shot_frequencies_and_exact_entries_ignore_shots(rng):
    x = rng.uniform(0, 1, (5, 6))
    hit_counts = 7 * aml.fidelity_matrix(x, backend="aria", shots=7)
    np.testing.assert_allclose(hit_counts, hit_counts.round())
    assert 0 < hit_counts.min() < 7
    np.testing.assert_array_equal(aml.fidelity_matrix(x, shots=7), aml.fidelity_matrix(x))
