"""A scan with its fit and peaks, described once for both renderers to draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from aml.core.arrays import Floats
from aml.core.library import Pattern, format_axis_title
from aml.phases.result import UNIDENTIFIED, Identification
from aml.plots.colours import NEUTRAL_COLOUR, get_colour
from aml.structures.beam_geometry import BeamGeometry

_PEAK_LABEL_WIDTH = (
    0.03  # of the axis: about the width of a peak's label, which must clear the noise
)
_FIT_COLOUR = "#E8402A"  # a red that no phase has


class Curve(NamedTuple):
    """With no `get_colour`, it is drawn in the theme's foreground."""

    name: str
    y: Floats
    colour: str | None = None
    style: Literal["line", "thin", "dashed", "filled"] = "line"


class Strip(NamedTuple):
    title: str
    height_fraction: float  # of the height
    curves: list[Curve]


@dataclass(frozen=True, eq=False)
class ScanPlot:
    """`strips` are stacked on one `axis`. `peaks` (P×2) are marked in the first."""

    title: str
    x_title: str
    axis: Floats
    strips: list[Strip]
    peaks: Floats


def build_scan_plot(
    pattern: Pattern, title: str, peaks: Sequence[float] = (), colour_code: str | None = None
) -> ScanPlot:
    """A scan alone. `peaks` are positions on its axis."""
    strip = Strip("Intensity", 1, [Curve("", pattern.intensity, colour_code)])
    x_title = format_axis_title(pattern.unit, pattern.wavelength)
    return ScanPlot(title, x_title, pattern.axis, [strip], _position_peak_labels(pattern, peaks))


def build_fit_plot(
    identification: Identification, row: int, title: str, peaks: Sequence[float] = ()
) -> ScanPlot:
    """The scan and its fit, then the parts, then the residual."""
    curves = identification.curves(row)
    scan, parts = curves.scan, []
    phase_colours = {
        phase.name: get_colour(number) for number, phase in enumerate(identification.phases)
    }
    for name, part in curves.parts.items():
        if np.nanmax(part, initial=0) > 0:
            fraction_text = (
                f"{identification.fractions[name][row]:.1%}"
                if name in identification.fractions
                else "Substrate"
            )
            colour_code = None if name == UNIDENTIFIED else phase_colours[name]
            parts.append(Curve(f"{fraction_text}: {name}", part, colour_code, "filled"))
    total_curves = [
        Curve("Scan", scan.intensity),
        Curve("Fit", curves.fitted, _FIT_COLOUR, "thin"),
        Curve("Background", curves.background, NEUTRAL_COLOUR, "dashed"),
    ]
    strips = [
        Strip("Intensity", 0.49, total_curves),
        Strip("Parts", 0.32, parts),
        Strip("Scan − fit", 0.19, [Curve("", scan.intensity - curves.fitted, style="thin")]),
    ]
    unit = BeamGeometry.from_axis(scan.unit, scan.wavelength).unit if scan.wavelength else scan.unit
    return ScanPlot(
        title,
        format_axis_title(unit, scan.wavelength),
        scan.axis,
        strips,
        _position_peak_labels(scan, peaks),
    )


def _position_peak_labels(pattern: Pattern, peaks: Sequence[float]) -> Floats:
    is_finite = np.isfinite(pattern.intensity)
    if not is_finite.any():
        return np.empty((0, 2))
    local_maxima = maximum_filter1d(
        pattern.intensity[is_finite], 1 + int(_PEAK_LABEL_WIDTH * is_finite.sum())
    )
    return np.column_stack([peaks, np.interp(peaks, pattern.axis[is_finite], local_maxima)])
