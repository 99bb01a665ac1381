"""The hooks that git's settings can define, from git 2.54."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from cyclegate.git.command import Git
from tests.programs import lacking

NAME = "hook.a=b.c"
EVENTS = ("reference-transaction", "post-index-change", "post-checkout", "post-merge")


@pytest.fixture
def new_git(monkeypatch):
    monkeypatch.setenv("PATH", f"{sys.prefix}/new-git/bin:{os.environ['PATH']}")
    version = subprocess.check_output([shutil.which("git"), "version"], text=True)
    if [int(part) for part in re.findall(r"\d+", version)[:2]] < [2, 54]:
        lacking("git 2.54")


def test_each_hook_is_turned_off_by_name(world):
    world.git("config", "--global", f"{NAME}.event", EVENTS[0])
    assert f"{NAME}.enabled=0" in Git(world.root).line("var", "-l").splitlines()


@pytest.mark.slow  # CI installs that git for one Python only.
def test_no_hook_runs_in_a_whole_cycle(new_git, world, tmp_path):
    trace = tmp_path / "trace"
    world.git("config", "--global", f"{NAME}.command", f"echo >> {trace}")
    for event in EVENTS:
        world.git("config", "--global", "--add", f"{NAME}.event", event)
    world.git("branch", "proof")
    trace.unlink()
    world.draft()
    assert world.approve()["state"] == "landed"
    assert not trace.exists()
