import os
import subprocess
from pathlib import Path

import pytest

from cyclegate.errors import BadInput
from cyclegate.schedule import timers
from tests.programs import cyclegate, lacking, need
from tests.world import FIX, World

AWKWARD = '50% o\'clock $HOME "é" \\\\ \\%;#'

# Its own spool, /run, accounts and processes: the machine's crontabs and daemon are out of reach.
UNDER_CRON = r"""
set -eu
for folder in /run /dev/shm /var/spool/cron /etc/cron.d; do mount -t tmpfs tmpfs "$folder"; done
mkdir -m 1730 /var/spool/cron/crontabs
mount --bind /dev/null /etc/crontab
echo "root:x:0:0::$HOME:/bin/sh" > "$HOME/passwd"
mount --bind "$HOME/passwd" /etc/passwd

cyclegate schedule --install
{ printf 'MAILTO=""\n# caf\351\n'; crontab -l; echo '@yearly true'; } | crontab -
cyclegate schedule --install --every 1m --env-file "$HOME/secrets"
cyclegate schedule --install --every 1m --env-file "$HOME/secrets" --json > "$HOME/again"
crontab -l > "$HOME/installed"

faketime -f '@2030-01-01 00:00:59' cron -f &
for _ in $(seq 300); do
    sleep 0.3
    if test -e "$CYCLEGATE_HOME"/*/heartbeat; then break; fi
done
cyclegate status --json > "$HOME/status"
cyclegate schedule --remove
crontab -l > "$HOME/removed"
"""


def program(folder, name, script):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def test_debians_cron_drives_a_cycle_to_its_draft(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin")
    for name in ("cron", "crontab", "faketime"):
        need(name)
    apart = [need("unshare"), "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.getuid() or subprocess.run([*apart, "true"]).returncode:
        lacking("root, with mount and pid namespaces")
    home, world = Path.home(), World.create(tmp_path / AWKWARD)
    monkeypatch.setenv("CYCLEGATE_HOME", str(tmp_path / "state 100%"))
    monkeypatch.setenv("TOKEN", "s3cret value")
    monkeypatch.setenv("PATH", program(tmp_path / "my bin", "own-gate", "true")["PATH"])
    (home / "secrets").write_text("TOKEN='s3cret value'\n")
    world.policy('[workspace]\npass_env = ["TOKEN"]', gate="own-gate")
    world.register(build=f'test -n "$TOKEN" && {FIX}')
    assert "TOKEN" in world("schedule").err

    subprocess.run([*apart, "sh", "-c", UNDER_CRON], cwd=world.root, check=True, timeout=200)
    assert world.status()["state"] == "drafted"
    lines = (home / "installed").read_bytes().splitlines(keepends=True)
    assert lines.pop(2).startswith(b"*/1 * * * * ")
    assert b"".join(lines) == b'MAILTO=""\n# caf\351\n@yearly true\n'
    assert b"".join(lines) == (home / "removed").read_bytes()
    assert b"s3cret" not in (home / "installed").read_bytes()
    assert '"changed": false' in (home / "again").read_text()
    assert '"every": 60' in (home / "status").read_text()


def test_a_crontab_that_cant_be_read_isnt_overwritten(world, tmp_path):
    script = f'test "$1" = -l || touch {tmp_path}/written; echo denied >&2; exit 1'
    world("schedule", "--install", env=program(tmp_path / "bin", "crontab", script), code=3)
    assert not (tmp_path / "written").exists()


def test_the_units_verify_and_are_installed_and_removed(tmp_path):
    world, units = World.create(tmp_path / AWKWARD), Path.home() / ".config/systemd/user"
    env = program(tmp_path / "bin", "systemctl", "exit 1")
    world("schedule", "--systemd", "--install", env=env, code=3)
    assert not units.exists()

    env = program(tmp_path / "bin", "systemctl", f'echo "$2" >> {tmp_path}/calls')
    answer = world("schedule", "--systemd", "--install", "--json", env=env, code=0).json
    assert {path.name: path.read_text() for path in units.iterdir()} == answer["units"]
    verify = [need("systemd-analyze"), "verify", "--man=no", *units.iterdir()]
    done = subprocess.run(verify, capture_output=True, text=True)
    assert done.returncode == 0 and "cyclegate-" not in done.stderr, done.stderr
    for changed in (True, False):
        answer = world("schedule", "--systemd", "--remove", "--json", env=env).json
        assert (answer["changed"], list(units.iterdir())) == (changed, [])
    calls = (tmp_path / "calls").read_text().split()
    assert [call for call in calls if call != "daemon-reload"] == ["enable", "disable"]


@pytest.mark.parametrize(
    ("every", "path"),
    [(420, "/"), (30, "/"), (5400, "/"), (172800, "/"), (60, "/a\n* * * * * id"), (60, "/a" * 500)],
)
def test_what_cron_cant_say_is_refused(every, path):
    with pytest.raises(BadInput):
        timers.crontab_line(timers.Tick("n", every, ("cyclegate",), {"PATH": path}))


def test_bad_usage(world):
    for flags in (["--every", "often"], ["--env-file", "absent"]):
        cyclegate("schedule", *flags, cwd=world.root, code=2)


def test_the_variables_of_every_command_are_listed(world):
    world.policy('pass_env = ["A"]\n[[fixers]]\nrun = "true"\npass_env = ["B"]')
    world.register(acceptance={"pass_env": ["C"]})
    answer = world("schedule", "--json", env={"PATH": "/usr/bin:/bin"}).json
    assert answer["variables"] == ["A", "B", "C"]
