"""A standalone program that runs one command, then kills every process that it started.

It substitutes for a PID namespace. It has its own session, so it outlives a killed driver for long
enough to clean up. On Linux it adopts orphans. Other systems have no such call, so there it keeps
track of the command's descendants. It starts with every job, so it imports little, and nothing from
the package.
"""

import ctypes
import marshal
import os
import select
import signal
import sys

TYPE_CHECKING = False  # This saves importing typing.
if TYPE_CHECKING:
    from psutil import Process

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_LANDLOCK_RESTRICT_SELF = 446
_CAPABILITY_VERSION_3 = 0x20080522
_TRACKING_SECONDS = 0.2
_libc = ctypes.CDLL(None, use_errno=True)


def _check_errno(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _prctl(option: int, value: int) -> None:
    _check_errno(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def _confine(ruleset: int) -> None:
    """Drop all capabilities and apply a Landlock ruleset."""
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    header, nothing = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    _check_errno(_libc.capset(header, nothing))
    _check_errno(_libc.syscall(*map(ctypes.c_long, (_LANDLOCK_RESTRICT_SELF, ruleset, 0))))
    os.close(ruleset)


def _start(
    argv: list[str], env: dict[str, str], cwd: str, stdin: str, ruleset: int | None, *, linux: bool
) -> int:
    if pid := os.fork():
        return pid
    try:
        os.setpgid(0, 0)
        if linux:
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.dup2(os.open(stdin, os.O_RDONLY), 0)
        os.chdir(cwd)
        if ruleset is not None:
            _confine(ruleset)
        os.execve(argv[0], argv, env)
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        os._exit(1)


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue
    return found


def _send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


class _Tracker:
    """Finds a command's processes where orphans can't be adopted.

    A process belongs to the command if it was ever seen below one that does, or if it has the
    command's home or temporary folder in its environment, as a daemon usually still does.
    """

    def __init__(self, folders: list[str], libraries: str) -> None:
        sys.path.append(libraries)
        import psutil

        self._psutil, self._folders = psutil, tuple(folders)
        self._reaper = psutil.Process()
        self._known = {self._reaper}

    def note_descendants(self) -> None:
        self._known = {each for each in self._known if each.is_running()}
        parents = {each: each.info["ppid"] for each in self._psutil.process_iter(["ppid"])}
        pids = [each.pid for each in self._known]
        for pid in pids:
            children = {each for each, parent in parents.items() if parent == pid} - self._known
            self._known |= children
            pids += [each.pid for each in children]

    def kill_all(self) -> None:
        """Stop each process before killing any, so that none can start another unseen."""
        stopped = {self._reaper}
        while True:
            self._known.update(self._marked())
            self.note_descendants()
            if self._known <= stopped:
                break
            for each in self._known - stopped:
                _send(each.pid, signal.SIGSTOP)
            stopped |= self._known
        for each in stopped - {self._reaper}:
            _send(each.pid, signal.SIGKILL)
        self._psutil.wait_procs(stopped - {self._reaper}, timeout=_TRACKING_SECONDS)

    def _marked(self) -> "list[Process]":
        marked = []
        for each in self._psutil.process_iter(["environ"]):
            variables = each.info["environ"] or {}
            folders = (variables.get("HOME", ""), variables.get("TMPDIR", ""))
            if any(folder.startswith(self._folders) for folder in folders):
                marked.append(each)
        return marked


def _wait(command: int, driver: int, signals: int, tracker: _Tracker | None) -> int:
    """Return the command's exit code, or return early if the driver cancels it or dies."""
    while True:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == command:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code
        if tracker:
            tracker.note_descendants()
        readable = select.select([0, signals], [], [], _TRACKING_SECONDS if tracker else 1)[0]
        received = os.read(signals, 256) if signals in readable else b""
        if signal.SIGTERM in received:
            _send(-command, signal.SIGTERM)
        # A fork of the driver may hold its end of the socket open, so watch the parent too.
        if (
            signal.SIGHUP in received
            or os.getppid() != driver
            or (0 in readable and _has_driver_hung_up())
        ):
            return 128 + signal.SIGKILL


def _has_driver_hung_up() -> bool:
    try:
        return not os.read(0, 256)
    except ConnectionError:
        return True


def _kill_all(command: int) -> None:
    """Kill children until none is left. The reaper adopts the children of each one killed."""
    _send(-command, signal.SIGKILL)
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            killed = [pid for pid in _children() if _send(pid, signal.SIGKILL)]
            if not killed:
                return
            for pid in killed:
                os.waitpid(pid, 0)
    except ChildProcessError:
        return


def main() -> None:
    with open(int(sys.argv[1]), "rb") as file:
        driver, scratch, call, linux, libraries = marshal.load(file)
    tracker = None
    if linux:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    else:
        tracker = _Tracker(scratch, libraries)
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    command = _start(*call, linux=linux)
    try:
        code = _wait(command, driver, signals, tracker)
    finally:
        if tracker:
            tracker.kill_all()
            _send(-command, signal.SIGKILL)
        else:
            _kill_all(command)
    try:
        if code == 128 + signal.SIGKILL:
            # The driver may be dead, and then nobody else removes these.
            import shutil

            for folder in scratch:
                shutil.rmtree(folder, ignore_errors=True)
    finally:
        os._exit(code)


if __name__ == "__main__":
    main()
