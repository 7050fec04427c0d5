"""Accuracy and speed of `aml.identify`, compared with NMF, pymatgen and rietx.

`python benchmarks/identify.py [PART ...]` runs the named entries of `PARTS`, by default all.
"""

import os
import resource
import sys
from dataclasses import replace

import numpy as np
from common import import_test_module, print_metric, time_call
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import NMF

import aml
from aml.phases.candidate_fit.template import make_template
from aml.phases.result import UNIDENTIFIED
from aml.structures.beam_geometry import BeamGeometry

known_crystals = import_test_module("known_crystals")
public_crystals = import_test_module("public_crystals")
DRNETS_BI_CU_V_PHASES = {5, 28, 35, 38, 46, 47, 54, 55, 58, 60, 62, 63, 68}


def compute_misassigned_signal(fractions):
    """Return Al-Li-Fe's misassigned fraction under the optimal matching of components to phases."""
    overlap = np.minimum(
        np.nan_to_num(fractions)[:, :, None], public_crystals.load_true_fractions()[:, None]
    ).mean(axis=0)
    return 1 - overlap[linear_sum_assignment(overlap, maximize=True)].sum()


def benchmark_al_li_fe():
    library, candidates = aml.load_library("al-li-fe"), public_crystals.load_candidates("al-li-fe")
    seconds, identification = time_call(lambda: aml.identify(library, candidates))
    fractions = {
        public_crystals.parse_phase_number(name): values
        for name, values in identification.fractions.items()
    }
    phase_numbers = {
        public_crystals.parse_phase_number(phase.name) for phase in identification.phases
    }
    print_metric(
        "Al-Li-Fe: phases missed or false",
        len(phase_numbers ^ {*public_crystals.AL_LI_FE}),
        0,
        at_most=True,
    )
    print_metric(
        "Al-Li-Fe: sites with the right set",
        public_crystals.compute_phase_set_accuracy(identification),
        0.9,
    )
    columns = np.nan_to_num(
        [fractions.get(k, np.zeros(len(library.sites))) for k in public_crystals.AL_LI_FE]
    )
    misassigned_fraction = (
        1 - np.minimum(columns.T, public_crystals.load_true_fractions()).sum(axis=1).mean()
    )
    print_metric("Al-Li-Fe: signal misassigned", misassigned_fraction, 0.03, at_most=True)
    print_metric("Al-Li-Fe: seconds", seconds, 20, at_most=True)


def benchmark_campaigns(seed_count=3):
    library, accuracies = aml.load_library("al-li-fe"), {40: [], 60: []}
    options = {"unit": library.unit, "candidates": public_crystals.load_candidates("al-li-fe")}
    for seed in range(seed_count):
        with aml.Campaign(library.sites, library.axis, seed=seed, **options) as campaign:
            for count in range(1, max(accuracies) + 1):
                for site in campaign.ask(1):
                    campaign.tell(site, library.patterns[site])
                if count in accuracies:
                    accuracies[count].append(
                        public_crystals.compute_phase_set_accuracy(campaign.identification())
                    )
    for count, target in (40, 0.7), (60, 0.8):
        label = f"Al-Li-Fe from {count} sites: the right set, mean of {seed_count} seeds"
        print_metric(label, np.mean(accuracies[count]), target)


def benchmark_without_candidates():
    library, label = aml.load_library("al-li-fe"), "Al-Li-Fe without candidates"
    seconds, identification = time_call(lambda: aml.identify(library))
    print_metric(
        f"{label}: components more or fewer than 6",
        abs(len(identification.phases) - 6),
        0,
        at_most=True,
    )
    fractions = np.array([*identification.fractions.values()]).T
    print_metric(
        f"{label}: signal misassigned", compute_misassigned_signal(fractions), 0.15, at_most=True
    )
    print_metric(f"{label}: seconds", seconds)
    model = NMF(6, init="nndsvda", max_iter=1000, random_state=0)
    seconds, weights = time_call(lambda: model.fit_transform(library.patterns.clip(0)))
    heights = weights * model.components_.max(axis=1)
    print_metric(
        "NMF, told 6: signal misassigned",
        compute_misassigned_signal(heights / heights.sum(axis=1)[:, None]),
    )
    print_metric("NMF: seconds", seconds)


def benchmark_bi_cu_v():
    library, candidates = aml.load_library("bi-cu-v"), public_crystals.load_candidates("bi-cu-v")
    seconds, identification = time_call(lambda: aml.identify(library, candidates))
    phase_numbers = {
        public_crystals.parse_phase_number(name)
        for phase in identification.phases
        for name in (phase.name, *phase.twins)
    }
    print_metric(
        "Bi-Cu-V: of DRNets' 13, named or twins", len(phase_numbers & DRNETS_BI_CU_V_PHASES), 10
    )
    print_metric("Bi-Cu-V: phases", len(identification.phases), 16, at_most=True)
    print_metric("Bi-Cu-V: seconds", seconds)


def count_false_phases(identification, true_names):
    """Count the (scan, phase) pairs in which a phase not in `true_names` exceeds 3 wt%."""
    false_names = [name for name in identification.weight_fractions if name not in true_names]
    return (public_crystals.get_weight_percents(identification, false_names) > 3).sum()


def benchmark_given_phases():
    scans, weighed = public_crystals.load_round_robin(slice(8))
    candidates = [
        candidate
        for candidate in public_crystals.load_candidates("cod")
        if candidate.name in public_crystals.MINERALS[:3]
    ]
    aml.identify(scans[0], candidates)
    seconds, identification = time_call(lambda: aml.identify(scans, candidates))
    error = np.abs(
        public_crystals.get_weight_percents(identification, public_crystals.MINERALS[:3])
        - weighed[:, :3]
    ).mean()
    print_metric("Round robin, phases given: mean error, wt%", error, 0.7, at_most=True)
    print_metric("Round robin, phases given: seconds a scan", seconds / 8, 0.2, at_most=True)


def benchmark_phase_search():
    scans, weighed = public_crystals.load_round_robin()
    candidates, label = public_crystals.load_candidates("cod"), "Round robin, searched"
    seconds, identification = time_call(lambda: aml.identify(scans, candidates))
    missed_count = (
        (weighed > 3)
        & (public_crystals.get_weight_percents(identification, public_crystals.MINERALS) == 0)
    ).sum()
    print_metric(f"{label}: phases above 3% missed", missed_count, 0, at_most=True)
    print_metric(
        f"{label}: false ones above 3%",
        count_false_phases(identification, public_crystals.MINERALS),
        0,
        at_most=True,
    )
    print_metric(f"{label}: seconds a scan", seconds / len(scans), 2, at_most=True)


def benchmark_withheld_phase():
    scans, weighed = public_crystals.load_round_robin(slice(8))
    for name, amounts in zip(public_crystals.MINERALS[:3], weighed.T, strict=False):
        identification = aml.identify(scans, public_crystals.load_candidates("cod"), forbid=name)
        is_undetected = (amounts > 3) & [
            UNIDENTIFIED not in field for field in identification.fields
        ]
        label = f"Round robin without {name}"
        print_metric(
            f"{label}: scans with over 3% and none unidentified",
            is_undetected.sum(),
            0,
            at_most=True,
        )
        print_metric(
            f"{label}: false phases above 3%",
            count_false_phases(identification, public_crystals.MINERALS),
            0,
            at_most=True,
        )


def benchmark_fe_co_ni():
    library = replace(aml.load_library("fe-co-ni"), wavelength=1.5406)
    metals = [
        c
        for c in public_crystals.load_candidates("cod")
        if c.name.startswith(("Fe-", "Co-", "Ni-"))
    ]
    identification = aml.identify(library, metals)
    print(
        "Fe-Co-Ni:",
        ", ".join(f"{phase.name} ({phase.structure})" for phase in identification.phases),
    )
    bcc, fcc = ([p for p in identification.phases if p.structure == f"{k} m -3 m"] for k in "IF")
    corner = library.compositions[:, library.elements.index("Fe")].argmax()
    edge = bcc[0].cells[corner, 0] if bcc else np.nan
    print_metric(
        "Fe-Co-Ni: bcc at the Fe corner, Å from 2.87", abs(edge - 2.87), 0.01, at_most=True
    )
    print_metric("Fe-Co-Ni: fcc phases more or fewer than 1", abs(len(fcc) - 1), 0, at_most=True)
    for phase in fcc:
        is_main_phase = identification.fractions[phase.name] > 0.5
        x, edges = library.compositions[is_main_phase], phase.cells[is_main_phase, 0]
        terms = np.einsum("ni,nj->nij", x, x).reshape(len(x), -1)
        residual_rms = np.std(edges - terms @ np.linalg.lstsq(terms, edges, rcond=1e-9)[0])
        print_metric(
            "Fe-Co-Ni: fcc's edge about a quadratic in composition, rms in pm", 100 * residual_rms
        )


def benchmark_cell_refinement():
    for system, name in known_crystals.SYSTEMS.items():
        for as_library in False, True:
            runs = [
                known_crystals.measure_cell_errors(name, 25, as_library=as_library, height=h)
                for h in (0, 0.1)
            ]
            relative_errors, z_scores = np.abs(np.concatenate([run[:2] for run in runs], axis=1))
            label = f"Simulated cells, {system}, {'a library' if as_library else 'single scans'}"
            print_metric(
                f"{label}: largest error, %", 100 * relative_errors.max(), 0.05, at_most=True
            )
            print_metric(f"{label}: within two stated errors", (z_scores < 2).mean(), 0.9)
            print_metric(
                f"{label}: scans of 50 with a false phase too", sum(run[2] for run in runs)
            )


def benchmark_large_library(site_count=10_000):
    """The reported memory is the peak of the whole process."""
    library, names = known_crystals.make_ternary_library(site_count), known_crystals.TERNARY
    x = library.compositions
    seconds, identification = time_call(
        lambda: aml.identify(library, [*known_crystals.make_candidates()])
    )
    fitted = np.nan_to_num(
        [identification.fractions.get(name, np.zeros(site_count)) for name in names]
    ).T
    print_metric(
        f"{site_count:,} sites: the right main phase", np.mean(fitted.argmax(1) == x.argmax(1))
    )
    print_metric(f"{site_count:,} sites: seconds", seconds, 300, at_most=True)
    peak_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print_metric(
        f"{site_count:,} sites: GB",
        peak_rss / (1e9 if sys.platform == "darwin" else 1e6),
        3,
        at_most=True,
    )


def benchmark_against_pymatgen(stride=4):
    """Compare patterns with pymatgen's by cosine similarity, at 0.1° FWHM from 10° to 90°."""
    from pymatgen.analysis.diffraction.xrd import XRDCalculator
    from pymatgen.core import Structure

    beam, axis, cosines = BeamGeometry("2theta", 1.5406), np.arange(10, 90, 0.02), {}

    def compute_unit_profile(angles, areas):
        curve = areas @ np.exp(-np.log(16) * ((axis - angles[:, None]) / 0.1) ** 2)
        return curve / np.linalg.norm(curve)

    candidates = public_crystals.load_candidates("cod")[::stride]
    for candidate in candidates:
        try:
            structure = Structure.from_file(
                next(public_crystals.CRYSTALS.rglob(f"{candidate.name}.cif"))
            )
        except ValueError:
            continue
        reference = XRDCalculator(1.5406).get_pattern(structure, two_theta_range=(10, 90))
        template = make_template(candidate, beam, *beam.convert_axis_to_q(np.array([10, 90])))
        cosines[candidate.name] = compute_unit_profile(
            beam.convert_q_to_axis(template.q), template.areas
        ) @ compute_unit_profile(reference.x, reference.y)
    values = np.array([*cosines.values()])
    print_metric(f"pymatgen: CIFs that it read, of {len(candidates)}", len(values))
    print_metric("pymatgen: median cosine with our pattern", np.median(values), 0.99)
    print_metric("pymatgen: share above 0.98", np.mean(values > 0.98))
    for name in sorted(cosines, key=cosines.get)[:5]:
        print_metric(f"pymatgen: cosine for {name}", cosines[name])


def benchmark_rietx(scan_count=8):
    """Use rietx's structures, instrument and plan for the round robin, with dispersion enabled."""
    os.environ["RIETX_TELEMETRY"] = "0"  # otherwise it logs each fit to the working directory
    import rietx as rx
    from rietx.model.forward import seed_phase_scales
    from rietx.viz import compare as presets

    def fit_weight_percents(scan):
        data = rx.PatternData(two_theta=scan.axis.tolist(), intensity=scan.intensity.tolist())
        phases = [presets.corundum_phase(), presets.zincite_phase(), presets.fluorite_phase()]
        structure, instrument = rx.Structure(phases=phases), presets.qarr_instrument()
        instrument.source.dispersion = rx.Instrument.bragg_brentano().source.dispersion
        seed_phase_scales(structure, instrument, data)
        result = rx.Refinement(structure, instrument, history=False).fit(
            data, plan=presets.qpa_plan()
        )
        return [100 * phase.weight_fraction for phase in result.qpa.phases]

    scans, weighed = public_crystals.load_round_robin(slice(scan_count))
    fit_weight_percents(scans[0])
    seconds, weight_percents = time_call(lambda: [fit_weight_percents(scan) for scan in scans])
    print_metric(
        "rietx, phases given: mean error, wt%", np.abs(weight_percents - weighed[:, :3]).mean()
    )
    print_metric("rietx, phases given: seconds a scan", seconds / scan_count)


PARTS = {
    "large": benchmark_large_library,
    "al-li-fe": benchmark_al_li_fe,
    "campaigns": benchmark_campaigns,
    "no-candidates": benchmark_without_candidates,
    "bi-cu-v": benchmark_bi_cu_v,
    "given": benchmark_given_phases,
    "rietx": benchmark_rietx,
    "searched": benchmark_phase_search,
    "withheld": benchmark_withheld_phase,
    "fe-co-ni": benchmark_fe_co_ni,
    "cells": benchmark_cell_refinement,
    "pymatgen": benchmark_against_pymatgen,
}

if __name__ == "__main__":
    if set(selected_parts := sys.argv[1:] or PARTS) - set(PARTS):
        sys.exit(f"The parts are {', '.join(PARTS)}.")
    for name in selected_parts:
        try:
            PARTS[name]()
        except ModuleNotFoundError as error:
            print(f"{name}: not run, since {error.name} is not installed (the `peers` extra).")
