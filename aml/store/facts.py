"""The typed values that a run stores by name, and overwrites when they change."""

import copy
import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple, Self, TypedDict

from aml.core.arrays import Floats
from aml.core.errors import StoreError
from aml.core.library import Sites, Unit
from aml.store.blobs import pack_arrays, parse_json, unpack_arrays
from aml.store.database import Database
from aml.store.plan import Notes, Plan


class PreparationState(TypedDict, total=False):
    """How the scans are encoded. It is empty until enough scans show the substrate."""

    substrate: list[list[float]]  # ranges of the axis
    scans: list[int]  # ids of the events that the ranges were estimated from
    encoding: dict[str, Any]  # only in a cloud run that began in store format 1


class BeamState(TypedDict, total=False):
    unit: Unit | None
    wavelength: float | None  # Å


class PriorState(TypedDict):
    """A region and a weight for each site."""

    regions: list[int]
    weights: list[float]


class WatchedDirectoryState(TypedDict):
    admitted: list[str]  # names of files that the user has accepted
    held: dict[str, str]  # the reason for ignoring each other file


class _Row(NamedTuple):
    text: str  # `value` as stored JSON
    value: Any
    arrays: dict[str, Floats]


class _Fact[T]:
    """The JSON value in the row called `name`. `decode` gets None if there is no such row."""

    def __init__(
        self,
        name: str,
        decode: Callable[[Any], T] = lambda value: value,
        encode: Callable[[Any], Any] = lambda value: value,
    ) -> None:
        self.name, self._decode, self._encode = name, decode, encode

    def __get__(self, facts: RunFacts, owner: object = None) -> T:
        return self._decode(facts._get_value(self.name))

    def __set__(self, facts: RunFacts, value: T) -> None:
        facts._write_row(self.name, self._encode(value))


class RunFacts:
    """A snapshot of the `facts` table. Assigning an attribute writes it to the store first."""

    settings = _Fact[dict[str, Any]]("settings", lambda value: value or {})
    notes = _Fact[Notes]("notes", Notes.from_json, asdict)
    plan = _Fact[Plan]("plan", lambda value: Plan(**value), asdict)
    beam = _Fact[BeamState]("beam", lambda value: value or BeamState())
    preparation = _Fact[PreparationState]("preparation", lambda value: value or PreparationState())
    prior = _Fact[PriorState | None]("prior")
    candidates = _Fact[list[dict[str, Any]]]("candidates", lambda value: value or [])
    main_phases = _Fact[list[tuple[int, list[str]]]]("main_phases", lambda value: value or [])
    failed_sites = _Fact[list[int]]("failed_sites", lambda value: value or [])  # once per failure
    watched_directory = _Fact[WatchedDirectoryState | None]("folder")

    def __init__(self, database: Database) -> None:
        self._database = database
        self._rows: dict[str, _Row] = {}
        self._is_read_only = False

    def refresh(self) -> set[str]:
        """Read the table, and return the names of the rows that have changed.

        A row with unchanged text is not parsed again, since a row's arrays are written only once.
        """
        rows, database = {}, self._database
        with database.transaction(), database.translate_errors():
            for name, text in database.execute("SELECT name, value FROM facts"):
                if name in self._rows and self._rows[name].text == text:
                    rows[name] = self._rows[name]
                else:
                    blob = database.execute("SELECT arrays FROM facts WHERE name IS ?", name)
                    rows[name] = _Row(
                        text, parse_json(text), unpack_arrays(blob[0][0] if blob else None)
                    )
        previous, self._rows = self._rows, rows
        return {name for name in rows | previous if rows.get(name) is not previous.get(name)}

    def create_view(self, preparation: PreparationState) -> Self:
        """Return a read-only copy that has the `preparation` of an earlier step."""
        view = copy.copy(self)
        view._rows = self._rows | {"preparation": _Row("", preparation, {})}
        view._is_read_only = True
        return view

    def read_sites(self) -> Sites:
        _, names, arrays = self._rows["sites"]
        ids, coordinates = names["ids"] and tuple(names["ids"]), arrays.get("coordinates")
        return Sites(arrays["compositions"], tuple(names["elements"]), ids, coordinates)

    def write_sites(self, sites: Sites) -> None:
        arrays = {} if sites.coordinates is None else {"coordinates": sites.coordinates}
        names = {"elements": sites.elements, "ids": sites.ids}
        self._write_row("sites", names, compositions=sites.compositions, **arrays)

    @property
    def axis(self) -> Floats | None:
        """The axis that the run was created with, if any."""
        return self._rows["axis"].arrays["axis"] if "axis" in self._rows else None

    def write_axis(self, axis: Floats) -> None:
        self._write_row("axis", None, axis=axis)

    def delete_preparation(self) -> None:
        self._check_writable()
        self._database.execute("DELETE FROM facts WHERE name = 'preparation'")
        self._rows.pop("preparation", None)

    def get_instrument_state(self, name: str) -> Any:
        """Return the JSON value that an instrument has stored under `name`, or None."""
        return self._get_value(name)

    def set_instrument_state(self, name: str, value: Any) -> None:
        if name in _RESERVED_NAMES:
            raise ValueError(f"The state name {name!r} is reserved for the run's own data.")
        self._write_row(name, value)

    def _get_value(self, name: str) -> Any:
        return self._rows[name].value if name in self._rows else None

    def _write_row(self, name: str, value: Any, **arrays: Floats) -> None:
        self._check_writable()
        row = _Row(json.dumps(value), value, arrays)
        blob = pack_arrays(arrays) if arrays else None
        self._database.execute(
            "INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", name, row.text, blob
        )
        self._rows[name] = row

    def _check_writable(self) -> None:
        if self._is_read_only:
            raise StoreError("An earlier step of a run can only be read.")


_RESERVED_NAMES = {
    *("sites", "axis", "ionq_names"),
    *(fact.name for fact in vars(RunFacts).values() if isinstance(fact, _Fact)),
} - {"folder"}  # the watched directory stores its instrument state under this name
