import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import make_library_with_dead_corner
from library_files import write_library
from matplotlib.colors import to_rgba
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import aml
from aml.plots.colours import NEUTRAL_COLOUR
from aml.plots.specifications.result_maps import build_region_map
from aml.plots.specifications.scene import build_scene
from aml.reports.maps import build_map_table, summarise_result


@pytest.fixture(scope="module")
def scattered_dead_library(library):
    """The library with dead scans at 15 sites chosen by farthest-point sampling."""
    points, dead_sites = library.compositions, [0]
    while len(dead_sites) < 15:
        dead_sites.append(cdist(points, points[dead_sites]).min(axis=1).argmax())
    patterns = library.patterns.copy()
    patterns[dead_sites] = 0
    return replace(library, patterns=patterns)


def test_dead_corner_is_unknown_in_map_table_and_summary(library):
    damaged_library, is_dead = make_library_with_dead_corner(library)
    result = aml.map_library(damaged_library, kernel="cosine")
    table, summary = build_map_table(result), summarise_result(result)
    is_unknown = (table["phase"] == -1).to_numpy()
    assert is_unknown[is_dead].mean() > 0.9
    assert not is_unknown[~is_dead].any()
    assert set(table["region_name"][is_unknown]) == {"unknown"}
    assert set(table["confidence"][is_unknown]) == {0}
    assert adjusted_rand_score(library.labels[~is_dead], table["phase"][~is_dead]) > 0.9
    assert (summary["unknown_sites"], summary["converged"]) == (is_unknown.sum(), False)
    assert sum(region["sites"] for region in summary["phase_regions"]) == (~is_unknown).sum()
    assert summary["uncertainty"] == pytest.approx(1 - table["confidence"].mean())


def test_scattered_dead_scans_are_not_unknown(scattered_dead_library):
    result = aml.map_library(scattered_dead_library, kernel="cosine")
    summary = summarise_result(result)
    assert (len(summary["flags"]), summary["unknown_sites"], summary["converged"]) == (15, 0, True)
    assert (
        adjusted_rand_score(scattered_dead_library.labels, build_map_table(result)["phase"]) > 0.85
    )
    assert 0 < summary["uncertainty"] < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("element_count", [2, 3, 5])
def test_unknown_sites_are_grey_and_in_legend(element_count):
    damaged_library, _ = make_library_with_dead_corner(
        aml.simulate_library(120, element_count, 3, 300, seed=11)
    )
    result = aml.map_library(damaged_library, kernel="cosine")
    figure = aml.plot_map(result)
    assert "Unknown" in [text.get_text() for text in figure.legends[0].get_texts()]
    [markers] = [c for c in figure.axes[0].collections if c.get_label() == "Unknown"]
    assert (markers.get_facecolor() == to_rgba(NEUTRAL_COLOUR)).all()
    positions = build_scene(build_region_map(result)).layout.points
    np.testing.assert_array_equal(markers.get_offsets(), positions[result.phase_map.unknown])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "stopped"),
    [
        (["map"], None),
        (["run"], "unknown"),
        (["run", "--no-early-stop", "--batch", 8], "exhausted"),
    ],
    ids=str,
)
def test_no_command_converges_with_dead_corner(cli, tmp_path, library, arguments, stopped):
    damaged_library, is_dead = make_library_with_dead_corner(library)
    write_library(damaged_library, tmp_path)
    file_options = "--compositions", "sites.csv", "--patterns", "scans"
    status, *streams = cli(*arguments, *file_options, "--out", "out")
    text, summary = "".join(streams), json.loads((tmp_path / "out/summary.json").read_text())
    is_unknown = (pd.read_csv("out/phase_map.csv")["phase"] == -1).to_numpy()
    assert (status, summary.get("stopped"), summary["converged"]) == (0, stopped, False)
    assert f"Unknown: {is_unknown.sum()} sites" in text
    assert not {"sure", "sure:"} & set(text.split())
    assert summary["unknown_sites"] == is_unknown.sum()
    assert summary["uncertainty"] >= is_unknown.mean()
    assert is_unknown[is_dead].mean() > 0.75
    assert is_unknown[~is_dead].mean() < 0.1


@pytest.mark.slow
def test_campaign_converges_with_scattered_dead_scans(scattered_dead_library):
    campaign = aml.Campaign(scattered_dead_library.sites, scattered_dead_library.axis)
    stop = aml.run_campaign(campaign, aml.ReplayedLibrary(scattered_dead_library))
    assert campaign.result().flags
    assert (stop, campaign.phase_map().unknown.sum()) == (aml.Stop.CONVERGED, 0)
