"""Running the installed command, and the system programs that some tests need."""

import functools
import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests import forks

CYCLEGATE = str(Path(sys.executable).with_name("cyclegate"))
_MACHINE = dict(os.environ)

_C_COMPILER = {
    "a C compiler and its library": (
        "echo '#include <stdio.h>\nint main(void) { return 0; }' | cc -x c -o /dev/null -"
    )
}
_CMAKE = _C_COMPILER | {
    "make": "command -v make",
    "CMake 3.21 or newer": "ctest --help | grep -e --output-junit",
}
_JDK = {"a JDK": "java --list-modules | grep jdk.compiler"}
_NODE = {"Node.js 20.8 or newer": """node -e 'require("node:test/reporters").junit.name'"""}
_MAVEN_REPOSITORY = "/usr/share/maven-repo"
_MAVEN_PLUGINS = f"{_MAVEN_REPOSITORY}/org/apache/maven/plugins"

REQUIREMENTS = {
    "bwrap": {"user namespaces": "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true"},
    "cargo": _C_COMPILER | {"a Rust toolchain": "cargo --version && rustc --version"},
    "cc": _C_COMPILER | {"Python's headers": f"test -f '{sysconfig.get_path('include')}/Python.h'"},
    "chromium": {"a browser that starts": "chromium --version"},
    "cmake": _CMAKE,
    "ctest": _CMAKE,
    "java": _JDK,
    "jest": {"jest-junit": 'test -d "$(dirname "$(command -v jest)")/../jest-junit"'},
    "mvn": _JDK
    | {
        "Debian's libmaven-compiler-plugin-java": f"ls {_MAVEN_PLUGINS}/maven-compiler-plugin/3.1",
        "Debian's libsurefire-java": f"ls {_MAVEN_PLUGINS}/maven-surefire-plugin/2.12.4",
        "Debian's junit4": f"ls {_MAVEN_REPOSITORY}/junit/junit/4.x",
    },
    "node": _NODE,
    "npm": _NODE,
    "redis-server": {"redis-cli": "command -v redis-cli"},
    "srt": {"ripgrep and socat": "command -v rg && command -v socat"},
    "strace": {"permission to trace a process": "strace -o /dev/null true"},
}
"""What the tests need beyond a program itself, each with a shell command that looks for it."""


def lacking(what):
    """Skip on a user's machine. CI installs everything, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need(program):
    """Return a program's path. Skips if the program, or anything that it needs, is missing."""
    path = shutil.which(program) or lacking(program)
    for what, command in REQUIREMENTS.get(program, {}).items():
        if not _succeeds(command):
            lacking(f"{what}, for {program}")
    return path


def need_isolation():
    """Skip unless an agent may build. Under a mutant, bubblewrap can't start, but Landlock can."""
    probe = "import landlockpy; exit(landlockpy.abi_version() < 10)"
    has_bubblewrap = all(map(_succeeds, REQUIREMENTS["bwrap"].values()))
    if not (has_bubblewrap or _succeeds(shlex.join([sys.executable, "-c", probe]))):
        lacking("bubblewrap, or a recent Landlock")


@functools.cache
def _succeeds(command):
    done = subprocess.run(command, shell=True, env=_MACHINE, capture_output=True)
    return done.returncode == 0


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def cyclegate(*args, cwd=None, env=None, stdin=b"", code=None):
    """Run the command as a user would. With `code`, assert that it exits so."""
    # Python reads these as it starts, so they need a new interpreter.
    is_fresh = any(name.startswith(("PYTHON", "LC_", "LANG")) for name in env or ())
    options = {"cwd": cwd, "env": os.environ | (env or {}), "input": stdin}
    if is_fresh:
        done = subprocess.run([CYCLEGATE, *map(str, args)], capture_output=True, **options)
    else:
        done = forks.run(args, **options)
    ran = Ran(done.returncode, done.stdout.decode(), done.stderr.decode())
    assert "Traceback" not in ran.err, ran.err
    assert code in (None, ran.code), f"exit {ran.code}\n{ran.out}\n{ran.err}"
    return ran
