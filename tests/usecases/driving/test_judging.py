import pytest


@pytest.mark.parametrize(("rest", "state"), [("true", "drafted"), ("false", "failed")])
def test_a_benign_ruling_never_passes_the_rest_of_a_gates_script_unrun(world, rest, state):
    script = f"set -e\ncyclegate check numbers --source docs/x.md src/mail.txt\n{rest}\n"
    world.commit({"docs/x.md": "We sell 5 loaves a day.\n", "tests/gate.sh": script})
    build = "echo 'We sell 35 loaves a week.' > src/mail.txt"
    world.register(build=build, accept="test -f src/mail.txt", attempts=1)
    assert world.run()["state"] == "blocked"
    world("adjudicate", "fix", "--benign", "1", "--reason", "Seven days")
    assert world.run(code=None)["state"] == state
    if state == "drafted":
        assert world.events()[-2]["results"][-1]["cause"] == "1 finding ruled benign"


def test_a_check_that_passes_may_list_findings_that_need_no_ruling(world):
    world.policy(gate="""echo '{"verdict": "pass", "findings": ["a hint"]}' > $CYCLEGATE_REPORT""")
    assert world.draft()
