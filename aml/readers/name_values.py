"""Interpret the numbers in scan names that are not ids: counters, positions and compositions."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy

from aml.core.arrays import Floats
from aml.core.library import Sites
from aml.readers.id_matching import MINUS_SIGN, REPEAT_WORDS, TIMESTAMP, normalize_signs
from aml.readers.parsed_scan import ParsedScan
from aml.readers.positions import find_nearest_sites

_UNSIGNED = r"\d+(?:[.,p]\d+)?"
_NUMBER = re.compile(rf"((?:{MINUS_SIGN})?{_UNSIGNED})")
_REPEAT_WORD = re.compile(rf"(?<![a-z])(?:{REPEAT_WORDS})(?![a-z])")
_NEGATIVE_PREFIX = re.compile(r"(?:-|minus|neg|m|n)$")
_POSITIVE_PREFIX = re.compile(r"(?:\+|plus|pos|p|_)$")
_MAX_SIGN_PREFIXES = 3  # negative, zero and positive; more prefixes are row letters
_PERCENT_SCALES = (1.0, 100.0, 0.01)  # names and table may each use fractions or per cent


class NameField(NamedTuple):
    """A number in a name, with the text since the previous number and up to the next."""

    prefix: str
    digits: str
    suffix: str

    @property
    def value(self) -> float:
        return _parse_number(self.digits)

    @property
    def decimal_count(self) -> int:
        return len(re.sub(r"^-?\d+\D?", "", self.digits))


def _parse_number(text: str) -> float:
    return float(re.sub("[,pP]", ".", text))


def _get_name_texts(scans: list[ParsedScan]) -> list[str]:
    """Return the names, or the relative paths if it is mostly directories that differ."""
    texts = [scan.name for scan in scans]
    if 2 * len(set(texts)) <= len(texts):
        texts = [f"{scan.file.parent}/{scan.name}" for scan in scans]
    return texts


def _parse_varying_fields(scans: list[ParsedScan]) -> list[list[NameField]]:
    """Return a column of fields, one per scan, for each number that differs between the names."""
    rows = []
    for text in _get_name_texts(scans):
        parts = _NUMBER.split(TIMESTAMP.sub(" ", normalize_signs(text)).casefold())
        rows.append([NameField(*parts[i - 1 : i + 2]) for i in range(1, len(parts), 2)])
    columns = (_apply_sign_prefixes(list(column)) for column in zip(*rows, strict=False))
    return [column for column in columns if len({field.value for field in column}) > 1]


def _apply_sign_prefixes(column: list[NameField]) -> list[NameField]:
    """Negate `film-5` beside `film5`, and `x_m5` beside `x_p5`."""
    prefixes = {field.prefix for field in column}
    if not 1 < len(prefixes) <= _MAX_SIGN_PREFIXES:
        return column
    for negative in sorted(filter(_NEGATIVE_PREFIX.search, prefixes), key=len, reverse=True):
        base = _NEGATIVE_PREFIX.sub("", negative)
        if all(base in (p, _POSITIVE_PREFIX.sub("", p)) for p in prefixes - {negative}):
            return [
                NameField(base, "-" * (prefix == negative) + digits.lstrip("-"), suffix)
                for prefix, digits, suffix in column
            ]
    return column


def _is_counter(column: list[NameField]) -> bool:
    """Whether the values are unsigned and consecutive, as in 7, 8, 9 or 1.001, 1.002, 1.003."""
    if len({field.decimal_count for field in column}) > 1 or min(f.value for f in column) < 0:
        return False
    integers = sorted({int(re.sub(r"\D", "", field.digits)) for field in column})
    return integers[-1] - integers[0] == len(integers) - 1


def _find_quantity(columns: list[list[NameField]]) -> NameField | None:
    """Return a signed or decimal field that decides the sort order of the names, if any."""
    for count, column in enumerate(columns, 1):
        if not _is_counter(column):
            for field in column:
                if not field.digits.isdigit():
                    return field
        if len(set(zip(*columns[:count], strict=True))) == len(column):
            break
    return None


def sort_by_value(scans: list[ParsedScan]) -> list[ParsedScan]:
    """Sort signed and decimal numbers by value. Natural order has 0.5 before 0.25, and -5 last."""
    columns = _parse_varying_fields(scans)
    if not _find_quantity(columns):
        return scans
    keys = [tuple((f.prefix, f.value) for f in row) for row in zip(*columns, strict=True)]
    if len(set(keys)) < len(keys):  # 1.1 and 1.10 are pairs of counters
        return scans
    return [scans[index] for index in sorted(range(len(scans)), key=keys.__getitem__)]


def find_order_conflict(scans: list[ParsedScan]) -> str | None:
    """Explain why the sort order of these files may not be the order of the table's rows."""
    columns = _parse_varying_fields(scans)
    if repeat := _find_repeat(scans, columns):
        return f"{repeat[0].label} and {repeat[1].label} may be repeated scans of one site"
    if field := _find_quantity(columns):
        return f"The file names hold values such as {field.digits}, which match no table column"
    values = [field.value for field in columns[0]] if columns else []
    if len(set(values)) == len(scans):
        for (first, first_value), (second, second_value) in pairwise(
            zip(scans, values, strict=True)
        ):
            if first_value > second_value:
                return f"{first.label} sorts before {second.label}, but has the higher number"
    return None


def _find_repeat(
    scans: list[ParsedScan], columns: list[list[NameField]]
) -> tuple[ParsedScan, ParsedScan] | None:
    """Find two names of which one extends the other, or that share an otherwise unique number."""
    scan_by_text = dict(zip(_get_name_texts(scans), scans, strict=True))
    for text, scan in scan_by_text.items():
        for separator in re.finditer(r"[ _(-]|(?<=\d)[^\W\dp]", text):
            if original := scan_by_text.get(text[: separator.start()]):
                return original, scan
    groups: dict[tuple[str, float], list[ParsedScan]] = {}
    for scan, field in zip(scans, columns[0] if columns else (), strict=False):
        prefix = re.sub(r"[\W_]", "", _REPEAT_WORD.sub("", field.prefix))
        groups.setdefault((prefix, field.value), []).append(scan)
    repeats = [group for group in groups.values() if len(group) > 1]
    # In a grid of rows and columns, most first numbers are shared.
    return (repeats[0][0], repeats[0][1]) if 0 < 2 * len(repeats) < len(groups) else None


def match_table_columns(
    scans: list[ParsedScan], sites: Sites, properties: Mapping[str, Floats]
) -> dict[str, list[int]]:
    """Find the table columns whose values are in the names, with the row of each scan for each.

    A column that the names label, as `Fe_30` labels Fe, excludes the unlabelled ones.
    """
    if len(scans) != len(sites):
        return {}
    table = dict(properties) | dict(zip(sites.elements, sites.compositions.T, strict=True))
    if sites.coordinates is not None:
        table |= dict(zip("xy", sites.coordinates.T, strict=True))
    labelled: dict[str, list[int]] = {}
    unlabelled: dict[str, list[int]] = {}
    for column in _parse_varying_fields(scans):
        words = re.findall(r"[^\W\d_]+", column[0].prefix)[-1:]
        words += re.findall(r"[^\W\d_]+", column[0].suffix)[:1]
        # Row numbers and grid coordinates often equal a scan counter by coincidence.
        is_counter = _is_counter(column) and not column[0].decimal_count
        for name, values in table.items():
            is_labelled = re.split(r"[ (\[]", name.casefold())[0] in words
            scales = _PERCENT_SCALES if sites.is_mixture and name in sites.elements else (1.0,)
            for scale in scales if is_labelled or not is_counter else ():
                if rows := _match_values(column, scale * values):
                    (labelled if is_labelled else unlabelled)[name] = rows
    return labelled or unlabelled


def _match_values(column: list[NameField], table_values: Floats) -> list[int] | None:
    """Pair distinct values one to one, within the rounding of the most precise field."""
    values = np.array([field.value for field in column])
    tolerance = 0.5 * 10.0 ** -max(field.decimal_count for field in column)
    rows = np.argsort(table_values)[np.argsort(np.argsort(values))]
    is_distinct = len(np.unique(values)) == len(values)
    is_equal = np.allclose(table_values[rows], values, rtol=1e-9, atol=tolerance)
    return rows.tolist() if is_distinct and is_equal else None


def _compile_composition_patterns(sites: Sites) -> list[re.Pattern[str]]:
    """Patterns for one element's amount, in `Fe10Co90` and in `10Fe90Co`."""
    symbols = [name for name in sites.elements if re.fullmatch("[A-Z][a-z]?", name)]
    if len(symbols) < 2:
        return []
    # `s1` and `b2` are rarely sulfur and boron, so only two-letter symbols may change case.
    options = "|".join(f"(?i:{symbol})" if len(symbol) > 1 else symbol for symbol in symbols)
    symbol, amount = rf"(?P<symbol>{options})(?![a-z])", rf"(?P<amount>{_UNSIGNED})"
    return [re.compile(rf"{symbol}[ _=-]?{amount}"), re.compile(rf"{amount}[ _%-]?{symbol}")]


def remove_compositions(names: list[str], sites: Sites) -> list[str]:
    """Remove formulas such as `Fe10Co90`, so that their amounts are not taken for numeric ids."""
    for pattern in _compile_composition_patterns(sites)[:1]:
        return [pattern.sub("_", n) if len(pattern.findall(n)) > 1 else n for n in names]
    return names


def match_compositions(scans: list[ParsedScan], sites: Sites) -> list[int | None] | None:
    """Return the row that has the composition in each name, or None for a name that has no row.

    Returns None if the names do not hold compositions that differ from scan to scan.
    """
    matches = []
    for pattern in _compile_composition_patterns(sites):
        amounts = np.zeros((len(scans), len(sites.elements)))
        element_counts: Counter[int] = Counter()
        for index, text in enumerate(_get_name_texts(scans)):
            terms = {m["symbol"].capitalize(): m["amount"] for m in pattern.finditer(text)}
            element_counts[len(terms)] += 1
            for symbol, amount in terms.items():
                amounts[index, sites.elements.index(symbol)] = _parse_number(amount)
        is_formula = 2 * (element_counts[0] + element_counts[1]) < len(scans)
        if is_formula and np.ptp(amounts, axis=0).astype(bool).sum() > 1:
            matches += [_find_rows(*pair) for pair in _scale_compositions(amounts, sites)]
    return max(matches, key=lambda rows: len(set(rows) - {None}), default=None)


def _scale_compositions(amounts: Floats, sites: Sites) -> Iterator[tuple[Floats, Floats]]:
    """Yield the amounts and the table's columns in each unit that they may have in common."""
    is_named = amounts.any(axis=0)
    amounts, table = amounts[:, is_named], sites.compositions[:, is_named]
    for scale in _PERCENT_SCALES:
        yield amounts, scale * table
    if table.sum(axis=1).all():
        with np.errstate(invalid="ignore"):  # a name with no amounts gives NaN, and so no row
            fractions = amounts / amounts.sum(axis=1, keepdims=True)
        yield fractions, table / table.sum(axis=1, keepdims=True)


def _find_rows(amounts: Floats, table: Floats) -> list[int | None]:
    """Names are nominal and tables measured, so a one-to-one nearest match needs no tolerance."""
    if len(amounts) == len(table) and np.isfinite(amounts).all():
        nearest_rows = scipy.spatial.KDTree(table).query(amounts)[1].tolist()
        if len(set(nearest_rows)) == len(table):
            return nearest_rows
    return find_nearest_sites(amounts, table)
