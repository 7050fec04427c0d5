"""Installed fonts for the characters that Matplotlib's own font lacks."""

import re
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_DEFAULT_FAMILY = "DejaVu Sans"
_UNASSIGNED_CODE_POINT = (
    0x0378  # a font with a glyph for this draws a placeholder for every character
)


def find_font_families(text: str) -> list[str]:
    """The default family, then fallback families for the characters that it lacks."""
    families = (_find_family_with_glyph(character) for character in text)
    return [*dict.fromkeys([_DEFAULT_FAMILY, *filter(None, families), "sans-serif"])]


def replace_missing_glyphs(text: str) -> str:
    """Replace characters that no font has by an ellipsis. `2: name` may become only `2`."""
    replaced = "".join(c if c.isspace() or _find_family_with_glyph(c) else "…" for c in text)
    if replaced == text:
        return text
    return re.sub(r":\s+…$", "", re.sub(r"…[\s…]*…", "…", replaced))


@cache
def _find_family_with_glyph(character: str) -> str | None:
    if character.isspace() or _load_font(_DEFAULT_FAMILY).get_char_index(ord(character)):
        return _DEFAULT_FAMILY
    return next(
        (
            name
            for name in _list_installed_families()
            if _load_font(name).get_char_index(ord(character))
        ),
        None,
    )


@cache
def _load_font(family: str) -> FT2Font:
    return font_manager.get_font(
        font_manager.findfont(font_manager.FontProperties(family=[family]))
    )


@cache
def _list_installed_families() -> list[str]:
    """Sans-serif first. Matplotlib's cache lacks fonts installed after its first import."""
    manager = font_manager.fontManager
    for path in sorted(set(font_manager.findSystemFonts()) - {f.fname for f in manager.ttflist}):
        try:
            manager.addfont(path)
        except OSError, RuntimeError:  # a bitmap font, or a broken one
            continue
    upright = (f for f in manager.ttflist if f.style == "normal" and f.weight == 400)
    names = {font.name for font in upright if not font.name.startswith(("cm", "STIX"))}  # math
    usable = (name for name in names if not _load_font(name).get_char_index(_UNASSIGNED_CODE_POINT))
    return sorted(usable, key=lambda name: ("Sans" not in name, "Mono" in name, name))
