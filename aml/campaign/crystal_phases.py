"""The crystal phases of a run that was given candidates."""

from collections import Counter
from dataclasses import replace

import numpy as np

from aml.campaign.record import Record
from aml.core.arrays import Floats
from aml.core.errors import InputError
from aml.core.library import Library, Sites
from aml.mapping.fractions import Fractions, extrapolate_fractions
from aml.mapping.space import Space
from aml.phases.candidate_fit.films import Chosen, Films, Request
from aml.phases.candidate_fit.fit import Fit
from aml.phases.candidate_fit.library_fit import varied_rows
from aml.phases.candidate_fit.residuals import leftover, unexplained
from aml.phases.identification import identify
from aml.phases.result import UNIDENTIFIED, Curves, Identification
from aml.structures.beam_geometry import BeamGeometry
from aml.structures.serialisation import deserialise_candidates

# The scan counts at which the candidates are searched again. A search takes seconds and a fit
# milliseconds. Each search uses exactly the first N scans, so a resumed run gets the same result.
_PHASE_SEARCH_SCAN_COUNTS = (6, 12, 20, 32, 50, 80, 130, 200, 400, 1000)
_MIN_MAIN_PHASE_FRACTION = 0.15  # of a scan's signal, for a phase to appear in a region's name


class CrystalPhaseTracker:
    """Fits phase fractions to each new scan, for site selection and region names."""

    def __init__(self, record: Record, space: Space) -> None:
        self._record, self._space = record, space
        self._request = Request(deserialise_candidates(record.facts.candidates))
        self._search_key: object = None
        self._selection: Chosen | None = None
        self._fractions_by_scan: dict[int, Counter[str]] = {}  # by scan id

    def update_fractions(self) -> Fractions | None:
        """Return the fractions at every site, or None until enough scans have peaks."""
        record = self._record
        good_scans, excluded = record.journal.good_scans, record.build_preparation().excluded
        beam = BeamGeometry.from_axis(
            record.unit, record.wavelength
        )  # raises at the first scan if unknown
        reached_counts = (count for count in _PHASE_SEARCH_SCAN_COUNTS if count <= len(good_scans))
        if not (search_scan_count := max(reached_counts, default=0)):
            return None
        request = replace(self._request, excluded=excluded)
        films = Films(record.sites, beam, record.get_pattern, request)
        search_sites = list(good_scans)[:search_scan_count]
        search_key = [good_scans[site].id for site in search_sites], excluded
        if search_key != self._search_key:
            patterns = np.array([record.get_pattern(site).intensity for site in search_sites])
            self._selection = films.choose(
                [search_sites[row] for row in varied_rows(patterns, np.arange(search_scan_count))]
            )
            self._search_key, self._fractions_by_scan = search_key, {}
        if self._selection is None:
            return None
        for site, scan in good_scans.items():
            if scan.id not in self._fractions_by_scan:
                self._fractions_by_scan[scan.id] = _fit_site_fractions(site, films, self._selection)
        fractions_by_site = {
            site: self._fractions_by_scan[scan.id]
            for site, scan in good_scans.items()
            if self._fractions_by_scan[scan.id]
        }
        if not fractions_by_site:
            return None
        main_phases = (
            (site, sorted(n for n in fractions if fractions[n] > _MIN_MAIN_PHASE_FRACTION))
            for site, fractions in fractions_by_site.items()
        )
        record.facts.main_phases = list(main_phases)
        names = sorted(set().union(*fractions_by_site.values()))
        table = np.array(
            [[fractions[name] for name in names] for fractions in fractions_by_site.values()],
            dtype=float,
        )
        return extrapolate_fractions(table, np.array(list(fractions_by_site)), self._space)


def _fit_site_fractions(row: int, films: Films, selection: Chosen) -> Counter[str]:
    if (site := films.site(row, selection)) is None:
        return Counter()
    fit = Fit.empty(site.scan)
    fit = site.settled(fit, selection.screen) if selection.screen else fit
    heights = {t.name: height for t, height in zip(fit.templates, fit.heights, strict=True)}
    heights[UNIDENTIFIED] = leftover(fit, unexplained(fit)).max()
    return Counter({name: h / sum(heights.values()) for name, h in heights.items() if h > 0})


def identify_run_phases(record: Record) -> Identification:
    """Identify the phases of the measured scans, and extrapolate their fractions to every site."""
    if not record.facts.candidates:
        raise InputError("This run has no candidates. Use aml.identify, or start it with some.")
    sites, measured_indices = (
        record.sites,
        np.array(list(record.journal.good_scans), dtype=np.int64),
    )
    if not len(measured_indices) or record.axis is None:
        raise InputError("The run has no good scan yet.")
    patterns = np.array([record.get_pattern(site).intensity for site in measured_indices])
    measured_sites = Sites(sites.compositions[measured_indices], sites.elements)
    library = Library(
        record.notes.title,
        measured_sites,
        record.axis,
        patterns,
        unit=record.unit,
        wavelength=record.wavelength,
    )
    identification = identify(
        library,
        deserialise_candidates(record.facts.candidates),
        exclude_ranges=record.build_preparation().excluded,
    )

    def expand_to_all_sites(rows: Floats) -> Floats:
        all_site_values = np.full((len(sites), *rows.shape[1:]), np.nan)
        all_site_values[measured_indices] = rows
        return all_site_values

    def get_curves(site: int) -> Curves:
        if site not in record.journal.good_scans:
            raise InputError(f"Site {sites.names[site]} is not measured.")
        return identification.curves(measured_indices.tolist().index(site))

    space = Space(sites, record.settings.get_allowed_sites(len(sites)))
    is_unknown = record.map_at().unknown

    def extrapolate_to_all_sites(fractions: dict[str, Floats]) -> dict[str, Floats]:
        table = np.array([*fractions.values()]).reshape(len(fractions), len(measured_indices)).T
        if not fractions or not (is_fitted := ~np.isnan(table).any(axis=1)).any():
            return {name: expand_to_all_sites(values) for name, values in fractions.items()}
        all_site_values = extrapolate_fractions(
            table[is_fitted], measured_indices[is_fitted], space
        ).values
        all_site_values[is_unknown], all_site_values[measured_indices[~is_fitted]] = np.nan, np.nan
        return dict(zip(fractions, all_site_values.T, strict=True))

    phases = [
        replace(phase, strain=expand_to_all_sites(phase.strain))
        if phase.cells is None or phase.cell_errors is None
        else replace(
            phase,
            strain=expand_to_all_sites(phase.strain),
            cells=expand_to_all_sites(phase.cells),
            cell_errors=expand_to_all_sites(phase.cell_errors),
        )
        for phase in identification.phases
    ]
    note = (
        f"{len(measured_indices)} of {len(sites)} sites were measured. The fractions at the"
        " others are extrapolated, and they have no cells."
    )
    return Identification(
        identification.title,
        sites.names,
        sites,
        phases,
        extrapolate_to_all_sites(identification.fractions),
        expand_to_all_sites(identification.misfit),
        get_curves,
        extrapolate_to_all_sites(identification.weight_fractions),
        [*identification.notes, *([note] if len(measured_indices) < len(sites) else [])],
    )
