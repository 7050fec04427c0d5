"""Site maps as Plotly figures. The first of a point's `customdata` is its site's number."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from aml.core.arrays import Floats, Ints
from aml.plots.colours import (
    GRID_COLOUR,
    LIGHT,
    NEUTRAL_COLOUR,
    SEQUENTIAL_COLOURMAP,
    Theme,
    format_rgba,
    get_colour,
)
from aml.plots.plotly_renderer.charts import MAX_NAME_WIDTH, Spec, build_axis, build_figure
from aml.plots.specifications.scene import Scene, build_scene
from aml.plots.specifications.site_map import Categories, SiteMap, Values
from aml.plots.text import escape_plotly_text, fit_text

_MAX_SVG_POINTS = 3000  # more sites than this are drawn by WebGL
_TOP_MARGIN, _LEGEND_HEIGHT, _AXIS_HEIGHT, _COLOUR_BAR_HEIGHT = 34, 68, 44, 36  # pixels
_SHAPES = {"triangle": "triangle-up"}
_SYMBOLS = {"ring": "circle-open", "cross": "x-thin", "star": "star"}
_TEXT_POSITIONS = {"left": "middle right", "center": "middle center", "right": "middle left"}


def render_site_map(site_map: SiteMap, height: int = 480, theme: Theme = LIGHT) -> go.Figure:
    """The categories' `key` is omitted, since Plotly's legend has no space for it."""
    scene = build_scene(site_map)
    bottom_margin = (
        _LEGEND_HEIGHT
        + _AXIS_HEIGHT * scene.layout.has_axes
        + _COLOUR_BAR_HEIGHT * scene.is_coloured_by_scale
    )
    traces = _TraceBuilder(site_map, scene, height - _TOP_MARGIN - bottom_margin, theme)
    left = 64 if scene.layout.has_axes else 6
    layout = _build_frame(scene) | {
        # Margins that adapt to the legend would have every step of a run drawn twice.
        "margin": {"l": left, "r": 6, "t": _TOP_MARGIN, "b": bottom_margin, "autoexpand": False},
        "legend": {"orientation": "h", "y": 0, "yref": "container", "yanchor": "bottom"}
        | {"x": 0, "xref": "container", "maxheight": _LEGEND_HEIGHT, "font": {"size": 11}}
        | {"itemsizing": "constant", "itemclick": False, "itemdoubleclick": False},
        "showlegend": True,
        "hovermode": "closest",
        "dragmode": "zoom",
    }
    return build_figure(traces.build(), layout, site_map.title, height, theme)


def _build_frame(scene: Scene) -> Spec:
    """A ternary is drawn on ordinary axes, because Plotly's own cannot report clicks."""
    layout = scene.layout
    x, y = (
        build_axis(title, range=ends.tolist(), visible=layout.has_axes, automargin=False)
        for title, ends in zip(layout.titles[:2], layout.box.T, strict=True)
    )
    if layout.is_to_scale:
        x["constrain"] = y["constrain"] = "domain"  # a resized window keeps the same view
        y["scaleanchor"] = "x"
    if scene.rows:
        y |= {
            "tickvals": [*range(len(scene.rows))],
            "ticktext": [*map(escape_plotly_text, scene.rows.values())],
        }
    shapes = [
        {
            "type": "path",
            "path": "".join(f"M{a:.6f},{b:.6f}L{c:.6f},{d:.6f}" for (a, b), (c, d) in segments),
            "layer": "below",
            "line": {"color": colour_code, "width": 1},
        }
        for segments, colour_code in ((layout.grid, GRID_COLOUR), (layout.outline, NEUTRAL_COLOUR))
        if len(segments)
    ]
    return {"xaxis": x, "yaxis": y, "shapes": shapes}


class _TraceBuilder:
    def __init__(self, site_map: SiteMap, scene: Scene, side: int, theme: Theme) -> None:
        self._map, self._scene, self._side, self._theme = site_map, scene, side, theme
        self._trace_type = "scattergl" if len(site_map.sites) > _MAX_SVG_POINTS else "scatter"

    def build(self) -> list[Spec]:
        colouring = self._scene.colouring
        sites = (
            self._build_values(colouring)
            if isinstance(colouring, Values)
            else self._build_categories(colouring)
        )
        return [*sites, *self._build_marks(), *self._build_tags(), *self._build_annotations()]

    def _build_dots(self, points: Floats, marker: Spec, **options: Any) -> Spec:
        x, y = points.T.astype(np.float32, order="C")
        defaults = {
            "type": self._trace_type,
            "mode": "markers",
            "hoverinfo": "skip",
            "showlegend": False,
        }
        unfaded = {"marker": {"opacity": 1}}  # after a click on another
        return defaults | {"x": x, "y": y, "marker": marker, "unselected": unfaded} | options

    def _build_sites(
        self, indices: Ints, scale: float, marker: Spec, heading: str, values: dict[str, Floats]
    ) -> Spec:
        """Dots with hover text and click data."""
        sites = self._map.sites
        rows = [*zip(sites.elements, sites.compositions.T, strict=True), *values.items()]
        rows += self._map.hover.items()
        lines = [f"<b>Site %{{{'text' if sites.ids else 'customdata[0]'}}}</b>"]
        lines += [escape_plotly_text(fit_text(heading, 2 * MAX_NAME_WIDTH, 3))] if heading else []
        lines += [
            f"{escape_plotly_text(fit_text(name, MAX_NAME_WIDTH))}: %{{customdata[{column}]:.4~g}}"
            for column, (name, _) in enumerate(rows, 1)
        ]
        columns = [indices, *(column[indices] for _, column in rows)]
        size = {"size": scale * self._scene.dot_size * self._side, "line": {"width": 0}}
        return self._build_dots(
            self._scene.layout.points[indices],
            size | marker,
            customdata=np.column_stack(columns).astype(np.float32),
            hovertemplate="<br>".join(lines) + "<extra></extra>",
            hoverinfo="all",
            **(
                {"text": [escape_plotly_text(sites.ids[site]) for site in indices]}
                if sites.ids
                else {}
            ),
        )

    def _build_categories(self, categories: Categories) -> list[Spec]:
        traces, ridges = [], []
        for number, category in categories.entries.items():
            if not len(indices := np.flatnonzero(categories.labels == number)):
                continue
            marker: Spec = {
                "color": category.colour,
                "symbol": _SHAPES.get(category.shape, category.shape),
            }
            values = {}
            if categories.probabilities is not None and number >= 0:
                probabilities = values["Confidence"] = categories.probabilities[:, number]
                if self._scene.rows:
                    ridges.append(self._build_ridge(number, probabilities, category.colour))
            trace = self._build_sites(
                indices, 0.7 if number < 0 else 1, marker, category.name, values
            )
            name = {
                "name": escape_plotly_text(fit_text(category.name, MAX_NAME_WIDTH)),
                "showlegend": bool(category.name),
            }
            traces.append(trace | name)
        return [*ridges, *traces]

    def _build_ridge(self, number: int, probabilities: Floats, colour_code: str) -> Spec:
        x, row = self._scene.layout.points[:, 0], [*self._scene.rows].index(number)
        order = x.argsort()[:: 1 + len(x) // _MAX_SVG_POINTS]
        points = np.column_stack([x[order], row + 0.8 * probabilities[order]])
        outline = np.vstack([[x.min(), row], points, [x.max(), row]])
        fill = {"mode": "none", "fill": "toself", "fillcolor": format_rgba(colour_code, 0.3)}
        return self._build_dots(outline, {}, type="scatter", **fill)

    def _build_values(self, colouring: Values) -> list[Spec]:
        is_known, (low, high) = np.isfinite(colouring.values), colouring.limits
        finite_indices = np.flatnonzero(is_known)[colouring.values[is_known].argsort(kind="stable")]
        values = {colouring.label: colouring.values} | (
            {} if colouring.errors is None else {"±": colouring.errors}
        )
        marker: Spec = {"color": get_colour(0)}
        bars = {}
        if self._scene.is_coloured_by_scale:
            # Below the map, because in a narrow column a scale at its side would halve it.
            title = {
                "text": escape_plotly_text(fit_text(colouring.label, 50)),
                "side": "top",
                "font": {"size": 12},
            }
            scale = {"orientation": "h", "thickness": 10, "len": 0.8, "outlinewidth": 0}
            scale |= {"yref": "container", "y": 0.098, "yanchor": "bottom", "ypad": 0}
            scale |= {"title": title, "nticks": 5, "tickfont": {"size": 11}}
            marker = {
                "color": colouring.values[finite_indices].astype(np.float32),
                "colorscale": SEQUENTIAL_COLOURMAP.capitalize(),
                "cmin": low,
                "cmax": high,
                "colorbar": scale | {"exponentformat": "power"},
            }
        elif colouring.errors is not None:
            bars = {
                "error_y": {
                    "array": colouring.errors[finite_indices],
                    "width": 0,
                    "color": get_colour(0),
                }
            }
        return [
            self._build_sites(
                np.flatnonzero(~is_known), 0.6, {"color": GRID_COLOUR}, "No value", {}
            ),
            self._build_sites(finite_indices, 1.1, marker, "", values) | bars,
        ]

    def _build_marks(self) -> list[Spec]:
        """Each mark has an outline in the background colour, so that it shows on any dot.

        The square on the selected site has no legend entry.
        """
        traces = []
        for name, symbol, size, sites in self._scene.marks:
            points = self._scene.layout.points[sites]
            marker = {
                "symbol": _SYMBOLS.get(symbol, f"{symbol}-open"),
                "size": size * self._side * (0.75 if symbol == "cross" else 1),
            }
            halo, mark = (
                marker | {"color": colour_code, "line": {"width": width, "color": colour_code}}
                for colour_code, width in (
                    (self._theme.background, 2.5),
                    (self._theme.foreground, 1.2),
                )
            )
            traces += [
                self._build_dots(points, halo),
                self._build_dots(points, mark, name=name, showlegend=symbol != "square"),
            ]
        return traces

    def _build_tags(self) -> list[Spec]:
        """A tag that is wider than its disc has no border."""
        if not (tags := self._scene.tags):
            return []
        foreground, background = self._theme
        lines = np.array([[*tag.line, [np.nan] * 2] for tag in tags]).reshape(-1, 2)
        is_short = [len(tag.category.tag) <= 2 for tag in tags]
        border_colours = [
            tag.category.colour if fits else background
            for tag, fits in zip(tags, is_short, strict=True)
        ]
        disc = {"color": background, "size": 17, "line": {"color": border_colours, "width": 2}}
        return [
            self._build_dots(lines, {}, mode="lines", line={"color": foreground, "width": 0.8}),
            self._build_dots(np.array([tag.position for tag in tags]), disc),
            self._build_text([tag.position for tag in tags], [tag.category.tag for tag in tags], 10)
            | {"type": self._trace_type},
        ]

    def _build_annotations(self) -> list[Spec]:
        if not (annotations := self._scene.layout.annotations):
            return []
        sizes = [13 if annotation.is_title else 10 for annotation in annotations]
        trace = self._build_text(
            [annotation[:2] for annotation in annotations],
            [annotation.text for annotation in annotations],
            sizes,
        )
        return [
            trace
            | {
                "textposition": [
                    _TEXT_POSITIONS[annotation.alignment] for annotation in annotations
                ]
            }
        ]

    def _build_text(self, positions: list[Any], texts: list[str], size: Any) -> Spec:
        """As one trace, because the browser lays annotations out slowly."""
        font = {"size": size, "color": self._theme.foreground}
        return self._build_dots(
            np.array(positions),
            {},
            type="scatter",
            mode="text",
            text=[*map(escape_plotly_text, texts)],
            textfont=font,
            unselected={"textfont": {"color": self._theme.foreground}},
        )
