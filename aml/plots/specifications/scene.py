"""The positions and sizes of the parts of a `SiteMap`, shared by both renderers.

Sizes are fractions of the map's side.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from aml.core.arrays import Floats, Ints
from aml.plots.colours import NEUTRAL_COLOUR
from aml.plots.specifications.layout import Layout, compute_bounding_box, compute_layout
from aml.plots.specifications.site_map import Categories, Category, SiteMap, Values
from aml.plots.text import estimate_text_width, fit_text

_DOT_DIAMETER_RANGE = (0.006, 0.028)  # minimum and maximum
_MIN_MARK_DIAMETER = 0.016
_CHARACTER_WIDTH = 0.018  # the width of a letter in a tag or a note
_TAG_HEIGHT = 0.05
_MAX_RING_FRACTION = 0.9  # of the sites: with more measured, rings are only clutter
_MAX_ROW_NAME_WIDTH = 9  # letters
# Each mark's name, symbol, and size relative to a dot.
_MARK_STYLES = {
    "measured": ("Measured", "ring", 1.25),
    "bad": ("Bad scan or left out", "cross", 1.5),
    "requested": ("Next", "star", 2.0),
    "best": ("Best", "diamond", 2.0),
    "selected": ("Picked", "square", 2.0),
}


class Mark(NamedTuple):
    name: str
    symbol: str
    size: float
    sites: Ints


class Tag(NamedTuple):
    """A label that overlaps no site, with a leader `line` (2×2) to a site of its category."""

    category: Category
    position: Floats
    line: Floats


@dataclass(frozen=True, eq=False)
class Scene:
    """Along one variable, height shows the value, or each category has one of the `rows`."""

    layout: Layout
    colouring: Categories | Values
    dot_size: float
    marks: list[Mark]
    tags: list[Tag]
    rows: dict[int, str]

    @property
    def is_coloured_by_scale(self) -> bool:
        return isinstance(self.colouring, Values) and self.layout.kind != "line"


def build_scene(site_map: SiteMap) -> Scene:
    layout, count = compute_layout(site_map.sites, site_map.view), len(site_map.sites)
    colouring = site_map.colouring or Categories(
        np.zeros(count, int), {0: Category("", NEUTRAL_COLOUR)}
    )
    rows: dict[int, str] = {}
    if layout.kind == "line":
        layout, rows = _assign_heights(layout, colouring)
    dot_size = _compute_dot_size(layout)
    name_overrides = {"measured": "Sampled"} if site_map.marks.is_computed else {}
    marks = [
        Mark(
            name_overrides.get(field, name),
            symbol,
            scale * max(dot_size, _MIN_MARK_DIAMETER),
            sites,
        )
        for field, (name, symbol, scale) in _MARK_STYLES.items()
        if len(sites := np.asarray(getattr(site_map.marks, field), dtype=np.int64))
        and not (field == "measured" and len(sites) >= _MAX_RING_FRACTION * count)
    ]
    tags = []
    if isinstance(colouring, Categories) and not rows:
        tags = _position_tags(layout, colouring, dot_size)
    return Scene(layout, colouring, dot_size, marks, tags, rows)


def _assign_heights(
    layout: Layout, colouring: Categories | Values
) -> tuple[Layout, dict[int, str]]:
    """The y of each site of a 1D layout: its value, or its category's row, ordered by x."""
    x, rows = layout.points[:, 0], {}
    if isinstance(colouring, Values):
        low, high = colouring.limits
        is_known = np.isfinite(colouring.values)
        # Sites without a value lie at the bottom, so that they can still be marked and selected.
        heights = np.where(is_known, colouring.values, low - 0.05 * (high - low))
        errors = (
            0 if colouring.errors is None else np.nan_to_num(colouring.errors[is_known], posinf=0)
        )
        ends = [*(heights[is_known] - errors), *(heights[is_known] + errors)]
        bottom, top = compute_bounding_box(np.array([low, high, *ends]))
        title = colouring.label
    else:
        labels, entries = colouring.labels, colouring.entries
        order = sorted(np.unique(labels).tolist(), key=lambda n: np.median(x[labels == n]))
        rows = {
            n: fit_text(entries[n].tag or entries[n].name.split(" (")[0], _MAX_ROW_NAME_WIDTH)
            for n in order
        }
        heights = np.array([order.index(label) for label in labels.tolist()], float)
        bottom, top = -0.5, len(rows) - (0.5 if colouring.probabilities is None else 0.1)
        title = "" if colouring.probabilities is None else "Region, and its probability"
    box = np.column_stack([layout.box[:, 0], [bottom, top]])
    points = np.column_stack([x, heights])
    return replace(layout, points=points, box=box, titles=(layout.titles[0], title)), rows


def _normalise_to_box(layout: Layout, points: Floats) -> Floats:
    return (points - layout.box[0]) / np.ptp(layout.box, axis=0)


def _compute_dot_size(layout: Layout) -> float:
    """From the distance to the fourth neighbour, which on a square grid is its pitch."""
    if layout.kind == "line":
        return float(
            np.clip(
                1.5 / len(layout.points), 2 * _DOT_DIAMETER_RANGE[0], 0.8 * _DOT_DIAMETER_RANGE[1]
            )
        )
    points = np.unique(_normalise_to_box(layout, layout.points), axis=0)
    pitch = np.median(KDTree(points).query(points[:: 1 + len(points) // 500], [5])[0])
    return float(np.clip(0.62 * pitch + 0.004, *_DOT_DIAMETER_RANGE))


def _position_tags(layout: Layout, categories: Categories, dot_size: float) -> list[Tag]:
    """Put each tag at the free position nearest to its category, the largest category first."""
    members = {
        n: categories.labels == n for n, category in categories.entries.items() if category.tag
    }
    if not members:
        return []
    points, steps = _normalise_to_box(layout, layout.points), np.linspace(0, 1, 81)
    grid_positions = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    obstacles = KDTree(np.vstack([points, *_sample_frame_points(layout)]))
    occupied: list[tuple[Floats, Floats]] = []
    tags = []
    for number in sorted(members, key=lambda number: -members[number].sum()):
        category, member_points = categories.entries[number], points[members[number]]
        overhang = _CHARACTER_WIDTH * (len(category.tag) - 1) / 2
        half_size = np.array([overhang, 0]) + _TAG_HEIGHT / 2
        free_positions = grid_positions[
            ((grid_positions > half_size) & (grid_positions < 1 - half_size)).all(axis=1)
        ]
        for position, other in occupied:
            free_positions = free_positions[
                (np.abs(free_positions - position) > 1.1 * (half_size + other)).any(axis=1)
            ]
        clearance = _TAG_HEIGHT / 2 + 0.7 * dot_size
        for shift in np.linspace(-overhang, overhang, len(category.tag)):
            distances = obstacles.query(
                free_positions + np.array([shift, 0]), distance_upper_bound=clearance
            )[0]
            free_positions = free_positions[np.isinf(distances)]
        if not (len(free_positions) and len(member_points)):
            continue
        middle, member_tree = (
            np.median(member_points, axis=0),
            KDTree(member_points[:: 1 + len(member_points) // 300]),
        )
        distances, nearest = member_tree.query(free_positions)
        best = (distances + 0.5 * np.linalg.norm(free_positions - middle, axis=1)).argmin()
        edge = member_tree.data[nearest[best]]
        # The leader ends inside the category, so that it is unambiguous at a boundary.
        inward = (middle - edge) * min(1, _TAG_HEIGHT / (np.linalg.norm(middle - edge) + 1e-12))
        target = member_tree.data[member_tree.query(edge + inward)[1]]
        occupied.append((free_positions[best], half_size))
        toward = target - free_positions[best]
        start = free_positions[best] + toward / max(1, np.linalg.norm(toward / (0.8 * half_size)))
        endpoints = layout.box[0] + np.ptp(layout.box, axis=0) * np.array(
            [free_positions[best], start, target]
        )
        tags.append(Tag(category, endpoints[0], endpoints[1:]))
    return tags


def _sample_frame_points(layout: Layout) -> list[Floats]:
    """Points along each of the frame's texts, and the ends of its arrows and grid lines."""
    points = []
    for annotation in layout.annotations:
        start = {"left": 0, "center": -0.5, "right": -1}[annotation.alignment]
        x = (
            _CHARACTER_WIDTH
            * estimate_text_width(annotation.text)
            * np.linspace(start, start + 1, 2 + len(annotation.text))
        )
        points.append(
            _normalise_to_box(layout, np.array([annotation.x, annotation.y])) + np.outer(x, [1, 0])
        )
    return [
        *points,
        _normalise_to_box(layout, np.vstack([layout.outline, layout.grid]).reshape(-1, 2)),
    ]
