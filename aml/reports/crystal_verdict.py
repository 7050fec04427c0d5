"""Describe an identification in sentences."""

from collections import Counter

import numpy as np

from aml.core.arrays import Floats
from aml.core.formatting import format_list
from aml.phases.result import PRESENT, UNIDENTIFIED, Identification, Phase
from aml.plots.fields import count_fields, find_distinct_edges
from aml.reports.crystal_tables import find_scans_with_phase

_MAX_DESCRIBED_SCANS = 12  # with a sentence each; more would fill the terminal


def format_crystal_verdict(found: Identification) -> list[str]:
    lines = [_describe_phase(found, number, phase) for number, phase in enumerate(found.phases, 1)]
    names = format_list([phase.name for phase in found.phases], _MAX_DESCRIBED_SCANS)
    were = "1 crystal phase was" if len(lines) == 1 else f"{len(lines)} crystal phases were"
    lines.insert(0, f"{were} found: {names}." if lines else "No crystal phase was identified.")
    fitted = [row for row, field in enumerate(found.fields) if field]
    if found.sites is not None and fitted:
        lines.append(_describe_fields(found))
    elif len(fitted) <= _MAX_DESCRIBED_SCANS:
        lines += [_describe_scan(found, row) for row in fitted]
    if UNIDENTIFIED in found.fractions:
        lines.append(
            f"Unidentified peaks: {_describe_fractions(found, found.fractions[UNIDENTIFIED])}."
        )
    if np.isfinite(found.misfit).any():
        lines.append(_describe_misfit(found))
    if empty := [name for name, field in zip(found.names, found.fields, strict=True) if not field]:
        lines.append(
            f"No fractions for {_format_scan_count(found, len(empty))}, for lack of a usable peak:"
            f" {format_list(empty)}."
        )
    return lines + found.notes


def format_scan_title(found: Identification, row: int) -> str:
    return found.names[row] if found.sites is None else f"site {found.sites.describe(row)}"


def _format_scan_count(found: Identification, count: int) -> str:
    total, kind = len(found.names), "scan" if found.sites is None else "site"
    return f"the {kind}" if count == total == 1 else f"{count:,} of {total:,} {kind}s"


def _describe_fractions(found: Identification, share: Floats) -> str:
    held = share[share > PRESENT]
    if not len(held):
        return f"never above {PRESENT:.0%} of the signal"
    most = format_scan_title(found, int(np.nanargmax(share)))
    if len(held) == 1:
        return f"{held[0]:.0%} of the signal in {most}"
    return (
        f"in {_format_scan_count(found, len(held))}, with a mean of {held.mean():.0%} of their"
        f" signal and up to {held.max():.0%}, in {most}"
    )


def _describe_phase(found: Identification, number: int, phase: Phase) -> str:
    held = find_scans_with_phase(found, phase)
    kind = f" ({phase.structure})" if phase.structure else ""
    extent = (
        f"the substrate, seen in {_format_scan_count(found, len(held))}"
        if phase.is_substrate
        else _describe_fractions(found, found.fractions[phase.name])
    )
    sentences = [f"Phase {number}, {phase.name}{kind}: {extent}."]
    if phase.cells is not None and np.isfinite(phase.cells[held]).any():
        edges = (
            f"{name} = {_format_cell_edge(phase, held, i)}"
            for name, i in find_distinct_edges(phase).items()
        )
        sentences.append(f"Its cell has {', '.join(edges)}.")
    if phase.twins:
        verb = "fits" if len(phase.twins) == 1 else "fit"
        sentences.append(f"{format_list(phase.twins)} {verb} as well.")
    return " ".join(sentences)


def _format_cell_edge(phase: Phase, held: list[int], edge: int) -> str:
    assert phase.cells is not None
    low, high = (f"{end(phase.cells[held, edge]):.4f}" for end in (np.nanmin, np.nanmax))
    if len(held) == 1 and phase.cell_errors is not None:
        return f"{low} ± {max(phase.cell_errors[held[0], edge], 1e-4):.4f} Å"
    return f"{low} Å" if low == high else f"{low} to {high} Å"


def _describe_fields(found: Identification) -> str:
    sizes = Counter(len(field) for field, _ in count_fields(found))
    counts = (
        f"{n} with {size} phase{'s' if size > 1 else ''}" for size, n in sorted(sizes.items())
    )
    return f"Fields: {', '.join(counts)}."


def _describe_scan(found: Identification, row: int) -> str:
    by_mass = bool(found.weight_fractions) and UNIDENTIFIED not in found.fields[row]
    table = found.weight_fractions if by_mass else found.fractions
    shares = sorted(((of[row], name) for name, of in table.items() if of[row] > 0), reverse=True)
    parts = ", ".join(f"{share:.1%} {name}" for share, name in shares)
    return f"{found.names[row]}, by {'mass' if by_mass else 'signal'}: {parts}."


def _describe_misfit(found: Identification) -> str:
    worst = int(np.nanargmax(found.misfit))
    if np.isfinite(found.misfit).sum() == 1:
        return f"The misfit is {found.misfit[worst]:.1%} of the signal."
    return (
        f"The median misfit is {np.nanmedian(found.misfit):.1%} of the signal, and the worst is"
        f" {found.misfit[worst]:.1%}, in {format_scan_title(found, worst)}."
    )
