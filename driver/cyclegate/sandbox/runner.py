"""The package's entry point: chooses a sandbox level, and runs jobs concurrently.

A level is chosen by running a trial command in it. Each level's module is imported only when it is
needed, to keep start-up fast.
"""

import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from cyclegate.errors import SetupError
from cyclegate.sandbox import environment, process
from cyclegate.sandbox.level import Sandbox
from cyclegate.sandbox.process import NotStarted, unwanted
from cyclegate.sandbox.toolchains import read_start

Item = TypeVar("Item")
Result = TypeVar("Result")

Setting = str | tuple[str, ...]

_APPARMOR_SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_APPARMOR_SYMPTOMS = ("uid map: Permission denied", "RTM_NEWADDR")
_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv")
_WAKE_SECONDS = 0.2
_chosen: dict[tuple[Setting, Path], Sandbox] = {}
_choosing = threading.RLock()


class NoSandbox(SetupError):
    """No level that confines a command works on this machine."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(
            f"Nothing is run, because no sandbox works here ({cause}). {remedy}. To let commands "
            'read and change all of your files instead, set [workspace] sandbox = "none" in the '
            "policy."
        )
        self.cause, self.remedy = cause, remedy


def choose(setting: Setting, state: Path) -> Sandbox:
    """The level that the policy names, or for ``auto`` the strongest that works.

    ``auto`` never chooses ``none``. It raises ``NoSandbox`` instead.
    """
    with _choosing:
        if (setting, state) not in _chosen:
            found = _strongest_level(state) if setting == "auto" else _require_level(setting, state)
            _chosen[setting, state] = found
        return _chosen[setting, state]


def why_none_works(state: Path) -> NoSandbox | None:
    """Return the error that ``auto`` would raise for lack of a sandbox, or None if it has one."""
    try:
        choose("auto", state)
    except NoSandbox as error:
        return error
    return None


def guarantees(level: str) -> str | None:
    """Describe what a level enforces, given its name in the log. No command is run."""
    match level:
        case "bubblewrap":
            from cyclegate.sandbox.bubblewrap import Bubblewrap

            return Bubblewrap.guarantees
        case "landlock":
            # Landlock's guarantees depend on the kernel, so these are this machine's.
            with suppress(ImportError, NotStarted):
                return _create(level, Path()).guarantees
        case "srt":
            from cyclegate.sandbox.wrapper import IsolatingRuntime

            return IsolatingRuntime.guarantees
        case "wrapper":
            from cyclegate.sandbox.wrapper import Wrapper

            return Wrapper.guarantees
        case "none":
            from cyclegate.sandbox.unmounted import Unmounted

            return Unmounted.guarantees
    return None


@contextmanager
def in_background(
    work: Callable[[Item], Result], items: Iterable[Item], jobs: int
) -> Iterator[list[Future[Result]]]:
    """Run ``work`` on each item in threads. Leaving the block cancels whatever hasn't ended."""
    finished = threading.Event()
    pool = ThreadPoolExecutor(jobs, initializer=unwanted.set, initargs=(finished,))
    try:
        yield [pool.submit(work, item) for item in items]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        finished.set()
        pool.shutdown()


def wait_for(futures: Sequence[Future[Result]]) -> None:
    """Wait until all have ended, and handle signals meanwhile.

    The system may give a signal to any thread. Its handler then runs when the main thread wakes.
    """
    while not all(future.done() for future in futures):
        wait(futures, timeout=_WAKE_SECONDS)


def result_of(future: Future[Result]) -> Result:
    wait_for([future])
    return future.result()


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item], jobs: int) -> list[Result]:
    """Run ``work`` on each item in threads, and return the results in order.

    Only the main thread handles signals, so on an interrupt it cancels every command.
    """
    with in_background(work, items, jobs) as futures:
        try:
            return [result_of(future) for future in futures]
        except (KeyboardInterrupt, SystemExit):
            cancel_all()
            raise


def cancel_all() -> None:
    """Cancel every job. From now on, each ``run`` in any thread raises KeyboardInterrupt."""
    process.cancelled.set()


def _strongest_level(state: Path) -> Sandbox:
    causes = {}
    levels = ("bubblewrap", "landlock") if sys.platform == "linux" else ("srt",)
    for level in levels:
        # Fall back only if the level itself fails. Other errors, such as a full disk, are raised.
        try:
            return _create_and_test(level, state)
        except NotStarted as error:
            causes[level] = error.cause
    described = "; ".join(f"{level}: {cause}" for level, cause in causes.items())
    raise NoSandbox(described, _remedy(levels[0], causes[levels[0]]))


def _require_level(setting: Setting, state: Path) -> Sandbox:
    try:
        return _create_and_test(setting, state)
    except NotStarted as error:
        name = setting if isinstance(setting, str) else " ".join(setting)
        raise SetupError(
            f"The sandbox `{name}` doesn't work here: {error.cause}. "
            f"{_remedy(name, error.cause)}, or change `sandbox` in the policy."
        ) from None


def _remedy(level: str, cause: str) -> str:
    if level == "srt" or (level in ("bubblewrap", "landlock") and sys.platform != "linux"):
        return (
            "Install Node.js and sandbox-runtime, which `auto` uses on macOS: "
            "`npm install -g @anthropic-ai/sandbox-runtime`"
        )
    if level == "landlock":
        return "Use Linux 6.2 or later with Landlock turned on"
    if level != "bubblewrap":
        return "Check that it is installed and runs a command"
    if not (program := shutil.which("bwrap")) or "Unknown option" in cause:
        return "Install the package bubblewrap, version 0.6 or later"
    if "mount proc" in cause or any(map(os.path.exists, _CONTAINER_MARKS)):
        return (
            "Start this container with `--security-opt seccomp=unconfined --security-opt "
            "apparmor=unconfined --security-opt systempaths=unconfined`, which in a dev container "
            "go in `runArgs`"
        )
    if any(each in cause for each in _APPARMOR_SYMPTOMS) or read_start(_APPARMOR_SWITCH, 1) == "1":
        path = Path(program).resolve()
        return (
            "AppArmor denies bubblewrap user namespaces, as it does from Ubuntu 24.04. Save the "
            f"profile `abi <abi/4.0>, profile bwrap {path} flags=(unconfined) {{ userns, }}` as "
            "/etc/apparmor.d/bwrap and run `sudo apparmor_parser -r /etc/apparmor.d/bwrap`"
        )
    return (
        "Allow bubblewrap user namespaces, which Docker's default profile, an AppArmor policy or "
        "the sysctl user.max_user_namespaces can deny"
    )


def _create_and_test(setting: Setting, state: Path) -> Sandbox:
    sandbox = _create(setting, state.absolute())
    if setting != "none":
        sandbox.require_working()
    return sandbox


def _create(setting: Setting, state: Path) -> Sandbox:
    match setting:
        case "bubblewrap" | "landlock" if sys.platform != "linux":
            raise NotStarted("it needs Linux")
        case "bubblewrap":
            from cyclegate.sandbox.bubblewrap import Bubblewrap

            return Bubblewrap(state, _find_program("bwrap"))
        case "landlock":
            from cyclegate.sandbox.landlock import Landlock

            return Landlock(state)
        case "none":
            from cyclegate.sandbox.unmounted import Unmounted

            return Unmounted(state)
        case "srt":
            from cyclegate.sandbox.wrapper import IsolatingRuntime

            return IsolatingRuntime(state, [_find_program("srt")])
        case (program, *options):
            from cyclegate.sandbox.wrapper import create_wrapper

            return create_wrapper(state, [_find_program(program), *options])
        case _:
            raise NotStarted("there is no such level")


def _find_program(name: str) -> str:
    if found := shutil.which(name, path=":".join(environment.absolute_search_path({}))):
        return str(Path(found).absolute())
    raise NotStarted(f"{name} isn't on PATH")
