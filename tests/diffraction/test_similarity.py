import numpy as np
import pytest
from helpers import AXIS, add_poisson_noise, make_peaks

from aml.diffraction.preparation import Preparation
from aml.diffraction.similarity import ScanComparator

PEAK_POSITIONS, HEIGHTS = np.array([25.0, 33, 41, 54]), np.array([1e4, 6e3, 3e3, 4e3])
FILM = make_peaks(*PEAK_POSITIONS, height=HEIGHTS)


def match_with_film(other, unit="q_nm", masked=slice(0)):
    first, second = add_poisson_noise(200 + FILM, 1), add_poisson_noise(200 + other, 2)
    second[masked] = np.nan
    return ScanComparator(unit).match_scans(*map(Preparation(AXIS).extract_signal, (first, second)))


@pytest.mark.parametrize("brightness", [1, 0.3, 30])
def test_noise_and_brightness_leave_the_same_pattern(brightness):
    assert match_with_film(brightness * FILM).is_same_pattern


@pytest.mark.parametrize("brightness", [0.02, 0.05])
def test_a_faint_scan_is_of_the_same_phase(brightness):
    assert match_with_film(brightness * FILM).is_same_phase


@pytest.mark.parametrize("strain", [-0.02, 0.003, 0.03])
@pytest.mark.parametrize("unit", ["q_nm", "2theta"])
def test_strain_is_measured_and_phase_is_unchanged(unit, strain):
    bragg_angles = 2 * np.degrees(np.arcsin(np.sin(np.radians(PEAK_POSITIONS / 2)) * (1 + strain)))
    shifted_positions = bragg_angles if unit == "2theta" else PEAK_POSITIONS * (1 + strain)
    result = match_with_film(make_peaks(*shifted_positions, height=HEIGHTS), unit)
    assert result.is_same_phase
    assert result.strain == pytest.approx(strain, rel=0.1)


def test_texture_changes_the_pattern_and_not_the_phase():
    result = match_with_film(make_peaks(*PEAK_POSITIONS, height=HEIGHTS * [0.5, 1, 3, 1]))
    assert (result.is_same_phase, result.is_same_pattern) == (True, False)


def test_an_extra_peak_is_measured():
    result = match_with_film(FILM + make_peaks(47, height=3000))
    assert not result.is_same_phase
    assert result.unshared == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize(
    "lines", [(25, 36, 44, 50), (25, 33, 40.6, 41.4, 53.5, 54.5), (58,)], ids=str
)
def test_different_peak_positions_are_a_different_phase(lines):
    assert not match_with_film(make_peaks(*lines, height=6e3)).is_same_phase


def test_masked_peak_does_not_count_as_missing():
    assert match_with_film(FILM, masked=abs(AXIS - 33) < 0.8).is_same_pattern
    assert not match_with_film(FILM - make_peaks(33, height=6e3)).is_same_phase


def test_amorphous_scan_matches_amorphous_but_not_crystalline():
    halo = make_peaks(44, height=200, sigma=3)
    amorphous_signals = (
        Preparation(AXIS).extract_signal(add_poisson_noise(200 + halo, seed)) for seed in (1, 2)
    )
    assert ScanComparator("2theta").match_scans(*amorphous_signals).is_same_phase
    assert not match_with_film(halo).is_same_phase
