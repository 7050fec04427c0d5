import ionq_stand_in
import numpy as np
import pytest
from helpers import read_stored_scans, start_command, wait_until
from ionq_stand_in import ANGLES, RUN_ARGUMENTS, compute_paid_matrix

import aml
from aml.core.errors import BackendError, CostLimitError
from aml.quantum.ionq.jobs import JobTracker


def test_a_job_that_cannot_be_found_stays_reserved_until_resubmitted(ionq, cli, tmp_path):
    ionq.script = [(500, False)]
    for _ in range(2):
        with pytest.raises(BackendError, match="aml jobs resubmit"):
            compute_paid_matrix(tmp_path)
    assert not ionq.bodies
    assert "$25.79 spent or reserved" in cli("jobs", "list", tmp_path)[1]
    assert "Released 1" in cli("jobs", "resubmit", tmp_path)[1]
    assert compute_paid_matrix(tmp_path, 155).shape == (4, 4)


def test_failed_job_reports_its_failure_message(ionq, tmp_path):
    ionq.fails_all = True
    with pytest.raises(BackendError, match=r"ion chain lost.*Resume"):
        compute_paid_matrix(tmp_path)


def submit_without_collecting(ionq, directory, monkeypatch):
    """Interrupt the client while its first job is queued, and return that job."""

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(JobTracker, "_wait_for_job", interrupt)
        with pytest.raises(KeyboardInterrupt):
            compute_paid_matrix(directory)
    return next(job for job in ionq.jobs.values() if "cost" in job)


@pytest.mark.parametrize(("bill", "expected_cost"), [(0, 0), (0.0, 0), (3.5, 3.5), (None, 25.79)])
def test_cancelled_job_costs_its_bill_or_else_its_estimate(
    ionq, cli, tmp_path, monkeypatch, bill, expected_cost
):
    submit_without_collecting(ionq, tmp_path, monkeypatch)["cost"] = bill
    ionq.is_queued = True
    assert "Cancelled 1" in cli("jobs", "cancel", tmp_path)[1]
    ionq.is_queued = False
    expected_total = 6 * 25.79 + expected_cost
    with pytest.raises(CostLimitError):
        compute_paid_matrix(tmp_path, expected_total - 0.01)
    compute_paid_matrix(tmp_path, expected_total + 0.01)
    assert f"${expected_total:.2f} spent or reserved" in cli("jobs", "list", tmp_path)[1]


def test_completed_job_with_lagging_bill_costs_its_estimate(ionq, cli, tmp_path, monkeypatch):
    submit_without_collecting(ionq, tmp_path, monkeypatch)["cost"] = 0
    compute_paid_matrix(tmp_path)
    assert "$154.74 spent or reserved" in cli("jobs", "list", tmp_path)[1]


def test_zero_estimate_is_accepted_while_nothing_is_billed(ionq, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(ionq_stand_in, "compute_price", lambda *_: 0)
    assert compute_paid_matrix(tmp_path, 0).shape == (4, 4)
    assert "2 jobs; $0.00 spent or reserved" in cli("jobs", "list", tmp_path)[1]


def test_zero_estimate_is_rejected_after_a_nonzero_bill(ionq, tmp_path):
    ionq.estimate_factor = 0
    with pytest.raises(BackendError, match=r"estimates \$0 .* already cost \$25.79"):
        compute_paid_matrix(tmp_path)
    assert ionq.billed.total() == 1


@pytest.mark.parametrize("new_shapes", [True, False])
@pytest.mark.parametrize(
    ("echoes", "exposes_children", "expected_sizes"),
    [(True, True, [1, 5]), (False, True, [1] * 6), (True, False, [1] * 6)],
)
def test_null_child_job_ids_match_each_result_to_its_circuit(
    ionq, tmp_path, new_shapes, echoes, exposes_children, expected_sizes
):
    ionq.reset(new_shapes=new_shapes, echoes=echoes)
    ionq.has_child_ids, ionq.exposes_children = False, exposes_children
    gram = compute_paid_matrix(tmp_path, 1e6, shots=1_000_000)
    np.testing.assert_allclose(gram, aml.fidelity_matrix(ANGLES), atol=0.003)
    assert [len(body["input"]["circuits"]) for body in ionq.bodies] == expected_sizes


@pytest.mark.parametrize("attribute", ["echoes", "exposes_children"])
def test_unnamed_batch_results_are_neither_matched_nor_resubmitted(ionq, tmp_path, attribute):
    ionq.has_child_ids = False
    compute_paid_matrix(tmp_path, x=ANGLES[:2])
    setattr(ionq, attribute, False)
    for _ in range(2):
        with pytest.raises(BackendError, match="cannot be matched"):
            compute_paid_matrix(tmp_path)
    assert ionq.billed.total() == 6


@pytest.mark.slow
def test_a_run_can_be_killed_in_the_queue_cancelled_and_resumed(ionq, cli, tmp_path):
    ionq.is_queued = True
    process = start_command(
        *RUN_ARGUMENTS, "--backend", "ionq:simulator", "--budget", 7, "--out", tmp_path
    )
    wait_until(lambda: ionq.bodies)
    process.kill()
    process.join()
    assert ionq.bodies[0]["noise"] == {"model": "aria-1"}
    assert "Cancelled 1" in cli("jobs", "cancel", tmp_path)[1]
    ionq.is_queued = False
    assert cli("run", "--resume", "--out", tmp_path)[0] == 0
    assert len(read_stored_scans(tmp_path)) == 7
    assert "canceled" in cli("jobs", "list", tmp_path)[1]
