"""Attempts, waiting and replay."""

import subprocess
import time

from cyclegate.engine.project import Project
from cyclegate.lifecycle.progress import Progress
from cyclegate.schedule import loop
from tests.programs import CYCLEGATE
from tests.world import FIX, HOLD_OVERLAPS

LINES = "".join(f"line {n}\n" for n in range(20))


def touching(name):
    return {"build": f"touch src/{name}", "accept": f"test -f src/{name}"}


def editing(line, word):
    return {"build": f"sed -i 's/^line {line}$/{word}/' src/t", "accept": f"grep -q {word} src/t"}


def test_an_attempt_starts_clean_and_is_told_why_the_last_was_refused(world):
    told = 'for w in out-of-bounds docs/x.md +stray; do grep -qF -- $w "$CYCLEGATE_FEEDBACK"; done'
    first = "echo stray >> docs/x.md; touch src/leftover"
    draft = world.draft(
        build=f"set -e; if [ $CYCLEGATE_ATTEMPT = 1 ]; then {first}; else {told}; {FIX}; fi"
    )
    status = world.status()
    assert (status["attempts"], status["reason"]) == (2, None)
    assert "src/leftover" not in world.changed(draft["commit"])


def test_a_build_that_always_fails_starts_only_as_often_as_the_policy_allows(world):
    world.policy("[limits]\nattempts = 2")
    world.register("bad", build="exit 1", attempts=9)
    world.register()
    world("run", code=1)
    events = world.events()
    for _ in range(2):
        assert world("run").out == ""
    assert world.events() == events
    assert (world.steps("bad").count("attempt"), world.status()["state"]) == (2, "drafted")


def test_the_same_tree_twice_ends_the_cycle(world):
    assert world.refusal(build="touch src/b", attempts=3)["code"] == "acceptance-failed"
    assert world.status()["attempts"] == 2


def test_the_owners_words_reach_the_attempt_after_a_retry(world):
    world.draft(build=f'{FIX}; cp "$CYCLEGATE_FEEDBACK" src/told')
    world("retry", "fix", code=1)
    assert world("reject", "fix", "--reason", "Too clever", "--json").json["state"] == "rejected"
    assert world("retry", "fix", "--note", "Be plain", "--json").json["attempts"] == 0
    told = world.git("show", f"{world.run()['draft']['commit']}:src/told")
    assert "Too clever\nBe plain" in told


def test_a_missing_program_is_named_before_a_build_and_doesnt_grow_the_log(world):
    world.policy(gate="no-such-gate --all")
    world.register()
    reason = world.run(code=3)["reason"]
    assert reason["code"] == "setup-error" and "no-such-gate" in reason["message"]
    assert world("run").out == ""
    world.run(code=3)
    assert world.steps() == ["register", "wait"]
    world.policy()
    world("run")
    assert (world.status()["state"], world.status()["attempts"]) == ("drafted", 1)


def test_a_failure_wins_over_a_setup_error_in_the_exit_code(world):
    world.register("stuck", build="no-such-builder")
    world.register("bad", accept="true")
    world("run", code=1)
    stuck = world.status("stuck")
    assert (stuck["state"], stuck["attempts"]) == ("baselined", 0)


def test_a_broken_policy_changes_nothing(world):
    world.draft()
    events = world.events()
    world.policy("timout = 1")
    assert "timeout" in world("run", code=2).err
    world.approve(code=2)
    assert world.events() == events


def test_a_cycle_waits_for_those_that_come_before_it(world):
    world.register("first", **touching("first"))
    world.register(after=["first"], build=f"test -f src/first && {FIX}")
    world("run")
    assert (world.status()["state"], world.status()["waiting_for"]) == ("registered", ["first"])
    world.approve("first", "--no-wait")
    world("run")
    assert (world.status()["state"], world.status()["waiting_for"]) == ("drafted", [])


def test_a_draft_holds_only_work_that_would_not_merge_with_it(world):
    world.policy(HOLD_OVERLAPS)
    world.commit({"src/t": LINES})
    for name, line in (("first", 2), ("clash", 2), ("apart", 15)):
        world.register(name, **editing(line, name))
    world("run")
    held = world.status("clash")
    assert (held["state"], held["waiting_for"]) == ("bounded", ["first"])
    assert world.status("apart")["state"] == "drafted"
    world("reject", "first", "--reason", "No")
    world("run")
    assert (world.status("clash")["state"], world.status("clash")["attempts"]) == ("drafted", 1)


def test_a_replay_keeps_the_work_the_attempt_and_the_digest(world):
    world.commit({"src/t": LINES})
    draft = world.draft(**editing(15, "new"))
    tip = world.commit({"src/t": f"added above\n{LINES}"})
    status = world.run()
    assert (status["attempts"], status["draft"]["base"]) == (1, tip)
    assert status["draft"]["digest"] == draft["digest"]


def test_a_replay_that_changes_the_diffs_context_needs_a_new_approval(world):
    world.commit({"src/t": LINES})
    world.draft(**editing(15, "new"))
    tip = world.commit({"src/t": LINES.replace("line 13", "the owner's")})
    assert world.approve(code=1)["error"]["code"] == "digest-mismatch"
    world("run")
    assert (world.status()["state"], world.head) == ("drafted", tip)


def test_a_conflict_goes_back_to_the_build_which_approve_never_starts(world):
    world.draft()
    world.commit({"src/a.py": "VALUE = 3\n"})
    world.approve(code=1)
    status = world.status()
    assert (status["state"], status["attempts"]) == ("baselined", 0)
    assert (status["reason"]["code"], status["reason"]["paths"]) == ("conflict", ["src/a.py"])
    status = world.run()
    assert (status["state"], status["attempts"]) == ("drafted", 1)


def test_commits_that_the_owner_dropped_stay_dropped(world):
    kept = world.head
    world.commit({"dropped": "x"})
    world.draft()
    world.git("reset", "-q", "--hard", kept)
    world.git("reflog", "expire", "--expire=now", "--all")
    world.git("gc", "-q", "--prune=now")
    world.approve()
    assert world.git("rev-parse", "main^") == kept
    assert not (world.root / "dropped").exists()


def test_a_cycle_that_is_withdrawn_during_its_build_stays_withdrawn(world):
    class Owner(Progress):
        def running(self, cycle_id, label, output):
            if label.endswith("build"):
                world("withdraw", "fix")

    world.register()
    [driven] = loop.run(Project.find(world.root), ["fix"], progress=Owner())
    assert (driven.status.state, driven.exit_code) == ("withdrawn", 0)
    assert world.steps()[-2:] == ["attempt", "withdraw"]
    world("retry", "fix", code=1)


def test_an_approval_waits_for_the_replay_that_cron_has_begun(world):
    world.policy(gate="test ! -f slow || sleep 1")
    digest = world.draft()["digest"]
    world.commit({"slow": ""})
    with subprocess.Popen([CYCLEGATE, "run", "fix"], cwd=world.root, stdout=subprocess.DEVNULL):
        while "replay" not in world.steps():
            time.sleep(0.05)
        world("approve", "fix", "--digest", digest)
    assert world.status()["state"] == "landed"
