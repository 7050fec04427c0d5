"""Where a library comes from, in a form that a run can store and a command can repeat."""

import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from aml.core.beam import apply_beam, check_beam
from aml.core.errors import InputError, Parameter
from aml.core.library import Library, Unit, format_system_name
from aml.datasets.public_libraries import get_default_library_name, load_library
from aml.readers.library import read_library
from aml.readers.tables.sites import read_site_table

_MAX_NAME_LENGTH = 50  # characters of up to 4 bytes; a directory name may have 255 bytes
_PATH_FIELDS = ("compositions", "patterns", "labels", "watch", "poni")


@dataclass(frozen=True)
class Source:
    """A library's name, or the user's files. With `watch`, the patterns are yet to be measured."""

    library: str | None = None
    compositions: str | None = None
    patterns: str | None = None
    labels: str | None = None
    watch: str | None = None
    unit: Unit | None = None  # as the user gave it, for files that do not state one
    wavelength: float | None = None  # likewise, in Å
    over: str | None = None  # comma-separated names of the columns to map over
    poni: str | None = None
    match: str | None = None

    @classmethod
    def from_options(
        cls,
        library: str | None = None,
        unit: str | None = None,
        wavelength: float | str | None = None,
        *,
        over: str | None = None,
        match: str | None = None,
        **files: str | Path | None,
    ) -> Source:
        """Return a loadable source: `parse_options` followed by `resolve_library`."""
        source = cls.parse_options(
            library, unit=unit, wavelength=wavelength, over=over, match=match, **files
        )
        return source.resolve_library(can_watch="watch" in files)

    @classmethod
    def parse_options(
        cls,
        library: str | None = None,
        compositions: str | Path | None = None,
        patterns: str | Path | None = None,
        labels: str | Path | None = None,
        unit: str | None = None,
        wavelength: float | str | None = None,
        over: str | None = None,
        poni: str | Path | None = None,
        match: str | None = None,
        watch: str | Path | None = None,
    ) -> Source:
        """Normalize each option and make paths absolute.

        The result may be partial, such as the options that override those of a stored run.
        """
        return cls(
            library.lower() if library else None,
            _resolve_path(compositions),
            _resolve_path(patterns),
            _resolve_path(labels),
            _resolve_path(watch),
            *check_beam(unit, wavelength),
            over or None,
            _resolve_path(poni),
            match,
        )

    def resolve_library(self, *, can_watch: bool = False) -> Source:
        """Validate the combination of fields, and select the default library if none is given.

        `can_watch` is whether an error message may suggest `watch`.
        """
        watch = Parameter("watch")
        if not self.get_paths().keys() - {"poni"}:
            if self.poni or self.over or self.match:
                raise InputError(
                    t"{Parameter('over')}, {Parameter('poni')} and {Parameter('match')} are for"
                    t" your own files."
                )
            return replace(self, library=self.library or get_default_library_name())
        self.check_single_origin()
        if bool(self.patterns) == bool(self.watch):
            alternative = t" or {watch} (not both)" if can_watch else ""
            raise InputError(t"Your own library needs {Parameter('patterns')}{alternative}.")
        if self.watch and not self.compositions:
            raise InputError(t"{watch} needs {Parameter('compositions')}, to list the sites.")
        if self.watch and self.match not in (None, "id"):
            raise InputError(
                t"The files of a watched directory are matched by id only, not by"
                t" {Parameter('match', str(self.match))}."
            )
        return self

    def check_single_origin(self) -> None:
        if self.library and self.get_paths():
            raise InputError(t"Give {Parameter('library')} or your own files, not both.")

    def get_paths(self) -> dict[str, str]:
        """Return the paths that are set, by field name."""
        return {name: path for name in _PATH_FIELDS if (path := getattr(self, name))}

    @property
    def name(self) -> str:
        """The stem of a run directory's name: the chemical system, if there is a site table."""
        if not self.compositions:
            return self.library or Path(self.patterns or "run").stem
        system = format_system_name(read_site_table(self.compositions, self.columns).sites)
        return re.sub(r"\W+", "-", system.lower())[:_MAX_NAME_LENGTH].strip("-") or "run"

    @property
    def columns(self) -> list[str] | None:
        return [name.strip() for name in self.over.split(",")] if self.over else None

    def load(self) -> Library:
        if self.patterns:
            library = read_library(
                self.compositions,
                self.patterns,
                self.labels,
                unit=self.unit,
                wavelength=self.wavelength,
                over=self.columns,
                poni=self.poni,
                match=self.match,
            )
            return replace(library, name=format_system_name(library.sites))
        if self.watch:
            raise InputError("A live run has no library of patterns.")
        library = load_library(self.library)
        return apply_beam(library, library.name, self.unit, self.wavelength)

    def to_options(self) -> dict[str, str | float]:
        return {name: value for name, value in asdict(self).items() if value}


def _resolve_path(path: str | Path | None) -> str | None:
    return str(Path(path).resolve()) if path else None
