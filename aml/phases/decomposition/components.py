"""Find a library's crystal phases with no candidates, as patterns that shift and add."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from aml.core.arrays import Floats, sample_indices
from aml.core.errors import InputError
from aml.core.library import Library, Pattern
from aml.diffraction.library_preparation import prepare_library
from aml.diffraction.preparation import Ranges
from aml.diffraction.signal_extraction import Signal
from aml.phases.decomposition.component_fits import fit_all, height, joined, texture_groups
from aml.phases.decomposition.component_grid import Grid
from aml.phases.decomposition.component_scans import Reader
from aml.phases.decomposition.unmixing import MOST_COMPONENTS, Component, unmix
from aml.phases.result import PRESENT, UNIDENTIFIED, Curves, Identification, Phase
from aml.structures.indexing import MIN_PEAK_COUNT, suggest_structure

_LEARNED_FROM = 200  # scans, among which a phase at one site in fifty shows four times
_SMOOTHED = 5  # σ of a peak, so that the drawn background has no peak's shape


def find_components(library: Library, exclude_ranges: Ranges = ()) -> Identification:
    """The component patterns of a library, and each one's share and strain at each site.

    Their number is chosen from the data. A component's strain is counted from its mean.
    """
    count = len(library.sites)
    prepared = prepare_library(library, np.arange(count), tuple(exclude_ranges))
    reader = Reader(library, prepared.preparation)
    short = [site for site, flag in prepared.flags.items() if flag == "short"]
    usable = np.union1d(prepared.sites, short).astype(int)
    sample = [*reader.signals(sample_indices(usable, _LEARNED_FROM, 0)).values()]
    if not sample:
        raise InputError("The scans show no peak, so there is no crystal phase to find.")
    grid = reader.grid(sample)
    components = unmix(reader.scans(grid, sample))

    fits = fit_all(reader, usable, components)
    groups = texture_groups(components, fits)
    heights = np.column_stack([*(height(g, components, fits) for g in groups), fits.foreign])
    totals = heights.sum(axis=1, keepdims=True)
    shares = heights / np.where(totals > 0, totals, np.nan)

    notes = _library_notes(reader, len(exclude_ranges), len(components))
    if empty := int(np.isnan(fits.misfit).sum()):
        notes.append(f"Scans that are unusable or show no peak have no shares: {empty} of {count}.")
    phases: list[Phase] = []
    fractions, members = {}, {}
    for index in np.argsort(-np.nansum(shares[:, :-1], axis=0)):
        if (shares[:, index] > PRESENT).any():
            name = f"Component {len(phases) + 1}"
            fractions[name], members[name] = shares[:, index], groups[index]
            component, strain = joined(groups[index], components, fits)
            phase, note = _described(Phase(name, strain), component, reader)
            phases.append(phase)
            notes += [note] if note else []
    if fits.foreign.any():
        fractions[UNIDENTIFIED] = shares[:, -1]

    def curves(site: int) -> Curves:
        signal = reader.preparation.extract_signal(library.patterns[site])
        q = reader.q(library.axis)
        pairs = zip(components, fits.chosen[site], strict=True)
        drawn = np.array([grid.unblurred(c.density, s, w, q) for c, (s, w) in pairs])
        amounts = fits.amounts[site] * signal.max_height
        parts = {name: amounts[k] @ drawn[k] for name, k in members.items() if amounts[k].any()}
        scan = Pattern(library.axis, library.patterns[site], library.unit, library.wavelength)
        return Curves(scan, _background(scan, signal, grid), parts)

    sites = library.sites
    return Identification(
        library.title, sites.names, sites, phases, fractions, fits.misfit, curves, notes=notes
    )


def _background(scan: Pattern, signal: Signal, grid: Grid) -> Floats:
    """What is left under the signal, smoothed over a few peak widths."""
    under = scan.intensity - np.interp(scan.axis, signal.axis, signal.values)
    known = np.isfinite(under) & (np.interp(scan.axis, signal.axis, signal.is_valid) > 0.5)
    points = _SMOOTHED * grid.sigma / (grid.high - grid.low) * len(under)
    return gaussian_filter1d(np.interp(scan.axis, scan.axis[known], under[known]), points)


def _library_notes(reader: Reader, given: int, found: int) -> list[str]:
    notes = [
        "With no candidates, a component is a pattern that recurs in the scans. Phases that always"
        " occur together are one component, and a phase whose pattern changes may be several."
    ]
    if ranges := reader.preparation.excluded[given:]:
        where = ", ".join(f"{low:.4g} to {high:.4g}" for low, high in ranges)
        notes.append(f"Left out as the substrate's peaks: {where}.")
    if found == MOST_COMPONENTS:
        notes.append(f"The search stops at {MOST_COMPONENTS} components, and there may be more.")
    if not reader.is_absolute and reader.library.unit:
        notes.append(
            "No cell is suggested, since the scans do not say their wavelength. Give --wavelength,"
            " such as Cu."
        )
    elif not reader.is_absolute:
        notes.append(
            "No cell is suggested, and strains are shifts along the axis, since the scans do not"
            " say whether it is 2θ or q. Give --unit, and for 2θ also --wavelength."
        )
    return notes


def _described(phase: Phase, component: Component, reader: Reader) -> tuple[Phase, str]:
    """The phase with the structure that its peaks suggest, and what the user should know."""
    grid = component.grid
    q, heights = grid.peaks(component.density)
    phase = replace(phase, lines=len(q))
    if len(q) < MIN_PEAK_COUNT:
        peaks = "two peaks" if len(q) == 2 else "one peak"
        return phase, f"{phase.name} has only {peaks}, which cannot settle a structure."
    if not reader.is_absolute:
        return phase, ""
    hidden = reader.q(np.array(reader.preparation.excluded).reshape(-1, 2))
    fits = suggest_structure(q, heights, grid.low, grid.high, hidden)
    if not fits:
        return phase, f"{phase.name} fits none of the built-in structure types."
    cells = " or ".join(
        f"{fit.structure} (a = {a:.3f} Å{'' if a == c else f', c = {c:.3f} Å'})"
        for fit in fits
        for a, _, c in [fit.cell]
    )
    return replace(
        phase,
        structure=" or ".join(fit.structure for fit in fits),
        cells=np.outer(1 + phase.strain, fits[0].cell),
    ), (
        f"The {len(q)} peaks of {phase.name} suggest {cells}."
        + (" These fit equally well, and the cell given is the first's." if fits[1:] else "")
    )
