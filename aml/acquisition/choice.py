"""The input of an acquisition function."""

from collections.abc import Callable
from dataclasses import dataclass, field

from aml.acquisition.batch_coverage import BatchCoverage
from aml.core.arrays import Ints
from aml.mapping.space import Space
from aml.mapping.uncertainty import Belief


@dataclass(frozen=True)
class Choice:
    """The state from which one site is chosen.

    `taken` holds the index of every site that is scanned, skipped or `pending`. A pending site has
    been requested, or is already in this batch, and has no scan yet.
    """

    space: Space
    taken: Ints
    pending: Ints
    seed: int
    get_belief: Callable[[], Belief]  # fits the map, so call it only if it is needed
    coverage: BatchCoverage = field(
        default_factory=BatchCoverage
    )  # shared by the choices of one batch
