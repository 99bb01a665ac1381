"""The connection to Redis: Celery's queue for jobs, and mailboxes for everything after that.

The broker is never trusted, so whatever decides a result is signed. Only this module imports Celery
and redis. Their errors and logs quote the broker's address, so neither is passed on.

Celery delivers the jobs. On Redis, its other features can't do what the mailboxes do:

- Results go one way, and the backend stores only a task's latest state. Earlier states are
  published once, and lost if the driver is disconnected. A job needs messages in both directions
  (the worker lists its commits, and the driver sends the rest), and its whole output, in order.
- With ``acks_late``, a killed worker's job is redelivered only after the visibility timeout. That
  must exceed the longest check, whereas ``patience`` is a few seconds. A redelivered job also looks
  like a replay, and is gone if Redis restarts empty. So the driver watches heartbeats instead, and
  sends the job again with a new nonce.
- ``revoke`` is an unsigned broadcast that can't interrupt the solo pool, and a killed driver sends
  none. So a worker ends a job when the driver's heartbeats stop.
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

_PRESENCE_SECONDS = 5
_MAILBOX_SECONDS = 600

_TASK = "cyclegate.job"
_JOBS = "jobs"
"""The address that jobs are signed for."""


class Lost(Exception):
    """Contact was lost, so the job must be sent again. The message says what happened."""


class Unreachable(Lost):
    """The broker itself can't be used."""


def job_id(job: bytes) -> str:
    return hashlib.sha256(job).hexdigest()


class Broker:
    def __init__(self, credentials: Credentials) -> None:
        self._url, self._key = credentials.url, credentials.key.encode()
        # A worker with another key would take jobs only to drop them, so each key has its queue.
        self._queue = f"cyclegate-{authentication.signature(self._key, 'queue')[:16].decode()}"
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
        self._sender = self._new_app()
        self._sending = threading.Lock()

    # Presence. These hints are unsigned: a false one costs time, but never changes a result.

    def announce(self) -> None:
        """Tell drivers that a worker is alive."""
        with _broker_errors():
            self._redis.set(self._redis_key("workers"), 1, ex=_PRESENCE_SECONDS)

    def has_workers(self) -> bool:
        with _broker_errors():
            return bool(self._redis.exists(self._redis_key("workers")))

    def has_queued_jobs(self) -> bool:
        with _broker_errors():
            return bool(self._redis.llen(self._queue))

    def mark_wanted(self, name: str, seconds: float) -> None:
        """Mark a job as wanted for this long, or withdraw it with 0. Workers skip other jobs."""
        with _broker_errors():
            if seconds:
                self._redis.set(self._redis_key(f"wanted:{name}"), 1, ex=math.ceil(seconds))
            else:
                self._redis.delete(self._redis_key(f"wanted:{name}"))

    def is_wanted(self, name: str) -> bool:
        with _broker_errors():
            return bool(self._redis.exists(self._redis_key(f"wanted:{name}")))

    # Mailboxes

    def post(self, address: str, body: bytes) -> None:
        """Sign a message and append it to a mailbox."""
        with _broker_errors(), self._redis.pipeline() as pipe:
            pipe.rpush(self._redis_key(address), authentication.sign(self._key, address, body))
            pipe.expire(self._redis_key(address), _MAILBOX_SECONDS).execute()

    def collect(self, address: str, wait: float) -> bytes | None:
        """Take the next message. Return None if none came in time, or its signature is wrong."""
        with _broker_errors():
            found = self._redis.blpop([self._redis_key(address)], timeout=wait)
        return self._verify(address, found[1]) if found else None

    # The queue

    def enqueue(self, job: bytes) -> None:
        signed = authentication.sign(self._key, _JOBS, job).decode()
        with _broker_errors(), self._sending, self._sender.connection_for_write() as connection:
            self._sender.send_task(
                _TASK, [signed], queue=self._queue, connection=connection, retry=False, argsrepr=""
            )

    def consume(self, take: Callable[[bytes], None]) -> NoReturn:
        """Pass each verified job to ``take``. The next stays queued until that returns."""
        app = self._new_app()
        app.set_current()  # Celery looks for its tasks in this thread's app.

        def receive(signed: object) -> None:
            if job := self._verify(_JOBS, str(signed).encode(errors="replace")):
                take(job)

        app.task(name=_TASK, shared=False)(receive)
        # Celery ends when it loses the broker, or meets a message that it can't parse.
        while True:
            with suppress(Unreachable), _broker_errors():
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

    def _new_app(self) -> Any:
        for library in ("celery", "kombu"):
            logging.getLogger(library).handlers = [logging.NullHandler()]
            warnings.filterwarnings("ignore", module=library)
        # Set this way, the options can't be overridden by a project's own CELERY_ variables.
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

    def _verify(self, address: str, signed: bytes) -> bytes | None:
        if (body := authentication.verify(self._key, address, signed)) is None:
            debug("forged", address=address)
        return body

    def _redis_key(self, address: str) -> str:
        return f"{self._queue}:{address}"


@contextmanager
def _broker_errors() -> Iterator[None]:
    """Turn the libraries' errors into ``Unreachable``, without the address that they quote."""
    try:
        yield
    except (redis.RedisError, kombu.exceptions.KombuError, OSError) as error:
        debug("broker", error=type(error).__name__)
        raise Unreachable(f"the broker {_describe_error(error)}") from None


def _describe_error(error: Exception) -> str:
    if isinstance(error, redis.AuthenticationError):
        return "refuses the password"
    if "certificate verify failed" in str(error):
        return "has a certificate that isn't trusted here"
    return "refuses commands" if isinstance(error, redis.ResponseError) else "doesn't answer"
