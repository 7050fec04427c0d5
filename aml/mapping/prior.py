"""Put expected regions on this library's sites, in the form that a run stores."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from aml.core import limits
from aml.core.arrays import Floats, Ints, to_finite_array
from aml.core.errors import InputError
from aml.core.formatting import format_list
from aml.core.library import Sites
from aml.readers.tables.headings import parse_element_heading
from aml.readers.tables.map_axes import MIN_SERIES_ROWS_PER_SITE
from aml.readers.tables.prior import UNKNOWN_REGION, Prior, encode_regions, read_prior
from aml.store.facts import PriorState

PriorLike = Prior | ArrayLike | Sequence[Any] | str | Path

# In steps of the prior's own grid. No point inside a grid is further than the first from a node.
_FULL_WEIGHT_STEPS, _ZERO_WEIGHT_STEPS = 0.75, 1.25
_STEP_NEIGHBOUR_RANK = (
    4  # the one whose distance is a step, so that rows of close points are bridged
)
_MAX_STEP = 0.15  # as a distance between atomic fractions: about 10 at% of one for another
_TOTAL_TOLERANCE = 0.03  # totals within this fraction of the whole imply no further element


def build_prior_state(given: PriorLike, sites: Sites) -> PriorState:
    """Each site's expected region, and a weight that is 0 where the prior says nothing."""
    name = "The prior"
    if isinstance(given, str | Path):
        name, given = Path(given).name, read_prior(given, sites)
    prior = given if isinstance(given, Prior) else Prior(given)
    labels = np.asarray(prior.labels, dtype=object)
    if labels.ndim != 1:
        raise InputError("A prior is a list of labels, a file, or a Prior.")
    limits.check_limit(len(labels), 2 * limits.MAX_SITES, "labels in a prior")
    regions = encode_regions(labels.tolist())
    weights = _check_confidence(prior, len(labels), name) * (regions != UNKNOWN_REGION)
    if prior.compositions is not None:
        rows, proximity = _find_nearest_rows(prior, regions, sites, name)
        regions, weights = regions[rows], weights[rows] * proximity
    elif len(labels) != len(sites):
        raise InputError(f"{name} has {len(labels)} labels, but there are {len(sites)} sites.")
    weights = weights.round(3)
    regions = encode_regions(np.where(weights > 0, regions, UNKNOWN_REGION).tolist())
    count = regions.max() + 1
    if count > limits.MAX_PHASES or count == len(sites) > 2:
        raise InputError(
            f"{name} has {count} different labels on {len(sites)} sites. A label names a region, "
            f"which many sites share, and there may be up to {limits.MAX_PHASES}."
        )
    if count < 2:
        raise InputError(
            f"{name} has {'only one' if count else 'no'} region on this library, so it shows no "
            "boundary. Empty labels, `unknown` and -1 count as none."
        )
    return {"regions": regions.tolist(), "weights": weights.tolist()}


def _check_confidence(prior: Prior, count: int, name: str) -> Floats:
    if prior.confidence is None:
        return np.ones(count)
    values = to_finite_array(prior.confidence, "prior's confidence", 1)
    if len(values) != count or values.min() < 0 or values.max() > 1 + 1e-6:
        raise InputError(f"{name} needs a confidence from 0 to 1 for each of its {count} labels.")
    return values


def _find_nearest_rows(prior: Prior, regions: Ints, sites: Sites, name: str) -> tuple[Ints, Floats]:
    """For each site, the nearest row of the prior, and from 1 to 0 how near that is."""
    assert prior.compositions is not None
    values = to_finite_array(prior.compositions, "prior's composition table", 2)
    names = [_normalize_column_name(element) for element in prior.elements or sites.elements]
    if values.shape != (len(regions), len(set(names))) or len(set(names)) < len(names):
        raise InputError(
            f"{name} has {len(regions)} labels and the columns {format_list(names, 12)}, but "
            f"compositions of the shape {values.shape}."
        )
    prior_data, site_data, max_step = _convert_to_common_space(
        dict(zip(names, values.T, strict=True)), sites, name
    )
    if prior_data.shape == site_data.shape and np.allclose(prior_data, site_data, atol=1e-4):
        return np.arange(len(sites)), np.ones(len(sites))
    positions, first = np.unique(prior_data, axis=0, return_index=True)
    if len(
        np.unique(np.column_stack([prior_data, regions]), axis=0)
    ) >= MIN_SERIES_ROWS_PER_SITE * len(positions):
        raise InputError(
            f"{name} gives different labels to rows with the same "
            f"{format_list(sites.elements, 12)}. Keep the rows of one condition, such as one "
            "temperature."
        )
    tree = KDTree(positions)
    distances, nearest = tree.query(site_data)
    steps = tree.query(positions[nearest], [min(_STEP_NEIGHBOUR_RANK + 1, len(positions))])[0][:, 0]
    steps = steps.clip(1e-9, max_step)
    proximity = (
        (_ZERO_WEIGHT_STEPS - distances / steps) / (_ZERO_WEIGHT_STEPS - _FULL_WEIGHT_STEPS)
    ).clip(0, 1)
    if not proximity.any():
        raise InputError(
            f"{name} is nowhere near this library: it has {_format_ranges(names, values)}, and the "
            f"library {_format_ranges(sites.elements, sites.compositions)}. "
            "Check its elements and units."
        )
    return first[nearest], proximity


def _convert_to_common_space(
    prior_data: dict[str, Floats], sites: Sites, name: str
) -> tuple[Floats, Floats, float]:
    """The prior's rows and the sites as points, and the widest step that a label may reach."""
    site_data = dict(
        zip(map(_normalize_column_name, sites.elements), sites.compositions.T, strict=True)
    )
    has_positions = list(prior_data) == ["x", "Y"] and not site_data.keys() >= prior_data.keys()
    if has_positions and sites.coordinates is not None:
        site_data = dict(zip(prior_data, np.transpose(sites.coordinates), strict=True))
    elif sites.is_mixture and site_data.keys() & prior_data.keys():
        return *_convert_to_fractions(prior_data, site_data, name), _MAX_STEP
    if missing := [element for element in site_data if element not in prior_data]:
        raise InputError(
            f"{name} has the columns {format_list([*prior_data], 12)}, and lacks "
            f"{format_list(missing, 12)}, which this library is mapped over."
        )
    points, rows = (
        np.column_stack([side[axis] for axis in site_data]) for side in (site_data, prior_data)
    )
    spread = np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1.0)
    return rows / spread, points / spread, 1.0


def _convert_to_fractions(
    prior_data: dict[str, Floats], site_data: dict[str, Floats], name: str
) -> tuple[Floats, Floats]:
    """An element that one side lacks is absent there, unless it must be the prior's balance."""
    totals = np.sum([*prior_data.values()], axis=0)
    whole = 100 if totals.max() > 1.5 else 1
    missing = [element for element in site_data if element not in prior_data]
    if missing and np.median(totals) < whole * (1 - _TOTAL_TOLERANCE):
        if len(missing) > 1:
            raise InputError(
                f"{name} has {format_list([*prior_data], 12)}, which do not add up to a whole. "
                f"Add columns for {format_list(missing, 12)}."
            )
        prior_data = prior_data | {missing[0]: (whole - totals).clip(0)}
    elif totals.min() <= 0:
        raise InputError(f"{name} has no element in row {totals.argmin() + 1}.")
    rows, points = (
        np.column_stack(
            np.broadcast_arrays(*(side.get(element, 0.0) for element in site_data | prior_data))
        )
        for side in (prior_data, site_data)
    )
    return rows / rows.sum(axis=1, keepdims=True), points / points.sum(axis=1, keepdims=True)


def _normalize_column_name(name: str) -> str:
    heading = parse_element_heading(name)
    return heading.element if heading else name.casefold()


def _format_ranges(names: Sequence[str], values: Floats) -> str:
    spans = zip(names, values.min(axis=0), values.max(axis=0), strict=True)
    return format_list([f"{name} {low:.3g} to {high:.3g}" for name, low, high in spans], 12)
