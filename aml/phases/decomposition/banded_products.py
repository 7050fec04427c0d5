"""Products of a banded matrix with a vector that slides along it, compiled.

Row r of the matrix holds `values[ends[r] : ends[r + 1]]`, from the column `firsts[r]` on.
"""

from typing import NamedTuple

from scipy.sparse import csr_array

from aml.core.arrays import Floats, Ints
from aml.core.compilation import compile_function

_compiled = compile_function(fastmath=True)


class Bands(NamedTuple):
    values: Floats
    ends: Ints
    firsts: Ints

    @classmethod
    def of(cls, matrix: csr_array) -> Bands:
        """Each row must have one unbroken run of values."""
        matrix = matrix.sorted_indices()
        return cls(matrix.data, matrix.indptr, matrix.indices[matrix.indptr[:-1]])


@_compiled
def at_every_shift(bands: Bands, vector: Floats, out: Floats) -> None:
    """Add the product with `vector[s:]` to the column s of `out`, in the precision of `out`."""
    for r in range(len(out)):
        total, first = out[r], bands.firsts[r]
        for j, value in enumerate(bands.values[bands.ends[r] : bands.ends[r + 1]]):
            moved, weight = vector[first + j :], out.dtype.type(value)
            for s in range(len(total)):
                total[s] += weight * moved[s]


@_compiled
def at_shifts(bands: Bands, vector: Floats, shifts: Ints, tops: Ints, out: Floats) -> None:
    """Add to row n of `out` the product of the rows from `tops[n]` with `vector[shifts[n]:]`."""
    for n in range(len(out)):
        for m in range(out.shape[1]):
            r = tops[n] + m
            row = bands.values[bands.ends[r] : bands.ends[r + 1]]
            moved, total = vector[bands.firsts[r] + shifts[n] :], 0.0
            for j in range(len(row)):
                total += row[j] * moved[j]
            out[n, m] += total


@_compiled
def carried_back(bands: Bands, products: Floats, shifts: Ints, tops: Ints, out: Floats) -> None:
    """The transpose of `at_shifts`: add what each row of `products` says of the vector to `out`."""
    for n in range(len(products)):
        for m in range(products.shape[1]):
            r = tops[n] + m
            row = bands.values[bands.ends[r] : bands.ends[r + 1]]
            moved, product = out[bands.firsts[r] + shifts[n] :], products[n, m]
            for j in range(len(row)):
                moved[j] += row[j] * product
