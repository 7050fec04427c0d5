"""A phase map, with the data needed to plot and report it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from aml.acquisition.property_search import Best
from aml.campaign.kernel_cache import get_prepared_patterns
from aml.campaign.property_maps import PropertyMaps
from aml.campaign.record import Record
from aml.campaign.region_names import resolve_region_names
from aml.campaign.settings import Settings
from aml.core.arrays import Bools, Floats
from aml.core.library import Pattern, Sites
from aml.core.phase_map import PhaseMap
from aml.diffraction.preparation import Preparation
from aml.mapping.regions import Mixture, Region, describe_regions, find_mixtures


@dataclass(frozen=True, eq=False)
class Result:
    """`flags` gives the reason for each site that was excluded, skipped or has no good scan."""

    title: str
    sites: Sites
    settings: Settings
    phase_map: PhaseMap
    preparation: Preparation | None
    prepared: dict[int, Floats]
    pattern_at: Callable[[int], Pattern]
    flags: dict[int, str]
    names: dict[int, str] = field(default_factory=dict)
    properties: dict[str, Floats] = field(default_factory=dict)  # as measured, with NaN elsewhere
    main_phases: list[tuple[int, list[str]]] = field(default_factory=list)  # by measured site

    @cached_property
    def property_maps(self) -> PropertyMaps:
        return PropertyMaps(
            self.properties, self.sites, self.settings, self.phase_map, self.main_phases
        )

    @cached_property
    def best(self) -> Best | None:
        """None unless the objective has a value at a site within its constraint."""
        search = self.property_maps.search
        return search.find_best(self.phase_map) if search else None

    @property
    def region_names(self) -> dict[int, str]:
        """By region number. Faster than `regions`, which also fits each region's peaks."""
        numbers = [] if self.preparation is None else self.phase_map.regions
        return {number: self.names.get(number, f"Region {number}") for number in numbers}

    @cached_property
    def regions(self) -> list[Region]:
        if self.preparation is None:
            return []
        return describe_regions(
            self.phase_map, self.prepared, self.pattern_at, self.preparation, self.region_names
        )

    @cached_property
    def mixtures(self) -> list[Mixture]:
        if self.preparation is None:
            return []
        return find_mixtures(self.prepared, self.regions, self.pattern_at, self.preparation)


def build_result(record: Record, phase_map: PhaseMap | None = None) -> Result:
    """Build the result for `phase_map`; by default, for the latest stored map."""
    phase_map = phase_map or record.map_at()
    journal = record.journal
    has_good_scan = np.isin(np.arange(len(record.sites)), list(journal.good_scans))
    phase_map = replace(phase_map, measured=phase_map.measured & has_good_scan)
    preparation = None if record.axis is None else record.build_preparation()
    scans = {site: scan for site, scan in journal.good_scans.items() if phase_map.measured[site]}
    flags = dict.fromkeys(record.settings.exclude, "excluded") | dict.fromkeys(
        journal.skipped, "skipped"
    )
    flags |= dict.fromkeys(journal.missing, "missing")
    flags |= {scan.site: scan.flag for scan in journal.scans if scan.flag and scan.site is not None}
    return Result(
        record.notes.title,
        record.sites,
        record.settings,
        phase_map,
        preparation,
        get_prepared_patterns(record, scans),
        record.get_pattern,
        {site: flag for site, flag in flags.items() if site not in journal.good_scans},
        record.get_crystal_names(phase_map) | resolve_region_names(record, phase_map),
        record.properties,
        [(site, phases) for site, phases in record.facts.main_phases if site in scans],
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Classified(Result):
    """A result whose regions are the user's classes. `names` maps class numbers to names.

    `examples` maps each labelled site to its class number. `unlike` marks the sites whose pattern
    resembles no example. `label_next` lists the most informative sites to label, best first.
    """

    examples: dict[int, int]
    unlike: Bools
    label_next: list[int]
