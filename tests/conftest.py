import compileall
import os
import runpy
import socket
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT, SHARED, skip_unless_ci
from hypothesis import HealthCheck, settings

import aml
from aml.cli.main import main
from aml.reports.runs import save_run

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Limit each xdist worker to one thread, since there is already one worker per core."""
    if getattr(config.option, "numprocesses", 0):
        compileall.compile_dir(ROOT / "aml", quiet=1)  # once for all test subprocesses
        for name in ("OMP", "OPENBLAS"):
            os.environ.setdefault(f"{name}_NUM_THREADS", "1")
        for name in ("INTRAOP", "INTEROP"):
            os.environ.setdefault(f"TF_NUM_{name}_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def sealed(tmp_path_factory):
    """Isolate tests from the user's cache and IonQ key, and allow only loopback connections."""
    connect = socket.socket.connect

    def connect_to_loopback(self, address):
        assert isinstance(address, str | bytes) or address[0] in (
            "127.0.0.1",
            "::1",
            "localhost",
        ), address
        return connect(self, address)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", connect_to_loopback)
        # The preloading thread would run during later tests, so it is tested in a subprocess.
        patch.setattr("aml.campaign.driver.warm_up", lambda settings: None)
        patch.setenv("AML_OFFLINE", "1")
        patch.setenv("AML_DATA_DIR", str(SHARED / "data"))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("AML_CACHE_DIR", str(tmp_path_factory.mktemp("reader_cache")))
        for name in [name for name in os.environ if "IONQ" in name or name == "AML_NO_CACHE"]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        skip_unless_ci("needs the public data and reference files in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def fe_ga_pd(shared):
    return aml.load_library("fe-ga-pd")


@pytest.fixture(scope="session")
def hard_libraries(shared):
    return SimpleNamespace(**runpy.run_path(shared / "cases/hard_libraries.py"))


@pytest.fixture(scope="session")
def library():
    return aml.simulate_library(120, phases=3, points=300, seed=11)


@pytest.fixture
def rng():
    """A new generator per test, so that random values do not depend on test order."""
    return np.random.default_rng(0)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """A function that runs `aml` in `tmp_path` and returns its exit status, stdout and stderr.

    Figures use 50 dpi, and runs save only PNG. The console script's test covers the defaults.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(save_run.__kwdefaults__, "figures", "png")
    monkeypatch.setattr("aml.reports.report._DPI", 50)

    def run_command(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run_command
