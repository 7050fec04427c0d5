import numpy as np
import pytest

import aml
from aml.core.errors import DataUnavailableError


@pytest.mark.parametrize(
    ("name", "shape", "elements", "phases"),
    [
        ("fe-ga-pd", (278, 551), ("Fe", "Ga", "Pd"), 5),
        ("Fe-Co-Ni", (921, 89), ("Co", "Fe", "Ni"), 0),
        ("al-li-fe", (231, 650), ("Al", "Li", "Fe"), 6),
        ("bi-cu-v", (307, 1197), ("Bi", "Cu", "V"), 8),
        ("ge-sb-te", (177, 781), ("Ge", "Te", "Sb"), 0),
    ],
)
def test_public_libraries_load(shared, name, shape, elements, phases):
    library = aml.load_library(name)
    assert (library.patterns.shape, library.elements) == (shape, elements)
    assert len(set(() if library.labels is None else library.labels)) == phases
    np.testing.assert_allclose(library.compositions.sum(axis=1), 1, atol=0.01)


def test_missing_data_falls_back_only_for_the_default_library(monkeypatch):
    monkeypatch.delenv("AML_DATA_DIR")
    assert (aml.load_library().origin, aml.load_library().elements) == (
        "simulated",
        ("A", "B", "C"),
    )
    with pytest.raises(DataUnavailableError, match="aml fetch fe-ga-pd"):
        aml.load_library("fe-ga-pd")


def test_iron_rich_fe_co_ni_sites_are_bcc(shared):
    library = aml.load_library("fe-co-ni")
    iron_rich = library.compositions[:, library.elements.index("Fe")] > 0.8
    strongest = library.axis[library.patterns[iron_rich].argmax(axis=1)]
    assert np.median(strongest) == pytest.approx(44.67, abs=0.15)  # α-Fe (110) with Cu Kα


def test_al_li_fe_label_is_phase_with_largest_signal_fraction(shared):
    fractions = np.load(shared / "data/al-li-fe/normalized_weights_sol.npy")
    labels = aml.load_library("al-li-fe").labels
    np.testing.assert_array_equal(fractions[np.arange(231), labels], fractions.max(axis=1))


def test_bi_cu_v_title_credits_label_source(shared):
    library = aml.load_library("bi-cu-v")
    assert library.title == "Bi-Cu-V (labels by DRNets)"
    # CuBi₂O₄ is candidate 62, so its sites are rich in bismuth and poor in vanadium.
    bismuth, _, vanadium = library.compositions[library.labels == 62].mean(axis=0)
    assert bismuth > 0.3 > vanadium


def test_ge_sb_te_has_coordinates_and_two_theta_axis(shared):
    library = aml.load_library("ge-sb-te")
    assert library.sites.coordinates.shape == (177, 2)
    windows = (abs(library.axis - angle) < 1 for angle in (25.9, 29.9, 43.0, 53.2))
    angles = np.array(
        [library.axis[(library.patterns[45] * window).argmax()] for window in windows]
    )
    squared_sines = np.sin(np.radians(angles / 2)) ** 2
    np.testing.assert_allclose(4 * squared_sines / squared_sines[1], [3, 4, 8, 12], rtol=0.015)
