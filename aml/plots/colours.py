"""Colours that colour-blind readers can tell apart, on light and dark backgrounds."""

from typing import NamedTuple

# Okabe and Ito's set, then some of Paul Tol's.
_PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#D9CB2F"),
    *("#8A6FD1", "#999933", "#AA4499", "#44AA99", "#A6761D"),
)
GRID_COLOUR = "#88888844"
NEUTRAL_COLOUR = "#8C8C8C"
SEQUENTIAL_COLOURMAP = "viridis"


class Theme(NamedTuple):
    foreground: str
    background: str


LIGHT = Theme("#1A1A1A", "#FFFFFF")
DARK = Theme("#F2F2F2", "#0E1117")


def get_colour(key: int | str) -> str:
    """The palette colour of an index (grey if negative). A colour code is returned unchanged."""
    if isinstance(key, str):
        return key
    return NEUTRAL_COLOUR if key < 0 else _PALETTE[key % len(_PALETTE)]


def format_rgba(colour_code: str, opacity: float) -> str:
    """`#RRGGBB` as a CSS colour with this `opacity`."""
    return f"rgba({', '.join(map(str, bytes.fromhex(colour_code[1:])))}, {opacity})"
