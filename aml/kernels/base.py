"""The base class of kernels."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from aml.core.arrays import Floats, to_finite_array
from aml.core.errors import InputError


class Kernel(ABC):
    """A similarity function between rows. A subclass implements `gram`.

    An instance is callable by scikit-learn, which passes either two matrices (`SVC`) and gets a
    matrix, or two single rows (`KernelRidge`) and gets a float.
    """

    @abstractmethod
    def gram(self, x: Floats, y: Floats | None = None) -> Floats:
        """Return the kernel of each row of `x` with each row of `y`, which defaults to `x`."""

    def __call__(self, x: ArrayLike, y: ArrayLike | None = None) -> Any:
        rows = to_finite_array(np.atleast_2d(x), "kernel's input", 2)
        columns = rows if y is None else to_finite_array(np.atleast_2d(y), "kernel's input", 2)
        if rows.shape[1] != columns.shape[1]:
            raise InputError(
                f"x has {rows.shape[1]} columns and y has {columns.shape[1]}; they must be equal."
            )
        matrix = self.gram(rows, None if np.array_equal(rows, columns) else columns)
        return float(matrix[0, 0]) if np.ndim(x) == 1 and len(columns) == 1 else matrix
