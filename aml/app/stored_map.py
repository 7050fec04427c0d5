"""Maps in the app's storage format 2. Opening one fits no model and reads no input file.

Every key is a string literal, so that renaming a class or a field does not change the format.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aml.app.result_files import read_array, read_result, translate_read_errors, write_result
from aml.app.stored_report import decode_report, encode_report
from aml.campaign.property_maps import PropertyMaps
from aml.campaign.result import Result
from aml.campaign.settings import Settings
from aml.core.library import Library, Pattern, Sites
from aml.core.phase_map import PhaseMap
from aml.diffraction.preparation import Preparation
from aml.mapping.property_map import PropertyMap
from aml.mapping.regions import Mixture
from aml.phases.result import Curves, Identification, Phase
from aml.reports.report import Report


class StoredMap(NamedTuple):
    """`report` omits the figures and the full tables, which are files in the job's directory."""

    library: Library
    result: Result
    identification: Identification | None
    best_sites: list[int]
    report: Report


class _StoredProperties(PropertyMaps):
    """Returns stored predictions instead of fitting a regression."""

    predictions: dict[str, PropertyMap]

    def __getitem__(self, name: str) -> PropertyMap:
        return self.predictions[name]


@dataclass(frozen=True, eq=False, kw_only=True)
class _StoredResult(Result):
    """The part of a `Result` that the linked views display. It has no prepared patterns."""

    stored_predictions: dict[str, PropertyMap]
    stored_mixtures: list[Mixture]

    @cached_property
    def property_maps(self) -> PropertyMaps:
        maps = _StoredProperties(self.properties, self.sites, self.settings, self.phase_map, [])
        maps.predictions = self.stored_predictions
        return maps

    @cached_property
    def mixtures(self) -> list[Mixture]:
        return self.stored_mixtures


def write_map(
    directory: Path,
    library: Library,
    result: Result,
    identification: Identification | None,
    report: Report,
    progress: Callable[[int, int], None],
) -> None:
    """`progress` receives the number of fitted scans that are written, and their total."""
    document = {
        "library": _encode_library(library),
        "map": _encode_result(result),
        "identification": _encode_identification(identification) if identification else None,
        "best_sites": [result.best.measured_site] if result.best else [],
        "report": encode_report(replace(report, tables={}, files={})),
    }
    fits = _encode_fits(identification, progress) if identification else ()
    write_result(directory, document, fits)


def read_map(directory: Path) -> StoredMap:
    with translate_read_errors(directory):
        document = read_result(directory)
        library = _decode_library(document["library"])
        phases = document["identification"]
        return StoredMap(
            library,
            _decode_result(document["map"], library),
            _decode_identification(phases, library, directory) if phases else None,
            document["best_sites"],
            decode_report(document["report"]),
        )


def _encode_library(library: Library) -> dict[str, Any]:
    return {
        "name": library.name,
        "compositions": library.sites.compositions,
        "elements": library.sites.elements,
        "ids": library.sites.ids,
        "coordinates": library.sites.coordinates,
        "axis": library.axis,
        "patterns": library.patterns,
        "unit": library.unit,
        "wavelength": library.wavelength,
    }


def _decode_library(data: dict[str, Any]) -> Library:
    ids = data["ids"] and tuple(data["ids"])
    sites = Sites(data["compositions"], tuple(data["elements"]), ids, data["coordinates"])
    axis, patterns = data["axis"], data["patterns"]
    return Library(
        data["name"], sites, axis, patterns, unit=data["unit"], wavelength=data["wavelength"]
    )


def _encode_result(result: Result) -> dict[str, Any]:
    phase_map, settings, preparation = result.phase_map, result.settings, result.preparation
    assert preparation is not None  # only a campaign without scans has none
    return {
        "title": result.title,
        "kernel": settings.kernel,
        "backend": settings.backend,
        "feature_map": settings.feature_map,
        "qubits": settings.qubits,
        "reps": settings.reps,
        "labels": phase_map.labels,
        "probabilities": phase_map.probabilities,
        "measured": phase_map.measured,
        "uncertainty": phase_map.uncertainty,
        "converged": phase_map.converged,
        "unknown": phase_map.unknown,
        "axis": preparation.axis,
        "excluded_ranges": preparation.excluded,
        "flags": [*result.flags.items()],
        "region_names": [*result.names.items()],
        "properties": [
            {
                "name": name,
                "values": result.properties[name],
                "included_values": prediction.measured,
                "mean": prediction.mean,
                "low": prediction.low,
                "high": prediction.high,
                "standard_deviation": prediction.deviation,
            }
            for name, prediction in result.property_maps.items()
        ],
        "mixtures": [
            {"site": mixture.site, "regions": mixture.regions, "fractions": mixture.fractions}
            for mixture in result.mixtures
        ],
    }


def _decode_result(data: dict[str, Any], library: Library) -> Result:
    settings = Settings(
        kernel=data["kernel"],
        backend=data["backend"],
        feature_map=data["feature_map"],
        qubits=data["qubits"],
        reps=data["reps"],
    )
    phase_map = PhaseMap(
        data["labels"],
        data["probabilities"],
        data["measured"],
        data["uncertainty"],
        data["converged"],
        data["unknown"],
    )
    predictions = {
        item["name"]: PropertyMap(
            item["included_values"],
            item["mean"],
            item["low"],
            item["high"],
            item["standard_deviation"],
        )
        for item in data["properties"]
    }
    return _StoredResult(
        data["title"],
        library.sites,
        settings,
        phase_map,
        Preparation(data["axis"], tuple((low, high) for low, high in data["excluded_ranges"])),
        {},
        library.pattern,
        dict(data["flags"]),
        dict(data["region_names"]),
        {item["name"]: item["values"] for item in data["properties"]},
        stored_predictions=predictions,
        stored_mixtures=[
            Mixture(item["site"], tuple(item["regions"]), tuple(item["fractions"]))
            for item in data["mixtures"]
        ],
    )


def _encode_identification(identification: Identification) -> dict[str, Any]:
    phases = [
        {
            "name": phase.name,
            "strain": phase.strain,
            "cells": phase.cells,
            "cell_errors": phase.cell_errors,
            "equivalent_candidates": phase.twins,
            "peak_count": phase.lines,
            "structure": phase.structure,
            "is_substrate": phase.is_substrate,
        }
        for phase in identification.phases
    ]
    return {
        "title": identification.title,
        "phases": phases,
        "fractions": [*identification.fractions.items()],
        "misfit": identification.misfit,
    }


def _decode_identification(
    data: dict[str, Any], library: Library, directory: Path
) -> Identification:
    phases = [
        Phase(
            item["name"],
            item["strain"],
            item["cells"],
            item["cell_errors"],
            tuple(item["equivalent_candidates"]),
            item["peak_count"],
            item["structure"],
            item["is_substrate"],
        )
        for item in data["phases"]
    ]
    return Identification(
        data["title"],
        library.sites.names,
        library.sites,
        phases,
        dict(data["fractions"]),
        data["misfit"],
        partial(_read_fit, directory, library),
    )


def _encode_fits(
    identification: Identification, progress: Callable[[int, int], None]
) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each fitted scan's curves, in single precision because they are only plotted."""
    fitted_sites = np.flatnonzero(np.isfinite(identification.misfit)).tolist()
    for done_count, site in enumerate(fitted_sites, 1):
        curves = identification.curves(site)
        rows = [curves.scan.axis, curves.scan.intensity, curves.background, *curves.parts.values()]
        yield f"fit_{site}", np.array(rows, np.float32)
        yield f"fit_{site}_phases", np.array([*curves.parts], str)
        progress(done_count, len(fitted_sites))


def _read_fit(directory: Path, library: Library, site: int) -> Curves:
    axis, intensity, background, *parts = read_array(directory, f"fit_{site}").astype(float)
    names = read_array(directory, f"fit_{site}_phases").tolist()
    scan = Pattern(axis, intensity, library.unit, library.wavelength)
    return Curves(scan, background, dict(zip(names, parts, strict=True)))
