"""The entry point. It runs a command, and turns an expected error into a message and exit code."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from cyclegate.cli.commands import invoke
from cyclegate.cli.output import print_json, tell
from cyclegate.errors import CyclegateError, SetupError
from cyclegate.text import well_formed


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    args = list(sys.argv[1:] if argv is None else argv)
    _prepare_process()
    try:
        return invoke(args)
    except CyclegateError as error:
        failure = error
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        failure = SetupError(f"Stopped by a system error: {error}. Fix that, then run again.")
    except MemoryError:
        failure = SetupError("Stopped because memory ran out: allow more, or give less input.")
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    if "--json" in args:
        print_json({"error": {"code": failure.code, "message": well_formed(failure.message)}})
    else:
        tell(failure.message)
    return failure.exit_code


def program() -> NoReturn:
    """The installed `cyclegate` command. It exits without waiting for Python to free memory."""
    code = main()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except (OSError, AttributeError):  # A stream is closed. Python's normal exit handles that.
        sys.exit(code)
    os._exit(code)


def _prepare_process() -> None:
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # It would scan every package.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: tell(str(message))  # No file or line number.
    # Unwind as for Ctrl-C, so that child processes are stopped and workspaces released.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, lambda number, _: sys.exit(128 + number))
