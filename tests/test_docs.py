"""The README's commands run, and the manual agrees with the code."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from cyclegate.cli.check import CHECKS
from cyclegate.cli.commands import COMMANDS
from cyclegate.config.cycle import Cycle
from cyclegate.config.parsing import parse
from cyclegate.config.policy import Policy
from cyclegate.trust.reasons import Code
from tests.programs import cyclegate
from tests.terminal import terminal
from tests.world import World

ROOT = Path(__file__).parents[1]
MACHINE = dict(os.environ)
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("examples/*/README.md")),
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readmes_demo_runs_in_a_fresh_copy(tmp_path):
    demo, test = (line.split()[0] for line in blocks("README.md", "sh")[2].splitlines())
    assert os.access(ROOT / test, os.X_OK)
    for name in ("driver", "scripts"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    # The machine's home has the index's address.
    env = MACHINE | {"CYCLEGATE_HOME": os.environ["CYCLEGATE_HOME"], "TMPDIR": str(tmp_path)}
    done = subprocess.run([tmp_path / demo], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    subprocess.run(shlex.split(done.stdout.splitlines()[-1]), env=env, check=True)


def test_the_readmes_five_lines_land_a_change(tmp_path):
    world = World(tmp_path)
    world.git("init", "-q")
    world.commit(
        {
            "src/money.py": "def whole(x):\n    return round(x)\n",
            "tests/test_money.py": "import money\ndef test_it(): assert money.whole(1.2) == 1\n",
            "fix.py": "open('src/money.py', 'w').write('def whole(x): return int(x + .5)\\n')",
            "pytest.ini": "[pytest]\npythonpath = src\n",
        }
    )
    test = "import money\n\ndef test_half():\n    assert money.whole(2.5) == 3\n"
    world.write({"tests/test_rounding.py": test})
    *lines, last = blocks("README.md", "sh")[3].splitlines()
    assert len(lines) == 4
    subprocess.run(["sh", "-ec", "\n".join(lines)], cwd=world.root, check=True)
    with terminal(world, *last.split()[1:]) as screen:
        assert "int(x + .5)" in re.sub(r"\x1b\[[0-9;]*m", "", screen.until("[y/N]"))
        screen.type("y\n")
        screen.end()
    assert world.changed("HEAD") == {"src/money.py", "tests/test_rounding.py"}


def test_the_diagram_is_the_tables():
    script = runpy.run_path(str(ROOT / "scripts/draw-states"))
    page = script["PAGE"].read_text()
    assert "```mermaid" in page and script["redrawn"](page) == page


@pytest.mark.parametrize(("page", "model"), [("docs/policy.md", Policy), ("docs/cycles.md", Cycle)])
def test_a_formats_example_is_valid_and_its_page_has_every_key(page, model):
    parse(model, blocks(page, "toml")[0], page)
    text = (ROOT / page).read_text()
    assert [key for key in model.model_fields if not re.search(rf"`\[*{key}\b", text)] == []


def test_every_command_and_reason_is_in_the_manual():
    names = [name for group in (*COMMANDS.values(), *CHECKS.values()) for name in group]
    commands, life = ((ROOT / f"docs/{n}.md").read_text() for n in ("commands", "life-of-a-cycle"))
    assert [name for name in names if f"`{name}" not in commands] == []
    assert [code for code in Code if f"| `{code}` |" not in life] == []


@pytest.mark.slow
def test_every_command_has_help_and_json():
    names = [[name] for group in COMMANDS.values() for name in group if name != "check"]
    for name in names + [["check", name] for group in CHECKS.values() for name in group]:
        assert "--json" in cyclegate(*name, "--help", code=0).out, name


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """Return the anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_no_page_has_a_merge_conflict():
    assert [page.name for page in PAGES if "\n<<<<<<< " in page.read_text()] == []


def test_the_map_of_the_code_has_every_package_and_nothing_that_is_gone():
    page, package = (ROOT / "docs/code-map.md").read_text(), ROOT / "driver/cyclegate"
    folders = {path.parent.name for path in package.glob("*/**/__init__.py")}
    assert [name for name in folders if f"`{name}/`" not in page] == []
    files = {path.name for top in (package, ROOT / "tests") for path in top.rglob("*.py")}
    assert set(re.findall(r"(\w+\.py)`", page)) <= files
