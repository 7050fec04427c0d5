"""Find site ids in the names of a complete set of scans."""

import re
from collections import Counter
from collections.abc import Iterator

from aml.core.library import Sites
from aml.readers.filename_filter import (
    MIN_SITES_PER_STYLE,
    NameStyle,
    find_unrelated_files,
    get_name_style,
)
from aml.readers.id_matching import (
    MINUS_SIGN,
    SiteIdMatcher,
    normalize_id,
    normalize_signs,
    strip_common_words,
)
from aml.readers.name_values import remove_compositions
from aml.readers.parsed_scan import ParsedScan, split_position


def find_rows_by_id(scans: list[ParsedScan], sites: Sites) -> dict[ParsedScan, int]:
    """Return the row whose id each scan has. It is empty if only unrelated files have an id."""
    if sites.ids is None:
        return {}
    rows: dict[ParsedScan, int] = {}
    for assignment in _generate_id_assignments(scans, sites):
        if len(set(assignment.values())) > len(set(rows.values())):
            rows = assignment
        if len(set(rows.values())) == min(len(sites), len(scans)):
            break
    dominant_scans = filter_dominant_style(scans)
    if not rows or (len(dominant_scans) > len(rows) and rows.keys().isdisjoint(dominant_scans)):
        return {}
    return rows


def filter_dominant_style(
    scans: list[ParsedScan], *, include_other_series: bool = False
) -> list[ParsedScan]:
    """Keep the most frequent name style if it is twice as frequent as the next, or else all.

    `include_other_series` also keeps every style that at least `MIN_SITES_PER_STYLE` files have.
    """
    styles = [get_name_style(scan.name) if scan.number is None else NameStyle() for scan in scans]
    (style, count), *runners_up = (counts := Counter(styles)).most_common(2)
    if not runners_up or 2 * runners_up[0][1] > count:
        return scans
    series = {
        scan_style
        for scan_style, file_count in counts.items()
        if include_other_series and file_count >= MIN_SITES_PER_STYLE
    }
    return [
        scan
        for scan, scan_style in zip(scans, styles, strict=True)
        if scan_style in {style, *series}
    ]


def _generate_id_assignments(
    scans: list[ParsedScan], sites: Sites
) -> Iterator[dict[ParsedScan, int]]:
    """Yield the rows under each interpretation of the names, the most literal first."""
    matcher, names = SiteIdMatcher(sites), [scan.name for scan in scans]

    def find_rows(texts: list[str]) -> dict[ParsedScan, int]:
        rows = zip(scans, map(matcher.find_candidate_rows, texts), strict=True)
        return {scan: row[0] for scan, row in rows if len(row) == 1}

    if all(matcher.find_exact_row(name) is not None for name in names):
        yield find_rows(names)
    bare_names = [split_position(name)[0] for name in names]
    if all(name.isdigit() for name in sites.names):
        bare_names = remove_compositions(bare_names, sites)
    yield find_rows(bare_names)
    yield find_rows(trimmed := _strip_common_words_by_style(bare_names))
    if not any(re.fullmatch(r"\d+", name) for name in sites.names):
        yield find_rows(names)  # an id may itself be a position
    if len({scan.file.parent for scan in scans}) > 1:
        yield find_rows([scan.file.parent.name for scan in scans])
        paths = [f"{scan.file.parent}/{name}" for scan, name in zip(scans, bare_names, strict=True)]
        yield find_rows(_strip_common_words_by_style(paths))
    # Ids such as S1 and S2 differ only in a number, which the scans may have after another word.
    if rows := _index_numbered_ids(sites):
        dominant_scans = set(filter_dominant_style(scans))
        numbers = {
            scan: normalize_id(re.sub(rf"^(?:(?!{MINUS_SIGN})\D)+", "", normalize_signs(name)))
            for scan, name in zip(scans, trimmed, strict=True)
            if scan in dominant_scans
        }
        # If only a subset of the numbers occurs, B1 and B2 are probably not sites A1 and A2.
        is_lettered = any(re.search(r"(?<![^\W_])[^\W\d_]\d", scan.name) for scan in dominant_scans)
        scan_numbers = set(numbers.values())
        if scan_numbers == rows.keys() or (scan_numbers < rows.keys() and not is_lettered):
            yield {scan: rows[number] for scan, number in numbers.items()}


def _index_numbered_ids(sites: Sites) -> dict[str, int]:
    """Return the row of each number, if all ids are one common prefix and a number."""
    parts = [re.fullmatch(rf"(\D*?)((?:{MINUS_SIGN})?\d+)", name) for name in sites.ids or ()]
    if not all(parts) or len({match[1] for match in parts if match}) != 1:
        return {}
    return {normalize_id(match[2]): row for row, match in enumerate(parts) if match}


def _strip_common_words_by_style(names: list[str]) -> list[str]:
    """Strip each style separately, so that an unrelated name does not hide a common prefix."""
    groups: dict[NameStyle, list[str]] = {}
    for name in names:
        groups.setdefault(get_name_style(name), []).append(name)
    stripped_names = {
        name: part
        for group in groups.values()
        if len(set(group)) > 1
        for name, part in zip(group, strip_common_words(group), strict=True)
    }
    return [stripped_names.get(name, name) for name in names]


def find_unrelated_scans(rows: dict[ParsedScan, int], sites: Sites) -> dict[str, str]:
    """Apply `find_unrelated_files`, but keep the only scan of a site with a non-numeric id."""
    ids = {scan.label: sites.names[row] for scan, row in rows.items() if scan.number is None}
    reasons = find_unrelated_files(ids, (), check_marker_words=False)
    if len(reasons) == len(ids):
        reasons = find_unrelated_files(ids, sites.names, check_marker_words=False)
    covered_ids = {site for label, site in ids.items() if label not in reasons}
    return {
        label: reason
        for label, reason in reasons.items()
        if ids[label].isdigit() or ids[label] in covered_ids
    }
