"""Distinguish a library's scans from unrelated files whose names contain a site id.

A name's style is its set of words, without the id and the parts that vary between scans.
`wafer_P3_0930` and `wafer_P4_1015 (2)` have the style {"wafer"}, and `P3` has the empty style.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path

from aml.core import limits
from aml.readers.id_matching import REPEAT_WORDS

NameStyle = frozenset[str]

_WORD = re.compile(r"lab6|ceo2|[^\W\d_]+")
_HASH = re.compile(
    r"(?<![^\W_])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-f]*\d)[0-9a-f]{6,})(?![^\W_])"
)
_VARIABLE_WORD = re.compile(
    rf"{REPEAT_WORDS}|[thmsz]|[ap]m|utc|mon|tue|wed|thu|fri|sat|sun"
    r"|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?"
)
# Marker words of auxiliary measurements: backgrounds, standards and calibrations.
_NON_SAMPLE_WORD = re.compile(
    r"bg|bkg|bkgd|bkgnd|backgrounds?|dark|blank|empty|air|flat(field)?|std|standard|srm|nist"
    r"|cal|calib(rant|ration)?|ref|reference|align(ment)?|substrate|holder|lab6|ceo2"
)
_SITE_WORDS = {"site", "id", "spot", "point", "pos", "scan", "sample", "wafer"}
_MAX_UNRELATED_FRACTION = 0.1  # of a directory's scans
MIN_SITES_PER_STYLE = 3  # two unrelated files may share a style, as Si_100 and Si_111 do
_MIN_SITES_PER_EXTRA_NUMBERED_STYLE = 5  # exceeds a substrate's number of orientations


def _get_style_without_id(name: str, site_id: str) -> NameStyle:
    return _extract_words(Path(name).stem, site_id)


@lru_cache(maxsize=limits.MAX_SITES)
def get_name_style(stem: str) -> NameStyle:
    """Return the style of a name whose id is unknown. Single letters may be grid rows."""
    return frozenset(word for word in _extract_words(stem, "") if len(word) > 1)


def _extract_words(stem: str, site_id: str) -> NameStyle:
    stem, site_id = stem.casefold(), site_id.casefold()
    words = Counter(_WORD.findall(_HASH.sub(" ", stem))) - Counter(_WORD.findall(site_id))
    return frozenset(word for word in words if not _VARIABLE_WORD.fullmatch(word))


def _format_non_sample_reason(words: Collection[str]) -> str:
    return f'"{min(words)}" in its name says that it is no scan of a site'


def find_non_samples(
    stems: Mapping[str, str], ids: Collection[str], site_count: int | None
) -> dict[str, str]:
    """Return a reason for each of `stems` that has a marker word, such as `standard` or `dark`.

    A marker is ignored if it is part of an id, or if nearly every name has it (as in
    `A1_dark_subtracted`) and the unmarked names are fewer than the sites.
    """
    words = {
        key: set(filter(_NON_SAMPLE_WORD.fullmatch, get_name_style(s))) for key, s in stems.items()
    }
    counts = Counter(word for markers in words.values() for word in markers)
    unmarked_count = sum(not markers for markers in words.values())
    ignored_words = set(_WORD.findall(" ".join(ids).casefold())) if counts else set()
    for word, count in counts.items():
        has_few_unmarked = unmarked_count < max(
            MIN_SITES_PER_STYLE, _MAX_UNRELATED_FRACTION * count
        )
        if (
            2 * count > len(stems) > 1
            and has_few_unmarked
            and unmarked_count < (site_count or count)
        ):
            ignored_words.add(word)
    return {
        key: _format_non_sample_reason(markers - ignored_words)
        for key, markers in words.items()
        if markers - ignored_words
    }


def find_unrelated_files(
    ids: Mapping[str, str], requested_ids: Collection[str], *, check_marker_words: bool = True
) -> dict[str, str]:
    """Return a reason for each unrelated file. `ids` maps file names to site ids, oldest first.

    The accepted styles are the one with the most sites, the empty style, and any style that is the
    only one of several sites. A numeric id is weak evidence, so its style must also consist of
    `_SITE_WORDS`, match a requested id, or recur. Pass `check_marker_words=False` for names that
    `find_non_samples` has already filtered.
    """
    styles = {name: _get_style_without_id(name, site_id) for name, site_id in ids.items()}
    ids_by_style: dict[NameStyle, set[str]] = {}
    for name, style in styles.items():
        if not (check_marker_words and any(map(_NON_SAMPLE_WORD.fullmatch, style))):
            ids_by_style.setdefault(style, set()).add(ids[name])

    def is_credible(style: NameStyle) -> bool:
        site_ids = ids_by_style[style]
        is_plain = style <= _SITE_WORDS or not all(map(str.isdigit, site_ids))
        return (
            is_plain
            or len(site_ids) >= MIN_SITES_PER_STYLE
            or not site_ids.isdisjoint(requested_ids)
        )

    def get_rank(style: NameStyle) -> tuple[int, int, int]:
        return (
            len(ids_by_style[style]),
            len(ids_by_style[style].intersection(requested_ids)),
            -len(style),
        )

    credible = sorted(filter(is_credible, ids_by_style), key=get_rank, reverse=True)
    accepted = {NameStyle(), *credible[:1]}
    for style in credible[1:]:
        exclusive_ids = ids_by_style[style].difference(
            *(ids_by_style.get(other, ()) for other in accepted)
        )
        is_numbered = all(map(str.isdigit, exclusive_ids)) and not exclusive_ids.issubset(
            requested_ids
        )
        if len(exclusive_ids) >= (
            _MIN_SITES_PER_EXTRA_NUMBERED_STYLE if is_numbered else MIN_SITES_PER_STYLE
        ):
            accepted.add(style)
    example_name = next((name for name, style in styles.items() if style in credible[:1]), None)

    def get_reason(style: NameStyle) -> str:
        if style not in ids_by_style:
            return _format_non_sample_reason([*filter(_NON_SAMPLE_WORD.fullmatch, style)])
        if example_name is None:
            return "the number in its name may not be a site's id"
        return f"it is not named like the run's scans, such as {example_name}"

    return {name: get_reason(style) for name, style in styles.items() if style not in accepted}
