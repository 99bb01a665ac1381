"""What a person wrote into a draft survives every later build."""

import pytest

from tests.world import FIX


def adding(path, line):
    return f"--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+{line}\n".encode()


def drafted(world, path):
    status = world.run()
    assert status["state"] == "drafted", status["reason"]
    return world.git("show", f"{status['draft']['commit']}:{path}")


def test_an_edit_survives_a_note_and_then_a_conflict_in_another_file(world):
    build = f"{FIX}; grep -q 'Add more' $CYCLEGATE_FEEDBACK && touch src/more; true"
    world.draft(build=build)
    world("revise", "fix", "--patch", "-", "--note", "Add more", stdin=adding("src/own", "mine"))
    assert drafted(world, "src/own") == "mine"
    world.commit({"src/a.py": "VALUE = 3\n"})
    assert drafted(world, "src/own") == "mine"
    assert world.steps().count("attempt") == 3


@pytest.mark.parametrize(
    ("rebuild", "state"), [("rm src/own", "drafted"), ("echo theirs > src/own", "failed")]
)
def test_a_later_build_cannot_drop_or_overwrite_an_edit(world, rebuild, state):
    world.draft(build=f"if test -e src/own; then {rebuild}; touch src/more; else {FIX}; fi")
    world("revise", "fix", "--patch", "-", stdin=adding("src/own", "mine"))
    world.run()
    world("revise", "fix", "--note", "Add more")
    status = world.run(code=None)
    assert status["state"] == state
    if state == "drafted":
        assert world.git("show", f"{status['draft']['commit']}:src/own") == "mine"
    else:
        assert (status["reason"]["code"], status["reason"]["paths"]) == (
            "out-of-bounds",
            ["src/own"],
        )


def test_two_edits_of_one_draft_are_both_kept(world):
    world.draft()
    world("revise", "fix", "--patch", "-", stdin=adding("src/one", "first"))
    world("revise", "fix", "--patch", "-", stdin=adding("src/two", "second"))
    world("revise", "fix", "--patch", "-", stdin=adding("src/one", "third"), code=1)
    assert (drafted(world, "src/one"), drafted(world, "src/two")) == ("first", "second")
