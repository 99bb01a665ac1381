"""The JSON messages that the driver and a worker exchange, in this order.

driver: Job, through the queue; then Begin, to the first worker that claims it
worker: Commits, the ones that it already has
driver: PackPiece..., which make up a git pack of the rest
worker: Started and Output... for each command; then Done, ChangeFailed, SetupFailed or Fault

A worker runs only the jobs of its own version, which it reads from the job's header.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from cyclegate.config.formats import FORMAT
from cyclegate.engine.checking import Copy
from cyclegate.trust.changes import Oid
from cyclegate.trust.reports import Report
from cyclegate.trust.verdicts import Result
from cyclegate.workers.channel import Channel, decode

PIECE_BYTES = 256 * 1024


class JobHeader(Struct, frozen=True, kw_only=True):
    """The part of a job that every version can read."""

    format: int = FORMAT
    version: str
    nonce: str
    patience: float


class Job(JobHeader, frozen=True, kw_only=True):
    """Everything that a worker needs to run one check, apart from git objects and secrets."""

    url: str
    object_format: str
    conversions: Mapping[str, str]
    """Git's settings for line endings."""
    base: Oid
    refs: Mapping[str, Oid]
    """The names of the branch, and the tags in its history."""
    copy: Copy
    cycle_id: str
    attempt: int
    candidates: int = 0
    is_on_draft: bool = False
    changed: tuple[bytes, ...]
    """The paths that the work changes, which need not be UTF-8."""
    settings: Mapping[str, Any]
    """The policy's ``[workspace]``."""
    variables: tuple[str, ...]
    """The names in ``pass_env`` that are set at the driver. A worker must have its own values."""
    paths: tuple[str, ...]
    """The paths in ``read`` that exist at the driver."""


class _Tagged(Struct, frozen=True, tag_field="kind", tag=str.lower):
    pass


class Begin(_Tagged, frozen=True):
    """The driver accepts this worker's claim."""


class Commits(_Tagged, frozen=True):
    """The commits that the worker already has, which the pack can leave out."""

    commits: tuple[Oid, ...]


class PackPiece(_Tagged, frozen=True):
    """One part of the git pack."""

    data: bytes
    last: bool


class Started(_Tagged, frozen=True):
    """A command has started. The ``Output`` messages that follow belong to it."""

    label: str


class Output(_Tagged, frozen=True):
    """More output of the running command."""

    data: bytes


class Done(_Tagged, frozen=True):
    """The check ran to a result."""

    result: Result
    report: Report | None
    modified: tuple[str, ...]


class ChangeFailed(_Tagged, frozen=True):
    """The change that precedes the check couldn't be applied, so the check didn't run."""

    cause: str
    output: str


class SetupFailed(_Tagged, frozen=True):
    """The check hit an error that it could also have hit at the driver, such as a failed setup."""

    message: str


class Fault(_Tagged, frozen=True):
    """The worker itself failed, or lacks something that the job needs."""

    message: str


LastMessage: TypeAlias = Done | ChangeFailed | SetupFailed | Fault
Message: TypeAlias = Begin | Commits | PackPiece | Started | Output | LastMessage
_DECODER: msgspec.json.Decoder[Message] = msgspec.json.Decoder(Message)


def is_present(root: Path, path: str) -> bool:
    """Whether a path from the policy's ``read`` exists on this machine."""
    return (root / os.path.expanduser(path)).exists()


def send(channel: Channel, message: Message) -> None:
    channel.send(msgspec.json.encode(message))


def receive(channel: Channel) -> Message | None:
    """Wait briefly for the next message. Return None if none has arrived."""
    data = channel.receive()
    return decode(data, _DECODER) if data else None
