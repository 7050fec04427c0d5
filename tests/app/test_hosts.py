"""All of the app's data goes over Streamlit's WebSocket, which must open only for localhost."""

import socket
import subprocess
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection
from ipaddress import ip_address

import psutil
import pytest
from helpers import ROOT, wait_until

COMMANDS = {
    "aml app": ["aml", "app", "--no-browser", "--port"],
    "streamlit run": [
        "streamlit",
        "run",
        ROOT / "apps/phasemap.py",
        "--server.headless=true",
        "--server.port",
    ],
}
SWITCHING_PROTOCOLS, FORBIDDEN = 101, 403


def get_handshake_status(port, hostname):
    """Return the status that a page at `hostname` gets, if that name resolves to loopback."""
    headers = {
        "Host": f"{hostname}:{port}",
        "Origin": f"http://{hostname}:{port}",
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "A" * 22 + "==",
    }
    with suppress(OSError), closing(HTTPConnection("localhost", port, timeout=30)) as connection:
        connection.request("GET", "/_stcore/stream", headers=headers)
        return connection.getresponse().status


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_websocket_accepts_only_loopback_hostnames(command, tmp_path):
    (tmp_path / ".streamlit").mkdir()  # another app's settings, in the working directory
    (tmp_path / ".streamlit/config.toml").write_text('[server]\nallowedHosts = ["*"]\n')
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, "-m", *command, str(port)], cwd=tmp_path) as server:
        try:
            wait_until(lambda: get_handshake_status(port, "localhost"))
            for name in ("localhost", "127.0.0.1", "[::1]"):
                assert get_handshake_status(port, name) == SWITCHING_PROTOCOLS, name
            for name in ("other.example", "localhost.other.example"):
                assert get_handshake_status(port, name) == FORBIDDEN, name
            sockets = psutil.Process(server.pid).net_connections()
            bound_addresses = {
                connection.laddr.ip
                for connection in sockets
                if connection.status == psutil.CONN_LISTEN
            }
            assert bound_addresses and all(
                ip_address(address).is_loopback for address in bound_addresses
            )
        finally:
            server.kill()
