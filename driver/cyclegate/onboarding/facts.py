"""The values in ``ecosystems.toml`` that take more than a pattern to work out.

Each function that is marked ``@fact`` computes the value with its name, as a list of words. An
empty list means that the value isn't set.
"""

import os
import posixpath
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cyclegate.config import commands
from cyclegate.config.commands import Command
from cyclegate.onboarding import tox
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
    others = survey.matching(".pre-commit-config.yaml", "tox.ini", *MAKEFILES)
    return [_workflows(survey), *map(survey.text, others)]


def _workflows(survey: Survey) -> str:
    return survey.text(*survey.matching(".*/workflows/*", ".gitlab-ci.yml"))


# Python

_REQUIREMENTS = (
    *("requirements.txt", "requirements*dev*.txt", "requirements*test*.txt"),
    *("dev-requirements.txt", "test*requirements.txt", "test*/requirements.txt"),
    *("requirements/dev*.txt", "requirements/test*.txt"),
)
_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "environment.yml")


@fact
def python_tests(survey: Survey) -> list[str]:
    """The test files. Only in a Python project do they count outside the usual folders."""
    markers = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "tox.ini")
    folders = ("**/",) if survey.matching(*markers) else ("", "tests/**/", "test/**/")
    names = ("test_*.py", "*_test.py", "tests.py", "conftest.py", "pytest.ini")
    return survey.matching("test.py", *(folder + name for folder in folders for name in names))


@fact
def only_unittest(survey: Survey) -> list[str]:
    """The test files, if unittest would find and run all of them and nothing mentions pytest."""
    tests = python_tests(survey)
    texts = [survey.text(path) for path in tests]
    settings = survey.text("pyproject.toml", "setup.cfg", *requirements(survey))
    if re.search(r"pytest|^(async )?def test|^class Test\w*:", "\n".join([settings, *texts]), re.M):
        return []
    is_flat = len({posixpath.dirname(path) for path in tests}) == 1
    is_found = all(posixpath.basename(path).startswith("test") for path in tests)
    return tests if is_flat and is_found and all("unittest" in text for text in texts) else []


@fact
def unittest_folder(survey: Survey) -> list[str]:
    """Where discovery must start, since it doesn't enter a folder that isn't a package."""
    folders = [posixpath.dirname(path) for path in python_tests(survey)[:1]]
    return [each for each in folders if each and f"{each}/__init__.py" not in survey.files]


@fact
def unittest_arguments(survey: Survey) -> list[str]:
    """Which tests the project's tox or make tells unittest to run."""
    for words in commands.calls(
        "\n".join([*tox.setting(survey, "commands"), *make_commands(survey)])
    ):
        if called := re.search(r"\bm?unittest\n(.*)", "\n".join(words), re.DOTALL):
            given = [x for x in called[1].split("\n") if not re.fullmatch(r"-[vqbf]+|--verbose", x)]
            return [] if re.search(r"[${}]", called[1]) else given
    return []


@fact
def manage_py(survey: Survey) -> list[str]:
    """The script of the Django project nearest the root."""
    paths = survey.matching("manage.py", "*/manage.py")
    ours = [path for path in paths if not re.match(r"(tests?|examples?|demo|sample)", path)]
    return sorted((path for path in ours if "django" in survey.text(path).lower()), key=len)[:1]


@fact
def django_settings(survey: Survey) -> list[str]:
    """The module with the settings that the tests of a reusable Django app run under."""
    paths = survey.matching("test*/settings.py", "test*/test_settings.py", "test_settings.py")
    found = [path for path in paths if "INSTALLED_APPS" in survey.text(path)]
    return [path.removesuffix(".py").replace("/", ".") for path in found[:1]]


@fact
def django_folder(survey: Survey) -> list[str]:
    return [posixpath.dirname(path) for path in manage_py(survey) if "/" in path]


@fact
def owners_venv(survey: Survey) -> list[str]:
    """The virtual environment in the checkout, if it can run the tests."""
    venvs = sorted(marker.parent for marker in survey.root.glob("*/pyvenv.cfg"))
    runner = "unittest" if only_unittest(survey) else "pytest"
    if manage_py(survey) or django_settings(survey):
        runner = "django"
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


def pinned(survey: Survey, package: str) -> str:
    """Return a package, with its version if a lock file, the requirements or a hook gives one."""
    text = survey.text(*_LOCKS, "pyproject.toml", *requirements(survey), ".pre-commit-config.yaml")
    name = re.escape(package)
    hook = rf"/(?:mirrors-)?{name}(?:-pre-commit\S*)?\s+rev:.*?\bv?"
    found = re.search(rf'(?:name = "{name}"\nversion = "|\b{name}==|{hook})(\d+(\.\d+)+)', text)
    return f"{package}=={found[1]}" if found else package


@fact
def ruff_pin(survey: Survey) -> list[str]:
    pin = pinned(survey, "ruff")
    is_wanted = _uses_ruff(survey) if pin != "ruff" else "ruff" in _workflows(survey)
    return [pin] if is_wanted else []


@fact
def owners_ruff(survey: Survey) -> list[str]:
    folders = [str(survey.root / venv / "bin") for venv in owners_venv(survey)]
    found = shutil.which("ruff", path=":".join([*folders, *os.get_exec_path()]))
    return [found] if found and _uses_ruff(survey) else []


@fact
def ruff_options(survey: Survey) -> list[str]:
    """Keeps ruff to the paths that CI gives it, and out of submodules, which are others' code."""
    call = re.search(r"\bruff check (.*)", _workflows(survey))
    given = [word for word in call[1].split() if survey.matching(word.strip("./"))] if call else []
    paths = re.findall(r"(?m)^\s*path *= *(.+)", survey.text(".gitmodules"))
    excluded = [f"--config=extend-exclude={as_toml(paths)}"] if paths else []
    return [*excluded, *(word for word in given if not word.endswith(".toml"))]


def _uses_ruff(survey: Survey) -> bool:
    has_settings = survey.table("pyproject.toml", "tool", "ruff") or survey.matching("*ruff.toml")
    return bool(has_settings) or "ruff" in "".join(ci_files(survey))


def _list(table: Mapping[str, Any], key: str) -> list[Any]:
    return table[key] if isinstance(table.get(key), list) else []


def _tox_call(survey: Survey) -> list[str]:
    """Return tox's test command, starting at the runner's name."""
    for words in commands.calls("\n".join(tox.setting(survey, "commands"))):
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
def test_packages(survey: Survey) -> list[str]:
    """What tox installs, and the plug-ins of pytest that the project needs but doesn't declare."""
    installs = re.findall(r"\bpip3? install\b.*", _workflows(survey).replace("\\\n", " "))
    plugins = re.findall(r"""(?<=[ '"])pytest-[\w-]+(?=[ '"<>=~\[]|$)""", " ".join(installs))
    settings = survey.text("pytest.ini", ".pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini")
    if re.search(r"\baddopts\b *=[^\]]*?--cov\b", settings):
        plugins.append("pytest-cov")
    from_tox = tox.packages(survey)
    declared = "\n".join([settings, survey.text(*python_pins(survey)), *from_tox])
    return [*from_tox, *(name for name in dict.fromkeys(plugins) if name not in declared)]


# JavaScript


@fact
def test_script(survey: Survey) -> list[str]:
    script = str(survey.table("package.json", "scripts").get("test", ""))
    return [] if checks_nothing(script) else [script]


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


# Shell


@fact
def bats_folders(survey: Survey) -> list[str]:
    """The folders of Bats tests, leaving out any copy of Bats or its libraries."""
    paths = [
        path for path in survey.matching("**/*.bats") if not re.search(r"(^|/)bats[^/]*/", path)
    ]
    return sorted({posixpath.dirname(path) or "." for path in paths})


@fact
def bats(survey: Survey) -> list[str]:
    """The project's own copy of Bats, which is often a submodule, or else the one on PATH."""
    folders = re.findall(r"(?m)^\s*path *= *(.*\bbats(?:-core)?)$", survey.text(".gitmodules"))
    copies = [f"{folder}/bin/bats" for folder in folders] + survey.matching("*/**/bin/bats")
    return copies[:1] or ["bats"]


# Make

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


def _make_rule(survey: Survey) -> list[str]:
    """Return the name and the commands of the first test target, unless it does nothing."""
    text = survey.text(*survey.existing(MAKEFILES)[:1])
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
