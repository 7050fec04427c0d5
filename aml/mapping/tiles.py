"""Split a library, so that a regression on many scans is many small ones and not one cubic one.

Where scans are dense, the nearest screen a site from all the others, so little is lost.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from aml.core.arrays import Bools, Floats, Ints

MAX_UNTILED_POINTS = 300  # known points, up to which one regression is about as quick as tiles
MAX_TILE_POINTS = (
    160  # known points in one regression: its cubic cost is still about that of a call
)
MAX_INTERIOR_POINTS = (
    64  # of them in the tile itself, which leaves capacity for two rings around it
)
_NEIGHBOUR_COUNT = 12  # known points of each site, from which those rings are drawn


class Tile(NamedTuple):
    sites: Ints
    known: Ints  # the indices, in the list of known sites, of those in it and around it


def split_into_tiles(points: Floats, known: Ints) -> list[Tile]:
    """Each site is in one tile. Up to `MAX_UNTILED_POINTS` known sites, there is only one."""
    all_sites = np.arange(len(points))
    if len(known) <= MAX_UNTILED_POINTS:
        return [Tile(all_sites, np.arange(len(known)))]
    nearest = KDTree(points[known]).query(points, _NEIGHBOUR_COUNT)[1]
    tile_list = []
    for sites in _bisect_sites(all_sites, points, np.isin(all_sites, known)):
        rows, first = np.unique(nearest[sites].T, return_index=True)
        tile_list.append(Tile(sites, rows[first.argsort()[:MAX_TILE_POINTS]]))
    return tile_list


def _bisect_sites(sites: Ints, points: Floats, is_known: Bools) -> Iterator[Ints]:
    """Split recursively at the median known site, along the axis with the widest range."""
    inside = sites[is_known[sites]]
    if len(inside) <= MAX_INTERIOR_POINTS:
        yield sites
        return
    sites = sites[points[sites, np.ptp(points[inside], axis=0).argmax()].argsort(kind="stable")]
    for half in np.split(sites, [np.flatnonzero(is_known[sites])[len(inside) // 2]]):
        yield from _bisect_sites(half, points, is_known)


def predict_tiled_variance(points: Floats, known: Ints, tile_list: list[Tile]) -> Floats:
    """The GP's variance at every site, at unit amplitude."""
    from aml.gp import regression

    variances = np.empty(len(points))
    for tile in tile_list:
        variances[tile.sites] = regression.predict_variance(
            points[known[tile.known]], points[tile.sites]
        )
    return variances
