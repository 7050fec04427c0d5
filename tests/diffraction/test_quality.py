import numpy as np
import pytest
from helpers import AXIS, make_peaks

import aml
from aml.diffraction.quality import estimate_beam_level, estimate_typical_level, flag_scan

rng = np.random.default_rng(1)


def make_masked_scan(*indices):
    scan = rng.poisson(20 + make_peaks(30, 40)).astype(float)
    scan[np.r_[indices]] = np.nan
    return scan


SCANS = {
    "zeros": (np.zeros(1500), "dead"),
    "constant": (np.full(1500, 65535), "dead"),
    "all masked": (np.full(1500, np.nan), "dead"),
    "dark": (rng.poisson(3, 1500), "dead"),
    "dark, per second": (rng.poisson(3, 1500) * 12.3, "dead"),
    "nearly no counts": (rng.poisson(0.05, 1500), "dead"),
    "dark with a spike": (rng.poisson(2, 1500) + 9000 * (np.arange(1500) == 700), "dead"),
    "amorphous": (rng.poisson(40, 1500), None),
    "clipped top": (rng.poisson(20 + make_peaks(30, 40, height=5000)).clip(0, 3000), None),
    "mostly clipped": (rng.poisson(100 * AXIS).clip(0, 4000), "saturated"),
    "strong": (rng.poisson(20 + make_peaks(30, 40)), None),
    "weak": (rng.poisson(1 + make_peaks(30, 40, height=12)), None),
    "no background": (make_peaks(30, height=40).round(), None),
    "gaps": (make_masked_scan(slice(0, 20), slice(600, 800), -1), None),
    "short": (make_masked_scan(slice(1400, 1500)), "short"),
}


@pytest.mark.parametrize(("scan", "flag"), SCANS.values(), ids=SCANS)
def test_bad_scans_are_flagged_and_weak_ones_are_not(scan, flag):
    assert flag_scan(scan.astype(float)) == flag


@pytest.mark.parametrize(
    ("counts", "typical", "flag"),
    [(40, 60, None), (40, 1000, "dead"), (3, 4, None), (3, 40, "dead")],
)
def test_scan_without_peaks_is_compared_with_typical_level(counts, typical, flag):
    assert flag_scan(np.random.default_rng(2).poisson(counts, 1500).astype(float), typical) == flag


def test_beam_level_ignores_substrate_peak_spike_and_gap():
    scan = np.random.default_rng(3).poisson(50 + make_peaks(56, height=1e6)).astype(float)
    scan[100], scan[200:300] = 1e9, np.nan
    assert estimate_beam_level(scan) == pytest.approx(50, rel=0.03)


def test_typical_level_ignores_dark_scans():
    scans = [SCANS["dark"][0] * 1.0] * 9 + [SCANS["strong"][0] * 1.0]
    assert estimate_typical_level(scans) == pytest.approx(20, rel=0.1)
    assert estimate_typical_level(scans[:9]) is None


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fe-ga-pd", "fe-co-ni", "al-li-fe", "bi-cu-v", "ge-sb-te"])
def test_no_public_pattern_is_flagged(shared, name):
    patterns = aml.load_library(name).patterns
    level = estimate_typical_level(patterns)
    assert not any(flag_scan(row, level) or flag_scan(row) for row in patterns)
