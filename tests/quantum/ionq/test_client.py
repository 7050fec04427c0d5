import inspect
import pkgutil
import re
import time
from email.utils import formatdate
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import httpx
import ionq_core.api
import pytest
from ionq_stand_in import API_KEY, FORTE, RUN_ARGUMENTS, compute_paid_matrix

from aml.campaign.campaign import Campaign
from aml.core.errors import BackendError
from aml.quantum.ionq import client as service
from aml.quantum.ionq.backend import validate_backend


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "backend", "expected_message"),
    [
        ("", FORTE, "set IONQ_API_KEY"),
        ("wrong-key-9", FORTE, "did not accept the key"),
        (API_KEY, "ionq:qpu.aria-1", "retired"),
        (API_KEY, "ionq:qpu.old", "retired"),
        (API_KEY, "ionq:forte", "Unknown back end"),
    ],
)
def test_configuration_errors_are_reported_before_the_first_scan(
    ionq, cli, monkeypatch, key, backend, expected_message
):
    monkeypatch.setenv("IONQ_API_KEY", key)
    status, output, error = cli(*RUN_ARGUMENTS, "--backend", backend, "--max-cost", 100)
    assert (status, output, len(error.splitlines())) == (1, "", 1)
    assert expected_message in error
    assert "wrong-key-9" not in error
    assert not Path("runs").exists()


@pytest.mark.parametrize("backend", [FORTE, "ionq:simulator"])
def test_invalid_key_is_rejected_although_backends_is_unauthenticated(ionq, monkeypatch, backend):
    monkeypatch.setenv("IONQ_API_KEY", "wrong-key-9")
    service.IonQClient().check_machine("qpu.forte-1", 4)
    with pytest.raises(BackendError, match="did not accept the key"):
        validate_backend(backend, 100, 4)


@pytest.mark.slow
def test_stand_in_authenticates_the_same_paths_as_ionq_core(ionq):
    endpoints = set()
    for module_info in pkgutil.walk_packages(ionq_core.api.__path__, "ionq_core.api."):
        if not module_info.ispkg:
            module = import_module(module_info.name)
            [root] = re.findall(r'"url": "/(\w+)', inspect.getsource(module))
            client = inspect.signature(module.sync_detailed).parameters["client"].annotation
            endpoints.add((root, client is ionq_core.AuthenticatedClient))
    assert {("jobs", True), ("backends", False)} <= endpoints
    with httpx.Client(trust_env=False) as client:
        for root, needs_key in endpoints:
            assert (client.get(f"{ionq.address}/{root}/x").status_code == 401) == needs_key, root


@pytest.fixture
def sleep_durations(monkeypatch):
    """Record the sleep durations in seconds, without sleeping."""
    durations = []
    clock = SimpleNamespace(sleep=durations.append, monotonic=time.monotonic, time=time.time)
    monkeypatch.setattr(service, "time", clock)
    return durations


@pytest.mark.parametrize(("method", "status"), [("GET", 429), ("GET", 503), ("POST", 429)])
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_delays_the_next_request(
    ionq, tmp_path, sleep_durations, method, status, as_date
):
    retry_after = formatdate(time.time() + 120, usegmt=True) if as_date else "120"
    ionq.refusals = {method: [(status, retry_after)]}
    compute_paid_matrix(tmp_path)
    assert sum(sleep_durations) == pytest.approx(120, abs=10)
    assert sorted(ionq.billed.values()) == [1] * 6


def test_post_with_unknown_outcome_honours_retry_after_and_is_not_retried(
    ionq, tmp_path, sleep_durations
):
    ionq.refusals = {"POST": [(503, "120")]}
    with pytest.raises(BackendError, match="may or may not"):
        compute_paid_matrix(tmp_path)
    assert sum(sleep_durations) == pytest.approx(120, abs=10)
    assert ionq.requests.count(("POST", ["jobs"])) == 1


@pytest.mark.parametrize("retry_after", ["soon", "-5", "nan", "Sun, 06 Nov 1994 08:49:37 GMT"])
def test_invalid_or_past_retry_after_adds_no_delay(ionq, sleep_durations, retry_after):
    ionq.refusals = {"GET": [(429, retry_after)]}
    service.IonQClient().check_key()
    assert sum(sleep_durations) == 0


def test_a_very_long_retry_after_stops_the_run_with_nothing_reserved(
    ionq, cli, tmp_path, sleep_durations
):
    ionq.refusals = {"POST": [(429, "86400")]}
    with pytest.raises(BackendError, match="1,440 minutes"):
        compute_paid_matrix(tmp_path)
    assert sum(sleep_durations) == 0
    assert ionq.requests.count(("POST", ["jobs"])) == 1
    assert "0 jobs; $0.00" in cli("jobs", "list", tmp_path)[1]


def test_invalid_key_raises_at_the_first_ask(ionq, monkeypatch, library, tmp_path):
    monkeypatch.setenv("IONQ_API_KEY", "wrong-key-9")
    Campaign(library.sites, backend="ionq:simulator", store=tmp_path / "run.sqlite").close()
    with Campaign.open(tmp_path / "run.sqlite") as campaign:
        with pytest.raises(BackendError, match="did not accept the key"):
            campaign.ask()
        assert not campaign.record.events
        monkeypatch.setenv("IONQ_API_KEY", API_KEY)
        assert campaign.ask()
        monkeypatch.setenv("IONQ_API_KEY", "wrong-key-9")
        assert campaign.ask()  # it is checked once
