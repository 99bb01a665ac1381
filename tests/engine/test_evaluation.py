"""Where the checks run, and what a ruling lets past."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.farm import eventually
from tests.programs import CYCLEGATE
from tests.world import FIX, FIXED, toml


def gates(world, top="", **commands):
    """Those with a name in capitals are parallel."""
    tables = (
        f'[[gates]]\nname = "{name}"\nrun = {toml(run)}\nparallel = {toml(name.isupper())}\n'
        for name, run in commands.items()
    )
    world.policy("".join(tables), top=top)


def run(world, name="fix", code=0):
    return world("run", name, "--jobs", 2, "--json", code=code).json


def test_parallel_gates_run_at_once_each_in_a_checkout_of_the_work(world, tmp_path):
    signals = tmp_path / "signals"
    signals.mkdir()
    held = f"echo held; until test -e {signals}/go; do sleep 0.05; done"
    own = f"grep -q 2 src/a.py && mkdir build && {{ {held}; }}"
    top = f"workspace.read = {toml([str(signals)])}"
    gates(world, top, A=own, last="test ! -e build", B=own)
    world.register(attempts=1)

    def outputs():
        return [*Path(os.environ["CYCLEGATE_HOME"]).glob("*/output/fix/*.log")]

    with subprocess.Popen([CYCLEGATE, "run", "--jobs", "2"], cwd=world.root) as driver:
        try:
            eventually(lambda: [path.read_text() for path in outputs()].count("held\n") == 2)
            assert not any("last" in path.name for path in outputs())
        finally:
            (signals / "go").touch()
    assert driver.returncode == 0
    orders = [[each["name"] for each in e["results"]] for e in world.events() if "results" in e]
    assert orders == [["criterion", "tests", "A", "last", "B"]] * 2


def test_the_first_gate_in_order_is_blamed_and_the_rest_are_ended(world):
    gates(world, A=f"sleep 0.5; ! {FIXED} || exit 4", B="exit 5", C="sleep 3600")
    world.register(attempts=1)
    reason = run(world, code=1)["reason"]
    assert reason["code"] == "gate-failed"
    assert reason["message"].startswith("The gate A failed (exit 4)")


def test_no_gate_starts_unless_the_criterion_passes(world):
    gates(world, A="true", B="true")
    world.register(attempts=1, build="echo 3 > src/a.py")
    assert run(world, code=1)["reason"]["code"] == "acceptance-failed"
    assert world("logs", "fix", "--json").json["logs"][-1]["name"].endswith("criterion")


def test_a_gate_that_needs_an_ignored_file_fails_on_the_staged_tree(world):
    gates(world, A="true", B="test -e build/made")
    world.register(attempts=1, build=f"{FIX}; mkdir build; touch build/made")
    reason = run(world, code=1)["reason"]
    assert (reason["code"], reason["paths"]) == ("staged-check-failed", ["build/made"])


def rule_benign(world, rest):
    """The gate's script stops at one finding, and `rest` is what it would run next."""
    script = f"set -e\ncyclegate check numbers --source docs/x.md src/mail.txt\n{rest}\n"
    world.commit({"docs/x.md": "We sell 5 loaves a day.\n", "tests/gate.sh": script})
    build = "echo 'We sell 35 loaves a week.' > src/mail.txt"
    world.register(build=build, accept="test -f src/mail.txt", attempts=1)
    assert world.run()["state"] == "blocked"
    world("adjudicate", "fix", "--benign", "1", "--reason", "Seven days")


@pytest.mark.parametrize(("rest", "state"), [("true", "drafted"), ("false", "failed")])
def test_a_benign_ruling_never_passes_the_rest_of_a_gates_script_unrun(world, rest, state):
    rule_benign(world, rest)
    assert world.run(code=None)["state"] == state
    if state == "drafted":
        assert world.events()[-2]["results"][-1]["cause"] == "1 finding ruled benign"


def test_a_rerun_gets_past_a_benign_finding_to_the_rest_of_the_script(world, monkeypatch):
    world.policy('pass_env = ["BREAK"]')
    rule_benign(world, 'test -z "$BREAK"')
    world.run()
    world.approve()
    world("audit", "--rerun", "fix")
    monkeypatch.setenv("BREAK", "1")
    assert world("audit", "--rerun", "fix", "--json", code=1).json["verdict"] == "fail"


def test_a_control_gets_past_a_benign_finding_to_the_rest_of_the_script(world):
    world.policy('[[gates.controls]]\nname = "broken"\nchange = "echo BROKEN >> src/a.py"')
    rule_benign(world, "! grep -q BROKEN src/a.py")
    assert world.run(code=None)["state"] == "drafted"


def test_a_check_that_passes_may_list_findings_that_need_no_ruling(world):
    world.policy(gate="""echo '{"verdict": "pass", "findings": ["a hint"]}' > $CYCLEGATE_REPORT""")
    assert world.draft()
