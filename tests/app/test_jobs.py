import sys

import psutil
import pytest
from helpers import wait_until
from run_page import is_alive

from aml.app.jobs import list_jobs, matches_request, start_job


@pytest.fixture(autouse=True)
def runs_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["app", f"--runs={tmp_path}"])
    yield
    for job in list_jobs():
        job.cancel()


def wait_for_final_state(job):
    wait_until(lambda: job.state != "running")
    return job.state


@pytest.mark.slow
def test_job_writes_to_its_directory_and_is_listed(tmp_path, tasks):
    good = start_job("map", "A map", tasks.write_sum, name="../Fe/Ga", request={"a": 1, "b": [2]})
    bad = start_job("study", "A study", tasks.raise_input_error)
    assert wait_for_final_state(good) == "done"
    assert (wait_for_final_state(bad), bad.metadata["error"]) == (
        "failed",
        "No scans in --patterns.",
    )
    [found] = list_jobs("map")
    assert found.directory == tmp_path / "fe-ga-map-1"
    assert (found.directory / "sum.txt").read_text() == "3"
    assert matches_request(found, {"b": (2,), "a": 1})
    assert not matches_request(found, {"a": 2, "b": [2]})
    assert list_jobs() == [bad, good]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "state"),
    [
        ("sleep_in_joblib_workers", "cancelled"),
        ("sleep_in_joblib_workers", "interrupted"),
        ("sleep_in_multiprocessing_pool", "cancelled"),
    ],
)
def test_stopped_job_reports_its_state_and_leaves_no_process(tasks, task, state):
    job = start_job("compare", "A comparison", getattr(tasks, task))
    worker = psutil.Process(wait_until(lambda: job.metadata.get("done")))
    wait_until(lambda: len([*job.directory.glob("*.pid")]) == 2)
    processes = [worker, *worker.children(recursive=True)]
    assert {int(file.stem) for file in job.directory.glob("*.pid")} < {p.pid for p in processes}
    assert job.state == "running"
    job.cancel() if state == "cancelled" else worker.kill()
    assert wait_for_final_state(job) == state
    wait_until(lambda: not any(map(is_alive, processes)), 20)


@pytest.mark.parametrize("content", ["", "[]", '{"kind": "map"}'])
def test_corrupt_job_file_does_not_hide_other_jobs(tmp_path, caplog, content):
    for name, text in {"bad": content, "good": '{"kind": "map", "started": 1}'}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / ".job.json").write_text(text)
    assert [job.name for job in list_jobs("map")] == ["good"]
    assert "unreadable job file" in caplog.text
