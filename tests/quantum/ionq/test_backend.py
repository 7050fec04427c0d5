import json
import random
from pathlib import Path

import numpy as np
import pytest
from helpers import IS_CI, make_campaign
from ionq_stand_in import ANGLES, API_KEY, FORTE, RUN_ARGUMENTS, compute_paid_matrix

import aml
from aml.core.errors import BackendError, CostLimitError
from aml.quantum.ionq import client
from aml.store.database import Database


def test_results_are_batched_stored_and_reused(ionq, tmp_path):
    first = compute_paid_matrix(tmp_path)
    assert [len(body["input"]["circuits"]) for body in ionq.bodies] == [1, 5]
    np.testing.assert_array_equal(compute_paid_matrix(tmp_path, 0, ANGLES[::-1]), first[::-1, ::-1])
    assert ionq.bill == pytest.approx(6 * 25.79)


class SimulatedKill(BaseException):
    pass


@pytest.mark.slow
def test_random_faults_never_bill_twice_or_exceed_the_limit(ionq, cli, tmp_path, monkeypatch):
    kill_countdown = [0]

    def make_killable(function):
        """Wrap `function` so that the client can be killed just before or after a call."""

        def decrement_countdown():
            kill_countdown[0] -= 1
            if kill_countdown[0] == 0:
                raise SimulatedKill

        def wrapper(*arguments):
            decrement_countdown()
            result = function(*arguments)
            decrement_countdown()
            return result

        return wrapper

    monkeypatch.setattr(Database, "execute", make_killable(Database.execute))
    monkeypatch.setattr(
        client.IonQClient, "_send_request", make_killable(client.IonQClient._send_request)
    )
    exact, seen_errors, z_scores = aml.fidelity_matrix(ANGLES), set(), []
    for seed in range(200 if IS_CI else 40):
        rng, directory, gram = random.Random(seed), tmp_path / str(seed), None
        ionq.reset(seed, faults=0.15, new_shapes=seed % 2, echoes=seed % 5 > 0)
        ionq.has_child_ids = seed % 3 > 0
        limit = rng.choice([60, 160, 200, 1000])
        for _ in range(40):
            kill_countdown[0] = rng.randrange(8, 250) if rng.random() < 0.6 else -1
            try:
                gram = compute_paid_matrix(directory, limit)
                break
            except (SimulatedKill, BackendError) as error:
                kill_countdown[0] = -1
                seen_errors.add(type(error).__name__)
                assert ionq.bill <= limit
                limit += 50 * isinstance(error, CostLimitError)
                if "resubmit" in str(error):
                    seen_errors.add("resubmit")
                    cli("jobs", "resubmit", directory)
        kill_countdown[0] = -1
        assert ionq.bill <= limit
        assert sorted(ionq.billed.values()) == [1] * 6
        upper = np.triu_indices(4, 1)
        z_scores += list((gram - exact)[upper] / np.sqrt(exact * (1 - exact) / 1024 + 1e-12)[upper])
    assert {SimulatedKill.__name__, "CostLimitError", "resubmit"} <= seen_errors
    assert np.abs(z_scores).max() < 5
    assert np.std(z_scores) == pytest.approx(1, abs=3.5 / np.sqrt(len(z_scores)))


@pytest.mark.parametrize("unit", ["credit", None])
def test_nothing_is_sent_without_an_estimate_in_dollars(ionq, tmp_path, unit):
    ionq.unit = unit
    with pytest.raises(BackendError, match="no estimate in US dollars"):
        compute_paid_matrix(tmp_path)
    assert not ionq.bodies


def test_nothing_is_sent_without_a_limit_and_a_store(ionq, tmp_path):
    with pytest.raises(BackendError, match="--max-cost"):
        compute_paid_matrix(tmp_path, None)
    with pytest.raises(BackendError, match="needs a store"):
        aml.fidelity_matrix(ANGLES, backend=FORTE, max_cost=1000)
    assert not ionq.bodies


@pytest.mark.slow
def test_a_paid_campaign_stops_at_its_limit_and_resumes(ionq, cli):
    ionq.survival = 0.6
    status, output, _ = cli(
        *RUN_ARGUMENTS, "--backend", FORTE, "--max-cost", 900, "--budget", 12, "--out", "run"
    )
    summary = json.loads(Path("run/summary.json").read_text())
    assert (status, summary["stopped"]) == (0, "cost")
    assert "at no cost" in output
    assert summary["dollars_spent_or_reserved"] == pytest.approx(ionq.bill)
    assert 300 < ionq.bill <= 900
    assert summary["shrinkage"] == pytest.approx(0.6, abs=0.03)
    assert cli("run", "--resume", "--out", "run", "--max-cost", 2000)[0] == 0
    assert json.loads(Path("run/summary.json").read_text())["measured"] == 12
    assert set(ionq.billed.values()) == {1}
    assert not any(API_KEY.encode() in file.read_bytes() for file in Path("run").rglob("*.*"))


@pytest.mark.slow
def test_few_shot_study_accepts_a_cloud_backend(ionq):
    small_library = aml.simulate_library(8, phases=2, points=100)
    study = aml.few_shot_study(
        small_library, backend="ionq:simulator", qubits=2, sizes=[5], subsets=3
    )
    assert len(ionq.billed) == 28
    np.testing.assert_allclose(
        study.matrices["ionq:simulator"], study.matrices["quantum-exact"], atol=0.07
    )


@pytest.mark.slow
def test_the_published_loop_runs_on_the_cloud_and_pays_for_each_pair_once(ionq, library, tmp_path):
    settings = {"method": "published", "phases": 2, "qubits": 3, "seed": 100, "frugal": False}
    campaign = make_campaign(library, 6, backend=FORTE, max_cost=1000, store=tmp_path, **settings)
    with campaign:
        assert len(campaign.phase_map().regions) == 2
    assert sorted(ionq.billed.values()) == [1] * (6 * 5 // 2)
