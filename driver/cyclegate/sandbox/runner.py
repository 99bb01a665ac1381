"""Chooses a sandbox, by running a command in it.

What a level that the log names holds a command to. Nothing is run to find out.

Running work side by side.
"""

import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from cyclegate.errors import SetupError
from cyclegate.sandbox import environment, process
from cyclegate.sandbox.level import Sandbox
from cyclegate.sandbox.process import NotStarted, unwanted


def guarantees(level: str) -> str | None:
    match level:
        case "bubblewrap":
            from cyclegate.sandbox.bubblewrap import Bubblewrap

            return Bubblewrap.guarantees
        case "landlock":
            return _of_landlock()
        case "wrapper":
            from cyclegate.sandbox.wrapper import Wrapper

            return Wrapper.guarantees
        case "none":
            from cyclegate.sandbox.unmounted import Unmounted

            return Unmounted.guarantees
    return None


def _of_landlock() -> str | None:
    """They depend on the kernel, and only this machine's can be asked."""
    try:
        from cyclegate.sandbox.landlock import Landlock

        return Landlock(Path()).guarantees
    except (ImportError, NotStarted):
        return None


Item = TypeVar("Item")
Answer = TypeVar("Answer")


@contextmanager
def in_background(
    work: Callable[[Item], Answer], items: Iterable[Item], jobs: int
) -> Iterator[list[Future[Answer]]]:
    """Leaving the block ends the commands that still run, and starts no more."""
    left = threading.Event()
    pool = ThreadPoolExecutor(jobs, initializer=unwanted.set, initargs=(left,))
    try:
        yield [pool.submit(work, item) for item in items]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        left.set()
        pool.shutdown()


def side_by_side(work: Callable[[Item], Answer], items: Iterable[Item], jobs: int) -> list[Answer]:
    """The answers, in order. Only the main thread hears a signal, so it ends every command."""
    with in_background(work, items, jobs) as futures:
        try:
            return [future.result() for future in futures]
        except (KeyboardInterrupt, SystemExit):
            cancel_all()
            raise


Setting = str | tuple[str, ...]

_REMEDIES = {
    "bubblewrap": "Install the package bubblewrap and allow it user namespaces (Ubuntu's AppArmor "
    "and Docker's default profile block them)",
    "landlock": "Use Linux 6.2 or later with Landlock turned on",
}
_chosen: dict[tuple[Setting, Path], Sandbox] = {}
_choosing = threading.RLock()


def choose(setting: Setting, state: Path) -> Sandbox:
    """The level that the policy names, or for ``auto`` the strongest that works."""
    with _choosing:
        if (setting, state) not in _chosen:
            found = _strongest(state) if setting == "auto" else _named(setting, state)
            _chosen[setting, state] = found
        return _chosen[setting, state]


def cancel_all() -> None:
    """End every job, from any thread. Each ``run``, now or later, raises KeyboardInterrupt."""
    process.cancelled.set()


def _strongest(state: Path) -> Sandbox:
    for level in ("bubblewrap", "landlock"):
        # Only the level's own failure lowers it; a full disk, say, is raised.
        try:
            return _working(level, state)
        except process.NotStarted:
            continue
    return _named("none", state)


def _named(setting: Setting, state: Path) -> Sandbox:
    try:
        return _working(setting, state)
    except process.NotStarted as error:
        name = setting if isinstance(setting, str) else " ".join(setting)
        remedy = _REMEDIES.get(name, "Check that it is installed and runs a command")
        raise SetupError(
            f"The sandbox `{name}` doesn't work here: {error.cause}. "
            f"{remedy}, or change `sandbox` in the policy."
        ) from None


def _working(setting: Setting, state: Path) -> Sandbox:
    sandbox = _make(setting, state.absolute())
    if setting != "none":
        sandbox.prove()
    return sandbox


def _make(setting: Setting, state: Path) -> Sandbox:
    match setting:
        case "bubblewrap" | "landlock" if sys.platform != "linux":
            raise process.NotStarted("it needs Linux")
        case "bubblewrap":
            from cyclegate.sandbox.bubblewrap import Bubblewrap

            return Bubblewrap(state, _program("bwrap"))
        case "landlock":
            from cyclegate.sandbox.landlock import Landlock

            return Landlock(state)
        case "none":
            from cyclegate.sandbox.unmounted import Unmounted

            return Unmounted(state)
        case (program, *options):
            from cyclegate.sandbox.wrapper import wrapper

            return wrapper(state, [_program(program), *options])
        case _:
            raise process.NotStarted("there is no such level")


def _program(name: str) -> str:
    """Relative folders of PATH are passed over: the work could put a program in one."""
    folders = [folder for folder in environment.search_path({}) if folder.startswith("/")]
    if found := shutil.which(name, path=":".join(folders)):
        return str(Path(found).absolute())
    raise process.NotStarted(f"{name} isn't on PATH")
