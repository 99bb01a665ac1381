"""What the owner is told about each cycle, and whether the advice works."""

import re
import shlex
import shutil
import subprocess

import pytest

from cyclegate.config import limits
from cyclegate.engine.project import Project
from cyclegate.lifecycle.states import State
from cyclegate.review import outlines
from cyclegate.review.overview import overview
from cyclegate.schedule.messages import format_message
from cyclegate.schedule.notices import notice_for
from tests import findings
from tests.agents.scripted import AGENT, BACKLOG, hire
from tests.engine.test_blaming import Weather
from tests.engine.test_rewriting import DISPUTE, expects, second_agent, sets, start
from tests.programs import cyclegate
from tests.world import FIX

pytestmark = pytest.mark.slow


def own_file(name, more="true", **keys):
    return {"build": f"echo 1 > src/{name}; {more}", "accept": f"test -f src/{name}", **keys}


def inbox(world, *flags):
    return world("review", "--json", *flags).json


def rows(world, *flags):
    listing = inbox(world, *flags)
    return {each["id"]: each for each in (*listing["cycles"], *listing["stopped"])}


def follow_advice(world, name):
    """Run a cycle's "Next:" as it is printed. Returns its verb, and the state afterwards."""
    [command] = re.findall(r"(?m)^Next: (.*)", world("status", name).out)
    program, verb, *arguments = shlex.split(command, comments=True)
    assert program == "cyclegate"
    world(verb, *arguments)
    return verb, Project.find(world.root).log.read()[name].state


def test_from_each_step_on_the_way_the_advice_leads_to_a_draft_or_a_landing(world):
    world.draft()
    world.approve("fix", "--no-wait")
    commits = world.git("rev-list", "--reverse", "cyclegate/log").split()
    seen = {}
    for commit, event in zip(commits, world.events(), strict=True):
        # This leaves the log as a driver that was killed after the event would.
        world.git("update-ref", "refs/heads/cyclegate/log", commit)
        if event["step"] == "attempt":
            assert "interrupted" in world("status").out.splitlines()[1]
            assert "fix was interrupted during attempt 1." in world("review").out
        seen[event["step"]] = follow_advice(world, "fix")
    assert seen.pop("draft") == ("review", "drafted")
    assert seen.pop("approve") == ("run", "landed")
    assert len(seen) == 9 and set(seen.values()) == {("run", "drafted")}
    assert world.status()["next"] is None


def test_wherever_a_cycle_stops_the_advice_works_and_everything_says_the_same(world):
    findings.add_gate(world)
    world.commit({"tests/frozen.sh": "test -f src/refrozen\n"})
    cycles = {
        "failed": {"build": "false", "attempts": 1},
        "needless": {"accept": "true"},
        "blocked": {"build": "echo Zed > src/m.txt", "accept": "test -f src/m.txt"},
        "rejected": own_file("rejected"),
        "revised": own_file("revised", "! grep -q Break $CYCLEGATE_FEEDBACK || rm src/revised"),
        "gone": own_file("gone"),
        "orphan": own_file("orphan", after=["gone"]),
        "later": own_file("later", after=["failed"]),
        "refrozen": own_file("refrozen", acceptance={"files": ["tests/frozen.sh"]}),
        "unbuilt": {"build": None},
    }
    world("register", *(world.describe(name, **keys) for name, keys in cycles.items()))
    world("withdraw", "gone")
    world.commit({"tests/frozen.sh": "test -s src/refrozen\n"})
    world("propose", world.describe("proposed"))
    world("run", code=1)
    world("reject", "rejected", "--reason", "Too clever.")
    world("revise", "revised", "--note", "Break it.")
    world.run("revised", code=1)

    listing, ledger = world("review").out, Project.find(world.root).log.read()
    assert listing.startswith("2 waiting for your answer, 4 failed, 1 held up by a withdrawn")
    assert "Too clever." in listing
    for name, row in rows(world).items():
        assert row["summary"] in listing
        assert world("status", name).out.startswith(row["summary"])
        if notice := notice_for(ledger[name]):
            title, body = format_message("repo", [notice])
            assert row["summary"].startswith(title.removeprefix("repo: "))
            assert body.endswith(f"Next: {row['next']}")

    expected = {
        "proposed": ("review", State.PROPOSED),
        "blocked": ("adjudicate", State.BLOCKED),
        "later": ("status", State.REGISTERED),
        "orphan": ("withdraw", State.WITHDRAWN),
        "needless": ("logs", State.FAILED),
        "failed": ("retry", State.REGISTERED),
        "rejected": ("retry", State.REGISTERED),
        "revised": ("revise", State.REGISTERED),
        "refrozen": ("register", State.REGISTERED),
    }
    assert {name: follow_advice(world, name) for name in expected} == expected
    assert world.status("gone")["next"] is None

    # The draft that was rejected can't be brought back.
    assert world("revise", "rejected", "--undo", "--json", code=1).json["error"]["code"] == (
        "wrong-state"
    )
    world.write({"src/a.py": "VALUE = 2\n"})
    assert follow_advice(world, "unbuilt")[0] == "submit"
    world("pause")
    assert follow_advice(world, "unbuilt")[0] == "resume"
    assert follow_advice(world, "unbuilt") == ("run", State.DRAFTED)
    world("pause")
    world.git("checkout", "src/a.py")
    world.approve("unbuilt", "--no-wait")
    assert follow_advice(world, "unbuilt") == ("approve", State.LANDED)


def test_the_headline_counts_a_failed_login_a_red_base_and_a_broken_policy(world):
    good = world.read("gates/policy.toml")
    world.commit({"gates/policy.toml": "[[gates]\n"})
    assert inbox(world)["headline"] == "The policy is broken."
    world.commit({"gates/policy.toml": good})
    assert inbox(world)["headline"] == "Nothing is waiting for you."

    hire(world, "exit 77")
    world.register("agent", build=AGENT)
    assert "Spent" not in world("run", "agent", code=3).out
    world.draft("ready", **own_file("ready"))
    world.commit({"src/red": "BROKEN\n"})
    world.register("red", **own_file("other"))
    world.run("red", code=None)
    assert inbox(world)["headline"] == (
        "1 ready to land, 1 held up by a login or the set-up, 1 held up by a failing base."
    )
    assert "couldn't log in" in rows(world)["agent"]["summary"]

    good = world.read("gates/policy.toml")
    world.commit({"gates/policy.toml": good + "\nno_such_key = 1\n"})
    assert inbox(world)["headline"] == "3 held up by a broken policy."
    assert world.status("ready")["next"] == "cyclegate doctor"
    assert "no_such_key" in world("doctor", code=None).out

    world.commit({"gates/policy.toml": good, "src/red": ""})
    assert follow_advice(world, "red") == ("run", State.DRAFTED)


def test_a_draft_that_conflicts_with_its_branch_is_not_ready(world):
    world.commit({"src/a.py": "VALUE = 1\n" + "#\n" * 20})
    world.draft(build="sed -i '1s/.*/VALUE = 2/' src/a.py")
    world.commit({"src/a.py": "VALUE = 1\n" + "#\n" * 20 + "FAR = 1\n"})
    assert inbox(world)["headline"] == "1 ready to land."

    world.commit({"src/a.py": "VALUE = 3\n"})
    assert inbox(world)["headline"] == "Nothing is waiting for you."
    assert world("status").out.splitlines()[1].split()[:2] == ["fix", "outdated"]
    shown = world("review", "fix").out
    assert "conflicts with main in src/a.py" in shown and "approve" not in shown
    assert follow_advice(world, "fix") == ("run", State.DRAFTED)
    assert inbox(world)["headline"] == "1 ready to land."


def test_an_approval_that_didnt_hold_keeps_its_reason_and_output_until_the_next_decision(world):
    build = f"{FIX}; grep -q 'No more' $CYCLEGATE_FEEDBACK || touch src/extra"
    world.draft(build=build)
    world.commit({"tests/gate.sh": "! test -e src/extra || { echo No more files; false; }\n"})
    world.approve(code=1)
    stopped = world("review", "fix", "--json").json
    assert "didn't hold" in stopped["warning"] and "The gate tests failed" in stopped["summary"]
    assert stopped["failing_output"] == "No more files"

    world.run()
    again = world("review", "fix", "--json").json
    assert "The gate tests failed" in again["warning"] and "new draft" in again["warning"]
    assert (again["failing_output"], again["lapse_output"]) == ("", "No more files")
    assert [file["path"] for file in again["since"]] == ["src/extra"]
    assert again["warning"] in world("review").out
    assert world.approve("fix", "--no-wait") and world.status()["warning"] is None


def test_each_row_has_its_size_and_flags_and_a_flagged_one_stands_out(world):
    world.commit({"tests/test_old.sh": "true\ntrue\n"})
    world.policy('[controls]\nunwitnessed = "show"')
    cycles = {
        "plain": {},
        "untested": own_file("untested", "seq 3 > src/spare.py"),
        "weakens": own_file("weakens", "echo true > tests/test_old.sh", allow=["src", "tests"]),
    }
    world("register", *(world.describe(name, **keys) for name, keys in cycles.items()))
    world("run")

    found = rows(world)
    assert (found["plain"]["flags"], found["untested"]["flags"]) == ([], ["untested"])
    assert "tests" in found["weakens"]["flags"]
    assert found["untested"]["size"] == {"files": 2, "added": 4, "removed": 0}
    lines = world("review").out.splitlines()
    assert "  plain: Do plain (drafted, 1 file, +1 -1)" in lines
    place = lines.index("! untested: Do untested (drafted, 2 files, +4 -0)")
    assert lines[place + 1] == "    Flags: untested lines."
    shutil.rmtree(Project.find(world.root).repo.state)
    assert rows(world) == found

    clone = world.root.with_name("clone")
    subprocess.run(["git", "clone", "-q", "--no-local", world.root, clone], check=True)
    there = cyclegate("review", "--json", cwd=clone, code=0).json["cycles"]
    assert all(each["size"] is None and "unreadable" in each["flags"] for each in there) and there


def test_a_row_flags_a_rewritten_test_a_second_opinion_and_a_fix_with_no_test(world):
    other = second_agent(f"{sets(2)}; echo 'OTHER = 1' > src/b.py")
    fixes = [f"{sets(2)}; {DISPUTE}", sets(2)]
    start(world, [expects(3), expects(2)], fixes, more=other, backlog=BACKLOG)
    assert {"rewritten-test", "second-opinion"} <= set(rows(world)["fix"]["flags"])
    world("reject", "fix", "--reason", "It needs no test.")
    world("retry", "fix", "--no-test")
    world.run()
    assert "no-test" in rows(world)["fix"]["flags"]


def test_a_row_flags_a_tolerated_failure(world, tmp_path):
    Weather(tmp_path).install(world, "reruns = 1").forecast("exit 1")
    world.draft(attempts=1)
    assert rows(world)["fix"]["flags"] == ["tolerated-failure"]


def test_only_the_rows_that_are_shown_are_read_from_git_and_only_once(world, monkeypatch):
    names = ["one", "two", "three"]
    world("register", *(world.describe(name, **own_file(name)) for name in names))
    world("run")
    read, diff_of = [], outlines.diff_of

    def counting(project, status, *sides):
        read.append(status.id)
        return diff_of(project, status, *sides)

    monkeypatch.setattr(outlines, "diff_of", counting)
    monkeypatch.setattr(limits, "INBOX_ROWS", 2)
    for _ in range(2):
        assert overview(Project.find(world.root)).headline == "3 ready to land."
    assert read == names[:2]
    assert all(each["size"] for each in rows(world, "--all").values())


@pytest.mark.parametrize("command", ["", "run", "retry", "check numbers", "check claims"])
def test_help_shows_no_type_beside_a_flag(command):
    shown = cyclegate(*command.split(), "--help", code=0).out
    assert "--help" in shown and "<bool>" not in shown


def test_a_rejected_draft_stays_gone_when_its_retry_fails(world):
    world.draft(build=f"! grep -qs clever $CYCLEGATE_FEEDBACK && {FIX}", attempts=1)
    world("reject", "fix", "--reason", "Too clever.")
    world("retry", "fix")
    assert world.run(code=1)["state"] == "failed"
    assert world("revise", "fix", "--undo", "--json", code=1).json["error"]["code"] == "wrong-state"
