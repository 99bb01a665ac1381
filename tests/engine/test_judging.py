import pytest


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
