import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cyclegate.checks.claims.published import check_published
from tests.programs import cyclegate

CLAIM = {"id": "speed", "text": "A read at the café takes 4 ms.", "figure": "4 ms"}


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        html = {"Content-Type": "text/html; charset=utf-16"}
        status, headers = {
            "/current": (200, html),
            "/stale": (200, html),
            "/caf%C3%A9": (302, {"Location": "/current"}),
            "/renamed": (302, {"Location": f"http://localhost:{self.server.server_port}/current"}),
            "/loop": (302, {"Location": "/loop"}),
            "/cut": (200, html | {"Content-Length": "999"}),
            "/paper": (200, {"Content-Type": "application/pdf"}),
        }.get(self.path, (404, html))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(f"<b>{1 if self.path == '/stale' else 4}</b> ms".encode("utf-16"))

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "knowledge").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    return tmp_path


@pytest.fixture(scope="module")
def site():
    with HTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def stated_in(*places, **fields):
    with open("knowledge/claims.json", "w") as file:
        json.dump([CLAIM | {"stated_in": places} | fields], file)


def test_a_readme_that_drifts_fails(project):
    correction = {"date": "2026-03-31", "old_text": "1 ms", "conclusion_stands": True}
    stated_in("README.md", corrections=[correction])
    (project / "README.md").write_text("# Cache\n\nReads take *1* ms.\n")
    findings = cyclegate("check", "published", "--json", code=1).json["findings"]
    assert [(f["basis"], f["line"]) for f in findings] == [("not-stated", None), ("restated", 3)]
    (project / "README.md").write_text("# Cache\n\nReads take *4* ms.\n")
    cyclegate("check", "published", code=0)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_a_page_reads_however_it_was_saved(project, encoding):
    stated_in("notes.txt", figure=None)
    (project / "notes.txt").write_bytes("A read at the café\r\ntakes 4\xa0ms".encode(encoding))
    assert check_published(None).verdict == "pass"


def test_a_file_that_cannot_be_read_is_an_error(project):
    (project / "paper.pdf").write_bytes(b"%PDF 4 ms \0")
    for place in ("gone.md", "paper.pdf"):
        stated_in(place)
        assert check_published(None).verdict == "error"


def test_no_page_is_not_a_pass():
    stated_in()
    assert check_published(None).verdict == "unscorable"


@pytest.mark.parametrize(
    ("path", "verdict"),
    [
        ("/current#speed", "pass"),
        ("/café", "pass"),
        ("/stale", "fail"),
        *((path, "error") for path in ("/gone", "/renamed", "/loop", "/cut", "/paper")),
    ],
)
def test_a_url(site, path, verdict):
    stated_in(site + path)
    assert check_published(None).verdict == verdict


def test_a_server_that_is_down_is_an_error():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        stated_in(f"http://127.0.0.1:{deaf.getsockname()[1]}/")
        assert check_published(None).verdict == "error"


def test_editing_a_claim_and_its_page_together_needs_a_correction(world):
    def publish(figure, /, **more):
        claim = {"id": "read", "text": f"It takes {figure}.", "stated_in": ["README.md"]} | more
        world.write({"knowledge/claims.json": json.dumps([claim]), "README.md": claim["text"]})

    def bases(*options):
        findings = world("check", "published", "--json", *options, code=None).json["findings"]
        return [finding["basis"] for finding in findings]

    publish("4 ms")
    first = world.commit()
    publish("3 ms")
    assert bases() == ["silent-change"]
    world.commit()
    assert bases() == ["silent-change"]
    publish("3 ms", figure="3 ms")
    latest = world.commit()
    assert bases() == bases("--since", first) == ["silent-change"]
    assert bases("--since", latest) == []
    correction = {"date": "2026-03-31", "old_text": "It takes 4 ms.", "conclusion_stands": True}
    publish("3 ms", corrections=[correction])
    assert bases("--since", first) == []
