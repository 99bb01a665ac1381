import json
import re

import pytest

from tests.world import FIX, FIXED, toml

BREAK = {"path": "src/a.py", "find": "VALUE = 2", "replace": "VALUE = 3"}
COMMENT = {"path": "src/a.py", "find": "VALUE = 2", "replace": "VALUE = 2  # two"}
PATCH = "--- a/src/a.py\n+++ b/src/a.py\n@@ -1 +1 @@\n-VALUE = 2\n+VALUE = 4\n"
MUTANTS = {"file": "src/mutants.toml", "least": 2}


def record(world, draft):
    text = world.git("show", f"{draft['commit']}:artifacts/fix/record.json")
    return json.loads(text)["controls"]


def counts(controls):
    return {each["kind"]: (each["met"], each["total"]) for each in controls["counts"]}


def supply(*mutants):
    """A build that makes the fix and writes these mutants."""
    text = f"mutants = {toml([{'name': 'PRIVATE', **each} for each in mutants])}"
    return ["sh", "-c", f'{FIX}; printf %s "$1" > src/mutants.toml', "sh", text]


def output(world):
    return world("logs", "fix").out


@pytest.fixture
def probes(monkeypatch):
    """Drives the cycle in this process, and gives the label of each probe that ran."""
    from cyclegate.usecases import probes
    from cyclegate.usecases.driver import drive
    from cyclegate.usecases.progress import Progress
    from cyclegate.usecases.project import Project

    labels, run_probe = [], probes.run_probe
    monkeypatch.setattr(probes, "run_probe", lambda w, p: labels.append(p.label) or run_probe(w, p))

    def run(world):
        assert drive(Project.find(world.root), "fix", Progress()).state == "drafted"
        return labels

    return run


def test_nothing_extra_runs_unless_it_is_asked_for(world, probes):
    world.register()
    assert probes(world) == []
    assert record(world, world.status()["draft"]) is None


def test_every_kind_and_change_is_met_and_counted(world, probes):
    planted = {"name": "planted", "change": "echo BROKEN > src/b.py"}
    world.commit({"checks/four.patch": PATCH.replace("4", "5")})
    world.policy(f"controls = {toml([planted])}\n[controls]\ndo_nothing = true")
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
    assert probes(world).count("unchanged") == 2
    draft = world.status()["draft"]
    assert counts(record(world, draft)) == {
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
    assert "mutant survivor: criterion gave pass" in reason["message"]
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
    world.policy("[controls]\ndo_nothing = true")
    world.register(build="echo done > src/notes.md", accept="grep -rqi done --include='*.md' .")
    status = world.run(code=1)
    assert (status["reason"]["code"], status["attempts"]) == ("control-failed", 1)


def test_a_refactoring_has_no_do_nothing_control_and_may_be_unwitnessed(world):
    world.policy('[controls]\ndo_nothing = true\nunwitnessed = "refuse"')
    controls = record(world, world.draft(accept="true", acceptance={"before": "pass"}))
    assert controls["counts"] == []
    assert controls["search"]["unwitnessed"] == [{"path": "src/a.py"}]


def test_supplied_mutants_count_once_and_stay_out_of_the_log(world):
    build = supply(BREAK, {**BREAK, "find": "2", "replace": "3"}, {"patch": PATCH})
    controls = record(world, world.draft(build=build, mutants=MUTANTS))
    assert counts(controls) == {"mutant": (2, 2)}
    names = [each["name"] for each in controls["outcomes"]]
    assert names == ["src/mutants.toml #1", "src/mutants.toml #3"]
    after_registration = json.dumps(world.events("fix")[1:])
    assert "PRIVATE" not in after_registration


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (FIX, "there is no such file"),
        (supply(BREAK, BREAK), "it adds 1 distinct mutant"),
        (supply(BREAK, {**COMMENT, "run": "! grep two src/a.py"}), "#2 has run"),
        (supply(BREAK, {"change": "rm src/a.py"}), "#2 has change"),
        (supply(BREAK, {"PRIVATE": 1}), "it can't be read"),
    ],
    ids=["absent", "duplicate", "own check", "own command", "unreadable"],
)
def test_a_file_of_mutants_that_wont_do(world, build, cause):
    reason = world.refusal(build=build, mutants=MUTANTS)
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


def test_the_mutants_that_the_base_had_arent_the_works(world):
    world.commit({"src/mutants.toml": f"mutants = {toml([{'name': 'old', **BREAK}])}"})
    reason = world.refusal(build=supply(BREAK, {"patch": PATCH}), mutants=MUTANTS)
    assert "it adds 1 distinct mutant" in reason["message"]


def test_unwitnessed_files_and_hunks_are_shown_with_their_lines(world):
    world.commit({"src/a.py": "VALUE = 1\nx = 0\nold = 0\ny = 0\n"})
    world.policy('[controls]\nunwitnessed = "show"\nexempt = ["docs"]', gate="! grep -r old src")
    build = (
        r"printf 'VALUE = 2\nx = 0\ny = 0\nstray = 1\nmore = 2\n' > src/a.py; "
        "echo 1 > src/unused.py; echo more >> docs/x.md"
    )
    search = record(world, world.draft(build=build, allow=["src", "docs"]))["search"]
    stray = {"old_start": 4, "old_lines": 0, "new_start": 4, "new_lines": 2}
    assert search == {
        "witnessed": 2,
        "unwitnessed": [{"path": "src/a.py", "hunk": stray}, {"path": "src/unused.py"}],
        "undecided": [],
        "untried": 0,
        "exempt": 1,
    }


def test_the_policy_can_refuse_unwitnessed_work(world):
    world.policy('[controls]\nunwitnessed = "refuse"\nparallel = true')
    world.register(build=f"{FIX}; echo 1 > src/unused.py", attempts=1)
    reason = world("run", "fix", "--jobs", 2, "--json", code=1).json["reason"]
    assert (reason["code"], reason["paths"]) == ("control-failed", ["src/unused.py"])


def test_a_check_that_cant_run_without_a_part_hasnt_witnessed_it(world):
    world.policy('[controls]\nunwitnessed = "show"', gate="test -f src/b.py || exit 127")
    search = record(world, world.draft(build=f"{FIX}; echo 1 > src/b.py"))["search"]
    assert (search["witnessed"], search["undecided"]) == (1, [{"path": "src/b.py"}])


@pytest.mark.parametrize("setting", ["show", "refuse"])
def test_a_search_that_runs_out_of_time_says_so(world, setting):
    gate = "test -f src/0.py || sleep 600"
    world.policy(f'[controls]\nunwitnessed = "{setting}"\nbudget = 1', gate=gate)
    build = f"{FIX}; echo 1 > src/0.py"
    if setting == "refuse":
        assert "is unfinished" in world.refusal(build=build)["message"]
    else:
        search = record(world, world.draft(build=build))["search"]
        assert (search["untried"], search["unwitnessed"], search["undecided"]) == (2, [], [])
