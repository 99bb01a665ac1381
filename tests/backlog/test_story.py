"""The README's opening example, on a pytest project, with a script in place of Claude Code."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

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


def run_lines(world, block):
    """Run each line of a block of shell, and return their exit codes."""
    return [
        world(*shlex.split(line, comments=True)[1:], code=None).code
        if line.startswith("cyclegate ")
        else subprocess.run(line, shell=True, cwd=world.root).returncode
        for line in block.splitlines()
    ]


def test_reports_are_fixed_revised_and_declined_with_no_file_written_by_hand(tmp_path, monkeypatch):
    need("bwrap")
    World(tmp_path).write({"bin/claude": f"#!{sys.executable}\n{CLAUDE}"})
    (tmp_path / "bin/claude").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    world = World(tmp_path / "shop")
    world.write({"reports/rounding.md": "2.5 becomes 2", "reports/slow-export.md": "It is slow"})
    world.git("init", "-q")
    world.commit(PROJECT)
    every_day, set_up, *_ = re.findall(r"```sh\n(.*?)```", README.read_text(), re.DOTALL)

    assert set(run_lines(world, set_up)) == {0}
    assert run_lines(world, every_day) == [1, 0]  # `run` exits 1, because one of the cycles stops.
    assert world.status("slow-export")["reason"]["code"] == "declined"
    refused = [each["reason"]["code"] for each in world.events("rounding") if "reason" in each]
    assert refused == ["baseline-mismatch"]
    assert "assert 2 == 3" in world("review", "rounding").out

    world("revise", "rounding", "--note", "Add a docstring.")
    world("retry", "slow-export", "--note", "It only happens above 1,000 rows.")
    assert world.status("slow-export")["state"] == "registered"
    assert world.run("rounding")["spending"]["usd"] == 4
    world.approve("rounding")
    assert world.changed("HEAD") >= {"money.py", "tests/test_money.py"}
    assert '"Round half up."' in world.read("money.py")
    assert world.git("log", "-1", "--format=%B").startswith("Round half up\n\nCyclegate-Cycle")
