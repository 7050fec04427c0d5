"""Select the columns that are a map's axes: those named by `over`, or else the default."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aml.core.arrays import Floats
from aml.core.errors import InputError, Parameter
from aml.core.formatting import format_list
from aml.readers.tables.compositions import (
    Composition,
    find_composition,
    find_letter_columns,
    has_exact_total,
    is_substrate,
    read_composition,
    select_element_columns,
)
from aml.readers.tables.table import Table

_CONDITION_HEADING = re.compile(r"t|(.*[ _])?(temp|anneal|time|duration|pressure).*", re.IGNORECASE)
_EXPORT_HEADING = re.compile(r"spectrum.*|in stats\.?|total|sum", re.IGNORECASE)
_LIGHT_ELEMENTS = ("O", "C", "N")
MIN_SERIES_ROWS_PER_SITE = 1.5  # mean; a few repeated sites stay below this


class MapAxes(NamedTuple):
    columns: list[int]
    names: tuple[str, ...]
    values: Floats
    notes: list[str]


def select_default_axes(table: Table, free_columns: list[int], xy_columns: list[int]) -> MapAxes:
    """Select the composition, or else x and y."""
    composition = find_composition(table, free_columns, bool(xy_columns))
    if composition and (table.has_variation(composition.columns) or not xy_columns):
        axes = _build_axes(table, composition)
        axes.notes.extend(_check_substrate_signal(table, composition))
        axes.notes.extend(_describe_assumed_elements(table, composition))
    elif xy_columns:
        axes = MapAxes(
            xy_columns, ("x", "y"), table.get_numbers(xy_columns), ["Mapped over x and y."]
        )
    else:
        numeric = [
            table.names[column] for column in table.find_numeric_columns() if column in free_columns
        ]
        problem = f"{table.sheet.name} has no columns of elements, or of x and y."
        advice = (
            t"To map over any of {format_list(numeric, 12)}, name them with {Parameter('over')}."
        )
        raise InputError(t"{problem} {advice}" if numeric else problem)
    _check_no_series(table, axes, free_columns, xy_columns)
    return axes


def find_xyz_composition(
    table: Table, free_columns: list[int], xy_columns: list[int]
) -> MapAxes | None:
    """Columns x, y and z are fractions, not coordinates, if they sum to 1 or 100."""
    columns = [
        *xy_columns,
        *(column for column in free_columns if table.names[column].lower() == "z"),
    ]
    if len(columns) == 3 and has_exact_total(table, columns):
        return _build_axes(table, read_composition(table, columns), ("x", "y", "z"))
    return None


def _build_axes(table: Table, composition: Composition, names: tuple[str, ...] = ()) -> MapAxes:
    names = names or tuple(map(table.get_title, composition.columns))
    return MapAxes(
        composition.columns,
        names,
        composition.values,
        [f"Mapped over {_join_names(names)}, {composition.unit}."],
    )


def _join_names(names: Sequence[str]) -> str:
    return ", ".join(names)


def _make_over_parameter(names: Sequence[str]) -> Parameter:
    text = ",".join(names)
    return Parameter("over", text if re.fullmatch(r"[\w,.-]+", text) else f'"{text}"')


def _describe_assumed_elements(table: Table, composition: Composition) -> list[str]:
    """Return a note on one-letter headings that the row totals do not confirm as elements."""
    letters = [] if composition.is_complete else find_letter_columns(table, composition.columns)
    other_names = [table.get_title(c) for c in composition.columns if c not in letters]
    if not (letters and other_names):
        return []
    return [
        f"{' and '.join(map(table.get_title, letters))} may also name a property. In that case, "
        f"give {_make_over_parameter(other_names)}, or put units in the headings."
    ]


def _check_substrate_signal(table: Table, composition: Composition) -> list[str]:
    """Warn or raise if a substrate (Si, glass, sapphire, MgO) may dominate the EDS signal."""
    names = [table.get_title(column) for column in composition.columns]
    metals = [name for name in names if name not in _LIGHT_ELEMENTS]
    if not composition.is_complete or len(metals) < 3:
        return []
    total = composition.values[:, [names.index(name) for name in metals]].sum(axis=1)
    for name in {"Si", "Al", "Mg"} if "O" in names else {"Si"}:
        if name in names and (composition.values[:, names.index(name)] > total / 2).all():
            film = [metal for metal in metals if metal != name]
            warning = (
                t"{name} outnumbers {_join_names(film)} at every site of {table.sheet.name}. "
                t"If it is the substrate, give {_make_over_parameter(film)}"
            )
            if table.find_columns(_EXPORT_HEADING) or any(
                table.names[column].capitalize() != table.get_title(column)
                for column in composition.columns
            ):
                raise InputError(
                    t"{warning}; if it is in the film, give {_make_over_parameter(names)}."
                )
            return [f"{InputError(warning)}."]
    return []


def _check_no_series(
    table: Table, axes: MapAxes, free_columns: list[int], xy_columns: list[int]
) -> None:
    """Raise if sites repeat under several conditions, since their map positions would coincide."""
    conditions = [
        c
        for c in table.find_columns(_CONDITION_HEADING)
        if c in free_columns and c not in axes.columns
    ]
    positions = np.column_stack([axes.values, table.values[:, xy_columns]])
    for column in conditions:
        if np.isnan(condition := table.values[:, column]).any():
            continue
        count_with_condition, count_without_condition = (
            len(np.unique(points, axis=0)) for points in (np.c_[positions, condition], positions)
        )
        if count_with_condition >= MIN_SERIES_ROWS_PER_SITE * count_without_condition:
            name = table.names[column]
            extended_names = [*axes.names, name] if count_without_condition > 1 else [name]
            raise InputError(
                t"Rows of {table.sheet.name} have the same {_join_names(axes.names)}, and differ "
                t"in {name}. Give {_make_over_parameter(extended_names)} to map over it, or "
                t"{_make_over_parameter(axes.names)} not to."
            )


def select_named_axes(
    table: Table, over: Sequence[str], free_columns: list[int], xy_columns: list[int]
) -> MapAxes:
    columns = [_find_named_column(table, name.strip(), free_columns, xy_columns) for name in over]
    names = tuple(
        "xy"[xy_columns.index(c)] if c in xy_columns else table.get_title(c) for c in columns
    )
    if len(set(names)) < len(names):  # one element in two layers
        names = tuple(table.headings[column] for column in columns)
    if len(set(names)) < len(names):
        raise InputError(t"{Parameter('over')} names a column twice: {_join_names(over)}.")
    named_columns = [
        c
        for c in columns
        if c in free_columns
        and (element_heading := table.element_headings[c])
        and element_heading.is_unambiguous
    ]
    if (
        len(named_columns) < len(columns)
        and not set(columns) & set(xy_columns)
        and has_exact_total(table, columns)
    ):
        return _build_axes(table, read_composition(table, columns))
    values = np.empty((len(table.rows), len(columns)))
    other_columns = [column for column in columns if column not in named_columns]
    values[:, [*map(columns.index, other_columns)]] = table.get_numbers(other_columns)
    note = f"Mapped over {_join_names(names)}"
    if named_columns:
        fractions, unit = _read_named_fractions(
            table, named_columns, free_columns, normalise=not other_columns
        )
        values[:, [*map(columns.index, named_columns)]] = fractions
        note += f", with the elements {unit}" if other_columns else f", {unit}"
    return MapAxes(columns, names, values, [f"{note}."])


def _read_named_fractions(
    table: Table, named_columns: list[int], free_columns: list[int], normalise: bool
) -> tuple[Floats, str]:
    """Return the fractions and their unit. With `normalise`, rescale them to sum to 1."""
    elements = {
        column: element_heading
        for column in free_columns
        if (element_heading := table.element_headings[column])
    }
    kinds = {(elements[column].layer, elements[column].basis) for column in named_columns}
    same_layer_columns = [
        column
        for column, element_heading in elements.items()
        if element_heading.is_unambiguous
        and (element_heading.layer, element_heading.basis) in kinds
        and table.get_title(column) not in map(table.get_title, named_columns)
        and not is_substrate(table, column)
    ]
    is_layered = len({layer for layer, _ in kinds}) > 1
    rest = (
        []
        if is_layered or has_exact_total(table, named_columns)
        else select_element_columns(table, same_layer_columns)
    )
    if (
        not rest
        or not (composition := read_composition(table, sorted([*named_columns, *rest]))).is_complete
    ):
        composition = read_composition(table, named_columns)
    values = composition.values[:, [*map(composition.columns.index, named_columns)]]
    if not normalise or len(named_columns) in (1, len(composition.columns)):
        return values, composition.unit
    if not (totals := values.sum(axis=1, keepdims=True)).all():
        raise InputError(
            t"Line {table.rows[totals.argmin()][0] + 1} of {table.sheet.name} has a total of 0 for "
            t"{_join_names([*map(table.get_title, named_columns)])}. Delete it, or name more "
            t"elements with {Parameter('over')}."
        )
    omitted_names = _join_names([*map(table.get_title, rest)])
    return values / totals, f"{composition.unit}, and scaled to a whole without {omitted_names}"


def _find_named_column(
    table: Table, name: str, free_columns: list[int], xy_columns: list[int]
) -> int:
    """Find `name` as an element, as a heading with or without its unit, or as x or y."""
    if xy_columns and name in ("x", "y"):
        return xy_columns["xy".index(name)]
    columns = range(len(table.names))
    for fold_case in (str, str.casefold):
        element_matches = [
            c
            for c in free_columns
            if table.element_headings[c] and fold_case(table.get_title(c)) == fold_case(name)
        ]
        for matches in (
            select_element_columns(table, element_matches) or element_matches,
            [column for column in columns if fold_case(table.headings[column]) == fold_case(name)],
            [column for column in columns if fold_case(table.names[column]) == fold_case(name)],
        ):
            if len(matches) > 1:
                headings = " or ".join(table.headings[column] for column in matches)
                raise InputError(
                    t"In {table.sheet.name}, {name} may be {headings}. Give {Parameter('over')} a "
                    t"whole heading that no other column has."
                )
            if matches and name:
                return matches[0]
    if xy_columns and name in ("X", "Y"):
        return xy_columns["XY".index(name)]
    raise InputError(
        t"{table.sheet.name} has no column {name!r} for {Parameter('over')}; it has "
        t"{format_list([*filter(None, table.headings)], 20)}."
    )
