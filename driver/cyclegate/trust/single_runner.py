"""Decides whether a command runs one test runner and nothing else, and adds arguments to it."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Sequence

from cyclegate.config import commands
from cyclegate.trust.task_files import package_scripts

Read = Callable[[str], bytes | None]
"""Returns a tracked file's content, or None if there is no such file."""

_SCRIPT_DEPTH = 5
_HOUSEKEEPING = (
    r"(?s)(cd|export|set|echo|printf|mkdir|cat|cp|mv|rm|tar)( .*)?|exit \$(\?|\w+)"
    r"|find .* -exec cp .*|find (?!.* -exec).*"
)
"""A call that prepares for a runner, or passes on its report or its exit code."""
_SIMPLE_COMMAND = r"""(?s)(?:"[^"]*"|'[^']*'|\\.|[<>]&|[^;&|()\n])+"""
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun"}
_OTHER_PACKAGE = r"-[CFrw]$|--(prefix|cwd|dir|filter|recursive|workspace)|workspace"
_TASK_RUNNERS = {
    *("make", "gmake", "just", "task", "mise", "ninja", "rake", "composer", "eval", "xargs"),
    *("tox", "nox", "hatch", "pdm", "poe", "invoke", "doit", "pre-commit"),
    *("turbo", "nx", "lerna", "run-s", "run-p", "npm-run-all", "concurrently", "grunt", "gulp"),
    *("gradle", "gradlew", "ant", "sbt"),
}


def single_runner(
    command: commands.Command, read: Read, folder: str = "", depth: int = _SCRIPT_DEPTH
) -> str | None:
    """Return the one call that a command comes down to, or None if there may be several.

    In ``pytest && mypy`` a failing test stops mypy from running, so tolerating that test would pass
    work that mypy never saw. The same goes for a chain inside a script.

    Args:
        command: The gate's command.
        read: Reads the scripts that it runs.
        folder: Where it starts, relative to the repository's root.
        depth: How many more levels of scripts to follow.
    """
    calls = commands.calls(command)
    programs = [words for words in calls if not re.fullmatch(_HOUSEKEEPING, " ".join(words))]
    if len(programs) != 1 or not depth:
        return None
    words = programs[0]
    if _may_run_several(words):
        return None
    folder = posixpath.join(folder, *(call[-1] for call in calls if call[0] == "cd"))

    def read_here(path: str) -> bytes | None:
        return read(posixpath.normpath(posixpath.join(folder, path)))

    if inner := list(_inner_commands(words, read_here)):
        found = [single_runner(text, read, folder, depth - 1) for text in inner]
        return found[0] if all(found) else None
    if _names(words) & commands.SHELLS or _runs_package_script(words):
        return None
    return " ".join(words)


def with_arguments(command: commands.Command, arguments: Sequence[str], after: str = "") -> str:
    """Add arguments to a single runner's command: after the argument ``after``, or else last."""

    def extend(match: re.Match[str]) -> str:
        calls = commands.calls(match[0])
        if not calls or re.fullmatch(_HOUSEKEEPING, " ".join(calls[0])):
            return match[0]
        words, added = calls[0], list(arguments)
        if after in words[1:]:
            return re.sub(rf" {after}(?!\S)", lambda it: f"{it[0]} {shlex.join(added)}", match[0])
        if "npm" in _names(words) and "--" not in words:
            added.insert(0, "--")  # Otherwise npm would take them as its own.
        elif "--" in words and added[0] == "--":
            del added[0]
        return f"{match[0].rstrip()} {shlex.join(added)} "

    return re.sub(_SIMPLE_COMMAND, extend, commands.written(command))


def _names(words: list[str]) -> set[str]:
    return set(map(posixpath.basename, words))


def _may_run_several(words: list[str]) -> bool:
    """Return whether a call hands over to something that can't be read from here."""
    is_variable = posixpath.basename(words[0]).startswith("$") and "-m" not in words
    if is_variable or _names(words) & _TASK_RUNNERS:
        return True
    arguments = " ".join(word for word in words if word != commands.shell_text(words))
    if re.search(r"&&|\|\||;", arguments):  # As in `flock -c 'pytest && mypy'`.
        return True
    if _names(words) & _PACKAGE_MANAGERS:
        return any(re.match(_OTHER_PACKAGE, word) for word in words)
    return False


def _runs_package_script(words: list[str]) -> bool:
    names = _names(words)
    return bool(names & _PACKAGE_MANAGERS and "exec" not in words) or {"node", "--run"} <= names


def _inner_commands(words: list[str], read: Read) -> Iterator[str]:
    """Yield the text of the shell scripts and package scripts that one call runs."""
    if text := commands.shell_text(words):
        yield text
    has_shell = bool(_names(words) & {*commands.SHELLS, "source"}) or words[0] == "."
    for word in words:
        script = read(word) or b""
        if script and (has_shell or word.endswith(".sh") or re.match(rb"#!.*sh\b", script)):
            yield re.sub(r"(?m)^\s*#.*", "", script.decode(errors="replace"))
    if _runs_package_script(words):
        scripts = package_scripts(read("package.json") or b"")
        for name in scripts.keys() & set(words):
            yield "\n".join(scripts.get(hook + name, "") for hook in ("pre", "", "post"))
