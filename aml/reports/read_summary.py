"""Summarize how a library was read, for the commands and the app."""

import numpy as np

from aml.core.arrays import Floats
from aml.core.formatting import format_list
from aml.core.library import AXIS_TITLES, Library, Unit

_PAIRS_LINE_LENGTH = 70  # characters of example site and file pairs


def format_axis(axis: Floats, unit: Unit | None, wavelength: float | None) -> str:
    kind = AXIS_TITLES[unit] if unit else "a unit that is not declared"
    line = f"{len(axis):,} points from {axis[0]:.5g} to {axis[-1]:.5g}, in {kind}."
    if wavelength:
        return f"{line} Wavelength: {wavelength:.5g} Å."
    return line if unit in ("q_nm", "q_A") else f"{line} The wavelength is not declared."


def format_read_summary(library: Library) -> list[str]:
    """Skipped files are omitted, because the reader logs them as warnings."""
    names = library.sites.names
    pairs = [f"{site} ← {file}" for site, file in zip(names, library.files, strict=False) if file]
    pair_count = max(1, _PAIRS_LINE_LENGTH // len(pairs[0])) if pairs else 0
    missing = np.flatnonzero(np.isnan(library.patterns).all(axis=1))
    examples = f": {format_list(pairs, pair_count)}" if pairs else ""
    lines = [
        *library.notes,
        f"Patterns: {format_axis(library.axis, library.unit, library.wavelength)}",
        f"Matched to sites by {library.matched_by}{examples}.",
    ]
    if len(missing):
        lines.append(
            f"No scan for {len(missing):,} of the {len(names):,} sites: "
            f"{format_list([names[site] for site in missing])}."
        )
    return lines
