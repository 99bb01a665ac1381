import functools

import pytest

from cyclegate.git import trees, union
from cyclegate.git.command import Git
from cyclegate.trust.changes import FILE, Entry
from cyclegate.trust.digests import added_lines, with_added_lines


def text(words, end="\n"):
    return "".join(f"{word}{end}" for word in words.split(" ")).encode()


@functools.cache
def tree(git, data):
    files = {} if data is None else {"NEWS": Entry(FILE, trees.write_blob(git, data))}
    return trees.edit(git, trees.empty_tree(git), files)


def merged(git, base, theirs, ours, patterns=("NEWS",)):
    sides = (tree(git, data) for data in (base, ours, theirs))
    result, conflicts = union.merge(git, *sides, patterns)
    return None if conflicts else trees.read(git, result, "NEWS")


MERGES = [
    ("U R", "U a R", "U b R", "U a b R"),
    ("U", "U a", "U b", "U a b"),
    ("U ======= R", "U ======= a R", "U ======= b R", "U ======= a b R"),
    ("U R", "U Fixed a  R", "U Fixed b  R", "U Fixed a  Fixed b  R"),
    ("U R x y z", "U a R x y Z", "U b R x y z", "U a b R x y Z"),
    ("U x R", "U y R", "U z R", None),
    ("U x R", "U R", "U z R", None),
    ("U x R", "U y R", "U x b R", None),
    ("U R x y z", "U a R x y 1", "U b R x y 2", None),
    ("U \0", "U a \0", "U b \0", None),
]


def test_only_lines_that_both_sides_add_are_kept(tmp_path):
    git = Git(tmp_path)
    git.run("init", "--quiet")
    for *sides, expected in MERGES:
        for end in ("\n", "\r\n"):
            found = merged(git, *(text(side, end) for side in sides))
            assert found == (expected and text(expected, end)), sides
    assert merged(git, None, text("a"), text("b")) == text("a b")
    assert merged(git, text("U"), None, text("U b")) is None
    assert merged(git, text("U"), text("U a"), text("U b"), patterns=["CHANGES"]) is None


@pytest.mark.parametrize(
    ("old", "new", "added"),
    [
        ("U R", "U a R b", "a b"),
        ("U  R", "U a  b  R", "a  b"),
        ("U Fixed a  R", "U Fixed a  Fixed b  R", "Fixed b "),
        ("U x R", "U y R", None),
        ("U x R", "U R", None),
        ("U x y", "U y x", None),
    ],
)
def test_added_lines(old, new, added):
    assert added_lines(text(old), text(new)) == (added and text(added))


def test_a_fingerprint_covers_the_added_lines_and_their_file():
    cases = [{}, {"NEWS": b"a\n"}, {"NEWS": b"b\n"}, {"CHANGES": b"a\n"}]
    found = [with_added_lines("diff", added) for added in cases]
    assert (found[0], len(set(found))) == ("diff", len(cases))
