"""The workers' credentials, and the signatures that are made with the shared key.

The credentials are the broker's address and the key. No error message ever quotes either. A
signature covers the mailbox's address too, so a message can't be moved to another mailbox.
"""

import hashlib
import hmac
import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from cyclegate.errors import BadInput, SetupError
from cyclegate.files import read_text
from cyclegate.sandbox.environment import BROKER, WORKER_KEY, is_secret

_SIGNATURE_LENGTH = 2 * hashlib.sha256().digest_size
_MIN_KEY_LENGTH = 32
_MAX_FILE_BYTES = 4096
_FILES = {BROKER: "broker", WORKER_KEY: "worker-key"}


@dataclass(frozen=True)
class Credentials:
    address: str = field(repr=False)
    key: str = field(repr=False)

    @property
    def secrets(self) -> tuple[str, ...]:
        """The values to mask in a command's output."""
        password = urlsplit(self.address).password or ""
        # Masking a password such as `test` would garble every report.
        spellings = (password, unquote(password))
        return (self.address, self.key, *(s for s in spellings if is_secret("", s, is_path=False)))

    @property
    def url(self) -> str:
        """The address, with TLS certificate checks turned on: Celery's default is to skip them."""
        parts = urlsplit(self.address)
        if parts.scheme != "rediss" or "ssl_cert_reqs" in parse_qs(parts.query):
            return self.address
        return f"{self.address}{'&' if parts.query else '?'}ssl_cert_reqs=required"


def read_credentials() -> Credentials:
    """Read both values from the environment, or else from the user's configuration folder."""
    address, key = (
        _read_setting(BROKER, "The broker's address"),
        _read_setting(WORKER_KEY, "The workers' key"),
    )
    if not _is_redis_url(address):
        raise SetupError(
            f"The broker's address can't be read. Write it as redis://:PASSWORD@HOST:PORT/0, or "
            f"with rediss:// for TLS, in {_where_to_set(BROKER)}."
        )
    if len(key) < _MIN_KEY_LENGTH:
        raise SetupError(
            f"The workers' key is under {_MIN_KEY_LENGTH} characters, so it could be guessed. "
            f"Put the output of `openssl rand -hex 32` in {_where_to_set(WORKER_KEY)}."
        )
    return Credentials(address, key)


def sign(key: bytes, address: str, body: bytes) -> bytes:
    """Return the body with its signature in front."""
    return signature(key, address, body) + body


def verify(key: bytes, address: str, signed: bytes) -> bytes | None:
    """Return the body, or None if it was forged, altered, or signed for another address."""
    given, body = signed[:_SIGNATURE_LENGTH], signed[_SIGNATURE_LENGTH:]
    return body if hmac.compare_digest(given, signature(key, address, body)) else None


def signature(key: bytes, address: str, body: bytes = b"") -> bytes:
    """Return the HMAC of an address and a body, in hexadecimal."""
    signed = b"%d:%s%s" % (len(address.encode()), address.encode(), body)
    return hmac.new(key, signed, hashlib.sha256).hexdigest().encode()


def _read_setting(name: str, what: str) -> str:
    value, path = os.environ.get(name, "").strip(), _setting_file(name)
    try:
        if not value and path.exists():
            value = read_text(path, _MAX_FILE_BYTES).strip()
    except BadInput as error:
        raise SetupError(error.message) from None
    if not value:
        raise SetupError(f"{what} isn't set, and workers need it. Put it in {_where_to_set(name)}.")
    if not (value.isascii() and value.isprintable()):
        raise SetupError(f"{what} must be one line of ASCII. Correct it in {_where_to_set(name)}.")
    return value


def _is_redis_url(address: str) -> bool:
    try:
        parts = urlsplit(address)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    database = parts.path.removeprefix("/") or "0"
    return parts.scheme in ("redis", "rediss") and has_host and database.isdigit()


def _setting_file(name: str) -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(folder, "cyclegate", _FILES[name])


def _where_to_set(name: str) -> str:
    return f"${name} or {_setting_file(name)}"
