"""The rules for the test with which an agent reproduces a report.

The agent may only add: new files, or new tests in the files that exist. A diff with no removed line
isn't enough, because an added ``return`` or skip marker weakens a test too. So a file is read as an
outline of blocks, by its indentation, which works for most languages. Every old block must still
be there, and only a group of tests, such as a class or a ``describe``, may have grown.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence

from cyclegate.config import limits
from cyclegate.trust.changes import is_test
from cyclegate.trust.junit import Case, Listing, Mark

_Block = list[str]

_DECORATOR = r"\s*(@(?!test\b)|#\[|\[\w.*\]\s*$)"
_CONTINUATION = r"\s*([)\]}]|\{\s*$|end\b)"
_GROUP = r"\s*([\w.]+[ .])*(class|describe|context|suite|mod|module|namespace)\b"
_IMPORT = r"\s*(import|from|use|using)\b|.*=\s*require\("
_DEFINITION = r"\s*(?:async +)?(?:(?:def|class|function) +(\w+)|(\w+) *=(?!=))"
_DATA = r".*\.(json|jsonl|ya?ml|toml|ini|xml|html|csv|tsv|txt|md|rst|snap|golden)"


def only_adds(old: str, new: str) -> bool:
    """Return whether the new text of a file has all of the old one's tests, unchanged."""
    before, after = ([line for line in text.splitlines() if line.strip()] for text in (old, new))
    return _keeps(before, after, limits.NESTING)


def _keeps(old: Sequence[str], new: Sequence[str], depth: int) -> bool:
    """Return whether every old block is among the new ones, in order, and none is redefined."""
    before, after = _blocks(old), _blocks(new)
    defined, now = _definitions(before), _definitions(after)
    if any(now[name] > count for name, count in defined.items()):
        return False  # The later definition would replace the earlier one.
    rest = iter(after)
    return all(any(_extends(block, each, depth) for each in rest) for block in before)


def _extends(old: _Block, new: _Block, depth: int) -> bool:
    """Return whether a block is unchanged, or is an import or a group of tests that only grew."""
    if old == new:
        return True
    if re.match(_IMPORT, old[0]) and re.match(_IMPORT, new[0]):
        return _words(old) <= _words(new)
    (outer, inner), (new_outer, new_inner) = _heading_and_body(old), _heading_and_body(new)
    is_group = outer == new_outer and any(re.match(_GROUP, line) for line in outer)
    return is_group and depth > 0 and _keeps(inner, new_inner, depth - 1)


def _blocks(lines: Sequence[str]) -> list[_Block]:
    """Split lines into statements, each with its decorators, its body and its closing bracket."""
    blocks: list[_Block] = []
    is_decorated = False
    for line in lines:
        if blocks and (_indent(line) > _indent(blocks[-1][0]) or re.match(_CONTINUATION, line)):
            blocks[-1].append(line)
            continue
        if not is_decorated:
            blocks.append([])
        blocks[-1].append(line)
        is_decorated = bool(re.match(_DECORATOR, line))
    return blocks


def _heading_and_body(block: _Block) -> tuple[list[str], list[str]]:
    """Split a block into its own lines and those of its body."""
    level = _indent(block[0])
    return [x for x in block if _indent(x) <= level], [x for x in block if _indent(x) > level]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _words(block: _Block) -> set[str]:
    return set(re.findall(r"\w+", " ".join(block)))


def _definitions(blocks: Sequence[_Block]) -> Counter[str]:
    found = (
        re.match(_DEFINITION, line) for block in blocks for line in _heading_and_body(block)[0]
    )
    return Counter(match[1] or match[2] for match in found if match)


def runnable(paths: Sequence[str]) -> list[str]:
    """Return the paths to give the test runner, leaving out the tests' data and helpers."""
    code = [path for path in paths if not re.fullmatch(_DATA, path)]
    return [path for path in code if is_test(posixpath.basename(path))] or code or list(paths)


def has_new_failure(before: Listing, after: Listing) -> bool:
    """Return whether a test fails ``after`` the reproduction that didn't exist ``before`` it."""
    known = {case.identity for case in before.cases}
    return any(case.failed and case.identity not in known for case in after.cases)


def silenced(before: Listing, after: Listing) -> list[Case]:
    """Return the tests that ran before, and that the reproduction turned into skipped ones."""
    skipped = {case.identity for case in after.cases if case.mark is Mark.SKIPPED}
    return [c for c in before.cases if c.mark is not Mark.SKIPPED and c.identity in skipped]
