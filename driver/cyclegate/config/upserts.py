"""Insert or replace an object in a JSON list, by its id. Bad input raises ValueError."""

import json
import re
from datetime import date, time
from typing import Any


def as_item(value: object) -> dict[str, Any]:
    """Validate an object to upsert, and convert its TOML dates to strings."""
    if not isinstance(value, dict) or type(value.get("id")) not in (str, int):
        raise ValueError('an upsert is an object with an id, as in { id = "first" }')
    item: dict[str, Any] = json.loads(json.dumps(value, allow_nan=False, default=_iso))
    return item


def _iso(value: date | time) -> str:
    return value.isoformat()


def load(text: str) -> Any:
    """Parse JSON. Raises ValueError if it is malformed or nested too deeply."""
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def upsert(text: str, item: dict[str, Any]) -> str:
    """Return the JSON list with the item inserted or replaced, keeping its indentation."""
    items = load(text) if text.strip() else []
    if not isinstance(items, list):
        raise ValueError("it isn't a JSON list")
    places = [
        n for n, old in enumerate(items) if isinstance(old, dict) and old.get("id") == item["id"]
    ]
    if len(places) > 1:
        raise ValueError(f"it has the id {item['id']!r} more than once")
    if places:
        items[places[0]] = item
    else:
        items.append(item)
    indent = re.search(r"^[ \t]+(?=\S)", text, re.MULTILINE)
    return json.dumps(items, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
