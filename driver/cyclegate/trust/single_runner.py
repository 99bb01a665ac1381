"""Whether a command runs one test runner and nothing else.

In ``pytest && mypy`` a failing test stops mypy from running, so tolerating that test would pass
work that mypy never saw. The same goes for a chain inside a script. In doubt, the answer is no.
"""

import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec

from cyclegate.config import commands

Read = Callable[[str], bytes | None]
"""Returns a tracked file's content, or None if there is no such file."""

_DEPTH = 5
_CHORE = re.compile(
    r"(cd|export|set|echo|printf|mkdir|cat|cp|mv|rm)( .*)?|exit \$(\?|\w+)|find .* -exec cp .*",
    re.DOTALL,
)
"""A call that prepares for a runner, or passes on its report or its exit code."""
_SHELLS = {"sh", "bash", "dash", "ksh", "zsh"}
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun"}
_OTHER_PACKAGE = re.compile(r"-[CFrw]$|--(prefix|cwd|dir|filter|recursive|workspace)|workspace")
_TASK_RUNNERS = {"make", "gmake", "just", "task", "tox", "nox", "rake", "hatch", "poe", "invoke"}
_TASK_RUNNERS |= {"turbo", "nx", "lerna", "run-s", "npm-run-all", "composer", "eval", "xargs"}
_TASK_RUNNERS |= {"gradle", "gradlew"}


class _Package(msgspec.Struct):
    scripts: dict[str, str] = {}


def is_single_runner(
    command: commands.Command, read: Read, folder: str = "", depth: int = _DEPTH
) -> bool:
    """Whether a command that starts in ``folder`` comes down to one program."""
    calls = commands.calls(command)
    programs = [words for words in calls if not _CHORE.fullmatch(" ".join(words))]
    if len(programs) != 1 or not depth or _names(programs[0]) & _TASK_RUNNERS:
        return False
    folder = posixpath.join(folder, *(words[-1] for words in calls if words[0] == "cd"))
    inner = list(
        _inner_commands(
            programs[0], lambda path: read(posixpath.normpath(posixpath.join(folder, path)))
        )
    )
    if not inner:  # A shell or a package manager runs something that we couldn't read.
        return not _names(programs[0]) & (_SHELLS | _PACKAGE_MANAGERS)
    return all(is_single_runner(text, read, folder, depth - 1) for text in inner)


def _names(words: list[str]) -> set[str]:
    return set(map(posixpath.basename, words))


def _inner_commands(words: list[str], read: Read) -> Iterator[str]:
    """Yield the text of the shell scripts and package scripts that one call runs."""
    has_shell = bool(_names(words) & _SHELLS)
    for before, word in zip(["", *words], words, strict=False):
        if has_shell and re.fullmatch(r"-[a-z]*c", before):
            yield word
        elif (script := read(word)) and (has_shell or re.match(rb"#!.*sh\b", script)):
            yield re.sub(r"(?m)^\s*#.*", "", script.decode(errors="replace"))
    if _names(words) & _PACKAGE_MANAGERS and not any(map(_OTHER_PACKAGE.match, words)):
        with suppress(msgspec.MsgspecError):
            scripts = msgspec.json.decode(read("package.json") or b"", type=_Package).scripts
            for name in scripts.keys() & set(words):
                yield "\n".join(scripts.get(hook + name, "") for hook in ("pre", "", "post"))
