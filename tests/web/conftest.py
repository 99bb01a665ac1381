import json
import signal

import pytest

from tests.terminal import terminal


@pytest.fixture
def server(world, monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    with terminal(world, "serve", "--json", streams=[1]) as stdout:
        yield stdout


@pytest.fixture
def url(server):
    yield json.loads(server.until("}\r\n"))["url"]
    server.send_signal(signal.SIGTERM)
    assert server.end() == ""
