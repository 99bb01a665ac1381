"""An owner's checkout, a workspace and a state folder, with one sandbox over them.

Other processes import this file, so it avoids pytest, which is slow to load.
"""

import os
import subprocess
import sys
import time
import venv as standard_venv
from pathlib import Path

from msgspec.structs import replace

from cyclegate.sandbox.job import Job, View
from cyclegate.sandbox.runner import _create

PYTHON = os.path.realpath(sys.executable)
WRAPPERS = {"wrapper": ("env", "--"), "bare-srt": ("srt", "--")}


def write(path, text="", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, errors="surrogateescape")
    path.chmod(mode)
    return path


def script(path, body):
    return write(path, f"#!/bin/sh\n{body}\n", 0o755)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def venv(path):
    """Make a virtual environment, and return its site-packages."""
    standard_venv.create(path, symlinks=True)
    return next(path.glob("lib/python*/site-packages"))


def processes(word):
    """The live processes whose command line contains the word."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if word.encode() in path.read_bytes():
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class World:
    def __init__(self, root, level):
        self.root, self.level = root, level
        self.owner, self.state = root / "owner", root / "state"
        self.files, self.exchange = self.state / "files", self.state / "exchange"
        self.output = self.state / "output"
        for folder in (self.owner / ".git", self.files, self.exchange):
            folder.mkdir(parents=True, exist_ok=True)
        self.view = View(
            files=self.files, owner=self.owner, hidden=(self.owner / ".git", self.state)
        )
        self.sandbox = _create(WRAPPERS.get(level, level), self.state / "sandbox")

    def see(self, **changes):
        self.view = replace(self.view, **changes)

    def job(self, command, **more):
        argv = ("/bin/sh", "-c", command) if isinstance(command, str) else tuple(map(str, command))
        fixed = {"view": self.view, "timeout": 20, "output": self.output}
        return Job(argv=argv, exchange=self.exchange, **fixed | more)

    def run(self, command, **more):
        return self.sandbox.run(self.job(command, **more))

    @property
    def printed(self):
        return self.output.read_text(errors="surrogateescape")

    def says(self, command, **more):
        """What a command prints, which must succeed."""
        assert self.run(command, **more).exit == 0, self.printed
        return self.printed.strip()

    def finds(self, program, **env):
        return self.sandbox.finds(str(program), self.view, env, ())

    def driver(self, code, python=sys.executable, **popen):
        """Run Python code in another process, which has the same `world`."""
        start = (
            "from pathlib import Path; from tests.sandbox.world import World\n"
            f"world = World(Path({str(self.root)!r}), {self.level!r})\n"
        )
        root = Path(__file__).parents[2]
        return subprocess.Popen([python, "-c", start + code], cwd=root, **popen)
