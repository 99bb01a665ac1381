"""Whose fault a failure is, on real repositories."""

import json
import os
import random
import subprocess
import sys

import pytest

from tests.agents.scripted import AGENT, hire, waits
from tests.agents.test_accounts import failed, item, outage
from tests.programs import CYCLEGATE, need
from tests.world import FIX, FIXED, World

BREAK, REPAIR = {"src/b.py": "BROKEN\n"}, {"src/b.py": "fine\n"}
TOLD = 'cp "$CYCLEGATE_FEEDBACK" src/told'

# A test runner for which each line of tests/suite.txt is a name and a shell command.
RUNNER = """\
import os
cases, failed = "", False
skipped = open(os.environ.get("CYCLEGATE_SKIP", os.devnull)).read().split()
for line in open("tests/suite.txt"):
    name, command = line.split(" ", 1)
    if f"suite.{name}" in skipped:
        continue
    code = os.system(command)
    failure = f'<failure message="status {code}"/>' if code else ""
    cases += f'<testcase classname="suite" name="{name}">{failure}</testcase>'
    failed = failed or bool(failure)
open(os.environ["CYCLEGATE_REPORT"], "w").write(f"<testsuite>{cases}</testsuite>")
raise SystemExit(failed)
"""
RUN_SUITE = f"{sys.executable} -SI tests/run.py"
SOUND = "sound ! grep -rq BROKEN src\n"


def with_suite(world, suite, keys="", gate=RUN_SUITE):
    world.commit({"tests/run.py": RUNNER, "tests/suite.txt": suite})
    world.policy(f"junit = true\n{keys}", gate=gate)


class Weather:
    """Makes the next runs of a gate on the work fail or get killed. It needs no sandbox."""

    UNSANDBOXED = '[workspace]\nsandbox = "none"'

    def __init__(self, folder):
        self.file = folder / "weather"
        self.file.write_text("")
        self.command = (
            f"if [ $CYCLEGATE_ATTEMPT != 0 ]; then next=$(head -1 {self.file}); "
            f'sed -i 1d {self.file}; eval "$next"; fi'
        )

    def forecast(self, *commands):
        self.file.write_text("".join(f"{command}\n" for command in commands))

    def install(self, world, keys=""):
        world.policy(f"{keys}\n{self.UNSANDBOXED}", gate=f"{self.command}; sh tests/gate.sh")
        return self


def test_a_test_that_fails_on_the_base_holds_the_work_until_the_branch_is_fixed(world):
    with_suite(world, f"{SOUND}old false\n", 'known_failures = "wait"')
    world.register()
    status = world.run()
    assert waits(status) == ("bounded", 1, "base-failing")
    assert "suite.old" in status["reason"]["message"]
    events = world.events()
    world("run")
    world.run()
    assert world.events() == events
    world.commit({"tests/suite.txt": f"{SOUND}old true\n"})
    world("run")
    assert (world.status()["state"], world.steps().count("attempt")) == ("drafted", 1)


def test_with_only_an_exit_code_the_cycle_says_so_and_retry_goes_on_building(world):
    world.commit(BREAK)
    world.register(build=f"{FIX}; test $CYCLEGATE_ATTEMPT = 1 || rm src/b.py")
    status = world.run()
    assert waits(status) == ("bounded", 1, "base-failing")
    assert "Only its exit code" in status["reason"]["message"]
    world("retry", "fix")
    status = world.run()
    assert (status["state"], status["attempts"]) == ("drafted", 2)


def test_new_work_can_be_submitted_in_place_of_held_work(world):
    world.commit(BREAK)
    world.register(build=None)
    for files, state in (({"src/a.py": "VALUE = 2\n"}, "bounded"), (REPAIR, "drafted")):
        world.write(files)
        world("submit", "fix")
        assert world.run()["state"] == state


def test_a_gate_that_needs_an_earlier_gates_files_has_them_on_the_base_too(world):
    second = '[[gates]]\nname = "second"\nrun = "test -d build && sh tests/gate.sh"'
    world.policy(second, gate="mkdir build")
    assert world.refusal(build=f"{FIX}; echo BROKEN > src/b.py")["code"] == "gate-failed"


@pytest.mark.parametrize(
    "keys",
    [
        {"accept": f"{FIXED} && sh tests/gate.sh"},
        {"accept": "sh tests/gate.sh", "acceptance": {"before": "pass"}},
    ],
    ids=["breaks the criterion", "breaks the baseline"],
)
def test_approved_work_outlasts_a_break_that_is_reverted(world, keys):
    digest = world.draft(**keys)["digest"]
    world.approve("fix", "--no-wait")
    world.commit(BREAK)
    assert world.run()["reason"]["code"] == "base-failing"
    world.git("gc", "-q", "--prune=now")
    world.git("revert", "--no-edit", "HEAD")
    world("run")
    status = world.status()
    assert (status["state"], status["attempts"], status["draft"]["digest"]) == ("landed", 1, digest)


def test_verified_work_is_held_if_the_base_breaks_its_record(world):
    world.draft(records=[{"path": "docs/list.json", "upsert": {"id": "a"}}])
    world.commit({"docs/list.json": "not JSON"})
    assert waits(world.run()) == ("gated", 1, "base-failing")


def test_verified_work_is_refused_if_it_fails_twice_where_the_base_passes(world):
    world.draft(attempts=1)
    world.commit({"tests/gate.sh": f"! {FIXED}\n"})
    assert waits(world.run(code=1)) == ("failed", 1, "gate-failed")


@pytest.mark.parametrize("seed", [1, 2])
def test_no_sequence_of_moves_and_faults_uses_an_attempt_or_loses_work(world, tmp_path, seed):
    weather, dice = Weather(tmp_path).install(world), random.Random(seed)
    digest = world.draft(attempts=1)["digest"]
    world.approve("fix", "--no-wait")
    mishaps = {
        "break": lambda: world.commit(BREAK),
        "kill": lambda: weather.forecast("kill -9 $$", "kill -9 $$"),
        "no program": lambda: weather.forecast("exit 127", "exit 127"),
    }
    for name in dice.sample(sorted(mishaps), len(mishaps)):
        world.commit({**REPAIR, "docs/x.md": name})
        mishaps[name]()
        status = world.run(code=None)
        assert status["reason"]["code"] == ("base-failing" if name == "break" else "setup-error")
        weather.forecast()
    world.commit(REPAIR)
    status = world.run()
    assert (status["state"], status["draft"]["digest"]) == ("landed", digest)
    assert world.steps().count("attempt") == 1 and not {"refuse", "fail"} & {*world.steps()}


def test_known_failures_are_tolerated_and_named_and_controls_need_a_new_failure(world):
    control = '[[gates.controls]]\nname = "{}"\nchange = "echo {} >> src/a.py"\n'
    keys = control.format("noticed", "BROKEN")
    with_suite(world, f"{SOUND}old false\n", keys)
    world.draft()
    assert world("review", "fix", "--json").json["gates"][0]["known_failures"] == ["suite.old"]
    assert "suite.old" in world("review", "fix").out
    assert world.events()[-2]["results"][1]["known_failures"] == ["suite.old"]
    world.approve()
    world("audit", "--rerun", "fix")
    with_suite(world, f"{SOUND}old false\n", keys + control.format("missed", "harmless"))
    reason = world.refusal("next", build="touch src/c", accept="test -f src/c")
    assert reason["code"] == "control-failed" and "missed" in reason["message"]


@pytest.mark.parametrize(
    ("gate", "build", "code"),
    [
        (RUN_SUITE, "echo BROKEN > src/b.py", "gate-failed"),
        (RUN_SUITE, "sed -i /^other/d tests/suite.txt", "gate-failed"),
        (f"{RUN_SUITE} && false", "true", "base-failing"),
    ],
    ids=["a new failure", "a deleted test", "a chain"],
)
def test_a_known_failure_hides_nothing_else(world, gate, build, code):
    with_suite(world, f"{SOUND}old false\nother true\n", gate=gate)
    world.register(build=f"{FIX}; {build}", allow=["src/**", "tests/suite.txt"], attempts=1)
    assert world.run(code=None)["reason"]["code"] == code


def test_a_pass_after_a_failure_is_shown_as_flaky_unless_the_work_touches_a_test(world, tmp_path):
    weather = Weather(tmp_path).install(world)
    weather.forecast("exit 1")
    world.draft(attempts=1)
    assert world("review", "fix", "--json").json["gates"][0]["flaky"] == ["tests"]
    assert "flaky" in world("review", "fix").out
    weather.forecast("exit 1")
    keys = {"build": "touch tests/new", "accept": "test -f tests/new", "allow": ["tests/new"]}
    assert world.refusal("next", **keys)["code"] == "gate-failed"


def test_work_that_was_cut_short_is_shown_to_the_next_attempt_and_stays_on_a_ref(world):
    first = "echo half > src/half; exit 1"
    draft = world.draft(build=f"if [ $CYCLEGATE_ATTEMPT = 1 ]; then {first}; fi; {TOLD}; {FIX}")
    assert "+half" in world.git("show", f"{draft['commit']}:src/told")
    assert "src/half" not in world.changed(draft["commit"])
    [kept] = [event["work"]["tree"] for event in world.events() if event["step"] == "keep"]
    assert kept in world.git("for-each-ref", "refs/cyclegate")
    world.approve()
    assert kept not in world.git("for-each-ref", "refs/cyclegate")


@pytest.mark.parametrize(("ending", "attempts"), [("exit 75", 1), ("sleep 60", 2)])
def test_an_agent_that_was_stopped_is_shown_what_it_had_done(world, ending, attempts):
    resume = f'grep -q +half "$CYCLEGATE_FEEDBACK" && {FIX} && exit'
    hire(world, f"{resume}; echo half > src/half; {ending}")
    world.register(build={**AGENT, "timeout": 2})
    world.run()
    status = world.run()
    assert (status["state"], status["attempts"]) == ("drafted", attempts)


@pytest.mark.parametrize(
    ("preset", "said", "code"),
    [
        ("claude", [{"type": "assistant"}, outage(529, "Overloaded")], "setup-error"),
        ("codex", [item("reasoning"), failed("You hit your spend cap.")], "budget"),
    ],
)
def test_a_provider_that_fails_after_a_tool_call_uses_no_attempt(world, preset, said, code):
    lines = "".join(f"{json.dumps(each)}\n" for each in said)
    world.write({f"bin/{preset}": f"#!/bin/sh\necho half > src/half\ncat <<E\n{lines}E\nexit 1\n"})
    (world.root / "bin" / preset).chmod(0o755)
    world.commit()
    hire(world, preset=preset, more='[workspace]\nenv = { PATH = "bin:/usr/bin:/bin" }')
    world.register(build=AGENT, attempts=1)
    assert waits(world.run(code=None)) == ("baselined", 0, code)
    assert "keep" in world.steps()


def test_a_clone_without_the_work_says_what_to_fetch(world, tmp_path):
    digest = world.draft()["digest"]
    world.git("clone", "-q", "--no-local", ".", tmp_path / "clone")
    clone = World(tmp_path / "clone")
    clone.commit({"docs/x.md": "moved\n"})
    message = clone.run(code=3)["reason"]["message"]
    assert not {"refuse", "fail"} & {*clone.steps()}
    subprocess.run(message.split("`")[1], shell=True, cwd=clone.root, check=True)
    assert clone.run()["draft"]["digest"] == digest


def test_a_build_that_fills_the_disk_is_named_and_its_attempts_run_out(world):
    world.register(build="cat /dev/zero > src/big", attempts=2)
    small_disk = [need("bwrap"), "--dev-bind", "/", "/", "--size", str(2**23), "--tmpfs", "/mnt"]
    done = subprocess.run(
        [*small_disk, CYCLEGATE, "run", "fix", "--json"],
        cwd=world.root,
        env=os.environ | {"CYCLEGATE_HOME": "/mnt/state"},
        capture_output=True,
    )
    status = json.loads(done.stdout)
    assert waits(status) == ("failed", 2, "build-failed")
    assert "The build filled the disk" in status["reason"]["message"]


def test_the_policy_that_init_writes_lets_work_past_a_red_pytest_test(world):
    world.git("rm", "-qr", "gates")
    tests = "def test_old(): assert False\ndef test_good(): pass\n"
    options = "[pytest]\naddopts = --disable-plugin-autoload\n"
    world.write({"pytest.ini": options, "tests/test_a.py": tests})
    world.commit()
    world("init")
    assert "reruns" not in world.read("gates/policy.toml")
    world.commit()
    world.draft(attempts=1)
    [gate] = world("review", "fix", "--json").json["gates"]
    assert gate["known_failures"] == ["tests.test_a.test_old"]
