import http.server
import threading

import pytest

from tests.sandbox.levels import LEVELS, need_level
from tests.sandbox.world import World


@pytest.fixture
def at(tmp_path):
    """Makes a world under the level that it is given."""

    def make(level):
        need_level(level)
        return World(tmp_path, level)

    return make


@pytest.fixture(params=LEVELS)
def world(request, at):
    return at(request.param)


@pytest.fixture
def server():
    """Starts servers on the host's loopback. Each keeps the paths that it was asked for."""
    started = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"served"
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    def start():
        made = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        made.asked, made.address = [], f"127.0.0.1:{made.server_port}"
        threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
        started.append(made)
        return made

    yield start
    for made in started:
        made.shutdown()
        made.server_close()
