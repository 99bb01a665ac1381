"""Splits a checklist, such as a ``TODO.md``, into its open items.

A bug report can have boxes too, from a template or as its acceptance criteria. So a file is a
checklist only if its name says so, or if it has no prose that its boxes might belong to.
"""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from cyclegate.backlog.reading.items import Item, LeftOut, NotABacklog, Report, is_closed
from cyclegate.backlog.titles import find_title

_LIST_NAME = re.compile(r"(^|[\W_])(to[-_ ]?dos?|backlog|checklist)$|^tasks$", re.IGNORECASE)
_LIST_TITLE = re.compile(
    r"(\b(to[- ]?dos?|backlog|checklist|tasks|bugs|plan|roadmap)|(^|open |known )issues)"
    r"(?=\W*$| *[:(]|[ -]+(\d|(list|for|to|before)\b))",
    re.IGNORECASE,
)
"""Matches "Fix plan" and "Bugs to fix", but not a report's "Plan page crashes"."""
_STAGE = re.compile(r"\W*(to ?do|open|backlog|next|now|later|doing|in progress)\W*", re.IGNORECASE)
_MARKER = re.compile(r"\s*([-*+]|\d+[.)])\s+")
_BOX = re.compile(r"\[\s?([-xX~/>\u2713\u2714]?)\s?\](?![(\[:])\s*")
_LOOSE_BOX = re.compile(r"^( *)[-*+\u2022]?[ \xa0]?(?=\[[ xX\xa0]?\](?![(\[:]))", re.MULTILINE)
_INDENT = re.compile(r"^( *)(?:[-*+]|\d+[.)]) ", re.MULTILINE)
_STRAY_BOX = re.compile(r"\[ \] *(.+)")
_PLEDGE = re.compile(r"\W*\[.\] I('ve| have| am| can| searched| checked| agree)\b")
"""A box from a report's template, such as "I have searched the issues"."""
_OPEN_MARKS = ("", "/", ">")
_LISTS = ("bullet_list", "ordered_list")


def read_checklist(text: str, path: Path) -> list[Item] | None:
    """Return a checklist's items, or None if the text is one report."""
    text = _LOOSE_BOX.sub(r"\1- ", text)  # People leave out the dash, or the space after it.
    # Markdown would take a list that is indented as a whole for code.
    indent = min(map(len, _INDENT.findall(text)), default=0)
    lines = [line.removeprefix(" " * indent) for line in text.split("\n")]
    blocks = SyntaxTreeNode(MarkdownIt("commonmark").parse("\n".join(lines))).children
    entries = [entry for block in blocks if block.type in _LISTS for entry in block.children]
    has_boxes = any(_BOX.match(_text_of(each, lines)) for each in _with_nested(entries))
    is_named = bool(_LIST_NAME.search(path.stem))
    if is_named and not entries:
        if path.suffix.lower() == ".txt":
            return [_from_todo_line(line.strip(), path) for line in lines if line.strip()]
        if blocks and all(block.type == "heading" for block in blocks):
            return [LeftOut(str(path), "no items")]
        raise NotABacklog("it has no list. Write each item as `- [ ] text`")
    if not (is_named or (has_boxes and _is_only_a_list(blocks, lines, path))):
        return None
    items: list[Item] = []
    headings: dict[str, str] = {}
    for block in blocks:
        if block.type == "heading":
            headings = {tag: title for tag, title in headings.items() if tag < block.tag}
            headings[block.tag] = block.children[0].content
        elif block.type in _LISTS:
            for entry in block.children:
                items += _read_entry(entry, lines, list(headings.values()), path, has_boxes)
        elif block.type != "fence":
            for stray in _STRAY_BOX.findall(_text_of(block, lines)):
                items.append(LeftOut(str(path), "not in a plain list", stray))
    return items


def _is_only_a_list(blocks: list[SyntaxTreeNode], lines: list[str], path: Path) -> bool:
    """Whether the boxes are items in their own right, and not part of a report."""
    if any(_PLEDGE.match(line) for line in lines):
        return False
    headings = [block.children[0].content for block in blocks if block.type == "heading"]
    if _LIST_TITLE.search(path.stem.replace("_", " ")) or _LIST_TITLE.search("".join(headings[:1])):
        return True
    prose = [each for each in blocks if each.type not in (*_LISTS, "heading", "html_block", "hr")]
    return all(each.type == "paragraph" and _text_of(each, lines).endswith(":") for each in prose)


def _read_entry(
    entry: SyntaxTreeNode, lines: list[str], headings: list[str], path: Path, needs_box: bool
) -> Iterator[Item]:
    """Yield an open entry with all that is under it, or else the open boxes that are under it."""
    text = _text_of(entry, lines)
    box = _BOX.match(text)
    text = text[box.end() :] if box else text
    first_line = text.partition("\n")[0]
    nested = _nested(entry)
    has_open_parts = any(_is_open_box(_text_of(each, lines)) for each in _with_nested(nested))
    if box and box[1] not in _OPEN_MARKS:
        why = "ticked"
    elif re.fullmatch(r"~~.+~~", first_line):
        why = "struck out"
    elif closed := [heading for heading in headings if is_closed(heading)]:
        why = f"under {closed[0]}"
    elif needs_box and not box:
        why = "no checkbox"
    elif not text:
        why = "empty"
    else:
        yield _report(text, headings, path)
        return
    if why != "no checkbox" or not has_open_parts:
        yield LeftOut(str(path), why, first_line)
    if has_open_parts:
        for each in nested:
            yield from _read_entry(each, lines, [*headings, first_line], path, needs_box=True)


def _report(text: str, headings: list[str], path: Path) -> Report:
    """The heading says what an item is about, unless it only names the list or a stage of work."""
    title = find_title(text)
    topics = [each for each in headings if not (_STAGE.fullmatch(each) or _LIST_TITLE.search(each))]
    if topics:
        text = f"{text}\n\nListed under: {' > '.join(topics)}"
    return Report(title or path.stem, text, is_listed=True)


def _from_todo_line(line: str, path: Path) -> Item:
    """In a ``todo.txt``, each line is a task, and one that starts with an x is done."""
    if line.startswith("x "):
        return LeftOut(str(path), "done", line[2:])
    return _report(re.sub(r"^(\([A-Z]\) )?(\d{4}-\d\d-\d\d )?", "", line), [], path)


def _is_open_box(text: str) -> bool:
    box = _BOX.match(text)
    return box is not None and box[1] in _OPEN_MARKS


def _nested(entry: SyntaxTreeNode) -> list[SyntaxTreeNode]:
    return [each for block in entry.children if block.type in _LISTS for each in block.children]


def _with_nested(entries: list[SyntaxTreeNode]) -> Iterator[SyntaxTreeNode]:
    for entry in entries:
        yield entry
        yield from _with_nested(_nested(entry))


def _text_of(node: SyntaxTreeNode, lines: list[str]) -> str:
    """Return a block as it was written, without its list marker or its indentation."""
    assert node.map
    first, *rest = lines[node.map[0] : node.map[1]]
    if marker := _MARKER.match(f"{first} "):
        first = first[marker.end() :]
    return "\n".join([first, textwrap.dedent("\n".join(rest))]).strip()
