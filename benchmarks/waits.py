"""What a person waits for: each command and page, with ten open drafts and with a thousand."""

import re
import subprocess
import time
import urllib.request
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.history import with_cycles
from benchmarks.timing import Cost, Row, in_turns, timed

FEW, MANY = 10, 1_000
TARGET = 2.0
COMMANDS = {
    "status": TARGET,
    "status first": TARGET,
    "review": TARGET,
    "review first": TARGET,
    "logs first": None,
    "log": None,
    "run": None,
    "audit": None,
}
PAGES = {"The inbox page": "", "A draft's page": "cycles/first"}


def commands_and_pages(folder: Path, options: Namespace) -> Iterator[Row]:
    roots = [with_cycles(folder, cycles, is_landed=False) for cycles in (FEW, MANY)]

    def compared(what: str, runs: list[Callable[[], Cost]], target: float | None) -> Row:
        few, many = in_turns(options.turns, {"few": runs[0], "many": runs[1]}).values()
        return Row(f"{what}, {MANY:,} drafts", many, str(FEW), few, target)

    for command, target in COMMANDS.items():
        argv = ("cyclegate", *command.split())
        name = command.replace("first", "ID")
        yield compared(f"`{name}`", [partial(timed, root, *argv) for root in roots], target)
    with ExitStack() as servers:
        urls = [servers.enter_context(_serving(root)) for root in roots]
        for name, page in PAGES.items():
            yield compared(name, [partial(_fetch, url + page) for url in urls], TARGET)


@contextmanager
def _serving(root: Path) -> Iterator[str]:
    """Start `cyclegate serve`, and yield its address."""
    argv = ("cyclegate", "serve")
    with subprocess.Popen(argv, cwd=root, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            addresses = (re.search(r"http://\S+/", line) for line in server.stdout)
            yield next(filter(None, addresses))[0]
        finally:
            server.terminate()


def _fetch(url: str) -> Cost:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    started = time.perf_counter()
    with direct.open(url) as reply:
        reply.read()
    return Cost(time.perf_counter() - started)
