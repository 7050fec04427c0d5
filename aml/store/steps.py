"""The summary of one of a run's maps."""

from dataclasses import dataclass, field

from aml.store.facts import PreparationState


@dataclass(frozen=True)
class Step:
    """Summary of the map that was computed after event `revision`.

    `substrate` has the axis ranges that were excluded as substrate peaks, and `phases` the crystal
    phases by region number. Both are None in a step that was stored without them.
    """

    revision: int
    scanned: int
    uncertainty: float
    converged: bool
    seconds: float
    shrinkage: float | None  # of a noisy back end's entries, against the exact kernel
    substrate: list[list[float]] | None = field(default=None, compare=False)
    phases: list[tuple[int, str]] | None = field(default=None, compare=False)


def get_substrate_ranges(step: Step, preparation: PreparationState) -> list[list[float]]:
    """Return the step's ranges, or else those of `preparation` if its scans precede the step."""
    if step.substrate is not None:
        return step.substrate
    is_applicable = max(preparation.get("scans") or [0]) <= step.revision
    return list(preparation.get("substrate", [])) if is_applicable else []
