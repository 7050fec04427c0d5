"""The property maps for one phase map, each fitted lazily on first access."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial

import numpy as np

from aml.acquisition.property_search import PropertySearch
from aml.acquisition.search_constraint import compute_inside_probabilities, find_neighbours
from aml.campaign.settings import Settings
from aml.core.arrays import Floats
from aml.core.library import Sites
from aml.core.phase_map import PhaseMap
from aml.core.property_names import find_matching_properties, find_property
from aml.mapping.property_map import PropertyMap, map_property
from aml.mapping.space import Space


class PropertyMaps(Mapping[str, PropertyMap]):
    """`main_phases` lists the crystal phases of measured sites, if the run has candidates."""

    def __init__(
        self,
        values: Mapping[str, Floats],
        sites: Sites,
        settings: Settings,
        phase_map: PhaseMap,
        main_phases: list[tuple[int, list[str]]],
    ) -> None:
        self._values, self._sites, self._settings = values, sites, settings
        self._phase_map, self._main_phases = phase_map, main_phases
        self._maps: dict[str, PropertyMap] = {}

    def __getitem__(self, name: str) -> PropertyMap:
        if name not in self._maps:
            values = self._values[name].copy()
            values[list(self._settings.exclude)] = np.nan
            self._maps[name] = map_property(values, self._space, self._phase_map.probabilities)
        return self._maps[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    @cached_property
    def search(self) -> PropertySearch | None:
        """None without an objective, or before its property has a value."""
        settings = self._settings
        if not settings.objective or not find_matching_properties(settings.objective, self):
            return None
        name = find_property(settings.objective, self)
        inside_probabilities = compute_inside_probabilities(
            settings.within, self._sites, self._space, self._phase_map, self._main_phases
        )
        inside_probabilities[list(settings.exclude)] = 0
        neighbour_finder = (
            None if settings.within is None else partial(find_neighbours, self._space)
        )
        return PropertySearch(
            name, 1 if settings.maximise else -1, self[name], inside_probabilities, neighbour_finder
        )

    @cached_property
    def _space(self) -> Space:
        return Space(self._sites, self._settings.get_allowed_sites(len(self._sites)))
