"""Paths and patterns, as the policy and cycle files give them.

A pattern is anchored at the repository's root, and only ``*`` is special. It matches what git's
``:(glob)`` would: ``*`` stays inside a segment, a segment ``**`` crosses them, and a pattern with
no star is a file, or a folder with all that is below it.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from cyclegate.config import limits


def clean_path(text: str) -> str:
    """The one spelling of a path inside the repository. Raises ValueError for any other."""
    if not (segments := _segments(text)):
        raise ValueError(f"{text!r} names no file. Give a path such as 'docs/notes.md'")
    return "/".join(segments)


def clean_pattern(text: str) -> str:
    if not text.strip():
        raise ValueError("an empty pattern matches nothing. Give one such as 'src/**'")
    segments = _segments(text)
    if not segments or (text.endswith(("/", "\\")) and segments[-1] != "**"):
        segments.append("**")
    return "/".join(segments)


def _segments(text: str) -> list[str]:
    path = composed(text).replace("\\", "/")
    if len(path) > limits.PATTERN_LENGTH:
        raise ValueError(f"a path has at most {limits.PATTERN_LENGTH} characters. Shorten it")
    if re.search(r"[\x00-\x1f]", path):  # As TOML makes of "src\tests".
        raise ValueError(f"{text!r} has a control character. Write '/' in place of a backslash")
    if re.match(r"/|~/|[A-Za-z]:/", path):
        raise ValueError(f"{text!r} is absolute. Give it from the repository's root: 'src/a.py'")
    segments = [segment for segment in path.split("/") if segment not in ("", ".")]
    if ".." in segments:
        raise ValueError(f"{text!r} climbs with '..'. Give it from the repository's root")
    if any(segment.lower() == ".git" for segment in segments):
        raise ValueError(f"{text!r} is inside .git, which no commit can hold. Remove it")
    return segments


def composed(text: str) -> str:
    """An accent is the same accent, whether it was typed as one code point or two."""
    return unicodedata.normalize("NFC", text)


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def matches(pattern: str, path: str) -> bool:
    path = composed(path)
    if "*" not in pattern:
        return within(path, pattern)
    wanted, names = pattern.split("/"), path.split("/")
    if _crosses(wanted[-1]):
        wanted.append("*")  # What is below a folder, and not the folder itself.
    # How many of the names the pattern so far can have used up. A regex could take forever.
    reached = {0}
    for segment in wanted:
        if _crosses(segment):
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and fits(segment, names[n])}
        if not reached:
            return False
    return len(names) in reached


def _crosses(segment: str) -> bool:
    return len(segment) > 1 and not segment.strip("*")


def fits(pattern: str, name: str) -> bool:
    """Whether a name fits a pattern in which ``*`` is any run of characters."""
    first, *rest = pattern.split("*")
    if not rest:
        return name == first
    if not name.startswith(first):
        return False
    position = len(first)
    for part in rest[:-1]:
        if (found := name.find(part, position)) < 0:
            return False
        position = found + len(part)
    return name[position:].endswith(rest[-1])


def matches_any(patterns: Iterable[str], path: str) -> bool:
    return any(matches(pattern, path) for pattern in patterns)


def covered(pattern: str, by: Sequence[str]) -> bool:
    """Whether a pattern is one of these, or lies below a literal ``dir/**`` among them."""
    folders = [wide[:-2] for wide in by if f"/{wide}".endswith("/**") and "*" not in wide[:-2]]
    return pattern in by or pattern.startswith(tuple(folders))
