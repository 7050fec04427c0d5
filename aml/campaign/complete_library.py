"""Map a fully measured library in a single pass."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from aml.acquisition.search_constraint import resolve_constraint
from aml.campaign.result import Classified, Result
from aml.campaign.settings import Settings, normalize_setting_names
from aml.core.errors import InputError
from aml.core.library import Library
from aml.core.property_names import find_property
from aml.diffraction.library_preparation import prepare_library
from aml.mapping.complete_methods import ClassificationMethod, ClusteringMethod
from aml.mapping.example_classification import Examples, check_examples, classify_scans
from aml.mapping.library_scans import LibraryScans
from aml.mapping.pipeline import MapInput, compute_phase_map
from aml.mapping.space import Space
from aml.quantum.backends import make_backend


def map_library(
    library: Library, *, examples: Mapping[Any, Any] | None = None, **settings: Any
) -> Result:
    """Cluster the patterns with the keywords of `Campaign`, or classify them from `examples`.

    `examples` maps a few sites, by row number or id, to class names; the result is then a
    `Classified`. A site with no good scan takes its nearest neighbour's label, with half the
    confidence. The uncertainty is the expected fraction of mislabelled sites.
    """
    run_settings = Settings(**normalize_setting_names(settings))
    if run_settings.backend_spec.is_remote:
        raise InputError(
            "Mapping a whole library needs a local back end (exact or aria), "
            f"not {run_settings.backend}."
        )
    if run_settings.method != "default":
        raise InputError("The published loop selects sites, so it needs a campaign or `aml run`.")
    example_set = None if examples is None else check_examples(examples, library.sites)
    if example_set and run_settings.fixed_phase_count not in (None, len(example_set.names)):
        raise InputError(
            f"The examples have {len(example_set.names)} classes, not {run_settings.phases}."
        )
    if run_settings.objective:
        find_property(run_settings.objective, library.properties)
    result = _compute_result(library, run_settings, example_set)
    if run_settings.within is None:
        return result
    within = resolve_constraint(run_settings.within, library.sites, result.regions, [])
    return replace(result, settings=replace(run_settings, within=within))


def _compute_result(library: Library, settings: Settings, examples: Examples | None) -> Result:
    sites, allowed_sites = library.sites, settings.get_allowed_sites(len(library.sites))
    prepared = prepare_library(library, allowed_sites, settings.exclude_ranges)
    backend = make_backend(settings.backend, shots=settings.shots, seed=settings.seed)
    kernel = settings.build_pattern_kernel(backend)
    scans = LibraryScans(library, prepared, kernel, is_noisy=settings.backend_spec.is_noisy)
    inputs = MapInput(
        sites=sites,
        space=Space(sites, allowed_sites),
        measured=prepared.sites,
        failed=np.array(list(prepared.flags), dtype=np.int64),
        allowed=allowed_sites,
        phase_count=settings.fixed_phase_count,
        threshold=settings.threshold,
    )
    common_fields: dict[str, Any] = {
        "title": library.title,
        "sites": sites,
        "settings": settings,
        "preparation": prepared.preparation,
        "prepared": dict(zip(prepared.sites.tolist(), prepared.prepared, strict=True)),
        "pattern_at": library.pattern,
        "flags": dict.fromkeys(settings.exclude, "excluded") | prepared.flags,
        "properties": library.properties,
    }
    if examples is None:
        phase_map, _ = compute_phase_map(inputs, scans, ClusteringMethod())
        return Result(phase_map=phase_map, **common_fields)

    probabilities, is_scan_unlike, label_next = classify_scans(library, prepared, examples, kernel)
    is_unlike = np.isin(np.arange(len(sites)), prepared.sites[is_scan_unlike])
    phase_map, _ = compute_phase_map(inputs, scans, ClassificationMethod(probabilities, is_unlike))
    return Classified(
        phase_map=phase_map,
        names=examples.names,
        examples=dict(zip(examples.sites.tolist(), examples.classes.tolist(), strict=True)),
        unlike=is_unlike,
        label_next=label_next,
        **common_fields,
    )
