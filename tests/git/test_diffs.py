import random

import pytest

from cyclegate.git import diffs, trees
from cyclegate.git.command import Git
from cyclegate.trust.changes import FILE, PROGRAM, SYMLINK, Entry


@pytest.fixture
def git(tmp_path):
    Git(tmp_path).run("init", "--quiet")
    return Git(tmp_path)


def tree(git, data, mode=FILE):
    return trees.edit(git, trees.empty_tree(git), {"d/f": Entry(mode, trees.write_blob(git, data))})


def test_a_replacement_keeps_line_ends_modes_and_other_bytes(git):
    changed = diffs.replaced(git, tree(git, b"a\r\nb\r\n\xe9\r\n", PROGRAM), "d/f", "a\nb", "b\na")
    assert changed == tree(git, b"b\r\na\r\n\xe9\r\n", PROGRAM)


def test_a_link_is_no_file_to_replace_text_in(git):
    with pytest.raises(diffs.EditError):
        diffs.replaced(git, tree(git, b"target", SYMLINK), "d/f", "target", "other")


def test_reverting_each_hunk_in_turn_gives_the_old_file(git):
    rng = random.Random(1)
    lines = [b"a\n", b"b\r\n", b"c\rd\n", b"@@ -1 +1 @@\n", b"\xff\n"]
    for _ in range(12):
        sides = (b"".join(rng.choices(lines, k=6)) + rng.choice([b"", b"end"]) for _ in range(2))
        old, new = (tree(git, data) for data in sides)
        for hunk in reversed(diffs.hunks(git, new, trees.changes(git, old, new)[0])):
            new = diffs.reverted(git, new, trees.changes(git, old, new)[0], hunk)
        assert new == old


@pytest.mark.parametrize("data", [b"a\n\nb\n \n", b"\0\nb\nc\n"], ids=["blank lines", "binary"])
def test_what_has_no_hunks(git, data):
    old, new = tree(git, b"a\nb\n"), tree(git, data)
    assert diffs.hunks(git, new, trees.changes(git, old, new)[0]) == []
