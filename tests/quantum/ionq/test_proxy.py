"""HTTPS requests to the stand-in through a CONNECT proxy, both on loopback."""

import os
import select
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import skip_unless_ci
from ionq_stand_in import IonQStandIn, compute_paid_matrix

from aml.core.errors import BackendError
from aml.quantum.ionq import client


class TunnelHandler(BaseHTTPRequestHandler):
    """Relays each CONNECT to the server's fixed `upstream` address."""

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.server.targets.append(self.path)
        if self.server.is_refusing:
            self.send_error(407)
            return
        with socket.create_connection(self.server.upstream) as upstream, suppress(ConnectionError):
            self.send_response(200)
            self.end_headers()
            peers = {self.connection: upstream, upstream: self.connection}
            for peer in peers:
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select(peers, [], [])[0][0]).recv(65536):
                peers[source].sendall(data)


@pytest.fixture(scope="module")
def tls_server(tmp_path_factory):
    if not shutil.which("openssl"):
        skip_unless_ci("needs openssl on the path")
    directory = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=stand-in"
        " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    )
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server_context.load_cert_chain(directory / "certificate.pem", directory / "key.pem")
    server = IonQStandIn(server_context)
    server.client_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    server.client_context.load_verify_locations(directory / "certificate.pem")
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def proxy(ionq, tls_server, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), TunnelHandler)
    server.upstream, server.targets, server.is_refusing = tls_server.server_address, [], False
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("IONQ_API_URL", tls_server.address)
    client_factory = partial(client.AuthenticatedClient, verify_ssl=tls_server.client_context)
    monkeypatch.setattr(client, "AuthenticatedClient", client_factory)
    tls_server.reset()
    yield server
    server.shutdown()
    server.server_close()


def test_every_request_uses_https_proxy(proxy, tls_server, tmp_path):
    compute_paid_matrix(tmp_path)
    assert sorted(tls_server.billed.values()) == [1] * 6
    assert proxy.targets == [f"127.0.0.1:{tls_server.server_port}"] * len(tls_server.requests)


def test_no_proxy_bypasses_the_proxy(proxy, tls_server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "localhost, 127.0.0.1")
    client.IonQClient().check_key()
    assert tls_server.requests and not proxy.targets


def test_plain_http_address_bypasses_the_proxy(proxy, ionq, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", os.environ["HTTPS_PROXY"])
    monkeypatch.setenv("IONQ_API_URL", ionq.address)
    client.IonQClient().check_key()
    assert ionq.requests == [("GET", ["jobs"])]


@pytest.mark.parametrize("status", [500, "drop"])
def test_accepted_post_is_not_retried_through_the_proxy(proxy, tls_server, tmp_path, status):
    tls_server.script = [(status, True)]
    compute_paid_matrix(tmp_path)
    assert proxy.targets
    assert tls_server.requests.count(("POST", ["jobs"])) == 2  # batches of 1 and 5 circuits


def test_refused_tunnel_is_reported_as_not_submitted(proxy, tls_server):
    proxy.is_refusing = True
    with pytest.raises(client.RequestRejectedError, match=r"407.*check HTTPS_PROXY"):
        client.IonQClient().submit_job({})
    assert not tls_server.requests


@pytest.mark.parametrize("url", ["ftp://me:hunter2@127.0.0.1", "http://me:hunter2@127.0.0.1:port"])
def test_invalid_proxy_url_is_reported_without_its_password(proxy, monkeypatch, url):
    monkeypatch.setenv("HTTPS_PROXY", url)
    with pytest.raises(BackendError, match="HTTPS_PROXY") as raised:
        client.IonQClient()
    assert "hunter2" not in str(raised.value)
