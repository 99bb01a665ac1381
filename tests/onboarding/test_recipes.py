"""Which settings `init` chooses for each kind of project. test_init.py runs some of them."""

import json
import re
import shutil

import pytest

from cyclegate.config import commands
from cyclegate.config.layout import Layout
from cyclegate.engine.project import parse_policy
from cyclegate.errors import BadInput
from cyclegate.git.repository import Repository
from cyclegate.onboarding import facts, init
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
    monkeypatch.setattr(
        shutil, "which", lambda name, **options: name != "gotestsum" and (which(name) or name)
    )
    monkeypatch.setattr(facts, "_can_import", lambda _, python, module: python == "python3")

    def of(files, uncommented=False):
        world = World(tmp_path)
        world.git("init", "-q")
        world.write(files)
        for hook in (name for name in files if name.startswith(".git/hooks/")):
            (tmp_path / hook).chmod(0o755)
        init.write_policy(Repository.find(tmp_path), Layout(""))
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
        ({"package.json": NPM.encode("utf-16")}, ["npm test"]),
        ({"package.json": NPM, "tools/test_release.py": ""}, ["npm test"]),
        ({"package.json": NPM, "yarn.lock": ""}, ["yarn test"]),
        (package(scripts={"test": "jest", "lint": "eslint ."}), ["npm test", "npm run lint"]),
        (package(scripts={"test": "jest", "lint": "eslint --fix ."}), ["npm test"]),
        (package(workspaces=["*"]) | {"a/package.json": NPM}, ["npm test --workspaces"]),
        ({"Makefile": "test := 1\nlatest:\n\tcc a.c\n.PHONY: test\n"}, []),
        ({"Makefile": "test:\n\t@echo TODO\n"}, []),
        ({"Makefile": "all check: a.out\r\n\t./a.out\r\n"}, ["make check"]),
        ({"Makefile": "test:\n\t$(GO) test ./...\n", "go.mod": ""}, ["go test ./..."]),
        ({"Makefile": "test:\n\t./e2e\n", "go.mod": ""}, ["go test ./...", "make test"]),
        (UNITTEST | {"Makefile": "test:\n\tpython3 -m unittest\n"}, ["make test"]),
        (UNITTEST, ["python3 -m unittest discover -stests"]),
        (
            UNITTEST | {"tests/test_b.py": "import unittest\ndef test_b(): ..."},
            ["python3 -m pytest"],
        ),
        ({"CMakeLists.txt": "project(a)"}, []),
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
        (PYTEST | {"tox.ini": "[testenv]\ndeps =\n  six>=1\n  py38: old\n"}, "pip 'six>=1' &&"),
        (PYTEST | {"setup.py": "setup(install_requires=['six'])"}, "install -q -e ."),
        ({"package.json": NPM, "package-lock.json": ""}, "npm ci"),
        (package(packageManager="yarn@4.1.0", **json.loads(NPM)), "@yarnpkg/cli-dist@4.1.0"),
        (package(packageManager="pnpm@9.1.0+sha1.0", **json.loads(NPM)), " pnpm@9.1.0 &&"),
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
    assert [gate.name for gate in written.gates] == ["pytest", "npm", "cargo", "go"]
    assert not any(gate.network for gate in written.gates)
    assert written.limits.usd_per_day and written.owner
    assert list(written.agents) == list(written.proposals.agents) == ["claude"]


def test_every_value_that_a_recipe_uses_is_defined_and_every_fact_is_used():
    text = repr(catalogue())
    used = set(re.findall(r"\{\{(\w+)\}\}", text))
    defined = {name for recipe in catalogue() for name in recipe.values}
    assert used - defined - set(re.findall(r"\?P<(\w+)>", text)) == {*facts.FACTS, "gates"}
