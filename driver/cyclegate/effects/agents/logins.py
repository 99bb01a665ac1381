"""Lending a login: a copy of its files, in a home folder that lasts for one run.

Providers retire a refresh token when it is used. A run that refreshed its copy would log the owner
out, and to write the copy back would let an agent choose the owner's account. So the copy has no
refresh token, and lasts as long as the access token does.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cyclegate.core import limits
from cyclegate.core.errors import BadInput, SetupError
from cyclegate.effects.files import read_text
from cyclegate.effects.sandbox.toolchains import host_home
from cyclegate.effects.workspace.disk import remove

_REFRESH = re.compile(r"refresh([_-]?token)?", re.IGNORECASE)
_TELLING_KEY = re.compile(r"(token|key|secret|password|access|refresh)$", re.IGNORECASE)
_TOKEN = re.compile(r"(?=[\w.~+/-]*\d)[\w.~+/-]{20,}")
_SHORTEST_SECRET = 6


class Login(NamedTuple):
    files: dict[str, str]
    """By their place in a home folder."""
    secrets: tuple[str, ...]


def read_login(paths: Sequence[str]) -> Login:
    files: dict[str, str] = {}
    secrets: list[str] = []
    for path in paths:
        place = path.removeprefix("~/")
        text = _read(Path(host_home(), place), path)
        files[place] = _lendable(text, secrets)
    return Login(files, tuple(dict.fromkeys(secrets)))


def _read(file: Path, name: str) -> str:
    if not file.is_file():
        raise SetupError(
            f"The login {name} can't be lent: there is no such file. "
            "Log in with the agent's own program, or correct `login` in the policy."
        )
    try:
        return read_text(file, limits.CONFIG_BYTES)
    except BadInput as error:
        raise SetupError(f"The login {name} can't be lent. {error.message}") from None


def _lendable(text: str, secrets: list[str]) -> str:
    """The text less its refresh tokens. Adds every token in it to ``secrets``."""

    def without_refresh(pairs: list[tuple[str, object]]) -> dict[str, object]:
        texts = {key: value for key, value in pairs if isinstance(value, str)}
        for key, value in texts.items():
            is_named = _TELLING_KEY.search(key) and len(value) >= _SHORTEST_SECRET
            secrets.extend([value] if is_named else _TOKEN.findall(value))
        return dict(pairs) | {key: "" for key in texts if _REFRESH.fullmatch(key)}

    try:
        document = json.loads(text, object_pairs_hook=without_refresh)
    except (ValueError, RecursionError):
        document = None
    if isinstance(document, dict):
        return json.dumps(document)
    for line in filter(None, map(str.strip, text.splitlines())):
        key, value = ["", *re.split(r"\s*[=:]\s*", line, maxsplit=1)][-2:]
        is_named = (_TELLING_KEY.search(key) or line == text.strip()) and " " not in value
        named = [value.strip("\"'")] if is_named and len(value) >= _SHORTEST_SECRET else []
        secrets.extend([*named, *_TOKEN.findall(value)])
    return text


@contextmanager
def private_home(folder: Path, login: Login) -> Iterator[Path]:
    """Takes the place of any that a killed driver left there."""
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
