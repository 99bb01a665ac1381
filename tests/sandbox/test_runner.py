import os
import signal
import threading
import time
from pathlib import Path

import landlockpy
import pytest

from cyclegate.errors import SetupError
from cyclegate.sandbox import process
from cyclegate.sandbox.bubblewrap import Bubblewrap
from cyclegate.sandbox.runner import NoSandbox, choose, side_by_side
from tests.programs import lacking, need
from tests.sandbox.levels import under
from tests.sandbox.world import script, write


@pytest.fixture
def first_on_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    return lambda name, body: script(tmp_path / "bin" / name, body)


@under("bubblewrap")
def test_auto_takes_the_strongest_once(world):
    assert choose("auto", world.state).level == "bubblewrap"
    assert choose("auto", world.state) is choose("auto", world.state)


@under("landlock")
def test_a_blocked_level_is_lowered_only_by_auto(world, first_on_path, monkeypatch):
    first_on_path("bwrap", "echo 'bwrap: No permissions to create a namespace' >&2; exit 1")
    with pytest.raises(SetupError, match="No permissions"):
        choose("bubblewrap", world.state)
    assert choose("auto", world.state).level == "landlock"
    monkeypatch.setattr(landlockpy, "abi_version", lambda: 0)
    with pytest.raises(NoSandbox):
        choose("auto", world.state / "other")


@under("landlock")
def test_a_trial_is_remembered_until_the_sandbox_fails_to_start(world, first_on_path):
    calls, blocked = world.root / "calls", world.root / "blocked"
    first_on_path("bwrap", f'echo >>{calls}; [ -e {blocked} ] || exec {need("bwrap")} "$@"')
    tried = Bubblewrap(world.state, str(world.root / "bin/bwrap"))
    if not tried.overlays:
        lacking("overlays")
    calls.unlink()
    remembered = choose("auto", world.state)
    assert (remembered.level, calls.exists()) == ("bubblewrap", False)
    blocked.touch()
    with pytest.raises(SetupError):
        remembered.run(world.job("true"))
    with pytest.raises(SetupError):
        choose("bubblewrap", world.state)


@under("bubblewrap")
def test_an_unusable_state_folder_does_not_lower_the_level(world):
    with pytest.raises(SetupError, match="CYCLEGATE_HOME"):
        choose("auto", write(world.root / "file") / "state")


def test_without_overlays_a_share_is_read_only(at, first_on_path):
    refuse = 'grep -qa -e --overlay-src /proc/$$/fd/$2 && { echo "Unknown option"; exit 1; }'
    first_on_path("bwrap", f'{refuse}\nexec {need("bwrap")} "$@"')
    world = at("bubblewrap")
    write(world.owner / "shared/file", "shared")
    world.see(share=("shared",))
    assert not world.sandbox.overlays
    assert world.says("cat shared/file; ! touch shared/new 2>/dev/null") == "shared"


@pytest.mark.parametrize("wrapper", [("no-such-wrapper",), ("true",), ("false",), ()])
def test_a_wrapper_that_runs_nothing_is_refused(tmp_path, wrapper):
    with pytest.raises(SetupError):
        choose(wrapper, tmp_path)


def test_a_wrapper_cannot_turn_a_failure_into_a_pass(at, first_on_path):
    first_on_path("env", 'echo banner; shift; "$@"; exit 0')
    world = at("wrapper")
    assert world.run("echo words; exit 1").exit == 1
    assert world.printed == "words\n"
    with pytest.raises(SetupError, match="no result"):
        world.run("kill -9 $PPID")
    assert not world.sandbox.isolates
    assert not world.sandbox.shuts_network


def test_the_owners_srt_settings_are_used_and_must_allow_the_writes(tmp_path):
    need("srt")
    settings = (
        '{"network": {"allowedDomains": [], "deniedDomains": []},'
        ' "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}'
    )
    write(Path.home() / ".srt-settings.json", settings)
    with pytest.raises(SetupError, match="allow writing"):
        choose(("srt", "--"), tmp_path)


@under("srt")
def test_srt_leaves_nothing_in_the_workspace(world):
    world.says("true")
    assert os.listdir(world.files) == []
    assert world.run("sleep 60", timeout=0.2).timed_out
    assert os.listdir(world.files) == []


def test_a_signal_that_reaches_another_thread_still_cancels_the_work(monkeypatch):
    monkeypatch.setattr(process, "cancelled", threading.Event())
    was_cancelled = []

    def work(_):
        time.sleep(0.2)  # The main thread is waiting by now.
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
        was_cancelled.append(process.cancelled.wait(20))

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            side_by_side(work, [1], jobs=2)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert was_cancelled == [True]
