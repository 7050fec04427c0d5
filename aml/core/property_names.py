"""Normalise property names, and match a user's query against them."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from aml.core.errors import InputError

MAX_PROPERTIES = 100  # in a run or a table; each needs its own model, map and output columns
_BRACKETED_TEXT = re.compile(r"[(\[][^()\[\]]*[)\]]")
_MEASUREMENT_CONDITION = re.compile(r"[(\[][\s@]*(?:at|\w+\s*=)?\s*[-+−]?\d[\d.,]*(?![\d.,]*[/^])")


@lru_cache(maxsize=4 * MAX_PROPERTIES)
def normalize_property_name(name: str) -> str:
    """Return a key that is equal for names that differ only in case, spaces or underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def find_matching_properties(query: str, names: Iterable[str]) -> list[str]:
    """Return the `names` that match `query` most closely. There may be none, or several."""
    names = list(names)
    for normalize in (str, normalize_property_name, _normalize_spelling):
        if matches := [name for name in names if normalize(name) == normalize(query)]:
            return matches
    # Bracketed qualifiers may be omitted, but must not conflict: `Hc (Oe)` does not match
    # `Hc (mT)`, and `Ms (10 K)` does not match `Ms (300 K)`.
    query_stem, query_qualifiers = _split_qualifiers(query)
    candidates = {
        name: qualifiers
        for name in names
        for stem, qualifiers in [_split_qualifiers(name)]
        if stem == query_stem
    }
    conditions = {text for text in query_qualifiers if _MEASUREMENT_CONDITION.match(text)}
    matches = [name for name, qualifiers in candidates.items() if query_qualifiers <= qualifiers]
    return matches or [name for name, qualifiers in candidates.items() if qualifiers == conditions]


def find_property(query: str, names: Iterable[str]) -> str:
    """Return the one name that matches `query`, ignoring case, spacing, -ise or -ize, and unit."""
    names = list(names)
    matches = find_matching_properties(query, names)
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"{query!r} may be {' or '.join(map(repr, matches))}. Give the full name.")
    choices = f"Choose from {', '.join(map(repr, names))}." if names else "There are none."
    raise InputError(f"There is no property {query!r}. {choices}")


def _normalize_spelling(name: str) -> str:
    return re.sub(r"(?<=[iy])z(?=[aei])", "s", normalize_property_name(name))


def _split_qualifiers(name: str) -> tuple[str, set[str]]:
    """Return the normalised `name` without its bracketed qualifiers, and those qualifiers."""
    name = _normalize_spelling(name).replace("[", "(").replace("]", ")")
    return _BRACKETED_TEXT.sub("", name), set(_BRACKETED_TEXT.findall(name))
