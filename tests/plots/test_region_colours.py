from itertools import combinations

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist
from synthetic_identifications import make_random_sites

from aml.plots.region_colours import assign_region_colours

SITES = make_random_sites("ABC", 600)
# Linear RGB as seen with all cones, without red, and without green (Machado and others, 2009).
COLOUR_VISION_MATRICES = (
    np.eye(3),
    [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
)
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def convert_to_cielab(colour_code, vision_matrix):
    linear = (vision_matrix @ ((np.array(to_rgb(colour_code)) + 0.055) / 1.055) ** 2.4).clip(0, 1)
    x, y, z = np.cbrt(TO_XYZ @ linear / TO_XYZ.sum(axis=1))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def compute_voronoi_labels(centres):
    return cdist(SITES.compositions, centres).argmin(axis=1)


def get_site_colours(labels):
    colours = assign_region_colours(SITES, labels)
    return np.array([colours[label] for label in labels])


@pytest.mark.parametrize("count", [2, 5, 8, 12, 20])
def test_adjacent_regions_differ_under_colour_blindness(count):
    for seed in range(100, 105):
        labels = compute_voronoi_labels(np.random.default_rng(seed).dirichlet([1, 1, 1], count))
        colours, points = assign_region_colours(SITES, labels), SITES.compositions
        edges = Delaunay(points[:, :2]).simplices[:, :2]
        short = edges[np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1) < 0.04]
        for one, other in {tuple(pair) for pair in labels[short] if pair[0] != pair[1]}:
            gaps = [
                convert_to_cielab(colours[one], vision_matrix)
                - convert_to_cielab(colours[other], vision_matrix)
                for vision_matrix in COLOUR_VISION_MATRICES
            ]
            assert np.linalg.norm(gaps, axis=1).min() > 19
        if count <= 8:
            assert all(a != b for a, b in combinations(colours.values(), 2))


def test_colours_are_invariant_to_numbering_and_small_boundary_shifts():
    rng, agreements = np.random.default_rng(100), []
    for _ in range(20):
        centres = rng.dirichlet([1, 1, 1], 5)
        labels, moved = (
            compute_voronoi_labels(centres),
            compute_voronoi_labels(centres + rng.normal(0, 0.005, centres.shape)),
        )
        renumbered = rng.permutation(9)[labels]
        assert (get_site_colours(labels) == get_site_colours(renumbered)).all()
        agreements.append(np.mean(get_site_colours(labels) == get_site_colours(moved)))
    assert np.mean(agreements) > 0.9
