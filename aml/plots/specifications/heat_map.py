"""Many patterns as one image, sorted by region, described once for both renderers to draw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aml.core.arrays import Floats, Ints, scale_to_unit_range
from aml.core.library import Library, Pattern, Sites, format_axis_title
from aml.plots.colours import NEUTRAL_COLOUR
from aml.plots.specifications.site_map import Categories, Category

# Fewer than a figure has pixels, so that drawing drops none of them.
MAX_ROW_COUNT, COLUMN_COUNT = 300, 700


class Band(NamedTuple):
    category: Category
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class HeatMap:
    """`image` is 0 where nothing was measured, else 1 to 255 by the square root of intensity.

    A cell holds the maximum of its values, so no peak is lost. Each row pools the sites in its
    `members`, which are sorted by descending deviation from their mean.
    """

    title: str
    sites: Sites
    x_title: str
    span: tuple[float, float]
    image: NDArray[np.uint8]
    members: list[Ints]
    bands: list[Band]

    @property
    def y_title(self) -> str:
        max_scans_per_row = max(map(len, self.members), default=1)
        return (
            "A row for each scan"
            if max_scans_per_row == 1
            else f"Each row: the highest of up to {max_scans_per_row} scans"
        )


def build_library_heat_map(library: Library) -> HeatMap:
    """In the order of the table of sites."""
    site_indices = np.arange(len(library.sites))
    return build_heat_map("Patterns, each scaled", library.sites, site_indices, library.pattern)


def build_heat_map(
    title: str,
    sites: Sites,
    site_indices: Ints,
    pattern_at: Callable[[int], Pattern],
    categories: Categories | None = None,
    excluded: Sequence[tuple[float, float]] = (),
) -> HeatMap:
    """Peaks in the `excluded` ranges, such as a substrate's, do not set a pattern's scale."""
    if not len(site_indices):
        return HeatMap(
            title, sites, format_axis_title(), (0, 1), np.zeros((0, COLUMN_COUNT), np.uint8), [], []
        )
    ends = np.array([pattern_at(site).axis[[0, -1]] for site in site_indices.tolist()])
    edges = np.linspace(ends.min(), ends.max(), COLUMN_COUNT + 1)
    groups = [(Category("", NEUTRAL_COLOUR), site_indices)]
    if categories:
        groups = [
            (category, _sort_by_composition(sites, group_sites))
            for number, category in categories.entries.items()
            if len(group_sites := site_indices[categories.labels[site_indices] == number])
        ]
    rows: list[Floats] = []
    members, bands = [], []
    scans_per_row = -(-len(site_indices) // MAX_ROW_COUNT)
    for category, group_sites in groups:
        pools = np.array_split(group_sites, -(-len(group_sites) // scans_per_row))
        bands.append(Band(category, len(rows), len(rows) + len(pools)))
        for pool in pools:
            scans = np.array(
                [_compute_row(pattern_at(site), edges, excluded) for site in pool.tolist()]
            )
            rows.append(scans.max(axis=0))
            deviations = (scans - scans.mean(axis=0)).max(axis=1)
            members.append(pool[np.argsort(-deviations, kind="stable")])
    first = pattern_at(int(site_indices[0]))
    x_title, image = (
        format_axis_title(first.unit, first.wavelength),
        np.array(rows).astype(np.uint8),
    )
    return HeatMap(title, sites, x_title, (edges[0], edges[-1]), image, members, bands)


def _sort_by_composition(sites: Sites, site_indices: Ints) -> Ints:
    """Sort by the column with the largest variance, so that a shifting peak draws a line."""
    values = sites.compositions[site_indices]
    return site_indices[values[:, values.std(axis=0).argmax()].argsort(kind="stable")]


def _compute_row(
    pattern: Pattern, edges: Floats, excluded: Sequence[tuple[float, float]]
) -> Floats:
    centres = (edges[1:] + edges[:-1]) / 2
    values = np.interp(centres, pattern.axis, pattern.intensity, left=np.nan, right=np.nan)
    cells = np.searchsorted(edges[1:-1], pattern.axis)
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    values[cells[starts]] = np.fmax.reduceat(pattern.intensity, starts)
    kept, cell_width = values.copy(), edges[1] - edges[0]
    for low, high in excluded:
        kept[(centres > low - cell_width) & (centres < high + cell_width)] = np.nan
    scaled = scale_to_unit_range(values.clip(np.fmin.reduce(kept), np.fmax.reduce(kept)), axis=0)
    return np.nan_to_num(1 + 254 * np.sqrt(scaled)).round()
