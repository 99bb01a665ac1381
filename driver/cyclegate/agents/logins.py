"""Gives an agent a copy of the owner's login files, in a home folder that lasts for one run.

Providers invalidate a refresh token once it is used. If a run refreshed its copy, the owner would
be logged out, and copying the result back would let an agent choose the owner's account. So the
copy has its refresh token removed, and works only until the access token expires.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cyclegate.config import limits
from cyclegate.errors import BadInput, SetupError
from cyclegate.files import read_text, remove
from cyclegate.sandbox.toolchains import host_home

# Patterns rather than a parser, as a login may be JSON, TOML, YAML or a list of variables.
# A date, as in `last_refresh`, isn't a token.
_VALUE = r"""["']?\s*[:=]\s*["']?(?!\d{4}-\d\d-)(?P<value>[^\s"',{}\[\]]{6,})"""
_REFRESH = re.compile(rf"refresh([_-]?token)?{_VALUE}", re.IGNORECASE)
_NAMED = re.compile(rf"(token|key|secret|password|access|refresh){_VALUE}", re.IGNORECASE)
_WORD = re.compile(r"[\w.~+/-]{20,}")


class Login(NamedTuple):
    files: dict[str, str]
    """The content of each file, by its path relative to the home folder."""
    secrets: tuple[str, ...]


def read_login(paths: Sequence[str]) -> Login:
    """Read the login files, remove their refresh tokens, and collect the secrets to redact."""
    files: dict[str, str] = {}
    secrets: list[str] = []
    for path in paths:
        place = path.removeprefix("~/")
        text = _read(Path(host_home(), place), path)
        files[place] = _REFRESH.sub(lambda match: match[0].removesuffix(match["value"]), text)
        secrets += _tokens(text)
    return Login(files, tuple(dict.fromkeys(secrets)))


def _read(file: Path, name: str) -> str:
    if not file.is_file():
        raise SetupError(
            f"Can't give the agent the login {name}: there is no such file. "
            "Log in with the agent's own program, or correct `login` in the policy."
        )
    try:
        return read_text(file, limits.CONFIG_BYTES)
    except BadInput as error:
        raise SetupError(f"Can't give the agent the login {name}. {error.message}") from None


def _tokens(text: str) -> list[str]:
    """Find values that are labelled as tokens, look like tokens, or make up the whole file."""
    named = [match["value"] for match in _NAMED.finditer(text)]
    token_like = [word for word in _WORD.findall(text) if re.search(r"\d", word)]
    return [*named, *token_like, *re.findall(r"\A\s*([^\s{]{6,})\s*\Z", text)]


@contextmanager
def private_home(folder: Path, login: Login) -> Iterator[Path]:
    """Create a temporary home folder with the login, replacing any that a killed driver left."""
    remove(folder)
    folder.mkdir(mode=0o700, parents=True)
    try:
        for place, text in login.files.items():
            copy = folder / place
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.touch(mode=0o600)
            copy.write_text(text, encoding="utf-8")
        yield folder
    finally:
        remove(folder)
