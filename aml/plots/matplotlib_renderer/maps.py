"""Site maps as Matplotlib figures. Lengths are in inches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Bbox, BboxTransformTo, Transform
from matplotlib.tri import Triangulation
from mpltern import TernaryAxes

from aml.plots.colours import (
    GRID_COLOUR,
    LIGHT,
    NEUTRAL_COLOUR,
    SEQUENTIAL_COLOURMAP,
    Theme,
    get_colour,
)
from aml.plots.matplotlib_renderer.figures import (
    CHARACTERS_PER_INCH,
    add_axes_at,
    create_figure,
    get_theme,
    style_axes,
)
from aml.plots.matplotlib_renderer.fonts import replace_missing_glyphs
from aml.plots.specifications.scene import Scene, build_scene
from aml.plots.specifications.site_map import Categories, SiteMap, Values
from aml.plots.text import escape_matplotlib_text, estimate_text_width, fit_text

MAP_SIDE_INCHES = 4.4
_LEFT_MARGIN, _RIGHT_MARGIN, _TOP_MARGIN, _BOTTOM_MARGIN = 0.9, 0.3, 0.35, 0.55  # around each map
_COLOUR_BAR_WIDTH = 1.0  # added to the right margin
_TITLE_HEIGHT = 0.55
_MIN_WIDTH_WITH_TEXT_LEGEND = 8.0  # fits two columns of long names
_MAX_LABEL_WIDTH = 0.9 * CHARACTERS_PER_INCH * MAP_SIDE_INCHES  # letters
_LEGEND_LINE_HEIGHT = 0.21
_MAX_LEGEND_ENTRY_WIDTH = 44  # letters
_MAX_VECTOR_POINTS = 2000  # more are rasterised in SVG and PDF, and hide any fill
_SUBDIVISION_WEIGHTS = np.array([(i, j, 4 - i - j) for i in range(5) for j in range(5 - i)]) / 4
_MARKERS = {
    "circle": "o",
    "ring": "o",
    "square": "s",
    "triangle": "^",
    "diamond": "D",
    "cross": "x",
    "star": "*",
}


def draw_maps(
    maps: Sequence[SiteMap], title: str = "", *, columns: int = 2, theme: Theme = LIGHT
) -> Figure:
    """Draw `maps` in a grid, above one shared legend."""
    scenes = [build_scene(site_map) for site_map in maps]
    columns = min(columns, len(maps))
    widths = [
        _LEFT_MARGIN
        + MAP_SIDE_INCHES
        + _RIGHT_MARGIN
        + _COLOUR_BAR_WIDTH * any(s.is_coloured_by_scale for s in scenes[n::columns])
        for n in range(columns)
    ]
    row_height = (
        _TOP_MARGIN
        + MAP_SIDE_INCHES
        + (_BOTTOM_MARGIN if any(s.layout.has_axes for s in scenes) else 0.1)
    )
    top = _TITLE_HEIGHT + row_height * -(-len(maps) // columns)
    symbols, text_entries = _build_legend_entries(scenes, theme)
    width = max(sum(widths), _MIN_WIDTH_WITH_TEXT_LEGEND if text_entries else 0)
    legends = [_Legend(entries, width) for entries in (symbols, text_entries) if entries]
    height = top + sum(legend.height for legend in legends) + 0.1
    figure = create_figure(width, height, title, theme, has_manual_layout=True)
    for index, (site_map, scene) in enumerate(zip(maps, scenes, strict=True)):
        row, column = divmod(index, columns)
        left = sum(widths[:column]) + (
            _LEFT_MARGIN if scene.layout.has_axes else (_LEFT_MARGIN + _RIGHT_MARGIN) / 2
        )
        left += (width - sum(widths)) / 2
        draw_scene(
            figure, left, _TITLE_HEIGHT + row * row_height + _TOP_MARGIN, scene, site_map.title
        )
    for legend in legends:
        legend.add_to(figure, 1 - top / height, theme)
        top += legend.height
    return figure


def draw_scene(figure: Figure, left: float, top: float, scene: Scene, title: str) -> None:
    """Fill the square of side `MAP_SIDE_INCHES` at (`left`, `top`) with the layout's box."""
    add_axes = _add_ternary_axes if scene.layout.kind == "ternary" else _add_cartesian_axes
    axes = add_axes(figure, left, top, scene)
    theme = get_theme(axes)
    # From fractions of the box, which on a ternary is larger than the axes.
    box_transform = BboxTransformTo(Bbox(scene.layout.box)) + axes.transData
    title = escape_matplotlib_text(fit_text(title, _MAX_LABEL_WIDTH))
    x, y = (box_transform - axes.transAxes).transform((0.5, 1))
    axes.set_title(title, fontsize=10, color=theme.foreground, x=x, y=y)
    if isinstance(scene.colouring, Values):
        _draw_values(axes, scene, scene.colouring, box_transform)
    else:
        _draw_categories(axes, scene, scene.colouring)
    for mark in scene.marks:
        halo = [
            withStroke(linewidth=1.7, foreground=theme.background)
        ]  # so that it shows on any colour
        style = _get_mark_style(mark.symbol, theme) | {"path_effects": halo, "label": mark.name}
        _draw_dots(axes, scene, mark.sites, mark.size, zorder=4, **style)
    for category, position, line in scene.tags:
        axes.plot(*line.T, color=theme.foreground, lw=0.6, zorder=5, **_get_placement(axes))
        box = {"boxstyle": "round,pad=0.25,rounding_size=0.6", "fc": theme.background, "lw": 1.5}
        text: dict[str, Any] = {
            "ha": "center",
            "va": "center",
            "size": 8,
            "color": theme.foreground,
            "zorder": 6,
        } | _get_placement(axes)
        axes.text(
            position[0],
            position[1],
            escape_matplotlib_text(category.tag),
            bbox=box | {"ec": category.colour},
            **text,
        )


def _get_placement(axes: Axes) -> dict[str, Any]:
    """Keywords for an artist at layout coordinates (x, y), which may overhang a ternary's side."""
    return {"transform": axes.transData, "clip_on": not isinstance(axes, TernaryAxes)}


def _add_ternary_axes(figure: Figure, left: float, top: float, scene: Scene) -> Axes:
    """Add mpltern's axes, whose rectangle is the triangle's bounding box, inside the square."""
    layout = scene.layout
    corners, scale = layout.outline[:, 0], MAP_SIDE_INCHES / np.ptp(layout.box[:, 0])
    left += scale * (corners[:, 0].min() - layout.box[0, 0])
    top += scale * (layout.box[1, 1] - corners[:, 1].max())
    width, height = scale * np.ptp(corners, axis=0)
    axes: Any = add_axes_at(figure, left, top, width, height, projection="ternary")
    axes.set_ternary_min(*layout.ticks[:, 0])
    foreground = get_theme(axes).foreground
    axes.set(axisbelow=True, facecolor="none")
    axes.spines[:].set_color(foreground)
    axes.grid(color=GRID_COLOUR, linewidth=0.5)
    axes.tick_params(colors=foreground, labelsize=8, labelrotation="horizontal")
    ternary_axes = axes.taxis, axes.laxis, axes.raxis
    for axis, ticks, title in zip(ternary_axes, layout.ticks, layout.titles, strict=True):
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
        axis.set_label_text(escape_matplotlib_text(title), color=foreground)
        axis.set_label_position("tick1")
        axis.set_label_rotation_mode("horizontal")
    return axes


def _add_cartesian_axes(figure: Figure, left: float, top: float, scene: Scene) -> Axes:
    axes, layout = add_axes_at(figure, left, top, MAP_SIDE_INCHES, MAP_SIDE_INCHES), scene.layout
    axes.set(xlim=layout.box[:, 0], ylim=layout.box[:, 1])
    if layout.has_axes:
        style_axes(axes, *(fit_text(title, _MAX_LABEL_WIDTH) for title in layout.titles))
        axes.xaxis.set_major_formatter(_format_tick)
        axes.yaxis.set_major_formatter(_format_tick)
        if scene.rows:
            axes.set_yticks(
                range(len(scene.rows)),
                [replace_missing_glyphs(escape_matplotlib_text(n)) for n in scene.rows.values()],
            )
        return axes
    axes.set_axis_off()
    foreground = get_theme(axes).foreground
    axes.add_collection(LineCollection([*layout.outline], colors=foreground, lw=0.8, zorder=2))
    for annotation in layout.annotations:
        axes.text(
            annotation.x,
            annotation.y,
            escape_matplotlib_text(annotation.text),
            ha=annotation.alignment,
            va="center",
            size=11,
            color=foreground,
        )
    return axes


def _format_tick(value: float, _position: float) -> str:
    """Format without an offset or factor, which would overlap the title."""
    text = f"{value:.10g}"
    if value and not 1e-3 <= abs(value) < 1e6:
        text = np.format_float_scientific(float(text), trim="-", exp_digits=1).replace("+", "")
    return text.replace("-", "\N{MINUS SIGN}")


def _draw_dots(axes: Axes, scene: Scene, indices: Any, size: float, **style: Any) -> Any:
    x, y = scene.layout.points[indices].T
    style = {
        "linewidths": 0,
        "zorder": 3,
        "rasterized": len(scene.layout.points) > _MAX_VECTOR_POINTS,
    } | style
    return axes.scatter(x, y, s=(72 * MAP_SIDE_INCHES * size) ** 2, **style, **_get_placement(axes))


def _get_mark_style(symbol: str, theme: Theme) -> dict[str, Any]:
    style = {"marker": _MARKERS[symbol], "linewidths": 0.8 if symbol == "ring" else 1.2}
    if symbol == "cross":
        return style | {"facecolors": theme.foreground}
    if symbol == "star":
        return style | {"facecolors": theme.foreground, "linewidths": 0}
    return style | {"facecolors": "none", "edgecolors": theme.foreground}


def _draw_categories(axes: Axes, scene: Scene, categories: Categories) -> None:
    for number, category in categories.entries.items():
        size = scene.dot_size * (0.7 if number < 0 else 1)
        style = {
            "color": category.colour,
            "marker": _MARKERS[category.shape],
            "label": category.name,
        }
        _draw_dots(axes, scene, categories.labels == number, size, **style)
    if not scene.rows:
        _fill_categories(axes, scene, categories)
    elif categories.probabilities is not None:
        x = scene.layout.points[:, 0]
        order = x.argsort()[:: 1 + len(x) // _MAX_VECTOR_POINTS]
        for row, number in enumerate(scene.rows):
            if number >= 0:
                ridge = row + 0.8 * categories.probabilities[order, number]
                colour_code = categories.entries[number].colour
                axes.fill_between(x[order], row, ridge, color=colour_code, alpha=0.3, lw=0)


def _fill_categories(axes: Axes, scene: Scene, categories: Categories) -> None:
    """Fill the area in which each category is the most probable."""
    points, labels, entries = scene.layout.points, categories.labels, categories.entries
    spans_area = np.linalg.matrix_rank(points - points.mean(axis=0), tol=1e-6) == 2
    if not (scene.layout.is_planar and spans_area and 30 <= len(points) <= _MAX_VECTOR_POINTS):
        return
    probabilities = (labels[:, None] == [*entries]).astype(float)
    for column, number in enumerate(entries):
        if categories.probabilities is not None and number >= 0:
            probabilities[:, column] = categories.probabilities[:, number] * (labels >= 0)
    # Extra points between the sites keep white gaps from opening where three regions meet.
    corners = Triangulation(*points.T).triangles
    positions, probabilities = (
        np.vstack(_SUBDIVISION_WEIGHTS @ values[corners]) for values in (points, probabilities)
    )
    unique = np.unique((positions / np.ptp(points, axis=0)).round(9), axis=0, return_index=True)[1]
    mesh, probabilities = Triangulation(*positions[unique].T), probabilities[unique]
    for column, category in enumerate(entries.values()):
        margin = probabilities[:, column] - np.delete(probabilities, column, axis=1).max(
            axis=1, initial=0
        )
        if category.name and margin.max() > 0:
            style = {"colors": [category.colour], "alpha": 0.25, "transform": axes.transData}
            axes.tricontourf(mesh, margin, levels=[0, 2], **style)


def _draw_values(axes: Axes, scene: Scene, colouring: Values, box_transform: Transform) -> None:
    """NaN is a faint dot. Where sites overlap, the highest value is on top."""
    values, (low, high), foreground = colouring.values, colouring.limits, get_theme(axes).foreground
    _draw_dots(axes, scene, ~np.isfinite(values), 0.6 * scene.dot_size, color=GRID_COLOUR)
    finite_indices = np.flatnonzero(np.isfinite(values))
    if not scene.is_coloured_by_scale:
        if colouring.errors is not None:
            x, height = scene.layout.points[finite_indices].T
            bars = (
                height - colouring.errors[finite_indices],
                height + colouring.errors[finite_indices],
            )
            axes.vlines(
                x, *bars, get_colour(0), lw=0.8, rasterized=len(finite_indices) > _MAX_VECTOR_POINTS
            )
        _draw_dots(axes, scene, finite_indices, scene.dot_size, color=get_colour(0))
        return
    finite_indices = finite_indices[values[finite_indices].argsort(kind="stable")]
    style = {"c": values[finite_indices], "cmap": SEQUENTIAL_COLOURMAP, "vmin": low, "vmax": high}
    dots = _draw_dots(axes, scene, finite_indices, 1.1 * scene.dot_size, **style)
    extend_index = (values[finite_indices] < low).any() + 2 * (values[finite_indices] > high).any()
    colour_bar = axes.figure.colorbar(
        dots,
        axes.inset_axes((1.03, 0.2, 0.03, 0.6), transform=box_transform),
        extend=("neither", "min", "max", "both")[extend_index],
    )
    colour_bar.set_label(
        escape_matplotlib_text(fit_text(colouring.label, _MAX_LABEL_WIDTH)), color=foreground
    )
    colour_bar.ax.tick_params(colors=foreground, labelsize=9)
    colour_bar.ax.yaxis.set_major_formatter(_format_tick)


def _build_legend_entries(scenes: list[Scene], theme: Theme) -> list[dict[str, Line2D]]:
    """The legend's symbols by name, and then its lines of text."""
    symbols: dict[str, Line2D] = {}
    text_entries: dict[str, Line2D] = {}
    for categories in (s.colouring for s in scenes if isinstance(s.colouring, Categories)):
        for category in categories.entries.values():
            if category.name:
                marker = _MARKERS[category.shape]
                symbols[category.name] = Line2D(
                    [], [], ls="", marker=marker, c=category.colour, ms=8, mew=0
                )
        text_entries |= {
            line: Line2D([], [], ls="", color=NEUTRAL_COLOUR) for line in categories.legend_lines
        }
    for mark in (mark for scene in scenes for mark in scene.marks):
        face = theme.foreground if mark.symbol == "star" else "none"
        marker = _MARKERS[mark.symbol]
        symbols[mark.name] = Line2D(
            [], [], ls="", marker=marker, mfc=face, mec=theme.foreground, ms=7
        )
    return [symbols, text_entries]


class _Legend:
    """A legend whose size is estimated from its text, so that layout needs no draw pass."""

    def __init__(self, entries: dict[str, Line2D], width: float) -> None:
        self._handles = [*entries.values()]
        self._names = [fit_text(name, _MAX_LEGEND_ENTRY_WIDTH, 2) for name in entries]
        widest = max(estimate_text_width(line) for name in self._names for line in name.split("\n"))
        max_columns = max(1, int((width - 0.2) / (widest / CHARACTERS_PER_INCH + 0.45)))
        rows = -(-len(entries) // max_columns)
        self._columns = -(-len(entries) // rows)
        lines = np.array([1 + 0.8 * name.count("\n") for name in self._names])
        self.height = 0.1 + _LEGEND_LINE_HEIGHT * max(
            map(sum, np.array_split(lines, self._columns))
        )

    def add_to(self, figure: Figure, top: float, theme: Theme) -> None:
        figure.legend(
            self._handles,
            [escape_matplotlib_text(name) for name in self._names],
            loc="upper center",
            bbox_to_anchor=(0.5, top),
            ncols=self._columns,
            labelcolor=theme.foreground,
            fontsize=9,
            frameon=False,
            borderaxespad=0,
            handlelength=1,
            columnspacing=1.5,
        )
