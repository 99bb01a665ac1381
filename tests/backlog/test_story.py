"""The README's opening example, on a pytest project, with a script in place of Claude Code."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.programs import need
from tests.world import World

README = Path(__file__).parents[2] / "README.md"
CLAUDE = """\
import json, os, pathlib, sys

task, said = sys.stdin.read(), {}
if "slow" in task:
    said = {"outcome": "needs-decision", "summary": "How many rows?"}
elif os.environ["CYCLEGATE_ROLE"] == "reproduce":
    # Its first test passes, in a file in which an older test fails.
    cents = 2.4 if os.environ["CYCLEGATE_ATTEMPT"] == "1" else 2.5
    name = "tests/test_known.py" if cents == 2.4 else "tests/test_money.py"
    with open(name, "a") as file:
        file.write(f"def test_half(): assert money.whole({cents}) == {int(cents + 0.5)}\\n")
else:
    docstring = '"Round half up."; ' * ("Add a docstring." in task)
    pathlib.Path("money.py").write_text(f"def whole(x): {docstring}return int(x + 0.5)\\n")
    said = {"message": "Round half up"}
print(json.dumps({"type": "result", "result": f"Done. {json.dumps(said)}", "total_cost_usd": 1}))
"""
PROJECT = {
    "money.py": "def whole(x): return round(x)\n",
    "tests/test_money.py": "import money\ndef test_it(): assert money.whole(1.2) == 1\n",
    "tests/test_known.py": "import money\ndef test_tax(): assert money.tax\n",
    "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",
    ".gitignore": "__pycache__\n",
}


def test_reports_are_fixed_revised_and_declined_with_no_file_written_by_hand(tmp_path, monkeypatch):
    need("bwrap")
    World(tmp_path).write({"bin/claude": f"#!{sys.executable}\n{CLAUDE}"})
    (tmp_path / "bin/claude").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    world = World(tmp_path / "shop")
    world.write({"reports/rounding.md": "2.5 becomes 2", "reports/slow-export.md": "It is slow"})
    world.git("init", "-q")
    world.commit(PROJECT)
    evening, morning, *_ = re.findall(r"```sh\n(.*?)```", README.read_text(), re.DOTALL)

    # `run` exits 1, because one of the cycles stops.
    assert subprocess.run(["sh", "-ec", evening], cwd=world.root).returncode == 1
    assert world.status("slow-export")["reason"]["code"] == "declined"
    refused = [each["reason"]["code"] for each in world.events("rounding") if "reason" in each]
    assert refused == ["baseline-mismatch"]
    assert "assert 2 == 3" in world("review", "rounding").out

    subprocess.run(["sh", "-ec", morning], cwd=world.root, stdin=subprocess.DEVNULL, check=True)
    assert world.status("slow-export")["state"] == "registered"
    assert world.run("rounding")["spending"]["usd"] == 4
    world.approve("rounding")
    assert world.changed("HEAD") >= {"money.py", "tests/test_money.py"}
    assert '"Round half up."' in world.read("money.py")
    assert world.git("log", "-1", "--format=%B").startswith("Round half up\n\nCyclegate-Cycle")


@pytest.mark.parametrize(
    ("agent", "table"),
    [
        ("gemini", {"preset": "gemini", "network": ["gateway.example.com:8443"]}),
        ("sh tests/bot.sh", {"run": "sh tests/bot.sh"}),
    ],
)
def test_init_adds_an_agent_to_a_policy_once(world, monkeypatch, agent, table):
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", "https://me:pw@gateway.example.com:8443/v1")
    world.commit({"lib/a_test.go": "", "web/__tests__/a.js": ""})
    before = world.read("gates/policy.toml")
    world("init", "--agent", "no-such-agent", code=2)
    assert world("init", "--agent", agent, "--json").json["written"] == ["gates/policy.toml"]
    assert world("init", "--agent", agent, "--json").json["written"] == []

    text = world.read("gates/policy.toml")
    assert text.startswith(before) and "pw" not in text
    policy = tomllib.loads(text)
    backlog = policy["backlog"]
    assert policy["agents"][backlog["agent"]].items() >= table.items()
    assert backlog["tests"] == ["**/*_test.go", "**/__tests__/**", "tests/**"]
    assert backlog["allow"] == ["docs/**", "lib/**", "src/**", "web/**"]
    assert backlog["run"] == "sh tests/gate.sh"
