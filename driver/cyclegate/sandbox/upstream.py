"""Connections through the proxy that the driver's own network requires, if it has one.

A command never talks to that proxy itself. If it could, it could ask for any host, or learn the
password. So the driver sends the one request that it has checked, and nothing after it.
"""

import base64
import re
import socket
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import h11

from cyclegate.config import limits


class Upstream(NamedTuple):
    """The network's own proxy, and the variable that names it."""

    variable: str
    url: str

    @classmethod
    def for_host(cls, name: str, port: int, *, is_tunnel: bool) -> "Upstream | None":
        """The proxy that ``HTTPS_PROXY``, ``HTTP_PROXY`` or ``ALL_PROXY`` names for a host."""
        proxies = getproxies_environment()
        schemes = [each for each in ("https" if is_tunnel else "http", "all") if each in proxies]
        if not schemes or proxy_bypass_environment(f"{name}:{port}", proxies):
            return None
        return cls(f"{schemes[0].upper()}_PROXY", proxies[schemes[0]])

    def tunnel(self, name: str, port: int) -> socket.socket:
        """Open a tunnel to a host. Raises OSError unless the proxy agrees to it."""
        target = _authority(name, port)
        server, headers = self._connect()
        parser = h11.Connection(h11.CLIENT)
        try:
            request = h11.Request(
                method="CONNECT", target=target, headers=[("Host", target), *headers]
            )
            server.sendall(parser.send(request) + parser.send(h11.EndOfMessage()))
            # Read one byte at a time, since whatever follows the answer belongs to the tunnel.
            while (answer := parser.next_event()) is h11.NEED_DATA:
                parser.receive_data(server.recv(1))
        except (OSError, h11.ProtocolError):
            answer = h11.ConnectionClosed()
        if isinstance(answer, h11.Response) and answer.status_code == 200:
            server.settimeout(None)
            return server
        server.close()
        status = answer.status_code if isinstance(answer, h11.Response) else "nothing readable"
        raise OSError(f"the proxy in {self.variable} answered {status}")

    def send(self, name: str, port: int, head: bytes) -> socket.socket:
        """Send the head of a plain HTTP request, given as the host itself would receive it."""
        method, _, rest = head.partition(b" ")
        url = f"http://{_authority(name, port)}".removesuffix(":80").encode()
        server, headers = self._connect()
        lines = "".join(f"{key}: {value}\r\n" for key, value in headers).encode()
        server.settimeout(None)
        server.sendall(b"%s %s%s%s\r\n" % (method, url, rest.removesuffix(b"\r\n"), lines))
        return server

    def _connect(self) -> tuple[socket.socket, list[tuple[str, str]]]:
        """Return a connection to the proxy, and the headers that authenticate to it."""
        try:
            url = urlsplit(self.url if "://" in self.url else f"http://{self.url}")
            if url.scheme != "http" or not url.hostname:
                raise ValueError
            server = socket.create_connection(
                (url.hostname, url.port or 80), limits.URL_TIMEOUT_SECONDS
            )
        except ValueError:
            raise OSError(f"{self.variable} isn't an address such as http://proxy:3128") from None
        except OSError as error:
            raise OSError(f"the proxy in {self.variable} can't be reached ({error})") from None
        login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
        return server, [("Proxy-Authorization", f"Basic {login}")] if url.username else []


def _authority(name: str, port: int) -> str:
    # The other proxy might read an odd name as a different host from the one that was allowed.
    if not re.fullmatch(r"[\w.-]+|[0-9a-f:]+", name, re.ASCII):
        raise ValueError("the host's name is malformed")
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
