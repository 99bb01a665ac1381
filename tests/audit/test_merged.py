"""A teammate pushes onto a pull request, which is then merged under a message of the forge's."""

import pytest

from cyclegate.engine.project import Project
from cyclegate.lifecycle import events as ev
from tests.audit.scene import LINES, codes, report
from tests.audit.test_copies import squash, stranger

APPROVED = LINES.replace("line 20\n", "line 20\nnew\n")
EDITS = {
    "another file": {"docs/x.md": "more\n"},
    "the same file": {"src/long.txt": f"more\n{APPROVED}"},
    "the approved line": {"src/long.txt": APPROVED.replace("new", "other")},
}


def push_onto(world, files):
    world.git("switch", "-q", "pr")
    world.commit(files, "A teammate's")
    world.git("switch", "-q", "main")


@pytest.mark.parametrize("edit", EDITS)
def test_an_altered_squash_fails_whatever_its_message_says(past, edit):
    push_onto(past, EDITS[edit])
    past.git("merge", "-q", "--squash", "pr")
    past.git("commit", "-qm", "A title of the forge's")
    [fault] = report(past).faults
    assert (fault.code, fault.cycle, fault.commit) == ("altered-commit", "pr", past.head)


def test_a_clone_that_never_had_the_branch_sees_it_too(past):
    push_onto(past, EDITS["another file"])
    squash(past, "pr", "-m", "A title of the forge's")
    assert codes(stranger(past)) == ["altered-commit"]


def test_an_altered_merge_fails(past):
    push_onto(past, EDITS["another file"])
    past.git("merge", "-q", "--no-ff", "-m", "Merge pull request #1", "pr")
    past.commit({"docs/y.md": "later\n"})
    assert codes(past) == ["altered-commit"]


def test_a_merge_of_a_branch_that_was_only_brought_up_to_date_passes(past):
    past.commit({"docs/x.md": "moved on\n"})
    past.git("switch", "-q", "pr")
    past.git("merge", "-q", "--no-edit", "main")
    past.git("switch", "-q", "main")
    past.git("merge", "-q", "--no-ff", "-m", "Merge pull request #1", "pr")
    past.commit({"docs/y.md": "later\n"})
    assert codes(past) == []


def test_other_work_on_the_same_file_is_not_taken_for_the_pull_request(past):
    push_onto(past, EDITS["another file"])
    past.commit({"src/long.txt": LINES.replace("line 20", "line twenty")})
    assert [note.code for note in report(past).remarks] == ["not-merged"]


def test_a_pull_request_that_the_forge_merged_must_be_on_the_branch(world):
    world.draft()
    landed = world.approve("fix", "--to-branch", "cycle/fix")["landed"]["commit"]
    world.commit({"src/a.py": "VALUE = 3\n"})
    Project.find(world.root).log.append("fix", ev.Follow(pull=ev.Pull("merged", landed, 1)))
    assert codes(world) == ["altered-commit"]
