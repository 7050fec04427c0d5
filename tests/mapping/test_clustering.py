import numpy as np
import pytest
from helpers import compute_misassigned_fraction

import aml
from aml.kernels.pattern_kernel import PatternKernel

SUBTLE = [("bcc", "B2"), ("fcc", "L12"), ("perovskite", "tetragonal perovskite")]


def map_wafer(phases, count="auto", **physics):
    wafer = aml.simulate_wafer(phases, sites=60, counts=1e4, least_share=0.15, seed=5, **physics)
    return wafer, aml.map_library(wafer, kernel="cosine", phases=count).phase_map


@pytest.mark.slow
@pytest.mark.parametrize(
    "physics",
    [
        {},
        {"texture": 2},
        {"strain": 0.03},
        {"height_error": 0.5},
        {"substrate": "Si"},
        {"spikes": 0.3},
    ],
    ids=str,
)
def test_artefacts_make_no_region(physics):
    wafer, found = map_wafer(["perovskite", "fluorite", "rutile"], **physics)
    assert len(found.regions) == 3
    assert compute_misassigned_fraction(wafer.labels, found.labels) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("count", ["auto", 2])
@pytest.mark.parametrize("phases", SUBTLE, ids=str)
def test_phases_that_differ_in_detail_are_told_apart(phases, count):
    wafer, found = map_wafer(phases, count, grain=80)
    assert len(found.regions) == 2
    assert compute_misassigned_fraction(wafer.labels, found.labels) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize(("count", "regions"), [("auto", 1), (2, 2), (4, 4)])
def test_solid_solution_is_split_only_by_a_given_count(count, regions):
    assert len(map_wafer(["fcc"], count, strain=0.04)[1].regions) == regions


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_given_count_is_kept_even_if_it_is_wrong(count):
    assert len(map_wafer(["fcc", "L12", "rutile"], count)[1].regions) == count


@pytest.mark.slow
@pytest.mark.parametrize("phases", [("fcc", "bcc", "hcp"), *SUBTLE], ids=str)
def test_a_kernel_that_sees_no_difference_gives_one_region(phases, monkeypatch):
    def constant(self, x, y=None):
        return np.ones((len(x), len(x if y is None else y)))

    monkeypatch.setattr(PatternKernel, "gram", constant)
    assert len(map_wafer(phases, grain=80)[1].regions) == 1


def test_a_split_that_only_gives_shoulders_is_a_region():
    physics = {"tetragonality": 1.012, "grain": 25, "counts": 3e3, "points": 1000}
    wafer = aml.simulate_wafer(SUBTLE[2], sites=60, least_share=0.15, seed=102, **physics)
    found = aml.map_library(wafer, kernel="cosine").phase_map
    assert compute_misassigned_fraction(wafer.labels, found.labels) < 0.05
