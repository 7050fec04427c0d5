"""Interpret the names and units of a stack's axis, wavelength and photon energy."""

import re
import unicodedata

import numpy as np

from aml.core.beam import (
    check_beam,
    convert_to_angstroms,
    is_same_wavelength,
    resolve_wavelength,
)
from aml.core.errors import InputError
from aml.readers.formats.header import parse_axis_label
from aml.readers.stacks.containers import ArrayEntry, decode_array_text

_HC_KEV_ANGSTROMS = 12.398419843
# Each table maps the spellings of a unit to its size in Å, degrees or keV.
_LENGTH_UNITS = {
    r"aa?|å|[aå]ng(str(o|ö|oe)ms?)?": 1.0,
    r"nm|nanomet(er|re)s?": 10.0,
    r"pm|picomet(er|re)s?": 0.01,
    r"[uμ]m|microns?|micromet(er|re)s?": 1e4,
    r"mm|millimet(er|re)s?": 1e7,
    r"cm|centimet(er|re)s?": 1e8,
    r"m|met(er|re)s?": 1e10,
}
_ANGLE_UNITS = {
    r"°|deg(ree)?s?": 1.0,
    r"rad(ian)?s?": 180 / np.pi,
    r"mrad|milliradians?": 0.18 / np.pi,
}
_ENERGY_UNITS = {r"kev|kilo ?electron ?volts?": 1.0, r"ev|electron ?volts?": 1e-3}
_RECIPROCAL_UNIT = re.compile(r"(?:1 ?/ ?|/|per[ _]|inverse[ _]?)(.+)|(.+?)[ ^*({]*[-−]1[)}]?")
_TIME_UNIT = re.compile(r"[mnuμ]?s|(milli|micro|nano)?seconds?", re.IGNORECASE)

_TWO_THETA_NAME = re.compile(
    r"((polar|scattering|diffraction)_?angles?|ttheta|t?th(eta)?_?2)([_ ].*)?", re.IGNORECASE
)
_SPACING_NAME = re.compile(r"d(_?spacings?)?([_ ].*)?", re.IGNORECASE)
_OTHER_ANGLE_NAME = re.compile(
    r"(th(eta)?|θ|omega|[ck]hi|phi|psi|azimuth(al)?|rotation)([_ ].*)?", re.IGNORECASE
)
_WAVELENGTH_NAME = re.compile(
    r"(?!.*(spread|err|sigma|weight|delta))((.*_)?wave_?length(_.*)?|lambda|wl)", re.IGNORECASE
)
_ENERGY_NAME = re.compile(
    r"((incident|beam|photon|mono(chromator)?|x_?ray)_?)?energy(_k?ev)?", re.IGNORECASE
)
_AXIS_UNIT_NAME = re.compile(
    r"(?!.*(wave|lambda|wl_|energy|intensit|pos|stage))(.*_)?units?", re.IGNORECASE
)


def _normalize_unit(unit: str) -> str:
    return unicodedata.normalize("NFKC", unit).strip().lower()


def _get_scale(unit: str, table: dict[str, float]) -> float | None:
    unit = _normalize_unit(unit)
    return next((scale for regex, scale in table.items() if re.fullmatch(regex, unit)), None)


def _get_unit(entry: ArrayEntry, entries: list[ArrayEntry]) -> str:
    """The `units` attribute of `entry`, or the text of an array such as `q_unit`."""
    paths = (f"{entry.path}_unit", f"{entry.path}_units")
    texts = (
        decode_array_text(other.load())
        for other in entries
        if other.path in paths and not other.shape
    )
    return entry.unit or next(texts, "")


def parse_axis_kind(axis: ArrayEntry, entries: list[ArrayEntry]) -> tuple[str | None, float]:
    """The kind of `axis`, as in `formats.header`, and the factor that converts its values to it.

    The kind is "other" for a quantity that is not 2θ, q or d, such as θ or an energy.
    """
    if own_unit := _get_unit(axis, entries):
        units = [own_unit]
    else:
        units = [
            decode_array_text(e.load())
            for e in entries
            if not e.shape and _AXIS_UNIT_NAME.fullmatch(e.name)
        ]
    name = "2theta" if _TWO_THETA_NAME.fullmatch(axis.name) else axis.name
    labels = (*units, *(f"{name} {unit}" for unit in units), name, axis.long_name)
    kinds = [parse_axis_label(re.sub(r"(?i)\bq_a\b(?!\^|-)", "q_A^-1", label)) for label in labels]
    # "2theta" and "q" come last, since another label may add the unit.
    kind = min(filter(None, kinds), key=lambda kind: kind in ("2theta", "q"), default=None)
    if kind is None and _OTHER_ANGLE_NAME.fullmatch(name):
        return "other", 1.0
    for unit in units:
        if scale := _get_scale(unit, _ANGLE_UNITS):
            return "2theta", scale
        reciprocal = _RECIPROCAL_UNIT.fullmatch(_normalize_unit(unit))
        if reciprocal and (scale := _get_scale(reciprocal[1] or reciprocal[2], _LENGTH_UNITS)):
            return ("q_nm", 1.0) if scale == 10 else ("q_A", 1 / scale)
        if _SPACING_NAME.fullmatch(name) and (scale := _get_scale(unit, _LENGTH_UNITS)):
            return "d_A", scale
    is_other = _get_scale(own_unit, _ENERGY_UNITS | _LENGTH_UNITS) or _TIME_UNIT.fullmatch(own_unit)
    return "other" if kind is None and is_other else kind, 1.0


def find_wavelength(entries: list[ArrayEntry]) -> float | None:
    """The wavelength in Å, from the first wavelength in `entries`, or else the photon energy."""
    for name_regex in (_WAVELENGTH_NAME, _ENERGY_NAME):
        for entry in entries:
            if not (entry.is_numeric and entry.size and name_regex.fullmatch(entry.name)):
                continue
            values = entry.load().astype(float).ravel()
            if not (values.min() > 0 and is_same_wavelength(values.max(), values.min())):
                continue  # a placeholder such as 0, or a spectrum
            value, unit = float(values[0]), _get_unit(entry, entries)
            implied_unit = unit or entry.name.rpartition("_")[2]
            if scale := _get_scale(implied_unit, _ENERGY_UNITS):
                return resolve_wavelength(_HC_KEV_ANGSTROMS / (value * scale))
            if name_regex is _ENERGY_NAME:
                continue  # a storage ring's, in GeV, or one of unknown unit
            if scale := _get_scale(implied_unit, _LENGTH_UNITS):
                return check_beam(None, value * scale)[1]
            if unit:
                raise InputError(
                    f"The wavelength {entry.path} has units={unit!r}, which is not a length or an "
                    "energy. Set its units to angstrom, nm or keV."
                )
            return check_beam(None, convert_to_angstroms(value))[1]
    return None
