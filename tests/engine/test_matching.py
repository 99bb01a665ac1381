"""The three answers to "is this commit my change?"."""

from cyclegate.engine.matching import Answer, Landed, compare
from cyclegate.git import history
from cyclegate.git.command import Git
from cyclegate.lifecycle import events as ev


def test_a_commit_is_the_change_or_contains_it_or_is_unrelated(world):
    world.draft()
    world.approve("fix", "--to-branch", "pull")
    drafted = next(event for event in world.events() if event["step"] == "draft")
    commit, paths = world.git("rev-parse", "pull"), tuple(drafted["paths"])
    landed = Landed("fix", commit, ev.Draft(**drafted["draft"]), paths)
    git = Git(world.root)
    moved = world.commit({"docs/x.md": "Moved\n"})

    def answer(revision, **options):
        (found,) = history.commits(git, "-1", revision)
        return compare(git, found, landed, **options)

    def squash(edits):
        world.git("reset", "-q", "--hard", moved)
        world.git("merge", "-q", "--squash", "pull")
        world.write(edits)
        return world.commit()

    world.git("clean", "-fdq")
    assert answer("pull") is Answer.EXACT
    assert answer(squash({})) is Answer.EXACT
    assert answer(squash({"src/b.py": "A teammate's\n"})) is Answer.CONTAINS
    amended = squash({"src/a.py": "VALUE = 3\n"})
    assert answer(amended, is_cited=True) is Answer.CONTAINS
    assert answer(amended) is Answer.UNRELATED
    assert answer(moved, is_cited=True) is Answer.UNRELATED
