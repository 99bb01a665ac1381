"""Normalise and match the paths and patterns in policy and cycle files.

A pattern is anchored at the repository's root. ``*``, ``?`` and ``[a-z]`` stay inside a segment, a
segment ``**`` crosses them, and ``{a,b}`` is either. If its last segment has no ``*``, a pattern
names a file, or a folder with all that is below it. Real names have brackets and braces too, so a
pattern also matches a path that is spelt as it is.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

from cyclegate.config import limits

_WILDCARD = re.compile(r"[*?\[{]")
_CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MOST_CHOICES = 256
_ROUTE = re.compile(r"\[[.\w]*[a-z_]{2}[-\w]*\]+(\.|$)|\[\[")
"""A segment such as ``[id].ts`` or ``[...slug]``, which is how web frameworks name their files."""
_UNSUPPORTED = (
    (r"^!", "a pattern can't be negated. List the paths that it should match"),
    (r"^:[(!^/]", "git's pathspec magic isn't supported. Remove the prefix"),
    (r"^\s|\s$", "it starts or ends with a space. Remove that"),
    (
        r"\*.*[,;]|[,;].*\*|\*\s+\S*/",
        "it looks like several patterns. Put each in its own quotes",
    ),
    (r"[@!+?*]\(|\|", "extended globs aren't supported. Write a choice as {a,b}"),
    (r"^\^|\$$|\.[*+]\\", "it looks like a regular expression. Use * and **"),
    (r"\\[\[\]{}?!#( ]|/.*\\|\\.*/", "a backslash doesn't escape. Remove it, or write '/' for it"),
    (r"[^/\\*]\*\*|\*\*[^/\\*]", "** must be a whole segment, as in 'src/**/*.py'"),
    (r"\[\^|\[\[:", "a class lists its characters, as in [a-z] or [!0-9]"),
    (r"\*.*(?<!\{)\{[^{}]*\}|\{\w+\.\.\w+\}", "braces need a list of choices, as in {py,pyi}"),
)
"""Syntax that other tools give a meaning to. Here it would match nothing, and nobody would know."""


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
    pattern = "/".join(segments)
    _spellings(pattern)  # It raises if there are too many.
    return pattern


def why_unsupported(text: str) -> str | None:
    """Return why a pattern, as it was typed, wouldn't match what its author meant, or None."""
    for spelling in _choices(text):
        if _has_unpaired_bracket(spelling):
            return "it has a bracket or a brace with no partner. Close it"
        for syntax, why in _UNSUPPORTED:
            if re.search(syntax, spelling):
                return why
        if spelling != text and re.search(r"(^|/)\s|\s(/|$)|\.\s", spelling):
            return "a choice starts or ends with a space. Write {a,b}"
        if spelling != text and {"", ".", ".."} & set(spelling.rstrip("/").split("/")):
            return "one of its choices isn't a path from the repository's root. List them apart"
    return None


def why_not_a_path(text: str) -> str | None:
    """Return why this can't be given to a key that takes only exact paths, or None if it can."""
    if "*" in text or text.startswith("!") or _CHOICE.search(text):
        return "this key takes paths, and not patterns. List each one"
    return None


def _has_unpaired_bracket(text: str) -> bool:
    return text.count("[") != text.count("]") or text.count("{") != text.count("}")


def _choices(pattern: str) -> list[str]:
    """Expand braces, so that ``*.{c,h}`` gives ``*.c`` and ``*.h``."""
    finished, pending = [], [pattern]
    while pending:
        text = pending.pop()
        if group := _CHOICE.search(text):
            for choice in group[1].split(","):
                pending.append(text[: group.start()] + choice + text[group.end() :])
        else:
            finished.append(text)
        if len(finished) + len(pending) > _MOST_CHOICES:
            raise ValueError(f"{pattern!r} has more than {_MOST_CHOICES} choices. Use a *")
    return finished


@functools.lru_cache(maxsize=1024)
def _spellings(pattern: str) -> tuple[tuple[str, str], ...]:
    """Return the pattern as it is written, and with each of its choices.

    Each comes with its longest piece of plain text, which every path that it matches contains.
    """
    spellings = []
    for spelling in {pattern, *(choice.rstrip("/") for choice in _choices(pattern))}:
        before_any_class, _, _ = spelling.partition("[")
        spellings.append((spelling, max(re.split(r"[*?/]", before_any_class), key=len)))
    return tuple(spellings)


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


def fixed_folder(pattern: str) -> str:
    """Return the start of a pattern that has no wildcard. Every match is within it."""
    if wildcard := _WILDCARD.search(pattern):
        return pattern[: wildcard.start()].rpartition("/")[0]
    return pattern


def matches(pattern: str, path: str) -> bool:
    """Return whether a normalised pattern matches a path."""
    return matches_any([pattern], path)


def matches_any(patterns: Iterable[str], path: str) -> bool:
    return _matches_any(patterns, composed(path), _fits_glob)


def allows(patterns: Iterable[str], path: str) -> bool:
    """Like ``matches_any``, but ``[id].ts`` is only ever a name, so it doesn't allow ``i.ts``."""
    return _matches_any(patterns, composed(path), _fits_glob_or_route)


def _matches_any(
    patterns: Iterable[str], path: str, fits_segment: Callable[[str, str], bool]
) -> bool:
    for pattern in patterns:
        for spelling, plain_text in _spellings(pattern):
            # The first test is quick, and rules out most of a long list such as the test side.
            if plain_text in path and _matches(spelling, path, fits_segment):
                return True
    return False


def _fits_glob(segment: str, name: str) -> bool:
    if "?" in segment or "[" in segment:
        return fits(segment, name) or fnmatchcase(name, segment)
    return fits(segment, name)


def _fits_glob_or_route(segment: str, name: str) -> bool:
    return fits(segment, name) if _ROUTE.match(segment) else _fits_glob(segment, name)


def _matches(pattern: str, path: str, fits_segment: Callable[[str, str], bool]) -> bool:
    if not _WILDCARD.search(pattern):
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
            reached = {n + 1 for n in reached if n < len(names) and fits_segment(segment, names[n])}
        if not reached:
            return False
    return "*" not in wanted[-1] or len(names) in reached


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


def covered(pattern: str, by: Sequence[str]) -> bool:
    """Return whether a pattern is in ``by``, or is below a literal ``dir/**`` that is."""
    folders = [wide[:-2] for wide in by if f"/{wide}".endswith("/**") and "*" not in wide[:-2]]
    return pattern in by or pattern.startswith(tuple(folders))
