"""What runs on macOS and in containers, as far as Linux can show it."""

import os
import signal
import subprocess
import sys
import uuid

import pytest

from cyclegate.errors import SetupError
from cyclegate.sandbox import runner
from tests.agents.scripted import AGENT, hire
from tests.programs import need
from tests.sandbox.levels import need_level, under
from tests.sandbox.world import eventually, processes, script, write
from tests.world import FIX, World

# These choose their own code by the platform, so they must be loaded as on Linux.
AS_A_MAC = """
import psutil, subprocess, sys, sysconfig, urllib.request, uuid
sysconfig.get_config_vars()
sys.platform = "darwin"
"""


def test_on_a_mac_an_agent_builds_under_sandbox_runtime(tmp_path):
    need_level("srt")
    world = World.create(tmp_path / "repo")
    private = write(tmp_path / "elsewhere/file", "private")
    hire(world, f"! cat {private} && ! cat {world.root}/.git/config && git log && {FIX}")
    write(tmp_path / "lib/sitecustomize.py", AS_A_MAC)
    world.register(build=AGENT, attempts=1)
    status = world.run(env={"PYTHONPATH": str(tmp_path / "lib")})
    assert (status["state"], status["sandbox"]) == ("drafted", "srt")
    assert "src/a.py" in world.changed(status["draft"]["commit"])
    assert not [path for path in world.changed(status["draft"]["commit"]) if path[0] == "."]


def test_a_mac_without_sandbox_runtime_is_told_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setenv("PATH", str(tmp_path))
    for setting in ("auto", "bubblewrap"):
        with pytest.raises(SetupError, match="npm install -g @anthropic-ai/sandbox-runtime"):
            runner.choose(setting, tmp_path)
    with pytest.raises(SetupError, match="srt: "):  # It is what `auto` tried.
        runner.choose("auto", tmp_path)


@under("none")
@pytest.mark.parametrize(
    "start",
    ["(setsid {child} &)", "(env -i setsid {child} & sleep 1)"],
    ids=["orphaned-at-once", "with-no-variables"],
)
@pytest.mark.parametrize("ending", ["exit", "sleep 60"])
def test_descendants_are_ended_without_linuxs_calls(world, start, ending):
    word = uuid.uuid4().hex
    child = f"""sh -c "trap '' TERM; touch started; sleep 90; true" {word[:9]}""{word[9:]}"""
    command = f"{start.format(child=child)}; until test -e started; do :; done; touch on; {ending}"
    with world.driver(f"{AS_A_MAC}world.run({command!r})") as driver:
        eventually((world.files / "on").exists)
        if ending != "exit":
            assert processes(word)
            driver.send_signal(signal.SIGKILL)
    eventually(lambda: not processes(word))


def test_a_container_that_masks_proc_is_told_how_to_unmask_it(tmp_path, monkeypatch):
    refusal = "bwrap: Can't mount proc on /newroot/proc: Operation not permitted"
    script(tmp_path / "bin/bwrap", f'echo "{refusal}" >&2; exit 1')
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    with pytest.raises(SetupError, match="systempaths=unconfined"):
        runner.choose("bubblewrap", tmp_path / "state")


def test_the_workflow_for_a_mac_is_valid(request):
    workflow = request.config.rootpath / ".github/workflows/macos.yml"
    subprocess.run([need("actionlint"), workflow], check=True)
