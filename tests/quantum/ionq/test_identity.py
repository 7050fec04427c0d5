import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from itertools import combinations

import numpy as np
import pytest
from helpers import ROOT, measure_sites
from ionq_stand_in import ANGLES, compute_paid_matrix

import aml
from aml.quantum.ionq.backend import IonQBackend
from aml.store.database import Database

FIXTURES = ROOT / "tests/store/fixtures"
ON_BOUNDARIES = ANGLES.round(10) + 5e-11  # of a rounding to ten decimals


def perturb_angles(x, seed=0):
    return x + np.random.default_rng(seed).choice([-1e-15, 1e-15], x.shape)


@pytest.mark.parametrize("x", [ANGLES, ON_BOUNDARIES], ids=["anywhere", "on boundaries"])
@pytest.mark.parametrize("name", ["peters", "zz", "product", "hea"])
def test_rounding_error_in_angles_is_not_billed_again(ionq, tmp_path, x, name):
    x = x[:, :6]
    first = compute_paid_matrix(tmp_path, x=x, feature_map=name)
    for seed in range(5):
        repeated = compute_paid_matrix(tmp_path, x=perturb_angles(x, seed), feature_map=name)
        np.testing.assert_array_equal(repeated, first)
    cross_matrix = compute_paid_matrix(
        tmp_path, x=perturb_angles(x[:1:-1]), y=perturb_angles(x, 1), feature_map=name
    )
    np.testing.assert_array_equal(cross_matrix, first[:1:-1])
    assert ionq.billed.total() == 6


def test_rows_within_tolerance_share_a_state_id(ionq, tmp_path):
    gram = compute_paid_matrix(
        tmp_path, x=np.vstack([ON_BOUNDARIES[:2], perturb_angles(ON_BOUNDARIES[:2])])
    )
    np.testing.assert_array_equal(gram, np.tile(gram[:2, :2], (2, 2)))
    assert ionq.billed.total() == 1


def test_rows_at_the_tolerance_limit_keep_their_state_id(ionq, tmp_path):
    compute_paid_matrix(tmp_path, x=ANGLES[:2])
    for offset in (-1e-15, 1e-15):
        compute_paid_matrix(tmp_path, x=ANGLES[:2] + 1e-9 + offset)
    assert ionq.billed.total() == 1


def test_different_circuits_never_share_a_result(ionq, tmp_path):
    x = ANGLES[:2]
    variants = [
        {"x": x + 1e-6 * np.eye(2, 12)},
        {"shots": 100},
        {"bandwidth": 0.5},
        {"feature_map": "product"},
        {"feature_map": "hea", "qubits": 3},
        {"feature_map": "hea", "qubits": 3, "x": x[:, :5]},
    ]
    for count, options in enumerate([{}, *variants], 1):
        compute_paid_matrix(tmp_path, **{"x": x} | options)
        assert ionq.billed.total() == count


def make_boundary_angles(count):
    return np.where(np.arange(12) < count, ON_BOUNDARIES, ANGLES)


@pytest.mark.parametrize(
    ("stored_angles", "current_angles"),
    [
        (ANGLES, ANGLES),
        (ANGLES, perturb_angles(ANGLES)),
        (ANGLES, ANGLES + 1e-14 * np.arange(4)[:, None]),
        (perturb_angles(make_boundary_angles(6), 1), perturb_angles(make_boundary_angles(6))),
        (ON_BOUNDARIES - 1e-15, ON_BOUNDARIES + 1e-15),
    ],
)
def test_results_under_the_names_of_format_1_are_found(
    ionq, tmp_path, stored_angles, current_angles
):
    expected = np.eye(4)
    with Database(tmp_path / "run.sqlite") as database:
        for i, j in combinations(range(4), 2):
            pair = np.array(sorted((stored_angles[i], stored_angles[j]), key=np.ndarray.tobytes))
            digest = hashlib.sha256(b"peters 2 1 qpu.forte-1 1024" + pair.round(10).tobytes())
            expected[i, j] = expected[j, i] = (4 * i + j) / 16
            row = digest.hexdigest()[:32], expected[i, j]
            database.execute("INSERT INTO results VALUES (?, ?)", *row)
    np.testing.assert_array_equal(compute_paid_matrix(tmp_path, x=current_angles), expected)
    assert not ionq.requests


@pytest.mark.slow
@pytest.mark.parametrize("state", ["submitted", "unconfirmed"])
@pytest.mark.parametrize("seed", [None, 0, 1])
def test_format_1_run_resumes_and_bills_only_new_scans(ionq, tmp_path, monkeypatch, state, seed):
    store = shutil.copy(FIXTURES / "format-1-paid.sqlite", tmp_path / "run.sqlite")
    with closing(sqlite3.connect(store, isolation_level=None)) as connection:
        connection.execute("UPDATE jobs SET state = ? WHERE state = 'submitted'", [state])
    ionq.jobs = json.loads((FIXTURES / "format-1-paid-open-job.json").read_text())
    if seed is not None:
        fidelities = IonQBackend.compute_fidelities

        def compute_perturbed_fidelities(self, feature_map, *tables):
            return fidelities(
                self, feature_map, *(x if x is None else perturb_angles(x, seed) for x in tables)
            )

        monkeypatch.setattr(IonQBackend, "compute_fidelities", compute_perturbed_fidelities)
    with aml.Campaign.open(store, max_cost=5000) as campaign:
        assert campaign.phase_map().measured.sum() == 9
        assert not ionq.bodies
        states = campaign.record.store.database.execute("SELECT DISTINCT state FROM jobs")
        assert states == [("completed",)]
        measure_sites(campaign, aml.simulate_library(30, phases=3, points=120, seed=3), 1)
        assert campaign.phase_map().measured.sum() == 10
    assert 0 < ionq.billed.total() <= 9  # the new scan, with some or all of the others
