"""Looks up git's objects by name. One long-running ``git cat-file`` answers every question."""

from collections.abc import Sequence

from msgspec import Struct

from cyclegate.git.command import BatchProcess, Git
from cyclegate.trust.changes import Oid, encode_path

# With --buffer, git answers only after "flush", so a long request can't fill both pipes.
COMMAND = ("cat-file", "--batch-command", "--buffer", "-z")


class Object(Struct, frozen=True):
    """What a name stands for."""

    kind: str
    """The object's type. If there is no object, git's word for why: "missing" or "ambiguous"."""
    oid: Oid | None = None
    size: int = 0
    data: bytes = b""


def warm_up(git: Git) -> None:
    """Start the process without waiting for it, so that it is ready for the first question."""
    with git.batch(*COMMAND):
        pass


def describe(git: Git, names: Sequence[str]) -> list[Object]:
    """Return the object that each name stands for, without its data."""
    return _ask(git, names, with_data=False)


def read(git: Git, names: Sequence[str]) -> list[Object]:
    """Return the object that each name stands for, with its data."""
    return _ask(git, names, with_data=True)


def _ask(git: Git, names: Sequence[str], *, with_data: bool) -> list[Object]:
    if not names:
        return []
    verb = b"contents" if with_data else b"info"
    # A NUL would end the request. No object has such a name, and none has the empty one.
    encoded = [b"" if "\0" in name else encode_path(name) for name in names]
    with git.batch(*COMMAND) as process:
        process.send(b"".join(b"%b %b\0" % (verb, name) for name in encoded) + b"flush\0")
        return [_answer(process, name, with_data=with_data) for name in encoded]


def _answer(process: BatchProcess, name: bytes, *, with_data: bool) -> Object:
    header = process.line()
    # A name may hold a line break, and git repeats it when the object is missing.
    missing = name + b" missing\n"
    if missing.startswith(header):
        process.read(len(missing) - len(header))
        return Object("missing")
    fields = header.decode().split()
    if len(fields) == 2:
        return Object(fields[1])
    oid, kind, size = fields
    data = process.read(int(size) + 1)[:-1] if with_data else b""
    return Object(kind, oid, int(size), data)
