import json
import subprocess

import pytest

from tests.programs import CYCLEGATE


@pytest.fixture
def server(world, monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    command = [CYCLEGATE, "serve", "--json"]
    with subprocess.Popen(command, cwd=world.root, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture
def url(server):
    yield json.loads(b"".join(server.stdout.readline() for _ in range(4)))["url"]
    server.terminate()
    assert server.stdout.read() == b""
