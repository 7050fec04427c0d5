"""Which crystal phases a set of scans holds, and how much of each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from aml.core.arrays import Floats
from aml.core.library import Pattern, Sites

UNIDENTIFIED = "unidentified"
PRESENT = 0.01  # of the signal: a phase with less is not counted in a site's field


@dataclass(frozen=True, eq=False)
class Phase:
    """A crystal phase that was found. Each array has a row for each scan, NaN where it is absent.

    `strain` is the relative change of its d spacings from the candidate's. `cells` holds a, b and
    c in Å, and `cell_errors` one standard deviation; they are None where no cell is known.
    `twins` are the candidates that fit as well. `lines` counts its distinct peaks in the scans.
    `structure` says what type it is, or for a phase found without candidates, may be.
    """

    name: str
    strain: Floats
    cells: Floats | None = None
    cell_errors: Floats | None = None
    twins: tuple[str, ...] = ()
    lines: int = 0
    structure: str = ""
    is_substrate: bool = False


@dataclass(frozen=True, eq=False)
class Curves:
    """One scan beside its fit, which is the background plus the parts, by phase."""

    scan: Pattern
    background: Floats
    parts: dict[str, Floats]

    @property
    def fitted(self) -> Floats:
        return self.background + sum(self.parts.values())


@dataclass(frozen=True, eq=False)
class Identification:
    """`fractions` maps each phase's name, and `UNIDENTIFIED` if any scan has such, to its share of
    each scan's signal, by the height of its tallest peak.

    A scan's shares add up to 1, without the substrate. They are NaN for a scan that is unusable or
    shows no peak. `weight_fractions` are shares of the mass of the named phases, and are empty
    unless all of those come from CIFs. `misfit` is the share of a scan's signal, by root mean
    square, that the named phases leave. `sites` is None for single scans, which `names` then
    names. `notes` are sentences for the user: files passed over, and what the scans cannot settle.
    """

    title: str
    names: tuple[str, ...]
    sites: Sites | None
    phases: list[Phase]
    fractions: dict[str, Floats]
    misfit: Floats
    curves: Callable[[int], Curves]
    weight_fractions: dict[str, Floats] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def fields(self) -> list[tuple[str, ...]]:
        """For each scan, the phases that it holds."""
        present = np.array([*self.fractions.values()]).reshape(-1, len(self.names)).T > PRESENT
        return [tuple(np.compress(row, [*self.fractions]).tolist()) for row in present]
