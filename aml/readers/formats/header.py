"""Parse the axis kind, the unit and the wavelength in the header of a text scan."""

import re
from dataclasses import replace
from functools import lru_cache

import numpy as np

from aml.core.beam import ANODE_WAVELENGTHS, convert_to_angstroms, resolve_wavelength
from aml.core.errors import InputError
from aml.core.library import Pattern, Unit

_TWO_THETA_REGEX = r"((?<![a-z\d])(2|two)[\s_*-]?(theta|th(?![a-z])|θ)|(?<![a-z])tth(?![b-z]))"
_SPACING_REGEX = r"(?<![^\s,;|#\"])d([\s_-]?(spacing|value)s?)?"
# The first match is used, so each axis kind precedes its more general form.
_AXIS_REGEXES = {
    kind: re.compile(regex, re.IGNORECASE)
    for kind, regex in {
        "q_nm": r"(?<![a-z])q[\s_(\[/]*(1/nm|nm|inverse nano)",
        "q_A": r"(?<![a-z])q[\s_(\[/]*(1/[aå]|inverse ang|[aå](\^|-1|⁻|ng))",
        "radians": _TWO_THETA_REGEX + r"([\s_(\[/]|angle|in )*rad(ians?)?(?![a-z])",
        "centidegrees": _TWO_THETA_REGEX + r"([\s_(\[/]|angle|in )*(centi-?|c)deg",
        "2theta": _TWO_THETA_REGEX,
        "q": r"^\W*q([\s_-]?values?)?([\s,;|\"]|$)(?!\s*[=:])",
        "d_nm": _SPACING_REGEX + r"[\s_(\[/]+nm(?![a-z])",
        "d_A": _SPACING_REGEX + r"[\s_(\[/]+([aå]|ang[a-zö]*)(?![a-z])|^\W*d([\s_-]?spacing|$)",
        "r": r"^(#L|\W)*r([\s_(\[/$\\]+(a|aa|å|nm|mm|ang[a-z]*)(?![a-z])|\s+g\b|$)",
    }.items()
}
_UNITS: dict[str | None, Unit] = {"q_nm": "q_nm", "q_A": "q_A", "2theta": "2theta"}
_DEGREES_PER_UNIT = {"radians": 180 / np.pi, "centidegrees": 0.01}
_ANGSTROMS_PER_UNIT = {"d_A": 1.0, "d_nm": 10.0}
_PATH = re.compile(
    r"(?<![^\s,;\"'=])([^\s,;\"'=]*\\[^\s,;\"']{3,}|[~.]*/\w[^\s,;\"']*/[^\s,;\"']*"
    r"|[^\s,;\"'=]+\.(?!deg|rad)[a-z][a-z\d]{1,4}(?![^\s,;:\"']))",
    re.IGNORECASE,
)
_WAVELENGTH = re.compile(
    r"(?:wave_?length(?:_alpha1|1(?=\s*=))?|(?<![a-z])lambda|λ|(?<!/)k[\s_-]?(?:alpha|α|a)1)"
    r"(?:\s*[(\[](?P<before>[a-zå]+)[)\]])?[^\w\n]*"
    r"(?P<value>\d+[.,]\d*(?:e[-+]?\d+)?|\d+e-\d+)(?![\d.]) *(?P<after>nm)?",
    re.IGNORECASE,
)
_ANODE = re.compile(
    rf"(?:anode|radiation|(?:xg|x-?ray|tube)[\s_]target)(?:[\s_]?(?:material|name))?[^\w\n]+({'|'.join(ANODE_WAVELENGTHS)})"
    r"(?![a-jl-z])(?![\s_-]*k[\s_-]*[bβ])",
    re.IGNORECASE,
)
_SCAN_AXIS = re.compile(
    r"scan(?:ning)?[\s_]?(?:axis|type)(?:_x)?[\s:=,;\"']+([^\"',;\t\n]+)", re.IGNORECASE
)
_COUPLED_OMEGA = re.compile(r"(omega|ω)[\W_]*(twotheta|2theta|2θ)", re.IGNORECASE)
_ROCKING = re.compile(rf"omega|ω|theta[sd]?|θ|rocking(curve)?|tube|{_COUPLED_OMEGA.pattern}")
_OTHER_DRIVE = re.compile(r"[ck]hi|phi|psi|[χφψ]|alpha|beta|r?[xyz]|aux\d|hkl|reciprocalspace")
_SETTING = re.compile(r"[:=]\s*\d|\d\.\d")
_LINE_CACHE_SIZE = 1024  # the files of a directory share most header lines
_MAX_LINE_CHARACTERS = 400  # bounds the search; a matrix row can have a million


def _clean_lines(lines: list[str]) -> list[str]:
    """Truncate `lines` and remove paths, so that `2theta.xy` does not declare an axis."""
    return [_remove_paths(line[:_MAX_LINE_CHARACTERS]) for line in lines]


@lru_cache(maxsize=_LINE_CACHE_SIZE)
def _remove_paths(line: str) -> str:
    return _PATH.sub(" ", line)


@lru_cache(maxsize=_LINE_CACHE_SIZE)
def parse_axis_label(text: str) -> str | None:
    return next((kind for kind, regex in _AXIS_REGEXES.items() if regex.search(text)), None)


def find_declared_kind(lines: list[str]) -> str | None:
    """Return the axis kind in the last of `lines` that names one."""
    kinds = [
        kind
        for line in _clean_lines(lines)[::-1]
        if (kind := parse_axis_label(line))
        # A length with a value is a setting, such as a monochromator's `d (Å) = 3.1356`.
        and not (kind in ("r", *_ANGSTROMS_PER_UNIT) and _SETTING.search(line))
    ]
    if kinds[:1] == ["q"]:  # an earlier line may give the unit
        return next((kind for kind in kinds if kind.startswith("q_")), "q")
    return next(iter(kinds), None)


def find_declared_unit(lines: list[str]) -> Unit | None:
    """Return the declared unit, or None if there is none or the axis needs conversion."""
    return _UNITS.get(find_declared_kind(lines))


def find_declared_wavelength(lines: list[str]) -> float | None:
    """Return the first wavelength in `lines`, or else the anode's Kα1, in Å."""
    text = "\n".join(_clean_lines(lines))
    for match in _WAVELENGTH.finditer(text):
        value = float(match["value"].replace(",", "."))
        is_nm = "nm" in (match["before"], match["after"])
        if wavelength := resolve_wavelength(10 * value if is_nm else convert_to_angstroms(value)):
            return wavelength
    return resolve_wavelength(None, anode[1]) if (anode := _ANODE.search(text)) else None


def find_declared_scan_axis(lines: list[str]) -> str:
    """Return the scanned drive, from a line such as `Scan axis: Omega`."""
    names = [name.strip() for name in _SCAN_AXIS.findall("\n".join(_clean_lines(lines)))]
    return next(filter(describe_unsupported_axis, names), names[0] if names else "")


def describe_unsupported_axis(scan_axis: str) -> str | None:
    """Describe why a scan of `scan_axis` is not a diffraction pattern, or return None."""
    drive_name = re.sub(r"[\W_]|scan|drive|deg(rees?)?", "", scan_axis.lower())
    if _ROCKING.fullmatch(drive_name):
        return f"is a rocking curve: its axis is ω ({scan_axis}), not 2θ"
    return f"is a scan of {scan_axis}, not of 2θ" if _OTHER_DRIVE.fullmatch(drive_name) else None


def is_coupled_omega_scan(scan_axis: str) -> bool:
    """Whether the scan records ω while 2θ moves at twice its speed, as `OmegaTwoTheta` does."""
    return _COUPLED_OMEGA.match(scan_axis) is not None


def convert_to_standard_unit(pattern: Pattern, kind: str | None) -> Pattern:
    """Convert angles to degrees, and d to 2θ if the wavelength allows, or else to q."""
    if kind == "r":
        raise InputError(
            "its axis is a distance r, as in a pair distribution function G(r). Give the "
            "diffraction pattern, against 2θ or q."
        )
    if kind in _DEGREES_PER_UNIT:
        return replace(pattern, axis=pattern.axis * _DEGREES_PER_UNIT[kind], unit="2theta")
    if kind not in _ANGSTROMS_PER_UNIT:
        return replace(pattern, unit=_UNITS.get(kind))
    spacing = pattern.axis * _ANGSTROMS_PER_UNIT[kind]
    if (spacing <= 0).any():
        raise InputError("its axis is a lattice spacing d, which must be over 0.")
    if pattern.wavelength and pattern.wavelength <= 2 * spacing.min():
        angle = 2 * np.degrees(np.arcsin(pattern.wavelength / (2 * spacing)))
        return replace(pattern, axis=angle, unit="2theta")
    return replace(pattern, axis=2 * np.pi / spacing, unit="q_A")
