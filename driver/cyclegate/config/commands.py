"""Inspect the commands in policy and cycle files without running them.

A command is either a string, which runs under ``/bin/sh -c``, or a list of arguments, which runs
without a shell.
"""

import itertools
import posixpath
import re
import shlex
from collections.abc import Callable, Sequence
from typing import TypeAlias

Command: TypeAlias = str | tuple[str, ...]

CRITERION = "criterion"
"""The criterion's name among the gates."""
FILES = "{files}"
"""In a criterion that an agent writes, this is replaced by the test files."""
SHELLS = frozenset({"sh", "ash", "bash", "dash", "fish", "ksh", "mksh", "zsh"})

_PARTS: dict[str, Callable[[str], str]] = {
    "files": str,
    # Go keeps a package's fixtures in its testdata folder.
    "folders": lambda path: posixpath.dirname(f"./{path}").partition("/testdata")[0],
    "names": lambda path: posixpath.splitext(posixpath.basename(path))[0],
    "modules": lambda path: posixpath.splitext(path)[0].replace("/", "."),
}
"""What each placeholder takes from a test file's path, for the runners that don't take files."""
_PLACEHOLDER = r"\{files\}|(-[\w-]+=)?(?<!\$)\{(folders|names|modules)([,|]?)\}"
_METACHARACTER = re.compile(r"""[|&;<>()$`\\"'*?\[\]{}#~!\n]""")
_ASSIGNMENT = re.compile(r"\w+=")
_SEPARATORS = "();|&\n"
_SHELL_WORDS = frozenset(
    """! . : [ { } case cd command do done echo elif else esac eval exec exit export false fi for
    if kill printf pwd read set shift source test then trap true type ulimit umask unset until
    wait while""".split()  # noqa: SIM905
)


def argv(command: Command) -> tuple[str, ...]:
    """Return the argument list that runs the command."""
    return ("/bin/sh", "-c", command) if isinstance(command, str) else command


def written(command: Command) -> str:
    """Return the command as a user would type it in a shell."""
    return command if isinstance(command, str) else shlex.join(command)


def takes_files(command: Command) -> bool:
    """Return whether a command has ``{files}``, or a placeholder that is derived from them."""
    return bool(re.search(_PLACEHOLDER, written(command)))


def takes_folders(command: Command) -> bool:
    """Return whether a command that is given one file runs the whole of its folder."""
    return any(match[2] == "folders" for match in re.finditer(_PLACEHOLDER, written(command)))


def with_files(command: Command, paths: Sequence[str]) -> Command:
    """Fill in the placeholders, so that neither a shell nor an option parser can misread a name."""
    if isinstance(command, str):
        return re.sub(_PLACEHOLDER, lambda match: shlex.join(_expand(match, paths)), command)
    words: list[str] = []
    for word in command:
        if match := re.fullmatch(_PLACEHOLDER, word):
            words += _expand(match, paths)
        else:
            words.append(written(with_files(word, paths)))
    return tuple(words)


def _expand(placeholder: re.Match[str], paths: Sequence[str]) -> list[str]:
    """Return a placeholder's words. ``--test={names}`` is repeated, and ``{names,}`` is joined."""
    option, kind, separator = placeholder.groups("")
    values = dict.fromkeys(map(_PARTS[kind or "files"], paths))
    safe = [value if re.match(r"\w|\.(/|$)", value) else f"./{value}" for value in values]
    if separator:
        safe = [separator.join(safe)]
    return [option + value for value in safe]


def can_take_files(command: Command) -> bool:
    """Return whether each placeholder ends a word, outside any quotes."""
    awkward = "a 'b' \"c\""
    for text in [command] if isinstance(command, str) else command:
        filled, count = re.subn(_PLACEHOLDER, shlex.quote(awkward), text)
        if list(itertools.chain(*simple_commands(filled))).count(awkward) != count:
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
    found = []
    for words in simple_commands(command):
        if call := list(itertools.dropwhile(_ASSIGNMENT.match, words)):
            found.append(call)
    return found


def words_as_paths(command: Command) -> set[str]:
    """Return a command's words as normalised paths, without any ``::name`` of a test."""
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
    return len(found) > 1 or any(is_chain(shell_text(words)) for words in found)


def shell_text(words: Sequence[str]) -> str:
    """Return TEXT if a call runs ``sh -c TEXT``, behind any wrapper, and otherwise ""."""
    from_shell = itertools.dropwhile(lambda word: posixpath.basename(word) not in SHELLS, words)
    from_flag = itertools.dropwhile(lambda word: not is_command_flag(word), from_shell)
    return next((word for word in from_flag if not word.startswith("-")), "")


def is_command_flag(word: str) -> bool:
    """Return whether a shell's option is ``-c``, alone or among others."""
    return word.startswith("-") and word[1:].isalpha() and "c" in word


def program(command: Command) -> str | None:
    """Return the first program that a command runs, or None if only running it would tell."""
    if not isinstance(command, str):
        return command[0]
    found = calls(command)
    defines_function = "()" in command.replace(" ", "")
    if not found or defines_function or "PATH=" in command:
        return None
    first = found[0][0]
    if not first or first in _SHELL_WORDS or _METACHARACTER.search(first):
        return None
    return first
