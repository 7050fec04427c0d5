import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from aml.core.errors import DataUnavailableError
from aml.datasets import downloads


@pytest.fixture
def dataset_paths(tmp_path, monkeypatch):
    """A data set called "toy" on a loopback server. Yields the served file and the cached one."""
    (tmp_path / "toy.txt").write_bytes(b"patterns")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    entry = {
        "address": f"http://127.0.0.1:{server.server_port}/",
        "credit": "Test",
        "files": {"toy.txt": hashlib.sha256(b"patterns").hexdigest()},
    }
    monkeypatch.setattr(downloads, "load_registry", lambda: {"toy": entry})
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.delenv("AML_OFFLINE")
    yield tmp_path / "toy.txt", tmp_path / "cache/toy/toy.txt"
    server.shutdown()
    server.server_close()


def test_fetch_downloads_once_and_replaces_a_damaged_copy(dataset_paths, cli):
    remote, cached = dataset_paths
    assert cli("fetch")[0] == 0
    cached.write_bytes(b"rot")
    assert cli("fetch", "toy")[0] == 0
    remote.unlink()
    assert downloads.fetch_file("toy", "toy.txt").read_bytes() == b"patterns"


def test_a_file_with_spaces_in_its_name_is_fetched(dataset_paths):
    dataset_paths[0].rename(dataset_paths[0].with_name("toy data.txt"))
    files = downloads.load_registry()["toy"]["files"]
    files["toy data.txt"] = files.pop("toy.txt")
    assert downloads.fetch_collection("toy")[0].read_bytes() == b"patterns"


def test_download_with_wrong_checksum_is_discarded(dataset_paths):
    dataset_paths[0].write_bytes(b"something else")
    with pytest.raises(DataUnavailableError, match="wrong checksum"):
        downloads.fetch_collection("toy")
    assert not dataset_paths[1].exists()


def test_failed_download_reports_status_and_remedy(dataset_paths):
    dataset_paths[0].unlink()
    with pytest.raises(DataUnavailableError, match=r"download failed \(HTTP 404\).*AML_DATA_DIR"):
        downloads.fetch_collection("toy")


@pytest.mark.parametrize(
    "response",
    [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\npatt"],
    ids=["before the headers", "inside the body"],
)
def test_dropped_connection_leaves_no_file_and_can_be_retried(dataset_paths, monkeypatch, response):
    with monkeypatch.context() as patch:
        patch.setattr(
            SimpleHTTPRequestHandler, "do_GET", lambda handler: handler.wfile.write(response)
        )
        with pytest.raises(DataUnavailableError, match="the connection was refused or dropped"):
            downloads.fetch_collection("toy")
    assert not list(dataset_paths[1].parent.iterdir())
    assert downloads.fetch_collection("toy")[0].read_bytes() == b"patterns"


def test_offline_forbids_the_download(dataset_paths, monkeypatch):
    monkeypatch.setenv("AML_OFFLINE", "1")
    with pytest.raises(DataUnavailableError, match="AML_OFFLINE"):
        downloads.fetch_collection("toy")


def test_corrupt_file_in_data_directory_is_reported(dataset_paths, tmp_path, monkeypatch):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/toy.txt").write_bytes(b"rot")
    monkeypatch.setenv("AML_DATA_DIR", str(tmp_path))
    with pytest.raises(DataUnavailableError, match=r"toy\.txt is damaged"):
        downloads.fetch_collection("toy")
