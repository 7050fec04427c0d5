"""Convert candidates to and from JSON, so that a run can resume without their files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gemmi
import numpy as np

from aml.structures.candidates import Candidate, read_candidates


def serialise_candidates(candidates: Iterable[Candidate] | str | Path) -> list[dict[str, Any]]:
    """Serialise `candidates`, which may be a path for `read_candidates`."""
    if isinstance(candidates, str | Path):
        candidates = read_candidates(candidates)
    return [
        {
            "name": candidate.name,
            "elements": sorted(candidate.elements),
            "structure": candidate.structure and _serialise_structure(candidate.structure),
            "sticks": None if candidate.sticks is None else candidate.sticks.tolist(),
            "is_angle": candidate.is_angle,
            "wavelength": candidate.wavelength,
        }
        for candidate in candidates
    ]


def deserialise_candidates(entries: list[dict[str, Any]]) -> list[Candidate]:
    return [
        Candidate(
            entry["name"],
            frozenset(entry["elements"]),
            entry["structure"] and _deserialise_structure(**entry["structure"]),
            None if entry["sticks"] is None else np.array(entry["sticks"]),
            entry["is_angle"],
            entry["wavelength"],
        )
        for entry in entries
    ]


def _serialise_structure(structure: gemmi.SmallStructure) -> dict[str, Any]:
    atoms = [
        [site.element.name, site.fract.tolist(), site.occ, site.u_iso, site.aniso.elements_pdb()]
        for site in structure.sites
    ]
    return {"group": structure.spacegroup.xhm(), "cell": structure.cell.parameters, "atoms": atoms}


def _deserialise_structure(group: str, cell: list[float], atoms: list[Any]) -> gemmi.SmallStructure:
    structure = gemmi.SmallStructure()
    structure.cell, structure.spacegroup_hm = gemmi.UnitCell(*cell), group
    structure.determine_and_set_spacegroup("1")
    for element, position, occupancy, u_iso, aniso in atoms:
        site = gemmi.SmallStructure.Site()
        site.element, site.fract = gemmi.Element(element), gemmi.Fractional(*position)
        site.occ, site.u_iso, site.aniso = occupancy, u_iso, gemmi.SMat33d(*aniso)
        structure.add_site(site)
    return structure
