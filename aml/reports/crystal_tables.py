"""The tables of an identification."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from aml.core.arrays import Floats
from aml.phases.result import PRESENT, Identification, Phase

_SITE_COLUMNS = ("site", "id", "x", "y", "scan")  # reserved for identifying a row
_CELL_COLUMNS = ("a", "b", "c", "a_error", "b_error", "c_error")


def build_crystal_tables(found: Identification) -> dict[str, pd.DataFrame]:
    """Return the tables by file stem."""
    fields = {
        "field": [" + ".join(field) for field in found.fields],
        "phases": [len(field) for field in found.fields],
        "misfit": found.misfit,
    }
    tables = {
        "fractions": _build_table_by_phase(found, found.fractions),
        "phases": build_phases_table(found),
        "fields": _prepend_site_columns(found, pd.DataFrame(fields)),
        "strains": _build_table_by_phase(
            found, {phase.name: phase.strain for phase in found.phases}
        ),
    }
    if found.weight_fractions:
        tables["weight_fractions"] = _build_table_by_phase(found, found.weight_fractions)
    if cells := [_build_cell_table(phase) for phase in found.phases if phase.cells is not None]:
        tables["lattices"] = _prepend_site_columns(
            found, pd.concat(cells).sort_index(kind="stable")
        )
    return tables


def find_scans_with_phase(found: Identification, phase: Phase) -> list[int]:
    """Return the indices of the scans in which `phase` is present."""
    if phase.name not in found.fractions:  # the substrate has no fraction
        return np.flatnonzero(np.isfinite(phase.strain)).tolist()
    return np.flatnonzero(found.fractions[phase.name] > PRESENT).tolist()


def build_phases_table(found: Identification) -> pd.DataFrame:
    """Build one row per phase. Mean fraction and median cell are over the scans that contain it."""
    columns = [
        *("number", "phase", "structure", "scans", "mean_fraction", "max_fraction", "max_at"),
        *("a", "b", "c", "lines", "twins", "substrate"),
    ]
    rows = []
    for number, phase in enumerate(found.phases, 1):
        held = find_scans_with_phase(found, phase)
        row: dict[str, Any] = {
            "number": number,
            "phase": phase.name,
            "structure": phase.structure,
            "scans": len(held),
            "lines": phase.lines,
            "twins": "; ".join(phase.twins),
            "substrate": phase.is_substrate,
        }
        if held and (share := found.fractions.get(phase.name)) is not None:
            row["mean_fraction"], row["max_fraction"] = share[held].mean(), share[held].max()
            row["max_at"] = found.names[np.nanargmax(share)]
        if phase.cells is not None:
            row |= pd.DataFrame(phase.cells[held], columns=[*"abc"]).median().to_dict()
        rows.append(row)
    return pd.DataFrame(rows, columns=columns)


def _build_cell_table(phase: Phase) -> pd.DataFrame:
    assert phase.cells is not None
    errors = np.full_like(phase.cells, np.nan) if phase.cell_errors is None else phase.cell_errors
    table = pd.DataFrame(np.hstack([phase.cells, errors]), columns=_CELL_COLUMNS).dropna(subset="a")
    table.insert(0, "phase", phase.name)
    return table


def _build_table_by_phase(found: Identification, values: Mapping[str, Floats]) -> pd.DataFrame:
    table = pd.DataFrame(values, index=range(len(found.names)))
    return _prepend_site_columns(
        found, table.rename(columns={n: f"{n} (phase)" for n in _SITE_COLUMNS})
    )


def _prepend_site_columns(found: Identification, table: pd.DataFrame) -> pd.DataFrame:
    """Prepend the site or scan columns to `table`, which is indexed by scan index.

    If an element name collides with a column of `table`, as with Fe.cif, all element columns get
    the prefix `site_`. Otherwise a column `Co` next to phases `Fe` and `Ni` would read as a phase.
    """
    places = pd.DataFrame({"scan": found.names} if found.sites is None else found.sites.columns())
    if any(name in table for name in places):
        places = places.rename(
            columns=lambda name: name if name in _SITE_COLUMNS else f"site_{name}"
        )
    parts = (places.iloc[table.index], table)
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
