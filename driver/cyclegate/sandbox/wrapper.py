"""A sandbox that the owner supplies: any program that runs the command given after it."""

import json
import os
import shlex
import tempfile
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from cyclegate.sandbox import environment
from cyclegate.sandbox.job import Interrupted, Job, Outcome
from cyclegate.sandbox.mounts import Layout
from cyclegate.sandbox.process import READY
from cyclegate.sandbox.toolchains import SYSTEM, Toolchains, host_home, read_start, within_any
from cyclegate.sandbox.unmounted import Call, Unmounted, readable_paths

_EXIT_FILE = ".cyclegate-exit"
_SHARED_BY_SRT = ["/tmp/claude", "/private/tmp/claude"]
"""The folders that sandbox-runtime would let every command write to."""
_SYSTEM_FOLDERS = (
    *SYSTEM,
    *("/dev", "/proc", "/sys", "/run", "/var", "/opt", "/nix"),
    *("/Applications", "/Library", "/System", "/private"),
)

# The script checks write access first, or a denied folder would look like a failed test. It writes
# the command's exit code to a file, because the wrapper's own code may differ.
_SCRIPT = """\
for folder in {writable}; do
    test -w "$folder" || {{ echo "the wrapper has to allow writing to $folder"; exit 1; }}
done
{links}
test -z "$SANDBOX_RUNTIME" || {await_relay} || exit
cd {files} || exit
trap : HUP INT TERM
echo {ready} || exit
({exports}; exec {command})
code=$?
mkdir -p {tmp} && echo $code >{tmp}/{exit_file}
exit $code
"""
# A wrapper that hides a folder by mounting an empty one over it loses the links in there.
_LINK = "test -e {at} || {{ mkdir -p {parent} && ln -s {target} {at}; }} || exit"
# sandbox-runtime starts the relay to its proxy beside the command, and doesn't wait for it.
_AWAIT_RELAY = """
import os, socket, time
port = os.environ.get("HTTP_PROXY", "").rpartition(":")[2]
while port.isdigit() and socket.socket().connect_ex(("127.0.0.1", int(port))):
    time.sleep(0.005)
"""


class Wrapper(Unmounted):
    level = "wrapper"
    guarantees = (
        "Commands get a scrubbed environment and their processes are ended; what they can read, "
        "write and reach is up to the wrapper."
    )
    _uses_proxy = False

    def __init__(self, state: Path, argv: list[str]) -> None:
        super().__init__(state)
        self._argv = argv

    def _command(self, call: Call, job: Job, layout: Layout) -> list[str]:
        return self._argv

    def _variables(self, call: Call, job: Job) -> dict[str, str]:
        return call.env

    def _confine(self, call: Call, job: Job, layout: Layout, stack: ExitStack) -> Call:
        """Wrap the call. The wrapper runs unconfined, so it gets none of the job's variables."""
        variables = self._variables(call, job).items()
        exports = [f"{k}={v}" for k, v in variables if k.isascii() and k.isidentifier()]
        script = _SCRIPT.format(
            writable=shlex.join(call.writable),
            links="\n".join(
                _link_command(path) for path in job.view.read + job.read if _is_live_link(path)
            ),
            await_relay=shlex.join([environment.interpreter(), "-I", "-S", "-c", _AWAIT_RELAY]),
            files=shlex.quote(layout.files),
            ready=READY,
            exports=shlex.join(["export", *exports]),
            command=shlex.join(call.argv),
            tmp=shlex.quote(call.tmp),
            exit_file=_EXIT_FILE,
        )
        Path(call.own, "run").write_bytes(os.fsencode(script))
        folders = environment.absolute_search_path({})
        return replace(
            call,
            argv=[*self._command(call, job, layout), "/bin/sh", f"{call.own}/run"],
            env={"PATH": ":".join(folders), "HOME": host_home(), "TMPDIR": call.tmp},
        )

    def _final_outcome(self, outcome: Outcome, call: Call) -> Outcome:
        if outcome.timed_out or outcome.excess:
            return outcome
        written = read_start(f"{call.tmp}/{_EXIT_FILE}", 3).strip()
        if not (written.isascii() and written.isdigit()):
            raise Interrupted(
                f"The command has no result: the wrapper exited {outcome.exit} before it ended. "
                "Run again, or run `cyclegate doctor`."
            )
        return replace(outcome, exit=int(written) or outcome.exit)


class SandboxRuntime(Wrapper):
    """``srt``, with settings written for each job, which send its traffic to the driver's proxy."""

    guarantees = (
        "sandbox-runtime is configured to allow writes to the workspace alone, to hide your home "
        "and checkout, and to open only the listed hosts; the rest of the machine can be read."
    )
    shuts_network = True
    _uses_proxy = True

    def _denied_paths(self, layout: Layout) -> list[str]:
        return [path for path in (host_home(), layout.owner, *layout.hidden) if path != "/"]

    def _variables(self, call: Call, job: Job) -> dict[str, str]:
        """Leave out the proxy variables, which ``srt`` points at a port inside its sandbox."""
        java = "JAVA_TOOL_OPTIONS"
        dropped = ("http_proxy", "https_proxy", java.lower())
        kept = {name: value for name, value in call.env.items() if name.lower() not in dropped}
        return kept | ({java: job.env[java]} if java in job.env else {})

    def _command(self, call: Call, job: Job, layout: Layout) -> list[str]:
        own_files = Toolchains(excluded=())
        own_files.add_program(self._argv[0])
        denied = self._denied_paths(layout)
        links = map(os.path.abspath, job.view.read + job.read)
        exposed = {*readable_paths(call, layout), *own_files.paths, *links}.difference(
            call.writable
        )
        proxy = {"httpProxyPort": call.ports[0]} if call.ports else {}
        # On macOS a command has no loopback of its own, so listening there also opens the host's.
        listens = {"allowLocalBinding": not {"localhost", "127.0.0.1"}.isdisjoint(job.network)}
        settings = {
            "network": {"allowedDomains": [], "deniedDomains": [], **proxy, **listens},
            "filesystem": {
                "denyRead": denied,
                "allowRead": [*call.writable, *sorted(p for p in exposed if within_any(p, denied))],
                "allowWrite": call.writable,
                "denyWrite": _SHARED_BY_SRT,
            },
        }
        path = Path(call.own, "srt.json")
        path.write_text(json.dumps(settings))
        return [self._argv[0], "--settings", str(path), "--"]


class IsolatingRuntime(SandboxRuntime):
    """The level ``srt``, which ``auto`` uses on macOS. It also hides other people's files."""

    level = "srt"
    guarantees = (
        "Commands read only the workspace, the system's folders and their toolchains, write only "
        "to the workspace, and reach only the listed hosts."
    )
    isolates = True

    def _denied_paths(self, layout: Layout) -> list[str]:
        """Deny each folder by name. What macOS needs below its system's folders isn't published."""
        others = [f"/{name}" for name in os.listdir("/") if f"/{name}" not in _SYSTEM_FOLDERS]
        temporary = ("/tmp", "/var/tmp", tempfile.gettempdir())
        folders = {os.path.realpath(path) for path in (*others, *temporary) if os.path.isdir(path)}
        return sorted({*folders, *super()._denied_paths(layout)} - {"/", *_SYSTEM_FOLDERS})


def create_wrapper(state: Path, argv: list[str]) -> Wrapper:
    """Create the level. ``srt`` denies all writes by default, so a bare one is given settings."""
    bare = os.path.basename(argv[0]) == "srt" and argv[1:] in ([], ["--"])
    if bare and not os.path.exists(f"{host_home()}/.srt-settings.json"):
        return SandboxRuntime(state, argv)
    return Wrapper(state, argv)


def _is_live_link(path: Path) -> bool:
    return path.is_symlink() and path.exists()


def _link_command(path: Path) -> str:
    paths = {"at": path, "parent": path.parent, "target": path.resolve()}
    return _LINK.format_map({name: shlex.quote(str(each)) for name, each in paths.items()})
