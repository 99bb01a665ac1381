"""Small JSON files that carry state from one run to the next. No verdict depends on one."""

from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from cyclegate.config.formats import FORMAT
from cyclegate.files import write_atomically


class StateFile(msgspec.Struct, frozen=True, kw_only=True):
    """The base of every state file. Each field needs a default."""

    format: int = FORMAT


Kind = TypeVar("Kind", bound=StateFile)


def read_state(path: Path, kind: type[Kind]) -> Kind:
    """Read a state file. If it is missing, damaged or in another format, return the defaults."""
    try:
        state = msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, ValueError, msgspec.MsgspecError):
        return kind()
    return state if state.format == FORMAT else kind()


def boot_id() -> str:
    """Return an id that changes at each reboot, or an empty string if the system has none."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


def write_state(path: Path, state: StateFile) -> None:
    """Write a state file atomically."""
    write_atomically(path, msgspec.json.encode(state))
