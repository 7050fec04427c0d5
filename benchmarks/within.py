"""The fraction of a constrained search's scans that are in its region or on the boundary.

    python benchmarks/within.py [development | held-out]

The reference is a region or crystal phase of the fully measured library, or a simulation's own
region. A site is on the boundary if one of its six nearest neighbours is inside. The region counts
as found once the initial sites and one site inside it have been measured.
"""

import argparse
from dataclasses import dataclass, field, replace

import numpy as np
from common import load_fe_ga_pd, print_metric
from scipy.spatial import KDTree
from simulated_properties import simulate_property_library

import aml
from aml.acquisition.property_search import INITIAL_SITE_COUNT
from aml.structures.candidates import Candidate
from aml.structures.powder_lines import make_prototype_structure

PHASES = ["perovskite", "fluorite", "rutile"]
NEIGHBOUR_COUNT = 6
BEST_TOLERANCE = 0.01  # of the property's range over the library
TARGET_FRACTION = 0.8


@dataclass
class Case:
    name: str
    library: aml.Library
    is_inside: np.ndarray
    property_name: str
    settings: dict = field(default_factory=dict)


def measure_all_sites(library, **settings):
    campaign = aml.Campaign(library.sites, library.axis, **settings)
    for site, pattern in enumerate(library.patterns):
        campaign.tell(site, pattern)
    campaign.phase_map()
    return campaign


def create_region_cases(name, library, labels, property_name, quantile):
    """One case per region. Its anchor is at this `quantile` of the distance from the centroid."""
    for region in np.unique(labels):
        indices = np.flatnonzero(labels == region)
        compositions = library.compositions[indices]
        distances = np.linalg.norm(compositions - compositions.mean(axis=0), axis=1)
        anchor = indices[distances.argsort()[int(quantile * len(indices))]]
        settings = {"within": f"site {library.sites.names[anchor]}"}
        yield Case(f"{name}, region {region}", library, labels == region, property_name, settings)


def create_phase_case(phase, seed):
    """The property increases with the distance from the phase, so better sites surround it."""
    wafer = aml.simulate_wafer(PHASES, sites=150, band=0.15, points=700, seed=2 + seed)
    centroid = wafer.compositions[wafer.labels == PHASES.index(phase)].mean(axis=0)
    distances = np.linalg.norm(wafer.compositions - centroid, axis=1)
    settings = {
        "candidates": [Candidate(n, structure=make_prototype_structure(n)) for n in PHASES],
        "unit": wafer.unit,
        "wavelength": wafer.wavelength,
        "seed": seed,
    }
    main_phases = dict(measure_all_sites(wafer, **settings).record.facts.main_phases)
    is_inside = np.array([phase in main_phases.get(site, ()) for site in range(len(wafer.sites))])
    library = replace(wafer, properties={"gap": distances})
    return Case(phase, library, is_inside, "gap", settings | {"within": phase})


def create_cases(is_held_out):
    library = load_fe_ga_pd()
    labels = measure_all_sites(library).phase_map().labels
    for quantile in (0.25, 0.65) if is_held_out else (0,):
        yield from create_region_cases("Fe-Ga-Pd", library, labels, "magnetisation", quantile)
    library, _ = simulate_property_library(
        *(("small region", 11) if is_held_out else ("boundary", 7))
    )
    cases = list(create_region_cases("simulated", library, library.labels, "merit", 0))
    yield from cases if is_held_out else cases[:2]
    yield create_phase_case("fluorite", 1) if is_held_out else create_phase_case("rutile", 0)


def run_search(case):
    library = case.library
    campaign = aml.Campaign(
        library.sites, library.axis, maximise=case.property_name, **case.settings
    )
    aml.run_campaign(campaign, aml.ReplayedLibrary(library))
    return campaign


def score_search(case, campaign):
    """Return whether each scan is inside or on the boundary, and the scans after it is found.

    Also the number of scans to a best site (None if none is measured), and the reported site's
    status: "right", "lower" (inside, but not a best site) or "outside".
    """
    points, order = case.library.compositions, np.array(campaign.measured)
    is_near = case.is_inside[KDTree(points).query(points, NEIGHBOUR_COUNT + 1)[1]].any(axis=1)
    found_count = max(INITIAL_SITE_COUNT, case.is_inside[order].argmax() + 1)
    values = case.library.properties[case.property_name]
    min_best = values[case.is_inside].max() - BEST_TOLERANCE * np.ptp(values)
    is_best = case.is_inside & (values >= min_best)
    scans_to_best = next((count for count, site in enumerate(order, 1) if is_best[site]), None)
    site = campaign.best().measured_site
    status = "right" if is_best[site] else "lower" if case.is_inside[site] else "outside"
    return is_near[order], is_near[order[found_count:]], scans_to_best, status


def report_cases(cases):
    print("| Case | Sites | Scans | Near, once found | Near, all | Scans to best | Reported best |")
    all_scans, later_scans = [], []
    for case in cases:
        is_near, is_later_near, scans_to_best, status = score_search(case, run_search(case))
        all_scans.extend(is_near)
        later_scans.extend(is_later_near)
        print(
            f"| {case.name} | {case.is_inside.sum()} | {len(is_near)} | {is_later_near.mean():.0%}"
            f" | {is_near.mean():.0%} | {scans_to_best or 'never'} | {status} |",
            flush=True,
        )
    print_metric("Inside or on the boundary, once found", np.mean(later_scans), TARGET_FRACTION)
    print_metric("Inside or on the boundary, all scans", np.mean(all_scans))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("part", nargs="?", choices=["development", "held-out"], default="held-out")
    report_cases(create_cases(is_held_out=parser.parse_args().part == "held-out"))
