"""Running the installed command, and the system programs that some tests need."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests import forks

CYCLEGATE = str(Path(sys.executable).with_name("cyclegate"))


def lacking(what):
    """Skip on a user's machine. CI installs everything, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need(program):
    return shutil.which(program) or lacking(program)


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
