"""The ask/tell campaign."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from aml.acquisition.property_search import Best
from aml.acquisition.search_constraint import resolve_constraint
from aml.campaign import intake
from aml.campaign.axis_selection import update_axis
from aml.campaign.map_cache import MapCache
from aml.campaign.record import Record
from aml.campaign.record_creation import create_record
from aml.campaign.result import Result, build_result
from aml.campaign.settings import OBJECTIVE_SETTINGS, Settings, normalize_setting_names
from aml.campaign.site_selection import get_pending_anchor, select_next_sites
from aml.core import limits
from aml.core.arrays import check_integer, check_positive
from aml.core.beam import check_beam
from aml.core.errors import InputError
from aml.core.library import Pattern, Sites, Unit
from aml.core.phase_map import PhaseMap
from aml.core.property_names import find_property
from aml.diffraction.quality import ScanFlag
from aml.mapping.prior import PriorLike
from aml.mapping.regions import Mixture, Region
from aml.mapping.uncertainty import Belief
from aml.quantum.backends import check_backend_access
from aml.store.journal import Event
from aml.store.plan import Notes, Plan

if TYPE_CHECKING:
    from aml.phases.result import Identification
    from aml.structures.candidates import Candidate

_MAX_REGION_NAME_LENGTH = 80  # characters; fits one line of a legend or table


class Campaign:
    """Selects the sites to measure, and maps the phases from their patterns.

    `compositions` is an N×E array or a `Sites`. By default, `axis` is the range that most scans
    cover, and `unit` and `wavelength` (Å) are inferred from the scans. With `store`, every change
    is on disk before its call returns. `max_cost` limits a paid back end's spending, in US dollars.
    With `candidates` (a sequence or a directory), the run identifies crystal phases at each step.
    `prior` gives the expected regions. The other keywords are the fields of `Settings`.
    """

    def __init__(
        self,
        compositions: ArrayLike | Sites,
        axis: ArrayLike | None = None,
        *,
        unit: Unit | None = None,
        wavelength: float | str | None = None,
        candidates: Sequence[Candidate] | str | Path | None = None,
        prior: PriorLike | None = None,
        store: str | Path | None = None,
        max_cost: float | None = None,
        notes: Notes | None = None,
        plan: Plan | None = None,
        **settings: Any,
    ) -> None:
        run_settings = Settings(**normalize_setting_names(settings))
        sites = compositions if isinstance(compositions, Sites) else Sites(compositions)  # type: ignore[arg-type]
        beam, metadata = check_beam(unit, wavelength), (notes or Notes(), plan or Plan())
        self._attach_record(
            create_record(sites, axis, run_settings, beam, candidates, prior, store, *metadata),
            max_cost,
        )

    @classmethod
    def open(cls, store: str | Path, *, max_cost: float | None = None) -> Self:
        """Resume a stored run. `ask` returns its pending sites first."""
        campaign = cls.__new__(cls)
        campaign._attach_record(Record.open(store, read_only=False), max_cost)
        return campaign

    @classmethod
    def create_offline(cls, record: Record) -> Self:
        """Create a campaign that submits no remote job, for planning on a copy of a record."""
        campaign = cls.__new__(cls)
        campaign._attach_record(record, None, is_offline=True)
        return campaign

    def _attach_record(
        self, record: Record, max_cost: float | None, is_offline: bool = False
    ) -> None:
        self.record, self.settings, self.sites = record, record.settings, record.sites
        self.max_cost = max_cost
        is_local = not self.settings.backend_spec.is_remote
        self._is_backend_checked = is_local or is_offline
        self._pending_at_open = list(record.journal.pending)
        backend = "exact" if is_offline and not is_local else self.settings.backend
        self._map_cache = MapCache(record, backend, lambda: self.max_cost)
        try:
            update_axis(record)
        except BaseException:
            record.close()
            raise

    def ask(self, count: int = 1, *, hours: float | None = None) -> list[int]:
        """Return the next `count` site indices in order; fewer if sites or `hours` run out."""
        check_integer(count, "count")
        hours = None if hours is None else check_positive(hours, "hours")
        self._check_backend_once()
        journal = self.record.journal
        resumed_sites = [site for site in self._pending_at_open if site in journal.pending]
        priority_sites = list(
            dict.fromkeys([*journal.chosen, *resumed_sites, *get_pending_anchor(self.record)])
        )
        with self.record.batch_writes():
            sites = select_next_sites(self.record, self._map_cache, priority_sites, count, hours)
            if new_sites := [site for site in sites if site not in journal.pending]:
                self.record.append("ask", sites=new_sites)
        self._pending_at_open = [site for site in resumed_sites if site not in sites]
        return sites

    def tell(
        self,
        site: int,
        pattern: ArrayLike | Pattern | None = None,
        properties: Mapping[str, float] | None = None,
        *,
        source: str | None = None,
    ) -> ScanFlag | None:
        """Store a scan. Return "dead", "saturated" or "short" if it is excluded from the map.

        Any site is accepted, whether or not it was requested. NaN and infinities are masked points.
        The map uses a site's newest good scan, and storing the same good scan twice has no effect.
        `properties` are other values measured at the site, by name. `source` is stored as the
        provenance, such as a file name.
        """
        site = intake.check_site_index(self.record, site)
        return intake.store_measurement(self.record, site, pattern, properties, source)

    def check(self, pattern: ArrayLike | Pattern) -> Pattern:
        """Return `pattern` as `tell` would store it, or raise the error that `tell` would."""
        return intake.check_scan(self.record, pattern)

    def withdraw(self, scan: Event, reason: str) -> None:
        """Remove one of `record.journal.scans` from the map. Storing it again restores it."""
        self.record.append("withdraw", scan.site, scan=scan.id, reason=reason)
        update_axis(self.record)

    def change_axis(self) -> None:
        """Adopt the range that most scans cover, even if kernel entries must be paid for again."""
        update_axis(self.record, allow_cost=True)

    def skip(self, site: int) -> None:
        """Never request this site again. Its label is still extrapolated."""
        self.record.append("skip", intake.check_site_index(self.record, site))

    def choose(self, site: int) -> None:
        """Make `site` the next one that `ask` returns."""
        if intake.check_site_index(self.record, site) in self.record.journal.good_scans:
            raise InputError(f"Site {self.sites.names[site]} is already measured.")
        self.record.append("choose", int(site))

    def correct(self, site: int, region: int) -> None:
        """Assign a measured site to a new or existing region, as a constraint on later maps."""
        if intake.check_site_index(self.record, site) not in self.record.journal.good_scans:
            raise InputError(
                f"Site {self.sites.names[site]} is not measured, so it cannot be corrected."
            )
        max_region_count = self.settings.fixed_phase_count or limits.MAX_PHASES
        if check_integer(region, "region", 0) >= max_region_count:
            raise InputError(f"region must be from 0 to {max_region_count - 1}, not {region}.")
        self.phase_map()  # store the map that `region` refers to
        self.record.append("correct", int(site), region=int(region))

    def name_region(self, region: int, name: str) -> None:
        """Name a region. The name follows the majority of its scans through splits and merges."""
        typical_site = {other.number: other.site for other in self.regions()}.get(region)
        if typical_site is None:
            raise InputError(f"There is no region {region!r} with a measured site.")
        if not 0 < len(text := " ".join(str(name).split())) <= _MAX_REGION_NAME_LENGTH:
            raise InputError(
                f"A name must have 1 to {_MAX_REGION_NAME_LENGTH} characters, not {len(text)}."
            )
        self.record.append("name", typical_site, name=text)

    def undo(self) -> str:
        """Undo the last tell, skip, choose, correct or name, and return its kind.

        An undone scan stays in the store. Pending sites are released.
        """
        return intake.undo_last_action(self.record)

    def redo(self) -> str:
        """Redo the last undone action, if no action has followed it, and return its kind."""
        return intake.redo_last_action(self.record)

    def phase_map(self) -> PhaseMap:
        return self._get_map_and_belief()[0]

    def seek(self, **objective: Any) -> None:
        """Set the objective: `maximise` or `minimise` a property, optionally `within` a region.

        `within` is a crystal phase, a region's number or name, or "site ID" for that site's region.
        With no arguments, the run returns to mapping.
        """
        if unknown_keys := normalize_setting_names(objective).keys() - set(OBJECTIVE_SETTINGS):
            raise InputError(
                f"seek takes {', '.join(OBJECTIVE_SETTINGS)}, not {', '.join(unknown_keys)}."
            )
        cleared_settings = replace(self.settings, maximise=None, minimise=None, within=None)
        new_settings = replace(cleared_settings, **normalize_setting_names(objective))
        if new_settings.within is not None:
            phase_names = [candidate["name"] for candidate in self.record.facts.candidates]
            within = resolve_constraint(
                new_settings.within, self.sites, self.regions(), phase_names
            )
            new_settings = replace(new_settings, within=within)
        self.record.update_settings(new_settings)
        self.settings = new_settings

    def best(self) -> Best:
        """Return the best site so far for the objective."""
        if not self.settings.objective:
            raise InputError("This run has no objective. Set maximise= or minimise=.")
        name = find_property(self.settings.objective, self.record.properties)
        search = self._map_cache.get_search()
        if not (best_site := search and search.find_best(self.phase_map())):
            raise InputError(f"No site within the search's constraint has a value of {name} yet.")
        return best_site

    def result(self) -> Result:
        """The map with its regions described, ready for `aml.save_result` or `aml.plot_map`."""
        return build_result(self.record, self.phase_map())

    def regions(self) -> list[Region]:
        return self.result().regions

    def identification(self) -> Identification:
        """The crystal phases among the candidates, with their fractions at every site."""
        from aml.campaign.crystal_phases import identify_run_phases

        self.phase_map()
        return identify_run_phases(self.record)

    def mixtures(self) -> list[Mixture]:
        return self.result().mixtures

    @property
    def converged(self) -> bool:
        """Whether the map is certain and well explored, or no site is left to measure.

        In a property search, whether the expected improvement is negligible.
        """
        phase_map, belief = self._get_map_and_belief()
        if not self.is_searching:
            return phase_map.converged
        search = self._map_cache.get_search()
        return bool(search and search.is_done(belief))

    @property
    def is_searching(self) -> bool:
        """Whether there is an objective, with enough values to guide site selection."""
        search = self._map_cache.get_search()
        return bool(search and search.has_begun)

    @property
    def is_converged_where_known(self) -> bool:
        """Whether the map has unknown sites, and its uncertainty elsewhere is below threshold."""
        phase_map, belief = self._get_map_and_belief()
        visited_sites = np.union1d(belief.measured, belief.unexplained)
        return (
            bool(phase_map.unknown.any())
            and belief.compute_uncertainty(visited_sites) < self.settings.threshold
        )

    @property
    def is_mapped(self) -> bool:
        """Whether the map of the scans so far is already computed."""
        return self._map_cache.is_mapped

    @property
    def measured(self) -> list[int]:
        """The sites with a good scan, in measurement order."""
        return list(self.record.journal.good_scans)

    def close(self) -> None:
        self.record.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _get_map_and_belief(self) -> tuple[PhaseMap, Belief]:
        with nullcontext() if self.is_mapped else self.record.batch_writes():
            return self._map_cache.get_map_and_belief()

    def _check_backend_once(self) -> None:
        """Validate the API key at the first `ask`, not on opening, so a run opens offline."""
        if not self._is_backend_checked:
            check_backend_access(self.settings.backend, self.max_cost, self.settings.circuit.qubits)
            self._is_backend_checked = True
