"""Region colours that depend on position, since a region's number differs from run to run."""

import numpy as np
from scipy.spatial import KDTree

from aml.core.arrays import Floats, Ints, sample_indices
from aml.core.library import Sites

_BLUE, _RED, _GREEN, _YELLOW, _WINE = "#0072B2", "#D55E00", "#009E73", "#DFD232", "#922660"
_PINK, _PEACH, _BROWN, _VIOLET = "#FFA8DC", "#FFBE8F", "#7A4A2A", "#7B3FF2"
_MINT, _SKY, _OLIVE = "#7FDCC0", "#56B4E9", "#999933"
_LANDMARK_COLOURS = (_BLUE, _RED, _GREEN, _YELLOW, _WINE)
_PALETTE = (*_LANDMARK_COLOURS, _PINK, _PEACH, _BROWN, _VIOLET, _MINT, _SKY, _OLIVE)
# Two shades of one hue, or under 20 apart in CIELAB to a reader who lacks red or green cones.
_CONFUSABLE_COLOURS = (
    {_BLUE, _SKY, _VIOLET},
    {_MINT, _GREEN},
    {_MINT, _PEACH},
    {_MINT, _PINK},
    {_SKY, _PINK},
    {_OLIVE, _RED},
)
_SAMPLE_SIZE = 3000  # sites, which are enough to tell which regions touch
_NEIGHBOUR_COUNT = (
    20  # two deep on a square grid, since regions that nearly touch look as if they do
)
_LANDMARK_VOTE_FRACTION = 0.04  # of the sites, so that a few stray labels do not decide a landmark


def assign_region_colours(sites: Sites, labels: Ints) -> dict[int, str]:
    """A colour for each label from 0 up, unlike its neighbours'.

    The first colours belong to landmarks far apart in the library, starting where it is richest in
    the first element, and go to the regions that hold them. So two maps that nearly agree are
    coloured alike, and a region keeps its colour when another one splits.
    """
    numbers, first_indices = np.unique(labels, return_index=True)
    sample = np.union1d(sample_indices(len(sites), _SAMPLE_SIZE, 0), first_indices)
    values = sites.compositions
    points = values / (1 if sites.is_mixture else np.ptp(values, axis=0).clip(1e-12))
    tree, sampled = KDTree(points[sample]), labels[sample]

    def get_nearest_labels(positions: Floats, count: int) -> Ints:
        return sampled[tree.query(positions, [*range(1, min(count, len(sample)) + 1)])[1]]

    colours: dict[int, str] = {}
    votes = get_nearest_labels(
        _find_landmarks(points), 1 + int(_LANDMARK_VOTE_FRACTION * len(sample))
    )
    for colour_code, near in zip(_LANDMARK_COLOURS, votes, strict=True):
        if (near >= 0).any():
            colours.setdefault(int(np.bincount(near[near >= 0]).argmax()), colour_code)
    neighbour_labels = get_nearest_labels(points[sample], _NEIGHBOUR_COUNT + 1)
    uncoloured = [number for number in numbers.tolist() if number >= 0 and number not in colours]
    for number in sorted(uncoloured, key=lambda number: -points[labels == number, 0].mean()):
        adjacent_labels = {
            *neighbour_labels[sampled == number].flat,
            *sampled[(neighbour_labels == number).any(axis=1)],
        }
        adjacent_colours = [colours[other] for other in adjacent_labels if other in colours]
        colours[number] = _choose_distinct_colour(adjacent_colours, [*colours.values()])
    return colours


def _find_landmarks(points: Floats) -> Floats:
    """Farthest-point sampling, from the site that is richest in the first element."""
    landmarks = [points[points[:, 0].argmax()]]
    distances = np.full(len(points), np.inf)
    while len(landmarks) < len(_LANDMARK_COLOURS):
        distances = np.minimum(distances, np.linalg.norm(points - landmarks[-1], axis=1))
        landmarks.append(points[distances.argmax()])
    return np.array(landmarks)


def _choose_distinct_colour(adjacent_colours: list[str], used: list[str]) -> str:
    """The least used colour that is not confusable with an adjacent one."""

    def count_conflicts(colour_code: str) -> tuple[bool, int, int]:
        confusable_count = sum(
            any({colour_code, other} <= group for group in _CONFUSABLE_COLOURS)
            for other in adjacent_colours
        )
        return colour_code in adjacent_colours, confusable_count, used.count(colour_code)

    return min(_PALETTE, key=count_conflicts)
