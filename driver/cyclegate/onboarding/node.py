"""Turns a JavaScript project's ``test`` script into gates, one for each of its steps.

In ``xo && ava && tsd``, only AVA can list its tests, and a test that already fails would keep tsd
from ever running. So each step is run by itself. ``node_runners.toml`` describes the test runners.
"""

import fnmatch
import posixpath
import re
import shlex
from collections.abc import Iterator
from importlib.resources import files

import msgspec
from msgspec import Struct

from cyclegate.config import commands, limits
from cyclegate.onboarding.recipes import Gate, Recipe
from cyclegate.onboarding.survey import Survey

_SCRIPT_CALL = re.compile(
    r"(?:(?:npm|pnpm|yarn|bun)(?: -s| --silent)?(?: run(?:-script)?)?|node --run)"
    r"(?: -s| --silent)? ([\w:.-]+)(?: -s| --silent| --if-present| --ignore-scripts)*"
)
_SCRIPT_LIST = re.compile(r"(?:npm-run-all|run-[sp])((?: --?[\w-]+| [\"']?[\w:.*-]+[\"']?)+)")
_LAUNCHER = r"^((?:\w+=\S+ +)*)(?:cross-env|env|npx(?: --no-install)?|(?:pnpm|yarn) exec) +"
_PARTS = r"(?P<variables>(?:\w+=\S+ +)*)(?P<coverage>(?:nyc|c8) (?:\S+ )*?)?(?P<runner>{})( .*)?"
_TAP_FORMATTER = re.compile(r" *\| *(tap-[\w-]+|tspec|faucet)( --?[\w=-]+)*$")
"""It would hide the list of tests, and the runner's exit code."""
_TAKES_A_PATH = re.compile(
    r"-[rcp]|--(require|import|(experimental-)?loader|file|opts|config|project|root|dir|rootDir)"
)


class Runner(Struct, frozen=True, forbid_unknown_fields=True):
    """An entry of ``node_runners.toml``."""

    name: str
    call: str
    """A pattern for the words that start it."""
    lists: str = ""
    """The options that make it run every test once, and list them."""
    replaces: str = "$^"
    """A pattern for the project's own options that would conflict with those."""
    single: str = ""
    """More options for a run of some files, where a coverage threshold can't be met."""
    behind_wrapper: tuple[str, ...] = ()
    """Clues that a script which names no runner uses this one."""
    alone: str = ""
    """The command that then runs it without the wrapper."""


def runners() -> list[Runner]:
    data = files(__package__).joinpath("node_runners.toml").read_bytes()
    return msgspec.toml.decode(data, type=dict[str, list[Runner]])["runners"]


def script_called(command: str) -> str:
    """Return the name in a command such as ``npm run NAME``, or ""."""
    match = _SCRIPT_CALL.fullmatch(command)
    return match[1] if match else ""


def steps(survey: Survey, script: str, folder: str = "", depth: int = 0) -> list[str]:
    """Return the commands that a script comes down to, with those of its pre and post scripts."""
    scripts = survey.table(posixpath.join(folder, "package.json"), "scripts")
    if script not in scripts or depth > limits.NESTING:
        return []
    found: list[str] = []
    for name in (f"pre{script}", script, f"post{script}"):
        for command in _split(str(scripts.get(name, ""))):
            called = _scripts_called(command, list(scripts))
            if not called or script in called:
                found.append(command)
                continue
            for each in called:
                found += steps(survey, each, folder, depth + 1)
    return list(dict.fromkeys(found))


def _split(script: str) -> list[str]:
    """Split a script at each ``&&``, unless its parts depend on the shell that they share."""
    parts = [_TAP_FORMATTER.sub("", part.strip()) for part in script.split("&&") if part.strip()]
    for part in parts:
        is_cut_in_quotes = part.count('"') % 2 or part.count("'") % 2
        if is_cut_in_quotes or commands.is_chain(part) or re.match(r"(cd|export|set|\.) ", part):
            return [script.strip()]
    return [re.sub(_LAUNCHER, r"\1", part) for part in parts]


def _scripts_called(command: str, names: list[str]) -> list[str]:
    if several := _SCRIPT_LIST.fullmatch(command):
        return [name for word in shlex.split(several[1]) for name in fnmatch.filter(names, word)]
    if prefix := re.fullmatch(r"""pnpm run ["']?/\^([\w:-]+)(\.[*+])?/["']?""", command):
        return [name for name in names if name.startswith(prefix[1])]
    return [name for name in names if name == script_called(command)]


def runner_of(step: str) -> Runner | None:
    if len(commands.simple_commands(step)) != 1:
        return None
    return next((x for x in runners() if re.fullmatch(_PARTS.format(x.call), step)), None)


def runner_recipe(survey: Survey, runner: Runner, step: str) -> Recipe:
    """Return the gate for a step that starts a runner, and its command for single files."""
    parts = re.fullmatch(_PARTS.format(runner.call), step)
    assert parts
    arguments = re.sub(rf" (?:{runner.replaces})(?= |$)", "", step[parts.end("runner") :])
    before = f"{parts['variables']} {{{{exec}}}}"
    call = f"{parts['runner']} {runner.lists}"
    options = " ".join(_options(survey, arguments))
    return Recipe(
        name=runner.name,
        needs=("{{npm}}",),
        gates=(Gate(runner.name, _tidy(before, parts["coverage"], call, arguments), junit=True),),
        run_files=_tidy(before, call, options, runner.single, commands.FILES),
        test_files=("{{node_test_files}}",),
    )


def _options(survey: Survey, arguments: str) -> Iterator[str]:
    """Yield a runner's arguments, without those that choose the test files."""
    previous = ""
    for word in re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", arguments):
        path = word.strip("\"'").removeprefix("./").rstrip("/")
        is_path = "*" in path or path == "." or survey.matching(path, f"{path}.js")
        if word.startswith("-") or not is_path or _TAKES_A_PATH.fullmatch(previous):
            yield word
        previous = word


def _tidy(*parts: str | None) -> str:
    return " ".join(part.strip() for part in parts if part and part.strip())
