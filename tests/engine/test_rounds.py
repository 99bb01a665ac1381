"""Rounds on a real repository. examples/night has a whole night with a measured gain."""

import subprocess
import time

import pytest

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.fold import apply
from cyclegate.lifecycle.next_action import Action, next_action
from cyclegate.lifecycle.status import WrongState
from cyclegate.trust.changes import Entry
from cyclegate.trust.reasons import Code, Reason
from tests.agents.scripted import AGENT, costs, hire
from tests.programs import CYCLEGATE

GROWS = 'test $(wc -l < src/a.py) -gt $(git show "$CYCLEGATE_BASE:src/a.py" | wc -l)'
ADD = 'echo "# $CYCLEGATE_ROUND" >> src/a.py'


def rounds_of(world):
    return [event for event in world.events("fix") if event["step"] == "round"]


def test_rounds_stack_and_only_those_that_pass_reach_the_draft(world):
    build = f"""case $CYCLEGATE_ROUND in
        2) echo '# BROKEN' >> src/a.py;;
        3) sed -i s/VALUE/OTHER/ src/a.py;;
        4) {ADD}; grep Round "$CYCLEGATE_FEEDBACK" > src/told;;
        5) {ADD}; echo more >> docs/x.md;;
        6) exit 1;;
        7) ;;
        *) {ADD};;
    esac"""
    head = world.head
    draft = world.draft(build=build, accept=GROWS, rounds=9, patience=3, attempts=1)
    codes = [each.get("reason", {}).get("code") for each in rounds_of(world)]
    assert codes == [
        None,
        "gate-failed",
        "acceptance-failed",
        None,
        "out-of-bounds",
        "build-failed",
        "no-change",
    ]
    assert world.git("show", f"{draft['commit']}:src/a.py") == "VALUE = 1\n# 1\n# 4"
    assert "Round 2: dropped (gate-failed)" in world.git("show", f"{draft['commit']}:src/told")
    assert (world.head, draft["base"]) == (head, head)
    assert "approve" not in world.steps()
    status = world.status()
    assert (status["attempts"], status["candidates"]) == (0, 7)
    assert world.approve()["state"] == "landed"
    world("audit")


def test_kept_rounds_that_fail_on_the_original_base_make_no_draft(world):
    one_more = GROWS.replace("-gt $(", "-eq $((1 + $(") + "))"
    world.register(build=ADD, accept=one_more, rounds=2)
    status = world.run(code=1)
    assert all("kept" in each for each in rounds_of(world))
    assert (status["state"], status["reason"]["code"]) == ("failed", "acceptance-failed")


def test_a_budget_ends_the_rounds_with_what_was_kept(world):
    hire(world, f"grep -i 'is round' >> src/told; {ADD}; {costs(1)}", limits={"usd_per_cycle": 2.5})
    draft = world.draft(build=AGENT, accept=GROWS, rounds=5)
    assert world.git("show", f"{draft['commit']}:src/a.py") == "VALUE = 1\n# 1\n# 2"
    assert "round 2 of 5" in world.git("show", f"{draft['commit']}:src/told")


def test_killed_rounds_go_on_even_after_the_branch_has_moved(world, tmp_path):
    mark = tmp_path / "building"
    world.policy('[workspace]\nsandbox = "none"')
    hang = f"if [ $CYCLEGATE_ROUND = 2 ] && mkdir {mark}; then sleep 60; fi"
    world.register(build=f"{ADD}; {hang}", accept=GROWS, rounds=2)
    with subprocess.Popen([CYCLEGATE, "run"], cwd=world.root) as driver:
        while not mark.exists() and driver.poll() is None:
            time.sleep(0.05)
        driver.kill()
    head = world.commit({"docs/x.md": "# Y\n"})
    draft = world.run()["draft"]
    assert world.git("show", f"{draft['commit']}:src/a.py") == "VALUE = 1\n# 1\n# 2"
    assert draft["base"] == head and "docs/x.md" not in world.changed(draft["commit"])


START = "a" * 40
WORK = ev.Work(START, "b" * 40)
NO_GAIN = Reason(Code.ACCEPTANCE_FAILED, "It failed.")


def after(outcomes, *more, **keys):
    """The status after some rounds: + was kept, - was dropped, and ! was declined."""
    file = ev.Frozen("cycles/fix.toml", Entry("100644", START))
    keys = {"text": "", "branch": "main", "file": file, "title": "", "builder": "script", **keys}
    events = [
        ev.Register(registration=ev.Registration(**keys)),
        ev.Baseline(base=START, start=START, sandbox="none"),
    ]
    for number, sign in enumerate(outcomes, 1):
        outcome = {"kept": WORK} if sign == "+" else {"reason": NO_GAIN, "is_final": sign == "!"}
        events += [ev.Attempt(number=1), ev.Round(number=number, **outcome)]
    status = None
    for event in (*events, *more):
        status = apply(status, event)
    return status


@pytest.mark.parametrize(
    ("outcomes", "patience", "action"),
    [
        ("", 1, Action.BUILD_ROUND),
        ("---", None, Action.BUILD_ROUND),
        ("-+-", 2, Action.BUILD_ROUND),
        ("+--", 2, Action.CONCLUDE),
        ("+!", None, Action.CONCLUDE),
        ("++++", None, Action.CONCLUDE),
    ],
)
def test_when_the_rounds_end(outcomes, patience, action):
    assert next_action(after(outcomes, rounds=4, patience=patience), START) is action


def test_an_interrupted_round_is_built_again_on_what_was_kept():
    status = after("+-", ev.Attempt(number=1, round=3), rounds=3)
    assert (next_action(status, START), status.round) == (Action.BUILD_ROUND, 3)
    assert status.rounds.kept == WORK and WORK.tree in status.needed_objects


def test_a_round_that_is_given_back_is_no_candidate():
    status = after("+", ev.Attempt(number=1), ev.Wait(refund=True), rounds=3)
    assert (status.attempts.used, status.attempts.total) == (0, 1)


def test_a_retry_starts_new_rounds_and_goes_on_counting():
    status = after("--", ev.Fail(reason=NO_GAIN), ev.Retry(), rounds=2)
    assert (status.round, status.attempts.total) == (1, 2)


def test_a_round_cant_go_on_to_a_draft():
    built = (ev.Attempt(number=1), ev.Build(work=WORK), ev.Bound())
    with pytest.raises(WrongState):
        after("+", *built, ev.Gate(results=(), sandbox="none"), rounds=2)
