"""Validate and apply the axis unit and wavelength given for files that do not declare them."""

from contextlib import suppress
from dataclasses import replace
from typing import get_args

from aml.core.arrays import check_choice, check_positive
from aml.core.errors import InputError
from aml.core.library import AXIS_TITLES, Library, Pattern, Unit

# Kα1 of each anode, in Å.
ANODE_WAVELENGTHS = {
    "Cu": 1.5406,
    "Co": 1.78897,
    "Mo": 0.7093,
    "Cr": 2.2897,
    "Fe": 1.93604,
    "Ag": 0.55941,
}
_WAVELENGTH_TOLERANCE = 0.003  # relative; copper's Kα1 and Kα2 differ by 0.0025
_MAX_WAVELENGTH_ANGSTROMS = 10.0  # a larger value is probably in keV or pm
_MAX_WAVELENGTH_METRES = 1e-6  # a smaller value without a unit is in metres, not Å


def check_beam(
    unit: str | None, wavelength: float | str | None
) -> tuple[Unit | None, float | None]:
    """Validate `unit`, and convert `wavelength`, a number or an anode symbol, to Å."""
    units: dict[str, Unit] = {name: name for name in get_args(Unit)}
    return (
        None if unit is None else units[check_choice(unit, "unit", units)],
        None if wavelength is None else _parse_wavelength(wavelength),
    )


def _parse_wavelength(wavelength: float | str) -> float:
    if isinstance(wavelength, str):
        with suppress(ValueError):
            wavelength = ANODE_WAVELENGTHS.get(wavelength.strip().capitalize()) or float(wavelength)
    if (
        isinstance(wavelength, str)
        or check_positive(wavelength, "The wavelength") > _MAX_WAVELENGTH_ANGSTROMS
    ):
        raise InputError(
            f"The wavelength must be in Å, up to {_MAX_WAVELENGTH_ANGSTROMS:g}, or an anode "
            f"({', '.join(ANODE_WAVELENGTHS)}), not {wavelength!r}."
        )
    return float(wavelength)


def resolve_wavelength(angstroms: float | None, anode: str | None = None) -> float | None:
    """Return `angstroms`, or the Kα1 of `anode` if it is None or a placeholder such as 0."""
    if angstroms and 0 < angstroms <= _MAX_WAVELENGTH_ANGSTROMS:
        return angstroms
    return ANODE_WAVELENGTHS.get((anode or "").strip().capitalize())


def convert_to_angstroms(wavelength: float) -> float:
    """Convert a `wavelength` with no declared unit, which is in Å or metres, to Å."""
    return wavelength * 1e10 if wavelength < _MAX_WAVELENGTH_METRES else wavelength


def is_same_wavelength(first: float, second: float) -> bool:
    return abs(first / second - 1) <= _WAVELENGTH_TOLERANCE


def apply_beam[Scans: (Pattern, Library)](
    scans: Scans, name: str, unit: str | None, wavelength: float | str | None
) -> Scans:
    """Set the missing unit and wavelength of `scans`. Raise InputError on a conflict."""
    unit, wavelength = check_beam(unit, wavelength)
    if unit and scans.unit and unit != scans.unit:
        raise InputError(
            f"The unit was given as {unit}, but {name} says that its axis is "
            f"{AXIS_TITLES[scans.unit]}."
        )
    if wavelength and scans.wavelength and not is_same_wavelength(wavelength, scans.wavelength):
        raise InputError(
            f"The wavelength was given as {wavelength:g} Å, but {name} says that it is "
            f"{scans.wavelength:g} Å."
        )
    return replace(scans, unit=scans.unit or unit, wavelength=scans.wavelength or wavelength)
