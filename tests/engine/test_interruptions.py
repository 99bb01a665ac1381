"""A build's edits survive whatever ends its driver."""

import os
import signal
import subprocess

import pytest

from tests.agents.scripted import AGENT, hire
from tests.programs import CYCLEGATE
from tests.sandbox.levels import need_level
from tests.sandbox.world import eventually, processes
from tests.world import FIX

NAP = f"62.{os.getpid()}"
SETUP = '[workspace.setup]\nrun = "echo x > made-by-setup"\n'


def build(edits):
    resume = f'[ $CYCLEGATE_ATTEMPT = 1 ] || {{ cp "$CYCLEGATE_FEEDBACK" src/told; {FIX}; exit; }}'
    return f"{resume}; {edits}; sleep {NAP}"


def interrupt(world, number, env=None):
    command = [CYCLEGATE, "run", "fix"]
    with subprocess.Popen(command, cwd=world.root, env=os.environ | (env or {})) as driver:
        eventually(lambda: processes(f"sleep\0{NAP}"))
        driver.send_signal(number)
    eventually(lambda: not processes(f"sleep\0{NAP}"))


def told(world, **options):
    return world.git("show", f"{world.run(**options)['draft']['commit']}:src/told")


@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
@pytest.mark.slow
def test_after_kill_9_the_next_attempt_gets_the_diff_whatever_ran_between(world, sandbox):
    need_level(sandbox)
    world.policy(f'[workspace]\nsandbox = "{sandbox}"\n{SETUP}')
    world.register(build=build("echo half > src/half; rm docs/x.md"))
    interrupt(world, signal.SIGKILL)
    world.draft("other", build="touch src/other", accept="test -e src/other")
    world.approve("other")
    feedback = told(world)
    assert "\n+half" in feedback and "\n-# X" in feedback
    assert "made-by-setup" not in feedback and "src/other" not in feedback
    assert world.steps().count("keep") == 1
    world("audit")


def test_a_closed_terminal_hands_the_work_on_at_once(world):
    world.register(build=build("echo half > src/half"))
    interrupt(world, signal.SIGHUP)
    assert world.steps()[-1] == "keep"
    assert "\n+half" in told(world)
    assert world.steps().count("keep") == 1


def test_the_last_attempts_work_waits_for_a_retry(world):
    world.register(build=build("echo half > src/half"), attempts=1)
    interrupt(world, signal.SIGKILL)
    assert world.run(code=1)["state"] == "failed"
    [kept] = [event for event in world.events() if event["step"] == "keep"]
    assert world.git("show", f"{kept['work']['tree']}:src/half") == "half"


def test_rescued_work_that_holds_a_secret_is_dropped(world):
    env = {"BOT_KEY": "made-up-key-0123"}
    hire(world, build("echo $BOT_KEY > src/key"), pass_env="BOT_KEY")
    world.register(build=AGENT)
    interrupt(world, signal.SIGKILL, env)
    assert "src/key" not in told(world, env=env)
    assert env["BOT_KEY"] not in world.git("cat-file", "--batch-all-objects", "--batch")
