"""Reads an edit for what it takes out of a test, because a weaker test passes every run."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Sequence

_TOKEN = re.compile(r"\w+|[=<>!+*/%-]")


def lost_lines(before: bytes, written: bytes, now: bytes) -> list[bytes]:
    """Return the lines that ``written`` adds to ``before``, and that are missing ``now``."""
    added = _lines(written) - _lines(before)
    removed = _lines(written) - _lines(now)
    return [line for line in added if line in removed]


def _lines(text: bytes) -> Counter[bytes]:
    return Counter(line.strip() for line in text.splitlines() if line.strip())


def weakened(old: str, new: str, names: Collection[str]) -> set[str]:
    """Return the tests in a file that may no longer check what they did.

    Such a test has lost a word or an operator, returns early, or is defined a second time. One
    that only gained a row or an assertion doesn't count.

    Args:
        old: The file before the edit.
        new: The file after it.
        names: The names of the tests that a run found in the old file.
    """
    before, after = old.splitlines(), new.splitlines()
    old_words, new_words = Counter(_TOKEN.findall(old)), Counter(_TOKEN.findall(new))
    found = set()
    if "class" not in new_words:  # Two classes may each have a test of the same name.
        for name in names:
            if name.startswith("test_") and old_words[name] == 1 and new_words[name] > 1:
                found.add(name)
    edits = difflib.SequenceMatcher(None, before, after).get_opcodes()
    for kind, start, stop, first, last in edits:
        removed, added = before[start:stop], after[first:last]
        loses_a_word = kind != "equal" and _words(removed) - _words(added)
        returns = kind == "insert" and added[0].strip() in ("return", "return;")
        if loses_a_word or returns:
            changed = next(line for line in (*removed, *added) if line.strip())
            found.update(_test_around(before[:start], changed, names))
    return found


def _words(lines: Sequence[str]) -> Counter[str]:
    code = (line for line in lines if not line.lstrip().startswith(("#", "//")))
    return Counter(_TOKEN.findall("\n".join(code)))


def _test_around(above: Sequence[str], line: str, names: Collection[str]) -> list[str]:
    """Return the test that a line is in, if any: the nearest less indented line that names one."""
    depth = _indent(line)
    for each in reversed(above):
        if each.strip() and _indent(each) < depth and each.strip()[0] not in "){":
            depth = _indent(each)
            quoted = re.findall(r"""(['"`])(.+?)\1""", each)
            words = [*_TOKEN.findall(each), *(text for _, text in quoted)]
            if named := [word for word in words if word in names]:
                return named[:1]
    return []


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
