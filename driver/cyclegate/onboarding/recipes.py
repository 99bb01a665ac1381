"""Detects how a project runs its tests, and gives ``init`` the policy settings to match.

Each ecosystem has one function, which returns a recipe if the checkout has tests of that kind. A
recipe's ``setup`` runs in every workspace, so it first checks whether the packages shared from the
owner's checkout are enough.
"""

import json
import re
import shlex
import shutil
import subprocess
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from cyclegate.config import commands, limits
from cyclegate.config.commands import Command
from cyclegate.config.patterns import matches_any
from cyclegate.errors import BadInput
from cyclegate.files import read_text
from cyclegate.git import checkout
from cyclegate.git.repository import Repository

_PROBE_SECONDS = 30
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "tox.ini")
_PYTEST_CONFIGURATION = (
    *("**/conftest.py", "**/pytest.ini", "**/.pytest.ini", "**/pytest.toml", "**/.pytest.toml"),
    "**/tox.ini",
    # An installed package's metadata can load a plug-in.
    *("**/*.dist-info/**", "**/*.egg-info/**"),
)
_PYTHON_MANIFESTS = ("**/pyproject.toml", "**/setup.cfg", "setup.py")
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


_NODE_CONFIGURATION = (
    *("**/.npmrc", "**/jest.config.*", "**/jest.setup.*", "**/vitest.config.*"),
    *("**/vitest.setup.*", "**/vitest.workspace.*", "**/vite.config.*", "**/.mocharc.*"),
    *("**/ava.config.*", "**/babel.config.*", "**/.babelrc*", "**/node_modules/**"),
)
_NODE_INSTALLERS = {
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
}
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_OTHER_RUNNERS = re.compile(
    r"\b(pytest|tox|nox|jest|vitest|(npm|pnpm|yarn|cargo|go)\)? (run )?test)\b", re.IGNORECASE
)


class Gate(Struct, frozen=True):
    name: str
    run: Command
    timeout: str = "10m"
    junit: bool = False


class Recipe(Struct, frozen=True, kw_only=True):
    """The policy settings for one ecosystem."""

    name: str
    gate: Gate
    criterion: tuple[str, ...]
    """The first words of a typical criterion."""
    runner: tuple[str, ...] = ()
    """The files that decide which tests run, and how."""
    manifests: tuple[str, ...] = ()
    """Files that configure the test runner and also list dependencies."""
    share: tuple[str, ...] = ()
    setup: str = ""
    setup_env: tuple[str, ...] = ()
    """The variables that point the installer at another package index."""
    env: Mapping[str, str] = {}
    notes: tuple[str, ...] = ()


class Survey:
    """The files in the checkout, committed or not, since a new project may have no commit yet."""

    def __init__(self, repo: Repository) -> None:
        self.root = repo.root
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        self.files = frozenset(repo.git.fields(*listing))
        self.tracked = frozenset(repo.git.fields("ls-files", "-z"))
        self.ignored = checkout.ignored(repo.git)

    def has(self, *patterns: str) -> bool:
        return any(matches_any(patterns, path) for path in self.files)

    def among(self, paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(path for path in paths if path in self.files)

    def scripts(self, command: str) -> tuple[str, ...]:
        """List the project's files that a command runs. The driver protects only a gate's own."""
        return self.among(sorted(commands.scripts(command)))

    def text(self, path: str) -> str:
        file = self.root / path
        return read_text(file, limits.TEXT_BYTES) if path in self.files and file.is_file() else ""

    def table(self, path: str, *keys: str) -> Mapping[str, Any]:
        """The table under these keys in a TOML or JSON file, or an empty one."""
        text = self.text(path)
        try:
            found = json.loads(text or "{}") if path.endswith(".json") else tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{path} can't be read: {error}. Fix it, and run this again.") from None
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}


class _Environment(NamedTuple):
    folder: str
    """A virtual environment in the checkout, or empty for what PATH has."""
    pytest: tuple[str, ...] = ("python3", "-m", "pytest")
    install: str = ""
    notes: tuple[str, ...] = ()


def recognise(survey: Survey) -> list[Recipe]:
    """Return a recipe for each kind of test in the checkout."""
    found = [recipe for detect in (_python, _npm, _cargo, _go) if (recipe := detect(survey))]
    make = _make(survey, others=bool(found))
    return [make, *found] if make else found


def is_idle(command: Command) -> bool:
    """Whether a command obviously checks nothing, so that no work could change its result."""
    idle = ("true", "false", ":", "echo", "printf", "exit")
    return all(words[0].rpartition("/")[2] in idle for words in commands.calls(command))


def _python(survey: Survey) -> Recipe | None:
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
        runner=(*_PYTEST_CONFIGURATION, *shadows, *(["uv.toml"] if is_uv else [])),
        manifests=(*_PYTHON_MANIFESTS, *pins),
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
    """Find pytest in a virtual environment or on PATH, or else plan a new environment."""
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
    fix = f"{shlex.quote(folder)}/bin/python -m pip install pytest"
    notes = _lacks_pytest(survey, folder, fix)
    if not found:
        notes = (
            f"pytest wasn't found. Create {folder}, and install your project and pytest in it.",
        )
    return _Environment(folder, install=_pip(survey, folder), notes=notes)


def _lacks_pytest(survey: Survey, folder: str, fix: str) -> tuple[str, ...]:
    path = survey.root / folder
    if not path.exists() or _imports_pytest(survey, path / "bin/python"):
        return ()
    return (f"{folder} has no pytest, and the gate needs it. Run `{fix}`.",)


def _imports_pytest(survey: Survey, python: Path | str) -> bool:
    # Run in the checkout so that pyenv picks the right version, but import nothing from it.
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
    """Return the install command, or "" if versions are pinned in a file that pip can't read."""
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


def _npm(survey: Survey) -> Recipe | None:
    scripts = survey.table("package.json", "scripts")
    if is_idle(str(scripts.get("test", ""))):
        return None
    manifest = survey.table("package.json")
    has_packages = any(map(manifest.get, ("dependencies", "devDependencies", "workspaces")))
    locks = survey.among(_NODE_INSTALLERS)
    install = _NODE_INSTALLERS[locks[0]] if locks else "npm install --no-package-lock"
    nested = [path for path in survey.ignored if path.endswith("/node_modules")]
    run = "\n".join(str(text) for name, text in scripts.items() if "test" in name)
    return Recipe(
        name="npm",
        gate=Gate("npm", "npm test"),
        criterion=("npm", "test"),
        runner=(*_NODE_CONFIGURATION, *survey.scripts(run)),
        manifests=("**/package.json",),
        share=("node_modules", *nested) if has_packages else (),
        setup=f"test -d node_modules || {install}" if has_packages else "",
        setup_env=("NPM_CONFIG_REGISTRY", "npm_config_registry", "NODE_EXTRA_CA_CERTS"),
        env={"CI": "true"},
    )


def _cargo(survey: Survey) -> Recipe | None:
    if "Cargo.toml" not in survey.files:
        return None
    is_locked = "Cargo.lock" in survey.tracked
    locked = " --locked" if is_locked else ""
    # A command's home is thrown away, so what is downloaded has to be kept in the workspace.
    # A tracked config.toml must not change, so write .cargo/config, which cargo reads instead.
    settings = "mkdir -p .cargo && cargo vendor{} target/vendor > .cargo/config.toml"
    if ".cargo/config.toml" in survey.files:
        settings = "(cat .cargo/config.toml; echo; cargo vendor{} target/vendor) > .cargo/config"
    cached = f"cargo tree --workspace --offline{locked} > /dev/null"
    has_packages = not is_locked or "\nsource = " in survey.text("Cargo.lock")
    return Recipe(
        name="cargo",
        gate=Gate("cargo", f"cargo test --workspace --offline{locked}", "30m"),
        criterion=("cargo", "test"),
        runner=("**/.cargo/**", "**/build.rs", "rust-toolchain*"),
        manifests=("**/Cargo.toml",),
        setup=f"{cached} || {{ {settings.format(locked)}; }}" if has_packages else "",
        setup_env=("CARGO_HTTP_CAINFO", "SSL_CERT_FILE"),
    )


def _go(survey: Survey) -> Recipe | None:
    if "go.mod" not in survey.files:
        return None
    has_packages = "go.sum" in survey.files and "vendor/modules.txt" not in survey.files
    return Recipe(
        name="go",
        gate=Gate("go", "go test ./...", "30m"),
        criterion=("go", "test"),
        runner=("go.work",),
        manifests=("**/go.mod",),
        setup="GOPROXY=off go mod download || go mod vendor" if has_packages else "",
        setup_env=("GOPROXY", "GOPRIVATE", "GONOSUMDB", "GOSUMDB", "SSL_CERT_FILE"),
    )


def _make(survey: Survey, *, others: bool) -> Recipe | None:
    """Return a recipe for a test target, unless it only calls a runner that already has a gate."""
    text = survey.text(next(iter(survey.among(_MAKEFILES)), "")).replace("\r\n", "\n")
    for target in ("test", "tests", "check"):
        rule = rf"^(?:[\w.-]+ +)*{target}(?: +[\w.-]+)* *::?(?![:=])(.*)((?:\n\t.*)*)"
        if not (found := re.search(rule, text, re.MULTILINE)):
            continue
        needs, lines = found[1].strip(), re.sub(r"\n\t[@+-]*", "\n", found[2])
        if (others and _OTHER_RUNNERS.search(lines)) or (not needs and is_idle(lines)):
            return None
        return Recipe(
            name="make",
            gate=Gate("make", f"make {target}", "30m"),
            criterion=("make", target),
            runner=("**/Makefile", "**/GNUmakefile", "**/*.mk", *survey.scripts(lines)),
        )
    return None
