import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyclegate.git import sections, trees, union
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


def log(*lines):
    """A changelog as people space it, with a blank line on each side of a heading."""
    spaced = "".join(f"\n{line}\n\n" if line[0] == "#" else f"{line}\n" for line in lines)
    return f"# Changes\n{spaced}".replace("\n\n\n", "\n\n").encode()


NEW, ONE, TWO, FIXED, ADDED = "## Unreleased", "## 1.0", "## 2.0", "### Fixed", "### Added"
OLD = (ONE, "- old")
MANY = [f"- {number}" for number in range(9)]
SECTIONS = {
    "a release is inserted where the entry goes": (
        [NEW, *OLD], [NEW, TWO, "- a", *OLD], [NEW, "- b", *OLD], [NEW, "- b", TWO, "- a", *OLD],
    ),
    "a release takes the entries far above": (
        [NEW, *MANY, *OLD], [NEW, TWO, *MANY, *OLD], [NEW, *MANY, "- b", *OLD], None,
    ),
    "the section is renamed far above": (
        [NEW, *MANY, *OLD], [TWO, *MANY, *OLD], [NEW, *MANY, "- b", *OLD], None,
    ),
    "both open the section": (
        OLD, [NEW, "- a", *OLD], [NEW, "- b", *OLD], [NEW, "- a", "- b", *OLD],
    ),
    "both open it, in their own spelling": (
        OLD, [NEW, "- a", *OLD], ["## [Unreleased]", "- b", *OLD], [NEW, "- a", "- b", *OLD],
    ),
    "both open it with the same subsection": (
        OLD, [NEW, FIXED, "- a", *OLD], [NEW, FIXED, "- b", *OLD], [NEW, FIXED, "- a", "- b", *OLD],
    ),
    "both open it with different subsections": (
        OLD, [NEW, FIXED, "- a", *OLD], [NEW, ADDED, "- b", *OLD],
        [NEW, ADDED, "- b", FIXED, "- a", *OLD],
    ),
    "we open it as they release": (
        OLD, [TWO, "- a", *OLD], [NEW, "- b", *OLD], [NEW, "- b", TWO, "- a", *OLD],
    ),
    "we release as they add": (
        [NEW, *MANY, *OLD], [NEW, *MANY, "- a", *OLD], [TWO, *MANY, *OLD], None,
    ),
    "both rename the section": ([NEW, "- a"], [ONE, "- a"], [TWO, "- a"], None),
    "our heading would capture theirs": (
        ["- x"], ["- x", FIXED, "- a"], ["- x", TWO, "- b"], None,
    ),
}  # fmt: skip


@pytest.fixture
def git(tmp_path):
    git = Git(tmp_path)
    git.run("init", "--quiet")
    return git


@pytest.mark.parametrize("case", SECTIONS)
def test_an_entry_stays_in_its_section_or_conflicts(git, case):
    *sides, expected = SECTIONS[case]
    assert merged(git, *(log(*side) for side in sides)) == (expected and log(*expected))


@pytest.mark.parametrize(
    "style", ["{}\r\n", "{}\n----------\n", "== {}\n", "{}:\n", "**{}**\n", "\ufeff## {}\n"]
)
def test_a_release_heading_is_known_in_every_style(git, style):
    entries = "".join(f"{line}\n" for line in MANY)
    base = style.format("Unreleased") + entries
    released = style.format("Version 2.0") + entries
    assert merged(git, base.encode(), released.encode(), f"{base}- b\n".encode()) is None


@given(st.lists(st.sampled_from(["# a", "## b", "", " ", "c", "---", "```", "1.0", "d:", "\r"])))
def test_any_text_is_put_together_again_from_its_sections(lines):
    data = "\n".join(lines).encode()
    assert sections.parse(data).text() == data


def test_three_drafts_that_open_a_section_leave_one_heading(world):
    world.commit({"NEWS": log(*OLD)})
    world.policy('[landing]\nunion = ["NEWS"]')
    for name in "abc":
        build = f"sed -i '2a {NEW}\\n\\n- {name}\\n' NEWS"
        world.draft(name, allow=["NEWS"], build=build, accept=f"grep -qxe '- {name}' NEWS")
    for name in "abc":
        world("run")
        world.approve(name)
    assert world.read("NEWS").encode() == log(NEW, "- a", "- b", "- c", *OLD)
