"""Runs `cyclegate` in a fork of an interpreter that has its imports behind it.

Each run is still a process of its own, with real files for its streams. The imports would
otherwise be most of the suite's time. Run as a program, this file is that interpreter.
"""

import atexit
import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
TIMEOUT = 300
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


def _start():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server = subprocess.Popen([sys.executable, "-m", "tests.forks"], cwd=ROOT, **pipes)
    atexit.register(server.communicate)
    return server


def _serve():
    for name in ("filelock", "cyclegate.cli.run", "cyclegate.engine.driver"):
        importlib.import_module(name)
    from cyclegate.cli.main import main
    from cyclegate.engine.project import parse_cycle, parse_policy
    from cyclegate.git.command import Git

    Git(ROOT).run("version")
    parse_policy(b"gates = [{name = 'a', run = 'b'}]", "")
    parse_cycle("title = 'a'\nallow = 'b'\nacceptance.run = 'c'", "")
    gc.freeze()
    while line := sys.stdin.readline():
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        else:
            _become(*json.loads(line))
            sys.exit(main())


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
