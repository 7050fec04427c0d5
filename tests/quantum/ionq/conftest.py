import ssl
from functools import partial

import pytest
from ionq_stand_in import API_KEY, IonQStandIn

from aml.quantum.ionq import client

EMPTY_TLS_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@pytest.fixture(scope="module")
def stand_in():
    server = IonQStandIn()
    yield server
    server.shutdown()


@pytest.fixture
def ionq(stand_in, monkeypatch):
    monkeypatch.setenv("IONQ_API_URL", stand_in.address)
    monkeypatch.setenv("IONQ_API_KEY", API_KEY)
    monkeypatch.setattr(client, "INITIAL_BACKOFF_SECONDS", 0)
    # Each client would load every root certificate, which is most of a short test's time.
    client_factory = partial(client.AuthenticatedClient, verify_ssl=EMPTY_TLS_CONTEXT)
    monkeypatch.setattr(client, "AuthenticatedClient", client_factory)
    stand_in.reset()
    return stand_in
