"""One job's conversation between the driver and a worker, through two mailboxes.

A job holds a fresh nonce, and its name is its digest. A worker that takes it claims it with a nonce
of its own, and the driver answers the first claim alone. Both mailboxes are named after the job and
that nonce, and each message is sealed for its mailbox and numbered. So a message counts only once,
in its place, for this tree and command; and a job that is replayed gets no answer, and never runs.
This needs no clock that the machines share, and no memory of earlier jobs.
"""

import queue
import secrets
import threading
import time
from contextlib import suppress
from typing import Self

import msgspec

from cyclegate.diagnostics import debug
from cyclegate.sandbox.process import require_wanted
from cyclegate.workers.broker import Broker, Lost, name_of

_TICK_SECONDS = 0.2
"""How often each side shows that it is alive."""
_HEARTBEAT = b"null"


class _Message(msgspec.Struct, frozen=True):
    number: int
    letter: msgspec.Raw
    last: bool


class Line:
    """While it is open, a thread sends heartbeats and listens for the other side's."""

    def __init__(self, broker: Broker, at: str, own: str, other: str, patience: float) -> None:
        self.lost = threading.Event()
        self._broker, self._other, self._patience = broker, other, patience
        self._inbox, self._outbox = f"{at}:{own}", f"{at}:{other}"
        self._letters: queue.SimpleQueue[bytes | Lost] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._sending = threading.Lock()
        self._sent = 0

    def __enter__(self) -> Self:
        threading.Thread(target=self._attend, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        if not self.lost.is_set():
            with suppress(Lost):
                self._post(last=True)

    def send(self, letter: bytes) -> None:
        if self.lost.is_set():
            raise Lost(f"the {self._other} has gone")
        self._post(letter)

    def receive(self) -> bytes | None:
        """None if no letter has come yet."""
        require_wanted()
        try:
            letter = self._letters.get(timeout=_TICK_SECONDS)
        except queue.Empty:
            return None
        if isinstance(letter, Lost):
            raise letter
        return letter

    def _post(self, letter: bytes = _HEARTBEAT, *, last: bool = False) -> None:
        with self._sending:
            body = msgspec.json.encode(_Message(self._sent, msgspec.Raw(letter), last))
            self._sent += 1  # If this one is lost, the other side must see the gap.
            self._broker.post(self._outbox, body)

    def _attend(self) -> None:
        try:
            self._listen()
        except Lost as lost:
            self.lost.set()
            self._letters.put(lost)

    def _listen(self) -> None:
        expected, heard, beaten = 0, time.monotonic(), 0.0
        while not self._closed.is_set():
            if time.monotonic() - beaten >= _TICK_SECONDS:
                self._post()
                beaten = time.monotonic()
            message = _read(self._broker.collect(self._inbox, _TICK_SECONDS))
            if message is None or message.number < expected:
                if time.monotonic() - heard > self._patience:
                    raise Lost(f"the {self._other} fell silent")
                continue
            if message.number > expected:
                raise Lost("the broker lost a message")
            if message.last:
                raise Lost(f"the {self._other} was stopped")
            if bytes(message.letter) != _HEARTBEAT:
                self._letters.put(bytes(message.letter))
            expected, heard = expected + 1, time.monotonic()


def _read(body: bytes | None) -> _Message | None:
    try:
        return msgspec.json.decode(body, type=_Message) if body else None
    except msgspec.DecodeError:
        raise Lost("the other side runs another version of cyclegate") from None


class NoWorker(Exception):
    """None is connected to the broker with this key."""


def call(broker: Broker, job: bytes, patience: float, longest: float) -> Line:
    """Queue a job, and wait up to ``longest`` for a worker to be free for it."""
    name = name_of(job)
    began = attended = queued = time.monotonic()
    try:
        broker.want(name, patience)
        broker.enqueue(job)
        while not (claim := broker.collect(name, _TICK_SECONDS)):
            require_wanted()
            broker.want(name, patience)
            now = time.monotonic()
            attended = now if broker.has_workers() else attended
            queued = now if broker.has_queue() else queued
            if now - attended > patience or now - began > longest:
                raise NoWorker
            if now - queued > patience:
                raise Lost("the job left the queue, and no worker claimed it")
    finally:
        with suppress(Lost):
            broker.want(name, 0)
    return Line(broker, f"{name}:{claim.decode()}", "driver", "worker", patience)


def answer(broker: Broker, job: bytes, patience: float) -> Line | None:
    """Claim a job. It may be run only once a letter has come down the line."""
    name, nonce = name_of(job), secrets.token_hex(16)
    if not broker.is_wanted(name):
        debug("unwanted", job=name)
        return None
    broker.post(name, nonce.encode())
    return Line(broker, f"{name}:{nonce}", "worker", "driver", patience)
