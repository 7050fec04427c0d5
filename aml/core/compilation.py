"""Functions that Numba compiles on their first call and caches on disk."""

from collections.abc import Callable
from typing import Any

import numba


def compile_function(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that applies `numba.njit` with `options` and releases the GIL.

    Numba caches the machine code beside the source, or else in the user's cache directory. If
    neither is writable, as in a read-only container, each process compiles the function again.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(function, cache=True, nogil=True, **options)
        except RuntimeError:  # Numba found no writable cache directory
            return numba.njit(function, nogil=True, **options)

    return decorate
