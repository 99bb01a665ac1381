"""Writes the list of changed paths for a command."""

import json
from collections.abc import Iterable
from pathlib import Path

from cyclegate.config.layout import LAYOUTS
from cyclegate.trust.changes import Change, encode_path

BASE = "CYCLEGATE_BASE"
CHANGED = "CYCLEGATE_CHANGED"


def of(changes: Iterable[Change], cycle_id: str) -> set[str]:
    """Return the changed paths, without the two files that the driver commits with every cycle."""
    own = {path for each in LAYOUTS for path in (each.cycle(cycle_id), each.record(cycle_id))}
    return {change.path for change in changes} - own


def write(file: Path, paths: Iterable[str]) -> None:
    """Write one path on each line. A name with a line break is written as a JSON string."""
    lines = (json.dumps(path) if "\n" in path else path for path in sorted(paths))
    file.write_bytes(encode_path("".join(f"{line}\n" for line in lines)))
