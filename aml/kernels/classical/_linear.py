"""The linear kernel: a baseline for regression studies, which campaigns do not offer."""

from dataclasses import dataclass

from aml.core.arrays import Floats
from aml.kernels.base import Kernel


@dataclass(frozen=True)
class Linear(Kernel):
    """x·y + 1."""

    def gram(self, x: Floats, y: Floats | None = None) -> Floats:
        return x @ (x if y is None else y).T + 1
