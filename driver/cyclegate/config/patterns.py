"""Normalise and match the paths and patterns in policy and cycle files.

A pattern is anchored at the repository's root, and only ``*`` is special. It matches what git's
``:(glob)`` would: ``*`` stays inside a segment, a segment ``**`` crosses them, and a pattern with
no star is a file, or a folder with all that is below it.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from cyclegate.config import limits


def clean_path(text: str) -> str:
    """Normalise a path in the repository. Raises ValueError if it is empty or leads outside."""
    if not (segments := _segments(text)):
        raise ValueError(f"{text!r} names no file. Give a path such as 'docs/notes.md'")
    return "/".join(segments)


def clean_pattern(text: str) -> str:
    """Normalise a pattern. A trailing slash means everything below that folder."""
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
    if re.search(r"[\x00-\x1f]", path):  # TOML reads the \t in "src\tests" as a tab.
        raise ValueError(f"{text!r} has a control character. Write '/' in place of a backslash")
    if re.match(r"/|~/|[A-Za-z]:/", path):
        raise ValueError(f"{text!r} is absolute. Give it from the repository's root: 'src/a.py'")
    segments = [segment for segment in path.split("/") if segment not in ("", ".")]
    if ".." in segments:
        raise ValueError(f"{text!r} contains '..'. Give it from the repository's root")
    if any(segment.lower() == ".git" for segment in segments):
        raise ValueError(f"{text!r} is inside .git, which no commit can hold. Remove it")
    return segments


def composed(text: str) -> str:
    """Normalise to NFC, so that an accent compares equal whether it is one code point or two."""
    return unicodedata.normalize("NFC", text)


def within(path: str, folder: str) -> bool:
    """Return whether the path is the folder itself or is below it."""
    return path == folder or path.startswith(folder + "/")


def matches(pattern: str, path: str) -> bool:
    """Return whether a normalised pattern matches a path."""
    path = composed(path)
    if "*" not in pattern:
        return within(path, pattern)
    wanted, names = pattern.split("/"), path.split("/")
    if _is_globstar(wanted[-1]):
        wanted.append("*")  # Match what is below the folder, not the folder itself.
    # Track how many path segments the pattern so far can have consumed. A regex could backtrack for
    # a very long time.
    reached = {0}
    for segment in wanted:
        if _is_globstar(segment):
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and fits(segment, names[n])}
        if not reached:
            return False
    return len(names) in reached


def _is_globstar(segment: str) -> bool:
    return len(segment) > 1 and not segment.strip("*")


def fits(pattern: str, name: str) -> bool:
    """Return whether a name matches a pattern in which ``*`` is any run of characters."""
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
    """Return whether a pattern is in ``by``, or is below a literal ``dir/**`` that is."""
    folders = [wide[:-2] for wide in by if f"/{wide}".endswith("/**") and "*" not in wide[:-2]]
    return pattern in by or pattern.startswith(tuple(folders))
