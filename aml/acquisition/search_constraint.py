"""The `within` constraint of a search: a region, or a crystal phase."""

from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from aml.core.arrays import Bools, Floats, Ints
from aml.core.errors import InputError
from aml.core.formatting import format_list
from aml.core.library import Sites
from aml.core.phase_map import PhaseMap
from aml.mapping.clustering import DECISIVE_MARGIN
from aml.mapping.extrapolation import extrapolate_regions
from aml.mapping.regions import Region
from aml.mapping.space import Space
from aml.readers.id_matching import normalize_id

_SITE_PREFIX = "site "  # "site ID" denotes the region that contains that site


def resolve_constraint(
    within: str, sites: Sites, regions: list[Region], candidates: list[str]
) -> str:
    """Normalise `within` for storage. Region numbers can change, so a region becomes a site id."""
    normalised = within.strip().casefold()
    if matches := [name for name in candidates if name.casefold() == normalised]:
        return matches[0]
    for region in regions:
        names = (region.name.casefold(), str(region.number), f"region {region.number}")
        if normalised in names and region.site is not None:
            return _SITE_PREFIX + sites.names[region.site]
    if normalised.startswith(_SITE_PREFIX):
        key = normalize_id(normalised.removeprefix(_SITE_PREFIX))
        if matches := [name for name in sites.names if normalize_id(name) == key]:
            return _SITE_PREFIX + matches[0]
    choices = [f"{_SITE_PREFIX}{sites.names[0]} (for the region that contains a site)"]
    choices += [f"{region.number} ({region.name})" for region in regions] + candidates
    hint = "" if regions else " Regions have no numbers or names before the first scans."
    raise InputError(
        f"within={within!r} names no region, site or candidate.{hint}"
        f" Choose from {format_list(choices, 12)}."
    )


def compute_inside_probabilities(
    within: str | None,
    sites: Sites,
    space: Space,
    phase_map: PhaseMap,
    main_phases: list[tuple[int, list[str]]],
) -> Floats:
    """Return each site's probability of being in `within`, a result of `resolve_constraint`."""
    if within is None:
        return np.ones(len(sites))
    if (anchor := get_anchor_site(within, sites)) is not None:
        is_anchor_labelled = phase_map.measured[anchor] or phase_map.converged
        return is_anchor_labelled * phase_map.probabilities[:, phase_map.labels[anchor]]
    has_phase = np.array([within in phases for _, phases in main_phases])
    if not has_phase.any():
        return np.zeros(len(sites))
    measured_indices = np.array([site for site, _ in main_phases])
    distances = DECISIVE_MARGIN * np.column_stack([~has_phase, has_phase])
    return extrapolate_regions(distances, measured_indices, space, None).probabilities[:, 0]


def find_neighbours(space: Space, is_selected: Bools) -> Bools:
    """Mark the selected sites, and those that have one among their nearest neighbours."""
    return is_selected | is_selected[_compute_neighbour_indices(space)].any(axis=1)


@lru_cache(maxsize=1)  # each choice of a batch needs them
def _compute_neighbour_indices(space: Space) -> Ints:
    """Return a row for each site, with its own index and those of its nearest neighbours.

    A close-packed grid in d dimensions has d · (d + 1) of them: 2 on a line and 6 in a plane.
    """
    site_count, dimension_count = space.points.shape
    neighbour_count = min(dimension_count * (dimension_count + 1), site_count - 1)
    _, indices = KDTree(space.points).query(space.points, neighbour_count + 1)
    return np.reshape(indices, (site_count, -1))


def get_anchor_site(within: str | None, sites: Sites) -> int | None:
    """Return the index of the site that `within` names, or None if it names no site."""
    name = (within or "").removeprefix(_SITE_PREFIX)
    return sites.names.index(name) if name != within and name in sites.names else None
