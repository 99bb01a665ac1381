"""Finds two ways in which a fix can pass its checks without fixing anything.

It can look for the test's own input, or it can tell a checker to look away. An honest fix sometimes
does either, so these are flags for the owner, and never refuse the work.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from pygments.token import Comment, Number, String, is_token_subtype

from cyclegate.git import trees
from cyclegate.git.command import Git
from cyclegate.git.patches import FileDiff
from cyclegate.review.highlighting import LONGEST_LINE, lexer_for
from cyclegate.trust.changes import Oid, is_prose

_LARGEST_FILE = 1_000_000
"""In bytes. Pygments takes seconds to read more."""

_CONDITION = re.compile(r"\b(?:(?:el|els|else)?if|unless|case|when)\b|[=!<>]=| [<>] ")
_RESULT = re.compile(r"\b(?:throw|raise|panic)\b|[):{]\s*return\b")
"""What follows this on a line is the outcome of its condition, such as an error's message."""
_EQUALITY = re.compile(r"==|!=|\b(?:in|is|case|when|equals?|eq|includes|contains)\b", re.IGNORECASE)
_SUPPRESSION = re.compile(
    r"""(?:
        \bnoqa\b | \bnosec\b | \bnosemgrep\b | \bnolint | \bnosonar\b | \bno\ ?cover\b
        | \b(?:type|ty|pyright|mypy|pylint|pyre|pytype|ruff|rubocop|lint|phpcs|swiftlint)
          [:-]\ ?(?:file-)?(?:ignore|disable|fixme|skip|todo)
        | \b(?:eslint|oxlint|stylelint|tslint)-disable | \b(?:biome|deno-lint|phpstan)-ignore
        | @ts-(?:ignore|nocheck|expect-error) | \b(?:istanbul|c8|v8)\ ignore
        | \bshellcheck\ disable | \bcppcheck-suppress | \#!?\[allow\( | @Suppress
        | \bpragma\ (?:\w+\ diagnostic\ ignored|warning\W+disable)
    ).*""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass
class _Line:
    """One line of source, without its comment."""

    code: str = ""
    """Its text, with a space in place of each literal."""
    literals: set[str] = field(default_factory=set)
    """Its numbers, and its strings in one kind of quotes."""
    before_result: set[str] = field(default_factory=set)
    """Those of them that may be part of a condition."""

    def add_literal(self, literal: str) -> None:
        self.literals.add(literal)
        if not _RESULT.search(self.code):
            self.before_result.add(literal)
        self.code += " "


def repeating_literals(
    git: Git, sides: tuple[Oid, Oid], tests: Sequence[FileDiff], code: Sequence[FileDiff]
) -> Iterator[str]:
    """Yield the files of the fix that gain a condition on the frozen test's own values.

    Args:
        git: The repository.
        sides: The trees before and after the change.
        tests: The changes that hold the frozen test.
        code: The changes that make up the fix.
    """
    examples = []
    for file in tests:
        examples += [line.literals for line in _added_lines(git, sides[1], file)]
    if not any(examples):
        return
    in_test = set().union(*examples)
    for file in code:
        added = _added_lines(git, sides[1], file)
        conditions = [line for line in added if _CONDITION.search(line.code)]
        if not any(in_test & line.before_result for line in conditions):
            continue
        known: set[str] = set()
        for line in _lines(git, sides[0], file.path).values():
            known.update(line.literals)
        if any(_singles_out(line, example, known) for line in conditions for example in examples):
            yield file.path


def _singles_out(condition: _Line, example: set[str], known: set[str]) -> bool:
    """Whether a condition repeats more of one line of the test than chance would explain.

    One value is enough if it is unusual, and isn't ``known`` from the file's old text. Common
    values count only if the condition asks for several of them, like ``a == 2 and b == 3``.
    """
    shared = example & condition.before_result
    if any(_is_unusual(literal) for literal in shared - known):
        return True
    if len(shared) < 2 or shared <= known | {"0", "1"}:
        return False
    return bool(_EQUALITY.search(condition.code))


def _is_unusual(literal: str) -> bool:
    if literal.startswith('"'):
        return len(literal.strip('"')) > 2
    return not re.fullmatch(r"[012](\.0*)?|10+", literal)


def _added_lines(git: Git, tree: Oid, file: FileDiff) -> list[_Line]:
    added = {line.new for hunk in file.hunks for line in hunk.numbered() if line.sign == "+"}
    if not added:
        return []
    return [line for number, line in _lines(git, tree, file.path).items() if number in added]


def _lines(git: Git, tree: Oid, path: str) -> dict[int, _Line]:
    """Return a file's lines by number. A hunk alone won't do, as it may start inside a string."""
    lexer, text = lexer_for(path), _source(git, tree, path)
    lines: dict[int, _Line] = defaultdict(_Line)
    if not lexer:
        return lines
    number = 1
    # Pygments gives a string in pieces: its prefix, its quotes, its escapes and its text.
    for is_string, run in groupby(lexer.get_tokens_unprocessed(text), _is_string):
        tokens = [(kind, value) for _, kind, value in run]
        if is_string:
            whole = "".join(value for kind, value in tokens if kind is not String.Affix)
            content = whole.strip("'\"`")
            lines[number].add_literal(f'"{content}"')
            number += whole.count("\n")
            continue
        for kind, value in tokens:
            if is_token_subtype(kind, Number):
                lines[number].add_literal(value.replace("_", ""))
            elif not is_token_subtype(kind, Comment):
                lines[number].code += value
            number += value.count("\n")
    return lines


def _is_string(token: tuple[int, Any, str]) -> bool:
    _, kind, _ = token
    return is_token_subtype(kind, String)


def adding_suppressions(
    git: Git, sides: tuple[Oid, Oid], files: Sequence[FileDiff]
) -> Iterator[str]:
    """Yield the files that gain a suppression. One that stays on an edited line isn't new."""
    for file in files:
        added = (line for hunk in file.hunks for line in hunk.lines if line[0] == "+")
        if file.cut or any(map(_SUPPRESSION.search, added)):
            old, new = (_suppressions(git, side, file.path) for side in sides)
            if new - old:
                yield file.path


def _suppressions(git: Git, tree: Oid, path: str) -> Counter[str]:
    lexer, text = lexer_for(path), _source(git, tree, path)
    if lexer:
        tokens = lexer.get_tokens_unprocessed(text)
        text = "".join(token[2] for token in tokens if not _is_string(token))
    return Counter(found.strip() for found in _SUPPRESSION.findall(text))


def _source(git: Git, tree: Oid, path: str) -> str:
    """Return the text of a source file, with overlong lines left blank to keep lexers quick."""
    data = b"" if is_prose(path) else trees.read(git, tree, path) or b""
    lines = data[:_LARGEST_FILE].decode(errors="replace").split("\n")
    return "".join(f"{line if len(line) <= LONGEST_LINE else ''}\n" for line in lines)
