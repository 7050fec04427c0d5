"""Learning curves of whole campaigns: methods × kernels × acquisitions × seeds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, cpu_count, delayed
from numpy.typing import NDArray

from aml.campaign.campaign import Campaign
from aml.campaign.complete_library import map_library
from aml.campaign.driver import Driver
from aml.campaign.settings import Settings
from aml.campaign.stopping import Stop
from aml.core.arrays import check_integer
from aml.core.errors import AmlError, InputError
from aml.core.library import Library
from aml.core.registry import format_backend_name, get_backend_spec
from aml.instruments.protocol import measure_site
from aml.instruments.replay import ReplayedLibrary
from aml.mapping.scores import Scores, score_map
from aml.studies import Progress, ignore_progress
from aml.studies.confidence_intervals import (
    DIFFERENCE_RANGE,
    PROPORTION_RANGE,
    compute_mean_interval,
)

_LearningCurve = list[tuple[int, float, float]]
_SCHEDULER_TIMEOUT_SECONDS = 10  # so that a mistyped address fails instead of hanging
_RUN_KEY_COLUMNS = ("method", "kernel", "acquisition", "seed")


@dataclass(frozen=True, eq=False)
class Comparison:
    """`runs` has each campaign's learning curve, and `curves` their means with 95% intervals."""

    title: str
    scored_against: str
    runs: pd.DataFrame
    curves: pd.DataFrame
    phase_count: int | None = None  # the `phases` setting of every campaign


def compute_learning_curve(
    library: Library,
    true_labels: NDArray[np.generic],
    budget: int,
    batch_size: int,
    settings: dict[str, Any],
) -> _LearningCurve:
    """Run one campaign, and return the site count, FMI and ARI of the map after each batch."""
    curve, measured_count = [], 0
    with Campaign(
        library.sites, library.axis, unit=library.unit, wavelength=library.wavelength, **settings
    ) as campaign:
        driver = Driver(campaign, budget, is_live=False)
        while not isinstance(sites := driver.request_sites(batch_size, early_stop=False), Stop):
            for site in sites:
                driver.store_event(measure_site(ReplayedLibrary(library), site))
            measured_count += len(sites)
            curve.append((measured_count, *score_map(true_labels, campaign.phase_map().labels)))
    return curve


def compare(
    library: Library,
    kernels: Sequence[str] = ("quantum", "rbf", "cosine"),
    acquisitions: Sequence[str] | None = None,
    seeds: int | Sequence[int] = 5,
    *,
    method: str | Sequence[str] = "default",
    budget: int = 40,
    batch: int = 1,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
    **settings: Any,
) -> Comparison:
    """Run a campaign for each method, kernel, acquisition and seed, and score its maps.

    The kernel `aria` is the quantum kernel with emulated noise. `method` is one name or several.
    `acquisitions` defaults to entropy and random, but the published method uses only entropy.
    `settings` are passed to each `Campaign`.

    Campaigns run in `workers` processes (by default one for each core), or on a Dask `scheduler`.
    """
    seeds = range(check_integer(seeds, "seeds")) if isinstance(seeds, int) else seeds
    backend = settings.pop("backend", "exact")
    if get_backend_spec(backend).is_remote:
        raise InputError(
            f"backend={backend!r} is not supported: comparisons run only on the local back ends"
            " exact and aria."
        )
    kernels = ["aria" if (kernel, backend) == ("quantum", "aria") else kernel for kernel in kernels]
    method_acquisitions = list_method_acquisitions(
        [method] if isinstance(method, str) else method, acquisitions
    )
    run_keys = [
        (name, kernel, acquisition, seed)
        for kernel, (name, acquisition), seed in dict.fromkeys(
            product(kernels, method_acquisitions, seeds)
        )
    ]
    if not run_keys:
        raise InputError(
            f"method={method!r}, kernels={kernels!r}, acquisitions={acquisitions!r} and"
            f" seeds={seeds!r} must each have at least one value."
        )
    settings_by_run: list[dict[str, Any]] = [
        settings | dict(zip(_RUN_KEY_COLUMNS, key, strict=True)) for key in run_keys
    ]
    for run_settings in settings_by_run:
        if run_settings["kernel"] == "aria":
            run_settings.update(kernel="quantum", backend="aria")
        Settings(**run_settings)  # validates the settings before any campaign starts
    true_labels, reference_description = library.labels, "the labels"
    if true_labels is None:
        reference_settings: dict[str, Any] = settings | {"kernel": "cosine"}
        true_labels = map_library(library, **reference_settings).phase_map.labels
        reference_description = "the cosine map of all sites"
    common_arguments = (
        library,
        true_labels,
        check_integer(budget, "budget"),
        check_integer(batch, "batch"),
    )
    curves = (
        _run_with_dask(scheduler, common_arguments, settings_by_run)
        if scheduler
        else _run_with_joblib(workers, common_arguments, settings_by_run)
    )
    rows = []
    for completed_count, (curve, key) in enumerate(zip(curves, run_keys, strict=True), 1):
        rows += [(*key, *curve_point) for curve_point in curve]
        progress(completed_count, len(run_keys))
    runs = pd.DataFrame(rows, columns=[*_RUN_KEY_COLUMNS, "measured", *Scores._fields])
    runs["kernel"] = runs["kernel"].map(format_backend_name)
    group_columns = ["method", "kernel", "acquisition", "measured"]
    means = [
        (
            *key,
            *compute_mean_interval(group["fmi"].to_numpy(), PROPORTION_RANGE),
            *compute_mean_interval(group["ari"].to_numpy(), DIFFERENCE_RANGE),
        )
        for key, group in runs.groupby(group_columns, sort=False)
    ]
    return Comparison(
        library.title,
        reference_description,
        runs,
        pd.DataFrame(
            means, columns=[*group_columns, "fmi", "low", "high", "ari", "ari_low", "ari_high"]
        ),
        Settings(**settings_by_run[0]).fixed_phase_count,
    )


def list_method_acquisitions(
    methods: Sequence[str], acquisitions: Sequence[str] | None
) -> list[tuple[str, str]]:
    """Return the (method, acquisition) pairs to run.

    The published method supports only entropy. If it is the only method, the requested
    `acquisitions` are kept, so that `Settings` rejects the unsupported ones.
    """
    requested = ("entropy", "random") if acquisitions is None else acquisitions
    published_acquisitions = (
        ["entropy"] if acquisitions is None or "default" in methods else requested
    )
    return [
        (name, acquisition)
        for name in methods
        for acquisition in (published_acquisitions if name == "published" else requested)
    ]


def _run_with_joblib(
    workers: int | None, common_arguments: tuple[Any, ...], settings_by_run: list[dict[str, Any]]
) -> Iterator[_LearningCurve]:
    process_count = min(
        cpu_count() if workers is None else check_integer(workers, "workers"), len(settings_by_run)
    )
    yield from Parallel(process_count, return_as="generator")(
        delayed(compute_learning_curve)(*common_arguments, run_settings)
        for run_settings in settings_by_run
    )


def _run_with_dask(
    address: str, common_arguments: tuple[Any, ...], settings_by_run: list[dict[str, Any]]
) -> Iterator[_LearningCurve]:
    try:
        from distributed import Client
    except ImportError:
        raise AmlError(
            f"scheduler={address!r} requires Dask. Install aml with its dask extra."
        ) from None
    try:
        client = Client(address, timeout=_SCHEDULER_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise AmlError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        scattered_arguments = client.scatter(list(common_arguments[:2]), hash=False)
        futures = [
            client.submit(
                compute_learning_curve,
                *scattered_arguments,
                *common_arguments[2:],
                run_settings,
                pure=False,
            )
            for run_settings in settings_by_run
        ]
        yield from (future.result() for future in futures)
