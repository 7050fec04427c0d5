"""Pairwise overlaps of two sets of matrix product states, vectorised across matrix entries."""

from collections.abc import Callable
from functools import cache

import numpy as np

from aml.core.arrays import Complexes, Floats
from aml.core.compilation import compile_function
from aml.quantum.threads import run_in_threads

LANE_COUNT = 32  # entries contracted together (SIMD lanes); their tensors fit in the L1 cache


def compute_squared_overlaps(rows: Complexes, columns: Complexes | None = None) -> Floats:
    """Return |⟨row|column⟩|² for states of shape (count, blocks, bond, 4, bond).

    If `columns` is None, return the symmetric matrix of `rows`, computing only one triangle.
    """
    kets = rows if columns is None else columns
    if len(kets) < len(rows):  # fill the lanes from the larger set
        return compute_squared_overlaps(kets, rows).T
    _, block_count, bond_dimension, _, _ = rows.shape
    tile_count = -(-len(kets) // LANE_COUNT)
    lanes = np.zeros((tile_count, block_count, bond_dimension, 4, bond_dimension, 2, LANE_COUNT))
    for tile in range(tile_count):
        chunk = np.moveaxis(kets[tile * LANE_COUNT : (tile + 1) * LANE_COUNT], 0, -1)
        lanes[tile, ..., 0, : chunk.shape[-1]] = chunk.real
        lanes[tile, ..., 1, : chunk.shape[-1]] = chunk.imag
    result = np.zeros((len(rows), len(kets)))
    contract, bras = _compile_contraction(bond_dimension), np.ascontiguousarray(rows)
    run_in_threads(
        lambda thread_index, thread_count: contract(
            bras, lanes, result, columns is None, thread_index, thread_count
        ),
        result.size * block_count * 64 * bond_dimension**3,
    )
    return result


@cache
def _compile_contraction(bond_dimension: int) -> Callable[..., None]:
    """Compile the contraction for a constant `bond_dimension`, so that its loops are unrolled."""

    @compile_function(fastmath=True)
    def contract(
        rows: Complexes,
        lanes: Floats,
        result: Floats,
        symmetric: bool,
        thread_index: int,
        thread_count: int,
    ) -> None:
        # The middle axis of length 2 holds real and imaginary parts.
        environment = np.empty((bond_dimension, bond_dimension, 2, LANE_COUNT))
        partial = np.empty((bond_dimension, bond_dimension, 4, 2, LANE_COUNT))
        for tile in range(thread_index, len(lanes), thread_count):
            start = tile * LANE_COUNT
            stop = min(start + LANE_COUNT, result.shape[1])
            for row in range(stop if symmetric else len(rows)):
                environment[:] = 0.0
                environment[0, 0, 0] = 1.0
                for block in range(rows.shape[1]):
                    bra, ket = rows[row, block], lanes[tile, block]
                    for b in range(bond_dimension):
                        for p in range(4):
                            for c in range(bond_dimension):
                                for lane in range(LANE_COUNT):
                                    real = imag = 0.0
                                    for a in range(bond_dimension):
                                        z = bra[a, p, b]
                                        x, y = (
                                            environment[a, c, 0, lane],
                                            environment[a, c, 1, lane],
                                        )
                                        real += z.real * x + z.imag * y
                                        imag += z.real * y - z.imag * x
                                    partial[b, c, p, 0, lane], partial[b, c, p, 1, lane] = (
                                        real,
                                        imag,
                                    )
                    for b in range(bond_dimension):
                        for d in range(bond_dimension):
                            for lane in range(LANE_COUNT):
                                real = imag = 0.0
                                for c in range(bond_dimension):
                                    for p in range(4):
                                        u, v = partial[b, c, p, 0, lane], partial[b, c, p, 1, lane]
                                        x, y = ket[c, p, d, 0, lane], ket[c, p, d, 1, lane]
                                        real += u * x - v * y
                                        imag += u * y + v * x
                                environment[b, d, 0, lane], environment[b, d, 1, lane] = real, imag
                for column in range(max(start, row) if symmetric else start, stop):
                    lane = column - start
                    result[row, column] = (
                        environment[0, 0, 0, lane] ** 2 + environment[0, 0, 1, lane] ** 2
                    )
                    if symmetric:
                        result[column, row] = result[row, column]

    return contract
