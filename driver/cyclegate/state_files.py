"""Small files in which the loop reminds itself of something. No verdict rests on one."""

from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from cyclegate.config.formats import FORMAT
from cyclegate.files import write_whole


class StateFile(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT


Kind = TypeVar("Kind", bound=StateFile)


def recall(path: Path, kind: type[Kind]) -> Kind:
    """One that is missing, damaged or of another format is as good as an empty one."""
    try:
        memo = msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, ValueError, msgspec.MsgspecError):
        return kind()
    return memo if memo.format == FORMAT else kind()


def boot_id() -> str:
    """For what holds only until a reboot. Empty where the system doesn't tell."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


def keep(path: Path, memo: StateFile) -> None:
    write_whole(path, msgspec.json.encode(memo))
