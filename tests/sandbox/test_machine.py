"""What test suites take for granted works in the sandbox, with no setting."""

import os
from pathlib import Path

import pytest

from cyclegate.errors import SetupError
from cyclegate.sandbox import environment, runner, toolchains
from cyclegate.sandbox.runner import choose
from tests.sandbox.levels import under
from tests.sandbox.world import PYTHON, link, script, write

ASSUMPTIONS = """
import getpass, grp, multiprocessing, os, pty, pwd, socket, subprocess, zoneinfo
me = pwd.getpwuid(os.getuid())
assert getpass.getuser() == os.environ["USER"] == me.pw_name
assert (me.pw_dir, me.pw_shell) == (os.environ["HOME"], os.environ["SHELL"])
pwd.getpwnam("nobody"), grp.getgrgid(os.getgid()), grp.getgrgid(0)
for name in ("localhost", socket.gethostname()):
    with socket.create_server((name, 0)) as server:
        socket.create_connection((name, server.getsockname()[1])).close()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map(abs, [-1]) == [1]
assert os.ttyname(pty.openpty()[1]).startswith("/dev/pts/")
for folder in ("/tmp", "/var/tmp", "/var/run/lock"):
    assert os.stat(folder).st_mode & 0o7777 == 0o1777
zoneinfo.ZoneInfo("Europe/Paris")
print(os.cpu_count())
"""


@pytest.mark.quick
@under("bubblewrap")
def test_a_program_finds_an_ordinary_machine(world, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)  # As in conda's Python.
    assert world.says([PYTHON, "-c", ASSUMPTIONS]) == str(os.cpu_count())


def test_a_test_can_commit_and_its_own_identity_wins(world):
    commit = "git commit -q --allow-empty -m x"
    command = (
        f"git init -q -b x $TMPDIR/r && cd $TMPDIR/r && {commit} && "
        f"git config --global user.name Own && {commit} && git log --format=%an"
    )
    assert world.says(command).split() == ["Own", "cyclegate"]


@under("bubblewrap", "landlock")
def test_public_locations_are_passed_and_a_private_key_is_not(world, monkeypatch):
    bundle = write(world.root / "ca/bundle.pem", "certificate")
    both = write(world.root / "keys/both.pem", "-----BEGIN PRIVATE KEY-----")
    write(world.root / "jdk/release", "jdk")
    write(Path.home() / ".fonts/a.ttf", "font")
    write(Path.home() / ".m2/settings.xml", "password")
    for name, path in {
        "NODE_EXTRA_CA_CERTS": bundle,
        "JAVA_HOME": world.root / "jdk",
        "SSL_CERT_FILE": both,
        "SSL_CERT_DIR": both.parent,
    }.items():
        monkeypatch.setenv(name, str(path))
    command = (
        "cat $NODE_EXTRA_CA_CERTS $JAVA_HOME/release ~/.fonts/a.ttf; "
        f"echo $SSL_CERT_FILE$SSL_CERT_DIR; ! cat {both} ~/.m2/settings.xml 2>/dev/null"
    )
    assert world.says(command) == "certificatejdkfont"


@under("bubblewrap", "landlock")
def test_downloads_are_shared_only_to_a_job_that_cannot_fetch_its_own(world):
    write(Path.home() / ".m2/repository/a.jar", "jar")
    assert world.says("cat ~/.m2/repository/a.jar") == "jar"
    world.says("mkdir -p ~/.m2/repository/new", network=("example.invalid",))
    assert os.listdir(Path.home() / ".m2/repository") == ["a.jar"]


@under("bubblewrap")
def test_a_program_that_the_system_links_to_is_found(world, monkeypatch):
    program = script(world.root / "vendor/bin/tool", 'cat "${0%/*}/../lib/data"')
    write(world.root / "vendor/lib/data", "found")
    link(world.root / "alternatives/tool", program)
    monkeypatch.setattr(toolchains, "_SYSTEM_LINKS", [str(world.root / "alternatives")])
    uncached = toolchains._programs_linked_from_system.__wrapped__
    monkeypatch.setattr(toolchains, "_programs_linked_from_system", uncached)
    assert world.says([program]) == "found"


def test_only_system_accounts_are_kept(tmp_path):
    lines = "root:hash:0:0::/root:/bin/sh\nann:x:1001:1001:Ann:/home/ann:/bin/sh\n+:::\nme:x:501:"
    path = str(write(tmp_path / "passwd", f"{lines}\nsudo:x:27:ann\n"))
    assert environment._system_accounts(path, 501) == ["root:x:0:0::/root:/bin/sh", "sudo:x:27:"]


@pytest.mark.parametrize(
    ("said", "remedy"),
    [
        ("setting up uid map: Permission denied", "profile bwrap {} flags=(unconfined) {{ userns"),
        ("loopback: Failed RTM_NEWADDR: Operation not permitted", "apparmor_parser"),
        ("Unknown option --perms", "0.6 or later"),
    ],
)
def test_a_blocked_bubblewrap_is_explained(tmp_path, monkeypatch, said, remedy):
    program = script(tmp_path / "bin/bwrap", f"echo 'bwrap: {said}' >&2; exit 1")
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    monkeypatch.setattr(runner, "_CONTAINER_MARKS", ())  # These tests may be running in one.
    with pytest.raises(SetupError) as raised:
        choose("bubblewrap", tmp_path / "state")
    assert remedy.format(program) in raised.value.message


def test_in_a_container_the_advice_is_for_the_container(tmp_path, monkeypatch):
    program = script(tmp_path / "bin/bwrap", "echo 'bwrap: No permissions' >&2; exit 1")
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    monkeypatch.setattr(runner, "_CONTAINER_MARKS", (program,))
    with pytest.raises(SetupError, match="runArgs"):
        choose("bubblewrap", tmp_path / "state")
