"""Logs for the person who operates the loop. No decision depends on them.

`log_step` writes the operator's log, a JSON line for each step. `debug` traces details on stderr.
Neither is the audit log, which is in `lifecycle`. Both import structlog late, because an idle
tick has nothing to log.
"""

import fcntl
import functools
import os
import sys
from pathlib import Path
from typing import Any

from cyclegate.config.formats import FORMAT

STEP_LOG = "steps.jsonl"
STEP_LOG_BYTES = 1_000_000
"""The size at which the log is rotated. One older file is kept."""


def log_step(state_dir: Path, *, cycle: str, step: str, seconds: float, outcome: str) -> None:
    """Append a line to the operator's log, and copy it to stderr if ``CYCLEGATE_LOG=stderr``.

    ``outcome`` is a state or a reason code. Never pass a message or a command's output, which
    could contain a secret. A log that can't be written doesn't stop the cycle.
    """
    import structlog

    logger = structlog.wrap_logger(
        _StepLog(state_dir / STEP_LOG),
        processors=[
            structlog.processors.TimeStamper(fmt="iso", key="at"),
            structlog.processors.JSONRenderer(),
        ],
    )
    fields = {"cycle": cycle, "step": step, "seconds": round(seconds, 3), "outcome": outcome}
    logger.info("step", **fields, format=FORMAT)


class _StepLog:
    """The destination of the lines that structlog renders."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def info(self, line: str) -> None:
        try:
            if os.environ.get("CYCLEGATE_LOG") == "stderr":
                sys.stderr.write(f"{line}\n")
            self._append(line)
        except OSError as error:
            debug("step log not written", error=str(error))

    def _append(self, line: str) -> None:
        # logging's RotatingFileHandler loses lines when several processes share a file.
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self._path.exists() and self._path.stat().st_size + len(line) >= STEP_LOG_BYTES:
                self._path.replace(f"{self._path}.1")
            with self._path.open("a", encoding="utf-8") as file:
                file.write(f"{line}\n")


def debug(event: str, **fields: object) -> None:
    """Print a line on stderr if ``CYCLEGATE_DEBUG`` is set."""
    if os.environ.get("CYCLEGATE_DEBUG"):
        _debug_logger().debug(event, **fields)


@functools.cache
def _debug_logger() -> Any:
    import structlog

    return structlog.wrap_logger(
        structlog.PrintLogger(sys.stderr),
        processors=[
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.LogfmtRenderer(key_order=["timestamp", "event"]),
        ],
    )
