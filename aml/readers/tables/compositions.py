"""Find a table's composition columns, and convert their values to atomic fractions."""

import math
import re
from collections.abc import Collection, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from aml.core.arrays import Floats
from aml.core.errors import InputError, Parameter
from aml.readers.tables.headings import ElementHeading
from aml.readers.tables.table import Table

# Tolerances are relative to the nominal total, which is 1 or 100.
_ROW_TOTAL_TOLERANCE = 0.1  # an analysis that was not normalised deviates by up to this
_MEDIAN_TOTAL_TOLERANCE = 0.03  # the same, for the median over the rows
_ROUNDING_TOLERANCE = 0.005  # normalised fractions deviate only by rounding
_NEGATIVE_TOLERANCE = 0.02  # a fit can give an absent element a slightly negative fraction
# A maximum row total in this range means per cent.
_PER_CENT_TOTAL_RANGE = (1.5, 101)
# Of a column's maximum to that of the other elements. Beyond it, the unit probably differs.
_MAX_DOPANT_RATIO = 10
_MAX_BAD_ROW_FRACTION = 0.4  # with more rows out of tolerance, the columns are not fractions

# Ratios of the row totals' errors under two readings of a table.
_DECISIVE_ERROR_RATIO = 0.25  # rounding and noise do not lower an error this far
_LOWER_ERROR_RATIO = 0.75  # a trace element changes the error by less than this
_NEGLIGIBLE_ERROR = 1e-9  # relative; floating-point rounding
_MAX_SUBSETS = 500  # of one size; covers every pair of 30 columns

_MAX_SEARCH_COLUMNS = 30  # bounds the subset search; an export has fewer elements
_NOT_DETECTED = re.compile(r"|[-–—]+|n\.?/?d\.?|b\.?d\.?l?\.?|<.*|nan", re.IGNORECASE)
_TOTAL_HEADING = re.compile(r"(total|sum)\b.*", re.IGNORECASE)


class Composition(NamedTuple):
    """`values` has a column for each of `columns`. `unit` describes how they were read."""

    columns: list[int]
    values: Floats
    is_complete: bool
    unit: str


def select_element_columns(table: Table, free_columns: list[int]) -> list[int]:
    """Select each element's columns, preferring the film's layer, atomic basis and normalised."""
    element_headings = {
        column: element_heading
        for column in free_columns
        if (element_heading := table.element_headings[column])
    }
    layers: dict[str, list[int]] = {}
    for column, element_heading in element_headings.items():
        if element_heading.layer != "substrate":
            layers.setdefault(element_heading.layer, []).append(column)
    films = [columns for layer, columns in layers.items() if layer]
    graded = [columns for columns in films if table.has_variation(columns)]
    if len(graded) > 1:
        names = ",".join(
            table.headings[column]
            for column in _select_preferred_columns(graded[0], element_headings)
        )
        example = Parameter("over", f'"{names}"')
        raise InputError(
            t"{table.sheet.name} has the compositions of {len(graded)} layers. Name the columns "
            t"to map over, as in {example}."
        )
    return _select_preferred_columns(next(iter(graded or [layers.get("", [])])), element_headings)


def _select_preferred_columns(
    columns: list[int], element_headings: dict[int, ElementHeading]
) -> list[int]:
    def count_elements(basis: str) -> int:
        return len(
            {element_headings[c].element for c in columns if element_headings[c].basis == basis}
        )

    def get_rank(column: int) -> tuple[bool, ...]:
        element_heading = element_headings[column]
        return (
            element_heading.is_unambiguous,
            element_heading.basis == basis,
            element_heading.has_unit,
            element_heading.is_normalised,
        )

    basis = max(("atomic", "weight"), key=count_elements)
    best: dict[str, tuple[bool, ...]] = {}
    for column in sorted(columns, key=get_rank):
        best[element_headings[column].element] = get_rank(column)
    return [
        column for column in columns if get_rank(column) == best[element_headings[column].element]
    ]


def find_composition(
    table: Table,
    free_columns: list[int],
    has_coordinates: bool,
    known_elements: Collection[str] = (),
) -> Composition | None:
    """Find the columns that sum to 1 or 100, or else the element columns, such as dopants.

    A heading in `known_elements` is never taken for a property.
    """
    elements = [
        column
        for column in select_element_columns(table, free_columns)
        if table.get_title(column) in known_elements or not _is_empty_letter_column(table, column)
    ]
    element_headings = {
        column: element_heading
        for column in elements
        if (element_heading := table.element_headings[column])
    }
    _check_unique_elements(
        table, [column for column in elements if element_headings[column].is_unambiguous]
    )
    numeric = table.find_numeric_columns()
    others = [column for column in free_columns if column in numeric or column in elements]
    unambiguous = [column for column in elements if element_headings[column].is_unambiguous]
    film = [column for column in unambiguous if not is_substrate(table, column)]
    symbols = [
        c for c in film if _is_bare_symbol(table, c) and table.get_title(c) not in known_elements
    ]
    film = _drop_surplus_symbols(table, film, symbols)
    for columns in (film, elements):
        if find_nominal_total(table, columns) and not any(is_substrate(table, c) for c in columns):
            return read_composition(table, columns)
    if find_nominal_total(table, others) and _are_anticorrelated(table, others):
        return read_composition(table, others)
    for columns in _generate_column_subsets(film, others):
        if has_exact_total(table, columns):
            return read_composition(table, columns)
    # Alone, H may be a hardness and n a refractive index.
    if not film or (
        has_coordinates
        and all(len(table.headings[c]) == 1 or not table.has_variation([c]) for c in film)
    ):
        return None
    totals = np.nansum(table.values[:, film], axis=1)
    if np.median(totals) > 100 * (1 + _ROW_TOTAL_TOLERANCE) and not _is_full_analysis(table, film):
        names = ",".join(element_headings[column].element for column in film)
        raise InputError(
            t"In {table.sheet.name}, {names} add up to about {np.median(totals):.4g}, so they are "
            t"not all fractions of the film. Name the columns to map over, as in "
            t"{Parameter('over', names)}."
        )
    return read_composition(table, _select_partial_composition(table, film, symbols))


def _is_bare_symbol(table: Table, column: int) -> bool:
    """Whether the heading is only a symbol, which may also name a property, as `H` and `Br` do."""
    element_heading = table.element_headings[column]
    return (
        element_heading is not None
        and not element_heading.has_unit
        and len(table.headings[column]) <= 2
    )


def _is_empty_letter_column(table: Table, column: int) -> bool:
    """Whether a column such as `H` has no numbers, and so no evidence of being an element."""
    return bool(find_letter_columns(table, [column])) and bool(
        np.isnan(table.values[:, column]).all()
    )


def _compute_total_error(totals: Floats) -> float:
    """The mean relative distance of the row `totals` from 1 or from 100, whichever is nearer."""
    return min(float(np.abs(totals / nominal_total - 1).mean()) for nominal_total in (1, 100))


def _find_surplus_columns(
    table: Table, columns: list[int], optional: list[int]
) -> tuple[list[int], float]:
    """The fewest `optional` columns whose removal brings the row totals near their best.

    Also returns the ratio of the totals' error without those columns to the error with them.
    """
    totals = np.nansum(table.values[:, columns], axis=1)
    if (full_error := _compute_total_error(totals)) < _NEGLIGIBLE_ERROR:
        return [], 1.0
    errors = {
        subset: _compute_total_error(totals - np.nansum(table.values[:, subset], axis=1))
        for count in range(1, len(columns) - 1)
        if math.comb(len(optional), count) <= _MAX_SUBSETS
        for subset in combinations(optional, count)
    }
    limit = min(errors.values(), default=0) / _LOWER_ERROR_RATIO + _NEGLIGIBLE_ERROR
    best = (([*subset], error / full_error) for subset, error in errors.items() if error <= limit)
    return next(best, ([], 1.0))


def _drop_surplus_symbols(table: Table, columns: list[int], symbols: list[int]) -> list[int]:
    """`columns` without those `symbols` that the row totals show to be properties."""
    surplus, error_ratio = _find_surplus_columns(table, columns, symbols)
    rest = [column for column in columns if column not in surplus]
    if error_ratio < _DECISIVE_ERROR_RATIO and has_exact_total(table, rest):
        return rest
    # An analysis that was not normalised gives weaker evidence, so only `H`, `B`, ... are in doubt.
    surplus, error_ratio = _find_surplus_columns(
        table, columns, find_letter_columns(table, symbols)
    )
    rest = [column for column in columns if column not in surplus]
    nominal_total = find_nominal_total(table, rest)
    if not (surplus and nominal_total) or has_exact_total(table, columns):
        return columns
    if _is_full_analysis(table, columns) or error_ratio > 1 / _LOWER_ERROR_RATIO:
        return columns
    median_total = np.median(np.nansum(table.values[:, columns], axis=1))
    if _have_units(table, rest) or abs(median_total / nominal_total - 1) > _ROW_TOTAL_TOLERANCE:
        return rest
    # EDS and XRF cannot measure hydrogen, so `H` needs evidence in its favour.
    if error_ratio < _LOWER_ERROR_RATIO or "H" in map(table.get_title, surplus):
        # An invalid cell is the likelier cause.
        _fill_undetected_with_zero(table, rest, nominal_total)
        cause = f"the other elements add up to about {nominal_total} without it"
        raise _make_ambiguity_error(table, columns, surplus, cause)
    return columns


def _select_partial_composition(table: Table, columns: list[int], symbols: list[int]) -> list[int]:
    """The elements among `columns`, whose totals are not 1 or 100 and so give no evidence.

    A one-letter symbol other than `H` is an element if its values are on the others' scale.
    """
    letters = find_letter_columns(table, symbols)
    rest = [column for column in columns if column not in letters]
    if not (letters and rest) or _is_full_analysis(table, columns):
        return columns
    if _have_units(table, rest):
        return rest
    letters = [c for c in letters if not (table.values[:, c] < -100 * _NEGATIVE_TOLERANCE).any()]
    maxima = np.nan_to_num(table.values).max(axis=0)
    limit = _MAX_DOPANT_RATIO * maxima[rest].max()
    if ambiguous := [c for c in letters if table.get_title(c) == "H" or maxima[c] > limit]:
        cause = "the elements do not add up to 1 or 100"
        raise _make_ambiguity_error(table, sorted(rest + letters), ambiguous, cause)
    return sorted(rest + letters)


def find_letter_columns(table: Table, columns: list[int]) -> list[int]:
    """The columns headed by only a one-letter symbol. All but `O` also name common quantities."""
    return [
        column
        for column in columns
        if _is_bare_symbol(table, column)
        and len(title := table.get_title(column)) == 1
        and title != "O"
    ]


def _have_units(table: Table, columns: list[int]) -> bool:
    return all(
        (element_heading := table.element_headings[column]) and element_heading.has_unit
        for column in columns
    )


def _make_ambiguity_error(
    table: Table, columns: list[int], ambiguous: list[int], cause: str
) -> InputError:
    names = " or ".join(table.headings[column] for column in ambiguous)
    without = ",".join(table.get_title(column) for column in columns if column not in ambiguous)
    all_names = ",".join(map(table.get_title, columns))
    return InputError(
        t"In {table.sheet.name}, {names} may be an element or a property: {cause}. Give "
        t"{Parameter('over', all_names)} for an element, or {Parameter('over', without)} for a "
        t"property, or put units in the headings."
    )


def is_required_for_total(table: Table, column: int, others: list[int]) -> bool | None:
    """Whether the elements in `others` need `column` to sum to 1 or 100. None if unclear."""
    columns = [*others, column]
    if not others or (table.values[:, column] < -100 * _NEGATIVE_TOLERANCE).any():
        return False
    if not find_nominal_total(table, columns):
        total = np.median(np.nansum(table.values[:, columns], axis=1))
        return (
            False
            if find_nominal_total(table, others) or total > 100 * (1 + _ROW_TOTAL_TOLERANCE)
            else None
        )
    error_with, error_without = (
        _compute_total_error(np.nansum(table.values[:, subset], axis=1))
        for subset in (columns, others)
    )
    if error_with < _DECISIVE_ERROR_RATIO * error_without and _are_anticorrelated(table, columns):
        return True
    return False if error_without <= _LOWER_ERROR_RATIO * error_with else None


def _check_unique_elements(table: Table, columns: list[int]) -> None:
    for column in columns:
        duplicates = [
            table.headings[c] for c in columns if table.get_title(c) == table.get_title(column)
        ]
        if len(duplicates) > 1:
            raise InputError(
                t"{table.sheet.name} names a column twice: {' and '.join(duplicates)} are all "
                t"{table.get_title(column)}. Delete one, or name the columns to map over "
                t"with {Parameter('over')}."
            )


def _generate_column_subsets(elements: list[int], others: list[int]) -> Iterator[list[int]]:
    """Yield `elements` less one or two, then each contiguous slice of `others`, longest first."""
    for count in (len(elements) - 1, len(elements) - 2):
        if count > 1 and len(elements) <= _MAX_SEARCH_COLUMNS:
            yield from map(list, combinations(elements, count))
    others = others[:_MAX_SEARCH_COLUMNS]
    for count in range(len(others), 1, -1):
        yield from (others[first : first + count] for first in range(len(others) - count + 1))


def is_substrate(table: Table, column: int) -> bool:
    """Whether `column` is headed as a substrate, or is 100 in every row, as in a layer model."""
    element_heading = table.element_headings[column]
    is_pure = len(table.rows) > 1 and (table.values[:, column] == 100).all()
    return element_heading is not None and (element_heading.layer == "substrate" or bool(is_pure))


def find_nominal_total(table: Table, columns: list[int]) -> int | None:
    """Return 1 or 100 if `columns` sum to it in most rows, else None."""
    totals = np.nansum(table.values[:, columns], axis=1)
    for nominal_total in (1, 100) if len(columns) > 1 else ():
        is_outlier = np.abs(totals / nominal_total - 1) > _ROW_TOTAL_TOLERANCE
        if (
            is_outlier.mean() <= _MAX_BAD_ROW_FRACTION
            and abs(np.median(totals) / nominal_total - 1) <= _MEDIAN_TOTAL_TOLERANCE
        ):
            return nominal_total
    return None


def has_exact_total(table: Table, columns: list[int]) -> bool:
    values, nominal_total = table.values[:, columns], find_nominal_total(table, columns)
    if not nominal_total or (values < -_NEGATIVE_TOLERANCE * nominal_total).any():
        return False
    is_exact = np.abs(np.nansum(values, axis=1) / nominal_total - 1) <= _ROUNDING_TOLERANCE
    return (
        bool(is_exact.all())
        and table.has_variation(columns)
        and _are_anticorrelated(table, columns)
    )


def _are_anticorrelated(table: Table, columns: list[int]) -> bool:
    """Whether the row totals vary much less than the columns, as holds for fractions."""
    values = np.nan_to_num(table.values[:, columns])
    totals = values.sum(axis=1)
    spread = np.abs(values - np.median(values, axis=0)).mean(axis=0).max()
    return bool(np.median(np.abs(totals - np.median(totals))) <= spread / 2)


def _is_full_analysis(table: Table, columns: list[int]) -> bool:
    """Whether `columns` are weight fractions whose sum matches a `Total` column."""
    totals = np.nansum(table.values[:, columns], axis=1)
    return "weight" in _get_bases(table, columns) and any(
        np.allclose(table.values[:, column], totals, rtol=_ROUNDING_TOLERANCE)
        for column in table.find_columns(_TOTAL_HEADING)
    )


def _get_bases(table: Table, columns: list[int]) -> set[str]:
    return {
        element_heading.basis
        for c in columns
        if (element_heading := table.element_headings[c]) and element_heading.basis
    }


def read_composition(table: Table, columns: list[int]) -> Composition:
    nominal_total, bases = find_nominal_total(table, columns), _get_bases(table, columns)
    if len(bases) > 1:
        raise InputError(
            f"{table.sheet.name} gives some elements by weight and others by atoms: "
            f"{', '.join(table.headings[column] for column in columns)}. Export them in one unit."
        )
    values = _fill_undetected_with_zero(table, columns, nominal_total)
    totals = values.sum(axis=1)
    by_weight = bases == {"weight"} and all(table.element_headings[column] for column in columns)
    if by_weight and _is_full_analysis(table, columns) and totals.min() > 0:
        values = values.clip(0)
    elif nominal_total:
        is_invalid = np.abs(totals / nominal_total - 1) > _ROW_TOTAL_TOLERANCE
        if (
            is_invalid := is_invalid | (values < -_NEGATIVE_TOLERANCE * nominal_total).any(axis=1)
        ).any():
            row = int(is_invalid.argmax())
            raise InputError(
                f"Line {table.rows[row][0] + 1} of {table.sheet.name} is not a composition: "
                f"its fractions {values[row].tolist()} must be non-negative and sum to "
                f"{nominal_total}."
            )
        values = values.clip(0) / nominal_total
    else:
        unit = "which do not add up to a whole"
        unit = f"not converted from weight, {unit}" if by_weight else unit
        in_per_cent = _PER_CENT_TOTAL_RANGE[0] < totals.max() <= _PER_CENT_TOTAL_RANGE[1]
        return Composition(columns, values / 100 if in_per_cent else values, False, unit)
    if by_weight:
        import gemmi

        atoms = values / [gemmi.Element(table.get_title(column)).weight for column in columns]
        atoms /= atoms.sum(axis=1, keepdims=True)
        return Composition(columns, atoms, True, "converted from weight to atomic fractions")
    scale = "per cent" if nominal_total == 100 else "fractions"
    unit = f"in atomic {scale}" if bases == {"atomic"} else f"in {scale}"
    unknown_units = [
        table.headings[c]
        for c in columns
        if (element_heading := table.element_headings[c])
        and not element_heading.is_unambiguous
        and table.names[c] != table.headings[c]
    ]
    if unknown_units and not bases:
        unit += f", taken as atomic because the unit of {unknown_units[0]!r} is not recognised"
    return Composition(columns, values, True, unit)


def _fill_undetected_with_zero(
    table: Table, columns: list[int], nominal_total: int | None
) -> Floats:
    """Read an undetected element as 0 if the rest of its row sums to `nominal_total`."""
    values = table.values[:, columns]
    totals = np.nansum(values, axis=1)
    for row, index in np.argwhere(np.isnan(values)):
        line, cells = table.rows[row]
        is_complete = nominal_total and abs(totals[row] / nominal_total - 1) <= _ROUNDING_TOLERANCE
        if not (is_complete and _NOT_DETECTED.fullmatch(cells[columns[index]])):
            raise table.sheet.make_number_error(line, cells[columns[index]])
    return np.nan_to_num(values)
