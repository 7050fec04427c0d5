"""The cosine kernel."""

from dataclasses import dataclass

from aml.core.arrays import Floats, normalize_rows
from aml.kernels.base import Kernel


@dataclass(frozen=True)
class Cosine(Kernel):
    """x·y / (|x||y|)."""

    def gram(self, x: Floats, y: Floats | None = None) -> Floats:
        rows = normalize_rows(x)
        return rows @ (rows if y is None else normalize_rows(y)).T


KERNEL = Cosine()
