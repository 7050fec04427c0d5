from dataclasses import replace

import numpy as np
import pytest
from helpers import make_campaign, measure_sites
from matplotlib.image import imread
from scipy.spatial.distance import pdist
from sklearn.metrics import fowlkes_mallows_score

import aml
from aml.plots.specifications.result_maps import build_region_categories
from aml.quantum.aria_emulator import AriaEmulator


def run_until_converged(library, **options):
    campaign = aml.Campaign(library.compositions, library.axis, **options)
    while not campaign.converged:
        for site in campaign.ask(1):
            campaign.tell(site, library.patterns[site])
    return campaign


@pytest.mark.slow
def test_default_campaign_maps_fe_ga_pd_and_converges(fe_ga_pd):
    campaign = run_until_converged(fe_ga_pd, seed=300)
    phase_map = campaign.phase_map()
    assert len(campaign.measured) < 70
    assert fowlkes_mallows_score(fe_ga_pd.labels, phase_map.labels) > 0.8
    np.testing.assert_allclose(phase_map.probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(phase_map.labels, phase_map.probabilities.argmax(axis=1))
    assert (
        measure_sites(campaign, fe_ga_pd, 1).phase_map().measured.sum()
        == phase_map.measured.sum() + 1
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "cosine"},
        {"kernel": "rbf"},
        {"kernel": "projected"},
        {"backend": "aria"},
        {"backend": "aria", "frugal": True},
        {"feature_map": "zz"},
        {"feature_map": "product"},
        {"feature_map": "hea"},
        {"reps": 2, "qubits": 8},
        {"acquisition": "random"},
        {"acquisition": "space-filling"},
    ],
    ids=str,
)
def test_every_kernel_and_acquisition_finds_the_regions(library, options):
    phase_map = make_campaign(library, 30, batch_size=6, phases=3, **options).phase_map()
    assert fowlkes_mallows_score(library.labels, phase_map.labels) > 0.8


@pytest.mark.slow
def test_replay_sites_depend_only_on_seed_and_scans(library):
    measured_sites = []

    class RecordingReplay(aml.ReplayedLibrary):
        def measure(self, site):
            measured_sites.append(site)
            return super().measure(site)

    first = make_campaign(library, 12, backend="aria")
    second = make_campaign(library, backend="aria")
    aml.run_campaign(second, RecordingReplay(library), budget=12, early_stop=False)
    assert (
        measured_sites
        == first.measured
        != make_campaign(library, 12, backend="aria", seed=1).measured
    )
    np.testing.assert_array_equal(second.phase_map().probabilities, first.phase_map().probabilities)
    mirrored = replace(library, patterns=library.patterns[::-1])
    assert make_campaign(mirrored, 12, backend="aria").measured != measured_sites


@pytest.mark.slow
@pytest.mark.parametrize(("frugal", "max_entry_count"), [(False, 780), (True, 252)])
def test_kernel_entry_is_computed_once_across_resume(
    library, tmp_path, monkeypatch, frugal, max_entry_count
):
    entry_counts, compute_fidelities = [], AriaEmulator.compute_fidelities

    def count_fidelities(self, feature_map, x, y=None):
        entry_counts.append(len(x) * (len(x) - 1) // 2 if y is None else len(x) * len(y))
        return compute_fidelities(self, feature_map, x, y)

    monkeypatch.setattr(AriaEmulator, "compute_fidelities", count_fidelities)
    make_campaign(library, 20, batch_size=5, store=tmp_path, backend="aria", frugal=frugal).close()
    measure_sites(aml.Campaign.open(tmp_path), library, 20, batch_size=5).close()
    assert (39 if frugal else 780) <= sum(entry_counts) <= max_entry_count


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_single_phase_with_shifting_peaks_is_one_region(seed):
    assert (
        len(
            run_until_converged(
                aml.simulate_library(100, phases=1, shift=0.01, seed=400 + seed)
            ).regions()
        )
        == 1
    )


@pytest.mark.slow
def test_small_phase_is_found_before_convergence():
    library = aml.simulate_library(rare=0.04, seed=401)
    labels = run_until_converged(library).phase_map().labels
    region = np.bincount(labels[library.labels == 4]).argmax()
    assert (labels == region).mean() < 0.1


@pytest.mark.slow
def test_strong_substrate_peak_does_not_mask_phases():
    library = aml.simulate_library(150, phases=4, substrate=50, seed=402)
    campaign = run_until_converged(library)
    assert fowlkes_mallows_score(library.labels, campaign.phase_map().labels) > 0.85
    assert all(abs(peak - 56.1) > 0.5 for region in campaign.regions() for peak in region.peaks)


@pytest.mark.slow
def test_failed_scans_are_flagged_and_create_no_region(library):
    campaign = make_campaign(library, 20, batch_size=5)
    before, (dead, clipped) = campaign.phase_map().labels, campaign.ask(2)
    assert campaign.tell(dead, np.zeros(300)) == "dead"
    assert (
        campaign.tell(
            clipped, library.patterns[clipped].clip(0, np.median(library.patterns[clipped]))
        )
        == "saturated"
    )
    np.testing.assert_array_equal(campaign.phase_map().labels, before)
    assert not {dead, clipped} & set(campaign.ask(98))
    assert campaign.tell(dead, library.patterns[dead]) is None
    assert campaign.result().flags == {clipped: "saturated"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("site", "pattern", "message"),
    [
        (0, aml.Pattern(np.full(300, np.nan), np.ones(300)), "NaN"),
        (0, [], "empty"),
        (0, np.ones(299), "299 .* 300"),
        (0, "text", "numbers"),
        (120, np.ones(300), "no site 120"),
        (-1, np.ones(300), "whole number"),
        (0, aml.Pattern(np.linspace(1, 5, 300), np.ones(300)), "spans 1 to 5.*25 to 65"),
    ],
)
def test_invalid_pattern_raises_and_leaves_run_unchanged(library, site, pattern, message):
    campaign = make_campaign(library, 3, batch_size=3)
    with pytest.raises(ValueError, match=message):
        campaign.tell(site, pattern)
    assert measure_sites(campaign, library, 3, batch_size=3).ask(2) == make_campaign(
        library, 6, batch_size=6
    ).ask(2)


@pytest.mark.slow
def test_batches_are_spread_and_no_site_is_requested_twice(library):
    campaign = make_campaign(library, 12, exclude=range(60, 120))
    campaign.skip(skipped := next(s for s in range(60) if s not in campaign.measured))
    batch = campaign.ask(5)
    assert pdist(library.compositions[batch]).min() > 0.1
    assert sorted([*campaign.measured, skipped, *batch, *campaign.ask(100)]) == list(range(60))
    assert campaign.ask(1) == []


@pytest.mark.slow
def test_region_numbers_are_stable_across_steps(library):
    campaign = make_campaign(library, 15)
    for _ in range(20):
        before = campaign.phase_map().labels
        assert (measure_sites(campaign, library, 1).phase_map().labels == before).mean() > 0.8


@pytest.mark.slow
def test_mixed_pattern_is_reported_with_low_confidence():
    axis = np.linspace(20, 60, 800)
    fractions = np.repeat([0, 0.3, 0.5, 1], [12, 1, 1, 12])
    first, second = (
        1000 * sum(np.exp(-(((axis - p) / 0.3) ** 2)) for p in pair)
        for pair in ((25, 40), (33, 52))
    )
    campaign = aml.Campaign(np.linspace(0, 1, 26)[:, None], axis, kernel="cosine")
    for site, fraction in enumerate(fractions):
        campaign.tell(site, 10 + (1 - fraction) * first + fraction * second)
    phase_map, (uneven, even) = campaign.phase_map(), campaign.mixtures()
    assert (uneven.site, even.site, uneven.regions) == (
        12,
        13,
        (phase_map.labels[0], phase_map.labels[-1]),
    )
    assert uneven.fractions == pytest.approx((0.7, 0.3), abs=0.03)
    assert phase_map.confidence[13] < 0.8 < phase_map.confidence[0]
    assert sorted(campaign.regions()[phase_map.labels[0]].peaks) == pytest.approx(
        [25, 40], abs=0.03
    )


@pytest.mark.slow
def test_user_actions_are_applied_stored_and_undone(library, tmp_path):
    with make_campaign(library, 25, batch_size=5, store=tmp_path) as campaign:
        before, site = campaign.phase_map(), campaign.measured[10]
        other_region = (before.labels[site] + 1) % 3
        campaign.name_region(other_region, "bcc Fe")
        campaign.correct(site, other_region)
        campaign.choose(chosen_site := int(np.flatnonzero(~before.measured)[0]))
    with aml.Campaign.open(tmp_path) as campaign:
        after = campaign.phase_map()
        assert after.labels[site] == other_region
        assert (after.labels == other_region).sum() > (before.labels == other_region).sum() + 1
        assert campaign.regions()[other_region].name == "bcc Fe"
        assert measure_sites(campaign, library, 3).measured[-3] == chosen_site
        assert campaign.phase_map().labels[site] == other_region
        assert [campaign.undo() for _ in range(6)] == ["tell"] * 3 + ["choose", "correct", "name"]
        np.testing.assert_array_equal(campaign.phase_map().probabilities, before.probabilities)


@pytest.mark.slow
def test_axis_is_inferred_from_first_pattern(library):
    campaign = aml.Campaign(library.compositions)
    with pytest.raises(ValueError, match="no axis yet"):
        campaign.tell(0, library.patterns[0])
    fine_axis = np.linspace(65, 25, 599)
    for index in range(12):
        [site] = campaign.ask()
        pattern = aml.Pattern(
            fine_axis, np.interp(fine_axis, library.axis, library.patterns[site]), "2theta"
        )
        campaign.tell(site, pattern if index else library.pattern(site))
    assert campaign.measured == make_campaign(library, 12).measured
    with pytest.raises(ValueError, match=r"q \(nm.*2θ"):
        campaign.tell(0, replace(pattern, unit="q_nm"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["binary", "quinary", "wafer", "wide wafer of four elements"])
def test_other_geometries_are_mapped_and_plotted(kind, tmp_path):
    library = aml.simulate_library(100, {"binary": 2, "quinary": 5}.get(kind, 3), 3, 300, seed=403)
    positions = library.compositions[:, :2] * 70 - 30
    if "wafer" in kind:
        quaternary = np.column_stack([library.compositions * 0.9, np.full(100, 0.1)])
        library = replace(
            library,
            sites=aml.Sites(positions, ("x", "y"))
            if kind == "wafer"
            else aml.Sites(quaternary, coordinates=positions),
        )
    result = make_campaign(library, 40, batch_size=8, phases=3).result()
    summary = aml.save_result(result, tmp_path, library.labels)
    assert summary["fmi"] > 0.75
    pixels = (255 * imread(tmp_path / "phase_map.png")[..., :3]).round().reshape(-1, 3)
    # Each colour must cover more pixels than its legend entry does.
    for region in build_region_categories(result).entries.values():
        assert (pixels == [*bytes.fromhex(region.colour[1:])]).all(axis=1).sum() > 500


@pytest.mark.slow
@pytest.mark.parametrize("phases", ["auto", 9])
@pytest.mark.parametrize(
    ("sites", "patterns"),
    [
        ([0], [0]),
        ([0, 1, 2], [0, 1, 2]),
        ([0] * 8, range(8)),
        (range(8), [0] * 8),
        ([0, 1, 2, 3] * 2, range(8)),
    ],
)
def test_degenerate_libraries_produce_valid_map(library, tmp_path, sites, patterns, phases):
    degenerate_library = aml.Library(
        "Odd",
        aml.Sites(library.compositions[list(sites)]),
        library.axis,
        library.patterns[list(patterns)],
    )
    for result in (
        run_until_converged(degenerate_library, phases=phases).result(),
        aml.map_library(degenerate_library, phases=phases),
    ):
        np.testing.assert_allclose(result.phase_map.probabilities.sum(axis=1), 1)
        assert 1 <= len(result.regions) <= len(set(patterns))
    assert aml.save_result(result, tmp_path)["sites"] == len(degenerate_library.sites)


@pytest.mark.slow
def test_map_library_handles_large_library():
    library = aml.simulate_library(900, phases=4, points=300, seed=404)
    library.patterns[5] = 0
    result = aml.map_library(library)
    assert fowlkes_mallows_score(library.labels, result.phase_map.labels) > 0.93
    assert result.flags == {5: "dead"}
    assert result.phase_map.confidence[5] < 0.7
