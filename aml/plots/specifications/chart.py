"""A chart described once, which Matplotlib draws for files and Plotly draws for the app."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

_MAX_TICK_COUNT = 9


@dataclass(frozen=True)
class Series:
    """A line has `low` to `high` as a band, and dots have it as error bars.

    Series with one `name` share a legend entry, and one with no name has none.
    """

    name: str
    x: Any
    y: Any
    low: Any = None
    high: Any = None
    colour: int | str = 0
    style: Literal["line", "dotted", "dots"] = "line"


@dataclass(frozen=True)
class Panel:
    title: str
    x_title: str
    y_title: str
    series: list[Series]
    log: Literal["", "x", "y", "xy"] = ""
    horizontal_line: float | None = None  # its y
    vertical_line: float | None = None  # its x
    y_range: tuple[float, float] | None = None

    def compute_log_extent(self, axis: str) -> tuple[float, float]:
        """The minimum and maximum positive value on the logarithmic `axis`, "x" or "y"."""
        if axis == "y" and self.y_range:
            return self.y_range
        parts = [self.vertical_line if axis == "x" else self.horizontal_line]
        for series in self.series:
            parts += [series.x] if axis == "x" else [series.y, series.low, series.high]
        values = np.concatenate([np.asarray(part, float).ravel() for part in parts])
        positive_values = values[np.isfinite(values) & (values > 0)]
        return (positive_values.min(), positive_values.max()) if len(positive_values) else (1, 10)


@dataclass(frozen=True)
class Chart:
    title: str
    panels: list[Panel]
    columns: int = 2

    @property
    def shape(self) -> tuple[int, int]:
        columns = min(self.columns, len(self.panels))
        return -(-len(self.panels) // columns), columns


def compute_log_ticks(low: float, high: float) -> dict[float, str]:
    """Ticks for a logarithmic axis, labelled without a common factor, as 0.02 or 5×10⁻⁷."""
    low, high = low / 1.05, high * 1.05
    powers = range(int(np.floor(np.log10(low))), int(np.ceil(np.log10(high))) + 1)
    for digits in (np.arange(10, 100) / 10, (1, 1.2, 1.5, 2, 3, 4, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [(d, power) for power in powers for d in digits if low <= d * 10.0**power <= high]
        if len(ticks) <= _MAX_TICK_COUNT:
            break
    ticks = ticks[:: 1 + (len(ticks) - 1) // _MAX_TICK_COUNT or 1]
    is_plain = all(-4 <= power <= 5 for _, power in ticks)
    superscripts = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
    return {
        float(f"{digit}e{power}"): f"{digit * 10.0**power:,g}"
        if is_plain
        else f"{digit:g}×10{str(power).translate(superscripts)}".removeprefix("1×")
        for digit, power in ticks
    }
