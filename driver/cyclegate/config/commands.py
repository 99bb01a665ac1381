"""Commands as the files give them: a string for ``/bin/sh -c``, or a list that runs as it is."""

import itertools
import posixpath
import re
import shlex
from typing import TypeAlias

Command: TypeAlias = str | tuple[str, ...]

_METACHARACTER = re.compile(r"""[|&;<>()$`\\"'*?\[\]{}#~!\n]""")
_ASSIGNMENT = re.compile(r"\w+=")
_SEPARATORS = "();|&\n"
_SHELL_WORDS = frozenset(
    """! . : [ { } case cd command do done echo elif else esac eval exec exit export false fi for
    if kill printf pwd read set shift source test then trap true type ulimit umask unset until
    wait while""".split()  # noqa: SIM905
)
# Programs that run their arguments as a command, and programs that run the file they are given.
_PREFIX = re.compile(
    r"!|\{|if|then|else|do|exec|command|env|nice|nohup|time|timeout|xvfb-run"
    r"|uv|poetry|pipenv|pdm|hatch|npx|pnpm|yarn|bundle|coverage|run"
)
_INTERPRETER = re.compile(
    r"(python|pypy|ruby|perl|php|lua|tclsh)[0-9.]*|(ba|da|z|k)?sh|\.|source"
    r"|node|deno|bun|tsx|ts-node|Rscript|pwsh|java|go|awk"
)


def argv(command: Command) -> tuple[str, ...]:
    return ("/bin/sh", "-c", command) if isinstance(command, str) else command


def written(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)


def plain_call(command: Command) -> tuple[str, ...] | None:
    """The words of a list, or of a string in which the shell would find nothing special."""
    if not isinstance(command, str):
        return command
    return None if _METACHARACTER.search(command) else tuple(re.findall(r"[^ \t]+", command))


def calls(command: Command) -> list[list[str]]:
    """The simple commands in a command, less leading assignments. A best effort for a string."""
    if not isinstance(command, str):
        return [list(command)]
    text = re.sub(r"\d?[<>]&[\d-]", "", command.replace("\\\n", ""))
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        tokens = list(lexer)
    except ValueError:
        tokens = re.findall(rf"[{_SEPARATORS}]|[^\s{_SEPARATORS}]+", text)
    groups = itertools.groupby(tokens, lambda token: bool(token) and not token.strip(_SEPARATORS))
    found = (
        list(itertools.dropwhile(_ASSIGNMENT.match, words)) for gap, words in groups if not gap
    )
    return [words for words in found if words]


def is_chain(command: Command) -> bool:
    """Whether the exit code could be that of more than one program."""
    found = calls(command)
    inner = _shell_text(found[0]) if len(found) == 1 else None
    return len(found) > 1 or (inner is not None and is_chain(inner))


def program(command: Command) -> str | None:
    """The program that a command starts with, where that can be told without running it."""
    if not isinstance(command, str):
        return command[0]
    first = next(iter(calls(command)), [""])[0]
    unsure = first in _SHELL_WORDS or _METACHARACTER.search(first) or "PATH=" in command
    return None if unsure or not first or "()" in command.replace(" ", "") else first


def scripts(command: Command) -> set[str]:
    """The paths that a command may run as its program or script, whether or not they exist."""
    found: set[str] = set()
    folder = ""
    for words in calls(command):
        if words[0] == "cd" and len(words) > 1:
            folder = posixpath.join(folder, words[1])
        paths = {posixpath.join(above, path) for path in _run_by(words) for above in ("", folder)}
        found |= set(map(posixpath.normpath, paths))
    return {path for path in found if not path.startswith(("/", "../")) and path not in (".", "..")}


def _run_by(words: list[str]) -> set[str]:
    while words and (_PREFIX.fullmatch(words[0]) or re.match(r"-|\w+=|[0-9.]+[smh]?$", words[0])):
        words = words[1:]
    if not words:
        return set()
    if (text := _shell_text(words)) is not None:
        return scripts(text)
    name, found = posixpath.basename(words[0]), {words[0]}
    if name in ("make", "gmake"):
        named = {path for flag, path in itertools.pairwise(words) if flag == "-f"}
        return found | (named or {"GNUmakefile", "makefile", "Makefile"})
    if _INTERPRETER.fullmatch(name):
        return found | _script_of(words[1:])
    return found


def _script_of(arguments: list[str]) -> set[str]:
    """An option's value can't be told from the script, so a word after an option is both."""
    found = set()
    for before, word in itertools.pairwise(["", *arguments]):
        if before == "-m":
            module = word.replace(".", "/")
            return {f"{module}.py", f"{module}/__main__.py"}
        if before in ("-c", "--test") or word == "test":
            break
        if not word.startswith("-") and word != "run":
            found.add(word)
            if not before.startswith("-") or "." in posixpath.basename(word):
                break
    return found


def _shell_text(words: list[str]) -> str | None:
    """The text of ``sh -c TEXT``."""
    if re.fullmatch(r"(ba|da|z|k)?sh", posixpath.basename(words[0])):
        for flag, text in itertools.pairwise(words):
            if re.fullmatch(r"-[a-z]*c", flag):
                return text
    return None
