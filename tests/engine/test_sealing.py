"""Sealed files, against a builder and a fixer that copy all that they can read into the work."""

import os
from pathlib import Path

import pytest

from tests.agents.scripted import hire
from tests.world import FIX, FIXED, toml

SECRET = "answer-7f3a"
SEALED = {"sealed": ["held/**", "new.txt"]}
LOOK = (
    "{ cat held/* new.txt $CYCLEGATE_FEEDBACK $CYCLEGATE_CHANGED; git log --all -p; "
    "git cat-file --batch-all-objects --batch; } 2>&1 | grep -av BROKEN"
)


@pytest.fixture
def world(world):
    world.commit({"held/old.txt": f"{SECRET} in history\n"})
    world.git("tag", "v1")
    world.commit({"held/old.txt": f"{SECRET} committed\n"})
    world.write({"new.txt": f"{SECRET} not committed\n"})
    return world


def test_only_the_checks_can_read_sealed_files(world):
    fixer = toml(f"{LOOK} | grep -a -e answer- -e 'VALUE = 1' >> src/fixer")
    world.policy(f"[[fixers]]\nrun = {fixer}", top="limits.attempts = 3")
    build = f"""{LOOK} > src/seen-$CYCLEGATE_ATTEMPT; echo > src/fixer
    case $CYCLEGATE_ATTEMPT in
        1) mkdir held; echo mine > held/old.txt;;
        2) cp $CYCLEGATE_FEEDBACK src/told;;
        3) {FIX};;
    esac"""
    accept = f"grep answer- held/old.txt && grep answer- new.txt && {FIXED}"
    draft = world.draft(build=build, accept=accept, acceptance=SEALED, allow=["**"])
    refusals = [each["reason"] for each in world.events("fix") if each["step"] == "refuse"]
    assert [each["code"] for each in refusals] == ["out-of-bounds", "acceptance-failed"]
    assert refusals[0]["paths"] == ["held/old.txt"]
    trees = [each["work"]["tree"] for each in world.events("fix") if each["step"] == "build"]
    for tree in (*trees, draft["tree"]):
        assert world.git("grep", "-l", SECRET, tree, "--", "src", check=False) == ""
    assert "acceptance-failed" in world.git("show", f"{draft['tree']}:src/seen-3")
    assert "VALUE = 1" in world.git("show", f"{draft['tree']}:src/fixer")


def test_a_reviewer_sees_the_work_and_no_sealed_file(world):
    gate = '[[gates]]\nname = "review"\nagent = "bot"'
    hire(world, f"""{{ cat - src/a.py; {LOOK}; }} >&2; echo '{{"findings": []}}'""", more=gate)
    accept = f"grep -q answer- held/old.txt && grep -q answer- new.txt && {FIXED}"
    world.draft(accept=accept, acceptance=SEALED)
    [file] = Path(os.environ["CYCLEGATE_HOME"]).glob("*/output/fix/*review*")
    seen = file.read_text(errors="replace")
    assert "+VALUE = 2" in seen and "\nVALUE = 2" in seen and "The base" in seen
    assert SECRET not in seen


@pytest.mark.parametrize(
    "setting", ['sandbox = "none"', 'share = ["build"]', 'read = ["../other"]']
)
def test_it_waits_where_the_builder_could_read_them(world, setting):
    world.policy(f"[workspace]\n{setting}")
    world.git("worktree", "add", "--detach", "../other")
    world.write({"build/answers": SECRET})
    world.git("add", "-f", "build/answers")
    world.register(acceptance={"sealed": ["build/answers", "held"]})
    status = world.run(code=3)
    assert (status["reason"]["code"], status["candidates"]) == ("setup-error", 0)
    assert "sealed files" in status["reason"]["message"]


@pytest.mark.parametrize(("build", "path"), [(None, "held"), (FIX, "missing"), (FIX, "link")])
def test_what_cant_be_sealed_isnt_registered(world, build, path):
    (world.root / "link").symlink_to("docs/x.md")
    file = world.describe(build=build, acceptance={"sealed": [path]})
    assert "acceptance.sealed" in world("register", file, code=2).err


def test_a_file_that_git_ignores_is_never_sealed_into_a_commit(world):
    world.write({"build/answers": SECRET})
    world("register", world.describe(acceptance={"sealed": ["build/answers"]}), code=2)
