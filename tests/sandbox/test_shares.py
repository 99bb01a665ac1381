import os

import pytest

from cyclegate.errors import SetupError
from tests.programs import lacking, need
from tests.sandbox.levels import LEVELS, under
from tests.sandbox.world import PYTHON, link, script, venv, write

UNMOUNTED = ("landlock", "none", "wrapper")
IMPORT = "import a; print(a.WHOSE)"
POINTERS = {
    "path": ("a.pth", "{src}\n"),
    "relative": ("a.pth", "{relative}\n"),
    "finder": ("__editable___a_finder.py", "import sys; sys.path.append('{src}')\n"),
}


def install(world, folder, form="path"):
    """An editable install of the owner's `src`, with a script."""
    write(world.owner / "src/a.py", "WHOSE = 'owner'")
    write(world.files / "src/a.py", "WHOSE = 'work'")
    site, src = venv(folder), world.owner / "src"
    name, text = POINTERS[form]
    write(site / name, text.format(src=src, relative=os.path.relpath(src, site)))
    if form == "finder":
        write(site / "finder.pth", "import __editable___a_finder\n")
    write(folder / "bin/tool", f"#!{folder}/bin/python -E\n{IMPORT}\n", 0o755)
    start = f"#!/bin/sh\n'''exec' '{folder}/bin/python' \"$0\" \"$@\"\n' '''\n"
    write(folder / "bin/unquoted", f"VIRTUAL_ENV={folder}\nPATH=$VIRTUAL_ENV/bin:$PATH\n")
    write(folder / "bin/long", start + IMPORT, 0o755)


@pytest.mark.parametrize("form", POINTERS)
def test_a_shared_editable_install_imports_the_work(world, form):
    install(world, world.owner / ".venv", form)
    world.see(share=(".venv",))
    calls = f".venv/bin/python -Ic '{IMPORT}'; .venv/bin/tool; .venv/bin/long; tool"
    env = {"PATH": f"{world.owner}/.venv/bin:/usr/bin:/bin"}
    assert world.says(f"{calls}; . .venv/bin/activate; tool", env=env).split() == ["work"] * 5
    assert world.says(". .venv/bin/unquoted; tool") == "work"
    assert world.says([world.owner / ".venv/bin/tool"]) == "work"
    (world.files / "src/a.py").unlink()
    assert world.run([".venv/bin/tool"]).exit == 1


@under(*LEVELS, "srt")
def test_an_editable_install_on_path_imports_the_work(world):
    install(world, world.root / "venv")
    env = {"PATH": f"{world.root}/venv/bin:/usr/bin:/bin"}
    assert world.says(f"tool; python -c '{IMPORT}'", env=env).split() == ["work"] * 2


def test_a_tool_installed_apart_in_editable_mode_imports_the_work(world):
    install(world, world.root / "venv")
    tool = world.root / "venv/bin/tool"
    link(world.root / "bin/linked", tool)
    write(world.root / "bin/copied", tool.read_text(), 0o755)
    env = {"PATH": f"{world.root}/bin:/usr/bin:/bin"}
    assert world.says("linked; copied", env=env).split() == ["work"] * 2


def test_an_install_made_through_a_link_to_the_checkout_imports_the_work(world):
    install(world, world.owner / ".venv")
    alias = link(world.root / "alias", world.owner)
    write(next(world.owner.glob(".venv/lib/*/*/a.pth")), f"{alias}/src\n")
    world.see(share=(".venv",))
    assert world.says([".venv/bin/tool"]) == "work"


@under("none")
def test_the_workspaces_path_may_hold_a_space(world):
    install(world, world.owner / ".venv")
    world.see(share=(".venv",), files=world.files.rename(world.state / "my files"))
    calls = ".venv/bin/tool; .venv/bin/long; . .venv/bin/unquoted; tool"
    assert world.says(calls).split() == ["work"] * 3


def test_a_search_path_into_the_checkout_finds_the_work(world):
    install(world, world.root / "unused")
    assert world.says([PYTHON, "-c", IMPORT], env={"PYTHONPATH": f"{world.owner}/src"}) == "work"


def test_a_link_on_path_into_the_checkout_runs_the_work(world):
    script(world.files / "tool", "echo work")
    link(world.root / "bin/tool", script(world.owner / "tool", "echo owner"))
    assert world.says(["tool"], env={"PATH": f"{world.root}/bin:/usr/bin:/bin"}) == "work"


@under(*UNMOUNTED)
def test_an_install_that_cannot_be_repointed_is_refused(world):
    install(world, world.root / "venv")
    with pytest.raises(SetupError, match=r"a\.pth"):
        world.run(f"true && {world.root}/venv/bin/tool")
    (world.root / "venv/pyvenv.cfg").unlink()
    with pytest.raises(SetupError, match=r"a\.pth"):
        world.run("true", env={"PATH": f"{world.root}/venv/bin:/usr/bin:/bin"})


def test_a_linked_package_is_the_works_or_refused(world):
    need("node")
    write(world.owner / "packages/a/index.js", "console.log('owner')")
    write(world.files / "packages/a/index.js", "console.log('work')")
    link(world.owner / "node_modules/@my/a", "../../packages/a")
    world.see(share=("node_modules",))
    command = ["node", "-e", "require('@my/a')"]
    if world.level == "bubblewrap":
        assert world.says(command) == "work"
    else:
        with pytest.raises(SetupError, match="@my/a"):
            world.run(command)


def test_caches_in_a_share_are_written_and_thrown_away(world):
    if world.level == "bubblewrap" and not world.sandbox.overlays:
        lacking("overlays")
    old = write(world.owner / "node_modules/.cache/old", "old")
    write(world.owner / "node_modules/dep/index.js", "dep")
    world.see(share=("node_modules",))
    world.says("cd node_modules; mkdir -p .cache .vite-temp; echo x | tee .cache/old .vite-temp/x")
    assert world.says("test ! -e node_modules/.vite-temp && cat node_modules/dep/*") == "dep"
    assert old.read_text() == "old"
    assert sorted(os.listdir(world.owner / "node_modules")) == [".cache", "dep"]


@under("bubblewrap", "landlock", "srt")
def test_the_owners_copy_never_changes(world):
    shared = [write(world.owner / name, "shared") for name in (".env", "deep/er/data/file")]
    world.see(share=(".env", "deep/er/data", "absent"))
    world.run("echo x > .env; echo x > deep/er/data/file; rm -rf deep/er/data/*")
    assert world.says("cat .env deep/er/data/file; test ! -e absent") == "sharedshared"
    assert [path.read_text() for path in shared] == ["shared"] * 2


def test_what_the_work_left_at_a_shares_path_is_replaced_and_not_followed(world):
    write(world.owner / "shared/file", "shared"), write(world.owner / ".env", "shared")
    target = write(world.root / "target/file", "mine")
    link(world.files / "shared", target.parent), link(world.files / ".env", target)
    world.see(share=("shared", ".env"))
    assert world.says("cat shared/file .env") == "sharedshared"
    assert target.read_text() == "mine"


def test_a_link_above_a_share_stops_the_command(world):
    write(world.owner / "web/shared/file", "shared")
    target = write(world.root / "target/shared/file", "mine")
    link(world.files / "web", world.root / "target")
    world.see(share=("web/shared",))
    assert world.run("true").exit == 126
    assert target.read_text() == "mine"


def test_a_share_may_be_a_link_but_not_to_what_is_hidden(world):
    install(world, world.root / "venv")
    link(world.owner / ".venv", world.root / "venv")
    world.see(share=(".venv",))
    assert world.says([".venv/bin/tool"]) == "work"
    link(world.owner / "git", ".git")
    world.see(share=("git",))
    with pytest.raises(SetupError, match="can't be shared"):
        world.run("true")
