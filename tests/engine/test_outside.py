"""A kept run clears no work once the machine's programs or packages have changed."""

import os
import sys
import venv

import pytest

from tests.engine.test_memory import Suite, adding, dropping
from tests.world import FIX

# The test `extra` is skipped unless the package `extra` is installed, or if the work says so.
RUNNER = """\
import importlib.util, os
is_awake = importlib.util.find_spec("extra") and not os.path.exists("src/skip")
extra = "" if is_awake else "<skipped/>"
cases = f'<testcase name="plain"/><testcase name="extra">{extra}</testcase>'
open(os.environ["CYCLEGATE_REPORT"], "w").write(f"<testsuite>{cases}</testsuite>")
"""


@pytest.mark.parametrize("whose", ["the driver's", "the policy's"])
@pytest.mark.slow
def test_a_package_that_wakes_a_skipped_test_ends_the_kept_run(world, tmp_path, monkeypatch, whose):
    installation = tmp_path / "python"
    venv.create(installation, symlinks=True)
    (installation / "bin" / "own-python").symlink_to("python")
    more = f'[workspace]\nenv.PATH = "{installation}/bin:$PATH"'
    if whose == "the driver's":
        more = ""
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{installation}/bin")
    world.commit({"tests/run.py": RUNNER, "tests/gate.sh": "own-python tests/run.py\n"})
    world.policy(f"junit = true\n{more}")
    world.draft("a", **adding("a"))
    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    (installation / "lib" / version / "site-packages" / "extra.py").touch()
    assert world.refusal(build=f"{FIX}; touch src/skip")["code"] == "gate-failed"


@pytest.mark.parametrize("changed", ["bin/tool", "data/a/b/c/flag"])
@pytest.mark.slow
def test_a_new_program_or_a_deep_change_to_a_readable_folder_ends_it(world, tmp_path, changed):
    for folder in ("bin", "data/a/b/c"):
        (tmp_path / folder).mkdir(parents=True)
    wakes = f"test -e {tmp_path / changed} || only=a"
    more = f'read = ["{tmp_path}/data"]\nenv.PATH = "{tmp_path}/bin:$PATH"'
    Suite(world, select=wakes, more=more)
    world.draft("a", **adding("a"))
    (tmp_path / changed).touch()
    assert world.refusal("b", **dropping("b", "b-two"))["code"] == "gate-failed"
