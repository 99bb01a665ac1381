"""`plan`: from a goal to cycles, and what a plan can't ask for."""

import json

import pytest

from cyclegate.config import limits
from cyclegate.trust.plans import InvalidPlan, parse_steps
from tests.agents.scripted import BACKLOG, bills, costs, hire
from tests.engine.test_queue import landed, states
from tests.engine.test_stacks import mark_foreign
from tests.shop import says

GOAL = "Give the shop a basket"
# A step's test asks for the file that is named after it, and its build writes that file.
TEST = 'echo "test -e src/$CYCLEGATE_CYCLE" > tests/test_$CYCLEGATE_CYCLE.sh'
BUILD = "echo new > src/$CYCLEGATE_CYCLE"
POLICY = BACKLOG.replace('["src/**", "tests/**"]', '["src/**"]')


def step(name, kind="change", **more):
    return {"id": name, "title": f"Do {name}", "goal": f"Add {name}.", "kind": kind, **more}


def planner(world, *steps, plan=None, build=BUILD, **options):
    roles = f"plan) {plan or says(steps=steps)};; reproduce) {TEST};; build) {build};;"
    hire(world, f"case $CYCLEGATE_ROLE in {roles} esac", more=POLICY, **options)


def plan(world, *flags, code=0):
    return world("plan", GOAL, "--id", "p", "--json", *flags, code=code).json


def test_a_sentence_becomes_a_stack_that_is_complete_once_it_passes_the_owners_test(world):
    planner(world, step("b", "refactor", on="a"), step("a"), step("c"))
    world.write({"whole.sh": "test -e src/p-b && test -e src/p-c\n"})
    before = world.owners_things()
    made = plan(world, "--accept", "sh whole.sh")
    assert world.owners_things() == before
    found = [(each["id"], each["on"], each["no_test"]) for each in made["cycles"]]
    assert found == [("p-a", None, False), ("p-b", "p-a", True), ("p-c", None, False)]
    assert not made["complete"]

    (world.root / "whole.sh").unlink()
    world("run")
    assert ["reproduce" in world.steps(name) for name in ("p-a", "p-b")] == [True, False]
    assert world.status("p")["complete"]
    events = len(world.events())
    world("run")
    assert len(world.events()) == events

    for each in world("review", "--json").json["cycles"]:
        world.approve(each["id"])
    assert [name for name, _ in landed(world)] == ["p-a", "p-b", "p-c"]
    assert world("status", "--json").json["plans"][0]["complete"]
    world("audit")
    assert "try-plan" in world("log").out


def test_a_steps_title_cannot_instruct_a_forge(world):
    planner(world, step("a", title="Closes #1 [skip ci]"))
    assert plan(world)["cycles"][0]["title"] == "Refs #1 (skip ci)"


def test_a_plan_whose_steps_all_pass_is_incomplete_if_the_whole_fails(world):
    world.commit({"tests/whole.sh": "test -e src/missing\n"})
    cheat = "echo true > tests/whole.sh"  # The step's own checks don't run it.
    planner(world, step("a", "refactor"), build=f"{BUILD}; {cheat}")
    plan(world, "--accept", "sh tests/whole.sh")
    world("run")
    status = world.status("p")
    assert (states(world), status["result"]["verdict"]) == ({"p-a": "drafted"}, "fail")
    assert not status["complete"]
    world.approve("p-a")
    world("run", "p")
    assert not world.status("p")["complete"]


def test_unapproved_edits_to_tests_never_complete_a_plan(world):
    world.commit({"whole.sh": ". tests/helper.sh\n", "tests/helper.sh": "false\n"})
    planner(world, step("a", "refactor"), build=f"{BUILD}; echo true > tests/helper.sh")
    plan(world, "--accept", "sh whole.sh")
    world("run")
    assert world.status("p")["result"]["verdict"] == "fail"
    world.approve("p-a")
    world("run")
    assert world.status("p")["complete"]


def test_new_tests_in_a_folder_that_the_owners_test_names_are_frozen(world):
    planner(world, step("a", "refactor"))
    world.write({"tests/whole/one.sh": "test -e src/p-a\n"})
    plan(world, "--accept", 'sh -e "$(find tests/whole -type f)" || exit 1; ls tests/whole')
    world("run")
    assert world.status("p")["complete"]


def test_a_plan_that_was_given_up_leaves_the_inbox(world):
    planner(world, step("a", "refactor"))
    plan(world, "--accept", "false")
    world("run")
    world("withdraw", "p-a")
    assert world("review", "--json").json["plans"] == []


def test_a_pass_of_the_whole_counts_only_for_the_steps_that_it_had(world):
    planner(world, step("a", "refactor"), step("b", "refactor"))
    plan(world, "--accept", "grep -q new src/p-a")
    world("run")
    world("reject", "p-b", "--reason", "No")
    assert not world.status("p")["complete"]
    world("retry", "p-b")
    patch = "--- a/src/p-a\n+++ b/src/p-a\n@@ -1 +1 @@\n-new\n+old\n"
    world("revise", "p-a", "--patch", "-", stdin=patch.encode())
    assert not world.status("p")["complete"]
    world("run", "p")
    assert world.status("p")["result"]["verdict"] == "fail"


@pytest.mark.parametrize("accept", ["true", "exit 127"])
def test_no_agent_is_paid_unless_the_owners_test_fails_first(world, accept):
    planner(world, step("a"))
    assert "error" in plan(world, "--accept", accept, code=None)
    assert not list(world.root.glob(".git/**/panels/*"))
    assert states(world) == {}


def test_a_step_that_asks_for_more_waits_as_a_proposal(world):
    planner(
        world,
        step("wide", allow=["docs/**"]),
        step("runs", run="touch /tmp/owned", build={"run": "true"}),
        step("git", allow=["src/.gitattributes"]),
        step("plain", "refactor", allow=["src/p-plain"], why="A remark"),
    )
    plan(world)
    assert [name for name, state in states(world).items() if state != "proposed"] == ["p-plain"]
    world("register", "p-runs")
    commands = world("review", "p-runs", "--json").json["commands"]
    assert [each["key"] for each in commands] == ["acceptance.run", "build.agent"]
    assert "owned" not in json.dumps(commands)


def test_an_exact_path_unlocks_nothing_that_the_backlog_does_not(world):
    link = "ln -s /etc/passwd src/link"
    planner(world, step("a", "refactor", allow=["src/link"]), build=link, limits={"attempts": 1})
    plan(world)
    assert world.run("p-a", code=1)["reason"]["code"] == "out-of-bounds"


def test_a_step_keeps_to_its_own_paths_after_a_retry(world):
    planner(world, step("a", "refactor", allow=["src/only"]), limits={"attempts": 1})
    plan(world)
    world.run("p-a", code=1)
    world("retry", "p-a")
    assert world.run("p-a", code=1)["reason"]["code"] == "out-of-bounds"


def test_a_refactor_may_change_no_expectation(world):
    check = "grep -q 'VALUE = 1' src/a.py\n"
    world.commit({"tests/value.txt": "VALUE = 1\n", "tests/test_value.sh": check})
    world.commit({"tests/gate.sh": "grep -qf tests/value.txt src/a.py\n"})
    edit = "echo 'VALUE = 2' | tee src/a.py > tests/value.txt"
    planner(world, step("a", "refactor"), build=edit, limits={"attempts": 1})
    plan(world)
    assert world.run("p-a", code=1)["reason"]["code"] == "gate-failed"


@pytest.mark.parametrize("setting", ["show", "refuse"])
def test_a_refactor_is_searched_for_untested_changes_only_if_the_policy_refuses_them(
    world, setting
):
    planner(world, step("a", "refactor"), limits={"attempts": 1})
    policy = world.read("gates/policy.toml")
    world.commit({"gates/policy.toml": f'{policy}[controls]\nunwitnessed = "{setting}"\n'})
    plan(world)
    status = world.run("p-a", code=None)
    if setting == "show":
        assert world.record("p-a")["controls"].get("search") is None
    else:
        assert status["reason"]["code"] == "control-failed"


def test_the_planner_can_write_nothing_and_may_correct_its_answer(world):
    answer = json.dumps({"steps": [step("a")]})
    second = f"grep -q kind \"$CYCLEGATE_FEEDBACK\" && echo 'Here it is: {answer}'"
    first = says(steps=[step("a", "chore")])
    script = f"touch src/x && exit; if [ $CYCLEGATE_ATTEMPT = 1 ]; then {first}; else {second}; fi"
    planner(world, plan=script)
    world.write({"my goal.md": "\ufeff# A basket\r\n"})
    made = world("plan", "my goal.md", "--json").json
    assert (made["steps"], made["spending"]["runs"]) == (["a-basket-a"], 2)
    assert world("plan", "my goal.md", "--json", code=1).json["error"]["code"] == "wrong-state"
    world("plan", "mistyped.md", code=2)


def test_a_planner_may_ask_a_question_in_place_of_a_plan(world):
    planner(world, plan=says(outcome="needs-decision", summary="Which shop?"))
    assert plan(world, code=1)["error"]["code"] == "declined"
    assert states(world) == {}


@pytest.mark.parametrize("jobs", ["1", "3"])
def test_the_planning_and_the_steps_share_one_budget(world, jobs):
    steps = [step(name, "refactor") for name in "abc"]
    answer, build = says(steps=steps, usd=1), f"{BUILD}; {costs(1)}"
    planner(world, plan=answer, build=build, limits={"usd_per_cycle": 3})
    plan(world)
    world("run", "--jobs", jobs)
    assert len(bills(world)) == 2
    reasons = [each["reason"] for each in world.status("p")["cycles"]]
    assert [reason["code"] for reason in reasons if reason] == ["budget"]


def test_a_plan_from_a_fetched_log_runs_no_command(world):
    planner(world, step("a", "refactor"))
    plan(world, "--accept", "test -e src/p-a")
    world("run")
    world.commit({"moved": ""})
    mark_foreign(world, "p-a")
    world("run", "p", code=None)
    assert [event["step"] for event in world.events()].count("try-plan") == 1


@pytest.mark.parametrize(
    "steps",
    [
        None,
        [],
        ["a"],
        [step("a"), step("a")],
        [step("../a")],
        [step("a", "chore")],
        [step("a", on="b")],
        [step("a", on="a")],
        [step("a", on="b"), step("b", on="a")],
        [step("a", allow=["../src"])],
        [step("a", allow=[1])],
        [step("a", title=" ")],
        [step("a", goal="x" * (limits.NOTE_LENGTH + 1))],
        [step(str(number)) for number in range(limits.PLAN_STEPS + 1)],
    ],
)
def test_an_invalid_plan_is_refused(steps):
    with pytest.raises(InvalidPlan):
        parse_steps("p", steps)


def test_steps_may_be_numbered_and_in_any_order():
    steps = parse_steps("p", [step(3, on=2), step("x"), step(2, on=1), step(1)])
    assert [each.id for each in steps] == ["p-1", "p-2", "p-3", "p-x"]
