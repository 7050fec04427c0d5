import numpy as np
import pytest
from synthetic_identifications import make_identification, make_random_sites

import aml
from aml.core.library import Pattern
from aml.plots.matplotlib_renderer.patterns import draw_heat_map, draw_scan
from aml.plots.plotly_renderer.patterns import render_heat_map, render_scan
from aml.plots.specifications.heat_map import build_heat_map
from aml.plots.specifications.result_maps import build_region_heat_map
from aml.plots.specifications.scan_plot import build_fit_plot


@pytest.mark.slow
def test_rows_are_site_patterns_grouped_by_region(library):
    result = aml.map_library(library, kernel="cosine")
    heat = build_region_heat_map(result)
    image, rows = render_heat_map(heat).data
    sites = [row[0] for row in rows.customdata]
    assert sorted(sites) == [*range(len(library.sites))]
    assert (np.diff(result.phase_map.labels[sites]) >= 0).all()
    tallest = library.axis[library.patterns[sites].argmax(axis=1)]
    columns = ((tallest - image.x0) / image.dx).round().astype(int).clip(0, image.z.shape[1] - 1)
    assert (image.z[np.arange(len(sites)), columns] == 255).all()
    np.testing.assert_array_equal(draw_heat_map(heat).axes[0].images[0].get_array(), image.z)


def test_downsampling_keeps_a_narrow_peak_and_its_site():
    axis = np.linspace(20, 80, 5000)

    def pattern_at(site):
        counts = np.zeros(len(axis))
        counts[[1000, 3333]] = 100, 100 * (site == 777)
        return Pattern(axis, counts)

    heat = build_heat_map("", make_random_sites("ABC", 1500), np.arange(1500), pattern_at)
    assert heat.image.size < 250_000
    [(row, _)] = np.argwhere(heat.image[:, 300:] == 255)
    assert heat.members[row][0] == 777


def test_gaps_are_blank_and_a_substrate_does_not_set_the_scale():
    axis = np.linspace(0, 70, 701)
    counts = np.zeros(701)
    counts[[105, 505]], counts[600:650] = (5, 5000), np.nan
    scans = [Pattern(axis, counts), Pattern(axis[:350], counts[:350])]
    image = build_heat_map(
        "", make_random_sites("AB", 2), np.arange(2), scans.__getitem__, None, ((50, 51),)
    ).image
    assert image[:, 104:106].max(axis=1).tolist() == [255, 255]
    assert (image[0, 602:648].max(), image[1, 352:].max(), image[0, 200]) == (0, 0, 1)


def test_both_renderers_draw_scan_fit_and_peaks():
    found = make_identification({"p": [0.75], "q": [0.25]})
    plot, curves = build_fit_plot(found, 0, "", [25]), found.curves(0)
    traces = {trace.name: trace for trace in render_scan(plot).data}
    top, _, bottom = draw_scan(plot).axes
    for line, name, y in zip(
        top.lines, ("Scan", "Fit"), (curves.scan.intensity, curves.fitted), strict=False
    ):
        np.testing.assert_allclose([line.get_ydata(), traces[name].y], [y, y], rtol=1e-6)
    np.testing.assert_allclose(bottom.lines[0].get_ydata(), np.sin(plot.axis), atol=1e-9)
    assert top.texts[0].xy == pytest.approx((*traces["Peak"].x, *traces["Peak"].y))
    assert top.texts[0].xy == pytest.approx((25, 75 + 400 / 25), abs=1.5)
