import numpy as np
import pytest
from matplotlib.collections import PathCollection
from synthetic_identifications import (
    make_identification,
    make_overlapping_identification,
    make_random_sites,
)

from aml.core.library import Sites
from aml.plots.fields import plot_fields, plot_misfit, plot_phase
from aml.plots.matplotlib_renderer.figures import render_figure

LAYOUTS = {
    "one variable": Sites(np.linspace(300, 900, 40)[:, None], ("T",)),
    "positions": Sites(np.random.default_rng(0).uniform(-9, 9, (60, 2)), ("x", "y")),
    **{f"{count} elements": make_random_sites("ABCDE"[:count]) for count in range(2, 6)},
}


@pytest.mark.slow
@pytest.mark.parametrize("sites", LAYOUTS.values(), ids=LAYOUTS)
def test_the_diagram_shows_each_site_once_and_its_legends_fit(sites):
    found = make_overlapping_identification(
        sites, [f"$x^$ {'long ' * 12}{number}" for number in range(9)]
    )
    figure = plot_fields(found, sites)
    dots = [group for group in figure.axes[0].collections if isinstance(group, PathCollection)]
    assert sum(len(group.get_offsets()) for group in dots) == len(sites)
    figure.draw_without_rendering()
    for legend in figure.legends:
        box = legend.get_window_extent()
        assert all(figure.bbox.contains(*corner) for corner in box.corners())
        assert not box.overlaps(figure.axes[0].bbox)
    assert b"phase 1, $x^$ long" in render_figure(plot_phase(found, sites, found.phases[0]), "svg")
    assert b"Wafer $1$: what the phases" in render_figure(plot_misfit(found, sites), "svg")


@pytest.mark.parametrize(
    ("cell", "titles"),
    [((3, 3, 3), "a"), ((3, 3, 5), "ac"), ((3, 4, 5), "abc")],
)
def test_each_distinct_cell_edge_is_mapped_where_phase_is_present(cell, titles):
    sites = Sites(np.array([[0.0, 0], [1, 0], [0, 1]]), ("x", "y"))
    found = make_identification({"p": [1, 0.5, 0.001]}, sites, cell=cell)
    _, *maps = [axes for axes in plot_phase(found, sites, found.phases[0]).axes if axes.get_title()]
    assert "".join(axes.get_title()[-1] for axes in maps) == titles
    assert maps[-1].collections[-1].get_array().tolist() == pytest.approx(
        [1.005 * cell[-1], 1.01 * cell[-1]]
    )
