"""Start a run in a directory, and check that it is resumed on the same data and settings."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from aml.campaign.campaign import Campaign
from aml.campaign.memory_estimate import MemoryEstimate
from aml.campaign.record import Record
from aml.campaign.settings import OBJECTIVE_SETTINGS, Settings, normalize_setting_names
from aml.core.beam import is_same_wavelength
from aml.core.errors import InputError, Parameter
from aml.core.library import Library, Sites, Unit, format_axis_title, format_system_name
from aml.core.property_names import find_property
from aml.datasets.source import Source
from aml.readers.library import format_skipped_files
from aml.store.plan import Notes, Plan
from aml.store.run_directories import STORE_FILE_NAME

_ROUNDING_TOLERANCE = 1e-9  # relative: far above float64 rounding, and below any real edit


def start_run(
    out: Path, source: Source, data: Library | Sites, settings: dict[str, Any], plan: Plan
) -> Campaign:
    """`data` is a library to replay, or the sites of a live run."""
    library = data if isinstance(data, Library) else None
    sites, axis = (data.sites, data.axis) if isinstance(data, Library) else (data, None)
    notes = Notes(
        title=library.title if library else format_system_name(sites),
        source=source,
        fingerprint=data.fingerprint,
        is_simulated=library is not None and library.origin == "simulated",
        remarks=library.notes if library else (),
        passed_over=format_skipped_files(library.passed_over) if library else (),
    )
    if library and (property_name := settings.get("maximise") or settings.get("minimise")):
        find_property(property_name, library.properties)
    point_count = 0 if axis is None else len(axis)
    MemoryEstimate(
        Settings(**normalize_setting_names(settings)), sites, point_count, library is not None
    ).check_budget(plan.budget)
    return Campaign(
        sites,
        axis,
        candidates=plan.candidates,
        prior=plan.prior,
        store=out / STORE_FILE_NAME,
        max_cost=plan.max_cost,
        notes=notes,
        plan=plan,
        unit=(library or source).unit,
        wavelength=(library or source).wavelength,
        **settings,
    )


def check_same_data(record: Record, data: Library | Sites) -> None:
    sites = data.sites if isinstance(data, Library) else data
    expected = record.notes.fingerprint
    is_same = (
        expected in (data.fingerprint, _crop_to_run_axis(data, record).fingerprint)
        or _differs_by_rounding(record, data)
        if expected
        else np.array_equal(sites.compositions, record.sites.compositions)
    )
    if not is_same:
        raise InputError(
            f"The run in {record.store.path} was made with other data than this. It was not "
            "changed. Give it its own data, or start a new run."
        )


def _differs_by_rounding(record: Record, data: Library | Sites) -> bool:
    """Whether the stored compositions and scans differ from `data`, but only in their last bits.

    Simulated and converted values do that between NumPy versions, which changes the fingerprint.
    If all stored values are identical, the fingerprint has found a change at an unmeasured site.
    """
    sites = data.sites if isinstance(data, Library) else data
    if sites.names != record.sites.names:
        return False
    pairs = [(sites.compositions, record.sites.compositions)]
    if isinstance(data, Library) and record.axis is not None:
        pairs.append((data.axis, record.axis))
        pairs += [
            (data.patterns[site], record.resample_intensity(scan))
            for site, scan in record.journal.good_scans.items()
        ]
    are_close = all(
        new.shape == old.shape and np.allclose(new, old, _ROUNDING_TOLERANCE, 0, equal_nan=True)
        for new, old in pairs
    )
    return are_close and not all(np.array_equal(new, old, equal_nan=True) for new, old in pairs)


def _crop_to_run_axis(data: Library | Sites, record: Record) -> Library | Sites:
    """A run of store format 1 was given only the range that all of a directory's scans share."""
    if not isinstance(data, Library) or record.given_axis is None:
        return data
    is_in_run_axis = np.isin(data.axis, record.given_axis)
    return (
        data
        if is_in_run_axis.all()
        else replace(
            data, axis=data.axis[is_in_run_axis], patterns=data.patterns[:, is_in_run_axis]
        )
    )


def check_same_settings(record: Record, overrides: dict[str, Any]) -> None:
    stored = asdict(record.settings)
    for name, value in overrides.items():
        if name not in OBJECTIVE_SETTINGS and value != stored[name]:
            difference = "other values" if name == "weights" else f"{stored[name]}, not {value}"
            raise InputError(
                f"The run was started with {name} {difference}. It was not changed. Resume it"
                " without that option, or start a new run."
            )


def check_same_beam(record: Record, unit: Unit | None, wavelength: float | None) -> None:
    if (source := record.notes.source) and (unit, wavelength) == (source.unit, source.wavelength):
        return  # the original options, although the scans may have been converted to q
    is_other_wavelength = wavelength and not (
        record.wavelength and is_same_wavelength(wavelength, record.wavelength)
    )
    if is_other_wavelength or unit not in (None, record.unit):
        axis_title = format_axis_title(record.unit, record.wavelength)
        raise InputError(
            t"The run's axis is {axis_title}. It was not changed. Resume it without"
            t" {Parameter('unit')} and {Parameter('wavelength')}, or start a new run."
        )
