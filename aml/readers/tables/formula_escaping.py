"""Escape CSV cells that a spreadsheet would evaluate, and unescape them on reading."""

import re

# Leading apostrophes match too, so that an id that starts with one survives the round trip.
_FORMULA_START = re.compile(r"'*\s*[=+\-@]")
# A signed id such as -2_4 or -5_-5. It has no operator, function call or link. It starts with a
# number, since -A1 is a reference to a cell.
_SIGNED_ID = re.compile(r"[-+]\.?\d(?:[\w.,]|(?<=[_,])[-+])*")


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe if `cell` starts like a formula and is not a signed id or number."""
    return f"'{cell}" if _FORMULA_START.match(cell) and not _SIGNED_ID.fullmatch(cell) else cell


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `escape_formula` or a spreadsheet put before a sign, = or @."""
    return cell.removeprefix("'") if _FORMULA_START.match(cell) else cell
