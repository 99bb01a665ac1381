"""The launchd agent, with a script in place of `launchctl`."""

import os
import plistlib
import subprocess
import sys
from pathlib import Path

import pytest

from cyclegate.schedule import schedulers
from tests.sandbox.world import script


@pytest.fixture
def loaded(tmp_path, monkeypatch):
    """The file that holds the agent as launchd last read it."""
    copy = tmp_path / "loaded"
    cases = f'print) test -e {copy};; bootout) rm {copy};; bootstrap) cp -n "$3" {copy};;'
    script(tmp_path / "bin/launchctl", f"case $1 in {cases} esac")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    return copy


def test_it_is_installed_updated_run_and_removed(world, loaded, tmp_path):
    def schedule(*flags):
        return world("schedule", "--launchd", "--json", *flags).json["changed"]

    secrets = tmp_path / "it's <here> & there"
    secrets.write_text("KEY=made-up\n")
    assert [schedule("--install"), schedule("--install")] == [True, False]
    assert len(plistlib.loads(loaded.read_bytes())["StartCalendarInterval"]) == 12
    assert schedule("--install", "--every", "12h", "--env-file", secrets)
    agent = plistlib.loads(loaded.read_bytes())
    assert agent["StartCalendarInterval"] == [{"Hour": 0, "Minute": 0}, {"Hour": 12, "Minute": 0}]

    world.register()
    subprocess.run(agent["ProgramArguments"], cwd="/", env={"HOME": str(Path.home())}, check=True)
    assert world.status()["state"] == "drafted"
    assert [schedule("--remove"), schedule("--remove")] == [True, False]
    assert not loaded.exists() and not list(Path.home().glob("Library/LaunchAgents/*"))


def test_it_is_the_default_on_a_mac(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert schedulers.choose(cron=False, systemd=False, launchd=False).name == "LAUNCHD"
    assert schedulers.choose(cron=True, systemd=False, launchd=False).name == "CRON"
