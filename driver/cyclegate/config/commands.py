"""Inspect the commands in policy and cycle files without running them.

A command is either a string, which runs under ``/bin/sh -c``, or a list of arguments, which runs
without a shell.
"""

import itertools
import posixpath
import re
import shlex
from collections.abc import Sequence
from typing import TypeAlias

Command: TypeAlias = str | tuple[str, ...]

CRITERION = "criterion"
"""The criterion's name among the gates."""
FILES = "{files}"
"""In a criterion that an agent writes, this stands for the test files."""

_METACHARACTER = re.compile(r"""[|&;<>()$`\\"'*?\[\]{}#~!\n]""")
_ASSIGNMENT = re.compile(r"\w+=")
_SEPARATORS = "();|&\n"
_SHELL_WORDS = frozenset(
    """! . : [ { } case cd command do done echo elif else esac eval exec exit export false fi for
    if kill printf pwd read set shift source test then trap true type ulimit umask unset until
    wait while""".split()  # noqa: SIM905
)
# Wrappers run their arguments as a command. Interpreters run the file that they are given.
_WRAPPER = re.compile(
    r"!|\{|if|then|else|do|exec|command|env|nice|nohup|time|timeout|xvfb-run"
    r"|uv|poetry|pipenv|pdm|hatch|npx|pnpm|yarn|bundle|coverage|run"
)
_INTERPRETER = re.compile(
    r"(python|pypy|ruby|perl|php|lua|tclsh)[0-9.]*|(ba|da|z|k)?sh|\.|source"
    r"|node|deno|bun|tsx|ts-node|Rscript|pwsh|java|go|awk"
)


def argv(command: Command) -> tuple[str, ...]:
    """Return the argument list that runs the command."""
    return ("/bin/sh", "-c", command) if isinstance(command, str) else command


def written(command: Command) -> str:
    """Return the command as a user would type it in a shell."""
    return command if isinstance(command, str) else shlex.join(command)


def with_files(command: Command, paths: Sequence[str]) -> Command:
    """Fill in ``{files}``, so that neither a shell nor an option parser can misread a name."""
    names = [path if re.match(r"\w", path) else f"./{path}" for path in paths]
    if isinstance(command, str):
        return command.replace(FILES, shlex.join(names))
    expanded = (names if w == FILES else [w.replace(FILES, shlex.join(names))] for w in command)
    return tuple(itertools.chain(*expanded))


def can_take_files(command: Command) -> bool:
    """Return whether each ``{files}`` is a word of its own, outside any quotes."""
    awkward = "a 'b' \"c\""
    for text in [command] if isinstance(command, str) else command:
        words = itertools.chain(*simple_commands(text.replace(FILES, shlex.quote(awkward))))
        if list(words).count(awkward) != text.count(FILES):
            return False
    return True


def plain_call(command: Command) -> tuple[str, ...] | None:
    """Return the command's arguments, or None if it uses any shell syntax."""
    if not isinstance(command, str):
        return command
    return None if _METACHARACTER.search(command) else tuple(re.findall(r"[^ \t]+", command))


def calls(command: Command) -> list[list[str]]:
    """Split a command into simple commands, dropping leading variable assignments."""
    if not isinstance(command, str):
        return [list(command)]
    found = (itertools.dropwhile(_ASSIGNMENT.match, words) for words in simple_commands(command))
    return list(filter(None, map(list, found)))


def words_as_paths(command: Command) -> set[str]:
    """Return each word of a command as the path that it may be, without a test's ``::name``."""
    words = (word.partition("::")[0] for call in calls(command) for word in call)
    return {posixpath.normpath(word) for word in words if word}


def simple_commands(command: str) -> list[list[str]]:
    """Split shell text into the words of each simple command.

    This is a best effort, not a full parse.
    """
    text = re.sub(r"\d?[<>]&[\d-]", "", command.replace("\\\n", ""))
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        tokens = list(lexer)
    except ValueError:
        tokens = re.findall(rf"[{_SEPARATORS}]|[^\s{_SEPARATORS}]+", text)
    groups = itertools.groupby(tokens, lambda token: bool(token) and not token.strip(_SEPARATORS))
    return [list(words) for gap, words in groups if not gap]


def is_chain(command: Command) -> bool:
    """Return whether the exit code could come from more than one program."""
    found = calls(command)
    inner = _shell_text(found[0]) if len(found) == 1 else None
    return len(found) > 1 or (inner is not None and is_chain(inner))


def program(command: Command) -> str | None:
    """Return the first program that a command runs, or None if only running it would tell."""
    if not isinstance(command, str):
        return command[0]
    first = next(iter(calls(command)), [""])[0]
    unsure = first in _SHELL_WORDS or _METACHARACTER.search(first) or "PATH=" in command
    return None if unsure or not first or "()" in command.replace(" ", "") else first


def scripts(command: Command) -> set[str]:
    """Return the paths that a command may run as a program or script, even if they don't exist."""
    found: set[str] = set()
    folder = ""
    for words in calls(command):
        if words[0] == "cd" and len(words) > 1:
            folder = posixpath.join(folder, words[1])
        paths = {
            posixpath.join(above, path) for path in _paths_run_by(words) for above in ("", folder)
        }
        found |= set(map(posixpath.normpath, paths))
    return {path for path in found if not path.startswith(("/", "../")) and path not in (".", "..")}


def _paths_run_by(words: list[str]) -> set[str]:
    """Return the paths that one simple command may run, looking past wrappers such as ``env``."""
    while words and (_WRAPPER.fullmatch(words[0]) or re.match(r"-|\w+=|[0-9.]+[smh]?$", words[0])):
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
        return found | _script_candidates(words[1:])
    return found


def _script_candidates(arguments: list[str]) -> set[str]:
    """Return the arguments of an interpreter that may be its script.

    A word after an option may be the option's value or the script, so it is included too.
    """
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
    """Return TEXT if the command is ``sh -c TEXT``, and otherwise None."""
    if re.fullmatch(r"(ba|da|z|k)?sh", posixpath.basename(words[0])):
        for flag, text in itertools.pairwise(words):
            if re.fullmatch(r"-[a-z]*c", flag):
                return text
    return None
