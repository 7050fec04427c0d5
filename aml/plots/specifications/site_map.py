"""A map of a library's sites, described once for both Matplotlib and Plotly to draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from aml.core.arrays import Floats, Ints
from aml.core.library import Sites
from aml.plots.specifications.layout import View

Shape = Literal["circle", "square", "triangle", "diamond"]


@dataclass(frozen=True)
class Category:
    """`name` is for the legend, and `tag` is printed by its sites, such as a region's number."""

    name: str
    colour: str
    tag: str = ""
    shape: Shape = "circle"


@dataclass(frozen=True, eq=False)
class Categories:
    """`labels` has a key of `entries` for each site. A negative key means no category.

    `probabilities` (N×K) has a column for each label from 0 up. `legend_lines` are extra text.
    """

    labels: Ints
    entries: Mapping[int, Category]
    probabilities: Floats | None = None
    legend_lines: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Values:
    """A number for each site, or NaN. `span` fixes the scale, and `errors` are ± each value."""

    values: Floats
    title: str
    unit: str = ""
    span: tuple[float, float] | None = None
    errors: Floats | None = None

    @property
    def label(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    @property
    def limits(self) -> tuple[float, float]:
        """The `span`, or else the range of the values. The two ends are never equal."""
        finite_values = self.values[np.isfinite(self.values)]
        low, high = self.span or (
            (finite_values.min(), finite_values.max()) if len(finite_values) else (0, 1)
        )
        padding = 0 if high > low else 0.01 * abs(low) or 1
        return float(low - padding), float(high + padding)


@dataclass(frozen=True, eq=False)
class Marks:
    """Each is a list of site numbers. `requested` are the sites to measure next.

    `is_computed` means that the patterns are simulated, so the legend must not say "Measured".
    """

    measured: Sequence[int] | Ints = ()
    bad: Sequence[int] | Ints = ()
    requested: Sequence[int] | Ints = ()
    best: Sequence[int] | Ints = ()
    selected: Sequence[int] | Ints = ()
    is_computed: bool = False


@dataclass(frozen=True, eq=False)
class SiteMap:
    """Without a `colouring`, only the sites are shown; without a `view`, the default is used.

    Hovering over a site shows its id, composition and colouring, and its value in each of `hover`.
    """

    sites: Sites
    title: str = ""
    colouring: Categories | Values | None = None
    marks: Marks = field(default_factory=Marks)
    view: View | None = None
    hover: Mapping[str, Floats] = field(default_factory=dict)
