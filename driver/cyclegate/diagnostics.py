"""Diagnostics on stderr, when ``CYCLEGATE_DEBUG`` is set. This is not the log."""

import functools
import os
import sys
from typing import Any


def debug(event: str, **fields: object) -> None:
    if os.environ.get("CYCLEGATE_DEBUG"):
        _logger().debug(event, **fields)


@functools.cache
def _logger() -> Any:
    import structlog

    return structlog.wrap_logger(
        structlog.PrintLogger(sys.stderr),
        processors=[
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.LogfmtRenderer(key_order=["timestamp", "event"]),
        ],
    )
