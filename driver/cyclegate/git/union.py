"""Merges files to which every change adds a line in the same place, such as a changelog.

Each section is merged by itself, so an entry stays under the headings that it was written under.
Git's own ``union`` driver knows no sections, keeps both versions of an edited line, and brings back
a deleted one. Here only lines that both sides added are kept, and any other conflict remains.
"""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cyclegate.config.patterns import matches_any
from cyclegate.git import sections, trees
from cyclegate.git.command import Git
from cyclegate.git.sections import Section
from cyclegate.text import well_formed
from cyclegate.trust.changes import FILE, Change, Entry, Oid
from cyclegate.trust.digests import added_lines


class _Conflict(Exception):
    """The two sides can't both be kept as they were written."""


def merge(git: Git, old: Oid, new: Oid, onto: Oid, union: Sequence[str]) -> tuple[Oid, list[str]]:
    """Like ``trees.merge``, but merge the ``union`` files by section, with both sides' additions.

    Even a file that git merges cleanly is merged again, because git would put an entry under a
    heading that the other side has renamed or inserted.
    """
    tree, conflicts = trees.merge(git, old, new, onto)
    if not union:
        return tree, conflicts
    changes = [each for each in trees.changes(git, old, new) if matches_any(union, each.path)]
    if not changes:
        return tree, conflicts
    their_entries = trees.entries(git, onto, [change.path for change in changes])
    resolved, unresolved = {}, set(conflicts)
    for path, base, ours in changes:
        theirs = their_entries.get(path)
        if not (theirs and ours) or theirs in (base, ours):
            continue
        if texts := _read_texts(git, theirs, base, ours):
            try:
                merged = _merge_file(git, texts)
            except _Conflict:
                unresolved.add(path)
            else:
                resolved[path] = Entry(FILE, trees.write_blob(git, merged))
                unresolved.discard(path)
    return trees.edit(git, tree, resolved), sorted(unresolved)


def additions(git: Git, changes: Sequence[Change]) -> dict[str, bytes]:
    """Return the added lines of each of these files in which nothing else changed."""
    found = {}
    for path, old, new in changes:
        texts = _read_texts(git, old, new) if new else None
        # The log names these files, and can hold only valid Unicode.
        if texts and path == well_formed(path) and (added := added_lines(*texts)):
            found[path] = added
    return found


def _read_texts(git: Git, *entries: Entry | None) -> list[bytes] | None:
    """Read versions of a file, taking a missing one as empty. Return None unless all are text."""
    if any(entry and entry.mode != FILE for entry in entries):
        return None
    texts = [trees.read_blobs(git, [entry.oid])[0] if entry else b"" for entry in entries]
    return None if any(b"\0" in text for text in texts) else texts


def _merge_file(git: Git, texts: Sequence[bytes]) -> bytes:
    """Merge three versions of a file, in this order: theirs, the base's and ours."""
    merged = _merge_section(git, *map(sections.parse, texts))
    text = merged.text()
    # If the sides rank their headings differently, one's heading may capture the other's entries.
    if sections.parse(text).outline() != merged.outline():
        raise _Conflict
    return text


def _merge_section(git: Git, theirs: Section, base: Section, ours: Section) -> Section:
    if ours == base:
        return theirs
    if theirs in (base, ours):
        return ours
    return Section(
        gap=theirs.gap if ours.gap == base.gap else ours.gap,
        heading=theirs.heading if ours.heading == base.heading else ours.heading,
        body=_merge_lines(git, theirs.body, base.body, ours.body),
        children=_merge_children(git, theirs.children, base.children, ours.children),
    )


def _merge_children(
    git: Git, theirs: list[Section], base: list[Section], ours: list[Section]
) -> list[Section]:
    """Apply our changes to their list of sections, which are matched by their titles."""
    if ours == base:
        return theirs
    if theirs == base:
        return ours
    their_sections, base_sections, our_sections = map(sections.by_title, (theirs, base, ours))
    common = [title for title in base_sections if title in our_sections]
    if common != [title for title in our_sections if title in base_sections]:
        raise _Conflict  # We moved a section.
    merged, order = dict(their_sections), list(their_sections)
    for title, section in base_sections.items():
        if title not in our_sections:
            if their_sections.get(title) != section:
                raise _Conflict  # We removed or renamed a section that they changed.
            order.remove(title)
    for title, section in our_sections.items():
        before, their_section = base_sections.get(title), their_sections.get(title)
        if section == before:
            continue
        if their_section:
            start = before or _as_opened(their_section, section)
            merged[title] = _merge_section(git, their_section, start, section)
        elif before:
            raise _Conflict  # They removed or renamed it, as a release does to "Unreleased".
        else:
            merged[title] = section
            order.insert(_place_of(title, list(our_sections), order), title)
    return [merged[title] for title in order]


def _as_opened(theirs: Section, ours: Section) -> Section:
    """Return a base for a section that both sides opened: its heading, and no entries yet."""
    blank = ours.body[: len(ours.body) - len(ours.body.lstrip(b"\r\n"))]
    return Section(ours.gap, ours.heading, blank if theirs.body.startswith(blank) else b"", [])


def _place_of(
    title: sections.Title, ours: list[sections.Title], merged: list[sections.Title]
) -> int:
    """Find the place for our new section. One that we put first stays above their new ones."""
    position = ours.index(title)
    if position == 0:
        return 0
    following = [each for each in ours[position + 1 :] if each in merged]
    return merged.index(following[0]) if following else len(merged)


def _merge_lines(git: Git, theirs: bytes, base: bytes, ours: bytes) -> bytes:
    """Merge three versions of a text. Raises _Conflict if they conflict on an old line."""
    if ours == base:
        return theirs
    if theirs in (base, ours):
        return ours
    texts = (theirs, base, ours)
    # The markers are longer than any line, so that an underlined heading isn't taken for one.
    size = 7 + max(len(line) for text in texts for line in text.split(b"\n"))
    with tempfile.TemporaryDirectory(prefix="cyclegate-") as folder:
        files = [os.path.join(folder, str(number)) for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            Path(file).write_bytes(text)
        answer = git.attempt("merge-file", "--stdout", "--diff3", f"--marker-size={size}", *files)
    # Each conflict splits into one side, the base, the other side and the text that follows.
    parts = re.split(rb"(?m)^[<|=>]{%d}.*\n" % size, answer.stdout)
    if not 0 <= answer.status < 128 or any(parts[2::4]):
        raise _Conflict
    return b"".join(parts)
