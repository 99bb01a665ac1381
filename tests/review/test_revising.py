"""Revising a draft under the same id, and undoing that."""

from cyclegate.engine.project import Project
from tests.world import COMMIT_RECORDS, FIX

# Fixes the value at first. Given a note, it adds a line to whatever it finds.
BUILDER = f"""
if grep -q 'a comment' "$CYCLEGATE_FEEDBACK"; then echo '# why' >> src/a.py
elif ! grep -q 'do nothing' "$CYCLEGATE_FEEDBACK"; then {FIX}; fi
"""
RECORDS = [{"path": "docs/x.md", "append": "Fixed.\n"}]


def revise(world, *flags, code=0):
    return world("revise", "fix", *flags, "--json", code=code).json


def adding(tmp_path, path, line="new"):
    patch = tmp_path / "edit.patch"
    patch.write_text(f"--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+{line}\n")
    return patch


def candidates(world):
    return Project.find(world.root).log.read()["fix"].attempts.total


def test_a_note_has_the_builder_go_on_from_the_draft(world):
    world.policy(COMMIT_RECORDS)
    first = world.draft(build=BUILDER, attempts=1)
    revise(world, "--note", "Please do nothing.")
    assert world.run(code=1)["reason"]["code"] == "no-change"

    world.commit({"docs/y.md": "The base moves.\n"})
    assert revise(world, "--note", "Add a comment.")["attempts"] == 0
    revise(world, "--message", "Set the value")
    second = world.run()["draft"]
    assert second["digest"] != first["digest"] and candidates(world) == 3
    refused = world("approve", "fix", "--digest", first["digest"], "--json", code=1).json
    assert refused["error"]["code"] == "digest-mismatch"
    since, _, whole = world("review", "fix").out.partition("The work (")
    assert "Set the value" in since
    assert "+# why" in since and "+VALUE" not in since and "docs/y.md" not in since
    assert "record.json" in whole and '"attempts"' not in whole

    world.approve()
    assert world.read("src/a.py") == "VALUE = 2\n# why\n"
    assert world.git("log", "-1", "--format=%s") == "Set the value"
    assert revise(world, "--message", "Late", code=1)["error"]["code"] == "wrong-state"
    world("audit")


def test_a_failed_edit_is_never_built_over_and_can_be_undone(world, tmp_path):
    first = world.draft()
    assert revise(world, "--undo", code=1)["error"]["code"] == "wrong-state"
    world.approve("fix", "--no-wait")

    revise(world, "--patch", adding(tmp_path, "docs/new.md"))
    failed = world.run(code=1)
    assert (failed["state"], failed["reason"]["code"]) == ("failed", "out-of-bounds")
    revise(world, "--patch", adding(tmp_path, "src/b.py", "BROKEN"))
    assert world.run(code=1)["reason"]["code"] == "gate-failed"

    world.git("gc", "-q", "--prune=now")
    revise(world, "--undo")
    again = world.run()
    assert (again["state"], again["draft"]["digest"]) == ("drafted", first["digest"])
    assert candidates(world) == 3


def test_the_owners_commit_on_the_draft_becomes_part_of_the_work(world, tmp_path):
    world.register(records=RECORDS)
    assert revise(world, "--message", "Early", code=1)["error"]["code"] == "wrong-state"
    draft = world.run()["draft"]
    mine = type(world)(tmp_path / "mine")
    world.git("worktree", "add", "-q", "--detach", mine.root, draft["commit"])
    edit = mine.commit({"src/b.py": "mine\n"})
    on_record = mine.commit({"docs/x.md": "# X\nReworded.\n"})

    log = world.events()
    for flags in ((), ("--note", " "), ("--commit", "HEAD"), ("--undo", "--note", "x")):
        revise(world, *flags, code=2)
    assert revise(world, "--commit", draft["commit"], code=1)["error"]["code"] == "no-change"
    assert revise(world, "--commit", on_record, code=1)["error"]["code"] == "out-of-bounds"
    assert world.events() == log

    revise(world, "--commit", edit)
    assert world.events("fix")[-1]["actor"] == "owner@example.com"
    world.run()
    world.approve()
    files = [world.read(path) for path in ("src/a.py", "src/b.py", "docs/x.md")]
    assert files == ["VALUE = 2\n", "mine\n", "# X\nFixed.\n"]


def test_every_trailer_lands_in_the_one_block_that_git_reads(world):
    first = world.draft()
    world.policy('[commit]\nsignoff = true\ntrailers = ["Assisted-by: a script"]')
    assert world.run()["draft"]["digest"] != first["digest"]
    revise(world, "--message", "Set it\n\nCyclegate-Cycle: other\n\nFixes: #12")
    world.run()
    world.approve()

    *others, _log = world.git("log", "-1", "--format=%(trailers:only)").splitlines()
    signoff = world.git("log", "-1", "--format=Signed-off-by: %an <%ae>")
    assert others == ["Fixes: #12", "Assisted-by: a script", signoff, "Cyclegate-Cycle: fix"]
    world("audit")
    message = world.git("log", "-1", "--format=%B").replace("a script", "nobody")
    world.git("commit", "-q", "--amend", "-m", message)
    world("audit", code=1)
