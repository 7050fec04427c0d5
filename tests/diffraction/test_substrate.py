import numpy as np
import pytest
from helpers import AXIS, add_poisson_noise, make_peaks

import aml
from aml.diffraction.preparation import Preparation
from aml.diffraction.substrate import find_substrate_ranges

SILICON_TWO_THETA = 69.13  # (004), with copper's Kα


def find_ranges(scans, axis=AXIS):
    preparation = Preparation(axis)
    return find_substrate_ranges(preparation, [*map(preparation.extract_signal, scans)])


def test_substrate_peak_is_detected_but_single_phase_peak_is_not():
    substrate = make_peaks(56, height=20_000)
    [(low, high)] = find_ranges([substrate + make_peaks(25 + 4 * i) for i in range(6)])
    assert 54 < low < 56 < high < 58
    assert find_ranges([substrate + make_peaks(30)] * 6) == ()


@pytest.mark.parametrize(
    "options",
    [{}, {"substrate_spread": 30}, {"height_error": 0.1}, {"phases": ["rutile"], "grain": 15}],
    ids=str,
)
def test_silicon_is_detected_under_film(options):
    wafer = aml.simulate_wafer(sites=20, substrate="Si", seed=1, **options)
    [(low, high)] = find_ranges(wafer.patterns, wafer.axis)
    assert SILICON_TWO_THETA - 2.5 < low < SILICON_TWO_THETA - 0.2
    assert SILICON_TWO_THETA + 0.2 < high < SILICON_TWO_THETA + 2.5


@pytest.mark.parametrize("phases", [["fcc"], ["fcc", "bcc", "hcp"], ["bcc", "B2"]], ids=str)
@pytest.mark.parametrize("texture", [0, 2.5])
def test_film_without_substrate_has_no_excluded_ranges(phases, texture):
    wafer = aml.simulate_wafer(phases, sites=20, texture=texture, seed=2)
    assert find_ranges(wafer.patterns, wafer.axis) == ()


@pytest.mark.parametrize("phase", ["fcc", "spinel"])
def test_silicon_is_detected_under_equally_sharp_single_phase(phase):
    wafer = aml.simulate_wafer([phase], sites=12, substrate="Si", grain=60, seed=100)
    [(low, high)] = find_ranges(wafer.patterns, wafer.axis)
    assert low < SILICON_TWO_THETA < high


@pytest.mark.parametrize(
    "options", [{"saturation": 3000}, {"grain": 90}, {"height_error": 0.35}], ids=str
)
def test_every_strong_bragg_order_is_detected(options):
    phases = ["fcc", "fluorite", "rutile"]
    wafer = aml.simulate_wafer(phases, sites=20, substrate="SrTiO3", seed=100, **options)
    ranges = find_ranges(wafer.patterns, wafer.axis)
    for order in (22.75, 46.47, 72.57):
        assert any(low < order < high for low, high in ranges)
    assert len(ranges) == 3


def test_scans_without_peaks_have_no_substrate():
    assert find_ranges([add_poisson_noise(np.full(1500, 100), seed) for seed in range(6)]) == ()
