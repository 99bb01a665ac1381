"""The signed, ordered exchange of messages between the driver and a worker for one job.

A job contains a fresh nonce, and its id is its digest. A worker claims it with a nonce of its
own, and the driver answers only the first claim. The two mailboxes are named after the job and that
nonce, and each message is numbered and signed for its mailbox. So a message counts only once, in
order, for this tree and command; and a replayed job gets no answer and never runs. This needs
neither synchronised clocks nor a record of earlier jobs.
"""

import queue
import secrets
import threading
import time
from contextlib import suppress
from typing import Self, TypeVar

import msgspec

from cyclegate.diagnostics import debug
from cyclegate.sandbox.process import require_wanted
from cyclegate.workers.broker import Broker, Lost, job_id

_TICK_SECONDS = 0.2
"""How often each side shows that it is alive."""
_HEARTBEAT = b"null"
_T = TypeVar("_T")


class _Envelope(msgspec.Struct, frozen=True):
    number: int
    message: msgspec.Raw
    last: bool


_ENVELOPES = msgspec.json.Decoder(_Envelope)


def decode(data: bytes, decoder: "msgspec.json.Decoder[_T]") -> _T:
    """Decode a verified message. If that fails, the two sides must differ in version."""
    try:
        return decoder.decode(data)
    except msgspec.DecodeError:
        raise Lost("the other side runs another version of cyclegate") from None


class Channel:
    """One end of the exchange.

    While it is open, a thread sends heartbeats and listens to the other end. After ``patience``
    seconds of silence, or a gap in the numbering, it sets ``lost`` and both methods raise ``Lost``.
    """

    def __init__(self, broker: Broker, name: str, own: str, other: str, patience: float) -> None:
        self.lost = threading.Event()
        self._broker, self._other, self._patience = broker, other, patience
        self._inbox, self._outbox = f"{name}:{own}", f"{name}:{other}"
        self._received: queue.SimpleQueue[bytes | Lost] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._sending = threading.Lock()
        self._sent = 0

    def __enter__(self) -> Self:
        threading.Thread(target=self._run, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        if not self.lost.is_set():
            with suppress(Lost):
                self._post(last=True)

    def send(self, message: bytes) -> None:
        if self.lost.is_set():
            raise Lost(f"the {self._other} has disconnected")
        self._post(message)

    def receive(self) -> bytes | None:
        """Wait briefly for the next message. Return None if none has arrived."""
        require_wanted()
        try:
            message = self._received.get(timeout=_TICK_SECONDS)
        except queue.Empty:
            return None
        if isinstance(message, Lost):
            raise message
        return message

    def _post(self, message: bytes = _HEARTBEAT, *, last: bool = False) -> None:
        with self._sending:
            body = msgspec.json.encode(_Envelope(self._sent, msgspec.Raw(message), last))
            self._sent += 1  # If this one is lost, the other side must see the gap.
            self._broker.post(self._outbox, body)

    def _run(self) -> None:
        try:
            self._exchange()
        except Lost as lost:
            self.lost.set()
            self._received.put(lost)

    def _exchange(self) -> None:
        expected, last_heard, last_beat = 0, time.monotonic(), 0.0
        while not self._closed.is_set():
            if time.monotonic() - last_beat >= _TICK_SECONDS:
                self._post()
                last_beat = time.monotonic()
            body = self._broker.collect(self._inbox, _TICK_SECONDS)
            envelope = decode(body, _ENVELOPES) if body else None
            if envelope is None or envelope.number < expected:
                if time.monotonic() - last_heard > self._patience:
                    raise Lost(f"the {self._other} stopped responding")
                continue
            if envelope.number > expected:
                raise Lost("the broker lost a message")
            if envelope.last:
                raise Lost(f"the {self._other} was stopped")
            if bytes(envelope.message) != _HEARTBEAT:
                self._received.put(bytes(envelope.message))
            expected, last_heard = expected + 1, time.monotonic()


class NoWorker(Exception):
    """No worker with this key took the job in time."""


def submit(broker: Broker, job: bytes, patience: float, longest: float) -> Channel:
    """Queue a job, and wait up to ``longest`` seconds for a worker to claim it."""
    name = job_id(job)
    began = worker_seen = queue_seen = time.monotonic()
    try:
        broker.mark_wanted(name, patience)
        broker.enqueue(job)
        while not (nonce := broker.collect(name, _TICK_SECONDS)):
            require_wanted()
            broker.mark_wanted(name, patience)
            now = time.monotonic()
            if broker.has_workers():
                worker_seen = now
            if broker.has_queued_jobs():
                queue_seen = now
            if now - worker_seen > patience or now - began > longest:
                raise NoWorker
            if now - queue_seen > patience:
                raise Lost("the job left the queue, and no worker claimed it")
    finally:
        with suppress(Lost):
            broker.mark_wanted(name, 0)
    return Channel(broker, f"{name}:{nonce.decode()}", "driver", "worker", patience)


def claim(broker: Broker, job: bytes, patience: float) -> Channel | None:
    """Claim a job, unless the driver has withdrawn it. Don't run it until the driver replies."""
    name, nonce = job_id(job), secrets.token_hex(16)
    if not broker.is_wanted(name):
        debug("unwanted", job=name)
        return None
    broker.post(name, nonce.encode())
    return Channel(broker, f"{name}:{nonce}", "worker", "driver", patience)
