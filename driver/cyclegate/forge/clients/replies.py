"""Reads the fields of a forge's JSON. A path such as "head.sha" leads into nested objects."""

import re
from datetime import datetime
from typing import Any

from cyclegate.errors import SetupError
from cyclegate.text import unix_lines, well_formed
from cyclegate.trust.changes import Oid
from cyclegate.trust.conversations import Moment


def value_at(item: Any, path: str) -> Any:
    """Return None if any part of the path is missing."""
    for key in path.split("."):
        item = item.get(key) if isinstance(item, dict) else None
    return item


def list_at(item: Any, path: str) -> list[Any]:
    return list(filter(None, value_at(item, path) or ()))


def text_at(item: Any, path: str) -> str:
    return unix_lines(well_formed(str(value_at(item, path) or ""))).replace("\0", "").strip()


def number_at(item: Any, path: str) -> int:
    if not (number := text_at(item, path)).isdecimal():
        raise SetupError(f"The forge's reply has no {path}. Check the preset in [forge].")
    return int(number)


def time_at(item: Any, path: str) -> float:
    try:
        return datetime.fromisoformat(text_at(item, path)).timestamp()
    except ValueError:
        raise SetupError(f"The forge's reply has no {path}. Check the preset in [forge].") from None


def moment_at(item: Any, path: str, order: int = 0) -> Moment:
    return time_at(item, path), order


def url_at(item: Any, path: str) -> str | None:
    url = text_at(item, path)
    return url if re.fullmatch(r"https?://[\w.:/%~+-]{1,500}", url, re.ASCII) else None


def commit_at(item: Any, path: str) -> Oid | None:
    commit = text_at(item, path)
    return commit if re.fullmatch(r"[0-9a-f]{40,64}", commit) else None


def place_at(item: Any, file: str, *lines: str) -> str:
    """Return ``file:line``, with the first of these lines that the item has."""
    numbers = (text_at(item, line) for line in lines)
    return ":".join(filter(None, (text_at(item, file), next(filter(None, numbers), ""))))
