import json

import numpy as np
import pytest
from helpers import (
    compute_misassigned_fraction,
    make_campaign,
    make_library_with_dead_corner,
    measure_sites,
)
from scipy.spatial.distance import pdist
from scipy.stats import entropy

import aml
from aml.core.errors import InputError
from aml.core.registry import KERNEL_NAMES
from aml.mapping.published_method import compute_plane_coordinates, compute_spectral_clusters

LOOP = {"method": "published", "phases": 3, "seed": 100}


def create_campaign_with_scans(library, sites, **options):
    """A campaign that has been given these scans, with no fit between them."""
    campaign = make_campaign(library, **LOOP | options)
    for site in sites:
        campaign.tell(site, library.patterns[site])
    return campaign


def test_the_plane_is_the_ternary_diagram_in_fractions_or_per_cent(library):
    found = compute_plane_coordinates(aml.Sites(100 * library.compositions))
    np.testing.assert_allclose(
        pdist(found), pdist(library.compositions @ [[0, 0], [1, 0], [0.5, 3**0.5 / 2]])
    )


def test_spectral_clusters_follow_the_kernel():
    groups = np.arange(12) % 3
    assert (
        compute_misassigned_fraction(
            groups, compute_spectral_clusters(0.2 + 0.8 * (groups[:, None] == groups), 3, 0)
        )
        == 0
    )
    for size in range(1, 5):
        assert len(compute_spectral_clusters(np.ones((size, size)), 2, 2**40)) == size


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"acquisition": "random"}, "random acquisition"),
        ({"maximise": "kerr"}, "property to seek"),
        ({"exposure": 1, "stage_speed": 1}, "stage speed"),
        ({"prior": np.arange(120) % 2}, "a prior"),
        ({"phases": 1}, "at least 2"),
        ({"method": "paper"}, "Unknown method"),
    ],
)
def test_unsupported_settings_are_refused(library, options, cause):
    with pytest.raises(InputError, match=cause):
        make_campaign(library, **LOOP | options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [*({"kernel": kernel} for kernel in KERNEL_NAMES), {"backend": "aria"}, {"phases": "auto"}],
    ids=str,
)
def test_maps_by_plain_entropy_without_converging(library, options):
    campaign = create_campaign_with_scans(library, range(0, 120, 7), **options)
    found = campaign.phase_map()
    assert compute_misassigned_fraction(library.labels, found.labels) < 0.3
    assert not found.converged
    doubts = np.where(found.measured, 0, entropy(found.probabilities, axis=1))
    assert campaign.ask() == [doubts.argmax()]


@pytest.mark.slow
def test_a_resumed_run_is_an_unbroken_one_and_the_seed_sets_the_start(library, tmp_path):
    whole = make_campaign(library, 7, **LOOP)
    make_campaign(library, 5, store=tmp_path, **LOOP).close()
    with measure_sites(aml.Campaign.open(tmp_path), library, 2) as resumed:
        assert resumed.measured == whole.measured
        assert np.array_equal(resumed.phase_map().probabilities, whole.phase_map().probabilities)
    assert make_campaign(library, **LOOP | {"seed": 101}).ask(3) != whole.measured[:3]


@pytest.mark.slow
def test_avoids_dead_sites_and_applies_corrections(library):
    library, dead = make_library_with_dead_corner(library)
    campaign = measure_sites(create_campaign_with_scans(library, range(0, 120, 7)), library, 2)
    assert not campaign.phase_map().measured[dead].any()
    site = campaign.phase_map().measured.argmax()
    region = (campaign.phase_map().labels[site] + 1) % 3
    campaign.correct(site, region)
    assert campaign.phase_map().labels[site] == region


@pytest.mark.slow
def test_the_command_stops_at_the_threshold_and_does_not_call_the_map_sure(cli, tmp_path):
    words = ["run", "--library", "simulated", "--method", "published", "--phases", 3]
    status, said, _ = cli(*words, "--threshold", 0.3, "--out", "run")
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert (status, summary["stopped"], summary["converged"]) == (0, "settled", False)
    assert "published loop" in said and summary["uncertainty"] < 0.3
    assert cli(*words, "--prior", "run/phase_map.csv", "--out", "other")[0]
    assert not (tmp_path / "other").exists()
