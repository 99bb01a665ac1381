"""Follow docs/tutorial.md as a reader would, and compare the output it shows with the real output.

The page's `console` blocks are run, and each block after "Save this as `PATH`:" is written to that
path. Its installation block isn't run here: tests/test_install.py covers installation.
"""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.terminal import terminal
from tests.world import World

PAGE = Path(__file__).parents[1] / "docs/tutorial.md"
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n```\w+|```console)\n(.*?)```", re.DOTALL)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
ID_OR_TIME = re.compile(r"\b[0-9a-f]{12,}\b|\b\d+(\.\d+)? ?s\b")
TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]|\r")
QUESTION = "[y/N]"
# The reader's pytest has no plugins, and loading this environment's would slow every check down.
NO_PLUGINS = "[pytest]\naddopts = --disable-plugin-autoload\n"


def normalise(text):
    """Remove what varies between runs: ids, times, and wrapping to the terminal's width."""
    return " ".join(ID_OR_TIME.sub("#", text).split())


def matches(shown, real):
    """Whether the page shows the real output. A line of `...` stands for any text."""
    parts = [re.escape(normalise(part)) for part in re.split(r"(?m)^\.\.\.$", shown)]
    return re.fullmatch(".*".join(parts), normalise(real)) is not None


def run(command, folder):
    done = subprocess.run(
        command, shell=True, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == 0, f"$ {command}\n{done.stdout}"
    return done.stdout


def run_and_confirm(command, folder):
    """Run a cyclegate command at a terminal, and answer yes to its question."""
    with terminal(World(folder), *shlex.split(command)[1:], PAGER="cat") as screen:
        output = screen.until(QUESTION)
        screen.type("y\n")
        return TERMINAL_CODE.sub("", output + screen.end())


def test_the_tutorial_lands_a_fix_and_shows_the_real_output(tmp_path):
    folder, outdated = tmp_path, []
    for path, block in BLOCK.findall(PAGE.read_text()):
        if path:
            (folder / path).write_text(block)
            continue
        for command, shown in COMMAND.findall(block):
            if command.startswith("cd "):
                folder /= command.removeprefix("cd ")
                (folder / "pytest.ini").write_text(NO_PLUGINS)
                continue
            real = (run_and_confirm if QUESTION in shown else run)(command, folder)
            if not matches(shown, real):
                outdated.append(f"$ {command}\n{real}")

    if outdated:
        pytest.fail("Update docs/tutorial.md. These commands now print:\n\n" + "\n".join(outdated))
    assert "math.floor" in World(folder).git("show", "main:src/money.py")


@pytest.mark.parametrize(
    ("shown", "real", "expected"),
    [
        ("landed as 4cead6e2fcd3 in 1.6 s\n", "landed as 0123456789ab in 12s\n", True),
        ("a\n...\nd\n", "a\nb\nc\nd\n", True),
        ("a\n...\nd\n", "a\nb\nc\n", False),
        ("a b\n", "a\n  b\n", True),
        ("a\n", "a\nb\n", False),
        ("", "a warning\n", False),
        ("19 events\n", "20 events\n", False),
    ],
)
def test_only_ids_times_wrapping_and_marked_omissions_may_differ(shown, real, expected):
    assert matches(shown, real) is expected
