"""Array type aliases, array helpers, and validation of users' arguments."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aml.core.errors import InputError

Floats = NDArray[np.float64]
Complexes = NDArray[np.complex128]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

# Scores are rounded to this many decimals before ties are broken, so that a choice does not depend
# on platform-specific rounding errors.
TIE_DECIMALS = 9


def to_finite_array(values: ArrayLike, name: str, ndim: int) -> Floats:
    """Return a float copy of `values`, which must be non-empty, finite and have `ndim` axes."""
    array = to_nan_masked_array(values, name, ndim)
    if np.isnan(array).any():
        first_index = np.argwhere(np.isnan(array))[0].tolist()
        raise InputError(f"The {name} has a NaN or infinite value, first at index {first_index}.")
    return array


def to_nan_masked_array(values: ArrayLike, name: str, ndim: int) -> Floats:
    """Like `to_finite_array`, but non-finite and NumPy-masked values become NaN."""
    try:
        array = np.array(values, dtype=np.float64)
    except TypeError, ValueError:
        raise InputError(f"The {name} must hold only numbers, in rows of equal length.") from None
    if array.size == 0:
        raise InputError(f"The {name} is empty.")
    if array.ndim != ndim:
        expected = "a 1-D list of numbers" if ndim == 1 else "a 2-D table with one row per item"
        raise InputError(f"The {name} must be {expected}, but its shape is {array.shape}.")
    array[~np.isfinite(array) | np.ma.getmask(values)] = np.nan
    return array


def check_integer(value: Any, name: str, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def check_positive(value: Any, name: str, *, allow_zero: bool = False) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf or not (value or allow_zero):
        expected = "zero or more" if allow_zero else "above zero"
        raise InputError(f"{name} must be a number {expected}, not {value!r}.")
    return float(value)


def check_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {name} {value!r}. Choose from: {', '.join(choices)}.")
    return value


def normalize_rows(rows: Floats) -> Floats:
    """Scale each row to unit norm. A row of zeros is unchanged."""
    norms = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1.0)


def scale_to_unit_range(values: Floats, axis: int) -> Floats:
    """Scale `values` to [0, 1] along `axis`. Constant values become 0, and NaN is unchanged."""
    low, high = (
        extremum.reduce(values, axis=axis, keepdims=True) for extremum in (np.fmin, np.fmax)
    )
    return (values - low) / (high - low).clip(1e-300)


def sample_indices(population: int | Ints, max_count: int, seed: int) -> Ints:
    """Return a sorted random sample of at most `max_count` items of `population`.

    An integer `population` stands for `range(population)`.
    """
    return np.sort(np.random.default_rng(seed).permutation(population)[:max_count])
