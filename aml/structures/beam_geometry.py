"""Convert between q and a scan's axis, and compute the geometric factors of a line."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aml.core.arrays import Floats
from aml.core.beam import ANODE_WAVELENGTHS
from aml.core.errors import InputError, Parameter
from aml.core.library import Unit
from aml.structures.powder_lines import compute_lorentz_polarisation

# Each anode's Kα₂, in Å.
_K_ALPHA_2_WAVELENGTHS = {
    "Cr": 2.29361,
    "Fe": 1.93998,
    "Co": 1.79285,
    "Cu": 1.54443,
    "Mo": 0.71359,
    "Ag": 0.5638,
}
_FALLBACK_WAVELENGTH_ANGSTROMS = (
    0.5  # used for a q axis of unknown wavelength, where angles matter little
)
# Relative. Published values of one line differ by up to this, as Cu Kα₁'s 1.5405 and 1.5406 Å do.
_TABLE_TOLERANCE = 1e-4
_DECIMAL_COUNTS = range(2, 9)  # with one decimal, 0.7 Å would be taken as a rounded Mo Kα₁
_MAX_SIN_THETA = 0.9999  # keeps θ finite when a strain moves a line beyond backscattering
_MAX_LINE_SIN_THETA = 0.999  # the Lorentz factor diverges as sin θ approaches 1


@dataclass(frozen=True)
class BeamGeometry:
    """q is in nm⁻¹, and `wavelength` in Å. It may be None for a q axis."""

    unit: Unit
    wavelength: float | None

    @classmethod
    def from_axis(cls, unit: Unit | None, wavelength: float | None) -> BeamGeometry:
        if unit is None and wavelength is None:
            raise InputError(
                t"The scans do not declare their axis as 2θ or q. Give {Parameter('unit')}, "
                t"and for 2θ also {Parameter('wavelength')}, such as Cu."
            )
        if unit in (None, "2theta") and wavelength is None:
            raise InputError(
                t"The scans do not declare a wavelength. Give {Parameter('wavelength')}, such as "
                t"Cu."
            )
        return cls(unit or "2theta", wavelength)

    @cached_property
    def doublet(self) -> tuple[float, float] | None:
        """Kα₁ and Kα₂, if `wavelength` is an anode's Kα₁ or weighted mean, to the digits given.

        Any other value, even between the two lines, is that of a monochromatic beam.
        """
        if not (wavelength := self.wavelength):
            return None
        decimal_count = next(
            (
                count
                for count in _DECIMAL_COUNTS
                if abs(round(wavelength, count) - wavelength) < 1e-9
            ),
            _DECIMAL_COUNTS.stop,
        )
        tolerance = 0.5 * 10.0**-decimal_count + _TABLE_TOLERANCE * wavelength
        for anode, k_alpha_2 in _K_ALPHA_2_WAVELENGTHS.items():
            k_alpha_1 = ANODE_WAVELENGTHS[anode]
            weighted_mean = (2 * k_alpha_1 + k_alpha_2) / 3
            if min(abs(wavelength - k_alpha_1), abs(wavelength - weighted_mean)) <= tolerance:
                return k_alpha_1, k_alpha_2
        return None

    @cached_property
    def _wavelength_nm(self) -> float:
        """In nm. A 2θ axis is that of Kα₁, whichever of the anode's values was given."""
        is_anode = self.doublet and self.unit == "2theta"
        return (
            self.doublet[0]
            if self.doublet and is_anode
            else self.wavelength or _FALLBACK_WAVELENGTH_ANGSTROMS
        ) / 10

    @property
    def doublet_ratio(self) -> float | None:
        """The ratio Kα₂ / Kα₁, which multiplies the apparent q of a line."""
        return self.doublet and self.doublet[1] / self.doublet[0]

    @property
    def max_q(self) -> float:
        return _MAX_LINE_SIN_THETA * 4 * np.pi / self._wavelength_nm

    def compute_theta(self, q: Floats) -> Floats:
        return np.arcsin(np.minimum(q * (self._wavelength_nm / (4 * np.pi)), _MAX_SIN_THETA))

    def convert_q_to_axis(self, q: Floats) -> Floats:
        if self.unit == "2theta":
            return np.degrees(2 * self.compute_theta(q))
        return q / 10 if self.unit == "q_A" else q

    def convert_axis_to_q(self, position: Floats) -> Floats:
        if self.unit == "2theta":
            return 4 * np.pi * np.sin(np.radians(position / 2)) / self._wavelength_nm
        return 10 * position if self.unit == "q_A" else position

    def compute_strain_sensitivity(self, q: Floats) -> Floats:
        """Return d(position) / d(ln q), the shift on the axis per relative change of q."""
        return (
            np.degrees(2 * np.tan(self.compute_theta(q)))
            if self.unit == "2theta"
            else self.convert_q_to_axis(q)
        )

    def compute_height_sensitivity(self, q: Floats) -> Floats:
        """Return the shift due to a sample height error, relative to the shift at θ = 0."""
        return np.cos(self.compute_theta(q)) ** (1 if self.unit == "2theta" else 2)

    def compute_powder_factor(self, q: Floats) -> Floats:
        """Return the factor from multiplicity × |F|² to a line's area on this axis."""
        theta = self.compute_theta(q)
        return compute_lorentz_polarisation(theta) * (1 if self.unit == "2theta" else np.cos(theta))
