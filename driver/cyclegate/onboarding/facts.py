"""The values in ``ecosystems.toml`` that take more than a pattern to work out.

Each function that is marked ``@fact`` computes the value with its name, as a list of words. An
empty list means that the value isn't set.
"""

import configparser
import os
import posixpath
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cyclegate.config import commands
from cyclegate.config.commands import Command
from cyclegate.onboarding.survey import Survey, text_or_empty
from cyclegate.text import as_toml

Fact = Callable[[Survey], list[str]]
FACTS: dict[str, Fact] = {}

_PROBE_SECONDS = 30


def fact(function: Fact) -> Fact:
    FACTS[function.__name__] = function
    return function


def checks_nothing(command: Command) -> bool:
    """Whether a command is so trivial that no work could change its result."""
    no_ops = ("true", "false", ":", "echo", "printf", "exit")
    return all(words[0].rpartition("/")[2] in no_ops for words in commands.calls(command))


@fact
def ci_files(survey: Survey) -> list[str]:
    """The text of the files in which a project says which checks it runs."""
    places = (".github/workflows", ".gitlab-ci.yml", ".pre-commit-config.yaml", "tox.ini")
    return [survey.text(path) for path in survey.matching(*places, *_MAKEFILES)]


# Python

_REQUIREMENTS = (
    *("requirements.txt", "requirements*dev*.txt", "requirements*test*.txt"),
    *("dev-requirements.txt", "test-requirements.txt"),
    *("requirements/dev*.txt", "requirements/test*.txt"),
)
_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "environment.yml")


@fact
def python_tests(survey: Survey) -> list[str]:
    """The test files. Only in a Python project do they count outside the usual folders."""
    markers = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "tox.ini")
    folders = ("**/",) if survey.matching(*markers) else ("", "tests/**/", "test/**/")
    names = ("test_*.py", "*_test.py", "conftest.py", "pytest.ini")
    return survey.matching(*(folder + name for folder in folders for name in names))


@fact
def only_unittest(survey: Survey) -> list[str]:
    """The test files, if unittest would find and run all of them and nothing mentions pytest."""
    tests = python_tests(survey)
    texts = [survey.text(path) for path in tests]
    settings = survey.text("pyproject.toml", "setup.cfg", *requirements(survey))
    if re.search(r"pytest|^(async )?def test|^class Test\w*:", "\n".join([settings, *texts]), re.M):
        return []
    is_flat = len({posixpath.dirname(path) for path in tests}) == 1
    is_found = all(posixpath.basename(path).startswith("test_") for path in tests)
    return tests if is_flat and is_found and all("unittest" in text for text in texts) else []


@fact
def unittest_folder(survey: Survey) -> list[str]:
    """Where discovery must start, since it doesn't enter a folder that isn't a package."""
    folders = [posixpath.dirname(path) for path in python_tests(survey)[:1]]
    return [each for each in folders if each and f"{each}/__init__.py" not in survey.files]


@fact
def owners_venv(survey: Survey) -> list[str]:
    """The virtual environment in the checkout, if it can run the tests."""
    venvs = sorted(marker.parent for marker in survey.root.glob("*/pyvenv.cfg"))
    runner = "unittest" if only_unittest(survey) else "pytest"
    return [venv.name for venv in venvs if _can_import(survey, venv / "bin/python", runner)][:1]


@fact
def pytest_on_path(survey: Survey) -> list[str]:
    return ["python3"] if _can_import(survey, "python3", "pytest") else []


def _can_import(survey: Survey, python: Path | str, module: str) -> bool:
    # Run in the checkout so that pyenv picks the right version, but import nothing from it.
    program = f"import sys; sys.path[:] = filter(None, sys.path); import {module}"
    try:
        probe = subprocess.run(
            [python, "-B", "-c", program],
            cwd=survey.root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return probe.returncode == 0


@fact
def requirements(survey: Survey) -> list[str]:
    return survey.matching(*_REQUIREMENTS)


@fact
def python_pins(survey: Survey) -> list[str]:
    return survey.matching(*_LOCKS, *_REQUIREMENTS, "uv.toml", "poetry.toml", "pdm.toml")


@fact
def declares_packages(survey: Survey) -> list[str]:
    """pyproject.toml, if it lists packages that the project or its tests need."""
    listed = survey.table("pyproject.toml", "project").get("dependencies")
    return ["pyproject.toml"] if listed or test_extras(survey) or test_groups(survey) else []


@fact
def test_extras(survey: Survey) -> list[str]:
    return _test_lists(survey.table("pyproject.toml", "project", "optional-dependencies"))


@fact
def test_groups(survey: Survey) -> list[str]:
    poetry = survey.table("pyproject.toml", "tool", "poetry", "group")
    return _test_lists({**survey.table("pyproject.toml", "dependency-groups"), **poetry})


def _test_lists(lists: Mapping[str, Any]) -> list[str]:
    """Choose the lists that are named for the tests or, failing that, those that have pytest."""
    named = [name for name in lists if name in ("test", "tests", "testing")]
    return named or [name for name in lists if re.search(r"""['"]pytest""", str(lists[name]))]


@fact
def python_projects(survey: Survey) -> list[str]:
    """The folders that can be installed: the root, and the members of a uv workspace."""
    members = _list(survey.table("pyproject.toml", "tool", "uv", "workspace"), "members")
    manifests = survey.matching("pyproject.toml", *(f"{each}/pyproject.toml" for each in members))
    folders = [
        posixpath.dirname(path) or "."
        for path in manifests
        if survey.table(path, "build-system")
        and not re.search(r"^package(-mode)? *= *false", survey.text(path), re.M)
    ]
    return folders or ["."] * ("setup.py" in survey.files)


@fact
def build_packages(survey: Survey) -> list[str]:
    """What an editable install of the projects needs, since it will have no network."""
    wanted: list[str] = []
    for folder in python_projects(survey):
        system = survey.table(posixpath.normpath(f"{folder}/pyproject.toml"), "build-system")
        wanted += map(str, _list(system, "requires") or ["setuptools", "wheel"])
    return [*dict.fromkeys(wanted), *["editables"] * ("hatchling" in str(wanted))]


@fact
def c_extensions(survey: Survey) -> list[str]:
    markers = r"ext.modules|maturin|scikit.build|meson.python|setuptools.rust"
    return re.findall(markers, survey.text("setup.py", "pyproject.toml"))


@fact
def version_files(survey: Survey) -> list[str]:
    """The files that setuptools-scm wrote when the owner installed the project."""
    return [path for path in survey.ignored if path.endswith("/_version.py")]


@fact
def ruff_pin(survey: Survey) -> list[str]:
    """The version of ruff in the lock file, the requirements or the pre-commit settings."""
    text = survey.text(*_LOCKS, "pyproject.toml", *requirements(survey), ".pre-commit-config.yaml")
    pin = r'(?:name = "ruff"\nversion = "|\bruff==|/ruff-pre-commit\s+rev:.*?\bv)(\d+\.\d+\.\d+)'
    return [f"ruff=={version}" for version in re.findall(pin, text)[:1] if _uses_ruff(survey)]


@fact
def owners_ruff(survey: Survey) -> list[str]:
    folders = [str(survey.root / venv / "bin") for venv in owners_venv(survey)]
    found = shutil.which("ruff", path=":".join([*folders, *os.get_exec_path()]))
    return [found] if found and _uses_ruff(survey) else []


@fact
def ruff_options(survey: Survey) -> list[str]:
    """Keeps ruff out of submodules, which are other projects' code."""
    paths = re.findall(r"(?m)^\s*path *= *(.+)", survey.text(".gitmodules"))
    return [f"--config=extend-exclude={as_toml(paths)}"] if paths else []


def _uses_ruff(survey: Survey) -> bool:
    has_settings = survey.table("pyproject.toml", "tool", "ruff") or survey.matching("*ruff.toml")
    return bool(has_settings) or "ruff" in "".join(ci_files(survey))


def _tox(survey: Survey, key: str) -> list[str]:
    """Return the lines of a setting of tox's default environment."""
    table = survey.table("pyproject.toml", "tool", "tox", "env_run_base")
    if items := _list(table or survey.table("tox.toml", "env_run_base"), key):
        # A command is a list, in which a table stands for the arguments given to tox.
        return [
            shlex.join(x for x in item if isinstance(x, str))
            if isinstance(item, list)
            else str(item)
            for item in items
        ]
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        settings.read_string(survey.text("tox.ini"))
    except configparser.Error:
        return []
    text = re.sub(r"\{posargs:?([^{}]*)\}", r"\1", settings.get("testenv", key, fallback=""))
    # A line such as "py38: mock" is only for some environments.
    return [line for line in text.splitlines() if line and not re.match(r"[\w,.!{}-]+: ", line)]


def _list(table: Mapping[str, Any], key: str) -> list[Any]:
    return table[key] if isinstance(table.get(key), list) else []


def _tox_call(survey: Survey) -> list[str]:
    """Return tox's test command, starting at the runner's name."""
    for words in commands.calls("\n".join(_tox(survey, "commands"))):
        for runner in ("pytest", "py.test", "unittest"):
            if runner in words and "install" not in words:
                return [runner.replace(".", ""), *words[words.index(runner) + 1 :]]
    return []


@fact
def tox_tests(survey: Survey) -> list[str]:
    return _tox_call(survey)[:1]


@fact
def tox_arguments(survey: Survey) -> list[str]:
    """What tox passes to pytest, with tox's folders changed to the checkout's."""
    source = "src/" if survey.matching("src/**/*.py") else ""
    line = "\n".join(_tox_call(survey)[1:])
    line = re.sub(r"\{(tox_?root|toxinidir)\}/?", "./", line)
    line = re.sub(r"\{env_?site_?packages_?dir\}/", f"./{source}", line)
    # Drop what only tox can fill in, along with the option that it belongs to.
    line = re.sub(r"(?m)^(--?[\w-]+\n(?=[^-]))?.*\{.*$|^-[vq]+$", "", line)
    return [word for word in line.split("\n") if word]


@fact
def tox_packages(survey: Survey) -> list[str]:
    lines = (re.sub(r"\{(tox_?root|toxinidir)\}/|\s#.*", "", x) for x in _tox(survey, "deps"))
    return [re.sub(r"^(-[rc]) +", r"\1", line) for line in lines if "{" not in line]


# JavaScript


def _script(survey: Survey, name: str, manifest: str = "package.json") -> list[str]:
    script = str(survey.table(manifest, "scripts").get(name, ""))
    return [] if checks_nothing(script) else [script]


@fact
def test_script(survey: Survey) -> list[str]:
    return _script(survey, "test")


@fact
def lint_script(survey: Survey) -> list[str]:
    return _script(survey, "lint")


def _is_workspace(survey: Survey) -> bool:
    return "pnpm-workspace.yaml" in survey.files or "workspaces" in survey.table("package.json")


@fact
def node_tests(survey: Survey) -> list[str]:
    """The root's test script or, in a workspace that has none, the members that have one."""
    members = survey.matching("*/**/package.json") if _is_workspace(survey) else []
    return test_script(survey) or [path for path in members if '"test":' in survey.text(path)]


@fact
def node_packages(survey: Survey) -> list[str]:
    """package.json, if there is anything to install."""
    manifest = survey.table("package.json")
    has_packages = manifest.get("dependencies") or manifest.get("devDependencies")
    return ["package.json"] if has_packages or _is_workspace(survey) else []


# Rust and Java


@fact
def cargo_lock(survey: Survey) -> list[str]:
    return [path for path in ["Cargo.lock"] if path in survey.tracked]


@fact
def mvn(survey: Survey) -> list[str]:
    return ["./mvnw" if "mvnw" in survey.files else "mvn"]


@fact
def gradle(survey: Survey) -> list[str]:
    return ["./gradlew" if "gradlew" in survey.files else "gradle"]


# Make

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


def _make_rule(survey: Survey) -> list[str]:
    """Return the name and the commands of the first test target, unless it does nothing."""
    text = survey.text(*survey.existing(_MAKEFILES)[:1])
    for target in ("test", "tests", "check"):
        rule = rf"^(?:[\w.-]+ +)*{target}(?: +[\w.-]+)* *::?(?![:=])(.*)((?:\n\t.*)*)"
        if found := re.search(rule, text, re.MULTILINE):
            lines = re.sub(r"\n\t[@+-]*", "\n", found[2])
            return [target, lines] if found[1].strip() or not checks_nothing(lines) else []
    return []


@fact
def make_target(survey: Survey) -> list[str]:
    return _make_rule(survey)[:1]


@fact
def make_commands(survey: Survey) -> list[str]:
    return _make_rule(survey)[1:]


# Git hooks


@fact
def installed_hook(survey: Survey) -> list[str]:
    """The text of the owner's pre-commit hook."""
    hook = survey.hooks().get("pre-commit")
    return [text_or_empty(hook)] if hook else []


@fact
def tracked_hook(survey: Survey) -> list[str]:
    """The pre-commit hook, if it is one of the project's own files. Husky's needs no installing."""
    hook = survey.hooks().get("pre-commit", survey.root / ".husky/pre-commit")
    path = os.path.relpath(hook.resolve(), survey.root)
    return [f"./{path}"] if path in survey.files else []


@fact
def hook_shell(survey: Survey) -> list[str]:
    """How Husky runs a hook, which needn't be executable."""
    return ["sh", "-e"] if tracked_hook(survey) == ["./.husky/pre-commit"] else []
