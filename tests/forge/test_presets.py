"""The real `gh` and `glab`, against a scripted server on loopback."""

import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cyclegate.engine.project import Project
from cyclegate.forge.api import Reply, locate
from cyclegate.forge.client import issues
from tests.programs import need

TOKEN = "made-up-token-for-a-test"
ISSUE = {"number": 3, "iid": 3, "title": "It fails", "labels": ["bug"]}
PULL = {
    "gh": lambda sha: {"number": 7, "head": {"ref": "cycle/fix", "sha": sha}, "state": "open"},
    "glab": lambda sha: {"iid": 7, "source_branch": "cycle/fix", "sha": sha, "state": "opened"},
}


class Forge(BaseHTTPRequestHandler):
    """Opens a pull request but loses the reply, limits the rate once, and pages its lists."""

    def reply(self, status, body, headers=()):
        data = json.dumps(body).encode()
        self.send_response(status)
        for pair in (("Content-Type", "application/json"), ("Content-Length", len(data)), *headers):
            self.send_header(*pair)
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        self.server.opened.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.reply(408, {"message": f"Timed out for {TOKEN}"})

    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        assert TOKEN in str(self.headers) and "team" in path
        if not server.has_limited:
            server.has_limited = True
            self.reply(429, {"message": "Slow down"}, [("Retry-After", "0")])
        elif path.endswith("/issues/3"):
            self.reply(200, ISSUE)
        elif path.endswith("/issues"):
            self.reply(200, [ISSUE | {"number": 4, "iid": 4, "pull_request": {"url": ""}}, ISSUE])
        elif path.endswith("/7"):
            self.reply(200, server.pull)
        elif "/7/" in path:
            self.reply(200, [{"body": "Say why."}] if path.endswith(("notes", "reviews")) else [])
        elif self.path.endswith("page=1"):
            self.reply(200, [server.stranger], [("Link", '<page-2>; rel="next"')])
        else:
            self.reply(200, [server.pull])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    pem = tmp_path / "server.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ("-keyout", tmp_path / "server.key", "-out", pem)
    subprocess.run([need("openssl"), *request.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, tmp_path / "server.key")
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN"):
        monkeypatch.setenv(name, TOKEN)
    with HTTPServer(("127.0.0.1", 0), Forge) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.opened, server.has_limited = [], False
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("preset", PULL)
@pytest.mark.slow
def test_a_pull_request_is_opened_once_whatever_fails(world, server, tmp_path, preset):
    need(preset)
    url = f"https://127.0.0.1:{server.server_port}/team/shop.git"
    world.policy(f'[forge]\nremote = "origin"\npreset = "{preset}"')
    world.git("clone", "-q", "--bare", ".", tmp_path / "origin.git")
    world.git("remote", "add", "origin", url)
    world.git("config", f"url.{tmp_path}/origin.git.insteadOf", url)
    world.draft(title="Fix it, @all")
    commit = world.approve()["landed"]["commit"]
    server.pull = PULL[preset](commit)
    server.stranger = PULL[preset]("f" * 40) | {"number": 6, "iid": 6}

    failed = world("sync", "--push", code=3)
    assert "HTTP 408" in failed.err and TOKEN not in failed.err
    assert "1 new comment" in world("sync", "--push").out
    assert world.status()["pull_request"] == {"state": "open", "number": 7, "url": None}
    [opened] = server.opened
    assert opened["title"] == "Fix it, @all" and "Approved by  Owner" in str(opened)

    server.pull["state"] = "closed"
    assert "#7 is closed" in world("sync", "--push").out
    world("revise", "fix")
    assert world.events()[-1]["revision"]["note"].endswith("> Say why.")

    reports = issues(Project.find(world.root), None, [3], ["bug"])
    assert [(each.name, each.title) for each in reports] == [("issue-3", "It fails")] * 2


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (200, {"x-ratelimit-remaining": "0"}, None),
        (403, {}, None),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1900"}, 900),
        (403, {"retry-after": "5"}, 5),
        (429, {}, 60),
    ],
)
def test_a_rate_limit_is_distinguished_from_a_refusal(status, headers, seconds):
    assert Reply(status, headers, "").seconds_to_wait(now=1000) == seconds


@pytest.mark.parametrize(
    "url",
    ["https://host/a/b/c.git", "git@host:a/b/c.git", "ssh://host:22/a/b/c", "http://host/a/b/c/"],
)
def test_a_remote_names_its_forge(url):
    assert locate(url) == ("host", "a/b/c")
