"""The package as a user gets it. These are the only tests that use the package index."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.programs import need

ROOT = Path(__file__).parent.parent
MACHINE = dict(os.environ)
"""With the real home, which has the index's address and the installer's cache."""
OWN_FILES = "import importlib.metadata as m; print(*m.files('cyclegate'), sep='\\n')"


def run(*command, code=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert code in (None, done.returncode), done.stdout + done.stderr
    return done


def uv(*args, cwd):
    pip = run(
        sys.executable, "-m", "pip", "config", "get", "global.index-url", code=None, env=MACHINE
    )
    index = MACHINE.get("PIP_INDEX_URL") or pip.stdout.strip()
    env = {"UV_DEFAULT_INDEX": index} if index else {}
    env |= {name: value for name, value in MACHINE.items() if not name.startswith("GIT_")}
    run(need("uv"), *args, "--quiet", cwd=cwd, env=env)


@pytest.fixture
def source(tmp_path):
    """A new repository of the project's files. This folder may come from a tarball."""
    copy = tmp_path / "source"
    run("git", "init", "-q", copy)
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    if not (ROOT / ".git").exists():
        listing[1:1] = [f"--git-dir={copy / '.git'}", f"--work-tree={ROOT}"]
    for name in run(*listing, cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run("git", "add", "-A", cwd=copy)
    run("git", "commit", "-qm", "The source", cwd=copy)
    return copy


def install_and_demonstrate(requirement, folder):
    """Gives the installed command."""
    uv("venv", "--python", sys.executable, "env", cwd=folder)
    python, command = folder / "env/bin/python", folder / "env/bin/cyclegate"
    uv("pip", "install", "--python", python, requirement, cwd=folder)
    paths = run(python, "-I", "-c", OWN_FILES).stdout.splitlines()
    tops = {path.split("/")[0] for path in paths if not path.endswith("bin/cyclegate")}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"cyclegate"}
    bare = os.environ | {"PATH": f"{Path(need('git')).parent}:{os.defpath}"}
    demo = json.loads(run(command, "demo", "shop", "--json", cwd=folder, env=bare).stdout)
    assert [cycle["state"] for cycle in demo["cycles"]] == [
        *("drafted", "failed", "failed"),
        *("drafted", "failed"),  # From the two bug reports.
    ]
    assert demo["next"]["approve"].startswith(str(command))
    return command


def test_the_wheel_runs_the_demo_and_names_the_extras_that_it_lacks(source, tmp_path):
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, cwd=source)
    [wheel] = tmp_path.glob("*.whl")
    command = install_and_demonstrate(wheel, tmp_path)
    run("git", "init", "-q", tmp_path / "new")
    run(command, "init", "--agents-md", cwd=tmp_path / "new")  # Its templates are in the wheel.
    assert "doctor" in run(command, "--help").stdout
    for name, extra in {"serve": "web", "mcp": "mcp", "worker": "workers"}.items():
        lacking = run(command, name, code=3, cwd=tmp_path / "shop", input="", timeout=60)
        assert f"pip install '.[{extra}]'" in lacking.stderr


def test_a_git_url_runs_the_demo(source, tmp_path):
    install_and_demonstrate(f"git+{source.as_uri()}", tmp_path)
