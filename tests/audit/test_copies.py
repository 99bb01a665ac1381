import pytest

from tests.audit.scene import LINES, clone, codes, message


def squash(world, branch, *options):
    """As a forge does, which then deletes the branch."""
    world.git("merge", "-q", "--squash", branch)
    world.git("commit", "-q", *(options or ["--no-edit"]))
    world.git("branch", "-D", branch)


def stranger(world):
    """A clone without the commits that were squashed."""
    world.git("tag", "-d", "draft")
    return clone(world)


@pytest.mark.parametrize("options", [(), ("-m", "Only a title (#12)")], ids=["indented", "dropped"])
def test_a_squashed_pull_request(past, options):
    moved = past.commit({"src/long.txt": f"first\n{LINES}"})
    squash(past, "pr", *options)
    fresh = stranger(past)
    objects = fresh.git("count-objects", "-v")
    assert codes(fresh) == codes(fresh, f"{moved}..main") == ["same-change"]
    assert "same change, another tree" in fresh("audit").out
    assert fresh.git("count-objects", "-v") == objects


def test_a_squash_that_holds_more(past):
    past.git("merge", "-q", "--squash", "pr")
    past.write({"docs/x.md": "more\n"})
    past.git("commit", "-qa", "--no-edit")
    assert codes(past) == ["altered-commit"]


def test_the_same_lines_in_another_place(past):
    past.git("merge", "-q", "--squash", "pr")
    past.write({"src/long.txt": f"new\n{LINES}"})
    past.git("commit", "-qa", "--no-edit")
    assert codes(past) == ["altered-commit"]


def test_a_squash_that_also_undoes_a_later_commit(past):
    past.commit({"src/long.txt": f"first\n{LINES}"})
    past.git("checkout", "pr", "--", ".")
    past.git("commit", "-q", "-C", "pr")
    assert codes(past) == ["altered-commit"]


def test_a_rebased_branch(past):
    past.git("checkout", "-qb", "upstream", "start")
    past.commit({"docs/x.md": "moved on\n"})
    past.git("rebase", "-q", "upstream", "main")
    past.git("branch", "-D", "pr")
    assert codes(stranger(past), "origin/upstream..main") == [
        "same-change",
        "same-change",
    ]


@pytest.mark.parametrize(
    "names", [("main~", "main", "pr"), ("main~", "pr")], ids=["stack", "apart"]
)
def test_several_cycles_in_one_squash(past, names):
    picked = [past.git("rev-parse", name) for name in names]
    text = "All (#7)\n\n" + "\n".join(f"* {message(past, name)}" for name in picked)
    past.git("reset", "-q", "--hard", "start")
    past.commit({"docs/x.md": "moved on\n"})
    past.git("cherry-pick", "-n", *picked)
    past.git("commit", "-q", "-m", f"{text}\nCo-authored-by: A <a@example.com>")
    past.git("branch", "-D", "pr")
    found = [code for code in codes(stranger(past), "main~..main") if code != "out-of-range"]
    assert found == ["same-change"] * len(names)


def test_the_same_edit_in_another_function_is_unproven(world):
    def source(f, g):
        return {"src/b.py": f"def f():\n    return {f}\ndef g():\n    return {g}\n"}

    start = world.commit(source(False, False))
    world.commit({"docs/x.md": "a base that is never pushed\n"})
    world.draft(build="sed -i 2s/False/True/ src/b.py", accept="grep -q True src/b.py")
    landed = world.approve()["landed"]["commit"]
    world.git("reset", "-q", "--hard", start)
    world.git("cherry-pick", landed)
    assert codes(clone(world), f"{start}..main") == ["same-change"]
    world.write(source(False, True))
    world.git("commit", "-qa", "--amend", "--no-edit")
    assert codes(clone(world), f"{start}..main") == ["no-cycle", "unproven"]
