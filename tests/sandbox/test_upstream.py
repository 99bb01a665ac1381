"""A network's own proxy and a private CA, both played by servers on the loopback."""

import base64
import http.server
import os
import socket
import ssl
import subprocess
import threading

import pytest

from cyclegate.sandbox.proxy import Proxy
from tests.programs import need
from tests.sandbox.levels import under
from tests.sandbox.world import PYTHON, write

HOST = "model.example.test"
LOGIN = "Basic " + base64.b64encode(b"me:p@ss").decode()


class Handler(http.server.BaseHTTPRequestHandler):
    """Plays the proxy, and also the host behind it. It never closes a connection first."""

    timeout = 0.3

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"served"
        self.server.asked.append(self.path)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        self.close_connection = False

    do_POST = do_GET

    def do_CONNECT(self):
        self.server.asked.append(self.path)
        if self.headers["Proxy-Authorization"] != LOGIN:
            return self.send_error(407)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.connection.settimeout(None)
        with self.server.tls.wrap_socket(self.connection.dup(), server_side=True) as inner:
            inner.recv(65536)
            return inner.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nsecure")

    def log_message(self, *_):
        pass


@pytest.fixture
def upstream(monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.asked, made.url = [], f"http://me:p%40ss@127.0.0.1:{made.server_port}"
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HTTPS_PROXY", made.url)
        monkeypatch.setenv("http_proxy", made.url)
        threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
        yield made
        made.shutdown()


def ask(listed, request):
    listener = socket.create_server(("127.0.0.1", 0))
    with Proxy(listed) as proxy, socket.create_connection(listener.getsockname()) as client:
        proxy.serve(listener)
        client.sendall(request.encode())
        return client.makefile("rb").read().decode()


@under("bubblewrap")
def test_a_listed_host_is_reached_and_its_private_ca_trusted(world, upstream, monkeypatch):
    ca, key = world.root / "ca.pem", world.root / "key.pem"
    make = f"req -x509 -nodes -newkey ed25519 -subj /CN={HOST} -addext subjectAltName=DNS:{HOST}"
    subprocess.run([need("openssl"), *make.split(), "-out", ca, "-keyout", key], check=True)
    upstream.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    upstream.tls.load_cert_chain(ca, key)
    monkeypatch.setenv("SSL_CERT_FILE", str(ca))
    code = f"import urllib.request as r; print(r.urlopen('https://{HOST}/').read().decode())"
    said = world.says(f'{PYTHON} -c "{code}"; env', network=(HOST,))
    assert (said.split()[0], upstream.asked) == ("secure", [f"{HOST}:443"])
    assert "p%40ss" not in said

    monkeypatch.setenv("HTTPS_PROXY", upstream.url.replace("p%40ss", "wrong"))
    (note,) = world.run([PYTHON, "-c", code], network=(HOST,)).network_notes
    assert "HTTPS_PROXY answered 407" in note


def test_only_the_checked_request_is_passed_on(upstream):
    first = f"POST http://{HOST}/a HTTP/1.1\r\nHost: x\r\nContent-Length: 4\r\n\r\nsent"
    second = "GET http://other.example.test/ HTTP/1.1\r\nHost: x\r\n\r\n"
    assert ask([HOST], first + second).endswith("\r\nsent")
    assert upstream.asked == [f"http://{HOST}/a"]


@pytest.mark.parametrize(
    ("listed", "line", "status"),
    [
        (HOST, "CONNECT other.example.test:443", 403),
        ("*", "CONNECT 127.0.0.2:443", 403),
        ("*", "GET http://a.localhost/", 403),
        (HOST, f"TRACE http://{HOST}/", 400),
    ],
)
def test_what_is_refused_never_reaches_the_other_proxy(upstream, listed, line, status):
    assert ask([listed], f"{line} HTTP/1.1\r\nHost: x\r\n\r\n").split()[1] == str(status)
    assert upstream.asked == []


@under("bubblewrap")
def test_java_uses_the_proxy_and_node_does_or_is_explained(world, upstream):
    get = f'new java.net.URI("http://{HOST}/").toURL().openStream().transferTo(System.out);'
    main = f"class G {{ public static void main(String[] a) throws Exception {{ {get} }} }}"
    write(world.files / "G.java", main)
    assert world.says([need("java"), "G.java"], network=(HOST,), timeout=90).endswith("served")
    outcome = world.run([need("node"), "-e", f"fetch('http://{HOST}/')"], network=(HOST,))
    assert len(upstream.asked) > 1 or "NODE_USE_ENV_PROXY" in outcome.network_notes[0]
