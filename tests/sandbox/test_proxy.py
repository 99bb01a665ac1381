import os
import socket

import pytest

from cyclegate.sandbox.proxy import Host, Hosts, Proxy, is_remote
from tests.programs import need
from tests.sandbox.levels import under
from tests.sandbox.world import PYTHON, script

PROXIED = ("bubblewrap", "landlock", "none", "srt")


def curl(address, *options):
    """Through the proxy, though the address is a loopback one."""
    return [need("curl"), "-fsS", "--noproxy", "", *options, f"http://{address}/a?b"]


@under("bubblewrap", "landlock", "srt")
def test_with_no_hosts_the_hosts_loopback_is_closed(world, server):
    host = server()
    assert world.run(curl(host.address, "--noproxy", "*")).exit == 7
    assert host.asked == []


@under(*PROXIED)
@pytest.mark.parametrize("options", [(), ("--proxytunnel",)])
def test_only_listed_hosts_are_reached(world, server, options):
    listed, other = server(), server()
    network = (listed.address,)
    assert world.says(curl(listed.address, *options, "-d", "sent"), network=network) == "sent"
    outcome = world.run(curl(other.address, *options), network=network)
    assert outcome.exit != 0
    assert outcome.refused_hosts == (other.address,)
    assert (listed.asked, other.asked) == (["/a?b"], [])


@under("srt")
def test_a_command_waits_for_the_relay_that_srt_starts_beside_it(world, server, monkeypatch):
    slow = f'case "$1" in TCP-LISTEN*) sleep 0.7;; esac; exec {need("socat")} "$@"'
    folder = script(world.root / "slow/socat", slow).parent
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    listed = server()
    assert world.says(curl(listed.address), network=(listed.address,)) == "served"


@under("bubblewrap", "landlock")
def test_a_listed_loopback_port_works_without_the_proxy(world, server):
    listed, other = server(), server()
    network = (f"localhost:{listed.server_port}",)
    assert world.says(curl(listed.address, "--noproxy", "*"), network=network) == "served"
    assert world.run(curl(other.address, "--noproxy", "*"), network=network).exit == 7


@under("bubblewrap")
def test_a_wildcard_does_not_open_the_hosts_loopback(world, server):
    host = server()
    for address in (host.address, f"localhost:{host.server_port}"):
        assert world.run(curl(address), network=("*",)).refused_hosts == (address,)
    assert host.asked == []


@under("bubblewrap", "none", "srt")
@pytest.mark.parametrize("network", [(), ("example.invalid",)])
def test_the_jobs_own_server_works(world, network):
    code = (
        "import http.server as h, threading, urllib.request as r\n"
        "s = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)\n"
        "threading.Thread(target=s.handle_request).start()\n"
        "print(r.urlopen(f'http://localhost:{s.server_port}/').status)"
    )
    assert "200" in world.says([PYTHON, "-c", code], network=network).splitlines()


@pytest.mark.parametrize(
    "request_",
    [b"\r\n\r\n", b"GET / HTTP/1.1\r\n\r\n", b"CONNECT a:b HTTP/1.1\r\n\r\n", b"\xff \0 [\r\n\r\n"],
)
def test_a_malformed_request_is_answered(request_):
    listener = socket.create_server(("127.0.0.1", 0))
    with Proxy([]) as proxy, socket.create_connection(listener.getsockname()) as client:
        proxy.serve(listener)
        client.sendall(request_)
        assert client.recv(100).startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize(
    ("listed", "asked", "admitted"),
    [
        ("api.example.com", "API.example.com.:443", True),
        ("example.com", "api.example.com:443", False),
        ("example.com:443", "example.com:22", False),
        ("*.example.com", "a.b.example.com:443", True),
        ("*.example.com", "example.com:443", False),
        ("*.example.com", "badexample.com:443", False),
        ("*:443", "example.com:80", False),
        ("bücher.example", "xn--bcher-kva.example:443", True),
        ("[::1]:8080", "localhost:8080", True),
        ("2001:db8::1", "[2001:db8::1]:443", True),
    ],
)
def test_hosts_are_matched_whole(listed, asked, admitted):
    hosts, host = Hosts([listed]), Host.parse(asked)
    assert (hosts.has_name(host) or hosts.has_wildcard_for(host)) == admitted


def test_local_addresses_are_not_remote():
    local = ["127.8.0.1", "::1", "0.0.0.0", "::", "169.254.1.1", "fe80::1", "::ffff:127.0.0.1"]
    assert not any(map(is_remote, local))
    assert all(map(is_remote, ["192.0.2.1", "2001:db8::1"]))
