"""Find site ids in file names and table cells."""

import re
from collections import Counter
from os.path import commonprefix

from aml.core.library import Sites

REPEAT_WORDS = "retry|repeat|rescan|redo|again|copy"
_REPEAT_SUFFIX = re.compile(rf"[ _-]*(\(\d+\)|({REPEAT_WORDS})[ _-]*\d*)$", re.IGNORECASE)
# A date with its year first or last and an optional time, or a time alone. It includes a trailing
# hyphen, which would otherwise become the sign of the next number when the timestamp is removed.
TIMESTAMP = re.compile(
    r"(?<!\d)((19|20)\d\d([-_.])[01]\d\3[0-3]\d|[0-3]\d([-.])[0-3]\d\4(19|20)\d\d|20\d{6})"
    r"([ _T-][0-2]\d([-.:h])[0-5]\d([-.:m][0-5]\ds?)?|[ _T][0-2]\d_[0-5]\d_[0-5]\d)?(?!\d)-?"
    r"|(?<![\d-])[0-2]\d([-.:])[0-5]\d\9[0-5]\d(?![\d-])"
)
# A hyphen is a sign at the start of a name or after a separator (`wafer_-7`). After a letter, a
# digit or a closing bracket it is itself the separator (`wafer-7`).
_SIGN_POSITION = r"(?<![^\W_])(?<![)\]%])"
MINUS_SIGN = rf"{_SIGN_POSITION}-(?=[0.]*[1-9])"  # -0 equals 0
_WORD = re.compile(rf"{MINUS_SIGN}\d*\.?[^\W_]+|(?P<optional_sign>{_SIGN_POSITION}[-+])?[^\W_]+")
_TOKEN = re.compile(rf"(?:{MINUS_SIGN})?\d+(?:\.\d+)?|[^\W\d_]+")
# In `x-5_y-3`, hyphens are signs although they follow letters.
_XY_PAIR = re.compile(r"(?<![a-z])x(-?[\d.]+[_ ,]*)y(-?\d)", re.IGNORECASE)
_NUMBER_AFTER_WORD = re.compile(r"(?<=[^\W\d_]{2})\d+(?![^\W_])")
_LABELLED_NUMBER = re.compile(
    rf"(?<![a-z])(?:site|id|spot|point|pos)[ _-]*?((?:{MINUS_SIGN})?\d+)", re.IGNORECASE
)


def normalize_signs(text: str) -> str:
    """Rewrite every minus sign in a form that `MINUS_SIGN` matches."""
    text = text.replace("\N{MINUS SIGN}", "-")
    return _XY_PAIR.sub(lambda pair: pair[0].replace("-", " -"), text)


def normalize_id(text: str) -> str:
    """Normalize an id's letter case and leading zeros, so that A07 equals a7."""
    text = re.sub(r"^(-?\d+)[.,]0+$", r"\1", text.replace("\N{MINUS SIGN}", "-").strip().casefold())
    return re.sub(r"(?<![\d.])0+(?=\d)", "", text)


def _make_token_key(text: str) -> str:
    """Also normalize separators: S_1 equals S1, but 1_12 is not 11_2 and -2_4 is not 2_4."""
    return " ".join(_TOKEN.findall(normalize_signs(normalize_id(text))))


class SiteIdMatcher:
    """Looks up the row indices of `sites` by id."""

    def __init__(self, sites: Sites) -> None:
        self._ids = sites.names
        self._row_by_id = {normalize_id(site_id): row for row, site_id in enumerate(self._ids)}
        keys = [_make_token_key(site_id) for site_id in self._ids]
        counts = Counter(keys)
        self._row_by_tokens = {
            key: row
            for row, key in enumerate(keys)
            if counts[key] == 1 and (" " in key or self._ids[row].startswith(("-", "+")))
        }

    def find_exact_row(self, text: str) -> int | None:
        """Return the row whose id is all of `text`."""
        row = self._row_by_id.get(normalize_id(text))
        if row is None and self._row_by_tokens:
            return self._row_by_tokens.get(_make_token_key(text))
        return row

    def find_candidate_rows(self, stem: str) -> list[int]:
        """Return the rows whose id is `stem` or a run of its words. Longer runs take precedence."""
        name = _REPEAT_SUFFIX.sub("", normalize_signs(stem))
        for text in (stem, name):
            if (row := self.find_exact_row(text)) is not None:
                return [row]
        if rows := self._search_words(TIMESTAMP.sub(" ", name)):
            return rows
        return [row for row in self._search_words(name) if TIMESTAMP.search(self._ids[row])]

    def _search_words(self, name: str) -> list[int]:
        words = list(_WORD.finditer(name))
        starts = {word.start() for word in words}
        starts |= {word.end("optional_sign") for word in words if word["optional_sign"]}
        spans = {(start, word.end()) for start in starts for word in words if start < word.end()}
        spans |= {match.span() for match in _NUMBER_AFTER_WORD.finditer(name)}
        rows = {
            span: row
            for span in spans
            if (row := self.find_exact_row(name[slice(*span)])) is not None
        }
        maximal = [
            a for a in rows if not any(b != a and b[0] <= a[0] and a[1] <= b[1] for b in rows)
        ]
        labelled = [match.span(1) for match in _LABELLED_NUMBER.finditer(name)]
        selected = [span for span in maximal if span in labelled] if labelled else maximal
        selected = selected or [s for s in maximal if not name[slice(*s)].lstrip("-").isdigit()]
        return sorted({rows[span] for span in selected})


def strip_common_words(stems: list[str]) -> list[str]:
    """Remove the words that all `stems` start or end with, such as `wafer2_`, but not a sign."""
    prefix = re.sub(rf"(?:{_SIGN_POSITION}-)?[^\W_]*$", "", commonprefix(stems))  # noqa: RUF071
    suffix = re.sub(r"[^\W_]*$", "", commonprefix([stem[::-1] for stem in stems]))  # noqa: RUF071
    return [stem[len(prefix) : len(stem) - len(suffix)] for stem in stems]
