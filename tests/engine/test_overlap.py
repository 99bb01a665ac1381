"""Cycles whose work meets in one file: `[landing] overlap` and `union`."""

from cyclegate.audit.approvals import has_digest
from cyclegate.audit.audit import audit
from cyclegate.config import limits
from cyclegate.engine.project import Project
from cyclegate.schedule import loop
from tests.world import FIX, HOLD_OVERLAPS, World

CHANGES = "# Changes\n\n## Unreleased\n\n## 1.0\n\n- First.\n"
UNION = '[landing]\nunion = ["CHANGES.md"]\n'


def noting(name):
    build = f"touch src/{name}; sed -i '/Unreleased/a - Fix {name}.' CHANGES.md"
    return {"build": build, "accept": f"test -e src/{name}", "allow": ["src", "CHANGES.md"]}


def appending(name):
    return {"build": f"echo {name} >> src/a.py", "accept": f"grep -q {name} src/a.py"}


def test_four_fixes_with_a_changelog_line_land_on_four_approvals(world):
    world.commit({"CHANGES.md": CHANGES})
    world.git("rm", "-rq", "gates")
    world.commit()
    world("init", "--gate", "sh tests/gate.sh", code=None)
    world.commit()
    for name in "abcd":
        world.register(name, **noting(name))
    world("run")
    digests = {name: world.status(name)["draft"]["digest"] for name in "abcd"}
    for name, digest in digests.items():
        assert world("approve", name, "--digest", digest, "--json").json["state"] == "landed"
        world("run")
        assert world.steps(name).count("attempt") == 1
    lines = "".join(f"- Fix {name}.\n" for name in "abcd")
    assert world.read("CHANGES.md") == CHANGES.replace("Unreleased\n", f"Unreleased\n{lines}")
    drafts = [event["draft"] for event in world.events() if event["step"] == "draft"]
    assert all(draft["union"] == ["CHANGES.md"] for draft in drafts)
    project = Project.find(world.root)
    [*_, [last]] = audit(project).matches.values()
    assert has_digest(project, project.git, last)


def test_a_digest_from_before_the_policy_listed_the_file_stays_valid(world):
    world.commit({"CHANGES.md": CHANGES})
    digest = world.draft("a", **noting("a"))["digest"]
    world.policy(UNION)
    assert world.run("a")["draft"]["digest"] == digest
    assert world.approve("a")["state"] == "landed"
    assert "union" not in [e for e in world.events("a") if e["step"] == "draft"][-1]["draft"]


def test_overlapping_work_is_drafted_and_its_rebuild_uses_no_attempt(world):
    world.policy(HOLD_OVERLAPS)
    world.draft("a", **appending("first"))
    world.register("b", attempts=1, **appending("second"))
    assert world.run("b")["waiting_for"] == ["a"]
    world.policy()
    world("run")
    assert world.status("b")["state"] == "drafted"
    assert [world("review", name, "--json").json["conflicts_with"] for name in "ab"] == [
        ["b"],
        ["a"],
    ]
    world.approve("a")
    world("run")
    status = world.status("b")
    assert (status["state"], status["attempts"]) == ("drafted", 1)
    world.approve("b")
    assert world.read("src/a.py") == "VALUE = 1\nfirst\nsecond\n"


def test_a_draft_whose_work_a_clone_lacks_holds_nothing_there(world, tmp_path):
    world.policy(HOLD_OVERLAPS)
    world.draft()
    world.git("clone", "-q", "--no-local", ".", tmp_path / "clone")
    assert World(tmp_path / "clone").draft("b", build="touch src/b", accept="test -e src/b")


def test_free_rebuilds_run_out(world, monkeypatch):
    monkeypatch.setattr(limits, "REBUILDS", 1)
    world.draft(attempts=1, **appending("mine"))
    states = []
    for number in range(2):
        world.commit({"src/a.py": f"VALUE = 1{number}\n"})
        states.append(loop.run(Project.find(world.root), ["fix"])[0].status.state)
    assert states == ["drafted", "failed"]


def test_work_that_a_failing_base_holds_leaves_room_for_the_fix(world):
    world.policy("[limits]\nopen_drafts = 1")
    world.commit({"src/b.py": "BROKEN\n"})
    world.register(build=FIX)
    assert world.run()["reason"]["code"] == "base-failing"
    world.draft("repair", build="rm src/b.py", accept="test ! -e src/b.py")
