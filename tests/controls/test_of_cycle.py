import json
import re
import shlex
import sys

import pytest

from cyclegate.engine.driver import drive
from cyclegate.engine.project import Project
from cyclegate.lifecycle.progress import Progress
from cyclegate.plugins import PLUGINS
from tests.world import FIX, FIXED, NO_CONTROLS, toml

BREAK = {"path": "src/a.py", "find": "VALUE = 2", "replace": "VALUE = 3"}
COMMENT = {"path": "src/a.py", "find": "VALUE = 2", "replace": "VALUE = 2  # two"}
PATCH = "--- a/src/a.py\n+++ b/src/a.py\n@@ -1 +1 @@\n-VALUE = 2\n+VALUE = 4\n"
MUTANTS = {"file": "src/mutants.toml", "least": 2}


def counts(controls):
    return {each["kind"]: (each["met"], each["total"]) for each in controls["counts"]}


def supply(*mutants):
    """A build that makes the fix and writes these mutants."""
    text = f"mutants = {toml([{'name': 'PRIVATE', **each} for each in mutants])}"
    return ["sh", "-c", f'{FIX}; printf %s "$1" > src/mutants.toml', "sh", text]


def output(world):
    return world("logs", "fix").out


def commands_run(world):
    """Drive the cycle to its draft, and return the label of each command that ran."""
    labels = []

    class Listener(Progress):
        def running(self, cycle_id, label, output):
            labels.append(label.removeprefix("attempt 1, "))

    assert drive(Project.find(world.root), "fix", PLUGINS, Listener()).state == "drafted"
    return labels


def test_nothing_extra_runs_if_the_controls_are_off(world, monkeypatch):
    world.policy(NO_CONTROLS)
    world.register()
    # Importing the code that runs controls would now fail.
    monkeypatch.delattr("cyclegate.controls.cycle_controls", raising=False)
    monkeypatch.setitem(sys.modules, "cyclegate.controls.cycle_controls", None)
    phases = {label.partition(",")[0] for label in commands_run(world)}
    assert phases == {"baseline", "workspace", "staged"}
    assert world.record()["controls"] is None


def test_every_kind_and_change_is_met_and_counted(world):
    planted = {"name": "planted", "change": "echo BROKEN > src/b.py"}
    world.commit({"checks/four.patch": PATCH.replace("4", "5")})
    world.policy(f"controls = {toml([planted])}")
    world.register(
        controls=[
            {"name": "three", "kind": "mutant", **BREAK},
            {"name": "four", "kind": "mutant", "patch": PATCH},
            {"name": "five", "kind": "mutant", "patch": "checks/four.patch"},
            {"name": "comment", "kind": "leave-alone", **COMMENT},
            {"name": "wrong value", "kind": "blind-spot", "check": "tests", **BREAK},
        ]
    )
    before = world.owners_things()
    unchanged = [label for label in commands_run(world) if label.startswith("unchanged")]
    assert sorted(unchanged) == ["unchanged, criterion", "unchanged, tests"]
    draft = world.status()["draft"]
    assert counts(world.record()["controls"]) == {
        "do-nothing": (1, 1),
        "only-claim": (1, 1),
        "control": (1, 1),
        "mutant": (3, 3),
        "leave-alone": (1, 1),
        "blind-spot": (1, 1),
    }
    assert world.git("show", f"{draft['commit']}:src/a.py") == "VALUE = 2"
    assert world.owners_things() == before


def test_an_unmet_control_is_named_and_the_next_attempt_is_told(world):
    build = f'cat "$CYCLEGATE_FEEDBACK"; {FIX}'
    survivor = {"name": "survivor", "kind": "mutant", **COMMENT}
    reason = world.refusal(build=build, attempts=2, controls=[survivor])
    assert reason["code"] == "control-failed"
    assert "mutant survivor: criterion passed" in reason["message"]
    assert "refused (control-failed)" in output(world)


def test_a_check_that_fails_on_the_unchanged_copy_catches_nothing(world):
    reason = world.refusal(
        build=f"{FIX}; mkdir build; touch build/needed",
        accept="test -f build/needed",
        controls=[{"name": "three", **BREAK}],
    )
    assert (reason["code"], reason["paths"]) == ("staged-check-failed", ["build/needed"])


def test_a_controls_own_command_must_pass_unchanged(world):
    reason = world.refusal(controls=[{"name": "three", "run": "false", **BREAK}])
    assert reason["code"] == "control-failed"


def test_a_criterion_that_a_note_satisfies_ends_the_cycle(world):
    world.register(build="echo done > src/notes.md", accept="grep -rqi done --include='*.md' .")
    status = world.run(code=1)
    assert (status["reason"]["code"], status["attempts"]) == ("control-failed", 1)


def test_a_refactoring_has_no_do_nothing_control_and_may_be_unwitnessed(world):
    world.policy('[controls]\nunwitnessed = "refuse"')
    world.draft(accept="true", acceptance={"before": "pass"})
    controls = world.record()["controls"]
    assert controls["counts"] == []
    assert controls["search"]["unwitnessed"] == [{"path": "src/a.py"}]


def test_supplied_mutants_count_once_and_stay_out_of_the_log(world):
    build = supply(BREAK, {**BREAK, "find": "2", "replace": "3"}, {"patch": PATCH})
    world.draft(build=build, mutants=MUTANTS)
    controls = world.record()["controls"]
    assert counts(controls)["mutant"] == (2, 2)
    names = [each["name"] for each in controls["outcomes"]]
    assert names[2:] == ["src/mutants.toml #1", "src/mutants.toml #3"]
    after_registration = json.dumps(world.events("fix")[1:])
    assert "PRIVATE" not in after_registration


def test_invalid_files_of_mutants_are_refused(world):
    causes = {
        "there is no such file": ["sh", "-c", f"{FIX}; rm src/mutants.toml"],
        "it adds 1 distinct mutant": supply(BREAK, BREAK, {"patch": PATCH}, COMMENT),
        "#2 has run": supply(BREAK, {**BREAK, "replace": "", "run": "true"}),
        "#2 has change": supply(BREAK, {"change": "rm src/a.py"}),
        "it can't be read": supply(BREAK, {"PRIVATE": 1}),
    }
    # One of these is the base's already, and another is the owner's.
    world.commit({"src/mutants.toml": f"mutants = {toml([{'name': 'old', 'patch': PATCH}])}"})
    owners = [{"name": "comment", "kind": "leave-alone", **COMMENT}]
    world.policy(f"[limits]\nattempts = {len(causes)}")
    arms = "".join(f"{n}) {shlex.join(each)};; " for n, each in enumerate(causes.values(), 1))
    build = f"case $CYCLEGATE_ATTEMPT in {arms} esac"
    world.refusal(build=build, attempts=len(causes), mutants=MUTANTS, controls=owners)
    reasons = [event["reason"] for event in world.events("fix") if "reason" in event]
    for cause, reason in zip(causes, reasons, strict=True):
        assert (reason["code"], reason["paths"]) == ("control-failed", ["src/mutants.toml"])
        assert cause in reason["message"] and "PRIVATE" not in reason["message"]
    assert "[[mutants]]" in output(world)


def test_supplied_mutants_may_not_break_the_checks_themselves(world):
    world.commit({"tests/accept.sh": f". tests/frozen.sh; {FIXED}\n", "tests/frozen.sh": "true\n"})
    build = supply(
        {"path": "tests/accept.sh", "find": "grep", "replace": "! grep"},
        {"path": "tests/frozen.sh", "find": "true", "replace": "exit 1"},
        {"path": "tests/gate.sh", "find": "!", "replace": ""},
        {"path": "docs/x.md", "find": "X", "replace": "Y"},
        BREAK,
    )
    world.refusal(
        build=build,
        accept="sh tests/accept.sh",
        acceptance={"files": ["tests/frozen.sh"]},
        mutants={**MUTANTS, "allow": ["src", "tests"]},
    )
    unmet = output(world).partition("Unmet:")[2]
    assert re.findall(r"#(\d): error \(it edits", unmet) == ["1", "2", "3", "4"]


def test_a_mutant_may_not_edit_a_folder_that_the_work_writes_as_its_criterion(world):
    mutants = supply({"path": "spec/a.sh", "find": "grep", "replace": "! grep"})
    build = f"mkdir spec; echo {shlex.quote(FIXED)} > spec/a.sh; {shlex.join(mutants)}"
    reason = world.refusal(
        build=build,
        accept="cat spec/* | sh",
        acceptance={"written": ["spec"]},
        mutants={"file": MUTANTS["file"]},
    )
    assert "#1: error (it edits the criterion's files" in reason["message"]


def test_unwitnessed_files_and_hunks_are_shown_with_their_lines(world):
    world.commit({"src/a.py": "VALUE = 1\nx = 0\nold = 0\ny = 0\n"})
    gate = "! grep -r old src && { test -f src/tool || exit 127; }"
    world.policy('[controls]\nexempt = ["docs"]', gate=gate)
    build = (
        r"printf 'VALUE = 2\nx = 0\ny = 0\nstray = 1\nmore = 2\n' > src/a.py; "
        "echo 1 > src/unused.py; touch src/tool; echo more >> docs/x.po"
    )
    world.draft(build=build, allow=["src", "docs"])
    search = world.record()["controls"]["search"]
    stray = {"old_start": 4, "old_lines": 0, "new_start": 4, "new_lines": 2}
    assert search == {
        "witnessed": 2,
        "unwitnessed": [{"path": "src/a.py", "hunk": stray}, {"path": "src/unused.py"}],
        "undecided": [{"path": "src/tool"}],
        "untried": 0,
        "exempt": 1,
    }


def test_the_policy_can_refuse_unwitnessed_work(world):
    world.policy('[controls]\nunwitnessed = "refuse"\nparallel = true')
    world.register(build=f"{FIX}; echo 1 > src/unused.py", attempts=1)
    reason = world("run", "fix", "--jobs", 2, "--json", code=1).json["reason"]
    assert (reason["code"], reason["paths"]) == ("control-failed", ["src/unused.py"])


@pytest.mark.parametrize("setting", ["show", "refuse"])
def test_a_search_that_runs_out_of_time_says_so(world, setting):
    gate = "test -f src/0.py || sleep 600"
    world.policy(f'[controls]\nunwitnessed = "{setting}"\nbudget = 1', gate=gate)
    build = f"{FIX}; echo 1 > src/0.py"
    if setting == "refuse":
        assert "ran out of time" in world.refusal(build=build)["message"]
    else:
        world.draft(build=build)
        search = world.record()["controls"]["search"]
        assert (search["untried"], search["unwitnessed"], search["undecided"]) == (2, [], [])


def test_a_gates_tolerance_of_known_failures_excuses_no_other_check(world):
    """The same command fails with or without the mutant, and only the gate may overlook that."""
    report = '<testsuite><testcase name="a"/><testcase name="b"><failure/></testcase></testsuite>'
    world.commit({"tests/gate.sh": f"echo '{report}' > $CYCLEGATE_REPORT; exit 1\n"})
    gate = ["sh", "tests/gate.sh"]
    world.policy("junit = true", gate=gate)
    edit = {"path": "src/a.py", "find": "1", "replace": "2"}
    mutants = [{"name": "own", "run": gate, **edit}, {"name": "gate", "check": "tests", **edit}]
    world.write({"checks/a.toml": f"mutants = {toml(mutants)}"})
    outcomes = world("check", "controls", "--json", code=None).json["outcomes"]
    assert [each["verdict"] for each in outcomes] == ["error", "pass"]
    assert not any(each["met"] for each in outcomes)
