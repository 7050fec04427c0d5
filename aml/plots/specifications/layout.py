"""The 2D positions of a library's sites in a figure, and the frame around them."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from aml.core.arrays import Floats
from aml.core.library import Sites, has_only_positions
from aml.plots.text import estimate_text_width, fit_text

View = Literal["composition", "wafer"]
Alignment = Literal["left", "center", "right"]
# Top, left and right, in the data coordinates of mpltern's axes.
CORNERS = np.array([[0.0, 1.0], [-1 / np.sqrt(3), 0.0], [1 / np.sqrt(3), 0.0]])
_TICK_SPACINGS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)  # as fractions
_MAX_TICK_INTERVALS = 8  # on a side of a ternary; the labels of more would touch
_TITLE_ALIGNMENTS: tuple[Alignment, ...] = ("left", "right", "center")  # right, left, bottom side
_MARGIN_FRACTION = 0.09  # of the sites' extent, on each side: space for the regions' numbers
_MAX_NAME_WIDTH = 14  # letters of an element's name


class Annotation(NamedTuple):
    x: float
    y: float
    text: str
    is_title: bool = False  # an axis title, and not a tick label
    alignment: Alignment = "center"  # of the text, which is at x


@dataclass(frozen=True, eq=False)
class Layout:
    """`points` (N×2) are seen through `box`, its lower left and upper right corners, as a square.

    A line and a plane have ordinary axes with `titles`. The other kinds have a frame of `outline`
    and `grid` segments (S×2×2), and `annotations`. A ternary also has three `titles` and three rows
    of `ticks`, from each axis's minimum to its maximum, from which mpltern draws its own frame.
    `is_planar` is false if regions overlap in this view.
    """

    kind: Literal["line", "plane", "ternary", "projection"]
    points: Floats
    box: Floats
    titles: tuple[str, ...] = ("", "")
    is_to_scale: bool = True
    is_planar: bool = True
    outline: Floats = field(default_factory=lambda: np.empty((0, 2, 2)))
    grid: Floats = field(default_factory=lambda: np.empty((0, 2, 2)))
    annotations: tuple[Annotation, ...] = ()
    ticks: Floats = field(default_factory=lambda: np.empty((3, 0)))

    @property
    def has_axes(self) -> bool:
        return self.kind in ("line", "plane")


def list_views(sites: Sites) -> tuple[View, ...]:
    """The views that these sites have, the default first."""
    if has_only_positions(sites):
        return ("wafer",)
    if sites.coordinates is None:
        return ("composition",)
    is_two_dimensional = len(sites.elements) - sites.is_mixture <= 2
    return ("composition", "wafer") if is_two_dimensional else ("wafer", "composition")


def compute_layout(sites: Sites, view: View | None = None) -> Layout:
    """The layout in `view`, or in the default view if the sites do not have that one."""
    values, names, views = sites.compositions, sites.elements, list_views(sites)
    if (view if view in views else views[0]) == "wafer":
        positions = values if has_only_positions(sites) else np.asarray(sites.coordinates, float)
        return Layout("plane", positions, compute_bounding_square(positions), ("x", "y"))
    if sites.is_mixture:
        values = values / values.sum(axis=1, keepdims=True)
    if len(names) - sites.is_mixture == 1:
        title = f"{names[-1]} fraction" if sites.is_mixture else names[0]
        points = np.column_stack([values[:, -1], np.zeros(len(values))])
        return Layout("line", points, compute_bounding_box(points), (title, ""), is_to_scale=False)
    if len(names) == 2:
        return Layout("plane", values, compute_bounding_box(values), names, is_to_scale=False)
    if len(names) == 3 and sites.is_mixture:
        return _compute_ternary_layout(values, names)
    scale = 1 if sites.is_mixture else np.ptp(values, axis=0).clip(1e-12)
    return _compute_projection_layout(values / scale, names)


def compute_bounding_box(points: Floats, margin: float = _MARGIN_FRACTION) -> Floats:
    low, high = points.min(axis=0), points.max(axis=0)
    padding = np.where(high > low, margin * (high - low), 0.5)
    return np.array([low - padding, high + padding])


def compute_bounding_square(points: Floats, margin: float = _MARGIN_FRACTION) -> Floats:
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    half_side = (0.5 + margin) * (np.ptp(points, axis=0).max() or 1)
    return np.array([middle - half_side, middle + half_side])


def _compute_ternary_ticks(fractions: Floats) -> Floats:
    """The ticks (3×T) of the smallest triangle with round limits that holds the sites."""
    for spacing in _TICK_SPACINGS:
        total = round(1 / spacing)
        first = np.floor(fractions.min(axis=0) / spacing + 1e-9).clip(0)
        if first.sum() >= total:  # a single composition, which would leave no triangle
            first = (first - 1).clip(0)
        if (interval_count := total - first.sum()) <= _MAX_TICK_INTERVALS:
            break
    return (first[:, None] + np.arange(interval_count + 1)) / total


def _compute_ternary_layout(fractions: Floats, names: tuple[str, ...]) -> Layout:
    """Cropped to the sites. Each side is the axis of the element whose corner its ticks rise to."""
    ticks = _compute_ternary_ticks(fractions)
    corners = (ticks[:, 0] + np.ptp(ticks[0]) * np.eye(3)) @ CORNERS
    titles = tuple(
        fit_text(f"{fit_text(name, _MAX_NAME_WIDTH)} fraction", _MAX_NAME_WIDTH, 2)
        for name in names
    )
    grid, annotations = [], []
    for element, title in enumerate(titles):
        tip, start, end = np.roll(corners, -element, axis=0)
        middle = (tip + end) / 2
        x, y = middle + 0.16 * (middle - start)
        annotations.append(Annotation(x, y, title, True, _TITLE_ALIGNMENTS[element]))
        for level, part in zip(ticks[element], np.linspace(0, 1, ticks.shape[1]), strict=True):
            grid.append([start + part * (tip - start), end + part * (tip - end)])
            x, y = grid[-1][1] + 0.05 * (end - start)  # in line with the grid
            annotations.append(Annotation(x, y, f"{level:g}"))
    return Layout(
        "ternary",
        fractions @ CORNERS,
        compute_bounding_square(corners, 0.1) - [0, 0.03 * np.ptp(corners[:, 0])],
        titles,
        outline=np.stack([corners, np.roll(corners, 1, axis=0)], axis=1),
        grid=np.array(grid),
        annotations=tuple(annotations),
        ticks=ticks,
    )


def _compute_projection_layout(values: Floats, names: tuple[str, ...]) -> Layout:
    """A linear projection, with an arrow in the direction in which each column increases.

    Coplanar sites, such as a wafer's, are projected on their plane. No projection separates other
    sites, so their columns get evenly spaced directions.
    """
    centred = np.pad(values - values.mean(axis=0), ((0, 2), (0, 0)))
    _, singular_values, axes = np.linalg.svd(centred, full_matrices=False)
    if is_planar := bool(singular_values[2] < 0.3 * singular_values[1]):
        directions = axes[:2].T * np.sign(axes[[0, 1], np.abs(axes[:2]).argmax(axis=1)])
    else:
        directions = _compute_unit_vector(
            np.pi / 2 + 2 * np.pi * np.arange(len(names)) / len(names)
        ).T
    points = centred[:-2] @ directions
    size, lengths = np.ptp(points, axis=0).max() or 1.0, np.linalg.norm(directions, axis=1)
    visible_columns = np.flatnonzero(
        lengths > 0.15 * lengths.max()
    )  # the rest hardly change in this view
    angles = np.arctan2(directions[visible_columns, 1], directions[visible_columns, 0])

    def compute_outer_point(angle: float, gap: float) -> Floats:
        return ((points @ _compute_unit_vector(angle)).max() + gap * size) * _compute_unit_vector(
            angle
        )

    arrows, annotations, ends = [], [], []
    for column, angle, label_angle in zip(
        visible_columns, angles, _separate_angles(angles), strict=True
    ):
        tip, name = (
            compute_outer_point(angle, 0.09),
            fit_text(names[column], _MAX_NAME_WIDTH / 2, 2),
        )
        arrows.append([compute_outer_point(angle, 0.04), tip])
        arrows += [
            [tip, tip - 0.025 * size * _compute_unit_vector(angle + turn)] for turn in (-0.5, 0.5)
        ]
        half = np.array([0.015 * size * min(estimate_text_width(name), _MAX_NAME_WIDTH / 2), 0])
        position = compute_outer_point(label_angle, 0.13) + half * np.cos(label_angle)
        annotations.append(Annotation(position[0], position[1], name, True))
        ends += [position - half, position + half]
    box = compute_bounding_square(np.vstack([points, *ends]), 0.05)
    return Layout(
        "projection",
        points,
        box,
        is_planar=is_planar,
        outline=np.array(arrows),
        annotations=tuple(annotations),
    )


def _compute_unit_vector(angle: float | Floats) -> Floats:
    return np.array([np.cos(angle), np.sin(angle)])


def _separate_angles(angles: Floats) -> Floats:
    """Move `angles` apart until labels at them do not overlap."""
    min_separation, order = min(0.3, 6 / len(angles)), angles.argsort()
    sorted_angles = angles[order]
    for _ in range(100):
        shifts = (
            min_separation - np.diff(sorted_angles, append=sorted_angles[0] + 2 * np.pi)
        ).clip(0) / 2
        sorted_angles += np.roll(shifts, 1) - shifts
    return sorted_angles[order.argsort()]
