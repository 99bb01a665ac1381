"""pytest, in whichever environment has it: uv's, a virtual one, the one on PATH, or a new one."""

import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cyclegate.core.patterns import matches_any
from cyclegate.usecases.init.recipe import Gate, Recipe, Survey

_PROBE_SECONDS = 30
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "tox.ini")
_CONFIGURATION = (
    *("**/conftest.py", "**/pytest.ini", "**/.pytest.ini", "**/pytest.toml", "**/.pytest.toml"),
    "**/tox.ini",
    # An installed package's metadata can load a plug-in.
    *("**/*.dist-info/**", "**/*.egg-info/**"),
)
_MANIFESTS = ("**/pyproject.toml", "**/setup.cfg", "setup.py")
_IMPORTED_FIRST = ("pytest", "_pytest", "pluggy", "iniconfig", "py", "sitecustomize")
_REQUIREMENTS = (
    *("requirements.txt", "requirements*dev*.txt", "requirements*test*.txt"),
    *("dev-requirements.txt", "test-requirements.txt"),
    *("requirements/dev*.txt", "requirements/test*.txt"),
)
_OTHER_LOCKS = ("poetry.lock", "pdm.lock", "Pipfile.lock", "environment.yml")
_INDEX_SETTINGS = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_NO_INDEX", "PIP_CERT"),
    *("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_FIND_LINKS", "SSL_CERT_FILE"),
)


class _Environment(NamedTuple):
    folder: str
    """A virtual environment in the checkout, or empty for what PATH has."""
    pytest: tuple[str, ...] = ("python3", "-m", "pytest")
    install: str = ""
    notes: tuple[str, ...] = ()


def recipe(survey: Survey) -> Recipe | None:
    if not _is_tested_by_pytest(survey):
        return None
    is_uv = "uv.lock" in survey.files
    folder, pytest, install, notes = _uv(survey) if is_uv else _environment(survey)
    roots = ["src"] if survey.has("src/**/*.py") and "src/__init__.py" not in survey.files else []
    shadows = [
        f"{root}{module}{ending}"
        for root in ("", *(f"{root}/" for root in roots))
        for module in _IMPORTED_FIRST
        for ending in (".*", "/__*" if module == "py" else "")
    ]
    # Nothing reinstalls what PATH has, so new pins would be tested on old packages.
    pins = () if folder else survey.among(_OTHER_LOCKS) + _requirements(survey)
    # pytest expands the variable itself.
    env = {"PYTEST_ADDOPTS": "--junitxml=$CYCLEGATE_REPORT"}
    if search := roots + (["."] if pytest == ("pytest",) else []):
        env["PYTHONPATH"] = ":".join(search)
    if folder:
        env["PATH"] = f"{folder}/bin:$PATH"
    if is_uv:
        env["UV_NO_SYNC"] = "1"
    python = shlex.quote(f"{folder}/bin/python")
    call = f"{python} -m pytest" if folder else " ".join(pytest)
    versions = [path for path in survey.ignored if path.endswith("/_version.py")]
    return Recipe(
        name="uv" if is_uv else "pytest",
        gate=Gate("pytest", f'{call} -q --junitxml="$CYCLEGATE_REPORT"', junit=True),
        criterion=pytest,
        runner=(*_CONFIGURATION, *shadows, *(["uv.toml"] if is_uv else [])),
        manifests=(*_MANIFESTS, *pins),
        share=(*filter(None, [folder]), *versions),
        setup=install and f"test -x {python} || {{ {install}; }}",
        setup_env=_INDEX_SETTINGS,
        env=env,
        notes=notes,
    )


def _is_tested_by_pytest(survey: Survey) -> bool:
    folders = ("**/",) if survey.has(*_PROJECT_FILES) else ("", "tests/**/", "test/**/")
    names = ("test_*.py", "*_test.py", "conftest.py", "pytest.ini")
    tests = [folder + name for folder in folders for name in names]
    return survey.has(*tests) or "pytest" in survey.text("pyproject.toml")


def _uv(survey: Survey) -> _Environment:
    install = ["uv sync --locked"]
    if survey.table("pyproject.toml", "tool", "uv", "workspace"):
        install.append("--all-packages")
    install += [f"--extra {shlex.quote(name)}" for name in _extras(survey)]
    install += [f"--group {shlex.quote(name)}" for name in _groups(survey)]
    if 'name = "pytest"' not in survey.text("uv.lock"):
        install.append("&& uv pip install pytest")
    command = " ".join(install)
    return _Environment(".venv", install=command, notes=_lacks_pytest(survey, ".venv", command))


def _environment(survey: Survey) -> _Environment:
    found = sorted(
        (marker.parent.name for marker in survey.root.glob("*/pyvenv.cfg")),
        key=lambda name: (name != ".venv", name),
    )
    for folder in found:
        if _imports_pytest(survey, survey.root / folder / "bin/python"):
            return _Environment(folder, install=_pip(survey, folder))
    note = (
        "The gate uses the pytest on your PATH, so whatever runs `cyclegate run` needs that PATH."
    )
    if _imports_pytest(survey, "python3"):
        return _Environment("", notes=(note,))
    if shutil.which("pytest"):
        return _Environment("", ("pytest",), notes=(note,))
    folder = next(iter(found), ".venv")
    mend = f"{shlex.quote(folder)}/bin/python -m pip install pytest"
    notes = _lacks_pytest(survey, folder, mend)
    if not found:
        notes = (f"pytest wasn't found. Make {folder}, and install your project and pytest there.",)
    return _Environment(folder, install=_pip(survey, folder), notes=notes)


def _lacks_pytest(survey: Survey, folder: str, mend: str) -> tuple[str, ...]:
    path = survey.root / folder
    if not path.exists() or _imports_pytest(survey, path / "bin/python"):
        return ()
    return (f"{folder} has no pytest, and the gate needs it. Run `{mend}`.",)


def _imports_pytest(survey: Survey, python: Path | str) -> bool:
    # In the checkout, for pyenv's sake, but without importing from it.
    program = "import sys; sys.path[:] = filter(None, sys.path); import pytest"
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


def _pip(survey: Survey, folder: str) -> str:
    """Empty where the pins are in a file that pip can't read."""
    if survey.among(_OTHER_LOCKS):
        return ""
    wanted = ["pytest", *(word for path in _requirements(survey) for word in ("-r", path))]
    if "setup.py" in survey.files or survey.table("pyproject.toml", "project"):
        extras = ",".join(_extras(survey))
        wanted += ["-e", f".[{extras}]" if extras else "."]
    groups = [word for name in _groups(survey) for word in ("--group", name)]
    pip = [f"{folder}/bin/python", "-m", "pip", "install", "-q"]
    steps = [
        ["python3", "-m", "venv", folder],
        *([[*pip, "pip>=25.1"]] if groups else []),
        [*pip, *wanted, *groups],
    ]
    return " && ".join(map(shlex.join, steps))


def _requirements(survey: Survey) -> tuple[str, ...]:
    return tuple(sorted(path for path in survey.files if matches_any(_REQUIREMENTS, path)))


def _extras(survey: Survey) -> list[str]:
    return _with_pytest(survey.table("pyproject.toml", "project", "optional-dependencies"))


def _groups(survey: Survey) -> list[str]:
    return _with_pytest(survey.table("pyproject.toml", "dependency-groups"))


def _with_pytest(lists: Mapping[str, Any]) -> list[str]:
    return [name for name, wanted in lists.items() if re.search(r"""['"]pytest""", str(wanted))]
