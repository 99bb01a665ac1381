"""The broker's address and the shared key. No message ever quotes either."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from cyclegate.core.errors import BadInput, SetupError
from cyclegate.core.secrets import BROKER, WORKER_KEY, is_secret
from cyclegate.effects.files import read_text

KEY_LENGTH = 32
_FILE_BYTES = 4096
_FILES = {BROKER: "broker", WORKER_KEY: "worker-key"}


@dataclass(frozen=True)
class Credentials:
    address: str = field(repr=False)
    key: str = field(repr=False)

    @property
    def secrets(self) -> tuple[str, ...]:
        password = urlsplit(self.address).password or ""
        # Masking a password such as `test` would spoil every report.
        spellings = (
            each for each in (password, unquote(password)) if is_secret("", each, is_path=False)
        )
        return (self.address, self.key, *spellings)

    @property
    def url(self) -> str:
        """Unless it is told to, Celery doesn't check a TLS certificate."""
        parts = urlsplit(self.address)
        if parts.scheme != "rediss" or "ssl_cert_reqs" in parse_qs(parts.query):
            return self.address
        return f"{self.address}{'&' if parts.query else '?'}ssl_cert_reqs=required"


def read_credentials() -> Credentials:
    address, key = _read(BROKER, "The broker's address"), _read(WORKER_KEY, "The workers' key")
    if not _is_redis(address):
        raise SetupError(
            f"The broker's address can't be read. Write it as redis://:PASSWORD@HOST:PORT/0, or "
            f"with rediss:// for TLS, in {_places(BROKER)}."
        )
    if len(key) < KEY_LENGTH:
        raise SetupError(
            f"The workers' key is under {KEY_LENGTH} characters, so it could be guessed. "
            f"Put the output of `openssl rand -hex 32` in {_places(WORKER_KEY)}."
        )
    return Credentials(address, key)


def _read(name: str, what: str) -> str:
    value, path = os.environ.get(name, "").strip(), _file(name)
    try:
        value = value or (read_text(path, _FILE_BYTES).strip() if path.exists() else "")
    except BadInput as error:
        raise SetupError(error.message) from None
    if not value:
        raise SetupError(f"{what} isn't set, and workers need it. Put it in {_places(name)}.")
    if not (value.isascii() and value.isprintable()):
        raise SetupError(f"{what} must be one line of ASCII. Mend it in {_places(name)}.")
    return value


def _is_redis(address: str) -> bool:
    try:
        parts = urlsplit(address)
        is_placed = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    database = parts.path.removeprefix("/") or "0"
    return parts.scheme in ("redis", "rediss") and is_placed and database.isdigit()


def _file(name: str) -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(folder, "cyclegate", _FILES[name])


def _places(name: str) -> str:
    return f"${name} or {_file(name)}"
