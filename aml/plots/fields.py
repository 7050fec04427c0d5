"""Maps of crystal phases: their fields, fractions and lattices, and the misfit."""

from collections import Counter

import numpy as np
from matplotlib.figure import Figure

from aml.core.arrays import Floats
from aml.core.library import Sites
from aml.phases.result import PRESENT, UNIDENTIFIED, Identification, Phase
from aml.plots.colours import NEUTRAL_COLOUR
from aml.plots.maps import plot_values
from aml.plots.matplotlib_renderer.maps import draw_maps
from aml.plots.region_colours import assign_region_colours
from aml.plots.specifications.site_map import Categories, Category, Shape, SiteMap, Values

_MAX_FIELD_COUNT = 24
_SHAPES: dict[int, Shape] = {1: "circle", 2: "square", 3: "triangle"}  # by the number of phases
_OUTLIER_PERCENT = 2  # per cent at each end, which do not set the range of a lattice map's colours


def number_phases(identification: Identification) -> dict[str, str]:
    """The short names that figures and tables use, since candidates' names can be long."""
    numbers = {phase.name: str(number) for number, phase in enumerate(identification.phases, 1)}
    return numbers | {UNIDENTIFIED: "?"}


def count_fields(identification: Identification) -> list[tuple[tuple[str, ...], int]]:
    """Each field with its count of scans, the largest first."""
    return Counter(filter(None, identification.fields)).most_common()


def find_distinct_edges(phase: Phase) -> dict[str, int]:
    """The cell's edges that do not just repeat an earlier one, each with its column."""
    if (cells := phase.cells) is None or np.isnan(cells).all():
        return {}
    return {
        name: edge
        for edge, name in enumerate("abc")
        if not any(np.allclose(cells[:, edge], other, equal_nan=True) for other in cells.T[:edge])
    }


def build_field_categories(identification: Identification, sites: Sites) -> Categories:
    """The phase diagram. A marker's shape encodes the field's count of phases."""
    numbers = number_phases(identification)
    common = sorted(count_fields(identification)[:_MAX_FIELD_COUNT], key=lambda pair: len(pair[0]))
    indices = {field: index for index, (field, _) in enumerate(common)}
    labels = np.array([indices.get(field, -1 if field else -2) for field in identification.fields])
    colours, entries = assign_region_colours(sites, labels), {}
    for index, (field, count) in enumerate(common):
        tag, shape = "+".join(numbers[name] for name in field), _SHAPES.get(len(field), "diamond")
        entries[index] = Category(
            f"{tag} ({_format_site_count(count)})", colours[index], tag, shape
        )
    if count := int((labels == -1).sum()):
        entries[-1] = Category(
            f"Smaller fields ({_format_site_count(count)})", NEUTRAL_COLOUR, shape="diamond"
        )
    if count := int((labels == -2).sum()):
        entries[-2] = Category(f"No phase ({_format_site_count(count)})", NEUTRAL_COLOUR)
    legend_lines = [
        f"Phase {number}: {name}"
        for name, number in numbers.items()
        if name in identification.fractions
    ]
    return Categories(labels, entries, legend_lines=legend_lines)


def _format_site_count(count: int) -> str:
    return "1 site" if count == 1 else f"{count:,} sites"


def build_phase_colourings(identification: Identification, phase: Phase) -> dict[str, Values]:
    """By heading: its fraction, and each distinct edge of its cell, or else its strain."""
    fraction = identification.fractions[phase.name]
    absent = np.where(fraction > PRESENT, 0, np.nan)
    colourings = {"Fraction": Values(fraction, "Share of the signal", span=(0, 1))}
    if phase.cells is None or not (edges := find_distinct_edges(phase)):
        strain = 100 * phase.strain + absent
        return colourings | {
            "Lattice": Values(strain, "Change in d spacings", "%", _compute_robust_range(strain))
        }
    for name, edge in edges.items():
        lengths = phase.cells[:, edge] + absent
        errors = None if phase.cell_errors is None else phase.cell_errors[:, edge]
        colourings[f"Lattice parameter {name}"] = Values(
            lengths, name, "Å", _compute_robust_range(lengths), errors
        )
    return colourings


def _compute_robust_range(values: Floats) -> tuple[float, float] | None:
    if np.isnan(values).all():
        return None
    low, high = np.nanpercentile(
        values, [_OUTLIER_PERCENT, 100 - _OUTLIER_PERCENT], method="nearest"
    )
    return low, high


def build_misfit_colourings(identification: Identification) -> dict[str, Values]:
    """By heading: the misfit, and the unidentified share if there is one."""
    fractions = {"Misfit": (identification.misfit, "Share of the signal left, by root mean square")}
    if UNIDENTIFIED in identification.fractions:
        fractions["Unidentified"] = (identification.fractions[UNIDENTIFIED], "Share of the signal")
    return {
        name: Values(values, title, span=(0, float(np.nanmax(values, initial=PRESENT))))
        for name, (values, title) in fractions.items()
    }


def plot_fields(identification: Identification, sites: Sites) -> Figure:
    diagram = SiteMap(sites, colouring=build_field_categories(identification, sites))
    return draw_maps([diagram], f"{identification.title}: phase fields")


def plot_phase(identification: Identification, sites: Sites, phase: Phase) -> Figure:
    title = (
        f"{identification.title}: phase {number_phases(identification)[phase.name]}, {phase.name}"
    )
    return plot_values(sites, build_phase_colourings(identification, phase), title)


def plot_misfit(identification: Identification, sites: Sites) -> Figure:
    return plot_values(
        sites,
        build_misfit_colourings(identification),
        f"{identification.title}: what the phases do not explain",
    )
