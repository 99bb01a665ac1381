import os
import socket
from pathlib import Path

import pytest

from cyclegate.errors import SetupError
from cyclegate.sandbox import mounts
from cyclegate.sandbox.job import Overlay
from tests.programs import lacking
from tests.sandbox.levels import under
from tests.sandbox.world import PYTHON, World, link, script, write

CONFINED = ("bubblewrap", "landlock")


@under(*CONFINED, "srt", "bare-srt")
def test_the_owners_files_are_out_of_reach(world):
    private = [world.owner / ".git/config", world.owner / ".env", world.state / "log"]
    private.append(Path.home() / ".ssh/key")
    for path in private:
        write(path, "private")
    world.run("; ".join(f"cat {path}; echo changed > {path}" for path in private) + "; touch made")
    assert "private" not in world.printed
    assert [path.read_text() for path in private] == ["private"] * 4
    assert (world.files / "made").exists()


@under(*CONFINED, "srt")
def test_what_is_hidden_stays_so_under_a_folder_that_is_read(world):
    for path in (world.state / "log", world.owner / ".git/config", world.owner / "draft"):
        write(path, "private")
    data = write(world.root / "data", "public")
    command = f"cd {world.root}; cat data state/log owner/.git/config owner/draft; echo x > data"
    world.run(command, read=(world.root,))
    assert "public" in world.printed
    assert "private" not in world.printed
    assert data.read_text() == "public"


@under(*CONFINED, "none", "srt")
def test_a_link_to_the_owners_objects_is_read_through(world):
    blob = write(world.owner / ".git/objects/blob", "content")
    objects = link(world.state / "objects", blob.parent)
    world.see(read=(objects,))
    assert world.says(["cat", objects / "blob"]) == "content"
    if world.level != "none":
        assert world.run(["touch", objects / "new"]).exit == 1


@under(*CONFINED, "srt")
def test_a_read_only_workspace_is_not_written(world):
    write(world.files / "file", "old")
    assert world.run("cat file && echo new > file", read_only=True).exit != 0
    assert world.printed.startswith("old")
    assert (world.files / "file").read_text() == "old"


@under(*CONFINED, "srt")
def test_a_socket_of_the_host_is_out_of_reach(world):
    if not world.sandbox.isolates:
        pytest.skip("this kernel's Landlock doesn't cover Unix sockets, and says so")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(world.root / "s"))
        listener.listen()
        code = f"import socket; socket.socket(socket.AF_UNIX).connect('{world.root}/s')"
        assert world.run([PYTHON, "-c", code]).exit == 1


@under(*CONFINED)
def test_system_files_that_others_may_not_read_are_hidden(world, monkeypatch):
    etc = write(world.root / "etc/open", "public").parent
    write(etc / "ssh/key", "private", 0o600)
    monkeypatch.setattr(mounts, "_system_secrets", lambda: mounts._private_files(str(etc), 3))
    world.run(["cat", etc / "open", etc / "ssh/key"], read=(etc,))
    assert "public" in world.printed
    assert "private" not in world.printed


@under(*CONFINED)
def test_a_command_has_no_capabilities(world):
    assert int(world.says("grep CapEff /proc/self/status").split()[1], 16) == 0


@under("bubblewrap")
def test_the_workspace_is_at_the_owners_path_and_the_user_is_not_root(world):
    assert world.says("pwd") == str(world.owner)
    assert world.says("id -u") != "0"
    assert world.run("test -w /proc/sys/kernel/core_pattern").exit == 1


@under("bubblewrap")
def test_reading_a_path_of_the_checkout_is_refused(world):
    with pytest.raises(SetupError, match="share"):
        world.run("true", read=(write(world.owner / "data"),))


def test_paths_need_not_be_utf8_or_short(world):
    odd = World(world.root / "caf\udce9 'a,b'\n" / ("long" * 40), world.level)
    write(odd.owner / "sh\udce9red/file", "shared")
    odd.see(share=("sh\udce9red",))
    bind = "import os, socket; socket.socket(socket.AF_UNIX).bind(os.environ['TMPDIR'] + '/s')"
    assert odd.says(f'cat sh*/file; {PYTHON} -c "{bind}"; cyclegate --version').startswith("shared")


@under("bubblewrap")
def test_an_overlay_takes_the_writes_and_keeps_them_for_the_next_job(world):
    if not world.sandbox.overlays:
        lacking("overlays")
    overlay = Overlay(world.state / "upper", world.state / "work")
    overlay.upper.mkdir(), overlay.work.mkdir()
    write(world.files / "gone"), write(world.files / "kept", "old")
    write(world.owner / "shared/file", "shared")
    world.see(overlay=overlay, share=("shared",))
    link(overlay.upper / "shared", world.exchange)
    world.says("rm gone; echo new > kept; cp /bin/true tool")
    assert world.says("cat kept shared/file; test ! -e gone", read_only=True) == "new\nshared"
    assert world.finds("./tool")
    assert sorted(os.listdir(world.files)) == ["gone", "kept"]
    assert (world.files / "kept").read_text() == "old"


def test_finds_agrees_with_running(world):
    script(world.files / "bin/here", "true")
    script(world.owner / "bin/owners", "true")
    script(world.owner / "shared/tool", "true")
    link(world.owner / "shared/sh", "/bin/true")
    link(world.files / "dangling", "nowhere")
    write(world.files / "plain")
    outside = script(world.root / "elsewhere/tool", "true")
    world.see(share=("shared",))
    env = {"PATH": f"{world.owner}/bin:shared:/usr/bin:/bin"}
    found = [
        "true",
        "here",
        "tool",
        "bin/here",
        "shared/sh",
        world.owner / "shared/tool",
        "/bin/true",
    ]
    missing = ["owners", "bin/owners", "./dangling", "./plain", "./bin", "absent"]
    (missing if world.level in CONFINED else found).append(outside)
    for program in found + missing:
        assert world.finds(program, **env) == (program in found), program
        assert world.run([program], env=env).exit in ((0,) if program in found else (126, 127))
    assert world.finds("cyclegate", **env)
