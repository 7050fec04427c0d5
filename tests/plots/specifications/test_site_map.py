"""What both libraries draw of one description."""

import base64
import json
import warnings
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.colors import to_hex
from mpltern import TernaryAxes
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist, pdist
from synthetic_identifications import make_random_sites

import aml
from aml.core.library import Sites
from aml.plots.maps import plot_values
from aml.plots.matplotlib_renderer import fonts
from aml.plots.matplotlib_renderer.figures import render_figure
from aml.plots.matplotlib_renderer.maps import draw_maps
from aml.plots.plotly_renderer.maps import render_site_map
from aml.plots.specifications.layout import compute_layout, list_views
from aml.plots.specifications.result_maps import build_confidence_map, build_labels_map
from aml.plots.specifications.site_map import Marks, SiteMap, Values

GRID = np.array([(x, y) for x in range(30) for y in range(4)], float)
LAYOUTS = {
    "a strip of wafer": Sites(GRID, ("x", "y")),
    "two columns": Sites(GRID * [30, 0.01], ("T", "p")),
    **{f"{count} elements": make_random_sites("ABCDE"[:count], 150) for count in range(2, 6)},
}
each_layout = pytest.mark.parametrize("sites", LAYOUTS.values(), ids=LAYOUTS)


def build_regions(sites, names=("a", "b", "c")):
    nearest = cdist(sites.compositions, sites.compositions[[0, 50, 100]]).argmin(axis=1)
    return build_labels_map(sites, np.array(names)[nearest])


def get_svg_texts(figure):
    root = ElementTree.fromstring(render_figure(figure, "svg"))
    return [node.text for node in root.iter("{http://www.w3.org/2000/svg}text")]


def get_site_traces(figure):
    return [trace for trace in figure.data if trace.customdata is not None]


@each_layout
def test_renderers_agree_on_site_positions_and_colours(sites):
    site_map = replace(build_regions(sites), marks=Marks(requested=[7]))
    drawn = {dots.get_label(): dots for dots in draw_maps([site_map]).axes[0].collections}
    figure, seen = render_site_map(site_map), {}
    for trace in get_site_traces(figure):
        positions, dots = np.column_stack([trace.x, trace.y]), drawn[trace.name]
        np.testing.assert_allclose(positions, dots.get_offsets(), atol=1e-6)
        assert to_hex(dots.get_facecolor()[0]) == trace.marker.color.lower()
        numbers = [int(row[0]) for row in trace.customdata]
        np.testing.assert_allclose(trace.customdata[:, 1:], sites.compositions[numbers], rtol=1e-6)
        seen |= dict(zip(numbers, positions, strict=True))
    assert sorted(seen) == [*range(len(sites))]
    [star] = figure.select_traces({"name": "Next"})
    np.testing.assert_allclose([seen[7]] * 2, [[*star.x, *star.y], *drawn["Next"].get_offsets()])


@each_layout
def test_labels_do_not_overlap_sites(sites):
    figure = draw_maps([build_regions(sites, ("Wide " * 40, "体心立方" * 30, "c" * 300))])
    figure.draw_without_rendering()
    axes, [legend] = figure.axes[0], figure.legends
    tags = [text for text in axes.texts if text.get_bbox_patch()]
    assert len(tags) == (0 if compute_layout(sites).kind == "line" else 3)
    dots = np.vstack([d.get_offsets() for d in axes.collections if hasattr(d, "get_sizes")])
    for text in axes.texts:
        box = (text.get_bbox_patch() or text).get_window_extent()
        assert not box.padded(1).count_contains(axes.transData.transform(dots))
    box = legend.get_window_extent()
    assert box.y1 < axes.bbox.y0
    assert figure.bbox.count_contains(box.corners()) == 4


def test_cropped_ternary_has_element_labels_and_limit_ticks():
    fractions = np.array([[0.915, 0.035, 0.05], [0.615, 0.335, 0.05], [0.615, 0.035, 0.35]])
    site_map = SiteMap(Sites(fractions, ("Fe", "Ga", "Pd")))
    [axes] = draw_maps([site_map]).axes
    assert isinstance(axes, TernaryAxes)
    labels = [axes.get_tlabel(), axes.get_llabel(), axes.get_rlabel()]
    assert labels == ["Fe fraction", "Ga fraction", "Pd fraction"]
    limits = [axes.get_tlim(), axes.get_llim(), axes.get_rlim()]
    np.testing.assert_allclose(limits, [(0.6, 0.95), (0, 0.35), (0.05, 0.4)])
    ticks = [axis.get_ticklocs()[[0, -1]] for axis in (axes.taxis, axes.laxis, axes.raxis)]
    np.testing.assert_allclose(ticks, limits)
    drawn = axes.transProjection.inverted().transform(axes.collections[0].get_offsets())
    np.testing.assert_allclose(drawn, fractions)
    assert set(render_site_map(site_map).data[-1].text) > {*labels, "0.6", "0.95", "0.4"}


@pytest.mark.parametrize("fractions", [(0.2, 0.3, 0.5), (1, 0, 0), (1 / 3, 1 / 3, 1 / 3)])
def test_ternary_of_one_composition_has_a_nonempty_triangle(fractions):
    ticks = compute_layout(Sites(np.array([fractions] * 2, float), ("A", "B", "C"))).ticks
    assert ((ticks[:, 0] <= fractions) & (fractions <= ticks[:, -1])).all()
    assert (ticks[:, 0] < ticks[:, -1]).all()


@pytest.mark.parametrize("count", [4, 5, 8])
def test_projection_labels_each_element_near_its_maximum(count):
    sites = make_random_sites("ABCDEFGH"[:count], 400)
    layout = compute_layout(sites)
    positions = np.array([note[:2] for note in layout.annotations])
    assert [note.text for note in layout.annotations] == [*sites.elements]
    assert (Delaunay(layout.points).find_simplex(positions) < 0).all()
    nearest = cdist(layout.points[sites.compositions.argmax(axis=0)], positions).argmin(axis=1)
    assert nearest.tolist() == [*range(count)]


def test_narrow_wafer_has_equal_aspect():
    sites = replace(make_random_sites("ABC", len(GRID)), coordinates=GRID)
    assert list_views(sites) == ("composition", "wafer")
    for site_map in (SiteMap(sites, view="wafer"), SiteMap(Sites(GRID, ("x", "y")))):
        axes = draw_maps([site_map]).axes[0]
        stretch = pdist(axes.transData.transform(axes.collections[0].get_offsets())) / pdist(GRID)
        np.testing.assert_allclose(stretch, stretch[0])
        assert render_site_map(site_map).layout.yaxis.scaleanchor == "x"


@pytest.mark.parametrize("name", ["$x^$ and $y$", "<b>Fe</b> & 'Co'", '%{x} "q"', "_a\\$", "体心"])
def test_markup_in_names_is_escaped(name):
    sites = replace(LAYOUTS["3 elements"], elements=(name[:8], "B", "C"))
    site_map = replace(build_regions(sites, (name,) * 3), title=name)
    texts = get_svg_texts(draw_maps([site_map], name + "\x07"))
    assert {name, f"0: {name}"} <= set(texts)
    figure = render_site_map(site_map)
    [trace] = get_site_traces(figure)
    assert (unescape(trace.name), unescape(figure.layout.title.text)) == (f"0: {name}", name)
    assert not set("<$%") & {*trace.name, *figure.layout.title.text}
    assert "&quot;" not in trace.name  # which Plotly does not decode
    assert trace.hovertemplate.count("%{") == 4  # the site and its three shares


@pytest.mark.parametrize("kind", ["png", "pdf"])
def test_name_without_glyphs_is_replaced_by_its_number(kind):
    site_map = build_regions(LAYOUTS["3 elements"], ("\u0378\u0379",) * 3)  # not yet in Unicode
    only_number = replace(site_map.colouring.entries[0], name="0")
    expected = replace(site_map, colouring=replace(site_map.colouring, entries={0: only_number}))
    assert render_figure(draw_maps([site_map]), kind, 40) == render_figure(
        draw_maps([expected]), kind, 40
    )


def test_cjk_name_uses_fallback_font():
    if fonts.replace_missing_glyphs("体心") != "体心":
        pytest.skip("No font for Chinese is installed")
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # Matplotlib warns of each box
        first, second = (
            render_figure(draw_maps([SiteMap(make_random_sites("AB"))], t), dpi=40) for t in "体心"
        )
    assert first != second


@pytest.mark.slow
def test_confidence_scale_is_zero_to_one(library):
    result = aml.map_library(library, kernel="cosine")
    [dots] = [d for d in aml.plot_map(result).axes[1].collections if d.get_array() is not None]
    marker = get_site_traces(render_site_map(build_confidence_map(result)))[-1].marker
    assert dots.get_clim() == (marker.cmin, marker.cmax) == (0, 1)
    np.testing.assert_allclose(dots.get_array(), np.sort(result.phase_map.confidence))


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("value", [np.nan, 0, 1e-9])
def test_values_that_are_all_missing_or_equal_are_drawn(count, value):
    sites, colouring = (
        make_random_sites("ABC"[:count], 2),
        Values(np.full(2, value), "Kerr", "mrad"),
    )
    assert "Kerr (mrad)" in get_svg_texts(plot_values(sites, {"Mean": colouring}, ""))
    assert (
        sum(len(t.x) for t in get_site_traces(render_site_map(SiteMap(sites, "", colouring)))) == 2
    )


@pytest.mark.slow
def test_large_map_files_are_small_and_deterministic():
    site_map = build_regions(make_random_sites("ABC", 10_000))
    for kind in ("png", "svg", "pdf"):
        first, second = (render_figure(draw_maps([site_map]), kind) for _ in range(2))
        assert first == second
        assert len(first) < 500_000
    text = render_site_map(site_map).to_json()
    traces = [trace for trace in json.loads(text)["data"] if "customdata" in trace]
    assert {trace["type"] for trace in traces} == {"scattergl"}
    assert sum(len(base64.b64decode(trace["x"]["bdata"])) for trace in traces) == 4 * 10_000
    assert len(text) < 400_000


@pytest.mark.parametrize("count", [2, 3])
def test_each_tick_of_a_small_value_has_its_own_exponent(count):
    sites = LAYOUTS[f"{count} elements"]
    colouring = {"Ms": Values(np.linspace(0, 8e-6, len(sites)), "Ms")}
    assert "4e\N{MINUS SIGN}6" in get_svg_texts(plot_values(sites, colouring, ""))
