"""Which hosts a job's ``network`` list admits."""

from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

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
