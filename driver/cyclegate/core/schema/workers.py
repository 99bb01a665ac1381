"""The policy's ``[workers]``. The broker's address and the key are never in it."""

import re
from typing import Annotated

from pydantic import AfterValidator

from cyclegate.core.schema.fields import Duration, Line, Table

_URL = re.compile(r"(?:https?|ssh|git|file)://.+|\w[\w.@-]*:(?!:|//).+|/.*")
_WITH_SECRET = re.compile(r"https?://[^/]*@|\w+://[^/]*:[^/]*@")


def _url(value: str) -> str:
    if _WITH_SECRET.match(value):
        raise ValueError(
            "it holds credentials, and the policy is committed. "
            "Give each worker's git its own, by a credential helper or an SSH key"
        )
    if not _URL.fullmatch(value):
        raise ValueError(
            "it must be where workers fetch this repository from: "
            "https://host/path, user@host:path, or an absolute path"
        )
    return value


def _patience(seconds: float) -> float:
    if seconds < 1:
        raise ValueError("it must be a second or more")
    return seconds


class Workers(Table):
    url: Annotated[Line, AfterValidator(_url)]
    patience: Annotated[Duration, AfterValidator(_patience)] = 10
    """How long a worker, the broker or the driver may be silent before it counts as gone."""
