import os

from cyclegate.config import limits
from cyclegate.git.command import Git
from cyclegate.review.comparison import compare


def compared(world, old):
    return {file.path: file for file in compare(Git(world.root), old, world.commit())}


def lines(file):
    return [line for hunk in file.hunks for line in hunk.lines]


def test_nothing_in_a_change_hides_it_or_gives_it_to_another_file(world):
    old = world.commit({".gitattributes": "* -diff\n", "mode": "same\n"})
    forged = "diff --git a/docs/x.md b/docs/x.md\n@@ -1 +1 @@\n"
    world.write({"a.png": b"\x89PNG\0", "b.png": "echo text\n", "c.png": b"rm\n\0", "empty": ""})
    world.write({"nul.py": b"# \0\nevil()\n", "forged": forged, "caf\udce9\n": b"\xe9\n"})
    for name in ("mode", "c.png"):
        (world.root / name).chmod(0o755)
    (world.root / "docs/x.md").unlink()
    os.symlink("../src/a.py", world.root / "docs/x.md")

    files = compared(world, old)

    assert lines(files["nul.py"]) == ["+# \0", "+evil()"]
    assert lines(files["forged"]) == [f"+{line}" for line in forged.splitlines()]
    assert lines(files["caf\\xe9\n"]) == ["+\\xe9"]
    assert (files["a.png"].binary, lines(files["a.png"])) == (True, [])
    assert (lines(files["b.png"])[0], lines(files["c.png"])[0]) == ("+echo text", "+rm")
    assert lines(files["docs/x.md"])[:2] == ["-# X", "+../src/a.py"]
    assert [files[name].happening for name in ("docs/x.md", "mode", "empty")] == [
        "file -> symlink",
        "file -> executable",
        "new file",
    ]


def test_a_huge_file_is_cut_and_crowds_out_no_other(world, monkeypatch):
    monkeypatch.setattr(limits, "REVIEW_DIFF_BYTES", 1000)
    monkeypatch.setattr(limits, "MB", 100)  # Lines are read in pieces of this size.
    old = world.head
    world.write({"a": ("x" * 99 + "diff --git a/z b/z\n") * 50, "z": "evil()\n"})

    files = compared(world, old)

    assert (files["a"].cut, files["a"].added) == (True, 50)
    assert 900 < len("\n".join(lines(files["a"]))) < 1000
    assert (files["z"].cut, lines(files["z"])) == (False, ["+evil()"])
