"""A filtering HTTP proxy for one job, on threads of the driver. It never looks inside TLS.

Which hosts a job's ``network`` list admits.
"""

import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from cyclegate.config import limits
from cyclegate.text import one_line

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Host(NamedTuple):
    name: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "Host":
        """``name``, ``name:port``, an IPv6 address, or one in brackets with or without a port."""
        name, colon, port = text.strip().rpartition(":")
        has_port = port.isascii() and port.isdigit() and (":" not in name or name.endswith("]"))
        if not (colon and has_port and len(port) <= 5 and int(port) < 65536):
            name, port = text.strip(), ""
        name = name.strip("[]").removesuffix(".").lower()
        with suppress(UnicodeError):
            name = name.encode("idna").decode()
        return cls(name, int(port) if port else None)

    def __str__(self) -> str:
        """As it would be listed in a policy."""
        name = f"[{self.name}]" if ":" in self.name else self.name
        return name if self.port in (None, 80, 443) else f"{name}:{self.port}"


class Hosts:
    def __init__(self, listed: Iterable[str]) -> None:
        self._listed = [Host.parse(text) for text in listed]
        self.loopback_ports = sorted(
            {host.port for host in self._listed if host.name in _LOOPBACK and host.port}
        )

    def names(self, host: Host) -> bool:
        """Whether it is listed outright, and so admitted wherever it turns out to be."""
        spellings = _LOOPBACK if host.name in _LOOPBACK else (host.name,)
        return any(each.name in spellings for each in self._for_port(host))

    def matches(self, host: Host) -> bool:
        """Whether a wildcard covers it. That admits it only at an address that ``is_remote``."""
        return any(
            each.name == "*" or (each.name.startswith("*.") and host.name.endswith(each.name[1:]))
            for each in self._for_port(host)
        )

    def _for_port(self, host: Host) -> list[Host]:
        return [each for each in self._listed if each.port in (None, host.port)]


def is_remote(text: str) -> bool:
    """Not this machine's loopback, nor the link-local range where clouds keep credentials."""
    address: IPv4Address | IPv6Address = ip_address(text)
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return not (
        address.is_loopback
        or address.is_link_local
        or address.is_unspecified
        or address.is_multicast
    )


_NAME_LENGTH = 255
_POLL_SECONDS = 0.2
_FOR_THE_PROXY = ("connection", "keep-alive", "host", "proxy-connection", "proxy-authorization")


def variables(port: int) -> dict[str, str]:
    """Loopback goes direct, so that the job's own servers work."""
    url = f"http://127.0.0.1:{port}"
    names = {"http_proxy": url, "https_proxy": url, "no_proxy": "localhost,127.0.0.1,::1"}
    return names | {name.upper(): value for name, value in names.items()}


class _Refusal(Exception):
    pass


class Proxy:
    def __init__(self, listed: Iterable[str]) -> None:
        self.hosts = Hosts(listed)
        self._refused: set[str] = set()
        self._open: set[socket.socket] = set()
        self._closed = False
        self._lock = threading.Lock()
        self._room = threading.Semaphore(limits.PROXY_CONNECTIONS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            for each in self._open:
                _shut(each)

    @property
    def refused(self) -> tuple[str, ...]:
        with self._lock:
            return tuple(sorted(self._refused))

    def serve(self, listener: socket.socket) -> None:
        """Answer proxy requests there, until the proxy is closed."""
        _spawn(self._hold, listener, lambda _: self._accept(listener, self._answer))

    def forward(self, listener: socket.socket) -> None:
        """Pass its connections on to the same port of the host's loopback."""
        host = Host("localhost", listener.getsockname()[1])

        def relay(client: socket.socket) -> None:
            self._hold(self._connect(host), lambda server: _splice(client, server))

        _spawn(self._hold, listener, lambda _: self._accept(listener, relay))

    def _hold(self, held: socket.socket, use: Callable[[socket.socket], None]) -> None:
        """Use a socket, so that closing the proxy interrupts the use."""
        with held, suppress(OSError):
            with self._lock:
                if self._closed:
                    return
                self._open.add(held)
            try:
                use(held)
            finally:
                with self._lock:
                    self._open.discard(held)

    def _accept(self, listener: socket.socket, answer: Callable[[socket.socket], None]) -> None:
        def attend(client: socket.socket) -> None:
            try:
                self._hold(client, answer)
            finally:
                self._room.release()

        listener.settimeout(_POLL_SECONDS)
        while not self._closed:
            with suppress(TimeoutError, ConnectionAbortedError):
                client = listener.accept()[0]
                self._room.acquire()
                _spawn(attend, client)

    def _answer(self, client: socket.socket) -> None:
        try:
            head, early = _read_head(client)
            host, request = _parse(head)
            server = self._connect(host)
        except ValueError:
            return _reply(client, "400 Bad Request", "This isn't a request for a proxy.")
        except _Refusal:
            why = f"{host} isn't listed under `network` in the policy."
            return _reply(client, "403 Forbidden", why)
        except OSError as error:
            return _reply(client, "502 Bad Gateway", f"No connection: {error}.")

        def relay(server: socket.socket) -> None:
            if not request:
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            server.sendall(request + early)
            _splice(client, server)

        return self._hold(server, relay)

    def _connect(self, host: Host) -> socket.socket:
        """A name is looked up only once admitted, and the address checked is the address used."""
        named = self.hosts.names(host)
        addresses = []
        if named or self.hosts.matches(host):
            addresses = [address for address in _look_up(host) if named or is_remote(address)]
        if not addresses:
            with self._lock:
                if len(self._refused) < limits.REFUSED_HOSTS:
                    self._refused.add(one_line(str(host))[:_NAME_LENGTH])
            raise _Refusal
        for address in addresses[:-1]:
            with suppress(OSError):
                return _dial(address, host)
        return _dial(addresses[-1], host)


def _look_up(host: Host) -> list[str]:
    if host.name == "localhost":
        return ["127.0.0.1", "::1"]
    found = socket.getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


def _dial(address: str, host: Host) -> socket.socket:
    server = socket.create_connection((address, host.port or 0), limits.URL_TIMEOUT_SECONDS)
    server.settimeout(None)
    return server


def _read_head(client: socket.socket) -> tuple[str, bytes]:
    data = b""
    while b"\r\n\r\n" not in data:
        chunk = client.recv(limits.PROXY_HEAD_BYTES)
        if not chunk or len(data) > limits.PROXY_HEAD_BYTES:
            raise ValueError
        data += chunk
    head, _, rest = data.partition(b"\r\n\r\n")
    return head.decode("latin-1"), rest


def _parse(head: str) -> tuple[Host, bytes]:
    """The host that is asked for, and what to send it: nothing, for a tunnel."""
    first, *headers = head.split("\r\n")
    method, target, version = first.split(" ")
    url = urlsplit(f"//{target}" if method == "CONNECT" else target)
    if not url.hostname or not (url.port if method == "CONNECT" else url.scheme == "http"):
        raise ValueError
    host = Host(Host.parse(url.hostname).name, url.port or 80)
    if method == "CONNECT":
        return host, b""
    lines = [
        f"{method} {url.path or '/'}{'?' if url.query else ''}{url.query} {version}",
        f"Host: {url.netloc.rpartition('@')[2]}",
        *(line for line in headers if line.partition(":")[0].strip().lower() not in _FOR_THE_PROXY),
        # One request a connection, since the next may be for another host.
        "Connection: close",
    ]
    return host, "\r\n".join([*lines, "", ""]).encode("latin-1")


def _reply(client: socket.socket, status: str, text: str) -> None:
    body = f"cyclegate: {one_line(text)}\n".encode()
    head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n"
    client.sendall(f"{head}Connection: close\r\n\r\n".encode() + body)


def _splice(client: socket.socket, server: socket.socket) -> None:
    upload = _spawn(_carry, client, server)
    _carry(server, client)
    upload.join()


def _carry(source: socket.socket, sink: socket.socket) -> None:
    try:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(limits.PROXY_HEAD_BYTES):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        _shut(source)
        _shut(sink)


def _shut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _spawn(target: Callable[..., None], *args: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread
