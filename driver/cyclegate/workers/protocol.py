"""What the driver and a worker tell each other, in this order. All of it is JSON.

driver: Job, through the queue; then Begin, to the first worker that claims it
worker: Has
driver: Piece..., which make up a git pack of the rest
worker: Started and Output... for each command; then one of Done, Unchecked, Unready and Fault
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from cyclegate.config.formats import FORMAT
from cyclegate.engine.checking import Copy
from cyclegate.trust.changes import Oid
from cyclegate.trust.reports import Report
from cyclegate.trust.verdicts import Result
from cyclegate.workers.broker import Lost
from cyclegate.workers.channel import Line

PIECE_BYTES = 256 * 1024


class Heading(Struct, frozen=True, kw_only=True):
    """The part of a job that every format keeps, so that a worker can refuse the rest aloud."""

    format: int = FORMAT
    version: str
    nonce: str
    patience: float


class Job(Heading, frozen=True, kw_only=True):
    url: str
    object_format: str
    conversions: Mapping[str, str]
    """Git's settings for line ends."""
    base: Oid
    copy: Copy
    cycle_id: str
    attempt: int
    settings: Mapping[str, Any]
    """The policy's ``[workspace]``."""
    variables: tuple[str, ...]
    """The names in ``pass_env`` that are set at the driver. A worker must have its own values."""
    paths: tuple[str, ...]
    """Those in ``read`` that exist at the driver."""


class _Letter(Struct, frozen=True, tag_field="kind", tag=str.lower):
    pass


class Begin(_Letter, frozen=True):
    pass


class Has(_Letter, frozen=True):
    commits: tuple[Oid, ...]


class Piece(_Letter, frozen=True):
    data: bytes
    last: bool


class Started(_Letter, frozen=True):
    label: str


class Output(_Letter, frozen=True):
    data: bytes


class Done(_Letter, frozen=True):
    result: Result
    report: Report | None
    modified: tuple[str, ...]


class Unchecked(_Letter, frozen=True):
    """The copy was ``Spoiled``."""

    cause: str
    output: str


class Unready(_Letter, frozen=True):
    """The copy met a fault that it could have met at the driver, such as a failed set-up."""

    message: str


class Fault(_Letter, frozen=True):
    """The worker never got as far as the copy."""

    message: str


Letter: TypeAlias = Begin | Has | Piece | Started | Output | Done | Unchecked | Unready | Fault


def send(line: Line, letter: Letter) -> None:
    line.send(msgspec.json.encode(letter))


def receive(line: Line) -> Letter | None:
    """None if there is none yet."""
    data = line.receive()
    try:
        return _DECODER.decode(data) if data else None
    except msgspec.DecodeError:
        raise Lost("the other side runs another version of cyclegate") from None


_DECODER: msgspec.json.Decoder[Letter] = msgspec.json.Decoder(Letter)
