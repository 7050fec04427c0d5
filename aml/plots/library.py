"""Figures of what was read, before any map is made."""

from matplotlib.figure import Figure

from aml.core.library import Library, Pattern, Sites
from aml.plots.colours import get_colour
from aml.plots.matplotlib_renderer.figures import add_axes_at, create_figure
from aml.plots.matplotlib_renderer.fonts import replace_missing_glyphs
from aml.plots.matplotlib_renderer.maps import MAP_SIDE_INCHES, draw_maps, draw_scene
from aml.plots.matplotlib_renderer.patterns import draw_heat_map_on_axes, draw_scan
from aml.plots.specifications.heat_map import build_library_heat_map
from aml.plots.specifications.scan_plot import build_scan_plot
from aml.plots.specifications.scene import build_scene
from aml.plots.specifications.site_map import SiteMap
from aml.plots.text import escape_matplotlib_text, fit_text


def plot_pattern(pattern: Pattern, title: str) -> Figure:
    return draw_scan(build_scan_plot(pattern, title, colour_code=get_colour(0)))


def plot_sites(sites: Sites, title: str) -> Figure:
    return draw_maps([SiteMap(sites, f"{len(sites):,} sites")], title)


def plot_library(library: Library) -> Figure:
    """The sites, and their patterns as an image."""
    figure, sites = create_figure(11.4, 5.9, library.title, has_manual_layout=True), library.sites
    draw_scene(figure, 0.9, 0.9, build_scene(SiteMap(sites)), f"{len(sites):,} sites")
    heat_map, heat_map_axes = (
        build_library_heat_map(library),
        add_axes_at(figure, 6.1, 0.9, 5, MAP_SIDE_INCHES),
    )
    draw_heat_map_on_axes(heat_map_axes, heat_map)
    rows = range(0, len(heat_map.members), 1 + len(heat_map.members) // 10)
    names = [
        replace_missing_glyphs(
            escape_matplotlib_text(fit_text(sites.names[heat_map.members[row].min()], 8))
        )
        for row in rows
    ]
    heat_map_axes.set_yticks([row + 0.5 for row in rows], names)
    heat_map_axes.set_ylabel("Site")
    return figure
