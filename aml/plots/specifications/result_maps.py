"""The site maps of a phase map, and of given labels."""

import numpy as np
from numpy.typing import NDArray

from aml.campaign.result import Result
from aml.core.library import Sites
from aml.core.phase_map import NO_REGION
from aml.plots.colours import NEUTRAL_COLOUR
from aml.plots.region_colours import assign_region_colours
from aml.plots.specifications.heat_map import HeatMap, build_heat_map
from aml.plots.specifications.layout import View
from aml.plots.specifications.site_map import Categories, Category, Marks, SiteMap, Values


def get_computed_origin(title: str) -> str | None:
    """`simulated` or `synthetic`, which `Library.title` has for computed patterns."""
    return next((origin for origin in ("simulated", "synthetic") if origin in title.lower()), None)


def build_marks(result: Result) -> Marks:
    """The measured sites and the bad ones. `dataclasses.replace` adds others."""
    measured, is_computed = result.phase_map.measured, bool(get_computed_origin(result.title))
    return Marks(np.flatnonzero(measured), list(result.flags), is_computed=is_computed)


def build_region_categories(result: Result) -> Categories:
    """Each region's name and colour, which every figure of the result shares."""
    phase_map, labels = result.phase_map, result.phase_map.known_labels
    if not (names := result.region_names):
        return Categories(np.zeros_like(labels), {0: Category("", NEUTRAL_COLOUR)})
    colours = assign_region_colours(result.sites, labels)
    entries = {
        number: Category(_prefix_number(number, name), colours[number], str(number))
        for number, name in names.items()
    }
    if phase_map.unknown.any():
        entries[NO_REGION] = Category("Unknown", NEUTRAL_COLOUR)
    return Categories(labels, entries, phase_map.probabilities * ~phase_map.unknown[:, None])


def _prefix_number(number: int, name: str) -> str:
    return name if name in (f"Region {number}", str(number)) else f"{number}: {name}"


def build_region_map(
    result: Result, marks: Marks | None = None, view: View | None = None
) -> SiteMap:
    return SiteMap(
        result.sites,
        "Phase regions",
        build_region_categories(result),
        marks or build_marks(result),
        view,
    )


def build_confidence_map(
    result: Result, marks: Marks | None = None, view: View | None = None
) -> SiteMap:
    """Always from 0 to 1, so that a colour means the same in every figure."""
    phase_map = result.phase_map
    has_region = ~phase_map.unknown & phase_map.measured.any()
    values = np.where(has_region, phase_map.confidence, np.nan)
    colouring = Values(values, "Probability of the site's region", span=(0, 1))
    return SiteMap(result.sites, "Confidence", colouring, marks or build_marks(result), view)


def build_labels_map(
    sites: Sites, labels: NDArray[np.generic], title: str = "", view: View | None = None
) -> SiteMap:
    """Given labels, such as the experts', coloured by the same rule as regions are."""
    names, numbers = np.unique(labels, return_inverse=True)
    colours, entries = assign_region_colours(sites, numbers), {}
    are_short = all(len(str(name)) <= 2 and str(name).isascii() for name in names)
    for number, name in enumerate(map(str, names)):
        tag = name if are_short else str(number)
        entries[number] = Category(
            f"Label {name}" if are_short else _prefix_number(number, name), colours[number], tag
        )
    return SiteMap(sites, title, Categories(numbers, entries), view=view)


def build_region_heat_map(result: Result) -> HeatMap:
    """The measured patterns of each region, in order of composition."""
    measured = np.flatnonzero(result.phase_map.measured)
    excluded = result.preparation.excluded if result.preparation else ()
    title = "Patterns by region, each scaled"
    return build_heat_map(
        title, result.sites, measured, result.pattern_at, build_region_categories(result), excluded
    )
