"""Splits a changelog into a tree of sections, from which its exact bytes can be put together again.

Changelogs are kept in Markdown, reStructuredText, AsciiDoc and plain text, often under a name that
doesn't say which. So the headings of all of them count. Taking an ordinary line for a heading can
only turn a merge into a conflict, while missing one could move an entry into another release.
"""

import codecs
import re
from collections import Counter

from msgspec import Struct

Title = tuple[bytes, int, int]
"""A section's heading, its place among the siblings that share it, and how many of those there are.

So when either side adds or removes one such sibling, none of them is mistaken for another.
"""

_MARKED = re.compile(rb"(#{1,6}|={1,6})[ \t]+\S")
_UNDERLINE = re.compile(rb"([-=~^*+#\"'])\1{2,}\s*$")
_ENTRY = re.compile(rb"\s|[-*+]\s|$")
_RELEASE = re.compile(
    rb"\W*(unreleased|upcoming|next release|(version|release|changes in) .{0,20}\d|v?\d+[-.]\d+)"
    rb"|\S+ \(?v?\d+\.\d+",
    re.IGNORECASE,
)
_LABEL = re.compile(rb"(\w[^:]*:|\[[^]]+\]|\*\*[^*]+\*\*:?)\s*$")
_RELEASE_LEVEL, _LABEL_LEVEL = 20, 21
"""Headings in plain text rank below all those that have markup."""


class Section(Struct):
    gap: bytes
    """The blank lines above the heading."""
    heading: bytes
    body: bytes
    children: list["Section"]

    def text(self) -> bytes:
        return b"".join([self.gap, self.heading, self.body, *map(Section.text, self.children)])

    def outline(self) -> list[object]:
        """Return what is under which heading, whatever the blank lines between sections."""
        return [self.heading, self.body.strip(), *map(Section.outline, self.children)]


def parse(text: bytes) -> Section:
    """Return a section with no heading, which holds the whole text."""
    root = Section(b"", b"", b"", [])
    open_sections = [(0, root)]
    underlines: list[bytes] = []
    lines, start, number, is_fenced = text.splitlines(keepends=True), 0, 0, False
    while number < len(lines):
        level, length = (0, 1) if is_fenced else _heading(lines[number : number + 2], underlines)
        if level:
            end = number
            while end > start and not lines[end - 1].strip():
                end -= 1
            open_sections[-1][1].body = b"".join(lines[start:end])
            start = number + length
            section = Section(b"".join(lines[end:number]), b"".join(lines[number:start]), b"", [])
            while open_sections[-1][0] >= level:
                open_sections.pop()
            open_sections[-1][1].children.append(section)
            open_sections.append((level, section))
        elif lines[number].lstrip().startswith(b"```"):
            is_fenced = not is_fenced
        number += length
    open_sections[-1][1].body = b"".join(lines[start:])
    return root


def _heading(lines: list[bytes], underlines: list[bytes]) -> tuple[int, int]:
    """Return the level of the heading that starts these lines, or 0, and how many lines it has.

    ``underlines`` collects the characters that underline headings, which rank as they first appear.
    """
    line = lines[0].removeprefix(codecs.BOM_UTF8)
    if marked := _MARKED.match(line):
        return len(marked[1]), 1
    if _ENTRY.match(line):
        return 0, 1
    if len(lines) > 1 and (underline := _UNDERLINE.match(lines[1])):
        if underline[1] not in underlines:
            underlines.append(underline[1])
        return underlines.index(underline[1]) + 1, 2
    if _RELEASE.match(line):
        return _RELEASE_LEVEL, 1
    if _LABEL.match(line):
        return _LABEL_LEVEL, 1
    return 0, 1


def by_title(siblings: list[Section]) -> dict[Title, Section]:
    """Key sections by title, in order. ``## [Unreleased]`` is the same as ``## unreleased``."""
    names = [each.heading.splitlines()[0].strip(b"#=[]*: \t").lower() for each in siblings]
    totals, seen = Counter(names), Counter[bytes]()
    found = {}
    for name, section in zip(names, siblings, strict=True):
        seen[name] += 1
        found[name, seen[name], totals[name]] = section
    return found
