"""Stage 3 of reading a library: assign scans to sites by id, position, composition or order.

Each strategy returns a `SiteMatch`, None if it does not apply, or the `InputError` that explains
why its evidence is inconclusive. The caller decides whether to raise that.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from natsort import natsorted

from aml.core.arrays import Floats
from aml.core.errors import InputError, Parameter
from aml.core.formatting import format_list
from aml.core.library import Sites
from aml.readers.directory_listing import get_format_rank
from aml.readers.filename_filter import find_non_samples, get_name_style
from aml.readers.id_matching import normalize_id
from aml.readers.name_values import (
    find_order_conflict,
    match_compositions,
    match_table_columns,
    sort_by_value,
)
from aml.readers.parsed_scan import ParsedScan
from aml.readers.parsing import SECOND_FORMAT_REASON
from aml.readers.positions import (
    align_positions,
    find_scans_by_site,
    format_extent,
    get_stage_positions,
    parse_trailing_pairs,
)
from aml.readers.scan_ids import filter_dominant_style, find_rows_by_id, find_unrelated_scans

MATCH_METHODS = ("id", "position", "order")
_GRID_LABEL = re.compile(r"(?<![^\W_])([^\W\d_])\d+(?![^\W_])")
_OTHER_NAME_REASON = "it is not named like the other scans"


class NoSitesError(InputError):
    """There is no table, and the scans have no stage positions."""


@dataclass(frozen=True)
class MatchOptions:
    """Without `sites`, each scan becomes a site. `method` forces one of `MATCH_METHODS`."""

    sites: Sites | None = None
    method: str | None = None
    properties: Mapping[str, Floats] = field(default_factory=dict)  # the table's other columns


class SiteMatch(NamedTuple):
    sites: Sites
    scans: dict[int, ParsedScan]  # by row index; an unmeasured site has no entry
    method: str
    skipped: dict[str, str]  # the reason, by scan label

    @property
    def is_complete(self) -> bool:
        return len(self.scans) == len(self.sites)

    def add_skipped(self, skipped: dict[str, str]) -> SiteMatch:
        return self._replace(skipped=skipped | self.skipped)


type MatchResult = SiteMatch | InputError


def match_scans(scans: list[ParsedScan], options: MatchOptions) -> MatchResult:
    sites = options.sites
    site_count = None if sites is None else len(sites)
    skipped: dict[str, str] = {}
    if scans[0].number is None or len(scans) != site_count:
        names = {scan.label: scan.name for scan in scans}
        skipped = find_non_samples(names, sites.ids or () if sites else (), site_count)
    samples = [scan for scan in scans if scan.label not in skipped]
    if not samples:
        return InputError(f"{scans[0].label} cannot be used: {skipped[scans[0].label]}.")
    if sites is None:
        result = _create_sites(samples, options.method)
    elif options.method:
        result = _match_by_method(samples, sites, options.method)
    else:
        result = _match_automatically(samples, sites, options.properties)
    return result.add_skipped(skipped) if isinstance(result, SiteMatch) else result


def _match_by_method(scans: list[ParsedScan], sites: Sites, method: str) -> MatchResult:
    strategy = {"id": _match_by_id, "position": _match_by_position, "order": _match_by_order}
    return strategy[method](scans, sites, is_forced=True) or InputError(
        t"{Parameter('match', method)} needs {method}s in both the table and the scans."
    )


def _match_automatically(
    scans: list[ParsedScan], sites: Sites, properties: Mapping[str, Floats]
) -> MatchResult:
    by_id = _match_by_id(scans, sites, is_forced=False)
    by_position = _match_by_position(scans, sites, is_forced=False)
    if isinstance(by_id, SiteMatch):
        return _check_agreement(by_id, by_position) if isinstance(by_position, SiteMatch) else by_id
    if isinstance(by_position, SiteMatch) and by_position.is_complete:
        return by_position
    if result := by_id or by_position or _match_by_composition(scans, sites):
        return result
    by_order = _match_by_order(scans, sites, is_forced=False)
    return _verify_order(by_order, properties) if isinstance(by_order, SiteMatch) else by_order


def _check_agreement(by_id: SiteMatch, by_position: SiteMatch) -> MatchResult:
    position_rows, ids = {scan: row for row, scan in by_position.scans.items()}, by_id.sites.names
    for row, scan in by_id.scans.items():
        if position_rows.get(scan, row) != row:
            return InputError(
                t"{scan.label} is named for site {ids[row]}, but was measured at the position of "
                t"site {ids[position_rows[scan]]}. Choose with {Parameter('match', 'id')} or "
                t"{Parameter('match', 'position')}."
            )
    return by_id


def _build_match(
    sites: Sites, pairs: Iterable[tuple[int, ParsedScan]], method: str, skipped: dict[str, str]
) -> MatchResult:
    """Keep one scan per row. A second one is allowed only as another format of the same name."""
    groups: dict[int, list[ParsedScan]] = {}
    for row, scan in pairs:
        groups.setdefault(row, []).append(scan)
    second_formats: dict[str, str] = {}
    for group in (group for group in groups.values() if len(group) > 1):
        group.sort(key=lambda scan: get_format_rank(scan.file))
        suffixes = {scan.file.suffix.lower() for scan in group}
        if len(suffixes) < len(group) or len({scan.file.stem for scan in group}) > 1:
            return InputError(
                t"{_format_labels(group)} are all for one site. Keep one, or if each has its own "
                t"row of the table, add {Parameter('match', 'order')}."
            )
        second_formats |= {scan.label: SECOND_FORMAT_REASON for scan in group[1:]}
    scans = {row: group[0] for row, group in groups.items()}
    return SiteMatch(sites, scans, method, skipped | second_formats)


def _match_by_id(scans: list[ParsedScan], sites: Sites, *, is_forced: bool) -> MatchResult | None:
    if not (rows := find_rows_by_id(scans, sites)):
        return None
    skipped = find_unrelated_scans(rows, sites)
    pairs = ((row, scan) for scan, row in rows.items() if scan.label not in skipped)
    if isinstance(match := _build_match(sites, pairs, "id", skipped), InputError):
        return match
    unmatched = [scan for scan in scans if scan not in rows]
    if not (match.is_complete or is_forced):
        styles = {get_name_style(scan.name) for scan in match.scans.values()}
        if len(unmatched) > len(match.scans) or any(
            get_name_style(s.name) in styles for s in unmatched
        ):
            missing_ids = [name for row, name in enumerate(sites.names) if row not in match.scans]
            return InputError(
                t"Only {len(match.scans)} of the {len(sites)} sites match the {len(scans)} scans "
                t"by id. Without a file: {format_list(missing_ids)}. Without a site: "
                t"{_format_labels(unmatched)}. {Parameter('match', 'id')} maps those that match, "
                t"and {Parameter('match', 'order')} pairs them in order."
            )
    reasons = {scan.label: "its name does not hold exactly one site id" for scan in unmatched}
    return match._replace(skipped=match.skipped | reasons)


def _match_by_position(
    scans: list[ParsedScan], sites: Sites, *, is_forced: bool
) -> MatchResult | None:
    positions = get_stage_positions(scans)
    if positions is None and is_forced:
        positions = parse_trailing_pairs(scans)
    if sites.coordinates is None or positions is None:
        return None
    position_count = int(np.isfinite(positions).all(axis=1).sum())
    indices_by_row, method = find_scans_by_site(positions, sites.coordinates), "position"
    if len(indices_by_row) < len(sites) and sum(map(len, indices_by_row.values())) < position_count:
        after_alignment = find_scans_by_site(
            align_positions(positions, sites.coordinates), sites.coordinates
        )
        can_align = len(after_alignment) == len(sites) == position_count
        if is_forced and can_align:
            indices_by_row, method = (
                after_alignment,
                "position, after a shift and a change of scale",
            )
        elif not (is_forced and indices_by_row):
            return _make_position_error(
                positions, sites.coordinates, len(indices_by_row), can_align=can_align
            )
    pairs = ((row, scans[index]) for row, indices in indices_by_row.items() for index in indices)
    if isinstance(match := _build_match(sites, pairs, method, {}), InputError):
        return match
    if len(used := set(match.scans.values())) < len(match.scans):
        return InputError(
            t"Several sites of the table have the same x and y, so stage positions cannot identify "
            t"them. Name the scans by id, or add {Parameter('match', 'order')}."
        )
    return match.add_skipped(
        {s.label: "it is at no site's position" for s in scans if s not in used}
    )


def _make_position_error(
    positions: Floats, coordinates: Floats, match_count: int, *, can_align: bool
) -> InputError:
    if can_align:
        advice = (
            t"They agree after a shift and a change of scale, which "
            t"{Parameter('match', 'position')} makes"
        )
    elif match_count:
        advice = t"{Parameter('match', 'position')} maps those that agree"
    else:
        advice = t"Give the table the stage's origin and unit"
    return InputError(
        t"Only {match_count} of the {len(coordinates)} sites have a scan at their position. The "
        t"stage positions span {format_extent(positions)}, and the table spans "
        t"{format_extent(coordinates)}. {advice}; {Parameter('match', 'order')} takes the scans in "
        t"table order."
    )


def _match_by_composition(scans: list[ParsedScan], sites: Sites) -> MatchResult | None:
    # The name of a pure element, such as Fe100, has a subset of the usual words.
    words = frozenset[str]().union(
        *(get_name_style(scan.name) for scan in filter_dominant_style(scans))
    )
    skipped = {
        scan.label: _OTHER_NAME_REASON for scan in scans if get_name_style(scan.name) - words
    }
    named = [scan for scan in scans if scan.label not in skipped]
    if (rows := match_compositions(named, sites)) is None:
        return None
    if unmatched := [scan for scan, row in zip(named, rows, strict=True) if row is None]:
        problem = (
            f"The compositions in {_format_labels(unmatched)} match no single row of the table"
        )
        return _make_order_error(problem, named)
    pairs = ((row, scan) for row, scan in zip(rows, named, strict=True) if row is not None)
    return _build_match(sites, pairs, "composition", skipped)


def _match_by_order(scans: list[ParsedScan], sites: Sites, *, is_forced: bool) -> MatchResult:
    series = filter_dominant_style(scans)
    if len(series) < len(sites):
        use_all = is_forced and len(scans) == len(sites)
        series = scans if use_all else filter_dominant_style(scans, include_other_series=True)
    skipped = _list_excluded(scans, series)
    if len(series) > len(sites) or (len(series) < len(sites) and not is_forced):
        files = sorted({scan.file for scan in series})
        verb = "has" if len(files) == 1 else "have"
        supply = (
            f"There are {len(series)} scan files"
            if series[0].number is None
            else f"{format_list(files)} {verb} {len(series)} patterns"
        )
        message = f"{supply}, but there are {len(sites)} sites, and no ids or positions to pair by."
        if skipped:
            message += f" Not counted, as they are named otherwise: {format_list(list(skipped))}."
        if len(series) < len(sites):
            case = "all are scans" if len(scans) == len(sites) else "they are of the first sites"
            return InputError(t"{message} If {case}, add {Parameter('match', 'order')}.")
        return InputError(message)
    method = "natural order" if series[0].number is None else "order"
    return SiteMatch(
        sites, dict(enumerate(_sort_files(series) if is_forced else series)), method, skipped
    )


def _verify_order(by_order: SiteMatch, properties: Mapping[str, Floats]) -> MatchResult:
    """Accept `by_order` only if neither the names nor the table contradict it."""
    scans, sites = list(by_order.scans.values()), by_order.sites
    example = scans[0].label
    if sites.coordinates is not None and (positions := parse_trailing_pairs(scans)) is not None:
        indices_by_row = find_scans_by_site(positions, sites.coordinates)
        if len(indices_by_row) == len(sites):
            if all(indices == [row] for row, indices in indices_by_row.items()):
                return by_order
            return InputError(
                t"The numbers that end names such as {example} may be x and y, in another "
                t"order than the table's. Choose with {Parameter('match', 'position')} or "
                t"{Parameter('match', 'order')}."
            )
    rows_by_column = match_table_columns(scans, sites, properties)
    assignments = set(map(tuple, rows_by_column.values()))
    if len(assignments) == 1:
        column, rows = next(iter(rows_by_column.items()))
        return by_order._replace(
            scans=dict(zip(rows, scans, strict=True)), method=f"{column} in the names"
        )
    problem: str | None = None
    if assignments and tuple(range(len(scans))) not in assignments:
        columns = format_list(list(rows_by_column))
        problem = f"The numbers in names such as {example} may be any of the columns {columns}"
    elif scans[0].number is None:  # the scans within one file are not sorted
        problem = find_order_conflict(scans) or _find_id_conflict(scans, sites.ids or ())
    return _make_order_error(problem, scans) if problem else by_order


def _find_id_conflict(scans: list[ParsedScan], ids: tuple[str, ...]) -> str | None:
    """Explain why `ids`, which no file has, rule out matching by order."""
    subject = f"Names such as {scans[0].label}"
    if natsorted(ids, key=normalize_id) != list(ids):
        return (
            f"{subject} do not have the table's ids, and those are out of order "
            f"({format_list(ids)})"
        )
    name_letters, id_letters = (
        {match[1].casefold() for text in texts if (match := _GRID_LABEL.search(text))}
        for texts in ([scan.name for scan in scans], ids)
    )
    if len(name_letters) > 1 and id_letters:  # such as C1 and D1, against A1 and B1
        return f"{subject} have ids that are not in the table ({format_list(ids)})"
    return None


def _make_order_error(problem: str, scans: list[ParsedScan]) -> InputError:
    return InputError(
        t"{problem}. Name the scans by id, or add {Parameter('match', 'order')} if the table's "
        t"rows are in the order {_format_labels(_sort_files(scans))}."
    )


def _create_sites(scans: list[ParsedScan], method: str | None) -> MatchResult:
    """Create a site for each scan, at its stage position or, for method="order", its number."""
    if method == "id":
        return InputError(
            t"{Parameter('match', 'id')} needs a table of the sites. Give it with "
            t"{Parameter('compositions')}."
        )
    series = filter_dominant_style(scans, include_other_series=True)
    skipped = _list_excluded(scans, series)
    if method == "order":
        series = _sort_files(series)
        sites = Sites(np.arange(1.0, len(series) + 1)[:, None], ("scan",), _make_ids(series))
        return SiteMatch(sites, dict(enumerate(series)), "order", skipped)
    if (positions := get_stage_positions(series)) is None:
        return (InputError if method else NoSitesError)(
            t"The scans have no stage positions. List the sites with {Parameter('compositions')}, "
            t"or map over the scans' order with {Parameter('match', 'order')}."
        )
    row_by_position: dict[tuple[float, ...], int] = {}
    pairs = []
    for scan, position in zip(series, positions.tolist(), strict=True):
        if np.isfinite(position).all():
            pairs.append((row_by_position.setdefault(tuple(position), len(row_by_position)), scan))
        else:
            skipped[scan.label] = "it has no stage position"
    coordinates = np.array(list(row_by_position))
    match = _build_match(Sites(coordinates), pairs, "position", skipped)
    if isinstance(match, InputError):
        return match
    ids = _make_ids(match.scans.values())
    return match._replace(sites=Sites(coordinates, ("x", "y"), ids, coordinates))


def _make_ids(scans: Iterable[ParsedScan]) -> tuple[str, ...] | None:
    names = tuple(scan.name for scan in scans)
    return names if all(names) and len(set(map(normalize_id, names))) == len(names) else None


def _list_excluded(scans: list[ParsedScan], series: list[ParsedScan]) -> dict[str, str]:
    included = set(series)
    return {scan.label: _OTHER_NAME_REASON for scan in scans if scan not in included}


def _sort_files(scans: list[ParsedScan]) -> list[ParsedScan]:
    return sort_by_value(scans) if scans[0].number is None else scans


def _format_labels(scans: list[ParsedScan]) -> str:
    return format_list([scan.label for scan in scans])
