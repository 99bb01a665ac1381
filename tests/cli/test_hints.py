"""What the command line tells an owner about a cycle that is going wrong."""

from tests.world import FIX, World


def test_a_repeated_failure_keeps_its_output_and_a_retry_puts_it_behind(world):
    world.register(accept="echo 'expected 3'; false", attempts=2)
    world.run(code=1)
    assert world("review", "fix", "--json").json["failing_output"] == "expected 3"
    refusal = world.status()["reason"]
    assert refusal["message"].startswith("The criterion failed (exit 1).")
    assert refusal["message"] not in world("retry", "fix").out
    assert refusal["code"] not in world("status").out


def test_mistakes_in_a_cycle_are_named_when_it_is_registered(world):
    world.policy(top='protect = ["docs/**"]')
    world.write({"fix.sh": FIX})
    keys = {"build": "sh fix.sh", "accept": "cat tests/test_typo.py", "attempts": 1}
    warnings = world("register", world.describe(allow=["docs/x.md"], **keys)).err.splitlines()
    for name in ("tests/test_typo.py", "fix.sh", "docs/x.md"):
        assert sum(name in warning for warning in warnings) == 1
    assert "commit your copy of fix.sh" in world.run(code=1)["reason"]["message"]
    assert world("register", world.describe("sound")).err == ""


def test_logs_have_the_controls_and_follow_a_moved_repository(world):
    world.draft(accept="ls; grep -q 2 src/a.py")
    logs = world("logs", "fix", "--json").json["logs"]
    assert ["DONE.md" in each["output"] for each in logs if "controls" in each["name"]] == [True]
    moved = World(world.root.rename(world.root.with_name("moved")))
    assert moved("logs", "fix", "--json").json["logs"] == logs
