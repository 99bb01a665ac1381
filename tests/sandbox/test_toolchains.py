"""Toolchains laid out as their installers leave them, in a home that also holds credentials."""

import os
from pathlib import Path

import pytest

from tests.sandbox.levels import under
from tests.sandbox.world import link, script, venv, write

pytestmark = under("bubblewrap", "landlock")


@pytest.fixture
def home():
    return Path.home()


def path(*folders):
    return {"PATH": ":".join([*map(str, folders), "/usr/bin", "/bin"])}


def test_shims_find_their_versions_and_version_files(world, home):
    root = home / ".pyenv"
    script(root / "shims/snake", f"exec {root}/libexec/pyenv")
    script(root / "libexec/pyenv", f"cat {root}/version ~/.python-version; {root}/versions/3/bin/x")
    script(root / "versions/3/bin/x", f"cat {world.root}/.python-version")
    write(root / "version", "global "), write(home / ".python-version", "home ")
    write(world.root / ".python-version", "above")
    assert world.says(["snake"], env=path(root / "shims")) == "global home above"


def test_a_global_npm_program_finds_its_package(world, home):
    node = home / ".nvm/versions/node/v22"
    write(node / "include/node/node.h"), write(node / "lib/node_modules/dep/data", "found")
    script(node / "lib/node_modules/tool/bin/cli", f"cat {node}/lib/node_modules/dep/data")
    link(node / "bin/tool", "../lib/node_modules/tool/bin/cli")
    link(home / "bin/tool", node / "bin/tool")
    link(home / "current", node)
    for folder in (node / "bin", home / "bin", home / "current/bin"):
        assert world.says(["tool"], env=path(folder)) == "found"


def test_a_shared_venv_finds_the_python_that_it_was_made_from(world, home):
    pythons = home / ".local/share/uv/python"
    script(pythons / "3.13.1/bin/python3", f"cat {pythons}/3.13/lib/python3.13/os.py")
    write(pythons / "3.13.1/lib/python3.13/os.py", "found")
    link(pythons / "3.13", pythons / "3.13.1")
    write(world.owner / ".venv/pyvenv.cfg", f"home = {pythons}/3.13/bin\n")
    link(world.owner / ".venv/bin/python", pythons / "3.13/bin/python3")
    world.see(share=(".venv",))
    assert world.says([".venv/bin/python"], env=path()) == "found"


def test_a_script_finds_the_venv_in_its_first_line(world, home):
    write(venv(home / "tools/lint") / "lint.py", "print('found')")
    write(home / ".local/bin/lint", f"#!{home}/tools/lint/bin/python\nimport lint\n", 0o755)
    assert world.says(["lint"], env=path(home / ".local/bin")) == "found"


def test_module_caches_are_under_the_private_home_and_never_change(world, home):
    for program in (".cargo/bin/cargo", ".cargo/bin/rustup", "sdk/go/bin/go"):
        script(home / program, "true")
    caches = [".cargo/registry/a", ".rustup/settings.toml", "go/pkg/mod/a"]
    for name in caches:
        write(home / name, "x")
    env = path(home / ".cargo/bin", home / "sdk/go/bin")
    assert world.says(f"cd; cat {' '.join(caches)}", env=env) == "xxx"
    world.run(f"cd; rm {' '.join(caches)}", env=env)
    assert all((home / name).exists() for name in caches)


def test_no_path_entry_opens_the_home_or_its_credentials(world, home):
    names = [".cargo/credentials.toml", ".local/share/keyrings/login", ".netrc", "app/.env"]
    private = [write(home / name, "private") for name in names]
    private += [write(world.owner / "bin/notes", "private"), write(world.state / "x", "private")]
    folders = [home / name for name in (".cargo/bin", ".local/bin", "bin", "app/bin")]
    for folder in folders:
        script(folder / "cargo", "true")
    link(home / "bin/netrc", home / ".netrc")
    link(home / "bin/home", home)
    wide = ["/", "/tmp", ".", "", home, home.parent, world.owner / "bin", world.state]
    assert world.run(["cat", *private], env=path(*folders, *wide)).exit == 1
    assert "private" not in world.printed
    assert len(world.printed.splitlines()) == len(private)


def test_a_program_installed_later_is_found(world, home):
    (home / "bin").mkdir()
    os.utime(home / "bin", (0, 0))
    assert not world.finds("tool", **path(home / "bin"))
    link(home / "bin/tool", script(home / "apps/tool", "echo found"))
    assert world.says(["tool"], env=path(home / "bin")) == "found"
