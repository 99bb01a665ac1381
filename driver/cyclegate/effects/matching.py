"""Searching with a regular expression that a proposal may have supplied.

One that backtracks can take years, and nothing interrupts ``re`` in a thread. So it gets a process.
"""

import json
import subprocess
import sys

from cyclegate.core import limits

_SEARCH = """
import json, re, signal, sys
signal.alarm(int(sys.argv[1]))
print(bool(re.search(*json.load(sys.stdin), re.MULTILINE)))
"""


def is_found(pattern: str, text: str) -> bool:
    """A search that runs out of time has found nothing."""
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _SEARCH, str(limits.SEARCH_SECONDS)],
        input=json.dumps([pattern, text]).encode(),
        capture_output=True,
    )
    return done.stdout == b"True\n"
