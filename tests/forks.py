"""Runs `cyclegate` in a fork of an interpreter that has already imported the package.

Each run is still a process of its own, with real files for its streams. The imports would
otherwise be most of the suite's time. Run as a program, this file is that interpreter.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
TIMEOUT = 300
# Importing the first would run a command. The rest are large, rarely needed, and slow each fork.
NOT_PRELOADED = ("cyclegate.__main__", "cyclegate.mcp", "cyclegate.web")
_idle = []


def run(args, *, cwd, env, input=b"", before=None):
    """Like `subprocess.run`. `before` is a module, a function and arguments to call first."""
    server = _idle.pop() if _idle else _start()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "0").write_bytes(input)
        request = [list(map(str, args)), str(cwd or os.getcwd()), env, folder, before]
        print(json.dumps(request, default=str), file=server.stdin, flush=True)
        code = int(server.stdout.readline())
        _idle.append(server)
        out, err = (Path(folder, name).read_bytes() for name in "12")
    return subprocess.CompletedProcess(args, code, out, err)


def disable_fsync():
    """Stop this process's git commands from waiting for the disk, which only a power cut needs.

    Moving the tests to /dev/shm would do the same, but the Landlock sandbox lets every command
    write there, so tests of containment would mean nothing.
    """
    from cyclegate.git import command

    command._OPTIONS += ("-c", "core.fsync=none")


def _start():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server = subprocess.Popen([sys.executable, "-m", "tests.forks"], cwd=ROOT, **pipes)
    atexit.register(server.communicate)
    return server


def _preload(name):
    """Import a module or package, and everything in it."""
    module = importlib.import_module(name)
    for child in pkgutil.iter_modules(getattr(module, "__path__", ()), f"{name}."):
        if child.name not in NOT_PRELOADED:
            _preload(child.name)


def _warm_up():
    """Do once what every run would do: lazy imports, building schemas, and reading the system."""
    for name in ("filelock", "structlog"):
        importlib.import_module(name)
    from cyclegate.config.fields import Table
    from cyclegate.engine.project import parse_policy
    from cyclegate.git.command import Git
    from cyclegate.sandbox.job import View
    from cyclegate.sandbox.mounts import Layout

    Git(ROOT).run("version")
    tables = Table.__subclasses__()
    for table in tables:
        table.model_rebuild()
        tables += table.__subclasses__()
    parse_policy(b"gates = [{name = 'a', run = 'b'}]", "")
    Layout(View(files=ROOT / "tests", owner=ROOT / "tests"), {})


def _serve():
    _preload("cyclegate")
    from cyclegate.cli.main import program

    disable_fsync()
    _warm_up()
    gc.freeze()
    while line := sys.stdin.readline():
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        else:
            _become(*json.loads(line))
            program()


def _become(args, cwd, env, folder, before):
    os.setsid()
    signal.alarm(TIMEOUT)
    for number, mode in enumerate((os.O_RDONLY, *[os.O_WRONLY | os.O_CREAT | os.O_APPEND] * 2)):
        os.dup2(os.open(f"{folder}/{number}", mode), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = [str(Path(sys.executable).with_name("cyclegate")), *args]
    if before:
        module, function, *arguments = before
        getattr(importlib.import_module(module), function)(*arguments)


if __name__ == "__main__":
    _serve()
