"""A simulated diffractometer, which renders d spacings as peaks on its axis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aml.core.arrays import Floats
from aml.core.axes import convert_axis_to_q
from aml.core.library import Unit

_K_ALPHA2_WAVELENGTH_RATIO = 1.00248  # λ(Kα₂) / λ(Kα₁) for copper; Kα₂ has half the intensity
_GONIOMETER_RADIUS_MM = 240.0  # mm, of the goniometer
_SCHERRER_CONSTANT_Q = 0.9 * 2 * np.pi  # a line's FWHM in q times the grain size
_LORENTZIAN_FRACTION = 0.35  # of a pseudo-Voigt peak's height
_MIN_FWHM_STEPS = 2.5  # in axis steps; a detector's response is always wider than one step
# In squared half widths from the centre; the Gaussian is below 1e-9 beyond it.
_GAUSSIAN_CUTOFF = 30


@dataclass(frozen=True, eq=False)
class Diffractometer:
    """`axis` is evenly spaced. `displacements_mm` is each site's sample height error."""

    axis: Floats
    unit: Unit
    wavelength: float
    resolution: float
    doublet: bool
    displacements_mm: Floats

    @cached_property
    def q(self) -> Floats:
        """The axis in nm⁻¹."""
        return convert_axis_to_q(self.axis, self.unit, self.wavelength)

    def compute_peak_widths(self, spacings: Floats, grain_sizes_nm: Floats | float) -> Floats:
        """Return FWHMs in nm⁻¹: the Scherrer width and `resolution` × q, added in quadrature."""
        return np.hypot(
            _SCHERRER_CONSTANT_Q / grain_sizes_nm, self.resolution * 20 * np.pi / spacings
        )

    def render_peaks(self, site: int, spacings: Floats, heights: Floats, widths: Floats) -> Floats:
        """Return one scan of pseudo-Voigt peaks, with `spacings` in Å and `widths` in nm⁻¹.

        A peak is η / (1 + u) + (1 − η) 2⁻ᵘ, with u = (2(q − q₀) / width)². A sample displacement h
        shifts θ by −h cos θ / R, where R is the goniometer's radius.
        """
        intensity = np.zeros(len(self.q))
        for wavelength_ratio, weight in (
            [(1.0, 1.0), (_K_ALPHA2_WAVELENGTH_RATIO, 0.5)] if self.doublet else [(1.0, 1.0)]
        ):
            theta = np.arcsin((wavelength_ratio * self.wavelength / (2 * spacings)).clip(max=1))
            theta -= self.displacements_mm[site] * np.cos(theta) / _GONIOMETER_RADIUS_MM
            centres = 40 * np.pi * np.sin(theta) / self.wavelength
            min_widths = _MIN_FWHM_STEPS * np.interp(centres, self.q[1:], np.diff(self.q))
            u = ((self.q - centres[:, None]) * (2 / widths.clip(min_widths))[:, None]) ** 2
            profiles = _LORENTZIAN_FRACTION / (1 + u)
            within_cutoff = u < _GAUSSIAN_CUTOFF
            profiles[within_cutoff] += (1 - _LORENTZIAN_FRACTION) * np.exp2(-u[within_cutoff])
            intensity += weight * heights @ profiles
        return intensity
