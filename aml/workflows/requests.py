"""The request of each workflow. A request is immutable, and is validated on construction.

Checks that need the contents of the library, such as those of site ids, belong to the workflows.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from aml.campaign.settings import Settings
from aml.core.errors import InputError, Parameter
from aml.core.library import Sites
from aml.datasets.source import Source
from aml.diffraction.preparation import Ranges
from aml.store.plan import Plan
from aml.store.run_directories import (
    RUNS_DIRECTORY,
    STORE_FILE_NAME,
    list_run_directories,
    resolve_store_path,
)
from aml.workflows.site_ids import parse_site_ids

_OUT = Parameter("out")


@dataclass(frozen=True)
class SettingOverrides:
    """The fields of `Settings` that the user gave. The rest are defaults, or a stored run's.

    A None in `values` is dropped. `excluded_ids` is the text of `--exclude`, and `encoding` is the
    file of a trained encoding.
    """

    values: Mapping[str, Any] = field(default_factory=dict)
    excluded_ids: str | None = None
    encoding: Path | None = None
    _encoding_values: Mapping[str, Any] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        values = {name: value for name, value in self.values.items() if value is not None}
        encoding_values = _read_encoding(self.encoding, values) if self.encoding else {}
        _set_fields(self, values=MappingProxyType(values), _encoding_values=encoding_values)

    def to_keywords(self, sites: Sites | None = None) -> dict[str, Any]:
        """Return keyword arguments for `Settings`. Without `sites`, `excluded_ids` is omitted."""
        keywords = {**self.values, **self._encoding_values}
        if sites is not None and self.excluded_ids is not None:
            keywords["exclude"] = parse_site_ids(self.excluded_ids, sites)
        return keywords

    def build_settings(self) -> Settings:
        """Apply the overrides, except `excluded_ids`, to the defaults, and validate the result."""
        return Settings(**self.to_keywords())


@dataclass(frozen=True, kw_only=True)
class IdentifyRequest:
    """Identify the crystal phases of a library, or of `scan_files`.

    With `scan_files`, `source` provides only the unit, the wavelength and the detector calibration.
    `force`, `forbid` and `substrate` are names of candidates.
    """

    source: Source
    scan_files: tuple[Path, ...] = ()
    candidates: Path | None = None
    force: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    substrate: tuple[str, ...] = ()
    exclude_ranges: Ranges = ()
    figure_formats: str = "png"
    output_directory: Path | None = None

    def __post_init__(self) -> None:
        source = self.source
        _check_no_stored_run(self.output_directory)
        if (self.force or self.forbid or self.substrate) and not self.candidates:
            raise InputError(
                t"{Parameter('force')}, {Parameter('forbid')} and {Parameter('substrate')} name"
                t" files of {Parameter('candidates')}."
            )
        _set_fields(
            self, exclude_ranges=Settings(exclude_ranges=self.exclude_ranges).exclude_ranges
        )
        if not self.scan_files:
            _set_fields(self, source=source.resolve_library())
        elif any((source.library, source.compositions, source.patterns, source.over, source.match)):
            raise InputError("Give scan files or a library, not both.")
        if directory := next(filter(Path.is_dir, self.scan_files), None):
            raise InputError(
                t"{directory} is a directory. Name the scan files in it, or give it as a library's"
                t" {Parameter('patterns')}."
            )


@dataclass(frozen=True, kw_only=True)
class MapRequest:
    """Map a fully measured library. With `identification`, also identify its crystal phases."""

    source: Source
    overrides: SettingOverrides = field(default_factory=SettingOverrides)
    example_files: tuple[Path, ...] = ()
    identification: IdentifyRequest | None = None
    figure_formats: str = "png"
    output_directory: Path | None = None

    def __post_init__(self) -> None:
        _check_no_stored_run(self.output_directory)
        self.overrides.build_settings()
        _set_fields(self, source=self.source.resolve_library())


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    """Start, resume or preview a campaign.

    With `resume`, `source`, `overrides` and `plan` hold only what the user gave, and
    `output_directory` defaults to the latest run. A dry run needs only the sites of `source`.
    """

    source: Source
    overrides: SettingOverrides = field(default_factory=SettingOverrides)
    plan: Plan = field(default_factory=Plan)
    output_directory: Path | None = None
    resume: bool = False
    dry_run: bool = False
    import_existing: bool = False
    admitted_files: tuple[str, ...] = ()
    max_hours: float | None = None
    change_axis: bool = False

    def __post_init__(self) -> None:
        plan = self.plan
        _check_durations(
            max_hours=self.max_hours, site_timeout=plan.site_timeout, settle=plan.settle
        )
        files = {
            "encoding": self.overrides.encoding,
            "candidates": plan.candidates,
            "prior": plan.prior,
        }
        paths: dict[str, Any] = {
            name: str(Path(file).resolve()) for name, file in files.items() if file
        }
        _set_fields(self, plan=replace(plan, **paths))
        if self.resume:
            self._check_resumable()
            _set_fields(self, output_directory=self.output_directory or _find_latest_run())
            return
        self.overrides.build_settings().check_method(has_prior=bool(plan.prior))
        if not self.dry_run:
            self._check_no_saved_map()
            _set_fields(self, source=self.source.resolve_library(can_watch=True))

    def _check_resumable(self) -> None:
        if self.plan.candidates:
            raise InputError(
                t"A run keeps the candidates that it began with, so omit {Parameter('candidates')}."
                t" `aml identify` accepts other candidates."
            )
        if self.plan.prior:
            raise InputError(
                t"A run keeps the prior that it began with, so omit {Parameter('prior')}."
            )

    def _check_no_saved_map(self) -> None:
        directory = self.output_directory
        if directory and (directory / "phase_map.csv").exists() and not _has_store(directory):
            raise InputError(
                t"{directory} already holds a phase map, which is never overwritten. Choose"
                t" another {_OUT}."
            )


@dataclass(frozen=True, kw_only=True)
class PlanRequest:
    """List at most `budget` sites that fit in `hours`, for `source` or for a stored run.

    `run_directory` defaults to `output_directory` if that holds a run and `source` names no sites.
    With `resume`, it defaults to `output_directory`, or else to the latest run.
    """

    source: Source = field(default_factory=Source)
    overrides: SettingOverrides = field(default_factory=SettingOverrides)
    budget: int | None = None
    hours: float | None = None
    run_directory: Path | None = None
    resume: bool = False
    output_directory: Path | None = None

    def __post_init__(self) -> None:
        if self.budget is None and self.hours is None:
            raise InputError(
                t"Give {Parameter('budget', 'N')} for a number of sites, or"
                t" {Parameter('hours', 'X')} to fill that time."
            )
        _check_durations(hours=self.hours)
        _set_fields(self, run_directory=self.run_directory or self._find_default_run())
        if not self.run_directory:
            self.overrides.build_settings()
        elif self.source != Source():
            raise InputError("A stored run has its own sites, so name the run or a library only.")

    def _find_default_run(self) -> Path | None:
        directory = self.output_directory
        if self.resume:
            return directory or _find_latest_run()
        has_sites = self.source.library or self.source.compositions
        if directory and not has_sites and resolve_store_path(directory).is_file():
            return directory
        return None


def _set_fields(request: object, **values: object) -> None:
    """Store normalized values in a frozen dataclass, during its construction."""
    for name, value in values.items():
        object.__setattr__(request, name, value)


def _read_encoding(path: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that the encoding fixes, which must not conflict with `values`."""
    from aml.studies.trained_encoding import Encoding

    encoding = Parameter("encoding")
    if (kernel := values.get("kernel", "quantum")) not in ("quantum", "projected"):
        raise InputError(
            t"{encoding} is for the quantum kernel, not for {Parameter('kernel', kernel)}."
        )
    encoding_values = Encoding.load(path).settings()
    for name, value in encoding_values.items():
        if values.get(name, value) != value:
            raise InputError(
                t"{encoding} fixes the feature map, its size and its bandwidth, so omit"
                t" {Parameter(name)}."
            )
    return encoding_values


def _check_durations(**durations: float | None) -> None:
    for name, value in durations.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(t"{Parameter(name)} must be a number above zero, not {value!r}.")


def _has_store(directory: Path) -> bool:
    return (directory / STORE_FILE_NAME).exists()


def _check_no_stored_run(directory: Path | None) -> None:
    if directory and _has_store(directory):
        raise InputError(
            t"{directory} holds a run, which is never overwritten. Choose another {_OUT}."
        )


def _find_latest_run() -> Path:
    if not (directories := list_run_directories(RUNS_DIRECTORY)):
        raise InputError(t"There is no run in {RUNS_DIRECTORY}. Name its directory with {_OUT}.")
    return directories[0]
