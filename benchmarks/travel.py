"""Savings from travel-aware acquisition, when travel time equals exposure time.

`python benchmarks/travel.py [ge-sb-te] [fe-ga-pd] [drawn]` runs those libraries, by default all.
Each seed is run without a stage, and again at the speed at which that run's travel would have
taken as long as its exposures. The second run is evaluated where it stops, and also at 10% more
sites than the first, since the two may stop at maps of different quality.
"""

import sys
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from any_wafer import MAX_SITES, evaluate_map
from common import print_metric

import aml
from aml.studies.confidence_intervals import (
    compute_mean_interval,
    compute_percentile_interval,
    draw_bootstrap_counts,
)

SEEDS = range(30)
EXPOSURE_SECONDS = 60.0
# Maps ternary compositions to stage coordinates for a library without x and y.
TRIANGLE_VERTICES_MM = np.array([[0, 0], [60, 0], [30, 30 * np.sqrt(3)]])


class RunMetrics(NamedTuple):
    site_count: int
    distance: float
    misassigned_fraction: float


def add_coordinates_and_labels(library):
    """Fill in missing coordinates, and missing labels from the map of the complete library."""
    if library.sites.coordinates is None:
        fractions = library.compositions / library.compositions.sum(axis=1, keepdims=True)
        library = replace(
            library, sites=replace(library.sites, coordinates=fractions @ TRIANGLE_VERTICES_MM)
        )
    if library.labels is None:
        library = replace(library, labels=aml.map_library(library).phase_map.labels)
    return library


@cache
def load_public_library(name):
    return add_coordinates_and_labels(aml.load_library(name))


def evaluate_campaign(library, seed, min_site_count=0, **stage_settings):
    """Return the metrics where the run stops, and at `min_site_count` sites if that is nonzero."""
    replay = aml.ReplayedLibrary(library)
    with aml.Campaign(
        library.sites, library.axis, seed=seed, unit=library.unit, **stage_settings
    ) as campaign:
        aml.run_campaign(campaign, replay, budget=MAX_SITES)
        final_count = len(campaign.record.journal.attempt_counts)
        if min_site_count > final_count:
            aml.run_campaign(campaign, replay, budget=min_site_count, early_stop=False)
        return [
            compute_metrics(campaign.record, count, library)
            for count in (final_count, min_site_count)
            if count
        ]


def compute_metrics(record, site_count, library):
    positions = library.sites.coordinates[list(record.journal.attempt_counts)[:site_count]]
    distance = np.linalg.norm(np.diff(positions, axis=0), axis=1).sum()
    phase_map = record.map_at([step for step in record.steps if step.scanned <= site_count][-1])
    return RunMetrics(
        len(positions), distance, evaluate_map(phase_map, library.labels).misassigned_fraction
    )


def evaluate_seed(name, seed):
    library = (
        add_coordinates_and_labels(aml.draw_wafer(seed))
        if name == "drawn"
        else load_public_library(name)
    )
    (baseline,) = evaluate_campaign(library, seed)
    speed = baseline.distance / (baseline.site_count * EXPOSURE_SECONDS)
    runs = [
        baseline,
        *evaluate_campaign(
            library,
            seed,
            baseline.site_count * 11 // 10,
            exposure=EXPOSURE_SECONDS,
            stage_speed=speed,
        ),
    ]
    print(name, seed, *np.ravel(runs).round(4), file=sys.stderr, flush=True)
    return runs


def compute_ratio_interval(numerators, denominators):
    """Return the ratio of the means, with a bootstrap interval over seeds."""
    counts = draw_bootstrap_counts(len(numerators), np.random.default_rng(0))
    return compute_percentile_interval(
        numerators.sum() / denominators.sum(), (counts @ numerators) / (counts @ denominators)
    )


def print_summary(name, runs):
    baseline, *travel_aware_runs = (
        RunMetrics(*columns) for columns in np.transpose(runs, (1, 2, 0))
    )
    print(
        f"{name}, {len(runs)} seeds, without a stage: {baseline.site_count.mean():.1f} sites,",
        end=" ",
    )
    print(f"{baseline.misassigned_fraction.mean():.1%} misplaced")
    for checkpoint, metrics in zip(
        ("at its own stop", "at a tenth more sites"), travel_aware_runs, strict=True
    ):
        for label, field, target in (("distance", "distance", 0.5), ("sites", "site_count", 1.1)):
            interval = compute_ratio_interval(getattr(metrics, field), getattr(baseline, field))
            print_metric(
                f"  {checkpoint}, {label} {interval:.2f}; ratio",
                interval.value,
                target,
                at_most=True,
            )
        exposures = metrics.site_count + metrics.distance * baseline.site_count / baseline.distance
        print(
            f"  {checkpoint}, time {compute_ratio_interval(exposures, 2 * baseline.site_count):.2f}"
        )
        change = compute_mean_interval(
            100 * (metrics.misassigned_fraction - baseline.misassigned_fraction)
        )
        percentage = f"{metrics.misassigned_fraction.mean():.1%}"
        verdict = "MISSED (the map is worse)" if change.low > 0 else "met (no worse, at 95%)"
        print(f"  {checkpoint}, misplaced {percentage}, by {change:+.1f} points  {verdict}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("ge-sb-te", "fe-ga-pd", "drawn"):
        print_summary(name, [evaluate_seed(name, seed) for seed in SEEDS])
