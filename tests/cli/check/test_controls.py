import json
from pathlib import Path

import pytest

from cyclegate.trust.verdicts import Finding
from tests.programs import cyclegate
from tests.world import FIXED, toml

TWO = {"path": "a.txt", "find": "one", "replace": "two"}
CAUGHT = {"name": "two", **TWO}


def expectations(**keys):
    return "".join(f"{key} = {toml(value)}\n" for key, value in keys.items())


@pytest.fixture
def folder(tmp_path):
    """No repository and no policy."""
    (tmp_path / "checks").mkdir()
    (tmp_path / "a.txt").write_text("one\naaa\n")
    return tmp_path


def check(folder, *args, code, **keys):
    (folder / "checks/own.toml").write_text(expectations(**{"run": "grep -q one a.txt", **keys}))
    return cyclegate("check", "controls", "--json", *args, cwd=folder, code=code).json


def verdicts(result):
    return {each["name"]: (each["verdict"], each["met"]) for each in result["outcomes"]}


def test_a_plain_folder_with_its_packages(folder):
    (folder / ".venv").mkdir()
    (folder / ".venv/pyvenv.cfg").write_text("")
    own = {**CAUGHT, "name": "own", "find": "aaa", "run": "test -d .venv && grep -q aaa a.txt"}
    before = sorted(folder.rglob("*"))
    result = check(folder, "--jobs", 2, code=0, mutants=[CAUGHT, own])
    assert result["counts"] == [{"kind": "mutant", "met": 2, "total": 2}]
    assert sorted(folder.rglob("*")) == sorted([*before, folder / "checks/own.toml"])
    assert (folder / "a.txt").read_text() == "one\naaa\n"


def test_an_error_meets_no_expectation(folder):
    errors = {
        "absent": {**TWO, "find": "three"},
        "overlapping": {**TWO, "find": "aa"},
        "no file": {**TWO, "path": "checks"},
        "same": {**TWO, "replace": "one"},
        "stale patch": {"patch": "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-three\n+two\n"},
        "no patch": {"patch": "gone.patch"},
        "idle change": {"change": "touch a.txt"},
        "failed change": {"change": "rm a.txt; false"},
        "killed": {**TWO, "run": "grep -q one a.txt || kill -9 $$"},
        "always red": {**TWO, "run": "false"},
        "no program": {**TWO, "run": "no-such-program"},
    }
    controls = [{"name": "harmless", "kind": "leave-alone", **errors["absent"]}]
    mutants = [{"name": name, **each} for name, each in errors.items()]
    result = check(folder, code=1, mutants=mutants, controls=controls)
    assert result["verdict"] == "error"
    assert verdicts(result) == dict.fromkeys([*errors, "harmless"], ("error", False))


def test_each_kind_can_be_unmet(folder):
    unscorable = """grep one a.txt || echo '{"verdict": "unscorable"}' > $CYCLEGATE_REPORT"""
    loud = "grep -q one a.txt || { echo lost one; false; }"
    controls = [
        {**TWO, "name": "survivor", "find": "aaa"},
        {**TWO, "name": "harmful", "kind": "leave-alone"},
        {**TWO, "name": "closed gap", "kind": "blind-spot"},
        {**TWO, "name": "wrong reason", "run": loud, "matches": "^lost two"},
        {**TWO, "name": "right reason", "run": loud, "matches": "^lost one"},
        {**TWO, "name": "unscorable", "run": unscorable},
        {**TWO, "name": "named verdict", "run": unscorable, "expect": "unscorable"},
    ]
    result = check(folder, code=1, controls=controls)
    met = [name for name, (_, is_met) in verdicts(result).items() if is_met]
    assert (result["verdict"], met) == ("fail", ["right reason", "named verdict"])
    assert len(result["findings"]) == 5


def test_choosing_by_name(folder):
    mutants = [CAUGHT, {**TWO, "name": "survivor", "find": "aaa"}]
    assert [*verdicts(check(folder, "t*", code=0, mutants=mutants))] == ["two"]
    assert len(check(folder, "checks/own.toml", code=1, mutants=mutants)["outcomes"]) == 2
    assert check(folder, "typo", code=2, mutants=mutants)["error"]["code"] == "bad-input"


@pytest.mark.parametrize(
    "keys",
    [{"mutants": [CAUGHT] * 2}, {"mutants": [{**CAUGHT, "check": "tests"}]}, {"format": 2}],
    ids=["same name", "unknown gate", "newer format"],
)
def test_a_bad_file(folder, keys):
    assert "checks/own.toml" in check(folder, code=2, **keys)["error"]["message"]


def test_nothing_to_check_is_no_pass(folder):
    assert check(folder, code=1)["verdict"] == "unscorable"


def test_the_checkout_is_taken_as_it_is_now_and_left_alone(world):
    mutant = {"name": "broken", "path": "src/new.py", "find": "fine", "replace": "BROKEN"}
    world.commit({"src/bad.py": "BROKEN\n"})
    (world.root / "src/bad.py").unlink()
    world.write(
        {"src/new.py": "fine\n", ".cyclegate/checks/a.toml": expectations(mutants=[mutant])}
    )
    before, report = world.owners_things(), world.root.parent / "report"
    options = {"cwd": world.root / "src", "env": {"CYCLEGATE_REPORT": str(report)}}
    assert world("check", "controls", **options).out == "pass: 1 of 1 mutant caught.\n"
    assert json.loads(report.read_text())["outcomes"][0]["check"] == "tests"
    assert world.owners_things() == before


def test_a_finding_that_is_ruled_benign_catches_nothing(folder):
    (folder / "facts.txt").write_text("Sales were 12.\n")
    (folder / "a.txt").write_text("Sales were 12.\n\nWe have 7 shops.\n\nThanks.\n")
    run = ["cyclegate", "check", "numbers", "--source", "facts.txt", "a.txt"]
    [finding] = cyclegate(*run[1:], "--json", cwd=folder).json["findings"]
    ruling = {"key": Finding(**finding).key, "ruling": "benign", "reason": "It is so."}
    (folder / "knowledge").mkdir()
    (folder / "knowledge/adjudications.json").write_text(
        json.dumps({"format": 1, "rulings": [ruling]})
    )
    mutants = [
        {"name": "invented", "path": "a.txt", "find": "12", "replace": "13"},
        {"name": "reworded", "path": "a.txt", "find": "Thanks", "replace": "Cheers"},
    ]
    assert verdicts(check(folder, code=1, run=run, mutants=mutants)) == {
        "invented": ("needs-adjudication", True),
        "reworded": ("pass", False),
    }


@pytest.mark.parametrize("sandbox", ["auto", "none"])
def test_as_a_gate(world, sandbox):
    mutant = {"name": "three", "path": "src/a.py", "find": "2", "replace": "3"}
    world.write({".venv/pyvenv.cfg": ""})
    run = "test -f .venv/pyvenv.cfg && sh src/test.sh"
    world.commit({"checks/a.toml": expectations(run=run, mutants=[mutant])})
    world.policy(
        f'[workspace]\nsandbox = "{sandbox}"\nshare = [".venv"]',
        gate="cyclegate check controls",
    )
    build = 'echo "VALUE = 2" > src/a.py; echo "{}" > src/test.sh'
    world.draft(
        build=f"{build.format(FIXED)}; test $CYCLEGATE_ATTEMPT = 2 || echo : >> src/test.sh"
    )
    [refusal] = [event["reason"] for event in world.events("fix") if "reason" in event]
    assert refusal["message"] == "The gate tests failed (exit 1)."


def test_as_a_criterion_under_the_do_nothing_controls(world):
    mutant = {"name": "two", "path": "src/a.py", "find": "1", "replace": "2"}
    own = expectations(run="sh src/test.sh", mutants=[mutant])
    world.commit({"checks/a.toml": own, "src/test.sh": "true\n"})
    world.draft(build="echo 'grep 1 src/a.py' > src/test.sh", accept="cyclegate check controls two")


def test_it_doesnt_run_within_itself(folder):
    check(folder, code=0, run="cyclegate check controls && grep one a.txt", mutants=[CAUGHT])


def test_a_failed_setup_says_where_its_output_is(world):
    world.policy("[workspace]\nsetup = {run = 'echo no packages; false'}")
    world.write({"checks/a.toml": expectations(mutants=[CAUGHT])})
    place = world("check", "controls", code=3).err.split()[-1].rstrip(".")
    assert Path(place).read_text() == "no packages\n"
