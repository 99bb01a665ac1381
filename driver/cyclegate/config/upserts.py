"""Putting an object into a JSON list by its id. Faults are ValueErrors."""

import json
import re
from datetime import date, time
from typing import Any


def as_item(value: object) -> dict[str, Any]:
    """An object that can be upserted. TOML's dates become strings."""
    if not isinstance(value, dict) or type(value.get("id")) not in (str, int):
        raise ValueError('an upsert is an object with an id, as in { id = "first" }')
    item: dict[str, Any] = json.loads(json.dumps(value, allow_nan=False, default=_iso))
    return item


def _iso(value: date | time) -> str:
    return value.isoformat()


def load(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def upsert(text: str, item: dict[str, Any]) -> str:
    """The list's new text, with the indentation that it had."""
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
