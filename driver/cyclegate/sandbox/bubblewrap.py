"""The strongest level: private namespaces, with the workspace mounted at the checkout's path."""

import json
import os
import shlex
import signal
import socket
import stat
import sys
import tempfile
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from pathlib import Path

import msgspec

from cyclegate.errors import SetupError
from cyclegate.files import remove
from cyclegate.sandbox import environment, service_starter, toolchains
from cyclegate.sandbox.job import Job, Outcome
from cyclegate.sandbox.level import Sandbox
from cyclegate.sandbox.mounts import Access, Layout, Mount
from cyclegate.sandbox.process import READY, Launch, NotStarted, ServiceFailed, supervise
from cyclegate.state_files import StateFile, boot_id, read_state, write_state

_DRIVER_DIR = "/run/cyclegate"
_HOME = f"{_DRIVER_DIR}/home"
_UNPRIVILEGED_ID = 1000
_PROXY_PORT = 61080

# The shell is process 1, so bwrap returns only when every other process has ended. It waits for a
# line from the driver, because --die-with-parent misses a parent that dies before it takes effect.
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--cap-drop", "ALL"),
    *("--die-with-parent", "--new-session", "--as-pid-1"),
)
_SCRIPT = f'echo {READY} && read -r _ || exit; (exec "$@") <{{stdin}}; exit'

# A socket stays in the network namespace where it was created. These are created inside and passed
# to the driver, which can then answer on the command's own loopback without a relay in the sandbox.
_LISTEN = """
import socket, sys
made = [socket.create_server(("127.0.0.1", int(port))) for port in sys.argv[1:]]
for port in sys.argv[2:]:
    try: made.append(socket.create_server(("::1", int(port)), family=socket.AF_INET6))
    except OSError: pass
socket.send_fds(socket.socket(fileno=0), [b"."], [each.fileno() for each in made])
"""


class _OverlayProbe(StateFile, frozen=True):
    """Records that overlays worked, and in which circumstances, to avoid testing them again."""

    circumstances: str = ""


class Bubblewrap(Sandbox):
    level = "bubblewrap"
    guarantees = (
        "Commands see only the workspace, the system and their toolchains, reach only the listed "
        "hosts, and leave no process behind."
    )
    shuts_network = True
    isolates = True
    _has_own_loopback = True

    def __init__(self, state: Path, program: str) -> None:
        super().__init__(state)
        self._program = program
        self._can_overlay_shares = True
        self._probe_file = state / "overlays"

    @cached_property
    def overlays(self) -> bool:
        with suppress(OSError):
            if read_state(self._probe_file, _OverlayProbe).circumstances == self._circumstances():
                return True
        try:
            self.run_trial(overlay=True)
        except SetupError:
            return False
        with suppress(OSError):
            write_state(self._probe_file, _OverlayProbe(self._circumstances()))
        return True

    def _circumstances(self) -> str:
        """Describe everything that decides whether overlays work."""
        program, mounts = os.stat(self._program), os.readlink("/proc/self/ns/mnt")
        disk, user = self._state.stat().st_dev, os.geteuid()
        return f"{boot_id()} {mounts} {user} {disk} {program.st_ino} {program.st_ctime_ns}"

    def _run(self, job: Job, layout: Layout) -> Outcome:
        _make_mount_points(layout)
        if not self._can_overlay_shares:
            return self._start(job, layout, overlay_shares=False)
        try:
            return self._start(job, layout, overlay_shares=True)
        except NotStarted:
            # Without this file, the next run tests the level again.
            self._probe_file.unlink(missing_ok=True)
            # Overlays need bubblewrap 0.11, and a kernel and a file system that allow them.
            outcome = self._start(job, layout, overlay_shares=False)
            self._can_overlay_shares = False
            return outcome

    def _start(self, job: Job, layout: Layout, *, overlay_shares: bool) -> Outcome:
        with ExitStack() as stack:
            options = _Options(stack)
            options.add_files(job, layout, overlay_shares)
            python = options.add_driver(layout)
            env = options.add_user(job)
            script = _SCRIPT.format(stdin=f"{_DRIVER_DIR}/stdin" if job.stdin else os.devnull)
            if job.services:
                script = f"{_services_command(job, python)}&&{script}"
            if not job.network:
                return _supervise(options.launch(self._program, job, env, script), job)

            from cyclegate.sandbox.proxy import Proxy, proxy_variables

            proxy = stack.enter_context(Proxy(job.network))
            forwarded = proxy.hosts.loopback_ports
            port = next(n for n in range(_PROXY_PORT, 65536) if n not in forwarded)
            listen = shlex.join([python, "-I", "-S", "-c", _LISTEN, *map(str, [port, *forwarded])])

            def serve(control: socket.socket) -> None:
                first, *others = socket.recv_fds(control, 1, 1 + 2 * len(forwarded))[1]
                proxy.serve(socket.socket(fileno=first))
                for fd in others:
                    proxy.forward(socket.socket(fileno=fd))

            env |= proxy_variables(port, env)
            launch = options.launch(self._program, job, env, f"{listen}&&{script}")
            return proxy.annotate(_supervise(launch._replace(on_ready=serve), job), job)


def _services_command(job: Job, python: str) -> str:
    program = f"{_DRIVER_DIR}/lib/cyclegate/sandbox/service_starter.py"
    services = msgspec.json.encode(job.services).decode()
    return shlex.join([python, "-I", "-S", program, f"{_DRIVER_DIR}/services", services])


def _supervise(launch: Launch, job: Job) -> Outcome:
    """Run the job. Raise ``ServiceFailed`` if it was a service, not the sandbox, that failed."""
    try:
        return supervise(launch, job)
    except NotStarted as error:
        output, found, problem = error.cause.rpartition(service_starter.FAILED)
        if not found:
            raise
        printed = f" It printed: {output.strip().rstrip('.')}." if output else ""
        raise ServiceFailed(f"The service {problem}.{printed}") from None


class _Options:
    """Builds bwrap's options, and holds the file descriptors that they refer to."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._fds: list[int] = []
        self._options = list(_ISOLATION)

    def _add(self, *options: str) -> None:
        self._options += options

    def _pass_fd(self, fd: int) -> str:
        self._stack.callback(os.close, fd)
        self._fds.append(fd)
        return str(fd)

    def _pass_data(self, content: bytes) -> str:
        with tempfile.TemporaryFile() as file:  # Conda's Python has no os.memfd_create.
            file.write(content)
            file.seek(0)
            return self._pass_fd(os.dup(file.fileno()))

    def add_files(self, job: Job, layout: Layout, overlay_shares: bool) -> None:
        """Mount the layout, and the job's standard input and home."""
        if "/" in layout.mounts:
            self._add("--ro-bind", "/", "/", "--tmpfs", "/run", "--tmpfs", "/tmp")
        self._add("--proc", "/proc", "--dev", "/dev")
        for path in ("/tmp", "/var/tmp", "/run/lock"):
            self._add("--perms", "1777", "--dir", path)
        if layout.mounts.keys().isdisjoint(("/", "/var", "/var/run")):
            self._add("--symlink", "../run", "/var/run")
        # If the driver is root, the command would own root's files in /proc.
        self._add("--remount-ro", "/proc")
        for path in environment.HARDWARE:
            self._add("--ro-bind-try", path, path)
        for at, mount in layout.mounts.items():
            if mount.access is Access.WORKSPACE and (overlay := job.view.overlay):
                work = os.path.realpath(overlay.work)
                for lower in reversed(layout.layers[1:]):
                    self._add("--overlay-src", lower)
                self._add("--overlay", layout.layers[0], work, at)
                self._stack.callback(_make_removable, f"{work}/work")
            elif at != "/":
                self._add(*_mount_options(at, mount, overlay_shares))
        if job.read_only:
            self._add("--remount-ro", layout.owner)
        if job.stdin:
            self._add("--ro-bind", os.path.realpath(job.stdin), f"{_DRIVER_DIR}/stdin")
        if not job.home:
            self._add("--dir", _HOME)
            for name, target in layout.home_links.items():
                self._add("--symlink", target, f"{_HOME}/{name}")
            for name, content in environment.home_files(layout.home_links).items():
                self._add("--perms", "0644", "--file", self._pass_data(content), f"{_HOME}/{name}")
        self._add("--chdir", layout.owner)

    def add_driver(self, layout: Layout) -> str:
        """Put ``cyclegate`` on PATH, and return the path of its Python."""
        python = environment.interpreter()
        if layout.on_host(python) != python:
            prefix = os.path.realpath(sys.base_prefix)
            self._add("--ro-bind", prefix, f"{_DRIVER_DIR}/python")
            python = f"{_DRIVER_DIR}/python/{os.path.relpath(python, prefix)}"
        for name, source in environment.driver_parts().items():
            self._add("--ro-bind", source, f"{_DRIVER_DIR}/{name}")
        script = self._pass_data(environment.launcher_script(_DRIVER_DIR, python))
        self._add("--perms", "0555", "--file", script, f"{_DRIVER_DIR}/bin/cyclegate")
        return python

    def add_user(self, job: Job) -> dict[str, str]:
        """Add a named, non-root account, which some tools require. Return the environment."""
        uid, gid = os.geteuid() or _UNPRIVILEGED_ID, os.getegid() or _UNPRIVILEGED_ID
        home = os.path.abspath(job.home) if job.home else _HOME
        self._add("--uid", str(uid), "--gid", str(gid))
        for path, content in environment.system_files(uid, gid, home).items():
            if toolchains.file_type(path) == stat.S_IFREG:
                self._add("--ro-bind-data", self._pass_data(content), path)
        env = {"USER": environment.USER, "LOGNAME": environment.USER, **job.env}
        return environment.scrubbed(env, home=home, tmp="/tmp", own=_DRIVER_DIR)

    def launch(self, program: str, job: Job, env: dict[str, str], script: str) -> Launch:
        # The variables go in a file, so that they don't affect bwrap or show in a process list.
        for name, value in env.items():
            self._add("--setenv", name, value)
        reading, writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._stack.callback(os.close, reading)
        self._add("--info-fd", self._pass_fd(writing))
        options = self._pass_data(os.fsencode("\0".join([*self._options, ""])))
        argv = [program, "--args", options, "/bin/sh", "-c", script, "cyclegate", *job.argv]
        return Launch(argv, self._fds, partial(_send_signal, reading, bytearray()))


def _mount_options(at: str, mount: Mount, overlay_shares: bool) -> tuple[str, ...]:
    match mount.access:
        case Access.LINK:
            return "--symlink", mount.source, at
        case Access.HIDE if os.path.isdir(mount.source):
            return "--tmpfs", at
        case Access.HIDE:
            return "--ro-bind", os.devnull, at
        case Access.WRITE | Access.WORKSPACE:
            return "--bind", mount.source, at
        case Access.SHARE if overlay_shares and os.path.isdir(mount.source):
            return "--overlay-src", mount.source, "--tmp-overlay", at
        case _:
            return "--ro-bind", mount.source, at


def _make_mount_points(layout: Layout) -> None:
    """Prepare the shares' mount points: bwrap creates missing ones, but would follow a link."""
    for name, source in layout.shares.items():
        wanted = stat.S_IFDIR if os.path.isdir(source) else stat.S_IFREG
        kinds = [toolchains.file_type(f"{layer}/{name}") for layer in layout.layers]
        if next(filter(None, kinds), wanted) == wanted:
            continue
        path = Path(layout.layers[0], name)
        remove(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        if wanted == stat.S_IFDIR:
            path.mkdir()
        else:
            path.touch()


def _make_removable(folder: str) -> None:
    """The kernel leaves a folder of mode 0 in an overlay's work folder. Make it removable."""
    with suppress(OSError):
        os.chmod(folder, 0o700)


def _send_signal(info_fd: int, info: bytearray, bwrap: int, number: signal.Signals) -> None:
    """Signal the sandbox's first process, whose id bwrap reports, or else bwrap itself."""
    with suppress(BlockingIOError):
        info += os.read(info_fd, 4096)
    try:
        first = json.loads(info)["child-pid"]
    except ValueError:
        first = bwrap
    with suppress(ProcessLookupError):
        (os.kill if number == signal.SIGKILL else os.killpg)(first, number)
