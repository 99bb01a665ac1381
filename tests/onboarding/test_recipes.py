"""Which settings `init` chooses for each kind of project. test_init.py runs some of them."""

import json
import re
import shutil

import pytest

from cyclegate.config import commands
from cyclegate.config.layout import Layout
from cyclegate.config.patterns import matches_any
from cyclegate.engine.project import parse_policy
from cyclegate.errors import BadInput
from cyclegate.git.repository import Repository
from cyclegate.onboarding import facts, init
from cyclegate.onboarding.agent_tables import choose
from cyclegate.onboarding.detection import rules
from cyclegate.onboarding.node import runners
from cyclegate.onboarding.recipes import catalogue
from tests.world import World

NPM = '{"scripts": {"test": "jest"}, "devDependencies": {"jest": "*"}}'
PYTEST = {"tests/test_a.py": "def test_a(): ..."}
UNITTEST = {"tests/test_a.py": "import unittest\nclass A(unittest.TestCase): ..."}
LOCK = 'name = "pytest"\nversion = "8.0.0"\nname = "ruff"\nversion = "0.9.1"\n'
LOCAL_HOOKS = {".pre-commit-config.yaml": "repos:\n  - repo: local\n"}
REMOTE_HOOKS = {".pre-commit-config.yaml": "repos:\n- repo: local\n- repo: https://example.com/x\n"}


@pytest.fixture
def policy(tmp_path, monkeypatch):
    """Return the policy that `init` writes for some files, on a machine with every installer."""
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name, **options: which(name) or name)
    monkeypatch.setattr(facts, "_can_import", lambda _, python, module: python == "python3")

    def of(files, uncommented=False):
        world = World(tmp_path)
        world.git("init", "-q")
        world.write(files)
        for hook in (name for name in files if name.startswith(".git/hooks/")):
            (tmp_path / hook).chmod(0o755)
        init.PolicyDraft(Repository.find(tmp_path), Layout(""), agent=choose("cat")).save()
        text = world.read("gates/policy.toml")
        text = re.sub(r"(?m)^# (?=\[|\w+ = )", "", text) if uncommented else text
        return parse_policy(text.encode(), "the policy")

    return of


def package(**keys):
    return {"package.json": json.dumps(keys)}


@pytest.mark.parametrize(
    ("files", "gates"),
    [
        (package(scripts={"test": 'echo "no test" && exit 1'}), []),
        ({"package.json": "[]"}, []),
        ({"package.json": NPM.encode("utf-16")}, ["jest"]),
        ({"package.json": NPM, "tools/test_release.py": ""}, ["jest"]),
        (package(packageManager="yarn@4.1.0", **json.loads(NPM)), ["yarn exec jest"]),
        (package(scripts={"test": "node t.js"}) | {"yarn.lock": ""}, ["yarn test"]),
        (package(scripts={"test": "jest", "lint": "eslint ."}), ["jest", "npm run lint"]),
        (package(scripts={"test": "jest", "lint": "eslint --fix ."}), ["jest"]),
        (package(scripts={"test": "xo && c8 ava && size-limit"}), ["c8 ava", "xo", "size-limit"]),
        (package(scripts={"test": "cd a && jest"}), ["npm test"]),
        (package(scripts={"test": "tape test/*.js | tap-spec"}), ["tape test/*.js"]),
        (package(scripts={"test": "cross-env TZ=UTC jest"}), ["TZ=UTC jest"]),
        (package(scripts={"test": "run-s 't:*'", "t:a": "tap", "t:b": "tsd"}), ["tap", "tsd"]),
        (package(scripts={"test": "npm run a", "a": "tape", "posta": "npm audit"}), ["tape"]),
        (package(scripts={"test": "npm run a", "a": "npm test"}), ["npm test"]),
        (package(scripts={"test": "x test"}) | {"jest.config.js": ""}, ["jest", "npm test"]),
        (package(workspaces=["*"]) | {"a/package.json": NPM}, ["npm test --workspaces"]),
        ({"Makefile": "test := 1\nlatest:\n\tcc a.c\n.PHONY: test\n"}, []),
        ({"Makefile": "test:\n\t@echo TODO\n"}, []),
        ({"Makefile": "all check: a.out\r\n\t./a.out\r\n"}, ["make check"]),
        ({"Makefile": "test:\n\t$(GO) test ./...\n", "go.mod": ""}, ["go test -json ./..."]),
        ({"Makefile": "test:\n\t./e2e\n", "go.mod": ""}, ["go test -json ./...", "make test"]),
        (
            UNITTEST | {"Makefile": "test:\n\tpython3 -m unittest -q tests.a\n"},
            ["python3 -m unittest tests.a -v"],
        ),
        (UNITTEST, ["python3 -m unittest discover -stests"]),
        (
            UNITTEST | {"tests/test_b.py": "import unittest\ndef test_b(): ..."},
            ["python3 -m pytest"],
        ),
        ({"CMakeLists.txt": "project(a)"}, []),
        ({"meson.build": "project('a')"}, []),
        ({"manage.py": "import django", "a/tests.py": ""}, ["python3 manage.py test"]),
        ({"tests/settings.py": "INSTALLED_APPS"}, ["python3 -m django test --settings=tests.se"]),
        ({"manage.py": "import django", "conftest.py": ""}, ["python3 -m pytest"]),
        ({"CMakeLists.txt": "include(CTest)", "Makefile": "test:\n\tctest\n"}, ["cmake", "ctest"]),
        ({"pom.xml": "", "mvnw": ""}, ["./mvnw -B --offline test"]),
        ({"build.gradle.kts": ""}, ["gradle --no-daemon --offline"]),
        (LOCAL_HOOKS, ["PRE_COMMIT_HOME="]),
        (REMOTE_HOOKS, []),
        (REMOTE_HOOKS | {".git/hooks/pre-commit": "python -mpre_commit"}, ["PRE_COMMIT_HOME="]),
        ({".husky/pre-commit": "npx lint-staged"}, ["sh -e ./.husky/pre-commit"]),
    ],
)
def test_the_gates_are_the_projects_own_checks(policy, files, gates):
    found = [gate.run for gate in policy(files).gates if isinstance(gate.run, str)]
    assert [run[: len(start)] for run, start in zip(found, gates, strict=True)] == gates


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (PYTEST | {"uv.lock": LOCK}, "uv sync"),
        (PYTEST | {"poetry.lock": LOCK}, "poetry install"),
        (PYTEST | {"pdm.lock": LOCK}, "pdm sync"),
        (PYTEST | {"requirements.txt": "six"}, "-rrequirements.txt"),
        (PYTEST | {"tests/requirements.txt": "six"}, "-rtests/requirements.txt"),
        (PYTEST | {"pytest.ini": "[pytest]\naddopts = --cov=a"}, "pip pytest-cov &&"),
        (
            PYTEST | {".github/workflows/a.yml": "run: pip install twine 'pytest-mock>1'"},
            "pip pytest-mock &&",
        ),
        (PYTEST | {"tox.ini": "[testenv]\ndeps =\n  six>=1\n  py38: old\n"}, "pip 'six>=1' &&"),
        (PYTEST | {"setup.py": "setup(install_requires=['six'])"}, "install -q -e ."),
        ({"package.json": NPM, "package-lock.json": ""}, "npm ci"),
        (package(packageManager="yarn@4.1.0", **json.loads(NPM)), "@yarnpkg/cli-dist@4.1.0"),
        (package(packageManager="pnpm@9.1.0-0+sha1.0", **json.loads(NPM)), " pnpm@9.1.0-0 &&"),
        (package() | {"pnpm-workspace.yaml": "", "a/package.json": NPM}, "pnpm install"),
        ({"Cargo.toml": '[dependencies]\nlog = "1"'}, "cargo metadata"),
        ({"go.mod": "", "go.sum": ""}, "go mod download"),
    ],
)
def test_packages_are_installed_once_by_the_projects_own_tool(policy, files, command):
    written = policy(files)
    assert command in written.workspace.setup.run
    assert written.workspace.setup.outputs and not written.workspace.share
    assert written.grantable and set(written.grantable) <= set(written.protect)


def test_pytest_gets_the_arguments_that_tox_gives_it(policy):
    run = "pytest -v --doctest-modules --basetemp {envtmpdir} {env_site_packages_dir}/a {posargs:b}"
    [gate] = policy(PYTEST | {"tox.ini": f"[testenv]\ncommands = {run}\n"}).gates
    assert commands.calls(gate.run)[0][4:-1] == ["--doctest-modules", "./a", "b"]


def test_ruff_is_a_gate_at_the_locked_version_and_its_formatter_is_a_fixer(policy):
    files = {"uv.lock": LOCK, ".github/workflows/ci.yml": "run: ruff format --check"}
    written = policy(PYTEST | files)
    assert [gate.name for gate in written.gates] == ["pytest", "ruff", "ruff-format"]
    assert "ruff==0.9.1" in written.workspace.setup.run and len(written.fixers) == 1


def test_ruff_stays_out_of_submodules(policy):
    written = policy(PYTEST | {"uv.lock": LOCK, "ruff.toml": "", ".gitmodules": "\tpath = a b\n"})
    assert commands.calls(written.gates[1].run)[0][-1] == '--config=extend-exclude=["a b"]'


def test_a_gate_that_compares_commits_is_shown_the_work_as_one(policy):
    files = {"Makefile": "test:\n\tsh check.sh\n", "check.sh": "git diff main...HEAD | ./scan"}
    assert [gate.head for gate in policy(files | {"go.mod": ""}).gates] == [None, "work"]


def test_a_name_from_the_project_stays_one_word_of_a_command(policy):
    name = "a'; touch $(x) '''"
    files = {"uv.lock": LOCK, "pyproject.toml": f'[dependency-groups]\n"{name}" = ["pytest"]'}
    assert f"--group={name}" in commands.calls(policy(files).workspace.setup.run)[0]


def test_settings_of_the_wrong_type_are_left_for_their_own_tool_to_refuse(policy):
    text = """
        project = { dependencies = ["six"], optional-dependencies = 1 }
        build-system.requires = 1
        tool.uv.workspace.members = 1
        tool.tox.env_run_base = { deps = [[], 1], commands = "pytest" }
    """
    assert policy(PYTEST | {"pyproject.toml": text, "tox.ini": "[testenv"}).gates[0].junit


@pytest.mark.parametrize("content", ["{", b"\0\0\0\1\xff"])
def test_a_manifest_that_cannot_be_read_is_named(policy, content):
    with pytest.raises(BadInput, match=r"package\.json"):
        policy({"package.json": content})


def test_pins_are_protected_where_nothing_would_install_them(policy):
    written = policy(PYTEST | {"requirements.txt": "", "Pipfile.lock": ""})
    assert written.workspace.setup is None
    assert {"requirements.txt", "Pipfile.lock"} <= set(written.protect) - set(written.grantable)


def test_the_commented_examples_are_a_valid_policy_for_several_ecosystems_at_once(policy):
    files = dict.fromkeys(["test_a.py", "uv.lock", "Cargo.toml", "go.mod", "go.sum"], "")
    written = policy(files | {"package.json": NPM}, uncommented=True)
    assert [gate.name for gate in written.gates] == ["pytest", "jest", "cargo", "go"]
    assert not any(gate.network for gate in written.gates)
    assert written.limits.usd_per_day and written.owner
    assert [*written.agents, *written.proposals.agents] == ["claude", "cat", "claude"]


def test_every_value_that_a_recipe_uses_is_defined_and_every_fact_is_used():
    text = repr([catalogue(), rules().rules, runners()])
    used = set(re.findall(r"\{\{(\w+)\}\}", text))
    used |= {"test_script", "test_all"}  # In detection.py.
    given = ("gates", "command", "before", "packages")
    defined = {name for recipe in catalogue() for name in recipe.values}
    assert used - defined - set(re.findall(r"\?P<(\w+)>", text)) == {*facts.FACTS, *given}


def test_a_tox_command_may_go_on_over_several_lines(policy):
    run = "\n  {envpython} -m pytest \\\n    --cov a \\\n    {posargs}"
    [gate] = policy(PYTEST | {"tox.ini": f"[testenv]\ncommands ={run}\n"}).gates
    assert commands.calls(gate.run)[0][4:-1] == ["--cov", "a"]


def test_what_a_test_script_builds_first_is_built_for_the_criterion_too(policy):
    scripts = {"pretest": "eslint . && tsc", "test": "nyc mocha -r ./setup.js --exit 'out/*.js'"}
    written = policy(package(scripts=scripts) | {"setup.js": ""})
    assert written.workspace.compile.run == "tsc"
    assert [gate.name for gate in written.gates] == ["mocha", "eslint"]
    words = commands.calls(written.backlog.run)[0]
    assert (words[0], words[3:]) == ("mocha", ["-r", "./setup.js", "--exit", "{files}"])


@pytest.mark.parametrize(
    ("files", "inside", "outside"),
    [
        ({"Cargo.toml": ""}, ["tests/new.rs", "clippy.toml"], ["test_wasm.js", "src/lib.rs"]),
        ({"Makefile": "test: a"}, ["tests.c", "tests/a.txt"], ["parson.c"]),
        ({"go.mod": ""}, ["a/a_test.go", "a/testdata/x", ".golangci.yml"], ["go.test.sh", "a.go"]),
        ({"package.json": NPM}, ["tap-snapshots/a.cjs", "src/__snapshots__/a.snap"], ["src/a.js"]),
        ({"manage.py": "import django"}, ["a/tests.py", "a/testing.py"], ["a/fixtures/a.json"]),
        ({"go.mod": ""}, ["fixtures/a.env", "a/fixture/b", "a/golden/c.txt"], ["a/a.go"]),
        (PYTEST, ["a/fixtures/a.json"], ["a/a.py"]),
        (PYTEST, [], ["fixtures/__init__.py"]),
    ],
)
def test_the_test_side_has_fixtures_and_settings_but_no_stray_script(
    policy, files, inside, outside
):
    tests = policy(files | dict.fromkeys([*inside, *outside], "")).tests
    assert [path for path in (*inside, *outside) if matches_any(tests, path)] == inside


def test_a_cycle_can_be_granted_a_conftest(policy):
    written = policy(PYTEST)
    assert "**/conftest.py" in set(written.protect) & set(written.grantable)


def test_no_recipe_needs_gnu_tools():
    text = repr([catalogue(), rules().rules])
    assert not re.search(r"nproc|cp --|sed -i|readlink -f|xargs -[rd]|-printf|grep -P", text)
