"""Parse column headings such as `Layer 1 Ni Atomic %` into an element, a basis and a layer."""

import re
from typing import Literal, NamedTuple

Basis = Literal["atomic", "weight"]

_ELEMENT_NAMES = """
H hydrogen He helium Li lithium Be beryllium B boron C carbon N nitrogen O oxygen
F fluorine Ne neon Na sodium Mg magnesium Al aluminium Al aluminum Si silicon P phosphorus S sulfur
S sulphur Cl chlorine Ar argon K potassium Ca calcium Sc scandium Ti titanium V vanadium Cr chromium
Mn manganese Fe iron Co cobalt Ni nickel Cu copper Zn zinc Ga gallium Ge germanium As arsenic
Se selenium Br bromine Kr krypton Rb rubidium Sr strontium Y yttrium Zr zirconium Nb niobium
Mo molybdenum Tc technetium Ru ruthenium Rh rhodium Pd palladium Ag silver Cd cadmium In indium
Sn tin Sb antimony Te tellurium I iodine Xe xenon Cs caesium Cs cesium Ba barium La lanthanum
Ce cerium Pr praseodymium Nd neodymium Pm promethium Sm samarium Eu europium Gd gadolinium
Tb terbium Dy dysprosium Ho holmium Er erbium Tm thulium Yb ytterbium Lu lutetium Hf hafnium
Ta tantalum W tungsten Re rhenium Os osmium Ir iridium Pt platinum Au gold Hg mercury Tl thallium
Pb lead Bi bismuth Po polonium At astatine Rn radon Fr francium Ra radium Ac actinium Th thorium
Pa protactinium U uranium Np neptunium Pu plutonium Am americium Cm curium"""
_SYMBOLS = {
    word.lower(): symbol
    for symbol, name in re.findall(r"(\w+)\s(\w+)", _ELEMENT_NAMES)
    for word in (symbol, name)
}
# These elements are rarely deposited, so the heading is a property (Tc, Ra), a gas or a unit.
_UNLIKELY_ELEMENTS = frozenset("He Ne Ar Kr Xe Tc Pm Po At Rn Fr Ra Ac Pa Am Cm".split())  # noqa: SIM905

_UNIT = r"(?:(?:at|wt|mol|atomic)[. _]*)?(?:%|pct|per ?cent|frac(?:tion)?)|mm|[uμ]m|cm"
_FRACTION_WORD = r"(?:(?:%|pct|per ?cent(?:age)?|perc|frac(?:tion)?|conc(?:entration)?)s?)"
_BASIS_PATTERNS: dict[Basis, re.Pattern[str]] = {
    "atomic": re.compile(
        rf"\b(?:(?:at|atom|atomic|mol|mole|molar) ?{_FRACTION_WORD}?|a ?%|a/o)(?!\w)"
    ),
    "weight": re.compile(
        rf"\b(?:(?:wt|wgt|weight|mass|gew|masse) ?{_FRACTION_WORD}?|w ?%|w/[ow])(?!\w)"
    ),
}
# Spellings of a basis that contain punctuation or a preposition, or are not English.
_BASIS_SPELLINGS = {
    " wt% ": re.compile(
        r"(?<![^\W_])(?:(m|w|g|kg|wt|mass) ?/ ?\1|g ?/ ?100 ?g|by (?:weight|wt|mass)|w\.t"
        r"|(?:en )?(?:poids|pds|massique)|(?:ma|mas|massen|gewichts)(?=[-. ]*(?:%|prozent))"
        r"(?:[-. ]*prozent)?|m(?=\.?-%))(?![^\W_])|% ?ma?(?![\w/])(?! ?/)"
    ),
    " at% ": re.compile(r"(?<![^\W_])(mol|at|n) ?/ ?\1(?![^\W_])"),
}
_REPEATED_BASIS = re.compile(r"\b(?:wt|weight|mass|mol|atomic)\b")  # as in `wt% (m/m)`
_LAYER = re.compile(r"\b(?:layer|lyr|film|coating)(?: ?#? ?(\d+))?\b|^l ?(\d+)\b")
_SUBSTRATE = re.compile(r"\b(?:substrate|subs?|base)\b")
_NORMALISED = re.compile(r"\bnorm(?:ali[sz]ed)?\b")
_XRAY_LINE = r"(?:k|l|m)(?: ?(?:alpha|beta|[abαβ])(?: ?\d+)?)?(?: ?(?:series|line))?"
_IGNORED_WORD = re.compile(
    rf"(?<!\w)(?:{_FRACTION_WORD}|content|composition|comp|amount|share|value|of|unn|unnormali[sz]ed"
    r"|ed[sx]|wd[sx]|xrf|epma|xps|rbs|nominal|measured)(?!\w)|%"
)
_UNCERTAINTY_WORD = re.compile(
    r"\b(?:sigma|sig|err|error|sd|std|stdev|dev|unc|uncertainty)\b|[σ±]|\+/?-"
)
_REPORT_WORD = re.compile(r"\b(?:all|results?|in|type|units?|element(?:al|s)?|data|values|c)\b|:")


class ElementHeading(NamedTuple):
    """`layer` is a number, "substrate" or empty. An ambiguous heading may name a property."""

    element: str
    basis: Basis | None = None
    layer: str = ""
    is_normalised: bool = False
    has_unit: bool = False
    is_unambiguous: bool = True


def strip_unit(heading: str) -> str:
    """Return `heading` without its unit."""
    name = re.sub(r"\s*[(\[].*?[)\]]", "", heading)
    return re.sub(
        rf"^(?:{_UNIT})[ _]+|[ _/]+(?:{_UNIT})$|(?:at|wt)?\.?%", "", name, flags=re.IGNORECASE
    ).strip()


def is_unit(cell: str) -> bool:
    return bool(re.fullmatch(f"|-|{_UNIT}|nm|°C", strip_unit(cell)) or parse_basis(cell))


def parse_basis(text: str) -> Basis | None:
    """Return the basis if `text` states only a basis, as `All results in weight%` does."""
    basis, rest = _split_basis(_normalise_heading(text))
    rest = _REPORT_WORD.sub("", _IGNORED_WORD.sub("", _NORMALISED.sub("", rest)))
    return None if rest.strip() or not re.search(r"[%/]|\w{4}", text) else basis


def parse_element_heading(heading: str) -> ElementHeading | None:
    """Parse an element fraction's heading. Return None for any other, such as an uncertainty."""
    if _UNCERTAINTY_WORD.search(heading.lower().replace("_", " ")):
        return None
    words = _normalise_heading(heading)
    basis, words = _split_basis(words)
    has_unit = bool(basis or re.search(_FRACTION_WORD, words))
    words, is_normalised = _NORMALISED.subn("", words)
    words, is_substrate = _SUBSTRATE.subn("", words)
    layer_match = _LAYER.search(words)
    layer = (
        "substrate"
        if is_substrate
        else (layer_match[1] or layer_match[2] or "")
        if layer_match
        else ""
    )
    rest = " ".join(_IGNORED_WORD.sub(" ", _LAYER.sub("", words)).split())
    # A coating gauge writes `Ni 2 [%]` for nickel in the second layer, but `N2 %` is a gas.
    if has_unit and (gauge_match := re.fullmatch(r"([a-z]{2}|[a-z] ) ?(\d)", rest)):
        rest, layer = gauge_match[1].strip(), gauge_match[2]
    # `Ta (K)` may be a temperature, and `Co (W)` a power.
    is_annotated = not has_unit and re.search(r"[(\[]\s*[KLMm]\s*[)\]]", heading)
    if not is_annotated and (element := _parse_element(rest, heading)):
        is_unambiguous = has_unit or element not in _UNLIKELY_ELEMENTS
        return ElementHeading(element, basis, layer, bool(is_normalised), has_unit, is_unambiguous)
    element = _SYMBOLS.get(strip_unit(heading).lower())
    return ElementHeading(element, basis, is_unambiguous=bool(basis and rest)) if element else None


def _normalise_heading(heading: str) -> str:
    """Lower-case `heading`, replace punctuation with spaces, and split `NiKa` and `Niat%`."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|[KLM]\b)|(?<=\w)(?=(?i:at|wt)\.? ?%)", " ", heading)
    text = re.sub(r"(?<![^\W_])(?<!/)(?<!/ )m ?%", "wt%", text).lower()  # but `Pt M%` is the M line
    for basis, spelling in _BASIS_SPELLINGS.items():
        text = spelling.sub(basis, text)
    text = re.sub(r"% ?(at|wt)\b", r" \1% ", text)
    return " ".join(re.sub(r"(?<!\b[aw])/|[-_.,()\[\]]|(?<=%)", " ", text).split())


def _split_basis(words: str) -> tuple[Basis | None, str]:
    if re.fullmatch(r"w ?%|a ?%", words):  # tungsten, or a component called A
        return None, words
    for basis, pattern in _BASIS_PATTERNS.items():
        if matches := [*pattern.finditer(words)]:
            rest = f"{words[: matches[-1].start()]} {words[matches[-1].end() :]}"
            return basis, _REPEATED_BASIS.sub("", rest)
    return None, words


def _parse_element(words: str, heading: str) -> str | None:
    """Parse an element's symbol or name, optionally with a prefix (`x Ni`) or an X-ray line."""
    if words in _SYMBOLS:
        return _SYMBOLS[words]
    match = re.fullmatch(rf"(?:[xc] )?([a-z]+)(?: {_XRAY_LINE})?", words)
    if match and match[1] in _SYMBOLS:
        return _SYMBOLS[match[1]]
    # Without a space, only letter case distinguishes `OK` (oxygen's K line) from `ok`.
    line_match = re.match(r"([A-Z])[KLM]", heading)
    if line_match and re.fullmatch(rf"[a-z]{_XRAY_LINE}", words):
        return _SYMBOLS.get(line_match[1].lower())
    return None
