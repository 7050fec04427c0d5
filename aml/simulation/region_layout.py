"""The layout of the sites and the phase regions of a simulated library."""

from typing import NamedTuple

import numpy as np
import scipy

from aml.core import limits
from aml.core.arrays import Floats, check_integer, normalize_rows, scale_to_unit_range
from aml.core.library import Sites


class VoronoiCells(NamedTuple):
    """A warped Voronoi diagram: a site belongs to the centre nearest its warped composition."""

    warped_compositions: Floats
    centres: Floats

    def order_by_proximity(self) -> VoronoiCells:
        """Return the cells reordered so that each is followed by the nearest remaining one."""
        ordered, remaining = [self.centres[0]], list(self.centres[1:])
        while remaining:
            ordered.append(remaining.pop(np.linalg.norm(remaining - ordered[-1], axis=1).argmin()))
        return VoronoiCells(self.warped_compositions, np.array(ordered))

    def compute_normals(self) -> Floats:
        """Return the boundaries' K×K×E unit normals; [k, j] points from cell j into cell k."""
        return normalize_rows(self.centres[:, None] - self.centres)

    def compute_fractions(self, band_widths: Floats) -> Floats:
        """Return N×K phase fractions by the lever rule, linear across the K×K `band_widths`."""
        normals, midpoints = self.compute_normals(), (self.centres[:, None] + self.centres) / 2
        signed_distances = np.einsum("ne,kje->nkj", self.warped_compositions, normals) - (
            midpoints * normals
        ).sum(axis=2)
        fractions = (0.5 + signed_distances / band_widths.clip(1e-12)).clip(0, 1).prod(axis=2)
        return fractions / fractions.sum(axis=1, keepdims=True)


def check_library_size(site_count: int, element_count: int, point_count: int) -> None:
    limits.check_limit(check_integer(site_count, "sites"), limits.MAX_SITES, "sites")
    limits.check_limit(
        check_integer(point_count, "points", 8), limits.MAX_PATTERN_POINTS, "points a pattern"
    )
    limits.check_limit(site_count * point_count, limits.MAX_LIBRARY_VALUES, "values in the library")
    limits.check_limit(check_integer(element_count, "elements", 2), 26, "elements")


def make_lettered_sites(compositions: Floats) -> Sites:
    """Return sites whose elements are named A, B, C, …."""
    return Sites(
        compositions, tuple(chr(ord("A") + index) for index in range(compositions.shape[1]))
    )


def sample_simplex(site_count: int, element_count: int, rng: np.random.Generator) -> Floats:
    """Return evenly spread compositions: a Halton sequence under the stick-breaking transform."""
    unit_cube_points = scipy.stats.qmc.Halton(element_count - 1, rng=rng).random(site_count)
    remainders = np.cumprod(unit_cube_points ** (1 / np.arange(element_count - 1, 0, -1)), axis=1)
    return -np.diff(remainders, axis=1, prepend=1.0, append=0.0)


def draw_voronoi_cells(
    compositions: Floats, cell_count: int, rng: np.random.Generator
) -> VoronoiCells:
    """Draw 30 random sets of centres, and keep the one with the largest minimum distance."""
    element_count = compositions.shape[1]
    warp_angles = compositions @ rng.normal(0, 4, (element_count, element_count))
    warped = compositions + 0.04 * np.sin(warp_angles + rng.uniform(0, 2 * np.pi, element_count))
    centre_sets = warped[rng.integers(len(warped), size=(30, cell_count))]
    distances = np.linalg.norm(centre_sets[:, :, None] - centre_sets[:, None], axis=-1) + np.eye(
        cell_count
    )
    return VoronoiCells(warped, centre_sets[distances.min(axis=(1, 2)).argmax()])


def draw_smooth_field(compositions: Floats, rng: np.random.Generator) -> Floats:
    """Return a random linear gradient with slight curvature, scaled to [−1, 1] over the sites."""
    slope, curvature = rng.normal(size=(2, compositions.shape[1]))
    return (
        2
        * scale_to_unit_range(compositions @ slope + 0.5 * np.sin(2 * compositions @ curvature), 0)
        - 1
    )
