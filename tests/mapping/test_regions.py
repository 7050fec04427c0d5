import numpy as np
import pytest
from helpers import AXIS, add_poisson_noise, make_peaks

import aml


def map_films(films, **settings):
    patterns = np.array([add_poisson_noise(100 + film, seed) for seed, film in enumerate(films)])
    sites = aml.Sites(np.linspace(0, 1, len(films))[:, None])
    return aml.map_library(aml.Library("Line", sites, AXIS, patterns), kernel="cosine", **settings)


def test_overlapping_peaks_are_listed_at_their_maxima():
    [region] = map_films([make_peaks(31.04, 31.5, 45, height=[5e3, 4e3, 2e3])] * 8).regions
    assert region.peaks == pytest.approx([31.04, 31.5, 45], abs=0.035)
    assert region.sites == 8


def test_spikes_faint_lines_and_ignored_ranges_are_not_main_peaks():
    film = make_peaks(31, 38, 45, 52, height=[5e3, 200, 5e4, 2e3])
    film[200] = 1e5
    [region] = map_films([film] * 8, exclude_ranges=[(44, 46)]).regions
    assert region.peaks == pytest.approx([31, 52], abs=0.035)


def test_a_mixture_has_the_lever_rules_fractions():
    first, second = make_peaks(25, 40, height=5e3), make_peaks(33, 52, height=5e3)
    result = map_films([first] * 12 + [0.7 * first + 0.3 * second] + [second] * 12)
    [mixture], labels = result.mixtures, result.phase_map.labels
    assert (mixture.site, mixture.regions) == (12, (labels[0], labels[-1]))
    assert mixture.fractions == pytest.approx((0.7, 0.3), abs=0.04)


def test_one_peak_between_two_regions_peaks_is_no_mixture():
    films = [make_peaks(position, height=5e3) for position in [44.0] * 12 + [44.2] + [44.4] * 12]
    result = map_films(films, phases=2)
    assert (len(result.regions), result.mixtures) == (2, [])
