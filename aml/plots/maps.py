"""Maps as figures for a paper."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from aml.campaign.result import Result
from aml.core.library import Sites
from aml.plots.matplotlib_renderer.maps import draw_maps
from aml.plots.specifications.layout import View
from aml.plots.specifications.result_maps import (
    build_confidence_map,
    build_labels_map,
    build_region_map,
    get_computed_origin,
)
from aml.plots.specifications.site_map import Marks, SiteMap, Values


def plot_map(result: Result, view: View | None = None) -> Figure:
    """Regions on the left and confidence on the right, over `composition` or the `wafer`."""
    verb = "sampled" if get_computed_origin(result.title) else "measured"
    measured = f"{result.phase_map.measured.sum()} of {len(result.sites)} sites {verb}"
    return draw_maps(
        [build_region_map(result, view=view), build_confidence_map(result, view=view)],
        f"{result.title}: {measured}; {result.settings.kernel_title}",
    )


def plot_labels(sites: Sites, labels: NDArray[np.generic], title: str) -> Figure:
    """A map of given labels, such as the experts'."""
    return draw_maps([build_labels_map(sites, labels)], title)


def plot_values(
    sites: Sites,
    colourings: Mapping[str, Values],
    title: str,
    marks: Marks | None = None,
    view: View | None = None,
) -> Figure:
    """A map under each heading of `colourings`, such as a property beside its uncertainty."""
    maps = [
        SiteMap(sites, name, values, marks or Marks(), view) for name, values in colourings.items()
    ]
    return draw_maps(maps, title, columns=3 if len(maps) == 3 else 2)
