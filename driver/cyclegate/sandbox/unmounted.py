"""Runs commands without mounts: the level ``none``, and the base of Landlock and wrappers."""

import marshal
import os
import signal
import socket
import sys
import tempfile
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.errors import SetupError
from cyclegate.files import remove
from cyclegate.sandbox import environment, toolchains
from cyclegate.sandbox.job import Job, Outcome
from cyclegate.sandbox.level import Sandbox, link_home
from cyclegate.sandbox.mounts import Access, Layout
from cyclegate.sandbox.process import READY, Launch, supervise
from cyclegate.sandbox.repoint import Repointer

_REAPER = str(Path(__file__).with_name("reaper.py"))


class Call(Struct, frozen=True, kw_only=True):
    """A job, prepared for the reaper to start."""

    argv: list[str]
    env: dict[str, str]
    tmp: str
    own: str
    """A folder for this job alone, which it may read."""
    writable: list[str]
    ports: list[int] = []
    """Loopback ports that the job may connect to. The first is the proxy's."""
    ruleset: int | None = None


class Unmounted(Sandbox):
    level = "none"
    guarantees = (
        "Commands get a scrubbed environment and their processes are ended, but they can read, "
        "write and reach whatever your account can."
    )
    shuts_network = False
    isolates = False
    _confines_reads = False
    _uses_proxy = True

    def _confine(self, call: Call, job: Job, layout: Layout, stack: ExitStack) -> Call:
        """Add this level's restrictions, and a shell that prints ``READY`` once they apply."""
        script = f'echo {READY} && exec "$@"'
        return replace(call, argv=["/bin/sh", "-c", script, "cyclegate", *call.argv])

    def _final_outcome(self, outcome: Outcome, call: Call) -> Outcome:
        return outcome

    def _run(self, job: Job, layout: Layout) -> Outcome:
        if job.view.overlay:
            raise SetupError(
                f"The workspace can't be used: it is an overlay, and the sandbox `{self.level}` "
                "has no mounts. Run `cyclegate doctor`."
            )
        if ":" in os.path.realpath(self._state) + layout.files:
            raise SetupError(
                "The state folder can't be used: its path has a colon, so it can't be on PATH. "
                "Set CYCLEGATE_HOME to another folder."
            )
        self._state.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            scratch = _scratch(stack, "job-", os.path.realpath(self._state))
            # Sockets are made here, and their paths can't be as long as the state folder's.
            tmp = _scratch(stack, "cyclegate-", None)
            call = _prepare(job, layout, scratch, tmp)
            proxy = None
            if job.network and self._uses_proxy:
                from cyclegate.sandbox.proxy import Proxy, proxy_variables

                proxy = stack.enter_context(Proxy(job.network))
                listener = socket.create_server(("127.0.0.1", 0))
                port = listener.getsockname()[1]
                proxy.serve(listener)
                ports = [port, *proxy.hosts.loopback_ports]
                call = replace(call, env=call.env | proxy_variables(port, call.env), ports=ports)
            call = self._confine(call, job, layout, stack)

            instructions = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
            stdin = os.path.abspath(job.stdin or os.devnull)
            start = (call.argv, call.env, layout.files, stdin, call.ruleset)
            system = (sys.platform == "linux", _psutil_folder())
            instructions.write(marshal.dumps((os.getpid(), [scratch, tmp], start, *system)))
            instructions.seek(0)
            argv = [environment.interpreter(), "-I", "-S", _REAPER, str(instructions.fileno())]
            fds = [fd for fd in (instructions.fileno(), call.ruleset) if fd is not None]
            launch = Launch(argv, fds, _send_signal, tmp=tmp)
            outcome = self._final_outcome(supervise(launch, job), call)
            return proxy.annotate(outcome, job) if proxy else outcome


def readable_paths(call: Call, layout: Layout) -> list[str]:
    """The host paths that a command needs to read, apart from those that it writes."""
    exposed = [
        each.source
        for each in layout.mounts.values()
        if each.access not in (Access.HIDE, Access.LINK)
    ]
    python = os.path.dirname(os.path.dirname(environment.interpreter()))
    driver = [python] if toolchains.within_any(python, [layout.owner, *layout.hidden]) else []
    exposed += layout.copies
    return [*exposed, call.own, *driver, *environment.driver_parts().values()]


def _prepare(job: Job, layout: Layout, scratch: str, tmp: str) -> Call:
    own, home = f"{scratch}/own", os.path.realpath(job.home or f"{scratch}/home")
    if not job.home:
        os.mkdir(home)
        link_home(home, layout)
    for folder in ("bin", "lib"):
        os.makedirs(f"{own}/{folder}")
    for name, source in environment.driver_parts().items():
        os.symlink(source, f"{own}/{name}")
    launcher = Path(own, "bin", "cyclegate")
    launcher.write_bytes(environment.launcher_script(own, environment.interpreter()))
    launcher.chmod(0o555)

    env = environment.scrubbed(job.env, home=home, tmp=tmp, own=own)
    argv, env = Repointer(layout, own).repoint(job.argv, env)
    writable = [home, tmp, os.path.realpath(job.exchange), *layout.copies.values()]
    return Call(
        argv=argv,
        env=env,
        tmp=tmp,
        own=own,
        writable=writable if job.read_only else [*writable, layout.files],
    )


def _psutil_folder() -> str:
    """Where the reaper finds psutil, since it runs outside any virtual environment."""
    spec = find_spec("psutil")
    assert spec and spec.origin
    return str(Path(spec.origin).parents[1])


def _scratch(stack: ExitStack, prefix: str, parent: str | None) -> str:
    folder = os.path.realpath(tempfile.mkdtemp(prefix=prefix, dir=parent))
    stack.callback(_discard, folder)
    return folder


def _discard(folder: str) -> None:
    with suppress(OSError):
        remove(folder)


def _send_signal(reaper: int, number: signal.Signals) -> None:
    """Signal the reaper. KILL is sent as HUP, since the reaper must survive to do the killing."""
    os.kill(reaper, signal.SIGHUP if number == signal.SIGKILL else number)
