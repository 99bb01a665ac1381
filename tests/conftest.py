import os
import signal
import sys
import tempfile
from pathlib import Path

import hypothesis
import pytest

from tests import forks, quick
from tests.world import World

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
# A shell starts a background job with SIGINT ignored, and every child would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
CAUGHT = pytest.StashKey[int]()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run the tier in tests/quick.py.")


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: an end-to-end test that --quick also runs")
    config.addinivalue_line("markers", "slow: a test that --quick never runs")
    forks.disable_fsync()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """A test spends part of its time waiting for processes, so one more worker fills the cores."""
    return (os.cpu_count() or 1) + 1


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("quick"):
        return
    chosen, caught = quick.choose(items)
    config.stash[CAUGHT] = len(caught)
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = [item for item in items if item in chosen]


def pytest_report_collectionfinish(config):
    if CAUGHT not in config.stash:
        return []
    return [f"These tests catch {config.stash[CAUGHT]} of the {len(quick.mutants())} mutants."]


@pytest.fixture(autouse=True)
def pinned_environment(request, monkeypatch):
    """No test sees the machine's home, git settings or driver state."""
    # As an argument, this fixture would make every test count as end-to-end. Its mktemp isn't
    # used because it lists all the earlier folders each time.
    scratch = request.getfixturevalue("tmp_path_factory").getbasetemp()
    home = Path(tempfile.mkdtemp(prefix="home", dir=scratch))
    (home / ".gitconfig").write_text(
        "[user]\nname = Owner\nemail = owner@example.com\n[init]\ndefaultBranch = main\n"
    )
    for name in list(os.environ):
        if name.startswith(("GIT_", "CYCLEGATE_", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("CYCLEGATE_HOME", tempfile.mkdtemp(prefix="state", dir=scratch))
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")


@pytest.fixture
def world(tmp_path, pinned_environment):
    return World.create(tmp_path / "repo")
