"""A standalone program that starts a job's services inside its sandbox, and waits for each.

It runs before the sandbox reports that it is ready, so a service's failure can't be mistaken for
the command's, and the command can't fake one. It leaves the services running: they end with the
sandbox's process namespace. It imports nothing from the package.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any, BinaryIO

FAILED = "cyclegate-service-failed "
"""The prefix of the last line of output, if a service doesn't start."""

_POLL_SECONDS = 0.05
_SHOWN_LINES = 6


def _start(service: dict[str, Any], log: BinaryIO) -> str | None:
    """Start one service. Return what went wrong, or None once it is ready."""
    deadline = time.monotonic() + service["timeout"]
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
    server = subprocess.Popen(service["run"], **streams)
    with suppress(subprocess.TimeoutExpired):
        while (left := deadline - time.monotonic()) > 0:
            ready = service["ready"]
            is_ready = not ready or not subprocess.call(ready, timeout=left, **streams)
            if code := server.poll():  # A server that goes into the background exits 0.
                return f"exited {code}"
            if is_ready:
                return None
            time.sleep(_POLL_SECONDS)
    return f"wasn't ready after {service['timeout']:g} seconds"


def main() -> None:
    folder, services = sys.argv[1], json.loads(sys.argv[2])
    os.makedirs(folder)
    for number, service in enumerate(services, 1):
        with open(f"{folder}/{number}.log", "a+b") as log:
            try:
                problem = _start(service, log)
            except OSError as error:
                problem = f"couldn't run {error.filename} ({error.strerror})"
            if problem:
                log.seek(0)
                lines = list(dict.fromkeys(log))  # `ready` says the same thing many times.
                sys.stdout.buffer.writelines(lines[-_SHOWN_LINES:])
                print(f"{FAILED}{service['name']} {problem}")
                sys.exit(1)


if __name__ == "__main__":
    main()
