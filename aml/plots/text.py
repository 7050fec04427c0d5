"""Users' text in a figure: truncated to a width, and escaped so that it is never markup."""

import re
from html import escape
from textwrap import wrap
from unicodedata import east_asian_width


def estimate_text_width(text: str) -> float:
    """The approximate width, in average lowercase letters."""
    return sum(
        1.8 if east_asian_width(c) in "WF" else 1.6 if c in "MWmw@%" else 1.25 if c.isupper() else 1
        for c in text
    )


def fit_text(text: str, width: float, max_lines: int = 1) -> str:
    """Wrap `text` to `width` letters and `max_lines` lines, and truncate it with an ellipsis."""
    text = " ".join(text.split())
    if estimate_text_width(text) <= width:
        return text
    rows: list[str] = []
    while text and len(rows) < max_lines:
        character_count = max(
            n for n in range(1, int(width) + 1) if n == 1 or estimate_text_width(text[:n]) <= width
        )
        is_last = len(rows) == max_lines - 1
        if len(text) <= character_count:
            rows.append(text)
        else:
            rows.append(
                text[: character_count - 1].rstrip() + "…"
                if is_last
                else wrap(text, character_count)[0]
            )
        text = text[len(rows[-1]) :].lstrip()
    return "\n".join(rows)


def _strip_control_characters(text: str) -> str:
    """Replace control characters, which have no glyph and are invalid in SVG, by spaces."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)


def escape_matplotlib_text(text: str) -> str:
    """Escape dollar signs, which would start mathtext."""
    return _strip_control_characters(text).replace("$", r"\$")


def escape_plotly_text(text: str) -> str:
    """Escape the characters that would start an HTML tag, MathJax or a template field."""
    text = escape(_strip_control_characters(text), quote=False)
    return text.replace("$", "&#36;").replace("%", "&#37;").replace("\n", "<br>")
