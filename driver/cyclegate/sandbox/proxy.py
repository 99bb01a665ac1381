"""An HTTP proxy that lets one job reach only the hosts in its ``network`` list.

It runs on threads of the driver. It reads the head of each connection's first request, and from
then on only copies bytes, so it never looks inside TLS.
"""

import re
import socket
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple, NoReturn, Self
from urllib.parse import urlsplit

import h11
from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.sandbox.job import Job, Outcome
from cyclegate.sandbox.upstream import Upstream
from cyclegate.text import one_line

_LOOPBACK = ("localhost", "127.0.0.1", "::1")

_NAME_LENGTH = 255
_POLL_SECONDS = 0.2
_NOT_FORWARDED = (
    b"connection",
    b"keep-alive",
    b"host",
    b"proxy-connection",
    b"proxy-authorization",
)
# The sandbox has no DNS, so these errors of Node.js and Java mean that the proxy wasn't used.
_DNS_ERROR = re.compile(rb"getaddrinfo (EAI_AGAIN|ENOTFOUND)|UnknownHostException")
_SET_A_PROXY = " If your network needs a proxy, set HTTPS_PROXY where cyclegate runs."
_PROXY_IGNORED = (
    "A program seems to have ignored HTTPS_PROXY, which is the only way out of the sandbox. "
    "Node.js's fetch follows it from version 22.21 or 24, through NODE_USE_ENV_PROXY; give any "
    "other program its own proxy setting."
)


class Host(NamedTuple):
    name: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "Host":
        """Parse ``name``, ``name:port``, or an IPv6 address (in brackets if it has a port)."""
        name, colon, port = text.strip().rpartition(":")
        has_port = port.isascii() and port.isdigit() and (":" not in name or name.endswith("]"))
        if not (colon and has_port and len(port) <= 5 and int(port) < 65536):
            name, port = text.strip(), ""
        name = name.strip("[]").removesuffix(".").lower()
        with suppress(UnicodeError):
            name = name.encode("idna").decode()
        return cls(name, int(port) if port else None)

    @property
    def address(self) -> tuple[str, int]:
        return self.name, self.port or 0

    def __str__(self) -> str:
        """The host as a policy would list it."""
        name = f"[{self.name}]" if ":" in self.name else self.name
        return name if self.port in (None, 80, 443) else f"{name}:{self.port}"


class Hosts:
    """A job's ``network`` list."""

    def __init__(self, listed: Iterable[str]) -> None:
        self._listed = [Host.parse(text) for text in listed]
        self.loopback_ports = sorted(
            {host.port for host in self._listed if host.name in _LOOPBACK and host.port}
        )

    def has_name(self, host: Host) -> bool:
        """Whether the host is listed by name, which allows it at any address."""
        spellings = _LOOPBACK if host.name in _LOOPBACK else (host.name,)
        return any(each.name in spellings for each in self._for_port(host))

    def has_wildcard_for(self, host: Host) -> bool:
        """Whether a wildcard covers the host, which allows it only at a remote address."""
        return any(
            each.name == "*" or (each.name.startswith("*.") and host.name.endswith(each.name[1:]))
            for each in self._for_port(host)
        )

    def _for_port(self, host: Host) -> list[Host]:
        return [each for each in self._listed if each.port in (None, host.port)]


def is_remote(text: str) -> bool:
    """Whether an address is neither this machine's nor link-local, as cloud metadata is."""
    address: IPv4Address | IPv6Address = ip_address(text)
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return not (
        address.is_loopback
        or address.is_link_local
        or address.is_unspecified
        or address.is_multicast
    )


def proxy_variables(port: int, env: Mapping[str, str]) -> dict[str, str]:
    """The variables that point a job at the proxy. The job's own servers bypass it."""
    url = f"http://127.0.0.1:{port}"
    names = {"http_proxy": url, "https_proxy": url, "no_proxy": "localhost,127.0.0.1,::1"}
    java = [f"-D{s}.proxyHost=127.0.0.1 -D{s}.proxyPort={port}" for s in ("http", "https")]
    return {
        **names,
        **{name.upper(): value for name, value in names.items()},
        # Node.js's fetch and Java ignore the usual variables.
        "NODE_USE_ENV_PROXY": "1",
        "JAVA_TOOL_OPTIONS": " ".join([env.get("JAVA_TOOL_OPTIONS", ""), *java]).strip(),
    }


class _HostRefused(Exception):
    """The job may not reach this host."""


class Proxy:
    """Serves one job. Leaving the ``with`` block closes every connection."""

    def __init__(self, listed: Iterable[str]) -> None:
        self.hosts = Hosts(listed)
        self._refused: set[str] = set()
        self._last_failure = ""
        self._open: set[socket.socket] = set()
        self._closed = False
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(limits.PROXY_CONNECTIONS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            for each in self._open:
                _shut_down(each)

    def annotate(self, outcome: Outcome, job: Job) -> Outcome:
        """Add the hosts that were refused and, if the job failed, why others weren't reached."""
        notes = []
        if outcome.exit:
            is_ignored = _DNS_ERROR.search(job.output.read_bytes())
            notes = [note for note in (self._last_failure, is_ignored and _PROXY_IGNORED) if note]
        with self._lock:
            refused = tuple(sorted(self._refused))
        return replace(outcome, refused_hosts=refused, network_notes=tuple(notes))

    def serve(self, listener: socket.socket) -> None:
        """Answer proxy requests on this socket until the proxy is closed."""
        _spawn(self._use_socket, listener, lambda _: self._accept(listener, self._handle_request))

    def forward(self, listener: socket.socket) -> None:
        """Forward this socket's connections to the same port of the host's loopback."""
        host = Host("localhost", listener.getsockname()[1])

        def relay(client: socket.socket) -> None:
            self._use_socket(self._connect(host), lambda server: _splice(client, server))

        _spawn(self._use_socket, listener, lambda _: self._accept(listener, relay))

    def _use_socket(self, connection: socket.socket, use: Callable[[socket.socket], None]) -> None:
        """Call ``use`` on a socket, which is registered so that closing the proxy interrupts it."""
        with connection, suppress(OSError):
            with self._lock:
                if self._closed:
                    return
                self._open.add(connection)
            try:
                use(connection)
            finally:
                with self._lock:
                    self._open.discard(connection)

    def _accept(self, listener: socket.socket, answer: Callable[[socket.socket], None]) -> None:
        def handle(client: socket.socket) -> None:
            try:
                self._use_socket(client, answer)
            finally:
                self._slots.release()

        listener.settimeout(_POLL_SECONDS)
        while not self._closed:
            with suppress(TimeoutError, ConnectionAbortedError):
                client = listener.accept()[0]
                self._slots.acquire()
                _spawn(handle, client)

    def _handle_request(self, client: socket.socket) -> None:
        host = upstream = None
        try:
            request, early = _read_request(client)
            host, head = _route(request)
            is_local = host.name in _LOOPBACK
            upstream = None if is_local else Upstream.for_host(*host.address, is_tunnel=not head)
            length = _body_length(request) if upstream and head else None
            server = (
                self._connect_through(upstream, host, head) if upstream else self._connect(host)
            )
        except (ValueError, h11.RemoteProtocolError):
            return _reply(client, HTTPStatus.BAD_REQUEST, "This isn't a request for a proxy.")
        except _HostRefused:
            why = f"{host} isn't listed under `network` in the policy."
            return _reply(client, HTTPStatus.FORBIDDEN, why)
        except OSError as error:
            if host:
                advice = "" if upstream or host.name in _LOOPBACK else _SET_A_PROXY
                self._last_failure = f"No connection to {_printable(host)}: {error}.{advice}"
            return _reply(client, HTTPStatus.BAD_GATEWAY, self._last_failure)

        def relay(server: socket.socket) -> None:
            if length is not None:
                _send_body(client, server, early, length)
                _copy(server, client)
                return
            if not head:
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            server.sendall(head + early)
            _splice(client, server)

        return self._use_socket(server, relay)

    def _connect(self, host: Host) -> socket.socket:
        """Connect to an allowed host, or record it and raise ``_HostRefused``.

        A name is resolved only once it is allowed, and the address that was checked is the one
        used.
        """
        named = self.hosts.has_name(host)
        addresses = []
        if named or self.hosts.has_wildcard_for(host):
            addresses = [address for address in _look_up(host) if named or is_remote(address)]
        if not addresses:
            self._refuse(host)
        for address in addresses[:-1]:
            with suppress(OSError):
                return _dial(address, host)
        return _dial(addresses[-1], host)

    def _connect_through(self, upstream: Upstream, host: Host, head: bytes) -> socket.socket:
        """Like ``_connect``, but through the network's own proxy, which resolves the name."""
        if not self.hosts.has_name(host):
            if not self.hosts.has_wildcard_for(host) or host.name.endswith(".localhost"):
                self._refuse(host)
            with suppress(socket.gaierror):  # Only the proxy may be able to resolve it.
                if not all(map(is_remote, _look_up(host))):
                    self._refuse(host)
        return upstream.send(*host.address, head) if head else upstream.tunnel(*host.address)

    def _refuse(self, host: Host) -> NoReturn:
        with self._lock:
            if len(self._refused) < limits.REFUSED_HOSTS:
                self._refused.add(_printable(host))
        raise _HostRefused


def _printable(host: Host) -> str:
    return one_line(str(host))[:_NAME_LENGTH]


def _look_up(host: Host) -> list[str]:
    if host.name == "localhost":
        return ["127.0.0.1", "::1"]
    found = socket.getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


def _dial(address: str, host: Host) -> socket.socket:
    server = socket.create_connection((address, host.port or 0), limits.URL_TIMEOUT_SECONDS)
    server.settimeout(None)
    return server


def _read_request(client: socket.socket) -> tuple[h11.Request, bytes]:
    """Read a request's head. Return it, and any bytes that arrived after it."""
    received = b""
    while chunk := client.recv(limits.PROXY_HEAD_BYTES):
        received += chunk
        # h11 insists on a Host header, which simple clients omit. Its value is never used here.
        has_host = b"\nhost:" in received.lower().partition(b"\r\n\r\n")[0]
        parser = h11.Connection(h11.SERVER, max_incomplete_event_size=limits.PROXY_HEAD_BYTES)
        parser.receive_data(received if has_host else received.replace(b"\n", b"\nHost: -\r\n", 1))
        if isinstance(event := parser.next_event(), h11.Request):
            return event, parser.trailing_data[0]
    raise ValueError("the client sent no request")


def _route(request: h11.Request) -> tuple[Host, bytes]:
    """Return the host that a request is for, and the head to send there (none for a tunnel)."""
    is_tunnel = request.method == b"CONNECT"
    url = urlsplit(("//" if is_tunnel else "") + request.target.decode())
    if not url.hostname or not (url.port if is_tunnel else url.scheme == "http"):
        raise ValueError("the target isn't one that a proxy serves")
    host = Host(Host.parse(url.hostname).name, url.port or 80)
    if is_tunnel:
        return host, b""
    # h11 writes only HTTP/1.1. The response is relayed as it is, so the client's version must stay.
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    headers = request.headers.raw_items()
    lines = [
        b"%s %s HTTP/%s" % (request.method, path.encode(), request.http_version),
        b"Host: " + url.netloc.rpartition("@")[2].encode(),
        *(name + b": " + value for name, value in headers if name.lower() not in _NOT_FORWARDED),
        # Allow one request per connection, since the next could be for another host.
        b"Connection: close",
    ]
    return host, b"\r\n".join([*lines, b"", b""])


def _body_length(request: h11.Request) -> int:
    """The length of a request's body, so that no second request follows it to another proxy."""
    headers = dict(request.headers)
    # A proxy may answer TRACE with the request's headers, which by then include its password.
    if b"transfer-encoding" in headers or request.method.upper() == b"TRACE":
        raise ValueError("the request can't be passed on safely")
    return int(headers.get(b"content-length", 0))


def _send_body(client: socket.socket, server: socket.socket, chunk: bytes, length: int) -> None:
    while length > 0 and (chunk := chunk or client.recv(limits.PROXY_HEAD_BYTES)):
        server.sendall(chunk[:length])
        length, chunk = length - len(chunk), b""


def _reply(client: socket.socket, status: HTTPStatus, text: str) -> None:
    body = f"cyclegate: {one_line(text)}\n".encode()
    headers = {
        "Content-Type": "text/plain",
        "Content-Length": str(len(body)),
        "Connection": "close",
    }
    head = h11.Response(status_code=status, reason=status.phrase, headers=list(headers.items()))
    writer = h11.Connection(h11.SERVER)
    client.sendall(writer.send(head) + writer.send(h11.Data(body)))


def _splice(client: socket.socket, server: socket.socket) -> None:
    """Copy bytes in both directions until both have ended."""
    upload = _spawn(_copy, client, server)
    _copy(server, client)
    upload.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    try:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(limits.PROXY_HEAD_BYTES):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        _shut_down(source)
        _shut_down(sink)


def _shut_down(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _spawn(target: Callable[..., None], *args: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread
