import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import aml
from aml.mapping.fractions import extrapolate_fractions
from aml.mapping.space import Space
from aml.phases.candidate_fit.template import make_template
from aml.structures.beam_geometry import BeamGeometry
from aml.structures.candidates import Candidate
from aml.structures.powder_lines import make_prototype_structure
from aml.structures.serialisation import deserialise_candidates, serialise_candidates

PHASE_NAMES = ["perovskite", "fluorite", "rutile"]
CANDIDATES = [
    Candidate(name, structure=make_prototype_structure(name))
    for name in [*PHASE_NAMES, "hcp", "bcc"]
]


@pytest.fixture(scope="module")
def wafer():
    return aml.simulate_wafer(PHASE_NAMES, sites=90, band=0.15, points=900, seed=2)


def create_campaign(wafer, **options):
    beam = {"unit": wafer.unit, "wavelength": wafer.wavelength}
    return aml.Campaign(wafer.sites, wafer.axis, candidates=CANDIDATES, **beam, **options)


@pytest.mark.slow
def test_run_names_regions_and_extrapolates_fractions(wafer):
    campaign = create_campaign(wafer)
    aml.run_campaign(campaign, aml.ReplayedLibrary(wafer), budget=30, batch=3)
    identification = campaign.identification()
    assert {region.name for region in campaign.regions()} == set(PHASE_NAMES)
    fractions = np.array([identification.fractions[name] for name in PHASE_NAMES])
    assert (fractions.argmax(axis=0) == wafer.labels).mean() > 0.88
    assert np.isfinite(identification.misfit).sum() == len(campaign.measured)


@pytest.mark.slow
def test_resumed_run_keeps_candidates_and_selects_same_sites(wafer, tmp_path):
    instrument, uninterrupted = aml.ReplayedLibrary(wafer), create_campaign(wafer)
    aml.run_campaign(uninterrupted, instrument, budget=11)
    with create_campaign(wafer, store=tmp_path) as campaign:
        aml.run_campaign(campaign, instrument, budget=8)
    with aml.Campaign.open(tmp_path) as campaign:
        aml.run_campaign(campaign, instrument, budget=11)
        assert campaign.measured == uninterrupted.measured


@pytest.mark.slow
def test_extrapolated_fractions_follow_lever_rule():
    compositions = np.linspace(0, 1, 41)
    second_fraction = ((compositions - 0.3) / 0.4).clip(0, 1)
    expected, measured = (
        np.column_stack([1 - second_fraction, second_fraction]),
        np.arange(0, 41, 5),
    )
    space = Space(aml.Sites(compositions[:, None]), np.arange(41))
    fractions = extrapolate_fractions(expected[measured], measured, space).values
    assert np.abs(fractions - expected).max() < 0.1
    assert not fractions[compositions < 0.25, 1].any()


@pytest.mark.slow
def test_missing_wavelength_raises_after_first_scan_is_stored(wafer):
    campaign = aml.Campaign(wafer.sites, wafer.axis, unit="2theta", candidates=CANDIDATES)
    instrument = SimpleNamespace(measure=wafer.patterns.__getitem__)
    with pytest.raises(ValueError, match="wavelength"):
        aml.run_campaign(campaign, instrument)
    assert len(campaign.measured) == 1


def test_candidate_lines_survive_json_round_trip(shared):
    candidates, beam = (
        aml.read_candidates(shared / "crystals/cod")[::4],
        BeamGeometry("2theta", 1.5406),
    )
    for pair in zip(
        candidates,
        deserialise_candidates(json.loads(json.dumps(serialise_candidates(candidates)))),
        strict=True,
    ):
        original, stored = (make_template(candidate, beam, 10, 45) for candidate in pair)
        np.testing.assert_allclose(stored.areas, original.areas, rtol=1e-5)


@pytest.mark.slow
def test_search_can_be_constrained_to_crystal_phase(wafer):
    is_rutile = wafer.labels == PHASE_NAMES.index("rutile")
    distances = np.linalg.norm(
        wafer.compositions - wafer.compositions[is_rutile].mean(axis=0), axis=1
    )
    library = replace(wafer, properties={"gap": distances})  # highest far outside rutile
    campaign = create_campaign(wafer, maximise="gap", within="Rutile")
    aml.run_campaign(campaign, aml.ReplayedLibrary(library), budget=19)
    best = campaign.best()
    assert np.median(distances[is_rutile]) < best.measured_value < np.quantile(distances, 0.8)
