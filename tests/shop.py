"""The shop: a pytest project whose `add` subtracts, with an agent whose every run is scripted."""

import json
import shlex

from tests.agents.scripted import OWNER, bills
from tests.programs import need_isolation
from tests.world import toml

CODE = "def add(a, b):\n    return a - b\n\n\ndef tax(price):\n    return price // 5\n"
FIXED_CODE = CODE.replace("a - b", "a + b")
TEST_TAX = "from shop import add, tax\n\n\ndef test_tax():\n    assert tax(10) == 2\n"
TEST_ADD = "from shop import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"
WRONG_TEST = TEST_ADD.replace("== 5", "== 6")
NEW = "tests/test_add.py"
OLD = "tests/test_tax.py"
FIX = {"shop/__init__.py": FIXED_CODE}
REPORT = "# add subtracts\n\nadd(2, 3) gives -1, but 2 plus 3 is 5.\n"

POLICY = """\
format = 1
{owner}
protect = ["**/conftest.py"]
grantable = ["**/conftest.py"]

[[gates]]
name = "pytest"
run = 'python -m pytest -q --junitxml="$CYCLEGATE_REPORT"'
junit = true
{gates}
[workspace.env]
PYTEST_ADDOPTS = "--junitxml=$CYCLEGATE_REPORT --continue-on-collection-errors -p no:cacheprovider"
PYTEST_DISABLE_PLUGIN_AUTOLOAD = "1"

[backlog]
agent = "bot"
allow = ["shop/**"]
tests = ["tests/**"]
run = "python -m pytest -q {{files}}"

[agents.bot]
run = {agent}
"""


def says(**words):
    return f'printf %s {shlex.quote(json.dumps(words))} > "$CYCLEGATE_REPORT"'


def shell(step):
    """A step is a command, or the files to write. None deletes one."""
    if isinstance(step, str):
        return step
    commands = []
    for path, text in step.items():
        written = f"mkdir -p $(dirname {path}); printf %s {shlex.quote(text or '')} > {path}"
        commands.append(f"rm {path}" if text is None else written)
    return "; ".join(commands)


def agent(reproduce, build):
    """Return a script that takes each role's steps in turn, and then repeats the last."""
    cases = []
    for role, steps in (("reproduce", reproduce), ("build", build)):
        cases += [f"{role}-{n}) {shell(step)};;" for n, step in enumerate(steps, 1)]
        cases.append(f"{role}-*) {shell(steps[-1])};;")
    return f"case $CYCLEGATE_ROLE-$CYCLEGATE_ATTEMPT in {' '.join(cases)} esac"


class Shop:
    def __init__(self, world):
        self.world = world

    def open(self, tests=({NEW: TEST_ADD},), fixes=(FIX,), *, files=None, gates=""):
        """Commit the project, and a policy whose agent hands in these tests and fixes."""
        need_isolation()
        run = toml(agent(tests, fixes))
        policy = POLICY.format(owner=OWNER, gates=gates, agent=run)
        project = {"shop/__init__.py": CODE, OLD: TEST_TAX, ".gitignore": "__pycache__/\n"}
        self.world.commit({**project, "gates/policy.toml": policy, **(files or {})})

    def fix(self, *scripts, report=REPORT, **options):
        """Add the report as `fix`, run it, and return its review."""
        self.open(*scripts, **options)
        self.world.write({"fix.md": report})
        self.world("add", "fix.md")
        return self.run()

    def run(self):
        self.world.run(code=None)
        return self.world("review", "fix", "--json").json

    def setbacks(self):
        """Each step that had a reason, with its code."""
        events = self.world.events("fix")
        return [(each["step"], each["reason"]["code"]) for each in events if "reason" in each]

    def agent_runs(self):
        return len(bills(self.world))

    def drafted(self, review, path):
        return self.world.git("show", f"{review['draft']['commit']}:{path}") + "\n"


def flags(review):
    return {each["kind"]: each["paths"] for each in review["second_look"]}
