"""Property values, indexed by name, site and source."""

from collections.abc import Iterable, Mapping

import numpy as np

from aml.core import limits
from aml.core.arrays import Floats
from aml.core.property_names import MAX_PROPERTIES, normalize_property_name

PropertyValues = Mapping[int, Mapping[str, float | None]]  # by site and name; None removes


class PropertyIndex:
    """The newest value applies. If its source removes it, the previous value applies again."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # first spelling, by normalized name
        self._values: dict[str, dict[int, dict[str | None, float]]] = {}  # by key, site and source

    def add(self, site: int, values: Mapping[str, float | None], source: str | None) -> None:
        for name, value in values.items():
            self.names.setdefault(key := normalize_property_name(name), name)
            sites = self._values.setdefault(key, {})
            sites.setdefault(site, {}).pop(source, None)
            if value is not None:
                sites[site][source] = value
            if not sites[site]:
                del sites[site]
            if not sites:
                del self._values[key], self.names[key]

    def find_changes(self, values: PropertyValues, source: str | None) -> PropertyValues:
        """Return the `values` that differ from those stored for `source`.

        Raises `TooLargeError` if they would exceed `MAX_PROPERTIES`.
        """
        changes: dict[int, dict[str, float | None]] = {}
        for site, row in values.items():
            for name, value in row.items():
                if (
                    self._values.get(normalize_property_name(name), {}).get(site, {}).get(source)
                    != value
                ):
                    changes.setdefault(site, {})[name] = value
        self.check_property_limit(name for row in changes.values() for name in row)
        return changes

    def check_property_limit(self, names: Iterable[str]) -> None:
        if new_keys := set(map(normalize_property_name, names)) - self.names.keys():
            limits.check_limit(len(self.names) + len(new_keys), MAX_PROPERTIES, "properties")

    def add_removals(self, source: str, values: PropertyValues) -> PropertyValues:
        """Return `values`, with None added for every other value stored for `source`."""
        rows = {site: dict(row) for site, row in values.items()}
        given_keys = {
            (site, normalize_property_name(name)) for site, row in values.items() for name in row
        }
        for key, sites in self._values.items():
            for site, by_source in sites.items():
                if source in by_source and (site, key) not in given_keys:
                    rows.setdefault(site, {})[self.names[key]] = None
        return rows

    def get_sources(self) -> set[str | None]:
        return {
            name
            for sites in self._values.values()
            for by_source in sites.values()
            for name in by_source
        }

    def to_arrays(self, site_count: int) -> dict[str, Floats]:
        """Return each property's newest value at each of `site_count` sites, or NaN."""
        arrays = {}
        for key, sites in self._values.items():
            arrays[self.names[key]] = values = np.full(site_count, np.nan)
            values[list(sites)] = [
                next(reversed(by_source.values())) for by_source in sites.values()
            ]
            values.flags.writeable = False
        return arrays
