"""An agent's report shares its path with the reports of the checks that the agent runs."""

import os
import sys

from tests.agents.scripted import AGENT, bills, costs, hire
from tests.world import FIX, toml


def test_pytest_is_given_another_path(world):
    env = {
        "PYTEST_ADDOPTS": "--junitxml=$CYCLEGATE_REPORT",
        "PATH": f"{os.path.dirname(sys.executable)}:$PATH",
    }
    world.commit({"tests/test_a.py": "def test_a(): pass\n"})
    run = f'{costs(0.5)}; pytest -p no:cacheprovider && grep -q usd "$CYCLEGATE_REPORT" && {FIX}'
    hire(world, run, more=f"[workspace]\nenv = {toml(env)}")
    world.draft(build=AGENT, attempts=1)
    assert bills(world)[0]["usd"] == 0.5


def test_the_report_outlives_a_gate_that_the_agent_runs(world):
    reports = ["""'{"verdict": "pass"}'""", "'<testsuite/>'"]
    gates = "; ".join(f'sleep 0.5; echo {text} > "$CYCLEGATE_REPORT"' for text in reports)
    hire(world, f"{costs(0.1)}; {FIX}; sleep 0.1; {costs(0.5)}; {gates}")
    world.draft(build=AGENT)
    assert bills(world)[0]["usd"] == 0.5
