"""The broker: Celery's queue of jobs, and mailboxes in the same Redis. It is never trusted.

This is the only module that imports either library. Their errors and logs quote the broker's
address, so none gets out.
"""

import hashlib
import logging
import math
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from cyclegate.config import limits
from cyclegate.diagnostics import debug
from cyclegate.errors import SetupError
from cyclegate.workers import authentication
from cyclegate.workers.authentication import Credentials

try:
    import celery
    import kombu.exceptions
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry
except ImportError:
    raise SetupError(
        "Workers need Celery and its Redis client, which aren't installed. "
        "Run `pip install '.[workers]'` in a clone of cyclegate."
    ) from None

PRESENCE_SECONDS = 5
MAILBOX_SECONDS = 600

_TASK = "cyclegate.job"
_JOBS = "jobs"


class Lost(Exception):
    """The job has to be sent again. The message says what became of the other side."""


class Unreachable(Lost):
    """It was the broker."""


def name_of(job: bytes) -> str:
    return hashlib.sha256(job).hexdigest()


class Broker:
    def __init__(self, credentials: Credentials) -> None:
        self._url, self._key = credentials.url, credentials.key.encode()
        # A worker with another key would take jobs only to drop them, so each key has its queue.
        self._queue = f"cyclegate-{authentication.tag(self._key, 'queue')[:16].decode()}"
        try:
            self._redis: Any = redis.Redis.from_url(
                self._url,
                socket_timeout=limits.BROKER_SECONDS,
                socket_connect_timeout=limits.BROKER_SECONDS,
                retry=Retry(NoBackoff(), 0),
            )
            self._redis.connection_pool.make_connection()
        except (ValueError, TypeError, redis.RedisError):
            raise SetupError("The broker's address has an unknown option. Remove it.") from None
        self._sender = self._app()
        self._sending = threading.Lock()

    # Who is there. These are unsigned hints: a false one costs time, and decides nothing.

    def announce(self) -> None:
        with _reaching():
            self._redis.set(self._at("workers"), 1, ex=PRESENCE_SECONDS)

    def has_workers(self) -> bool:
        with _reaching():
            return bool(self._redis.exists(self._at("workers")))

    def has_queue(self) -> bool:
        with _reaching():
            return bool(self._redis.llen(self._queue))

    def want(self, name: str, seconds: float) -> None:
        """Workers pass over a job that isn't wanted. No time at all takes the wish back."""
        with _reaching():
            if seconds:
                self._redis.set(self._at(f"wanted:{name}"), 1, ex=math.ceil(seconds))
            else:
                self._redis.delete(self._at(f"wanted:{name}"))

    def is_wanted(self, name: str) -> bool:
        with _reaching():
            return bool(self._redis.exists(self._at(f"wanted:{name}")))

    # Mailboxes

    def post(self, address: str, body: bytes) -> None:
        with _reaching(), self._redis.pipeline() as pipe:
            pipe.rpush(self._at(address), authentication.seal(self._key, address, body))
            pipe.expire(self._at(address), MAILBOX_SECONDS).execute()

    def collect(self, address: str, wait: float) -> bytes | None:
        """None if nothing came, or nothing that was sealed for this address."""
        with _reaching():
            found = self._redis.blpop([self._at(address)], timeout=wait)
        return self._unseal(address, found[1]) if found else None

    # The queue

    def enqueue(self, job: bytes) -> None:
        sealed = authentication.seal(self._key, _JOBS, job).decode()
        with _reaching(), self._sending, self._sender.connection_for_write() as connection:
            self._sender.send_task(
                _TASK, [sealed], queue=self._queue, connection=connection, retry=False, argsrepr=""
            )

    def consume(self, take: Callable[[bytes], None]) -> NoReturn:
        """Hand over each authentic job. The next stays in the queue until ``take`` returns."""
        app = self._app()
        app.set_current()  # Celery looks for its tasks in this thread's app.

        def receive(sealed: object) -> None:
            if job := self._unseal(_JOBS, str(sealed).encode(errors="replace")):
                take(job)

        app.task(name=_TASK, shared=False)(receive)
        # Celery ends when it loses the broker, or meets a message that it can't parse.
        while True:
            with suppress(Unreachable), _reaching():
                app.WorkController(
                    hostname=f"cyclegate-{os.getpid()}",
                    queues=[self._queue],
                    pool_cls="solo",
                    concurrency=1,
                    use_eventloop=False,
                    without_gossip=True,
                    without_heartbeat=True,
                    without_mingle=True,
                ).start()
            time.sleep(0.5)

    def _app(self) -> Any:
        for library in ("celery", "kombu"):
            logging.getLogger(library).handlers = [logging.NullHandler()]
            warnings.filterwarnings("ignore", module=library)
        # Set in these ways, nothing gives way to a project's own CELERY_ variables.
        app = celery.Celery("cyclegate", loader="app", fixups=[], set_as_current=False)
        app.backend_cls = "disabled"
        app.config_from_object(
            {
                "broker_read_url": self._url,
                "broker_write_url": self._url,
                "broker_connection_retry": False,
                "broker_connection_retry_on_startup": False,
                "broker_transport_options": {
                    "max_retries": 0,
                    "socket_timeout": limits.BROKER_SECONDS,
                    "socket_connect_timeout": limits.BROKER_SECONDS,
                    "socket_keepalive": True,
                },
                "accept_content": ["json"],
                "task_serializer": "json",
                "task_ignore_result": True,
                "task_default_queue": self._queue,
                "worker_enable_remote_control": False,
                "worker_prefetch_multiplier": 1,
            }
        )
        return app

    def _unseal(self, address: str, sealed: bytes) -> bytes | None:
        if (body := authentication.unseal(self._key, address, sealed)) is None:
            debug("forged", address=address)
        return body

    def _at(self, address: str) -> str:
        return f"{self._queue}:{address}"


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except (redis.RedisError, kombu.exceptions.KombuError, OSError) as error:
        debug("broker", error=type(error).__name__)
        raise Unreachable(f"the broker {_complaint(error)}") from None


def _complaint(error: Exception) -> str:
    if isinstance(error, redis.AuthenticationError):
        return "refuses the password"
    if "certificate verify failed" in str(error):
        return "has a certificate that isn't trusted here"
    return "refuses commands" if isinstance(error, redis.ResponseError) else "doesn't answer"
