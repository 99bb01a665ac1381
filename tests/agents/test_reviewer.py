from cyclegate.config import limits
from cyclegate.engine.project import Project
from cyclegate.lifecycle import events as ev
from cyclegate.schedule import loop
from cyclegate.trust.rulings import Ruling
from tests.agents.scripted import bills, hire, outputs, waits
from tests.world import FIX

GATE = '[[gates]]\nname = "review"\nagent = "bot"\nprompt = "Look for magic numbers."\n'
NO_FINDINGS = """echo '{"findings": []}'"""
NEW_FINDING_EACH_TIME = """echo "{\\"findings\\": [\\"Odd: $(date +%N)\\"]}" """


def rule(world, ruling):
    log = Project.find(world.root).log
    keys = log.read()["fix"].decision.unruled
    rulings = tuple(Ruling(key=key, ruling=ruling, reason="I read it") for key in keys)
    log.append("fix", ev.Adjudicate(rulings=rulings))
    log.append("fix", ev.Unblock())


def test_findings_wait_for_the_owner_and_one_diff_is_paid_for_once(world):
    hire(world, f"cat; touch src/mine || echo denied; {NEW_FINDING_EACH_TIME}", more=GATE)
    world.register()
    assert world.run()["state"] == "blocked"
    output = outputs(world)
    assert all(part in output for part in ("Look for magic numbers.", "+VALUE = 2", "\ndenied\n"))
    assert "Odd" not in str(world.events())

    rule(world, "benign")
    assert world.run()["state"] == "drafted"
    world.commit({"docs/x.md": "# Moved\n"})
    assert world.run()["draft"]["base"] == world.head
    assert world.approve()["state"] == "landed"
    assert len(bills(world)) == 1


def test_a_real_finding_goes_to_the_next_attempt_whose_diff_is_reviewed_afresh(world):
    hire(world, NEW_FINDING_EACH_TIME, more=GATE)
    world.register(build=f'cat "$CYCLEGATE_FEEDBACK"; {FIX}; echo $CYCLEGATE_ATTEMPT > src/b')
    world.run()
    rule(world, "real")
    assert waits(world.run()) == ("blocked", 2, "gate-failed")
    assert "ruled real:\n- Odd: " in outputs(world)


def test_a_reviewer_with_no_findings_passes_only_its_own_gate(world):
    hire(world, NO_FINDINGS, more=GATE)
    assert world.refusal("bad", build=f"{FIX}; echo BROKEN > src/b")["code"] == "gate-failed"
    assert not bills(world)

    world.draft()
    verify = next(event for event in world.events("fix") if event["step"] == "verify")
    assert [result["name"] for result in verify["results"]] == ["criterion", "tests", "review"]


def test_an_unreadable_answer_never_passes_and_fails_the_third_time(world):
    hire(world, "cat", more=GATE)
    world.register(build=f"{FIX}; {NO_FINDINGS} > src/b")
    assert waits(world.run(code=3)) == ("bounded", 1, "setup-error")
    world.run(code=3)
    assert waits(world.run(code=1)) == ("failed", 1, "gate-failed")


def test_a_reviewer_at_its_usage_limit_keeps_the_work_waiting(world):
    hire(world, "exit 75", more=GATE)
    world.register()
    assert waits(world.run()) == ("bounded", 1, "budget")


def test_a_diff_too_large_to_review_goes_to_the_owner(world, monkeypatch):
    monkeypatch.setattr(limits, "REVIEWER_DIFF_BYTES", 10)
    hire(world, NO_FINDINGS, more=GATE)
    world.register()
    assert loop.run(Project.find(world.root))[0].status.state == "blocked"
    assert not bills(world)
